"""From polygons to ecology: plots, accuracy, field validation, change and reports."""

"""The parts from which `engine.mosaic` makes imagery out of raster files."""

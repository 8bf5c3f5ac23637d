"""Labels, networks, fitting and export. The only package that imports torch."""

"""The `tussock` command, which is also the worker that the Processing algorithms start."""

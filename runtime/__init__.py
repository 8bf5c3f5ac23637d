"""Finds, installs, checks and starts the worker's Python. Standard library only."""

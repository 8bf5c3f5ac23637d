"""Keeps pytest from importing the checkout under its folder's name, which may be anything."""

import pytest


def pytest_collect_directory(path, parent):
    return pytest.Dir.from_parent(parent, path=path)

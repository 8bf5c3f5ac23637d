"""Tussock: drone orthomosaics in, measured polygons out.

Each job is a function here, such as `tussock.segment("ortho.tif", model=..., output=...)`.
Importing the package imports neither QGIS nor any library of the worker.
"""

import os
from collections.abc import Callable
from typing import Any

__version__ = "0.2.0"

# These libraries report usage by default, and read the switch when they are first imported.
os.environ.update(
    ORT_DISABLE_TELEMETRY="1",
    OPENVINO_TELEMETRY_OPTOUT="1",
    NNCF_CI="1",
    HF_HUB_DISABLE_TELEMETRY="1",
)


def classFactory(iface: object) -> object:  # noqa: N802 - QGIS calls it by this name
    from .plugin import TussockPlugin

    return TussockPlugin(iface)


def __getattr__(name: str) -> Callable[..., Any]:
    from .jobs import JOBS

    if name not in JOBS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return JOBS[name].call

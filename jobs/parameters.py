"""The description of a job's parameters, from which all three interfaces are built."""

import math
import os
from collections.abc import Sequence
from dataclasses import MISSING, dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import Any

from ..errors import InputError

LAYER_SEPARATOR = "|layername="


class Kind(Enum):
    """What a parameter holds. The comment gives its type in a request."""

    RASTER = auto()  # str: anything that GDAL opens
    VECTOR = auto()  # str: a path, optionally followed by "|layername=NAME"
    MODEL = auto()  # str: an .onnx file or a model's name
    FILE = auto()  # Path
    FOLDER = auto()  # Path
    FIELD = auto()  # str: a field of the layer named by `parent`
    CRS = auto()  # str: an authority code or WKT
    EXTENT = auto()  # tuple of xmin, ymin, xmax, ymax, in the CRS of the raster `parent`
    NUMBER = auto()  # float
    INTEGER = auto()  # int
    TEXT = auto()  # str
    CHOICE = auto()  # str: one of `choices`
    FLAG = auto()  # bool
    GEOPACKAGE_OUT = auto()  # Path: gets the job's `layers`
    RASTER_OUT = auto()  # Path
    FILE_OUT = auto()  # Path
    FOLDER_OUT = auto()  # Path


OUTPUT_KINDS = {Kind.GEOPACKAGE_OUT, Kind.RASTER_OUT, Kind.FILE_OUT, Kind.FOLDER_OUT}
_PATH_KINDS = {Kind.FILE, Kind.FOLDER, *OUTPUT_KINDS}
SOURCE_KINDS = {Kind.RASTER, Kind.VECTOR, Kind.MODEL, Kind.FILE}


@dataclass(frozen=True)
class Parameter:
    """One input, setting or output of a job."""

    kind: Kind
    label: str
    """Its caption in QGIS."""
    help: str
    default: Any = MISSING
    many: bool = False
    """Holds a tuple of values."""
    positional: bool = False
    advanced: bool = False
    in_qgis: bool = True
    qgis_name: str | None = None
    """Its Processing name, where that is not the field's name in capitals."""
    choices: Sequence[str] = ()
    minimum: float | None = None
    maximum: float | None = None
    parent: str | None = None
    suffix: str | None = None
    """The file ending that an output must have."""
    geometry: str | None = None
    """Which layers QGIS offers: polygon, point, or table for any, even without geometry."""
    keyword: tuple[str, str] | None = None
    """A word that may stand in place of a layer, and the caption of its check box in QGIS."""
    or_file: str | None = None
    """The caption of a file that QGIS offers in place of a layer, where the job reads both."""

    @property
    def required(self) -> bool:
        return self.default is MISSING

    def checked(self, value: Any) -> Any:
        """Return the value in its request type, or say what is wrong with it."""
        if value is None or (self.many and isinstance(value, list | tuple) and not value):
            if self.required:
                raise InputError(f"'{self.label}' is required. {self.help}")
            return self.default
        if not self.many:
            return self._checked_one(value)
        values = [value] if isinstance(value, str | os.PathLike | int | float) else value
        return tuple(self._checked_one(one) for one in values)

    def _checked_one(self, value: Any) -> Any:
        if self.kind in _PATH_KINDS:
            path = Path(value).expanduser()
            if self.suffix and path.suffix.lower() != self.suffix:
                raise InputError(f"'{self.label}' must end in {self.suffix}, unlike {path.name}.")
            return path
        if self.kind is Kind.FLAG:
            return bool(value)
        if self.kind is Kind.EXTENT:
            return self._extent(value)
        if self.kind in (Kind.NUMBER, Kind.INTEGER):
            return self._number(value)
        if self.kind is Kind.CHOICE and value not in self.choices:
            raise InputError(
                f"'{self.label}' must be one of {', '.join(self.choices)}, not {value!r}."
            )
        return str(value)

    def _extent(self, value: Sequence[Any]) -> tuple[float, ...]:
        bounds = tuple(self._number(bound) for bound in value)
        if len(bounds) != 4 or bounds[0] >= bounds[2] or bounds[1] >= bounds[3]:
            raise InputError(f"'{self.label}' must be xmin, ymin, xmax, ymax, not {value}.")
        return bounds

    def _number(self, value: Any) -> float:
        try:
            number = float(value)
        except (TypeError, ValueError):
            number = math.nan
        if not math.isfinite(number):
            raise InputError(f"'{self.label}' must be a number, not {value!r}.")
        if self.minimum is not None and number < self.minimum:
            raise InputError(f"'{self.label}' must be at least {self.minimum:g}, not {value}.")
        if self.maximum is not None and number > self.maximum:
            raise InputError(f"'{self.label}' must be at most {self.maximum:g}, not {value}.")
        if self.kind is not Kind.INTEGER:
            return number
        if not number.is_integer():
            raise InputError(f"'{self.label}' must be a whole number, not {value}.")
        return int(number)


def parameter(kind: Kind, label: str, help: str, default: Any = MISSING, **details: Any) -> Any:
    """Declare a field of a request. `details` are the other attributes of `Parameter`."""
    described = Parameter(kind, label, help, default, **details)
    return field(default=default, metadata={"parameter": described})


def device_parameter(help: str, *more: str) -> Any:
    choices = ("auto", "cpu", "cuda", *more)
    return parameter(Kind.CHOICE, "Device", help, "auto", choices=choices, advanced=True)


def resolution_parameter(by_default: str = "the model's own") -> Any:
    return parameter(
        Kind.NUMBER,
        "Working resolution (m per pixel)",
        f"The pixel size at which the network works. By default {by_default}.",
        None,
        minimum=1e-6,
        advanced=True,
    )


def split_layer(source: str) -> tuple[str, str | None]:
    """Split "survey.gpkg|layername=plots" into the path and the layer's name."""
    path, _, layer = source.partition(LAYER_SEPARATOR)
    return path, layer or None

"""Attribute fields as users leave them: in any case, with NULLs, and with names that clash."""

import math
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ..errors import InputError

ALL = "all"
UNNAMED = "object"
"""The class of every object in a layer that has no class field."""
CLASS_FIELDS = ("class", "species")
MOST_CLASSES = 255

Fields = dict[str, np.ndarray]


def text(value: Any) -> str:
    """Return a value as tidy text: empty for NULL, and "3" for a 3 that was read as 3.0."""
    if value is None or value is np.ma.masked:
        return ""
    if isinstance(value, float | np.floating):
        return "" if math.isnan(value) else repr(float(value)).removesuffix(".0")
    return " ".join(str(value).split())


def key(value: Any) -> str:
    return unicodedata.normalize("NFKC", text(value)).casefold()


def find_field(
    names: Iterable[str], chosen: str | None, usual: Iterable[str], source: str
) -> str | None:
    """Return the field that the user chose, or else the first of the usual ones that exists."""
    by_key = {key(name): name for name in names}
    if chosen is None:
        return next((by_key[name] for name in usual if name in by_key), None)
    if key(chosen) not in by_key:
        raise InputError(
            f"{source} has no field '{chosen}'. Its fields are: {', '.join(by_key.values())}."
        )
    return by_key[key(chosen)]


def numbers(values: np.ndarray) -> np.ndarray:
    """Return a field as floats, with NaN for what is not a number. "true" is 1."""
    if values.dtype.kind in "biuf":
        return values.astype(float)
    words = {"true": 1.0, "t": 1.0, "yes": 1.0, "y": 1.0, "false": 0.0, "f": 0.0, "no": 0.0}

    def number(value: Any) -> float:
        try:
            return float(value)
        except (TypeError, ValueError):
            return words.get(key(value), math.nan)

    return np.array([number(value) for value in values], float)


class ClassNames:
    """Numbers the classes. Names that differ only in case or spaces are one class."""

    def __init__(self, source: str) -> None:
        self.names: list[str] = []
        self._source = source
        self._codes: dict[str, int] = {}

    def code(self, value: Any) -> int:
        name = text(value) or "unclassified"
        if key(name) == ALL:
            name += " (class)"
        if key(name) not in self._codes:
            if len(self.names) == MOST_CLASSES:
                raise InputError(
                    f"{self._source} has more than {MOST_CLASSES} classes. Choose the field that "
                    "names the class or species as the 'Class field'."
                )
            self._codes[key(name)] = len(self.names)
            self.names.append(name)
        return self._codes[key(name)]

    def codes(self, values: np.ndarray) -> np.ndarray:
        listed = values.tolist() if values.dtype == object else [text(one) for one in values]
        known = {value: self.code(value) for value in dict.fromkeys(listed)}
        return np.array([known[value] for value in listed], np.int16)


def beside(own: Mapping[str, np.ndarray], added: Fields, prefix: str) -> Fields:
    """Return a layer's own fields, then ours. An own name that is taken gets the prefix."""
    taken = {"fid", "geom", *added}
    wanted = {name.casefold() for name in own}
    fields = {}
    for name, values in own.items():
        free = name
        while free.casefold() in taken or (free != name and free.casefold() in wanted):
            free = f"{prefix}_{free}"
        taken.add(free.casefold())
        fields[free] = values
    return fields | added

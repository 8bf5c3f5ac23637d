"""Class names as people type them, reduced to one name per class."""

import math
import unicodedata
from collections import Counter
from collections.abc import Iterable

import numpy as np

from ...errors import InputError
from ...jobs.labelled import CLASS_FIELD
from .scenes import Drawing
from .wording import some

UNNAMED = "object"
MAX_CLASSES = 255
_INVISIBLE = str.maketrans("", "", "\0\u200b\ufeff")


def written_names(drawing: Drawing, class_field: str | None) -> np.ndarray:
    """Return each feature's class name, tidied; it is empty where there is none."""
    fields = {name.casefold(): values for name, values in drawing.fields.items()}
    values = drawing.fields.get(
        class_field or "", fields.get((class_field or CLASS_FIELD).casefold())
    )
    if values is not None:
        return np.array([_tidied(value) for value in values.tolist()], object)
    if class_field:
        raise InputError(
            f"The labels have no field named '{class_field}'. Choose the class field from: "
            f"{', '.join(drawing.fields) or 'none'}."
        )
    return np.full(len(drawing.geometries), "", object)


def _tidied(value: object) -> str:
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return ""
    # An integer field with empty values is read as floats.
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return " ".join(unicodedata.normalize("NFKC", str(value)).translate(_INVISIBLE).split())


def class_list(names: Iterable[str]) -> tuple[str, ...]:
    """Return the commonest spelling of each class: numbers in their order, then words in theirs."""
    spellings: dict[str, str] = {}
    for name, _ in sorted(Counter(filter(None, names)).items(), key=lambda one: (-one[1], one[0])):
        spellings.setdefault(name.casefold(), name)
    if len(spellings) > MAX_CLASSES:
        raise InputError(
            f"The labels have {len(spellings):,} classes ({some(list(spellings.values()))}), and "
            f"the limit is {MAX_CLASSES}. Check that the class field is not a serial number."
        )
    keys = sorted(spellings, key=lambda key: (len(key) if key.isdecimal() else math.inf, key))
    return tuple(spellings[key] for key in keys) or (UNNAMED,)


def class_indices(names: np.ndarray, classes: tuple[str, ...]) -> np.ndarray:
    """An object without a name is of the only class there is, or else gets -1."""
    indices = {name.casefold(): index for index, name in enumerate(classes)}
    unnamed = 0 if len(classes) == 1 else -1
    return np.array([indices.get(name.casefold(), unnamed) for name in names], np.int64)

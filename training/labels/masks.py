"""Masks: pictures in which 0 is background and other values mark classes or objects."""

import re
import warnings
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import rasterio
import rasterio.errors
import shapely

from ...errors import InputError
from .sheets import Role, Shape, Sheet, check_mask_size, one_object, regions

MASK_ENDING = re.compile(r"[-_.](mask|label|labels|seg|gt)$", re.IGNORECASE)
_WHITE = 255
_UNKNOWN = -1
_COLOUR = 1 << 24
_FEWEST_NUMBERED_OBJECTS = 6


class _Mask(NamedTuple):
    path: Path
    size: tuple[int, int]
    regions: list[tuple[shapely.Polygon, int]]


def read_masks(paths: list[Path], names: dict[int, str]) -> list[Sheet]:
    """What the values mean is decided from all of the masks together."""
    masks = [_traced(path) for path in paths]
    values = {value for mask in masks for _, value in mask.regions} - {_UNKNOWN}
    numbered = not names and _numbers_objects(masks)
    # Beside small class numbers, 255 is the customary mark for "not labelled".
    void = len(values) > 1 and _WHITE in values and max(values - {_WHITE}) < 64
    ignored = {_UNKNOWN, _WHITE} if void else {_UNKNOWN}
    one_class = numbered or len(values - ignored) == 1
    sheets = []
    for path, size, traced in masks:
        shapes = []
        objects = defaultdict(list)
        for region, value in traced:
            if value in ignored:
                shapes.append(Shape(region, role=Role.IGNORE))
            elif numbered:
                objects[value].append(region)
            else:
                shapes.append(Shape(region, names.get(value, "" if one_class else _name(value))))
        shapes += [Shape(one_object(parts)) for parts in objects.values()]
        sheets.append(Sheet(path, MASK_ENDING.sub("", path.stem) + path.suffix, shapes, size))
    return sheets


def _name(value: int) -> str:
    return f"#{value - _COLOUR:06x}" if value >= _COLOUR else str(value)


def _numbers_objects(masks: list[_Mask]) -> bool:
    """Values are object numbers if they are many, and nearly each marks a single region."""
    uses = [Counter(value for _, value in mask.regions) for mask in masks]
    single = [count == 1 for counter in uses for count in counter.values()]
    return max(map(len, uses)) >= _FEWEST_NUMBERED_OBJECTS and sum(single) >= 0.7 * len(single)


def _traced(path: Path) -> _Mask:
    try:
        with warnings.catch_warnings(action="ignore"), rasterio.open(path) as file:
            check_mask_size(file.width * file.height, path)
            bands = file.read([1, 2, 3] if file.count >= 3 else [1])
            lossy = file.driver == "JPEG"
    except rasterio.errors.RasterioError as error:
        raise InputError(f"Could not read the mask {path}: {error}") from error
    return _Mask(path, (bands.shape[2], bands.shape[1]), regions(_values(bands, lossy, path), path))


def _values(bands: np.ndarray, lossy: bool, path: Path) -> np.ndarray:
    grey = bands[0]
    if np.any(bands != grey):
        if lossy or bands.dtype != np.uint8:
            raise InputError(
                f"{path} is in colour but is not a mask with exact colours. Save masks as PNG."
            )
        red, green, blue = bands.astype(np.int32)
        colours = red << 16 | green << 8 | blue
        return np.where(colours > 0, colours + _COLOUR, 0)
    if grey.dtype != np.uint8:
        return np.where(grey >= 0, grey, np.int32(_UNKNOWN)).astype(np.int32)
    counts = np.bincount(grey.ravel(), minlength=256)
    soft_edged = np.count_nonzero(counts) > 8 and counts[_WHITE] > 4 * counts[1:_WHITE].max()
    if lossy or (soft_edged and counts[64:_WHITE].any()):
        return (grey > _WHITE // 2).view(np.uint8) * np.uint8(_WHITE)
    return grey

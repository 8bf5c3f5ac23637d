"""A patch's outlines as the pixel maps that a network learns from."""

from dataclasses import dataclass

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from ..engine.cores import CORE_DEPTH
from ..engine.imagery import Window
from ..engine.tiles import filled
from .patch import Patch

UNKNOWN = -1


@dataclass(frozen=True)
class Painted:
    picture: NDArray[np.uint8]
    """Rows, columns, bands."""
    numbers: np.ndarray
    """Each pixel's object, counted from 1; 0 for background, or `UNKNOWN`."""
    cores: NDArray[np.uint8]
    classes: NDArray[np.int64]
    """By object number; the background is class 0."""
    centres: NDArray[np.float64]
    radii: NDArray[np.float64]
    """Of the circle around each object's box."""
    spots: NDArray[np.floating]
    """x and y of a lattice of labelled pixels."""


SPOT_SPACING = 8


def paint(patch: Patch) -> Painted:
    bounds = Window(0, 0, *patch.valid.shape)
    # OpenCV warps no 32-bit integers, and float32 counts exactly to 16 million.
    numbers = np.zeros(bounds.shape, np.int16 if len(patch.outlines) < 2**15 else np.float32)
    boxes = shapely.bounds(patch.outlines).reshape(-1, 4)
    windows = [
        Window(int(top), int(left), int(bottom) + 1, int(right) + 1).grown(2).intersection(bounds)
        for left, top, right, bottom in boxes
    ]
    # Where outlines overlap, the smaller object lies on top.
    for at in np.argsort(-shapely.area(patch.outlines), kind="stable"):
        window = windows[at]
        if not window.is_empty:
            y, x = np.ogrid[window.top : window.bottom, window.left : window.right]
            inside = shapely.contains_xy(patch.outlines[at], x + 0.5, y + 0.5)
            numbers[window.within(bounds)][inside] = at + 1
    cores = np.zeros(bounds.shape, np.uint8)
    for number, window in enumerate(windows, 1):
        place = window.within(bounds)
        if not window.is_empty and (inside := numbers[place] == number).any():
            depth = cv2.distanceTransform(inside.view(np.uint8), cv2.DIST_L2, 5)[inside] - 0.5
            cores[place][inside] = 255 * np.minimum(depth / min(depth.max(), CORE_DEPTH), 1)
    known = patch.labelled & patch.valid
    numbers[~known] = UNKNOWN
    spots = np.argwhere(known[::SPOT_SPACING, ::SPOT_SPACING])[:, ::-1] * SPOT_SPACING
    values = filled(patch.imagery.read(bounds))
    return Painted(
        np.ascontiguousarray(values.transpose(1, 2, 0)),
        numbers,
        cores,
        np.r_[0, patch.classes + 1].astype(np.int64),
        (boxes[:, :2] + boxes[:, 2:]) / 2,
        np.hypot(*(boxes[:, 2:] - boxes[:, :2]).T) / 2,
        spots + 0.5,
    )

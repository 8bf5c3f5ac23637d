"""Imagery at the resolution at which a network works."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from .imagery import Imagery, Pixels, Window
from .rasters.cache import Cache, Chunked, Striped, assembled

# Closer than this, resampling would blur more than the change of scale matters.
_SAME_SCALE = 0.03
_SOURCE_PIXELS_AT_ONCE = 2_000_000
_CACHE_BYTES = 24 << 20
# Positions are rounded to what OpenCV resolves, so they are exact wherever a window starts.
_SUBPIXELS = 32


def resampled(source: Imagery, row_step: float, column_step: float) -> Imagery:
    """Return the same ground in pixels that each span so many source rows and columns.

    Whole boxes of pixels are averaged, and the remaining factor, under 2, is interpolated.
    """
    height, width = (
        size if abs(step - 1) < _SAME_SCALE else max(1, round(size / step))
        for size, step in zip(source.shape, (row_step, column_step), strict=True)
    )
    row_step, column_step = source.shape[0] / height, source.shape[1] / width
    box = max(1, int(row_step + _SAME_SCALE)), max(1, int(column_step + _SAME_SCALE))
    steps = row_step / box[0], column_step / box[1]
    boxes = source if box == (1, 1) else _cached_means(source, box)
    return boxes if steps == (1, 1) else _Stretched(boxes, (height, width), steps)


def _cached_means(source: Imagery, box: tuple[int, int]) -> Imagery:
    """Overlapping tiles share the means, which take far less memory than their source."""
    means, cache = _BoxMeans(source, box), Cache(_CACHE_BYTES)
    if isinstance(source, Striped):
        return Striped(Chunked(means, (32, means.shape[1]), cache), cache)
    return Chunked(means, (256, 256), cache)


def _blended(pixels: Pixels, blend: Callable[[np.ndarray], np.ndarray]) -> Pixels:
    """Apply a weighted mean to each band, keeping the colour of empty pixels out of it."""
    values = np.stack([blend(band) for band in pixels.values])
    if pixels.valid is None:
        return Pixels(values, None)
    weights = pixels.valid.astype(np.float32)
    share = blend(weights)
    mixed = (share > 0) & (share < 0.9999)
    if mixed.any():
        for result, band in zip(values, pixels.values, strict=True):
            result[mixed] = np.rint(blend(band * weights)[mixed] / share[mixed])
    return Pixels(values, share > 0.4999)


def interpolated(source: Imagery, rows: np.ndarray, columns: np.ndarray) -> Pixels:
    """Read at positions that broadcast to a grid. A pixel's centre is at a half."""
    rows, columns = (
        np.clip(np.rint((positions - 0.5) * _SUBPIXELS) / _SUBPIXELS, 0, size - 1)
        for positions, size in zip((rows, columns), source.shape, strict=True)
    )
    top, left = math.floor(rows.min()), math.floor(columns.min())
    window = Window(top, left, math.ceil(rows.max()) + 1, math.ceil(columns.max()) + 1)
    offsets = np.broadcast_arrays((columns - left).astype("f4"), (rows - top).astype("f4"))
    x, y = map(np.ascontiguousarray, offsets)
    return _blended(
        source.read(window),
        lambda band: cv2.remap(band, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE),
    )


@dataclass(frozen=True)
class _Stretched:
    source: Imagery
    shape: tuple[int, int]
    steps: tuple[float, float]

    def read(self, window: Window) -> Pixels:
        rows = (np.arange(window.top, window.bottom) + 0.5) * self.steps[0]
        columns = (np.arange(window.left, window.right) + 0.5) * self.steps[1]
        return interpolated(self.source, rows[:, None], columns)


class _BoxMeans:
    def __init__(self, source: Imagery, box: tuple[int, int]) -> None:
        self.shape = math.ceil(source.shape[0] / box[0]), math.ceil(source.shape[1] / box[1])
        self._source, self._box = source, box

    def read(self, window: Window) -> Pixels:
        # Very fine imagery is read in slices, so that a tile never needs much memory.
        step = max(1, _SOURCE_PIXELS_AT_ONCE // (window.shape[1] * math.prod(self._box)))
        slices = (
            window._replace(top=top, bottom=min(top + step, window.bottom))
            for top in range(window.top, window.bottom, step)
        )
        return assembled(window, [(part, self._means(part)) for part in slices])

    def _means(self, boxes: Window) -> Pixels:
        wanted = Window(*(edge * size for edge, size in zip(boxes, self._box * 2, strict=True)))
        present = wanted.intersection(Window(0, 0, *self._source.shape))

        def mean(band: np.ndarray) -> np.ndarray:
            if present != wanted:
                below, beside = wanted.bottom - present.bottom, wanted.right - present.right
                band = cv2.copyMakeBorder(band, 0, below, 0, beside, cv2.BORDER_REPLICATE)
            return cv2.resize(band, boxes.shape[::-1], interpolation=cv2.INTER_AREA)

        return _blended(self._source.read(present), mean)

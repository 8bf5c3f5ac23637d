"""Imagery at the resolution at which a network works."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from .imagery import Imagery, Pixels, Window

# Closer than this, resampling would blur more than the change of scale matters.
_SAME_SCALE = 0.03
_SOURCE_PIXELS_AT_ONCE = 4_000_000


def resampled(source: Imagery, row_step: float, column_step: float) -> Imagery:
    """Return the same ground in pixels that each span so many source rows and columns."""
    height, width = (
        size if abs(step - 1) < _SAME_SCALE else max(1, round(size / step))
        for size, step in zip(source.shape, (row_step, column_step), strict=True)
    )
    return source if (height, width) == source.shape else _Resampled(source, (height, width))


@dataclass(frozen=True)
class _Resampled:
    """Averages whole boxes of pixels, then interpolates the remaining factor, which is under 2."""

    source: Imagery
    shape: tuple[int, int]

    def read(self, window: Window) -> Pixels:
        row_step, column_step = (a / b for a, b in zip(self.source.shape, self.shape, strict=True))
        box = max(1, int(row_step + _SAME_SCALE)), max(1, int(column_step + _SAME_SCALE))
        row_step, column_step = row_step / box[0], column_step / box[1]
        boxes = Window(
            math.floor(window.top * row_step),
            math.floor(window.left * column_step),
            math.ceil(window.bottom * row_step),
            math.ceil(window.right * column_step),
        ).grown(2)
        rows, columns = (math.ceil(a / b) for a, b in zip(self.source.shape, box, strict=True))
        boxes = boxes.intersection(Window(0, 0, rows, columns))
        values, valid = self._box_means(boxes, box)
        if row_step == column_step == 1:
            inner = window.within(boxes)
            return Pixels(values[:, inner[0], inner[1]], None if valid is None else valid[inner])
        to_boxes = np.array(
            [
                [column_step, 0, (window.left + 0.5) * column_step - 0.5 - boxes.left],
                [0, row_step, (window.top + 0.5) * row_step - 0.5 - boxes.top],
            ]
        )

        def warp(band: np.ndarray, interpolation: int) -> np.ndarray:
            flags = interpolation | cv2.WARP_INVERSE_MAP
            size = window.shape[::-1]
            return cv2.warpAffine(band, to_boxes, size, None, flags, cv2.BORDER_REPLICATE)

        if valid is not None:
            valid = warp(valid.view(np.uint8), cv2.INTER_NEAREST).view(np.bool_)
        return Pixels(np.stack([warp(band, cv2.INTER_LINEAR) for band in values]), valid)

    def _box_means(self, boxes: Window, box: tuple[int, int]) -> Pixels:
        if box == (1, 1):
            return self.source.read(boxes)
        # Very fine imagery is read in slices, so that a tile never needs much memory.
        step = max(1, _SOURCE_PIXELS_AT_ONCE // (boxes.shape[1] * box[0] * box[1]))
        slices = [
            self._slice_means(boxes._replace(top=top, bottom=min(top + step, boxes.bottom)), box)
            for top in range(boxes.top, boxes.bottom, step)
        ]
        values = np.concatenate([part.values for part in slices], axis=1)
        if all(part.valid is None for part in slices):
            return Pixels(values, None)
        masks = [
            np.ones(part.values.shape[1:], bool) if part.valid is None else part.valid
            for part in slices
        ]
        return Pixels(values, np.concatenate(masks))

    def _slice_means(self, boxes: Window, box: tuple[int, int]) -> Pixels:
        wanted = Window(*(edge * size for edge, size in zip(boxes, box * 2, strict=True)))
        present = wanted.intersection(Window(0, 0, *self.source.shape))
        values, valid = self.source.read(present)

        def mean(band: np.ndarray) -> np.ndarray:
            if present != wanted:
                below, beside = wanted.bottom - present.bottom, wanted.right - present.right
                band = cv2.copyMakeBorder(band, 0, below, 0, beside, cv2.BORDER_REPLICATE)
            return cv2.resize(band, boxes.shape[::-1], interpolation=cv2.INTER_AREA)

        if valid is not None:
            valid = mean(valid.view(np.uint8) * np.uint8(255)) > 127
        return Pixels(np.stack([mean(band) for band in values]), valid)

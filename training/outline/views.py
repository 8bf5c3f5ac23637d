"""Windows around groups of prompts, so that only those parts of a mosaic are read and encoded."""

import math
from collections.abc import Iterator

import numpy as np
import shapely
from rasterio.transform import Affine

from ...engine.imagery import Imagery, Window
from ...engine.resampling import resampled
from ..labels.geometry import moved
from ..sam import SIDE, Candidate, Sam

_SMALLEST_SIDE = 256


def _fitted(side: float, shape: tuple[int, int]) -> float:
    """An image that is little larger than the view is taken whole."""
    side = max(side, _SMALLEST_SIDE)
    return max(shape) if max(shape) < 1.25 * side else side


def _runs(
    starts: np.ndarray, ends: np.ndarray, rows: np.ndarray, span: float
) -> Iterator[np.ndarray]:
    while len(rows):
        first = rows[starts[rows].argmin()]
        fits = (ends[rows] <= starts[first] + span) | (rows == first)
        yield rows[fits]
        rows = rows[~fits]


def groups(needs: np.ndarray, side: float, shape: tuple[int, int]) -> list[np.ndarray]:
    """Return rows of `needs` (xmin, ymin, xmax, ymax) that fit in a square together."""
    side = _fitted(side, shape)
    left, top, right, bottom = np.clip(needs, 0, shape[::-1] * 2).T
    return [
        group
        for strip in _runs(top, bottom, np.arange(len(needs)), side)
        for group in _runs(left, right, strip, side)
    ]


class View:
    """An encoded square of imagery. Prompts and outlines are in the whole image's pixels."""

    def __init__(self, sam: Sam, imagery: Imagery, needs: np.ndarray, side: float) -> None:
        side = _fitted(side, imagery.shape)
        step = max(1, side / SIDE)
        reduced = resampled(imagery, step, step)
        rows, columns = np.divide(imagery.shape, reduced.shape)
        needs = np.clip(needs, 0, imagery.shape[::-1] * 2)
        middle = (needs[:, :2].min(axis=0) + needs[:, 2:].max(axis=0)) / 2 / (columns, rows)
        size = np.minimum(math.ceil(side / step), reduced.shape[::-1])
        left, top = np.clip(np.round(middle - size / 2), 0, reduced.shape[::-1] - size).astype(int)
        window = Window(int(top), int(left), int(top + size[1]), int(left + size[0]))
        self._sam, self._encoded = sam, sam.encode(reduced.read(window).values)
        self._to_image = Affine.scale(columns, rows) @ Affine.translation(left, top)
        beyond = shapely.box(0, 0, *reduced.shape[::-1]) - shapely.box(
            left, top, window.right, window.bottom
        )
        self.rim = moved(beyond.buffer(size.max() / 128), Affine.scale(columns, rows))
        """An outline that reaches this may go on outside the view."""

    def _local(self, prompts: np.ndarray) -> np.ndarray:
        x, y = prompts.reshape(-1, 2).T
        return np.column_stack(~self._to_image @ (x, y)).reshape(prompts.shape)

    def _whole(self, candidate: Candidate) -> Candidate:
        return candidate._replace(outline=moved(candidate.outline, self._to_image))

    def from_boxes(self, boxes: np.ndarray) -> list[Candidate]:
        return list(map(self._whole, self._sam.from_boxes(self._encoded, self._local(boxes))))

    def from_points(self, points: np.ndarray) -> list[list[Candidate]]:
        readings = self._sam.from_points(self._encoded, self._local(points))
        return [list(map(self._whole, candidates)) for candidates in readings]

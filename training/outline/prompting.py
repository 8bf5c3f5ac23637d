"""Asks SAM at a scale that suits the objects, and picks what each click most likely means."""

import math
from collections.abc import Iterator

import numpy as np
import shapely
from scipy.spatial import KDTree

from ...engine.imagery import Imagery
from ..labels.geometry import diameters
from ..sam import Candidate, Sam
from .views import View, groups

_OBJECTS_ACROSS_A_VIEW = 16
_FIRST_GUESS_PIXELS = (32, 256)
_PROBE_ROUNDS = 3
_PROBE_CLICKS = 12
_PROBE_VIEWS = 2

# Deducted from SAM's own quality, which runs from 0 to 1.
_PER_OTHER_CLICK = 0.3
_PER_LOG_SIZE = 0.3
_FREE_LOG_SIZE = 0.4
_FOR_A_GUESSED_BOX = 0.3
_FOR_LEAVING_THE_VIEW = 0.5


def _around(points: np.ndarray, reach: float) -> np.ndarray:
    return np.hstack([points - reach, points + reach])


def from_boxes(sam: Sam, imagery: Imagery, boxes: np.ndarray) -> Iterator[tuple[int, Candidate]]:
    """Yield each row's outline. Boxes of much the same size share views."""
    sizes = np.maximum((boxes[:, 2:] - boxes[:, :2]).max(axis=1), 1)
    ranks = np.round(np.log(sizes / np.median(sizes)) / math.log(4))
    needs = boxes + 0.2 * sizes[:, None] * (-1, -1, 1, 1)
    for rank in np.unique(ranks):
        rows = np.flatnonzero(ranks == rank)
        side = 0.75 * _OBJECTS_ACROSS_A_VIEW * float(np.median(sizes[rows]))
        for group in groups(needs[rows], side, imagery.shape):
            view = View(sam, imagery, needs[rows[group]], side)
            yield from zip(rows[group].tolist(), view.from_boxes(boxes[rows[group]]), strict=True)


class Clicks:
    """The clicks on one image. `marks` has a point on every known object, the clicks included."""

    def __init__(self, sam: Sam, imagery: Imagery, marks: np.ndarray) -> None:
        self._sam, self._imagery, self._marks = sam, imagery, marks
        self._tree = shapely.STRtree(shapely.points(marks))

    def typical_size(self, points: np.ndarray) -> float:
        """Estimate the clicked objects' diameter from a few of them.

        It starts from the clicks' spacing, which errs on the large side: seen from too close, a
        leaf looks as much like an object as its plant does.
        """
        spacing = np.median(KDTree(self._marks).query(points, k=2)[0][:, 1])
        size = float(np.clip(spacing / 2, *_FIRST_GUESS_PIXELS))
        for _ in range(_PROBE_ROUNDS):
            before, size = size, self._probed(points, size)
            if 2 / 3 < size / before < 3 / 2:
                break
        return size

    def _probed(self, points: np.ndarray, guess: float) -> float:
        needs, side = _around(points, 1.5 * guess), _OBJECTS_ACROSS_A_VIEW * guess
        sizes: list[float] = []
        weights = []
        for group in sorted(groups(needs, side, self._imagery.shape), key=len)[::-1][:_PROBE_VIEWS]:
            if len(sizes) >= _PROBE_CLICKS:
                break
            view = View(self._sam, self._imagery, needs[group], side)
            spread = group[:: math.ceil(len(group) / (2 * _PROBE_CLICKS))]
            for candidates in view.from_points(points[spread]):
                merits = [self._merit(one, view) for one in candidates]
                sizes.append(float(diameters(candidates[np.argmax(merits)].outline)))
                weights.append(max(*merits, 1e-3) ** 2)
        return max(3, float(np.quantile(sizes, 0.5, weights=weights, method="inverted_cdf")))

    def outlines(self, points: np.ndarray, size: float) -> Iterator[tuple[int, Candidate]]:
        """Yield each row's outline, given the typical diameter."""
        needs, side = _around(points, 1.5 * size), _OBJECTS_ACROSS_A_VIEW * size
        for group in groups(needs, side, self._imagery.shape):
            view = View(self._sam, self._imagery, needs[group], side)
            for row, candidates in zip(group, view.from_points(points[group]), strict=True):
                here = view
                best = max(candidates, key=lambda one: self._merit(one, None, size))
                if best.outline.intersects(view.rim) and self._merit(best, None, size) > 0.3:
                    # An object much larger than most gets a view to itself.
                    wider = max(side, 6 * float(diameters(best.outline)))
                    here = View(self._sam, self._imagery, needs[[row]], wider)
                    (candidates,) = here.from_points(points[[row]])
                yield int(row), self._best(candidates, points[[row]], here, size)

    def _best(
        self, candidates: list[Candidate], point: np.ndarray, view: View, size: float
    ) -> Candidate:
        """Where no reading of the click convinces, a box of the typical size may do better."""
        best = max(candidates, key=lambda one: self._merit(one, view, size))
        merit = self._merit(best, view, size)
        if merit >= 1 - _FOR_A_GUESSED_BOX:
            return best
        (boxed,) = view.from_boxes(_around(point, 0.6 * size))
        quality = max(0, boxed.quality - _FOR_A_GUESSED_BOX)
        boxed = boxed._replace(quality=quality)
        return boxed if self._merit(boxed, view, size) > merit else best

    def _merit(self, candidate: Candidate, view: View | None, size: float | None = None) -> float:
        outline, merit = candidate
        if outline.is_empty:
            return -math.inf
        others = len(self._tree.query(outline, "contains")) - 1
        merit -= _PER_OTHER_CLICK * min(max(others, 0), 2)
        if view and outline.intersects(view.rim):
            merit -= _FOR_LEAVING_THE_VIEW
        if size:
            unusual = abs(math.log(float(diameters(outline)) / size))
            merit -= _PER_LOG_SIZE * max(0, unusual - _FREE_LOG_SIZE)
        return merit

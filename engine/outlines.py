"""Finished objects: cracks chained into rings, for all objects at once."""

from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray

from ..models.card import Card
from .pieces import OUTWARD, Pieces, find_keys
from .regions import CERTAIN


@dataclass(frozen=True)
class Objects:
    """Plain arrays, which are quick to store and to send between machines."""

    points: NDArray[np.float64]
    """x and y in working pixels."""
    ring_starts: NDArray[np.int64]
    polygon_starts: NDArray[np.int64]
    first_pixels: NDArray[np.int64]
    """Row × width + column of each object's first pixel, which no other object shares."""
    classes: NDArray[np.intp]
    scores: NDArray[np.float64]
    truncated: NDArray[np.bool_]

    def __len__(self) -> int:
        return len(self.scores)

    def polygons(self, points: NDArray[np.float64] | None = None) -> np.ndarray:
        """Build the polygons, optionally from the same points in other coordinates."""
        if not len(self):
            return np.empty(0, object)
        return shapely.from_ragged_array(
            shapely.GeometryType.POLYGON,
            self.points if points is None else points,
            (self.ring_starts, self.polygon_starts),
        )


def _scores(pieces: Pieces) -> NDArray[np.float64]:
    pixels = pieces.sums[:, 1:].sum(axis=1)
    return pieces.sums[:, 0] / pixels * pieces.maxima[:, 0] / CERTAIN**2


def outline(pieces: Pieces, width: int, card: Card) -> Objects:
    """Outline the pieces that are complete, and large and sure enough for the card."""
    is_large = pieces.sums[:, 1:].sum(axis=1) >= card.min_pixels
    pieces = pieces.select(~pieces.is_open & is_large & (_scores(pieces) >= card.min_score))
    pixels, sides = np.divmod(pieces.keys, 4)
    leaders, remaining = cycles(successors_of(pieces.keys, width))

    # An object's first crack is the top of its first pixel, so its outer ring comes first.
    rings = np.flatnonzero(leaders == np.arange(len(leaders)))
    rings = rings[np.argsort(pieces.owners[rings], kind="stable")]
    lengths = np.bincount(leaders)[rings]
    ring_starts = np.r_[0, np.cumsum(lengths + 1)]
    start_of = np.zeros(len(leaders), np.int64)
    start_of[rings] = ring_starts[:-1]
    places = start_of[leaders] + remaining

    points = np.empty((ring_starts[-1], 2))
    for axis, centres in enumerate(np.divmod(pixels, width)):
        points[places, 1 - axis] = centres + 0.5 + pieces.reach * OUTWARD[:, axis][sides]
    points[ring_starts[1:] - 1] = points[ring_starts[:-1]]
    polygon_starts = np.r_[0, np.cumsum(np.bincount(pieces.owners[rings]))]
    return Objects(
        points,
        ring_starts,
        polygon_starts,
        pixels[rings[polygon_starts[:-1]]],
        pieces.sums[:, 1:].argmax(axis=1),
        _scores(pieces),
        pieces.maxima[:, 1] > 0,
    )


def successors_of(keys: NDArray[np.int64], width: int) -> NDArray[np.intp]:
    """Walk clockwise: round the same pixel if possible, else straight on, else to the diagonal."""
    sides, pixels = keys & 3, keys & ~3
    steps = 4 * (OUTWARD @ (width, 1))
    turned = (sides + 1) & 3
    successors, is_found = find_keys(keys, pixels + turned)
    rest = np.flatnonzero(~is_found)
    ahead = pixels[rest] + steps[turned[rest]]
    successors[rest], is_found = find_keys(keys, ahead + sides[rest])
    rest, ahead = rest[~is_found], ahead[~is_found]
    successors[rest] = np.searchsorted(keys, ahead + steps[sides[rest]] + ((sides[rest] - 1) & 3))
    return successors


def cycles(successors: NDArray[np.intp]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return each item's lowest cycle member and the steps left to it, by doubling the stride."""
    # Leader in the high half and steps in the low half, so that one minimum settles both.
    best = np.arange(len(successors)) << 32
    jump, stride = successors, 1
    while True:
        further = best[jump] + stride
        if not np.any(further < best):
            return best >> 32, best & 0xFFFFFFFF
        np.minimum(best, further, out=best)
        jump, stride = jump[jump], 2 * stride

"""Cuts labelled ground into rectangles, and picks those that go to validation."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import shapely

_ATTEMPTS = 32
_STEPS_IN_ALL = 20_000


class Block(NamedTuple):
    frame: str
    box: shapely.Polygon
    counts: np.ndarray
    """Its objects, by class."""


def cut(
    bounds: np.ndarray, points: np.ndarray, rows: np.ndarray, most: int
) -> Iterator[tuple[shapely.Polygon, np.ndarray]]:
    """Yield rectangles with at most so many of the points, cut through the widest gaps."""
    spread = np.ptp(points[rows], axis=0) if len(rows) > most else np.zeros(2)
    if not spread.any():
        yield shapely.box(*bounds), rows
        return
    axis = int(spread.argmax())
    rows = rows[np.argsort(points[rows, axis], kind="stable")]
    gaps = np.diff(points[rows, axis])
    central = np.abs((np.arange(len(gaps)) + 1) / len(rows) - 0.5) <= 0.2
    last = int(np.argmax(gaps * central if np.any(gaps * central) else gaps))
    before, after = bounds.copy(), bounds.copy()
    before[axis + 2] = after[axis] = points[rows[last], axis] + gaps[last] / 2
    yield from cut(before, points, rows[: last + 1], most)
    yield from cut(after, points, rows[last + 1 :], most)


def pick(blocks: list[Block], held: np.ndarray, totals: np.ndarray, share: float) -> list[Block]:
    """Choose blocks so that, with those `held` already, each class is near its share.

    Every class keeps an object for training. The same blocks always give the same choice.
    """
    bare = [block for block in blocks if not block.counts.any()]
    filled = [block for block in blocks if block.counts.any()]
    present = totals > 0

    def miss(counts: np.ndarray) -> float:
        if np.any(counts[present] == totals[present]):
            return np.inf
        by_class = np.mean((counts[present] / totals[present] - share) ** 2)
        return float((counts.sum() / totals.sum() - share) ** 2 + by_class + (not counts.any()))

    random = np.random.default_rng(0)
    best: list[Block] = []
    least = miss(held)
    for _ in range(np.clip(_STEPS_IN_ALL // max(1, len(filled)), 1, _ATTEMPTS)):
        chosen, counts, missed = [], held, miss(held)
        for index in random.permutation(len(filled)):
            if (closer := miss(counts + filled[index].counts)) < missed:
                chosen.append(filled[index])
                counts, missed = counts + filled[index].counts, closer
        if missed < least:
            best, least = chosen, missed
    every = round(1 / share)
    return best + bare[every - 1 :: every]

"""Which objects of one survey stand where those of another did."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import shapely
from scipy.spatial import KDTree

from ..jobs.feedback import Feedback
from .objects import Objects, neighbourhoods, within_extent
from .overlay import Indices, shared_areas


def translated(polygons: np.ndarray, steps: np.ndarray) -> np.ndarray:
    points, owner = shapely.get_coordinates(polygons, return_index=True)
    return shapely.set_coordinates(polygons.copy(), points + steps[owner])


@dataclass(frozen=True)
class Placed:
    """Objects, each moved by a step in map units."""

    objects: Objects
    steps: np.ndarray | None = None

    @cached_property
    def bounds(self) -> np.ndarray:
        return self.objects.bounds + (0 if self.steps is None else np.tile(self.steps, 2))

    def polygons(self, rows: Indices) -> np.ndarray:
        polygons = self.objects.polygons(rows)
        return polygons if self.steps is None else translated(polygons, self.steps[rows])


class Overlaps(NamedTuple):
    before: Indices
    after: Indices
    share: np.ndarray
    """The part of the smaller object that the other covers."""


def _twins(before: Placed, after: Placed, scale: np.ndarray) -> tuple[Indices, Indices]:
    """Pair compact objects whose boxes nearly coincide. Most do, and so need no overlay."""

    def centres(bounds: np.ndarray) -> np.ndarray:
        return (bounds[:, :2] + bounds[:, 2:]) / 2 * scale

    def areas(low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return np.maximum(high - low, 0).prod(axis=1)

    nearest = KDTree(centres(after.bounds), balanced_tree=False).query(centres(before.bounds))[1]
    one, other = before.bounds, after.bounds[nearest]
    box, other_box = areas(one[:, :2], one[:, 2:]), areas(other[:, :2], other[:, 2:])
    shared = areas(np.maximum(one[:, :2], other[:, :2]), np.minimum(one[:, 2:], other[:, 2:]))
    area, other_area = before.objects.map_area, after.objects.map_area[nearest]
    twins = (shared > 0.6 * (box + other_box - shared)) & (area > 0.6 * box)
    twins &= other_area > 0.6 * other_box
    return np.flatnonzero(twins), nearest[twins]


def _overlaps(one: Placed, rows: Indices, other: Placed, allowed: np.ndarray) -> Overlaps:
    around = within_extent(other.bounds, one.bounds[rows])
    around = around[allowed[around]]
    polygons = one.polygons(rows)
    tree = shapely.STRtree(polygons)
    found = [Overlaps(rows[:0], rows[:0], np.empty(0))]
    for some in neighbourhoods(other.bounds[around]):
        j, i = tree.query(shapely.box(*other.bounds[around[some]].T))
        j = around[some][j]
        needed, at = np.unique(j, return_inverse=True)
        shared = shared_areas(polygons[i], other.polygons(needed)[at])
        smaller = np.minimum(one.objects.map_area[rows[i]], other.objects.map_area[j])
        found.append(Overlaps(rows[i][shared > 0], j[shared > 0], (shared / smaller)[shared > 0]))
    return Overlaps(*map(np.concatenate, zip(*found, strict=True)))


def find_overlaps(before: Placed, after: Placed, scale: np.ndarray, feedback: Feedback) -> Overlaps:
    """Return every overlap, except between objects that each have a twin already."""
    sizes = len(before.objects), len(after.objects)
    if not all(sizes):
        return Overlaps(np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0))
    i, j = _twins(before, after, scale)
    found = [Overlaps(i, j, np.ones(len(i)))]
    has_twin = np.bincount(i, minlength=sizes[0]) > 0
    rest = np.flatnonzero(~has_twin)
    later_rest = np.flatnonzero(np.bincount(j, minlength=sizes[1]) == 0)
    done, total = 0, len(rest) + len(later_rest)
    for one, rows, other, allowed in [
        (before, rest, after, np.ones(sizes[1], bool)),
        (after, later_rest, before, has_twin),
    ]:
        for batch in neighbourhoods(one.bounds[rows]):
            feedback.progress(done / total, "Matching objects")
            done += len(batch)
            ours, theirs, share = _overlaps(one, rows[batch], other, allowed)
            found.append(Overlaps(*((ours, theirs) if one is before else (theirs, ours)), share))
    return Overlaps(*map(np.concatenate, zip(*found, strict=True)))

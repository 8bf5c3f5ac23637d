"""How far two surveys of the same objects are out of line. Everything is in metres."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage, special
from scipy.spatial import KDTree

from ..errors import InputError

_MOST_VOTERS, _MOST_VOTES = 3000, 500_000
_MOST_ANCHORS, _ANCHORS_PER_PLACE = 20_000, 15
_MOST_BINS = 1000
# The rest are in diameters of a typical object.
_BLUR, _SAME_PLACE = 0.1, 0.25


class Marks(NamedTuple):
    centres: np.ndarray
    diameters: np.ndarray


@dataclass(frozen=True)
class Shift:
    """The step from the earlier survey to the later, known at some places."""

    places: np.ndarray
    steps: np.ndarray

    @classmethod
    def uniform(cls, step: np.ndarray) -> "Shift":
        return cls(np.zeros((1, 2)), step[None])

    @property
    def typical(self) -> np.ndarray:
        return np.median(self.steps, axis=0)

    def at(self, points: np.ndarray) -> np.ndarray:
        return self.steps[KDTree(self.places).query(points)[1]]


def _not_found(reason: str) -> InputError:
    return InputError(
        f"The shift between the surveys could not be found: {reason}. Change the 'Largest shift "
        "to look for' to just above the real one, or to 0 if the orthomosaics are aligned."
    )


def _likeliest_steps(
    steps: np.ndarray, weights: np.ndarray, reach: float, blur: float
) -> np.ndarray:
    """Return the step that most pairs of objects share, and any that come close."""
    bins = min(_MOST_BINS, math.ceil(2 * reach / blur)) * 2 + 1
    votes, (edges, _) = np.histogramdd(steps, bins, [(-reach, reach)] * 2, weights=weights)
    votes = ndimage.gaussian_filter(votes, max(1, blur / (edges[1] - edges[0])), mode="constant")
    rivals, _ = ndimage.label(votes >= 0.8 * votes.max())
    places = ndimage.maximum_position(votes, rivals, range(1, rivals.max() + 1))
    return (edges[:-1] + edges[1:])[np.array(places)] / 2


def _overall(before: Marks, after: Marks, tree: KDTree, reach: float, size: float) -> np.ndarray:
    voters = np.random.default_rng(0).permutation(len(before.centres))[:_MOST_VOTERS]
    radius = reach + size
    votes = np.cumsum(tree.query_ball_point(before.centres[voters], radius, return_length=True))
    voters = voters[: max(30, np.searchsorted(votes, _MOST_VOTES))]
    pairs = KDTree(before.centres[voters]).sparse_distance_matrix(
        tree, radius, output_type="ndarray"
    )
    i, j = voters[pairs["i"]], pairs["j"]
    steps = after.centres[j] - before.centres[i]
    near = pairs["v"] <= reach
    if not near.any():
        raise _not_found("no objects lie near each other")
    # Likeness of size tells an object from its neighbours, even in a planted row.
    growth = np.median(after.diameters) / np.median(before.diameters)
    unlikeness = np.log(after.diameters[j] / before.diameters[i] / growth) / 0.15
    weights = 0.05 + np.exp(-(unlikeness**2) / 2)
    candidates = _likeliest_steps(steps[near], weights[near], reach, _BLUR * size)
    lengths = np.hypot(*candidates.T)
    step = candidates[lengths.argmin()]
    for _ in range(3):
        agree = np.hypot(*(steps - step).T) <= _SAME_PLACE * size
        step = np.median(steps[agree], axis=0) if agree.any() else step
    share = (_SAME_PLACE * size / radius) ** 2
    chance = min(0.99, share * len(steps) / len(voters))
    if special.bdtrc(len(set(i[agree])) - 1, len(voters), chance) / share > 0.01:
        raise _not_found("too few objects agree on one")
    if len(lengths) > 1 and lengths.min() > np.partition(lengths, 1)[1] / 2:
        raise _not_found("the objects stand so regularly that several fit")
    return step


def find_shift(before: Marks, after: Marks, reach: float) -> Shift:
    """Find the overall shift, then follow its drift, for an orthomosaic is never quite rigid."""
    if not (reach and len(before.centres) and len(after.centres)):
        return Shift.uniform(np.zeros(2))
    size = float(np.median(before.diameters))
    tree = KDTree(after.centres, balanced_tree=False)
    shift = Shift.uniform(_overall(before, after, tree, reach, size))
    rows = np.random.default_rng(0).permutation(len(before.centres))[:_MOST_ANCHORS]
    centres, diameters = before.centres[rows], before.diameters[rows]
    matched = 0
    for _ in range(20):
        distance, nearest = tree.query(centres + shift.at(centres))
        alike = np.abs(np.log(after.diameters[nearest] / diameters)) < 0.5
        anchors = alike & (distance < 2 * _SAME_PLACE * diameters)
        if anchors.sum() < 3 * _ANCHORS_PER_PLACE or anchors.sum() <= matched:
            break
        matched, places = anchors.sum(), centres[anchors]
        steps = after.centres[nearest[anchors]] - places
        around = KDTree(places).query(places, _ANCHORS_PER_PLACE)[1]
        shift = Shift(places, np.median(steps[around], axis=1))
    return shift

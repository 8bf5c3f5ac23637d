"""Separating objects that touch: a watershed of the core map, with a bounded reach.

An ordinary watershed can carry a label any distance, so its result would depend on the block.
This one floods one pixel per step for a fixed number of steps, so a halo makes it exact.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from .regions import CERTAIN, Labels, Map, components

CORE_DEPTH = 24
"""A core map reaches 1 at an object's middle, or this many pixels inside a larger object."""
_FALLING_STEPS = 36
_STEPS = 64
_PEAK_RADIUS = 16
SPLIT_HALO = _PEAK_RADIUS + _STEPS + 1
_LOWEST_SEED = 0.05


def split_by_cores(foreground: NDArray[np.bool_], core: Map, share: float) -> Labels:
    """Label all but a halo. Objects grow from where the core is above this share of its peak."""
    # Relative to the peak, since a network that is unsure of an object lowers all of its core.
    peaks = cv2.dilate(core, np.ones((2 * _PEAK_RADIUS + 1,) * 2, np.uint8))
    levels = np.maximum(peaks // 64 * round(64 * share), int(_LOWEST_SEED * CERTAIN))
    foreground, core, levels = (_trimmed(one, _PEAK_RADIUS) for one in (foreground, core, levels))
    seeds = foreground & (core > levels)
    labels = components(seeds)
    unclaimed = foreground & ~seeds
    unclaimed[[0, -1]] = unclaimed[:, [0, -1]] = False
    _flood(labels, unclaimed, np.ascontiguousarray(core), share)
    labels, unclaimed = _trimmed(labels, _STEPS + 1), _trimmed(unclaimed, _STEPS + 1)
    if unclaimed.any():
        labels = labels.copy()
        labels[unclaimed] = components(np.ascontiguousarray(unclaimed))[unclaimed] + labels.max()
    return labels


def _trimmed(plane: np.ndarray, margin: int) -> np.ndarray:
    return plane[margin:-margin, margin:-margin]


def _flood(labels: Labels, unclaimed: NDArray[np.bool_], core: Map, top: float) -> None:
    """Grow the labels into the unclaimed pixels, highest first. Changes both in place."""
    width = labels.shape[1]
    sides = np.array([-width, -1, 1, width])
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    beside_seed = cv2.dilate((labels > 0).view(np.uint8), cross).view(np.bool_)
    waiting = np.flatnonzero(beside_seed & unclaimed)
    label, height, free = labels.ravel(), core.ravel(), unclaimed.ravel()
    unseen = free.copy()
    unseen[waiting] = False
    for step in range(1, _STEPS + 1):
        is_due = height[waiting] >= int(top * CERTAIN * max(0, 1 - step / _FALLING_STEPS))
        due, reached = waiting[is_due], [waiting[~is_due]]
        chosen, best = np.zeros(len(due), np.int32), np.full(len(due), -1, np.int32)
        for side in sides:
            beside = due + side
            offered, its_height = label[beside], height[beside]
            is_better = (offered > 0) & (its_height > best)
            np.copyto(chosen, offered, where=is_better)
            np.copyto(best, its_height, where=is_better)
            new = beside[unseen[beside]]
            unseen[new] = False
            reached.append(new)
        label[due], free[due] = chosen, False
        waiting = np.concatenate(reached)
        if not len(waiting):
            return

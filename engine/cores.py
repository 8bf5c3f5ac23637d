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
    levels: np.ndarray = cv2.dilate(core, np.ones((2 * _PEAK_RADIUS + 1,) * 2, np.uint8))
    levels >>= 6
    levels *= round(64 * share)
    seeds = foreground & (core > levels) & (core > int(_LOWEST_SEED * CERTAIN))
    unclaimed = foreground > seeds
    _clear_margin(seeds, _PEAK_RADIUS)
    _clear_margin(unclaimed, _PEAK_RADIUS + 1)
    labels = components(seeds)
    _flood(labels, seeds, unclaimed, core, share)
    inner = slice(SPLIT_HALO, -SPLIT_HALO)
    labels, unclaimed = labels[inner, inner].copy(), unclaimed[inner, inner].copy()
    if len(left := np.flatnonzero(unclaimed)):
        labels.ravel()[left] = components(unclaimed).ravel()[left] + labels.max()
    return labels


def _clear_margin(mask: NDArray[np.bool_], margin: int) -> None:
    mask[:margin] = mask[-margin:] = mask[:, :margin] = mask[:, -margin:] = False


def _flood(
    labels: Labels, seeds: NDArray[np.bool_], unclaimed: NDArray[np.bool_], core: Map, top: float
) -> None:
    """Grow the labels into the unclaimed pixels, highest first. Changes those two in place."""
    width = labels.shape[1]
    sides = np.array([[-width], [-1], [1], [width]])
    ranks = np.array([[3], [2], [1], [0]], np.int32)
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    beside_seed = cv2.dilate(seeds.view(np.uint8), cross).view(np.bool_)
    waiting = np.flatnonzero(beside_seed & unclaimed)
    label, height, free = labels.ravel(), core.ravel(), unclaimed.ravel()
    unseen = free > beside_seed.ravel()
    heights = height.take(waiting)
    for step in range(1, _STEPS + 1):
        is_due = heights >= int(top * CERTAIN * max(0, 1 - step / _FALLING_STEPS))
        due = waiting.compress(is_due)
        beside = due + sides
        # The highest neighbour that has a label gives it; of equals, the first.
        offers = (height.take(beside) * np.int32(4) + ranks) * (label.take(beside) > 0)
        label[due] = label.take(due + sides.take(3 - (offers.max(axis=0) & 3)))
        free[due] = False
        reached = []
        for pixels in beside:
            reached.append(pixels.compress(unseen.take(pixels)))
            unseen[reached[-1]] = False
        is_later, new = ~is_due, np.concatenate(reached)
        waiting = np.concatenate([waiting.compress(is_later), new])
        heights = np.concatenate([heights.compress(is_later), height.take(new)])
        if not len(waiting):
            return

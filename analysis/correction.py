"""A survey's true total, from its map and a random sample of checked quadrats."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit


class Corrected(NamedTuple):
    estimate: float
    low: float
    high: float


def corrected_total(
    true: np.ndarray,
    mapped: np.ndarray,
    area: np.ndarray,
    mapped_total: float,
    total_area: float,
    one_object: float,
) -> Corrected:
    """Return the regression estimate with its 95% jackknife interval.

    The map's error in a quadrat is fitted as a part in proportion to its area, such as false
    alarms, and a part in proportion to what was mapped, such as misses and outlines drawn small.
    `one_object` is what a typical object adds to the total.
    """
    error = true - mapped
    terms = np.stack([area, mapped, error, mapped**2 / area, mapped * error / area])
    sums = terms.sum(axis=1, keepdims=True)
    # The first column has every quadrat; each of the others leaves one out.
    a, x, d, xx, xd = np.c_[sums, sums - terms]
    spread = xx - x * x / a
    informative = spread > 1e-9 * sums[3]
    slope = np.where(informative, xd - x * d / a, 0) / np.where(informative, spread, 1)
    totals = mapped_total + total_area * d / a + slope * (mapped_total - total_area * x / a)
    estimate, number = totals[0], len(true)
    unchecked = max(0.0, 1 - area.sum() / total_area)
    squares = (totals[1:] - totals[1:].mean()) ** 2
    # Satterthwaite: a variance that rests on a few large errors has few degrees of freedom.
    freedom = 2 * number * squares.mean() ** 2 / squares.var() if squares.var() else number
    deviation = math.sqrt((number - 1) * squares.mean() * unchecked)
    half = stdtrit(min(freedom, number - 2), 0.975) * deviation
    # A sample without errors does not prove a map without them: the rule of three.
    half = max(half, 3 * one_object * unchecked * total_area / area.sum())
    seen = true.sum()
    return Corrected(*(max(seen, estimate + side) for side in (0, -half, half)))

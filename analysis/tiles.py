"""Area accuracy tile by tile, and whether one result beats another."""

import itertools
import math

import numpy as np

from .accuracy import Tally, defined_mean
from .tables import Row

_METRICS = ("iou", "precision", "recall", "f1")


def mean_tile_iou(tallies: list[Tally]) -> float:
    return defined_mean(tally.iou for tally in tallies)


def paired_test(first: np.ndarray, second: np.ndarray) -> Row:
    """Run Wilcoxon's two-sided signed-rank test on the tiles where both values are defined."""
    from scipy import stats

    known = ~np.isnan(first + second)
    # Rounded, so that equal outlines tie although their areas were summed in another order.
    differences = np.round(first[known] - second[known], 9)
    unequal = differences[differences != 0]
    return {
        "tiles": len(differences),
        "first_better": int((differences > 0).sum()),
        "second_better": int((differences < 0).sum()),
        "mean_difference": defined_mean(differences),
        "w": float(stats.rankdata(np.abs(unequal))[unequal > 0].sum()),
        "p_value": float(stats.wilcoxon(unequal).pvalue) if len(unequal) else math.nan,
    }


def compare_results(tallies: dict[str, list[Tally]]) -> list[Row]:
    def values(name: str, metric: str) -> np.ndarray:
        return np.array([getattr(tally, metric) for tally in tallies[name]])

    return [
        {"first": first, "second": second, "metric": metric}
        | paired_test(values(first, metric), values(second, metric))
        for first, second in itertools.combinations(tallies, 2)
        for metric in _METRICS
    ]

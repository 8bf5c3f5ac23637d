"""Area accuracy tile by tile, and whether one result beats another."""

import itertools
import math

import numpy as np
import shapely

from .accuracy import Tally, defined_mean
from .overlay import intersections, without_overlaps
from .tables import Row

_METRICS = ("iou", "precision", "recall", "f1")


def tile_tallies(predicted: np.ndarray, reference: np.ndarray, tiles: np.ndarray) -> list[Tally]:
    """Return the areas of object against background in each tile."""
    ours, theirs = without_overlaps(predicted), without_overlaps(reference)

    def areas(polygons: np.ndarray) -> np.ndarray:
        _, tile, inside = intersections(polygons, tiles)
        return np.bincount(tile, shapely.area(inside), len(tiles))

    both = areas(intersections(ours, theirs)[2])
    extra, missed = (np.maximum(areas(one) - both, 0) for one in (ours, theirs))
    return [Tally(*row) for row in zip(both, extra, missed, strict=True)]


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

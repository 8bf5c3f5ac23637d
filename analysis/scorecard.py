"""The figures and the layer that describe one result's accuracy."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely

from .accuracy import Matching, Outlines, Tally
from .comparison import Comparison
from .fields import ALL, Fields
from .tables import Row

_SWEEP = np.arange(1, 20) / 20
_SIZE_QUANTILES = 0.33, 0.66
_NEED_BACKGROUND = ("miou", "mpa", "mean_precision", "accuracy")


@dataclass(frozen=True)
class Side:
    """The objects of a result or of the reference that touch labelled ground."""

    outlines: Outlines
    ids: np.ndarray
    areas: np.ndarray


def _counts(tally: Tally) -> Row:
    row = {"hits": tally.tp, "false_alarms": tally.fp, "misses": tally.fn}
    for name, (low, high) in tally.intervals().items():
        row |= {name: getattr(tally, name), f"{name}_low": low, f"{name}_high": high}
    return row


@dataclass(frozen=True)
class Scorecard:
    predicted: Side
    reference: Side
    labelled: shapely.Geometry
    iou: float

    @cached_property
    def comparison(self) -> Comparison:
        return Comparison(self.predicted.outlines, self.reference.outlines, self.labelled)

    @property
    def _matching(self) -> Matching:
        return self.comparison.matching

    def by_class(self, background_known: bool) -> list[Row]:
        """Return a row for each class, if there are several, and then one for all."""
        ours, theirs = self.predicted.outlines, self.reference.outlines
        areas = self.comparison.area_agreement()
        boxes = Comparison(ours.as_boxes(), theirs.as_boxes(), self.labelled).matching
        overall = areas.metrics()
        rows = []
        for name in [*(areas.classes if len(areas.classes) > 1 else []), None]:
            area = areas.objects if name is None else areas.classes[name]
            mask, box = (one.mean_average_precision(name) for one in (self._matching, boxes))
            means = overall if name is None and background_known else {}
            rows.append(
                {"class": name or ALL}
                | _counts(self._matching.tally(self.iou, of_class=name))
                | {"map50": mask[0], "map50_95": mask[1]}
                | {"box_map50": box[0], "box_map50_95": box[1], "iou": area.iou}
                | {metric: means.get(metric, math.nan) for metric in _NEED_BACKGROUND}
                | {"area_f1": area.f1, "relative_area_error": area.relative_error}
                | {"omission": 1 - area.recall, "commission": 1 - area.precision}
            )
        return rows

    def by_size(self, metres: float) -> list[Row]:
        """Hits and misses take the size of the reference outline, false alarms their own."""
        counted = self.reference.areas[self._matching.reference_counts]
        if not len(counted):
            return []
        cuts = np.quantile(counted, _SIZE_QUANTILES)
        hits, false_alarms, misses = self._matching.outcomes(self.iou)
        areas = (
            self.reference.areas[self._matching.pair_reference[hits]],
            self.predicted.areas[false_alarms],
            self.reference.areas[misses],
        )
        counts = [np.bincount(np.searchsorted(cuts, one), minlength=3) for one in areas]
        return [
            {"size": size, "up_to_m2": top * metres} | _counts(Tally(*tally))
            for size, top, *tally in zip(
                ("small", "medium", "large"), (*cuts, math.nan), *counts, strict=True
            )
        ]

    def by_score(self) -> list[Row]:
        if np.isnan(self._matching.scores).all():
            return []
        return [
            {"lowest_score": score} | _counts(self._matching.tally(self.iou, score))
            for score in _SWEEP
        ]

    def outcomes(self, metres: float) -> tuple[np.ndarray, Fields]:
        """Return hits and false alarms as they were predicted, and misses as they were drawn."""
        matching, ours, theirs = self._matching, self.predicted, self.reference
        hits, false_alarms, misses = matching.outcomes(self.iou)
        found = np.r_[matching.pair_predicted[hits], false_alarms]
        best_ours, best_theirs = np.zeros(len(ours.ids)), np.zeros(len(theirs.ids))
        np.maximum.at(best_ours, matching.pair_predicted, matching.pair_iou)
        np.maximum.at(best_theirs, matching.pair_reference, matching.pair_iou)
        sizes = len(hits), len(false_alarms), len(misses)
        partners = theirs.ids[matching.pair_reference[hits]]
        return np.r_[ours.outlines.polygons[found], theirs.outlines.polygons[misses]], {
            "outcome": np.repeat(np.array(["hit", "false alarm", "miss"], object), sizes),
            "class": np.r_[ours.outlines.classes[found], theirs.outlines.classes[misses]],
            "iou": np.r_[matching.pair_iou[hits], best_ours[false_alarms], best_theirs[misses]],
            "score": np.r_[matching.scores[found], np.full(sizes[2], np.nan)],
            "area_m2": np.r_[ours.areas[found], theirs.areas[misses]] * metres,
            "object_id": np.r_[ours.ids[found], np.full(sizes[2], -1)],
            "reference_id": np.r_[partners, np.full(sizes[1], -1), theirs.ids[misses]],
        }

"""How well predicted outlines agree with reference ones, by object and by area.

Works on valid polygons in any planar unit and needs only numpy, shapely and scipy, so that training
can use it on a host without GDAL. A ratio of 0 to 0 is NaN.
"""

import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from .overlay import Indices

COCO_IOUS = np.linspace(0.5, 0.95, 10)
_COCO_RECALLS = np.linspace(0, 1, 101)
_Z_95 = 1.959964
# So that an overlap of exactly one half is not lost to rounding.
_IOU_SLACK = 1e-9


class Outlines(NamedTuple):
    polygons: np.ndarray
    classes: np.ndarray
    """Names or numbers; only equality matters."""
    scores: np.ndarray | None = None

    def as_boxes(self) -> "Outlines":
        return self._replace(polygons=shapely.envelope(self.polygons))


def ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else math.nan


def defined_mean(values: Iterable[float]) -> float:
    known = [value for value in values if not math.isnan(value)]
    return ratio(sum(known), len(known))


def wilson_interval(successes: float, trials: float) -> tuple[float, float]:
    """Return the 95% interval of a proportion."""
    if not trials:
        return math.nan, math.nan
    centre = successes + _Z_95**2 / 2
    half = _Z_95 * math.sqrt(successes * (1 - successes / trials) + _Z_95**2 / 4)
    low, high = ((centre + side) / (trials + _Z_95**2) for side in (-half, half))
    return max(low, 0.0), min(high, 1.0)


@dataclass(frozen=True)
class Tally:
    """Hits, false alarms and misses, as numbers of objects or as areas."""

    tp: float = 0
    fp: float = 0
    fn: float = 0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.tp + other.tp, self.fp + other.fp, self.fn + other.fn)

    @property
    def predicted(self) -> float:
        return self.tp + self.fp

    @property
    def reference(self) -> float:
        return self.tp + self.fn

    @property
    def precision(self) -> float:
        return ratio(self.tp, self.predicted)

    @property
    def recall(self) -> float:
        return ratio(self.tp, self.reference)

    @property
    def f1(self) -> float:
        return ratio(2 * self.tp, self.predicted + self.reference)

    @property
    def iou(self) -> float:
        return ratio(self.tp, self.tp + self.fp + self.fn)

    @property
    def relative_error(self) -> float:
        """The error of the total, in which misses and false alarms cancel."""
        return ratio(abs(self.fp - self.fn), self.reference)

    def intervals(self) -> dict[str, tuple[float, float]]:
        """Return 95% intervals for a tally of objects, taking the objects as independent."""
        low, high = wilson_interval(self.tp, self.tp + self.fp + self.fn)
        return {
            "precision": wilson_interval(self.tp, self.predicted),
            "recall": wilson_interval(self.tp, self.reference),
            # F1 rises with the share of hits among all three outcomes, which is a proportion.
            "f1": (2 * low / (1 + low), 2 * high / (1 + high)),
        }


def one_to_one(first: Indices, second: Indices) -> Indices:
    """Go through pairs in order, and return the positions of those whose members are both free."""
    # Most pairs have no rival.
    chosen = (np.bincount(first)[first] == 1) & (np.bincount(second)[second] == 1)
    rivals = np.flatnonzero(~chosen)
    taken_first: set[int] = set()
    taken_second: set[int] = set()
    for position, a, b in np.c_[rivals, first[rivals], second[rivals]].tolist():
        if a not in taken_first and b not in taken_second:
            taken_first.add(a)
            taken_second.add(b)
            chosen[position] = True
    return np.flatnonzero(chosen)


class Outcomes(NamedTuple):
    hits: Indices
    """Positions among a `Matching`'s pairs."""
    false_alarms: Indices
    """Positions among the predictions."""
    misses: Indices
    """Positions among the references."""


@dataclass(frozen=True)
class Matching:
    """Every overlap of a prediction with a reference of its class. `Comparison` makes one."""

    scores: np.ndarray
    predicted_class: np.ndarray
    predicted_counts: NDArray[np.bool_]
    """False where the centroid is off the labelled ground: such an object is never an error."""
    reference_class: np.ndarray
    reference_counts: NDArray[np.bool_]
    pair_predicted: Indices
    pair_reference: Indices
    pair_iou: np.ndarray

    @classmethod
    def pooled(cls, matchings: Iterable["Matching"]) -> "Matching":
        """Join the matchings of one or more images."""
        columns: dict[str, list[np.ndarray]] = {column.name: [] for column in fields(cls)}
        offsets = {"pair_predicted": 0, "pair_reference": 0}
        for one in matchings:
            for name, parts in columns.items():
                values = getattr(one, name)
                parts.append(values + offsets[name] if name in offsets else values)
            offsets["pair_predicted"] += len(one.scores)
            offsets["pair_reference"] += len(one.reference_class)
        return cls(**{name: np.concatenate(parts) for name, parts in columns.items()})

    def outcomes(self, iou: float = 0.5, min_score: float = 0) -> Outcomes:
        """Match one to one in falling order of IoU."""
        return self._outcomes(np.argsort(-self.pair_iou, kind="stable"), iou, min_score)

    def _outcomes(self, order: Indices, iou: float, min_score: float = 0) -> Outcomes:
        kept = ~(self.scores < min_score)
        order = order[(self.pair_iou[order] >= iou - _IOU_SLACK) & kept[self.pair_predicted[order]]]
        pairs = order[one_to_one(self.pair_predicted[order], self.pair_reference[order])]
        false_alarms, misses = kept & self.predicted_counts, self.reference_counts.copy()
        false_alarms[self.pair_predicted[pairs]] = misses[self.pair_reference[pairs]] = False
        hits = pairs[self.reference_counts[self.pair_reference[pairs]]]
        return Outcomes(hits, np.flatnonzero(false_alarms), np.flatnonzero(misses))

    def tally(self, iou: float = 0.5, min_score: float = 0, of_class: Any = None) -> Tally:
        hits, false_alarms, misses = self.outcomes(iou, min_score)
        classes = (
            self.reference_class[self.pair_reference[hits]],
            self.predicted_class[false_alarms],
            self.reference_class[misses],
        )
        return Tally(*(len(c) if of_class is None else int((c == of_class).sum()) for c in classes))

    def mean_average_precision(self, of_class: Any = None) -> tuple[float, float]:
        """Return mAP50 and mAP50-95 as COCO defines them, but with no cap on detections."""
        names = set(self.reference_class[self.reference_counts].tolist())
        names = names if of_class is None else names & {of_class}
        if not names or np.isnan(self.scores[self.predicted_counts]).any():
            return math.nan, math.nan
        ranking = np.argsort(-self.scores, kind="stable")
        rank = np.argsort(ranking)[self.pair_predicted]
        order = np.lexsort((-self.pair_iou, ~self.reference_counts[self.pair_reference], rank))
        rankings = {name: ranking[self.predicted_class[ranking] == name] for name in names}
        totals = {n: int((self.reference_class[self.reference_counts] == n).sum()) for n in names}
        means = []
        for iou in COCO_IOUS:
            hits, false_alarms, _ = self._outcomes(order, iou)
            verdict = np.zeros(len(self.scores), np.int8)
            verdict[self.pair_predicted[hits]], verdict[false_alarms] = 1, -1
            means.append(np.mean([_precision(verdict[rankings[n]], totals[n]) for n in names]))
        return float(means[0]), float(np.mean(means))


def _precision(verdicts: np.ndarray, references: int) -> float:
    """Average the precision of ranked hits (1) and false alarms (-1) over 101 recalls."""
    hits = np.cumsum(verdicts[verdicts != 0] > 0)
    best_later = np.maximum.accumulate((hits / np.arange(1, len(hits) + 1))[::-1])[::-1]
    return float(np.r_[best_later, 0][np.searchsorted(hits / references, _COCO_RECALLS)].mean())


@dataclass(frozen=True)
class AreaAgreement:
    """The confusion of areas on labelled ground. `Comparison` makes one."""

    labelled: float
    objects: Tally
    """Object against background, whatever the class."""
    classes: dict[Hashable, Tally]
    agreed: float
    """The area that has the same class in both."""

    @classmethod
    def pooled(cls, agreements: Iterable["AreaAgreement"]) -> "AreaAgreement":
        labelled, agreed, objects = 0.0, 0.0, Tally()
        classes: dict[Hashable, Tally] = {}
        for one in agreements:
            labelled, agreed = labelled + one.labelled, agreed + one.agreed
            objects += one.objects
            for name, tally in one.classes.items():
                classes[name] = classes.get(name, Tally()) + tally
        return cls(labelled, objects, classes, agreed)

    @property
    def background(self) -> Tally:
        found = self.objects
        return Tally(max(self.labelled - found.predicted - found.fn, 0), found.fn, found.fp)

    def metrics(self) -> dict[str, float]:
        """The means are over the classes and the background."""
        every = [*self.classes.values(), self.background]
        return {
            "iou": self.objects.iou,
            "miou": defined_mean(one.iou for one in every),
            "mpa": defined_mean(one.recall for one in every),
            "mean_precision": defined_mean(one.precision for one in every),
            "precision": self.objects.precision,
            "recall": self.objects.recall,
            "f1": self.objects.f1,
            "accuracy": ratio(self.agreed + self.background.tp, self.labelled),
            "relative_area_error": self.objects.relative_error,
            "omission": 1 - self.objects.recall,
            "commission": 1 - self.objects.precision,
        }

"""Scoring a model on patches through the engine, and choosing its thresholds."""

import hashlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from ..analysis.accuracy import AreaAgreement, Matching, Outlines, Tally
from ..analysis.comparison import Comparison
from ..engine.backend import Backend
from ..engine.blocks import Task
from ..engine.sweep import Sweep
from ..models.card import Card
from .patch import Patch

LOWEST_SCORE = 0.05
_IOU = 0.5
_MOST_PIXELS_TO_TUNE_ON = 12_000_000
_CANDIDATES: dict[str, list[float]] = {
    "threshold": [0.3, 0.4, 0.5, 0.6, 0.7],
    "core_share": [0.2, 0.35, 0.5, 0.65, 0.8],
}


def predict(patch: Patch, backend: Backend, card: Card) -> Outlines:
    found = list(Sweep(Task(patch.imagery, backend, card), block_side=2048).objects())
    return Outlines(
        np.concatenate([objects.polygons() for objects in found]),
        np.concatenate([objects.classes for objects in found]),
        np.concatenate([objects.scores for objects in found]),
    )


def labelled_ground(patch: Patch) -> shapely.Geometry:
    known = np.pad(patch.labelled & patch.valid, ((0, 0), (1, 1)))
    # Rows that repeat the one above extend its boxes, so a rectangle is a single box.
    tops = np.flatnonzero(np.r_[True, (known[1:] != known[:-1]).any(axis=1)])
    bottoms = np.r_[tops[1:], len(known)]
    rows, edges = np.nonzero(np.diff(known[tops], axis=1))
    return shapely.union_all(
        shapely.box(edges[::2], tops[rows[::2]], edges[1::2], bottoms[rows[::2]])
    )


class _Remembered:
    """Runs each tile once, however many settings are tried on it."""

    def __init__(self, backend: Backend) -> None:
        self._backend, self.batch = backend, backend.batch
        self._outputs: dict[bytes, list[np.ndarray]] = {}

    def run(self, tiles: NDArray[np.uint8]) -> list[np.ndarray]:
        key = hashlib.sha256(tiles.tobytes()).digest()
        if key not in self._outputs:
            self._outputs[key] = [np.array(output) for output in self._backend.run(tiles)]
        return self._outputs[key]


def _compared(
    patches: Sequence[Patch], predictions: Sequence[Outlines], grounds: Sequence[shapely.Geometry]
) -> list[Comparison]:
    return [
        Comparison(predicted, Outlines(patch.outlines, patch.classes), ground)
        for patch, predicted, ground in zip(patches, predictions, grounds, strict=True)
    ]


def _matching(
    patches: Sequence[Patch], predictions: Sequence[Outlines], grounds: Sequence[shapely.Geometry]
) -> Matching:
    return Matching.pooled(one.matching for one in _compared(patches, predictions, grounds))


def _clear_choice(tallies: dict[Any, Tally], usual: float) -> Any:
    """Leave the usual value only as far as the gain is more than chance would give."""
    best = max(tallies.values(), key=lambda tally: tally.f1)
    # One outline that just slips past the IoU limit already makes two errors.
    errors = max(2.5, math.sqrt(best.fp + best.fn) / 2)
    chance = errors / (best.reference + best.predicted)
    good = [value for value, tally in tallies.items() if tally.f1 >= best.f1 - chance]
    return min(good or tallies, key=lambda value: abs(value - usual))


def tuned(card: Card, patches: Sequence[Patch], backend: Backend) -> Card:
    """Return the card with the settings that give the best object F1 on these patches."""
    backend = _Remembered(backend)
    patches = sorted(patches, key=lambda patch: not len(patch.outlines))
    sizes = np.cumsum([max(patch.valid.size, card.tile**2) for patch in patches])
    patches = patches[: max(1, int(np.searchsorted(sizes, _MOST_PIXELS_TO_TUNE_ON)))]
    usual_score, grounds = card.min_score, [labelled_ground(patch) for patch in patches]

    def trial(settings: dict[str, float]) -> tuple[float, Tally]:
        candidate = card.model_copy(update=settings | {"min_score": LOWEST_SCORE})
        matching = _matching(patches, [predict(p, backend, candidate) for p in patches], grounds)
        scores = np.arange(LOWEST_SCORE, 0.91, 0.05).round(2).tolist()
        tallies = {score: matching.tally(_IOU, score) for score in scores}
        chosen = _clear_choice(tallies, usual_score)
        return chosen, tallies[chosen]

    for name in _CANDIDATES if card.layout == "cores" else ["threshold"]:
        trials = {value: trial({name: value}) for value in _CANDIDATES[name]}
        value = _clear_choice({value: one[1] for value, one in trials.items()}, getattr(card, name))
        card = card.model_copy(update={name: value, "min_score": trials[value][0]})
    return card


def _figure(value: float) -> float | None:
    return None if math.isnan(value) else round(value, 4)


def _counted(tally: Tally) -> dict[str, Any]:
    intervals = tally.intervals()
    return {
        "objects": int(tally.reference),
        "predicted": int(tally.predicted),
        **{name: _figure(getattr(tally, name)) for name in intervals},
        **{f"{name}_interval": list(map(_figure, ends)) for name, ends in intervals.items()},
    }


def _sure_ones(predicted: Outlines, card: Card) -> Outlines:
    kept = np.asarray(predicted.scores) >= card.min_score
    return Outlines(*(np.asarray(column)[kept] for column in predicted))


def evaluate(
    card: Card, patches: Sequence[Patch], backend: Backend
) -> tuple[dict[str, Any], list[Outlines]]:
    """Return the scores, and for each patch the objects that `segment` would give."""
    lenient = card.model_copy(update={"min_score": min(card.min_score, LOWEST_SCORE)})
    everything = [predict(patch, backend, lenient) for patch in patches]
    predictions = [_sure_ones(predicted, card) for predicted in everything]
    grounds = [labelled_ground(patch) for patch in patches]
    matching = _matching(patches, everything, grounds)
    areas = AreaAgreement.pooled(
        one.area_agreement() for one in _compared(patches, predictions, grounds)
    )
    map50, map50_95 = matching.mean_average_precision()
    scores = _counted(matching.tally(_IOU, card.min_score)) | {
        "iou": _figure(areas.objects.iou),
        "relative_area_error": _figure(areas.objects.relative_error),
        "map50": _figure(map50),
        "map50_95": _figure(map50_95),
        "classes": {
            name: _counted(matching.tally(_IOU, card.min_score, index))
            for index, name in enumerate(card.classes)
        },
    }
    return scores, predictions

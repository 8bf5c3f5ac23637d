"""Finding out whether a model gives the same objects in reduced precision."""

import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
import shapely

from ..engine.backend import Backend
from ..engine.blocks import Task
from ..engine.devices import open_reduced
from ..engine.imagery import Imagery, Window
from ..engine.onnx_backend import CpuBackend
from ..engine.sweep import Sweep
from ..errors import InputError
from ..models.card import Card
from ..models.graph import GraphEditor
from ..models.int8 import dense_convolutions
from ..models.load import Model
from .accuracy import area_tally

FEWEST_OBJECTS = 300
_ENOUGH_OBJECTS = 1000
_SECONDS_FOR_MORE_OBJECTS = 20
_MOST_DIFFERENCE = 0.005
_LEAST_IOU = 0.98
_CALIBRATION_TILES = 32
Ranges = dict[str, tuple[float, float]]


def _polygons(imagery: Imagery, backend: Backend, card: Card) -> np.ndarray:
    return np.concatenate(
        [found.polygons() for found in Sweep(Task(imagery, backend, card)).objects()]
    )


def checked_card(
    model: Model,
    candidates: tuple[str, ...],
    samples: Iterable[Imagery],
    progress: Callable[[float], None] = lambda _: None,
) -> Card:
    """Return the card with the candidates that pass on these samples, which need no labels."""
    exact, used, count = CpuBackend(model), [], 0
    deadline = time.monotonic() + _SECONDS_FOR_MORE_OBJECTS
    for imagery in samples:
        used.append((imagery, _polygons(imagery, exact, model.card)))
        count += len(used[-1][1])
        progress(min(1, count / _ENOUGH_OBJECTS) / 2)
        if count >= (_ENOUGH_OBJECTS if time.monotonic() < deadline else FEWEST_OBJECTS):
            break
    if count < FEWEST_OBJECTS:
        raise InputError(
            f"The model finds only {count} objects here, and the check needs {FEWEST_OBJECTS}. "
            "Give more imagery; it needs no labels."
        )
    # What another machine has checked, and this one cannot, still holds.
    checks, ranges = dict(model.card.precision_checks), model.card.int8_ranges
    for number, precision in enumerate(candidates, 1):
        for tried in _range_choices(model, used) if precision == "int8" else [ranges]:
            ranges = tried
            trial = replace(model, card=model.card.model_copy(update={"int8_ranges": ranges}))
            backend = open_reduced(trial, precision)
            found = [_polygons(imagery, backend, model.card) for imagery, _ in used]
            checks[precision] = _agreement(found, [polygons for _, polygons in used])
            if checks[precision]["passed"]:
                break
        progress((1 + number / len(candidates)) / 2)
    passed = tuple(name for name, check in checks.items() if check["passed"])
    ranges = ranges if "int8" in passed else {}
    return model.card.model_copy(
        update={"precisions": passed, "precision_checks": checks, "int8_ranges": ranges}
    )


def _range_choices(model: Model, used: list[tuple[Imagery, np.ndarray]]) -> list[Ranges]:
    """All dense convolutions; failing that, only the 3 × 3 ones, which stand rounding best."""
    ranges, graph = _activation_ranges(model, used), onnx.load_from_string(model.graph)
    spatial = {node.input[0]: ranges[node.input[0]] for node in dense_convolutions(graph, 3)}
    return [ranges, spatial] if 0 < len(spatial) < len(ranges) else [ranges]


def _agreement(found: list[np.ndarray], expected: list[np.ndarray]) -> dict[str, Any]:
    tallies = [area_tally(*pair)[0] for pair in zip(found, expected, strict=True)]
    area, count = sum(tallies[1:], tallies[0]), sum(map(len, expected))
    count_difference = abs(sum(map(len, found)) / count - 1)
    return {
        "objects": count,
        "count_difference": round(count_difference, 5),
        "area_difference": round(area.relative_error, 5),
        "iou": round(area.iou, 5),
        "passed": max(count_difference, area.relative_error) <= _MOST_DIFFERENCE
        and area.iou >= _LEAST_IOU,
    }


def _activation_ranges(model: Model, used: list[tuple[Imagery, np.ndarray]]) -> Ranges:
    """Measure what the dense convolutions take in, on tiles around objects."""
    graph = onnx.load_from_string(model.graph)
    names = list(dict.fromkeys(node.input[0] for node in dense_convolutions(graph)))
    if not names:
        return {}
    editor = GraphEditor(graph)
    editor.set_outputs(
        [editor.append(end, name) for name in names for end in ("ReduceMin", "ReduceMax")]
    )
    probe, side = CpuBackend(replace(model, graph=graph.SerializeToString())), model.card.tile
    places = [(imagery, polygon) for imagery, polygons in used for polygon in polygons]
    extremes = []
    for imagery, polygon in places[:: len(places) // _CALIBRATION_TILES]:
        left, top = (max(0, int(edge) - side // 2) for edge in shapely.bounds(polygon)[:2])
        window = Window(top, left, top + side, left + side).intersection(
            Window(0, 0, *imagery.shape)
        )
        missing = [(0, 0), *((0, side - length) for length in window.shape)]
        tile = np.pad(imagery.read(window).values, missing, "symmetric")
        extremes.append([output.item() for output in probe.run(tile[None])])
    # A rare extreme would waste most of the 256 levels.
    lows = np.percentile(np.array(extremes)[:, ::2], 10, axis=0).tolist()
    highs = np.percentile(np.array(extremes)[:, 1::2], 90, axis=0).tolist()
    return dict(zip(names, zip(lows, highs, strict=True), strict=True))


def describe(card: Card) -> str:
    lines = [
        f"{name}: on {check['objects']:,} objects the count differs from fp32 by "
        f"{check['count_difference']:.2%} and the area by {check['area_difference']:.2%}, with a "
        f"mask IoU of {check['iou']:.3f}, so it {'is' if check['passed'] else 'is not'} used."
        for name, check in card.precision_checks.items()
    ]
    return "\n".join(lines)

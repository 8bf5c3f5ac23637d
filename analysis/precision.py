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
from ..models.card import CARD_VERSION, Card
from ..models.graph import GraphEditor
from ..models.int8 import convolutions
from ..models.load import Model
from .accuracy import Outlines
from .comparison import Comparison

FEWEST_OBJECTS = 300
_ENOUGH_OBJECTS = 2000
_SECONDS_FOR_MORE_OBJECTS = 15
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
    card, expected = model.card, [polygons for _, polygons in used]
    for number, precision in enumerate(candidates, 1):
        for rounding in (
            _roundings(model, used, "bf16" in candidates) if precision == "int8" else [{}]
        ):
            card = card.model_copy(update=rounding)
            backend = open_reduced(replace(model, card=card), precision)
            check = _agreement([_polygons(imagery, backend, card) for imagery, _ in used], expected)
            if check["passed"]:
                break
        card = card.model_copy(
            update={"precision_checks": card.precision_checks | {precision: check}}
        )
        progress((1 + number / len(candidates)) / 2)
    passed = tuple(name for name, check in card.precision_checks.items() if check["passed"])
    ranges = card.int8_ranges if "int8" in passed else {}
    return card.model_copy(
        update={"version": CARD_VERSION, "precisions": passed, "int8_ranges": ranges}
    )


def _roundings(
    model: Model, used: list[tuple[Imagery, np.ndarray]], has_bf16: bool
) -> list[dict[str, Any]]:
    """From the fastest to the most exact: all convolutions, the dense ones, their 3 × 3 ones.

    The other layers run in bf16 where there is that, and in the last try in fp32.
    """
    ranges, graph = _activation_ranges(model, used), onnx.load_from_string(model.graph)
    choices = [ranges]
    for kernel in (1, 3):
        dense = {node.input[0]: ranges[node.input[0]] for node in convolutions(graph, True, kernel)}
        if 0 < len(dense) < len(choices[-1]):
            choices.append(dense)
    tries = [(chosen, has_bf16) for chosen in choices] + [(choices[-1], False)] * has_bf16
    return [
        {"int8_ranges": chosen, "int8_method": "balanced", "int8_with_bf16": with_bf16}
        for chosen, with_bf16 in tries
    ]


def _agreement(found: list[np.ndarray], expected: list[np.ndarray]) -> dict[str, Any]:
    tallies = [
        Comparison(*(Outlines(side, np.zeros(len(side))) for side in pair)).area_tally()
        for pair in zip(found, expected, strict=True)
    ]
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
    """Measure what the convolutions take in, on tiles around objects."""
    graph = onnx.load_from_string(model.graph)
    names = list(dict.fromkeys(node.input[0] for node in convolutions(graph)))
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

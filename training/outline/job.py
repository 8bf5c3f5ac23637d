"""The outline job: from a file of prompts to a layer of model-labelled outlines."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import shapely
from scipy.spatial import KDTree

from ... import __version__
from ...engine.geopackage import atomic_geopackage
from ...engine.imagery import Imagery
from ...engine.vectors import Layer, valid_polygons, write_layer
from ...errors import InputError
from ...jobs.feedback import Feedback, Result
from ...jobs.outline import Outline
from ..labels.geometry import diameters, moved
from ..labels.reading import SOURCE_FIELD
from ..labels.scenes import Scene, common_value_range, reopened
from ..labels.wording import counted
from ..sam import REPOSITORY, Candidate, Sam, largest_part
from .prompting import Clicks, from_boxes
from .prompts import Prompts, read_prompts
from .separation import separated
from .tables import stacked

MODEL_LABELLED = "model_labelled"
_DOUBTFUL = 0.6
_SAME_CLICK = 0.15
"""Clicks closer than this share of the typical diameter are on one object."""


def outline(request: Outline, feedback: Feedback) -> Result:
    with tempfile.TemporaryDirectory(prefix="tussock-") as scratch:
        prompts = read_prompts(request, Path(scratch), feedback)
        total = sum(len(one.layer) for one in prompts)
        feedback.progress(0, "Loading SAM 2.1")
        sam = Sam(request.sam, request.device)
        scenes = [one.scene for one in prompts]
        value_range = common_value_range(scenes)
        sizes = _typical_sizes(sam, prompts, request, value_range, feedback)
        new, copied = [], []
        done = 0
        for one, mosaic in zip(prompts, reopened(scenes, request, value_range), strict=True):
            found = {}
            for row, candidate in _candidates(sam, mosaic.imagery, one, sizes):
                found[row] = candidate
                feedback.progress((done + len(found)) / total, "Outlining")
            done += len(one.layer)
            new.append(_on_map(_tidied(one, found), one.scene))
            copied.append(_on_map(one.drawn, one.scene))
    metadata = {"version": __version__, "labelled_by": REPOSITORY}
    result = stacked([layer.to_crs(new[0].crs) for layer in new + copied], metadata)
    with atomic_geopackage(request.output) as draft:
        write_layer(draft, request.layers[0].name, result)
    return _result(stacked(new, {}), sum(map(len, copied)), total, feedback)


def _typical_sizes(
    sam: Sam,
    prompts: list[Prompts],
    request: Outline,
    value_range: tuple[float, float] | None,
    feedback: Feedback,
) -> dict[tuple[Scene, str], float]:
    """Return the diameter in pixels of each class that has clicks, on each scene."""
    clicked = defaultdict(list)
    for one in prompts:
        for name in sorted(set(one.classes)):
            if len(one.clicks(name)):
                clicked[name, one.scene.pixel_m is not None].append(one)
    sizes = {}
    for number, ((name, in_metres), having) in enumerate(clicked.items()):
        size = request.size
        if size is None:
            feedback.progress(number / len(clicked), "Estimating the objects' size")
            fullest = max(having, key=lambda one: len(one.clicks(name)))
            for mosaic in reopened([fullest.scene], request, value_range):
                clicks = Clicks(sam, mosaic.imagery, fullest.all_marks())
                pixels = clicks.typical_size(fullest.marks[fullest.clicks(name)])
            size = pixels * (fullest.scene.pixel_m or 1)
            feedback.info(
                f"A typical {name or 'object'} seems {size:.3g} {'m' if in_metres else 'pixels'} "
                "across. If that is far off, give the typical diameter (--size)."
            )
        for one in having:
            sizes[one.scene, name] = size / (one.scene.pixel_m or 1)
            _check_size(sizes[one.scene, name], one.scene, request)
    return sizes


def _check_size(pixels: float, scene: Scene, request: Outline) -> None:
    if request.size and not 2 <= pixels <= max(scene.shape):
        raise InputError(
            f"A typical diameter of {request.size:g} is {pixels:.3g} pixels of {scene.name}, "
            f"which cannot be right. Give it in {'metres' if scene.pixel_m else 'pixels'}."
        )


def _candidates(
    sam: Sam, imagery: Imagery, prompts: Prompts, sizes: dict[tuple[Scene, str], float]
) -> Iterator[tuple[int, Candidate]]:
    boxed = np.flatnonzero(shapely.get_dimensions(prompts.layer.geometries) > 0)
    if len(boxed):
        for row, candidate in from_boxes(sam, imagery, prompts.bounds[boxed]):
            yield boxed[row], candidate
    marks = prompts.all_marks()
    wanted = {name: prompts.clicks(name) for scene, name in sizes if scene is prompts.scene}
    repeats = np.zeros(len(marks), bool)
    for name, rows in wanted.items():
        near = _SAME_CLICK * sizes[prompts.scene, name]
        repeats[rows[KDTree(marks[rows]).query_pairs(near, output_type="ndarray")[:, 1]]] = True
    fixed = shapely.STRtree(prompts.drawn.geometries)
    repeats[fixed.query(shapely.points(prompts.marks), "within")[0]] = True
    clicks = Clicks(sam, imagery, marks[~repeats])
    for name, rows in wanted.items():
        rows = rows[~repeats[rows]]
        for row, candidate in clicks.outlines(marks[rows], sizes[prompts.scene, name]):
            yield rows[row], candidate


def _tidied(prompts: Prompts, found: dict[int, Candidate]) -> Layer:
    rows = np.array(sorted(found), int)
    outlines = np.array([found[row].outline for row in rows], object)
    # Few enough corners to edit by hand.
    outlines = shapely.simplify(outlines, np.maximum(diameters(outlines) / 150, 0.1))
    outlines = np.array([largest_part(one) for one in valid_polygons(outlines)], object)
    outlines = separated(outlines, prompts.marks[rows], prompts.drawn.geometries)
    quality = np.array([found[row].quality for row in rows], float).round(2)
    marked = {MODEL_LABELLED: np.ones(len(rows), bool), "quality": quality}
    layer = Layer(outlines, prompts.layer.select(rows).fields | marked, None)
    return layer.select(shapely.area(outlines) >= 1)


def _on_map(layer: Layer, scene: Scene) -> Layer:
    transform, crs = scene.as_shown
    fields = dict(layer.fields)
    fields.setdefault(MODEL_LABELLED, np.zeros(len(layer), bool))
    if scene.stands_alone:
        fields[SOURCE_FIELD] = np.full(len(layer), scene.name, object)
    return Layer(valid_polygons(moved(layer.geometries, transform)), fields, crs)


def _result(new: Layer, copied: int, prompts: int, feedback: Feedback) -> Result:
    if missing := prompts - len(new):
        feedback.warning(
            f"{counted(missing, 'prompt')} gave no outline: each marks an object that is marked "
            "already, or nothing that SAM could see. Check that every object has an outline."
        )
    doubtful = int(np.sum(new.fields["quality"] < _DOUBTFUL))
    summary = f"Outlined {counted(len(new), 'object')}"
    summary += f", and copied {copied:,} drawn earlier." if copied else "."
    summary += " The new outlines are model-labelled, so look through them before you train"
    summary += f", first the {doubtful:,} with a quality under {_DOUBTFUL}." if doubtful else "."
    return Result(summary, {"count": len(new), "copied": copied, "doubtful": doubtful})

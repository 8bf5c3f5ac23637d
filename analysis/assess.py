"""The `assess` job."""

import math
from dataclasses import replace

import numpy as np
import shapely

from ..engine.vectors import Layer
from ..errors import InputError
from ..jobs.assess import Assess
from ..jobs.feedback import Feedback, Result
from .accuracy import Outlines
from .charts import Chart
from .classes import pair_classes
from .fields import ALL, UNNAMED
from .grids import grid, metres_per_unit
from .layers import file_name, find_surveyed, read_polygons, short_name
from .objects import Objects
from .overlay import centred_in, clip
from .page import Section
from .records import publish
from .scorecard import Scorecard, Side
from .tables import Row, Table, caption, plain
from .tiles import compare_results, mean_tile_iou

MOST_COMPARED = 500_000
_FEWEST_TILES, _USUAL_TILES = 10, 50
_COUNTS = "hits", "false_alarms", "misses", "precision", "recall", "f1"
_AREAS = "iou", "miou", "mpa", "area_f1", "accuracy", "relative_area_error"


def _labelled_areas(
    request: Assess, results: list[Objects], reference: Objects
) -> tuple[np.ndarray, bool]:
    """Return the labelled ground that every result surveyed, and whether its extent is known."""
    crs = results[0].crs
    found = [find_surveyed(one.source, request.surveyed, crs) for one in results]
    surveyed = [one for one in found if one is not None]
    if request.areas.casefold() != ALL:
        areas = read_polygons(request.areas, crs, "areas").geometries
    elif surveyed:
        areas = np.array([surveyed.pop()])
    else:
        bounds = np.concatenate([one.bounds for one in (*results, reference)])
        return np.array([shapely.box(*bounds[:, :2].min(0), *bounds[:, 2:].max(0))]), False
    for one in surveyed:
        areas = clip(areas, one)
    return areas[~shapely.is_empty(areas)], True


def _side(objects: Objects, labelled: shapely.Geometry, names: list[str] | None) -> Side:
    rows = objects.near(labelled)
    if len(rows) > MOST_COMPARED:
        raise InputError(
            f"{objects.source} has over {MOST_COMPARED:,} objects on the labelled ground. Give "
            "smaller labelled areas."
        )
    classes = np.array(names or [UNNAMED] * len(objects.class_names), object)[objects.classes[rows]]
    outlines = Outlines(objects.polygons(rows), classes, objects.scores[rows])
    return Side(outlines, objects.ids[rows], objects.area[rows])


def _scorecard(
    request: Assess,
    result: Objects,
    reference: Objects,
    labelled: shapely.Geometry,
    feedback: Feedback,
) -> Scorecard:
    ours = theirs = None
    if result.has_classes and reference.has_classes and not request.ignore_classes:
        ours = result.class_names
        theirs = pair_classes(ours, reference.class_names, request.reference, feedback)
    truth = _side(reference, labelled, theirs)
    if not centred_in(truth.outlines.polygons, labelled).any():
        raise InputError(
            f"No outline of {request.reference} is on ground that is both labelled and surveyed. "
            "Check that the layers belong together and that each has the right CRS."
        )
    return Scorecard(_side(result, labelled, ours), truth, labelled, request.iou)


def _tiles(request: Assess, areas: np.ndarray, result: Objects, truth: Side) -> np.ndarray:
    if request.tile_size:
        result.require_scale("a tile size")
    elif len(areas) >= _FEWEST_TILES:
        return areas
    labelled = shapely.union_all(areas)
    area = labelled.area * metres_per_unit(result.ground, labelled).prod()
    # Tiles that share their objects would not be independent.
    size = request.tile_size or math.sqrt(max(area / _USUAL_TILES, 9 * np.median(truth.areas)))
    return clip(grid(labelled, result.ground, size), labelled)


def _result_names(sources: tuple[str, ...]) -> list[str]:
    names = [short_name(source) for source in sources]
    return [name if names.count(name) == 1 else f"{name} {at}" for at, name in enumerate(names, 1)]


def _section(request: Assess, rows: dict[str, list[Row]], comparison: list[Row]) -> Section:
    tables = [
        Table(
            "Accuracy by object",
            rows["classes"],
            f"A hit overlaps a reference outline of its class at an IoU of {request.iou:g} or "
            "more. F1 low and high bound a 95% interval.",
        ).only("result", "class", *_COUNTS, "f1_low", "f1_high", "map50", "map50_95"),
        Table("Accuracy by area", rows["classes"], "mIoU and mPA include the background.").only(
            "result", "class", *_AREAS, "omission", "commission"
        ),
        Table("Accuracy by size", rows["sizes"], "Each size holds a third of the reference.").only(
            "result", "size", "up_to_m2", *_COUNTS
        ),
        Table(
            "Comparison by tile",
            comparison,
            "Wilcoxon's two-sided signed-rank test on area metrics, not adjusted for the number "
            "of tests.",
        ),
    ]
    charts = []
    for name in dict.fromkeys(row["result"] for row in rows["sweep"]):
        sweep = [row for row in rows["sweep"] if row["result"] == name]
        x = [row["lowest_score"] for row in sweep]
        lines = {caption(metric): (x, [row[metric] for row in sweep]) for metric in _COUNTS[3:]}
        charts.append(Chart("lines", f"{name}, by score.", "Lowest score kept", "", lines))
    text = f"The objects were compared with the outlines in {file_name(request.reference)}."
    return Section("Accuracy", [text], [table for table in tables if table.rows], charts)


def _outcomes(cards: dict[str, Scorecard], first: Objects, metres: float) -> Layer:
    polygons, parts = zip(*(card.outcomes(metres) for card in cards.values()), strict=True)
    fields = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    fields |= {name: np.ma.masked_equal(fields[name], -1) for name in ("object_id", "reference_id")}
    fields["result"] = np.repeat(np.array(list(cards), object), [len(one) for one in polygons])
    return Layer(np.concatenate(polygons), fields, first.crs)


def assess(request: Assess, feedback: Feedback) -> Result:
    first = Objects(request.objects[0], feedback, request.class_field, request.layer_crs)
    results = [first] + [
        Objects(source, feedback, request.class_field, request.layer_crs, like=first)
        for source in request.objects[1:]
    ]
    reference = Objects(
        request.reference, feedback, request.reference_class_field, request.layer_crs, like=first
    )
    if not len(reference):
        raise InputError(f"{request.reference} is empty. Draw the reference outlines and save it.")
    areas, background_known = _labelled_areas(request, results, reference)
    if not len(areas):
        raise InputError("No labelled area is on surveyed ground. Check each layer's CRS.")
    if not background_known:
        feedback.warning(
            "The surveyed ground is not known, so the metrics that count background are empty."
        )
    labelled, metres = shapely.union_all(areas), 1 if first.has_scale else math.nan
    cards = {
        name: _scorecard(request, result, reference, labelled, feedback)
        for name, result in zip(_result_names(request.objects), results, strict=True)
    }
    tiles = _tiles(request, areas, first, next(iter(cards.values())).reference)
    rows: dict[str, list[Row]] = {"classes": [], "sizes": [], "sweep": []}
    tallies = {}
    for done, (name, card) in enumerate(cards.items()):
        feedback.progress(done / len(cards), "Scoring")
        tallies[name] = card.comparison.tile_tallies(tiles)
        tile_iou = mean_tile_iou(tallies[name])
        classes = [
            row | {"mean_tile_iou": tile_iou if row["class"] == ALL else math.nan}
            for row in card.by_class(background_known)
        ]
        for kind, found in zip(rows, (classes, card.by_size(metres), card.by_score()), strict=True):
            rows[kind] += [{"result": name} | row for row in found]
    comparison = compare_results(tallies)
    section = _section(request, rows, comparison)
    summary = "\n\n".join(f"{table.title}\n{table.as_text()}" for table in section.tables)
    if rows["sweep"]:
        sweep = Table("Accuracy by score", rows["sweep"]).only("result", "lowest_score", *_COUNTS)
        section = replace(section, tables=[*section.tables, sweep])
    table = Table("Accuracy", rows["classes"])
    publish(request, results, section, table, [_outcomes(cards, first, metres)])
    overall = next(row for row in table.rows if row["class"] == ALL)
    return Result(summary, plain(overall | rows | {"comparison": comparison}))

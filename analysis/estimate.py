"""The `estimate` job."""

import numpy as np
import shapely

from ..errors import InputError
from ..jobs.feedback import Feedback, Result
from ..jobs.quadrats import Estimate
from .classes import pair_classes
from .correction import corrected_total
from .cover import plot_totals, survey_totals
from .fields import ALL, find_field, numbers
from .layers import file_name
from .objects import Objects, read_survey
from .observations import Observations, read_observations
from .page import Section
from .quadrats import Quadrats, read_quadrats
from .records import publish
from .tables import Row, Table, plain

_FEWEST, _ADVISED = 10, 30


def _checked(quadrats: Quadrats) -> Quadrats:
    """Without the ticks, a quadrat that nobody got to would pass for bare ground."""
    sheet = quadrats.sheet
    field = find_field(sheet.columns, None, ["checked"], sheet.source)
    if field is None:
        return quadrats
    rows = np.flatnonzero(np.ma.filled(numbers(sheet.columns[field]), 0) > 0)
    if not len(rows):
        raise InputError(
            f"No quadrat in {sheet.source} is marked as done. Tick '{field}' for each one in which "
            "you have outlined every object, also if it has none, and save the layer."
        )
    return quadrats.select(rows)


def _outlined(
    reference: Objects,
    quadrats: Quadrats,
    classes: list[str] | None,
    feedback: Feedback,
) -> Observations:
    everywhere = shapely.union_all(quadrats.polygons)
    if not len(reference.near(everywhere)):
        raise InputError(
            f"No outline of {reference.source} is in a checked quadrat. Save the layer, and check "
            "that it has the right CRS."
        )
    totals = plot_totals(reference, quadrats.polygons, everywhere, feedback)
    columns: dict[str, int | None] = {}
    if classes is not None and reference.has_classes:
        drawn = pair_classes(classes, reference.class_names, reference.source, feedback)
        if unmapped := [name for name in drawn if name not in classes]:
            feedback.warning(f"Not on the map, so counted only in 'all': {', '.join(unmapped)}.")
        columns = {name: drawn.index(name) if name in drawn else None for name in classes}
    values = {
        (measure, name): np.zeros(len(table)) if column is None else table[:, column]
        for name, column in (columns | {ALL: -1}).items()
        for measure, table in [("cover", totals.cover), ("count", totals.count)]
    }
    return Observations(np.arange(len(quadrats.polygons)), values, None)


def _check_design(quadrats: Quadrats, surveyed_m2: float, feedback: Feedback) -> None:
    drawn_on = quadrats.metadata.get("surveyed_m2")
    if drawn_on is None:
        feedback.warning(
            "The intervals hold only if the quadrats were placed at random over the whole survey."
        )
    elif drawn_on < 0.95 * surveyed_m2:
        raise InputError(
            f"The quadrats were drawn on {drawn_on:,.0f} m², so they cannot speak for a survey of "
            f"{surveyed_m2:,.0f} m². Give the same surveyed ground, or draw them again."
        )


def estimate(request: Estimate, feedback: Feedback) -> Result:
    objects, surveyed = read_survey(request, feedback)
    objects.require_scale("an estimate")
    quadrats = read_quadrats(request, objects, surveyed, feedback)
    whole = survey_totals(objects, surveyed, feedback)
    total_area = float(whole.surveyed[0])
    _check_design(quadrats, total_area, feedback)
    classes = objects.class_names if objects.has_classes and not request.ignore_classes else None
    if request.reference:
        quadrats = _checked(quadrats)
        reference = Objects(
            request.reference, feedback, request.reference_class_field, like=objects
        )
        observed = _outlined(reference, quadrats, classes, feedback)
    else:
        area = objects.ground.area(quadrats.polygons)
        observed = read_observations(request, quadrats, area, classes, feedback)
    totals = plot_totals(objects, quadrats.polygons[observed.rows], surveyed, feedback)

    rows: list[Row] = []
    for (measure, name), true in observed.values.items():
        known = ~np.isnan(true)
        if known.sum() < _FEWEST:
            raise InputError(
                f"Only {known.sum()} quadrats have a checked {measure}, and an interval needs at "
                f"least {_FEWEST}. Check {_ADVISED} or more."
            )
        mapped = {one: float(observed.mapped(whole, one, name)[0]) for one in ("cover", "count")}
        typical = mapped["cover"] / mapped["count"] if mapped["count"] else 0
        corrected = corrected_total(
            true[known],
            observed.mapped(totals, measure, name)[known],
            totals.surveyed[known],
            mapped[measure],
            total_area,
            min(typical, totals.surveyed.mean()) if measure == "cover" else 1,
        )
        values = np.array([mapped[measure], *corrected])
        forms = {"count": values, "density_per_m2": values / total_area}
        if measure == "cover":
            values = np.minimum(values, total_area)
            forms = {"cover_pct": 100 * values / total_area, "cover_m2": values}
        rows += [
            {"class": name, "measure": label}
            | dict(zip(("mapped", "estimate", "low", "high"), form, strict=True))
            | {"quadrats": int(known.sum())}
            for label, form in forms.items()
        ]
    if min(row["quadrats"] for row in rows) < _ADVISED:
        feedback.warning(f"With fewer than {_ADVISED} quadrats, the intervals are only rough.")

    table = Table("Corrected cover and count", rows, "Low and high bound a 95% interval.")
    text = (
        "The mapped totals were corrected by a regression estimator from the quadrats in "
        f"{file_name(request.quadrats)}, with jackknife intervals."
    )
    publish(request, [objects], Section("Corrected estimates", [text], [table]), table)
    figures = dict.fromkeys(request.figures) | {
        row["measure"] + suffix: row[column]
        for row in rows
        if row["class"] == ALL
        for suffix, column in [("", "estimate"), ("_low", "low"), ("_high", "high")]
    }
    return Result(f"{table.as_text()}\n{table.note}", plain(figures | {"estimates": rows}))

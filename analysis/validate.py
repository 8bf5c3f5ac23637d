"""The `validate` job."""

import math

import numpy as np

from ..engine.vectors import Layer
from ..jobs.feedback import Feedback, Result
from ..jobs.quadrats import Validate
from .accuracy import ratio
from .charts import Chart, thinned
from .cover import plot_totals
from .fields import ALL, ClassNames, Fields, beside, find_field
from .layers import file_name
from .objects import read_survey
from .observations import read_observations
from .page import Section
from .quadrats import read_quadrats
from .records import publish
from .tables import Row, Table, caption, plain

_SHOWN_AS = {"cover": ("cover_pct", 100), "count": ("density_per_m2", 1)}


def agreement(field: np.ndarray, mapped: np.ndarray) -> Row:
    """Bias is mapped minus field. R² is undefined where the field values do not vary."""
    error, field_spread, mapped_spread = (
        mapped - field,
        field - field.mean(),
        mapped - mapped.mean(),
    )
    varies = len(field) > 2 and not np.allclose(field, field[0], 1e-4, 0)
    squares = field_spread @ field_spread if varies else 0
    return {
        "quadrats": len(field),
        "field_mean": field.mean(),
        "mapped_mean": mapped.mean(),
        "r2_pearson": ratio(
            (field_spread @ mapped_spread) ** 2, squares * (mapped_spread @ mapped_spread)
        ),
        "r2_one_to_one": 1 - ratio(error @ error, squares),
        "bias": error.mean(),
        "rmse": math.sqrt(error @ error / len(error)),
    }


def _sites(request: Validate, columns: Fields) -> dict[str, np.ndarray]:
    field = find_field(columns, request.site_field, [], request.quadrats)
    if field is None:
        return {}
    sites = ClassNames(request.quadrats)
    codes = sites.codes(columns[field])
    return {name: codes == code for code, name in enumerate(sites.names)}


def validate(request: Validate, feedback: Feedback) -> Result:
    objects, surveyed = read_survey(request, feedback)
    objects.require_scale("a comparison with the field")
    quadrats = read_quadrats(request, objects, surveyed, feedback)
    classes = objects.class_names if objects.has_classes and not request.ignore_classes else None
    area = objects.ground.area(quadrats.polygons)
    observed = read_observations(request, quadrats, area, classes, feedback)
    quadrats, area = quadrats.select(observed.rows), area[observed.rows]
    totals = plot_totals(objects, quadrats.polygons, surveyed, feedback)
    sites = _sites(request, quadrats.sheet.columns)

    names = list(dict.fromkeys(name for _, name in observed.values))
    paired: Fields = {"class": np.tile(np.array(names, object), len(area))}
    for label, _ in _SHOWN_AS.values():
        paired |= {
            f"{s}_{label}": np.full(len(paired["class"]), np.nan) for s in ("field", "mapped")
        }
    rows, charts = [], []
    for (measure, name), recorded in observed.values.items():
        label, factor = _SHOWN_AS[measure]
        field = factor * recorded / area
        mapped = factor * observed.mapped(totals, measure, name) / totals.surveyed
        paired[f"field_{label}"][names.index(name) :: len(names)] = field
        paired[f"mapped_{label}"][names.index(name) :: len(names)] = mapped
        known = ~np.isnan(field)
        groups = {site: known & within for site, within in sites.items() if (known & within).any()}
        if not known.any():
            continue
        rows += [
            {"site": site, "class": name, "measure": label} | agreement(field[at], mapped[at])
            for site, at in (groups | {ALL: known}).items()
        ]
        # With one class, its chart is also that of all.
        if name != ALL or len(names) != 2:
            series = {
                s: thinned(field[at], mapped[at]) for s, at in (groups or {ALL: known}).items()
            }
            unit = caption(label).lower()
            charts.append(
                Chart("agreement", f"Class: {name}", f"Field {unit}", f"Mapped {unit}", series)
            )

    table = Table(
        "Agreement with field quadrats",
        rows,
        "Pearson's R² shows whether map and field rise together; R² about the 1:1 line also "
        "falls with bias, and can be negative. Bias is mapped minus field.",
    )
    text = (
        f"The map was compared with {len(area):,} quadrats from {file_name(request.quadrats)}. "
        "The dashed line in each chart is 1:1."
    )
    repeated = np.repeat(np.arange(len(area)), len(names))
    own = Layer(quadrats.polygons, observed.own_fields, objects.crs)
    own = own.select(repeated)
    layer = Layer(own.geometries, beside(own.fields, paired, "quadrat"), objects.crs)
    publish(
        request, [objects], Section("Field validation", [text], [table], charts), table, [layer]
    )
    overall = {row["measure"]: row for row in rows if row["site"] == row["class"] == ALL}
    figures = {
        f"{label.split('_')[0]}_r2": overall.get(label, {}).get("r2_pearson")
        for label, _ in _SHOWN_AS.values()
    }
    return Result(table.as_text(), plain(figures | {"quadrats": len(area), "agreement": rows}))

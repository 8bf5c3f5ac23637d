"""The `report` job."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import shapely

from .. import __version__
from ..engine.mosaic import Mosaic, open_mosaics
from ..engine.outputs import atomic_file
from ..errors import InputError, OutputError
from ..jobs.feedback import Feedback, Result
from ..jobs.imagery import ImageryRequest
from ..jobs.parameters import split_layer
from ..jobs.report import Report
from .charts import Chart
from .cover import plot_totals, survey_totals
from .layers import read_polygons, short_name
from .objects import Objects, read_survey
from .overlay import Indices
from .page import Section, write_page
from .pictures import draw_gallery, draw_map
from .plots import plot_rows
from .records import describes, read_records
from .tables import Table, caption, plain, rows_of, shown

MOST_PLOTS = 10_000
_QUANTILES = {
    "p5": 0.05,
    "lower_quartile": 0.25,
    "median": 0.5,
    "upper_quartile": 0.75,
    "p95": 0.95,
}


def _recorded_images(objects: Objects) -> list[str]:
    """Return the local files that were segmented, where they were or else beside the result."""
    folder = Path(split_layer(objects.source)[0]).parent
    places = ([Path(one), folder / Path(one).name] for one in objects.metadata.get("rasters", []))
    return [str(path) for paths in places for path in [*filter(Path.exists, paths)][:1]]


def _imagery_settings(request: Report, objects: Objects) -> ImageryRequest:
    """Read the imagery as it was read for the survey, unless the user now says otherwise."""
    recorded = objects.metadata.get("imagery", {})
    names = ImageryRequest.parameters()
    return ImageryRequest(**{name: getattr(request, name) or recorded.get(name) for name in names})


def _pictures(
    objects: Objects,
    surveyed: shapely.Geometry,
    rows: Indices,
    mosaics: Sequence[Mosaic],
    feedback: Feedback,
) -> tuple[Section, Section]:
    text = "Whole objects of each class, taken at even steps from small to large."
    return (
        Section("Map", pictures=[draw_map(objects, surveyed, mosaics, feedback)]),
        Section("Gallery", [text], pictures=draw_gallery(objects, rows, mosaics)),
    )


def _illustrations(
    request: Report, objects: Objects, surveyed: shapely.Geometry, rows: Indices, feedback: Feedback
) -> tuple[Section, Section]:
    images = request.images or _recorded_images(objects)
    problem = "The imagery was not found."
    try:
        if images:
            with open_mosaics(images, _imagery_settings(request, objects), feedback) as mosaics:
                return _pictures(objects, surveyed, rows, mosaics, feedback)
    except InputError as error:
        if request.images:
            raise
        problem = str(error)
    feedback.warning(f"{problem} The pictures show outlines only; give the orthomosaic for more.")
    return _pictures(objects, surveyed, rows, [], feedback)


def _cover(
    request: Report, objects: Objects, surveyed: shapely.Geometry, feedback: Feedback
) -> Section:
    note = "As mapped, without correction for the model's errors. Means omit truncated objects."
    rows = rows_of(survey_totals(objects, surveyed, feedback).fields())
    tables = [Table("Cover and density", rows, note)]
    if request.plots:
        plots = read_polygons(request.plots, objects.crs, "plots")
        if len(plots) > MOST_PLOTS:
            raise InputError(f"A report holds up to {MOST_PLOTS:,} plots. Use 'plots' for more.")
        totals = plot_totals(objects, plots.geometries, surveyed, feedback)
        tables.append(Table("Plots", rows_of(plot_rows(plots, totals).fields)))
    count, area, cover = (rows[-1][name] for name in ("count", "surveyed_m2", "cover_pct"))
    ground = f"{shown(area)} m² of surveyed ground" if objects.has_scale else "the surveyed ground"
    text = f"{shown(count)} objects cover {shown(cover)}% of {ground}."
    return Section("Cover and density", [text], tables)


def _distributions(objects: Objects, rows: Indices) -> Section:
    measures = (
        {"area_m2": objects.area, "perimeter_m": objects.perimeter} if objects.has_scale else {}
    )
    measures["shape_index"] = objects.shape_index
    groups = {
        name: rows[objects.classes[rows] == at] for at, name in enumerate(objects.class_names)
    }
    summary = [
        {"class": name, "measure": measure, "objects": len(members), "mean": values[members].mean()}
        | {label: np.quantile(values[members], share) for label, share in _QUANTILES.items()}
        for name, members in groups.items()
        if len(members)
        for measure, values in measures.items()
    ]
    charts = []
    for measure, values in measures.items():
        low, high = np.quantile(values[rows], [0.01, 0.99]) * (0.99, 1.01)
        wide = bool(high > 30 * low)
        edges = (np.geomspace if wide else np.linspace)(
            low, high, min(30, math.isqrt(len(rows)) + 2) + 1
        )
        shown_at = values.clip(edges[0], edges[-1])
        series = {
            name: (edges, np.histogram(shown_at[at], edges)[0]) for name, at in groups.items()
        }
        label = caption(measure)
        charts.append(
            Chart(
                "histogram",
                "The end bars include the outermost 1%.",
                label,
                "Objects",
                series,
                wide,
            )
        )
    note = "P5 and P95 are the 5th and 95th percentiles. A disc has a shape index of 1."
    return Section("Size and shape", [], [Table("Size and shape", summary, note)], charts)


def _checks(request: Report, objects: Objects) -> list[Section]:
    sections = []
    model = objects.metadata.get("model", {})
    for source in request.results:
        for record in read_records(source):
            section = Section.from_record(record["section"])
            if not describes(record, objects):
                same_model = model and record.get("model", {}).get("sha256") == model.get("sha256")
                if record["job"] != "assess" or not same_model:
                    raise InputError(
                        f"{source} was not worked out from the objects now in {objects.source}. "
                        f"Run '{record['job']}' on them again."
                    )
                section.paragraphs.append("These figures are for another run of the same model.")
            sections.append(section)
    if any(section.title == "Accuracy" for section in sections):
        return sections
    text = ["The accuracy of these objects has not been assessed against reference outlines."]
    scores = {
        name: one for name, one in model.get("scores", {}).items() if isinstance(one, int | float)
    }
    if scores:
        text.append("The model scored as follows on its own validation labels, not on this survey.")
    rows = [{"measure": name, "value": value} for name, value in scores.items()]
    return [
        Section("Accuracy", text, [Table("Scores of the model", rows)] if rows else []),
        *sections,
    ]


def _methods(objects: Objects) -> Section:
    record = objects.metadata
    text = f"The layer {short_name(objects.source)} does not record how its objects were made."
    if model := record.get("model"):
        settings = record.get("settings", {})
        phrases = {
            "resolution_m": "a working resolution of {:.3g} m",
            "threshold": "a probability threshold of {:g}",
            "min_score": "a lowest score of {:g}",
            "min_area": "a smallest area of {:g} m²",
            "max_area": "a largest area of {:g} m²",
            "min_pixels": "at least {:g} pixels per object",
        }
        used = [phrase.format(settings[n]) for n, phrase in phrases.items() if settings.get(n)]
        images = [Path(one).name for one in record.get("rasters", [])]
        imagery = ", ".join(images) if 0 < len(images) < 6 else f"{len(images)} images"
        text = (
            f"Objects were segmented from {imagery} with Tussock {record.get('version')} and the "
            f"model {model.get('name')} (network {model.get('network')}, SHA-256 "
            f"{str(model.get('sha256'))[:12]}), using {', '.join(used) or 'its own settings'}. "
            "Outlines follow the probability surface at sub-pixel level."
        )
    metres = f", in ground metres from {objects.crs.name}" if objects.crs else ""
    text += (
        f" Tussock {__version__} measured the outlines as stored{metres}. Area excludes holes, "
        "perimeter is that of the outer ring, and the shape index is the perimeter divided by "
        "that of a disc of equal area. Cover is the share of surveyed ground under at least one "
        "object. Density counts the objects whose centroid is on surveyed ground. Objects cut by "
        "the edge of the imagery count towards both, but not towards size and shape."
    )
    credit = record.get("model", {}).get("credit")
    return Section("Methods", [text, *([f"The model's credit: {credit}"] if credit else [])])


def _table_files(request: Report, sections: list[Section]) -> dict[Path, Table]:
    folder = request.tables or request.output.with_name(f"{request.output.stem}_tables")
    files: dict[Path, Table] = {}
    for table in (table for section in sections for table in section.tables):
        path = folder / table.file_name
        path = path.with_stem(f"{path.stem}_{len(files)}") if path in files else path
        if path.resolve() in [one.resolve() for one in request.input_files()]:
            raise InputError(f"{path} is also an input. Choose another folder for the tables.")
        if path.exists() and not request.overwrite:
            raise OutputError(f"{path} exists. Choose another folder, or add --overwrite.")
        files[path] = table
    return files


def report(request: Report, feedback: Feedback) -> Result:
    objects, surveyed = read_survey(request, feedback, shapes=True)
    checks = _checks(request, objects)
    shapely.prepare(surveyed)
    rows = np.flatnonzero(
        shapely.intersects_xy(surveyed, *objects.centroids.T) & ~objects.truncated
    )
    cover = _cover(request, objects, surveyed, feedback)
    overview, gallery = _illustrations(request, objects, surveyed, rows, feedback)
    shapes = [_distributions(objects, rows), gallery] if len(rows) else []
    sections = [cover, overview, *shapes, *checks, _methods(objects)]
    files = _table_files(request, sections)
    with ExitStack() as drafts:
        for path, table in files.items():
            drafts.enter_context(atomic_file(path)).write_bytes(table.as_csv().encode())
        write_page(request.output, request.heading or short_name(request.objects), sections)
    folder = next(iter(files)).parent
    return Result(
        f"{cover.paragraphs[0]} The report is {request.output}, and its tables are in {folder}.",
        plain({"output": request.output, "tables": list(files), "classes": cover.tables[0].rows}),
    )

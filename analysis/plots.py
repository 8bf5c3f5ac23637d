"""The `plots` job."""

from dataclasses import replace

import numpy as np
import shapely

from ..engine.geopackage import atomic_geopackage
from ..engine.vectors import Layer, write_layer
from ..errors import InputError
from ..jobs.feedback import Feedback, Result
from ..jobs.plots import Plots
from .cover import PlotTotals, plot_totals
from .elevation import mean_elevation
from .fields import beside
from .grids import grid
from .layers import read_polygons
from .objects import Objects, read_survey
from .records import provenance
from .tables import Table, rows_of, write_csv


def plot_rows(plots: Layer, totals: PlotTotals) -> Layer:
    """Repeat each plot for each class and for all, with its own fields and then the statistics."""
    rows = plots.select(np.repeat(np.arange(len(plots)), totals.count.shape[1]))
    return replace(rows, fields=beside(rows.fields, totals.fields(), "plot"))


def _plots(request: Plots, objects: Objects, surveyed: shapely.Geometry) -> Layer:
    if request.plots:
        return read_polygons(request.plots, objects.crs, "plots")
    cells = np.array([surveyed])
    if request.grid:
        objects.require_scale("a grid")
        cells = grid(surveyed, objects.ground, request.grid, request.grid_shape)
    return Layer(cells, {"plot_id": np.arange(1, len(cells) + 1)}, objects.crs)


def _pooled(totals: PlotTotals) -> Table:
    count, cover = (values.sum(axis=0, keepdims=True) for values in (totals.count, totals.cover))
    surveyed = totals.surveyed.sum(keepdims=True)
    pooled = replace(totals, surveyed=surveyed, count=count, cover=cover, means={})
    return Table("All plots together", rows_of(pooled.fields()))


def plots(request: Plots, feedback: Feedback) -> Result:
    if request.plots and request.grid:
        raise InputError("Give either plots or a grid size, not both.")
    objects, surveyed = read_survey(request, feedback, shapes=True)
    if not objects.has_scale:
        feedback.warning(f"{request.objects} has no scale, so the fields in metres are empty.")
    own = _plots(request, objects, surveyed)
    totals = plot_totals(objects, own.geometries, surveyed, feedback)
    unsurveyed = int((totals.surveyed == 0).sum())
    if unsurveyed == len(own):
        feedback.warning("No plot is on surveyed ground. Check the CRS of the plots.")
    rows = replace(plot_rows(own, totals), metadata=provenance(request, [objects]))
    if request.elevation:
        heights = np.repeat(mean_elevation(request.elevation, own, feedback), totals.count.shape[1])
        rows = replace(rows, fields=beside(rows.fields, {"mean_elevation": heights}, "plot"))
    with atomic_geopackage(request.output) as draft:
        write_layer(draft, "plots", rows)
        if request.table:
            write_csv(request.table, rows.fields)
    pooled = _pooled(totals)
    heading = "The whole survey:"
    if request.plots or request.grid:
        heading = f"Plots: {len(own):,}, of which {unsurveyed:,} unsurveyed. All plots together:"
    values = {"plots": len(own), "unsurveyed_plots": unsurveyed, "classes": pooled.rows}
    overall = {name: value for name, value in pooled.rows[-1].items() if name != "class"}
    return Result(f"{heading}\n{pooled.as_text()}", overall | values)

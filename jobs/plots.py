"""The request to summarise objects by plot."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from .parameters import Kind, parameter
from .request import OutputLayer
from .survey import SurveyRequest, geopackage_parameter, table_parameter


@dataclass(frozen=True, kw_only=True)
class Plots(SurveyRequest):
    """Give cover, density and mean shape for each plot.

    Plots are your own polygons, the cells of a grid, or the whole survey. Each gets one row per
    class and one with the class 'all'.

    Only surveyed ground is in a denominator: an unsurveyed plot gives nulls, and an empty one
    zeros. Cover is clipped to the plot and counts overlaps once. An object counts where its
    centroid lies. Truncated objects stay out of the means.
    """

    command = "plots"
    title = "Cover and density per plot"
    group = "Analyse"
    function = "analysis.plots:plots"
    layers = (OutputLayer("plots", "OUTPUT", "Plot statistics"),)
    figures: ClassVar[dict[str, str]] = {
        "count": "Number of objects",
        "cover_pct": "Cover (%)",
        "density_per_m2": "Density (per m²)",
    }

    plots: str | None = parameter(
        Kind.VECTOR,
        "Plots",
        "Your plots, in any CRS. Without plots or a grid, the whole survey is one plot.",
        None,
        geometry="polygon",
    )
    grid: float | None = parameter(
        Kind.NUMBER,
        "Or a grid with cells this wide (m)",
        "Make plots by laying a grid over the survey. A hexagon's width is from side to side.",
        None,
        minimum=0.01,
    )
    grid_shape: str = parameter(
        Kind.CHOICE, "Grid shape", "The cells' shape.", "square", choices=("square", "hexagon")
    )
    elevation: str | None = parameter(
        Kind.RASTER, "Elevation raster", "Adds each plot's mean height, in its unit.", None
    )
    output: Path = geopackage_parameter("Plot statistics")
    table: Path | None = table_parameter()

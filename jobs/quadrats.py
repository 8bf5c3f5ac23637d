"""The requests that draw quadrats and check the map against them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from . import survey
from .parameters import Kind, parameter
from .request import OutputLayer


def _column(label: str, help: str, advanced: bool = False) -> Any:
    return parameter(Kind.FIELD, label, help, None, parent="quadrats", advanced=advanced)


@dataclass(frozen=True, kw_only=True)
class Sample(survey.SurveyRequest):
    """Draw random quadrats in which to check the map.

    In each quadrat, either outline every object in a layer of your own and tick 'checked', or fill
    in 'cover_pct' and 'count'. Work in the order of 'quadrat_id', so that you may stop at any
    point. 'Correct cover and count' then turns the checks into estimates with intervals.
    """

    command = "sample"
    title = "Draw random quadrats"
    group = "Check"
    function = "analysis.sample:sample"
    layers = (OutputLayer("quadrats", "OUTPUT", "Quadrats"),)

    number: int = parameter(
        Kind.INTEGER,
        "Number of quadrats",
        "Four times as many make the interval half as wide.",
        60,
        minimum=10,
        maximum=100_000,
    )
    size: float | None = parameter(
        Kind.NUMBER,
        "Side of a quadrat (m)",
        "By default, a size that holds about five objects.",
        None,
        minimum=0.01,
    )
    seed: int = parameter(
        Kind.INTEGER,
        "Random seed",
        "The same seed draws the same quadrats.",
        1,
        minimum=0,
        advanced=True,
    )
    output: Path = survey.geopackage_parameter("Quadrats")


@dataclass(frozen=True, kw_only=True)
class QuadratRequest(survey.SurveyRequest):
    """A job that reads what was recorded in quadrats."""

    quadrats: str = parameter(
        Kind.VECTOR,
        "Quadrats",
        "Polygons, points, or a CSV file or spreadsheet with coordinates. One row per quadrat, or "
        "one per quadrat and species.",
        geometry="table",
    )
    quadrat_crs: str | None = parameter(
        Kind.CRS,
        "CRS of the quadrats",
        "Needed for a table of coordinates. A GPS usually gives EPSG:4326.",
        None,
    )
    quadrat_size: float | None = parameter(
        Kind.NUMBER,
        "Side of a quadrat (m)",
        "Needed for points and coordinates, which become squares facing north.",
        None,
        minimum=0.01,
    )
    cover_field: str | None = _column(
        "Cover field", "The recorded cover. By default the field with 'cover' in its name."
    )
    cover_unit: str = parameter(
        Kind.CHOICE,
        "Cover unit",
        "'auto' needs the unit in the field's name, as in cover_pct, 'Cover (%)' or cover_m2.",
        "auto",
        choices=("auto", "percent", "fraction", "m2"),
    )
    count_field: str | None = _column(
        "Count field",
        "The recorded number of individuals. By default the field with 'count' in its name.",
    )
    density_field: str | None = _column(
        "Density field", "Individuals per m², where they were not recorded as a count.", True
    )
    species_field: str | None = survey.class_parameter("quadrats", "Species field")
    ignore_classes: bool = survey.ignore_classes_parameter()
    x_field: str | None = _column(
        "X field", "A table's easting or longitude. By default found by its name.", True
    )
    y_field: str | None = _column(
        "Y field", "A table's northing or latitude. By default found by its name.", True
    )
    anchor: str = parameter(
        Kind.CHOICE,
        "A point marks the quadrat's",
        "Which place in the quadrat the coordinates give.",
        "centre",
        choices=("centre", "south-west", "south-east", "north-west", "north-east"),
        advanced=True,
    )
    encoding: str = parameter(
        Kind.TEXT,
        "Encoding of a CSV file",
        "For example cp1252 for Excel's plain CSV in western Europe and the Americas, or gbk.",
        "utf-8",
        advanced=True,
    )


@dataclass(frozen=True, kw_only=True)
class Estimate(QuadratRequest):
    """Correct cover and count for the model's errors, with 95% intervals.

    Needs a random sample of quadrats, such as 'Draw random quadrats' gives, in which you have
    outlined every object or recorded cover and count. Quadrats that were chosen by eye give
    intervals that mean nothing.
    """

    command = "estimate"
    title = "Correct cover and count"
    group = "Check"
    function = "analysis.estimate:estimate"
    layers = (OutputLayer("estimates", "OUTPUT", "Estimates", "none"),)
    figures: ClassVar[dict[str, str]] = {
        "cover_pct": "Corrected cover (%)",
        "cover_pct_low": "Cover, lower limit (%)",
        "cover_pct_high": "Cover, upper limit (%)",
        "count": "Corrected count",
        "count_low": "Count, lower limit",
        "count_high": "Count, upper limit",
    }

    reference: str | None = parameter(
        Kind.VECTOR,
        "Outlines drawn in the quadrats",
        "Every object that touches a checked quadrat, drawn whole. Without this layer, cover and "
        "count are read from the quadrats' fields.",
        None,
        geometry="polygon",
    )
    reference_class_field: str | None = survey.class_parameter(
        "reference", "Class field of the outlines"
    )
    output: Path | None = survey.geopackage_parameter("Estimates", False)
    table: Path | None = survey.table_parameter()
    report: Path | None = survey.report_parameter()


@dataclass(frozen=True, kw_only=True)
class Validate(QuadratRequest):
    """Compare the map with cover and density recorded in field quadrats.

    Gives R² in both forms, bias and RMSE for each class and site. The report plots the map
    against the field records, with the 1:1 line.
    """

    command = "validate"
    title = "Validate against field quadrats"
    group = "Check"
    function = "analysis.validate:validate"
    layers = (
        OutputLayer("quadrats", "OUTPUT", "Field and mapped values"),
        OutputLayer("agreement", "AGREEMENT", "Agreement", "none"),
    )
    figures: ClassVar[dict[str, str]] = {
        "cover_r2": "R² of cover",
        "density_r2": "R² of density",
    }

    site_field: str | None = _column("Site field", "Also give the figures for each site.")
    output: Path | None = survey.geopackage_parameter("Field and mapped values", False)
    table: Path | None = survey.table_parameter()
    report: Path | None = survey.report_parameter()

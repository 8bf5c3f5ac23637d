"""The request for a survey report."""

from dataclasses import dataclass
from pathlib import Path

from .imagery import ImageryRequest
from .parameters import Kind, parameter
from .survey import SurveyRequest


@dataclass(frozen=True, kw_only=True)
class Report(ImageryRequest, SurveyRequest):
    """Write a survey up as one HTML page that needs no other file.

    It holds a map, cover and density, the distributions of size and shape, a gallery of objects,
    the accuracy where it is known, and a methods paragraph. Its tables are also saved as CSV.
    """

    command = "report"
    title = "Survey report"
    group = "Analyse"
    function = "analysis.report:report"

    heading: str | None = parameter(
        Kind.TEXT, "Title", "The report's title. By default the name of the objects' file.", None
    )
    images: tuple[str, ...] = parameter(
        Kind.RASTER,
        "Orthomosaic",
        "The imagery for the map and the gallery. By default the files that were segmented, if "
        "they are still there.",
        (),
        many=True,
    )
    plots: str | None = parameter(
        Kind.VECTOR, "Plots", "Adds cover and density for these plots.", None, geometry="polygon"
    )
    results: tuple[str, ...] = parameter(
        Kind.VECTOR,
        "Checks to include",
        "Outputs of assess, estimate, validate or change for this survey.",
        (),
        many=True,
        geometry="table",
    )
    output: Path = parameter(Kind.FILE_OUT, "Report", "The HTML file to write.", suffix=".html")
    tables: Path | None = parameter(
        Kind.FOLDER_OUT,
        "Folder for the tables",
        "Where the CSV files go. By default a folder beside the report, named after it.",
        None,
        advanced=True,
    )

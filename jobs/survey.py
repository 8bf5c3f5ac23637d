"""Parameters that the analyses share."""

from dataclasses import dataclass
from typing import Any

from .parameters import Kind, parameter
from .request import Request


def objects_parameter(label: str, help: str, qgis_name: str = "INPUT", many: bool = False) -> Any:
    return parameter(
        Kind.VECTOR,
        label,
        help,
        positional=True,
        many=many,
        qgis_name=qgis_name,
        geometry="polygon",
    )


def surveyed_parameter(label: str = "Surveyed ground") -> Any:
    return parameter(
        Kind.VECTOR,
        label,
        "The ground on which objects were looked for. Found by itself when it is the layer "
        "'surveyed' in the objects' GeoPackage.",
        None,
        geometry="polygon",
    )


def class_parameter(parent: str, label: str = "Class field") -> Any:
    return parameter(
        Kind.FIELD,
        label,
        "The field that names the class or species. By default 'class' or 'species', if present.",
        None,
        parent=parent,
        advanced=True,
    )


def layer_crs_parameter() -> Any:
    return parameter(
        Kind.CRS,
        "CRS of objects that have none",
        "The CRS of the objects, where their file states none.",
        None,
        advanced=True,
    )


def ignore_classes_parameter() -> Any:
    return parameter(
        Kind.FLAG,
        "Ignore classes",
        "Treat all objects as one class, on the map and in what it is checked against.",
        False,
        advanced=True,
    )


def geopackage_parameter(label: str, required: bool = True) -> Any:
    default = {} if required else {"default": None}
    return parameter(
        Kind.GEOPACKAGE_OUT, label, "The GeoPackage to write.", suffix=".gpkg", **default
    )


def table_parameter() -> Any:
    return parameter(
        Kind.FILE_OUT,
        "Table for a spreadsheet",
        "Also write the main table as a CSV file.",
        None,
        suffix=".csv",
    )


def report_parameter() -> Any:
    return parameter(
        Kind.FILE_OUT,
        "Report",
        "Also write the tables and charts as an HTML page.",
        None,
        suffix=".html",
    )


@dataclass(frozen=True, kw_only=True)
class SurveyRequest(Request):
    """A job on one layer of objects and the ground that was searched for them."""

    objects: str = objects_parameter(
        "Objects", "Polygons from 'Segment objects', edited or not, or from anywhere else."
    )
    surveyed: str | None = surveyed_parameter()
    class_field: str | None = class_parameter("objects")
    layer_crs: str | None = layer_crs_parameter()

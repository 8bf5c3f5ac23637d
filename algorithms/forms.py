"""A job's parameters as Processing's."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from qgis import core
from qgis.core import Qgis

from ..jobs.parameters import Kind, Parameter
from ..jobs.request import Request

MODEL_WIDGET = {"widget_wrapper": {"class": f"{__package__}.model_widget.ModelWrapper"}}
MORE, WHOLE_FOLDER, FILE, KEYWORD = "_MORE", "_WHOLE_FOLDER", "_FILE", "_ALL"
"""Endings of the names of parameters that accompany another."""

_ANY_FILE = "All files (*)"  # The usual "*.*" refuses a name without a dot.
_SOURCE = Qgis.ProcessingSourceType
_GEOMETRIES = {
    None: _SOURCE.VectorAnyGeometry,
    "polygon": _SOURCE.VectorPolygon,
    "point": _SOURCE.VectorPoint,
    "table": _SOURCE.Vector,
    "none": _SOURCE.Vector,
}
_PLAIN = {
    Kind.RASTER: core.QgsProcessingParameterRasterLayer,
    Kind.FILE: partial(core.QgsProcessingParameterFile, fileFilter=_ANY_FILE),
    Kind.CRS: core.QgsProcessingParameterCrs,
    Kind.EXTENT: core.QgsProcessingParameterExtent,
    Kind.TEXT: core.QgsProcessingParameterString,
    Kind.FLAG: core.QgsProcessingParameterBoolean,
    Kind.RASTER_OUT: core.QgsProcessingParameterRasterDestination,
    Kind.FOLDER_OUT: core.QgsProcessingParameterFolderDestination,
}


def processing_name(name: str, described: Parameter) -> str:
    return described.qgis_name or name.upper()


def shown_parameters(job: type[Request]) -> dict[str, Parameter]:
    """Return the parameters that QGIS shows, the everyday ones first."""
    shown = [item for item in job.parameters().items() if item[1].in_qgis]
    return dict(sorted(shown, key=lambda item: item[1].advanced))


def is_single_raster(described: Parameter) -> bool:
    """Tell whether one raster is asked for, and any further ones under Advanced."""
    return described.kind is Kind.RASTER and not (described.many and described.advanced)


def definitions(job: type[Request]) -> Iterator[Any]:
    for field, described in shown_parameters(job).items():
        name = processing_name(field, described)
        if described.kind is Kind.GEOPACKAGE_OUT:
            yield from _sinks(job, described)
            continue
        definition = _definition(job, name, described)
        optional = described.default in (None, ()) or bool(described.or_file or described.keyword)
        if not described.required and not optional:
            default = described.default
            definition.setDefaultValue(",".join(map(str, default)) if described.many else default)
        if definition.isDestination():
            definition.setCreateByDefault(described.required or described.suffix == ".html")
        yield _finished(definition, described.help, optional, described.advanced)
        yield from _companions(name, described)


def _finished(definition: Any, help: str, optional: bool, advanced: bool) -> Any:
    definition.setHelp(help)
    if optional:
        definition.setFlags(definition.flags() | Qgis.ProcessingParameterFlag.Optional)
    if advanced:
        definition.setFlags(definition.flags() | Qgis.ProcessingParameterFlag.Advanced)
    return definition


def _definition(job: type[Request], name: str, described: Parameter) -> Any:
    kind, label = described.kind, described.label
    if kind is Kind.VECTOR and not described.many:
        return core.QgsProcessingParameterFeatureSource(
            name, label, [_GEOMETRIES[described.geometry]]
        )
    if kind is Kind.FIELD:
        parent = job.parameters()[str(described.parent)]
        return core.QgsProcessingParameterField(
            name,
            label,
            parentLayerParameterName=processing_name(str(described.parent), parent),
            allowMultiple=described.many,
        )
    if kind is Kind.CHOICE:
        return core.QgsProcessingParameterEnum(
            name, label, described.choices, described.many, usesStaticStrings=True
        )
    if described.many and not is_single_raster(described):
        return _list(name, described)
    if kind in (Kind.NUMBER, Kind.INTEGER):
        return _number(name, described)
    if kind is Kind.MODEL:
        model = core.QgsProcessingParameterFile(name, label, fileFilter=_ANY_FILE)
        model.setMetadata(MODEL_WIDGET)
        return model
    if kind is Kind.FOLDER:
        folder = Qgis.ProcessingFileParameterBehavior.Folder
        return core.QgsProcessingParameterFile(name, label, folder)
    if kind is Kind.FILE_OUT:
        ending = (described.suffix or "").lstrip(".")
        files = f"{ending.upper()} files (*.{ending})" if ending else _ANY_FILE
        return core.QgsProcessingParameterFileDestination(name, label, files)
    return _PLAIN[kind](name, label)


def _list(name: str, described: Parameter) -> Any:
    layers = {
        Kind.RASTER: _SOURCE.Raster,
        Kind.VECTOR: _GEOMETRIES[described.geometry],
        Kind.FILE: _SOURCE.File,
    }
    if described.kind in layers:
        return core.QgsProcessingParameterMultipleLayers(
            name, described.label, layers[described.kind]
        )
    return core.QgsProcessingParameterString(name, f"{described.label}, separated by commas")


def _number(name: str, described: Parameter) -> Any:
    types = Qgis.ProcessingNumberParameterType
    number = core.QgsProcessingParameterNumber(
        name, described.label, types.Integer if described.kind is Kind.INTEGER else types.Double
    )
    if described.minimum is not None:
        number.setMinimum(described.minimum)
    if described.maximum is not None:
        number.setMaximum(described.maximum)
    coarse = described.maximum is not None or (described.minimum or 0) >= 0.01
    number.setMetadata({"widget_wrapper": {"decimals": 2 if coarse else 4}})
    return number


def _sinks(job: type[Request], described: Parameter) -> Iterator[Any]:
    for layer in job.layers:
        main = layer is job.layers[0]
        sink = core.QgsProcessingParameterFeatureSink(
            layer.qgis_name, layer.label, _GEOMETRIES[layer.geometry]
        )
        names = ", ".join(f"'{one.name}'" for one in job.layers if not one.advanced)
        help = f"Any vector format. A GeoPackage receives {names}, and keeps its other layers."
        yield _finished(
            sink, help if main else "", not (main and described.required), layer.advanced
        )


def _companions(name: str, described: Parameter) -> Iterator[Any]:
    if described.many and is_single_raster(described):
        more = core.QgsProcessingParameterMultipleLayers(
            name + MORE, "Further image files", _SOURCE.Raster
        )
        yield _finished(more, "The other parts of a mosaic that came as several files.", True, True)
        folder = core.QgsProcessingParameterBoolean(
            name + WHOLE_FOLDER, "Take every image in its folder", False
        )
        yield _finished(folder, "Choose any one of a folder's photos or tiles above.", False, True)
    if described.keyword:
        box = core.QgsProcessingParameterBoolean(name + KEYWORD, described.keyword[1], False)
        yield _finished(box, f"Stands in for '{described.label}'.", False, described.advanced)
    if described.or_file:
        file = core.QgsProcessingParameterFile(name + FILE, described.or_file, fileFilter=_ANY_FILE)
        yield _finished(file, f"Used in place of '{described.label}'.", True, True)

"""A vector layer as the worker needs it: its own file where that tells all, or else a copy."""

from pathlib import Path
from typing import Any

from osgeo import gdal
from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsFeature,
    QgsFeatureRequest,
    QgsFields,
    QgsProcessingContext,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingUtils,
    QgsProviderRegistry,
    QgsRectangle,
    QgsVectorLayer,
)

from ..errors import InputError
from ..jobs.labelled import LABELS_LAYER
from ..jobs.parameters import LAYER_SEPARATOR
from .files import copy_layer, layer_names, new_table, require_valid, scratch_file

_NEIGHBOURS = ("surveyed", LABELS_LAYER)
"""Layers that jobs look for beside the one they were given."""


class VectorInput:
    def __init__(
        self, layer: QgsVectorLayer, value: Any, context: QgsProcessingContext, alone: bool = False
    ) -> None:
        """`value` is the parameter's, which may restrict the layer to some of its features."""
        require_valid(layer)
        self.name: str = layer.name()
        self._features = QgsProcessingUtils.variantToSource(value, context, layer.id())
        self._transforms = context.transformContext()
        parts = QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source())
        path = Path(parts.get("path") or "")
        self.file = path if path.is_file() else None
        self.table: str | None = parts.get("layerName")
        if self.file and not self.table and layer.storageType() == "GPKG":
            self.table = layer_names(self.file)[parts.get("layerId") or 0]
        self._in_geopackage = layer.storageType() == "GPKG"
        # Of a bare path, the job picks the layer that it needs, where QGIS takes the first.
        self._bare = isinstance(value, str) and value == parts.get("path")
        self._edited = {} if alone or not self._in_geopackage else self._edited_neighbours(context)
        self._as_saved = _shows_its_file(layer, parts) and not (_restricts(value) or self._edited)

    def _edited_neighbours(self, context: QgsProcessingContext) -> dict[str, "VectorInput"]:
        layers = context.project().mapLayers().values() if context.project() else []
        edited = [
            VectorInput(one, one, context, alone=True)
            for one in layers
            if isinstance(one, QgsVectorLayer) and one.isModified()
        ]
        return {
            str(one.table): one
            for one in edited
            if one.file == self.file and one.table in _NEIGHBOURS and one.table != self.table
        }

    @staticmethod
    def layer_of(value: Any, context: QgsProcessingContext) -> Any:
        """Return the layer of a value such as "selected features only"."""
        if not isinstance(value, QgsProcessingFeatureSourceDefinition):
            return None
        source = value.source.valueAsString(context.expressionContext())[0]
        return QgsProcessingUtils.mapLayerFromString(source, context)

    def extent(self, crs: QgsCoordinateReferenceSystem) -> QgsRectangle:
        request = QgsFeatureRequest().setNoAttributes()
        covered = QgsRectangle()
        for feature in self._read(request):
            covered.combineExtentWith(feature.geometry().boundingBox())
        transform = QgsCoordinateTransform(self._features.sourceCrs(), crs, self._transforms)
        return covered if covered.isNull() else transform.transformBoundingBox(covered)

    def source(self, scratch: Path) -> str:
        if self.file and self._as_saved:
            named = self.table and not self._bare
            return f"{self.file}{LAYER_SEPARATOR}{self.table}" if named else str(self.file)
        copy = scratch_file(scratch, self.file.stem if self.file else self.name, ".gpkg")
        table = self.table or "features"
        self._write(copy, table)
        if self.file and self._in_geopackage:
            for name in set(_NEIGHBOURS) & set(layer_names(self.file)) - {table}:
                if name in self._edited:
                    self._edited[name]._write(copy, name)
                else:
                    copy_layer(self.file, name, copy, name)
            _copy_metadata(self.file, copy)
        return f"{copy}{LAYER_SEPARATOR}{table}"

    def _read(self, request: QgsFeatureRequest) -> Any:
        # The worker repairs invalid outlines, so QGIS need not refuse them.
        unchecked = Qgis.ProcessingFeatureSourceFlag.SkipGeometryValidityChecks
        return self._features.getFeatures(request, unchecked)

    def _write(self, path: Path, table: str) -> None:
        # An unsaved feature has no valid key yet, so the copy numbers its features anew.
        kept = [field for field in self._features.fields() if field.name().lower() != "fid"]
        fields = QgsFields()
        for field in kept:
            fields.append(field)
        shape, crs = self._features.wkbType(), self._features.sourceCrs()
        if shape != Qgis.WkbType.NoGeometry:
            shape = Qgis.WkbType.Unknown  # A layer of polygons may hold multipolygons too.
        writer = new_table(path, table, fields, shape, crs)
        for feature in self._read(QgsFeatureRequest()):
            row = QgsFeature(fields)
            row.setGeometry(feature.geometry())
            row.setAttributes([feature[field.name()] for field in kept])
            if not writer.addFeature(row):
                raise InputError(f"Could not copy the layer '{self.name}': {writer.lastError()}")


def _restricts(value: Any) -> bool:
    return isinstance(value, QgsProcessingFeatureSourceDefinition) and bool(
        value.selectedFeaturesOnly or value.featureLimit >= 0 or value.filterExpression
    )


def _shows_its_file(layer: QgsVectorLayer, parts: dict[str, Any]) -> bool:
    provider = layer.dataProvider()
    plain_table = layer.providerType() == "delimitedtext" and not layer.isSpatial()
    return (
        (layer.providerType() == "ogr" or plain_table)
        and not any(parts.get(key) for key in ("vsiPrefix", "openOptions", "geometryType"))
        and not layer.isModified()
        and not layer.subsetString()
        and layer.crs() == provider.crs()
        and layer.fields().count() == provider.fields().count()
    )


def _copy_metadata(original: Path, copy: Path) -> None:
    old = gdal.OpenEx(str(original), gdal.OF_VECTOR)
    new = gdal.OpenEx(str(copy), gdal.OF_VECTOR | gdal.OF_UPDATE)
    for name in layer_names(copy):
        new.GetLayerByName(name).SetMetadata(old.GetLayerByName(name).GetMetadata())

"""Files that algorithms make on the way, and the layers inside a GeoPackage."""

import re
import tempfile
from pathlib import Path

from osgeo import gdal
from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransformContext,
    QgsFields,
    QgsMapLayer,
    QgsVectorFileWriter,
)

from ..errors import InputError, OutputError


def require_valid(layer: QgsMapLayer) -> None:
    if not layer.isValid():
        raise InputError(
            f"QGIS cannot open the layer '{layer.name()}'. Its file may have been moved: use "
            "Repair Data Source in the layer's menu."
        )


def file_stem(name: str) -> str:
    """Return a layer's name in a form that every file system takes."""
    return re.sub(r"[^\w\- .]", "_", name)[:60].strip(" .") or "layer"


def scratch_file(scratch: Path, name: str, suffix: str) -> Path:
    """Return a new path that keeps `name`, since results quote the names of their inputs."""
    return Path(tempfile.mkdtemp(dir=scratch), file_stem(name) + suffix)


def layer_names(path: Path) -> list[str]:
    dataset = gdal.OpenEx(str(path), gdal.OF_VECTOR)
    return [dataset.GetLayer(index).GetName() for index in range(dataset.GetLayerCount())]


def new_table(
    path: Path, name: str, fields: QgsFields, shape: Qgis.WkbType, crs: QgsCoordinateReferenceSystem
) -> QgsVectorFileWriter:
    """Add a layer to a GeoPackage. It is complete once the writer is gone."""
    options = QgsVectorFileWriter.SaveVectorOptions()
    options.driverName, options.layerName = "GPKG", name
    if path.exists():
        options.actionOnExistingFile = (
            QgsVectorFileWriter.ActionOnExistingFile.CreateOrOverwriteLayer
        )
    writer = QgsVectorFileWriter.create(
        str(path), fields, shape, crs, QgsCoordinateTransformContext(), options
    )
    if writer.hasError():
        raise OutputError(f"Could not write {path}: {writer.errorMessage()}")
    return writer


def copy_layer(source: Path, name: str, target: Path, new_name: str) -> None:
    """Copy a layer and its metadata into a GeoPackage, whose other layers stay."""
    target.parent.mkdir(parents=True, exist_ok=True)
    mode = "overwrite" if target.exists() else None
    gdal.VectorTranslate(
        str(target), str(source), format="GPKG", accessMode=mode, layers=[name], layerName=new_name
    )

"""Files that algorithms make on the way, and the layers inside a GeoPackage."""

import re
import tempfile
from pathlib import Path

from osgeo import gdal


def file_stem(name: str) -> str:
    """Return a layer's name in a form that every file system takes."""
    return re.sub(r"[^\w\- .]", "_", name)[:60].strip(" .") or "layer"


def scratch_file(scratch: Path, name: str, suffix: str) -> Path:
    """Return a new path that keeps `name`, since results quote the names of their inputs."""
    return Path(tempfile.mkdtemp(dir=scratch), file_stem(name) + suffix)


def layer_names(path: Path) -> list[str]:
    dataset = gdal.OpenEx(str(path), gdal.OF_VECTOR)
    return [dataset.GetLayer(index).GetName() for index in range(dataset.GetLayerCount())]


def copy_layer(source: Path, name: str, target: Path, new_name: str) -> None:
    """Copy a layer and its metadata into a GeoPackage, whose other layers stay."""
    target.parent.mkdir(parents=True, exist_ok=True)
    mode = "overwrite" if target.exists() else None
    gdal.VectorTranslate(
        str(target), str(source), format="GPKG", accessMode=mode, layers=[name], layerName=new_name
    )

"""The layers that go with the objects: plots, labelled areas and the surveyed ground."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyogrio
import pyproj
import shapely

from ..engine.vectors import Layer, moved, read_encoded, valid_polygons
from ..errors import InputError
from ..jobs.parameters import LAYER_SEPARATOR, split_layer


def parse_crs(definition: str | None) -> pyproj.CRS | None:
    try:
        return pyproj.CRS(definition) if definition else None
    except pyproj.exceptions.CRSError as error:
        raise InputError(f"'{definition}' is not a CRS. Give one such as EPSG:32633.") from error


def file_name(source: str) -> str:
    return Path(split_layer(source)[0]).name


def short_name(source: str) -> str:
    path, layer = split_layer(source)
    return Path(path).stem + ("" if layer in (None, "objects", Path(path).stem) else f" {layer}")


def layer_in(source: str, name: str) -> str | None:
    """Return the source of another layer in the same file, if there is one of that name."""
    path, _ = split_layer(source)
    return f"{path}{LAYER_SEPARATOR}{name}" if name in pyogrio.list_layers(path)[:, 0] else None


def read_features(source: str, preferred: str | None = None, with_fids: bool = False) -> Layer:
    """Read a layer whose fields will be written again, so whole numbers keep their type."""
    layer = read_encoded(source, preferred, return_fids=with_fids)
    path, name = split_layer(source)
    name = name or (preferred if preferred and layer_in(source, preferred) else None)
    spatial = [one for one, shape in pyogrio.list_layers(path) if shape]
    info = pyogrio.read_info(path, layer=name or spatial[0])
    fields = dict(layer.fields)
    for field, declared in zip(info["fields"], info["dtypes"], strict=True):
        values = fields[field]
        if values.dtype.kind == "f" and declared.startswith(("int", "bool")):
            fields[field] = np.ma.array(
                np.nan_to_num(values).astype(declared), mask=np.isnan(values)
            )
    geometries = shapely.from_wkb(layer.geometries, on_invalid="fix")
    return replace(layer, geometries=geometries, fields=fields)


def no_polygons(source: str) -> InputError:
    return InputError(
        f"{source} holds no polygons. Give a polygon layer; 'Buffer' makes one from points."
    )


def read_polygons(source: str, crs: pyproj.CRS | None, preferred: str | None = None) -> Layer:
    """Read valid polygons in the given CRS, with each feature's id as the field "fid"."""
    layer = moved(read_features(source, preferred, with_fids=True), crs, source)
    polygons = valid_polygons(layer.geometries)
    if shapely.is_empty(polygons).all():
        raise no_polygons(source)
    return replace(layer, geometries=polygons)


def find_surveyed(
    objects: str, given: str | None, crs: pyproj.CRS | None
) -> shapely.Geometry | None:
    source = given or layer_in(objects, "surveyed")
    if source is None:
        return None
    layer = read_polygons(source, crs, "surveyed")
    surveyed = shapely.union_all(layer.geometries)
    images = len(set(layer.fields.get("source", []))) if "rasters" in layer.metadata else 1
    if images > 1 and shapely.area(layer.geometries).sum() > 1.01 * surveyed.area:
        raise InputError(
            f"The images of {objects} overlap, so their objects would be counted more than once. "
            "Segment an orthomosaic, or one photo at a time."
        )
    return surveyed


def read_surveyed(objects: str, given: str | None, crs: pyproj.CRS | None) -> shapely.Geometry:
    surveyed = find_surveyed(objects, given, crs)
    if surveyed is None:
        raise InputError(
            f"The surveyed ground of {objects} is not known, and without it ground with no "
            "objects cannot be told from ground that was never examined. Give the layer "
            "'surveyed' that 'Segment objects' wrote, or a polygon of the area that was mapped, "
            "as the 'Surveyed ground'."
        )
    return surveyed

"""Reading and writing vector layers."""

import json
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio
import pyogrio.errors
import pyogrio.raw
import pyproj
import shapely

from ..errors import InputError
from ..jobs.parameters import LAYER_SEPARATOR, split_layer
from .ground import Ground, transformer
from .outputs import unwritable

_METADATA_KEY = "TUSSOCK"
_LONGEST_EDGE_M, _EARTH_RADIUS_M = 200, 6_371_000
GDAL_ERRORS = (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError)


@dataclass(frozen=True)
class Layer:
    geometries: np.ndarray
    fields: dict[str, np.ndarray]
    crs: pyproj.CRS | None
    metadata: dict[str, Any] = field(default_factory=dict)
    """What Tussock recorded with the layer: version, model and settings."""

    def __len__(self) -> int:
        return len(self.geometries)

    @cached_property
    def ground(self) -> Ground:
        return Ground(self.crs, self.metadata.get("metres_per_unit"))

    def select(self, rows: np.ndarray) -> "Layer":
        fields = {name: values[rows] for name, values in self.fields.items()}
        return replace(self, geometries=self.geometries[rows], fields=fields)

    def to_crs(self, crs: pyproj.CRS | None) -> "Layer":
        """Reproject. Where either CRS is unknown, the coordinates are taken as they are."""
        if self.crs is None or crs is None or self.crs.equals(crs, ignore_axis_order=True):
            return replace(self, crs=crs)
        divided = _with_short_edges(self.geometries, self.crs)
        placed = shapely.transform(divided, transformer(self.crs, crs).transform, interleaved=False)
        return replace(self, geometries=placed, crs=crs)


def moved(layer: Layer, crs: pyproj.CRS | None, source: str) -> Layer:
    """Reproject, and refuse coordinates that the layer's own CRS cannot hold."""
    result = layer.to_crs(crs)
    if np.isinf(shapely.bounds(result.geometries)).any():
        raise InputError(
            f"The coordinates in {source} do not fit its CRS. Assign the right CRS, and check "
            "that x and y are not swapped."
        )
    return result


def _with_short_edges(geometries: np.ndarray, crs: pyproj.CRS) -> np.ndarray:
    """An edge that is straight in one CRS is curved in another: by metres, over kilometres."""
    metres = crs.axis_info[0].unit_conversion_factor * (_EARTH_RADIUS_M if crs.is_geographic else 1)
    step, lengths = _LONGEST_EDGE_M / metres, shapely.length(geometries)
    long = np.flatnonzero(lengths > 2 * step)
    # GEOS would drop a part of an invalid polygon.
    long = long[shapely.is_valid(geometries[long])]
    divided = geometries.copy()
    divided[long] = shapely.segmentize(geometries[long], np.maximum(step, lengths[long] / 1000))
    return divided


def read_layer(source: str, preferred: str | None = None, most: int | None = None) -> Layer:
    """Read "path" or "path|layername=NAME". Of several layers, `preferred` needs no naming."""
    layer = read_encoded(source, preferred, max_features=most)
    return replace(layer, geometries=shapely.from_wkb(layer.geometries, on_invalid="fix"))


def read_encoded(source: str, preferred: str | None = None, **options: Any) -> Layer:
    """Like `read_layer`, with geometries as WKB and pyogrio's options; `return_fids` adds "fid"."""
    path, name = split_layer(source)
    try:
        name = name or _only_layer(path, preferred)
        info, fids, wkb, columns = pyogrio.raw.read(path, layer=name, force_2d=True, **options)
        recorded = recorded_metadata(path, name)
    except GDAL_ERRORS as error:
        raise InputError(f"Could not read {source} as a vector layer: {error}") from error
    if wkb is None:
        raise InputError(f"{source} is a table without geometry. Give a layer that has some.")
    return Layer(
        wkb,
        ({} if fids is None else {"fid": fids}) | dict(zip(info["fields"], columns, strict=True)),
        _known_crs(info["crs"]),
        recorded,
    )


def recorded_metadata(path: str, name: str) -> dict[str, Any]:
    items = pyogrio.read_info(path, layer=name)["layer_metadata"] or {}
    return json.loads(items.get(_METADATA_KEY, "{}"))


def _known_crs(definition: str | None) -> pyproj.CRS | None:
    crs = pyproj.CRS(definition) if definition else None
    # A GeoPackage spells "no CRS" as one of a few placeholders.
    return None if crs is None or crs.name.lower().startswith("undefined") else crs


def _only_layer(path: str, preferred: str | None) -> str:
    layers = pyogrio.list_layers(path)
    names: list[str] = [name for name, shape in layers if shape] or list(layers[:, 0])
    if preferred is not None and preferred in names:
        return preferred
    if not names:
        raise InputError(f"{path} holds no vector layer.")
    if len(names) > 1:
        raise InputError(
            f"{path} holds the layers {', '.join(names)}. Name the one you mean, as in "
            f'"{path}{LAYER_SEPARATOR}{names[0]}".'
        )
    return names[0]


def valid_polygons(geometries: np.ndarray) -> np.ndarray:
    """Repair invalid outlines. What has no area, such as a point, becomes an empty polygon."""
    polygons = geometries.copy()
    broken = ~shapely.is_valid(polygons)
    polygons[broken] = shapely.make_valid(
        polygons[broken], method="structure", keep_collapsed=False
    )
    mixed = shapely.get_type_id(polygons) == shapely.GeometryType.GEOMETRYCOLLECTION
    polygons[mixed] = shapely.buffer(polygons[mixed], 0)
    polygons[~(shapely.area(polygons) > 0)] = shapely.Polygon()
    return polygons


def _definition(crs: pyproj.CRS) -> str:
    # Given WKT2, GDAL stores a UTM zone in feet under the code of the same zone in metres.
    method = crs.coordinate_operation.method_name if crs.coordinate_operation else ""
    in_feet = method == "Transverse Mercator" and crs.axis_info[0].unit_conversion_factor != 1
    return crs.to_wkt("WKT1_GDAL") if in_feet else crs.to_wkt()


def write_layer(
    path: Path, name: str, layer: Layer, geometry_type: str = "MultiPolygon", append: bool = False
) -> None:
    """Write one layer of a GeoPackage, replacing a layer of that name unless `append` is set.

    Geometries may be WKB already. An empty `geometry_type` writes a table without them.
    """
    encoded = len(layer) > 0 and isinstance(layer.geometries[0], bytes)
    wkb = layer.geometries if encoded else shapely.to_wkb(layer.geometries)
    metadata: Mapping[str, str] = {_METADATA_KEY: json.dumps(layer.metadata)}
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "'crs' was not provided")
            pyogrio.raw.write(
                str(path),
                wkb if geometry_type else None,
                [np.ma.getdata(values) for values in layer.fields.values()],
                list(layer.fields),
                field_mask=[
                    np.ma.getmaskarray(values) if np.ma.is_masked(values) else None
                    for values in layer.fields.values()
                ],
                layer=name,
                driver="GPKG",
                geometry_type=geometry_type or None,
                promote_to_multi=geometry_type.startswith("Multi"),
                crs=_definition(layer.crs) if layer.crs else None,
                append=append,
                layer_metadata=None if append else metadata,
            )
    except GDAL_ERRORS as error:
        raise unwritable(f"the layer '{name}'", error) from error


def copy_layer(source: Path, name: str, target: Path) -> None:
    """Stream a layer into another GeoPackage, replacing a layer of that name."""
    with (
        warnings.catch_warnings(),
        pyogrio.open_arrow(source, layer=name, return_fids=True) as (info, rows),
    ):
        warnings.filterwarnings("ignore", "'crs' was not provided")
        crs = _known_crs(info["crs"])
        pyogrio.write_arrow(
            rows,
            target,
            layer=name,
            driver="GPKG",
            geometry_name=info["geometry_name"] or None,
            geometry_type=info["geometry_type"],
            crs=crs and _definition(crs),
            layer_metadata={_METADATA_KEY: json.dumps(recorded_metadata(str(source), name))},
            layer_options={"OVERWRITE": "YES"},
        )

"""Surveys made straight from polygons, so that their truth is known."""

import numpy as np
import pyproj
import shapely

from tussock.engine.vectors import Layer, read_layer, write_layer

# True to scale at the origin, so that map areas are ground areas.
METRES = pyproj.CRS("+proj=tmerc +lat_0=39 +lon_0=99 +k=1 +datum=WGS84")
RECORD = {
    "version": "0.1.0",
    "model": {"name": "probe", "network": "sprig", "sha256": "ab" * 32, "classes": ["shrub"]},
    "settings": {"threshold": 0.5, "min_score": 0.0, "min_pixels": 3, "resolution_m": 0.03},
    "rasters": [],
}
AWKWARD_NAMES = ["<b>", "=1+1", "O'Neil", "灌木 $x$"]


def discs(centres, radii, corners=24):
    turn = np.linspace(0, 2 * np.pi, corners, endpoint=False)
    centres = np.reshape(centres, (-1, 1, 2))
    radii = np.broadcast_to(radii, len(centres))[:, None, None]
    return shapely.polygons(centres + radii * np.c_[np.cos(turn), np.sin(turn)])


def scatter(rng, side, spacing=2.5):
    """Return the centres and radii of plants that do not touch."""
    cells = np.mgrid[0 : side // spacing, 0 : side // spacing].reshape(2, -1).T
    centres = (cells + rng.uniform(0.3, 0.7, cells.shape)) * spacing
    return centres, rng.uniform(0.08, 0.25, len(cells)) * spacing


def write(path, geometries, name="objects", crs=METRES, metadata=None, **fields):
    """Write geometries given in `METRES` in any CRS. `kind` stands for the field "class"."""
    columns = {}
    for field, values in fields.items():
        values = np.asanyarray(values)
        values = np.full(len(geometries), values) if values.ndim == 0 else values
        columns["class" if field == "kind" else field] = (
            values.astype(object) if values.dtype.kind == "U" else values
        )
    layer = Layer(np.array(geometries, object), columns, METRES, metadata or {})
    write_layer(path, name, layer.to_crs(crs and pyproj.CRS(crs)), "Unknown")
    return path


def write_survey(path, polygons, surveyed, crs=METRES, metadata=RECORD, **fields):
    write(path, polygons, "objects", crs, metadata, **({"kind": "shrub"} | fields))
    return write(path, [surveyed], "surveyed", crs, metadata)


def rows(path, name=None):
    """Read a layer as dictionaries, with None for NULL."""
    fields = read_layer(str(path), name).fields
    columns = [[None if one != one else one for one in v.tolist()] for v in fields.values()]
    return [dict(zip(fields, row, strict=True)) for row in zip(*columns, strict=True)]

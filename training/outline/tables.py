"""Joins layers whose fields differ."""

from typing import Any

import numpy as np

from ...engine.vectors import Layer

# A GeoPackage keeps these names for itself.
_RENAMED = {"fid": "prompt_fid", "geom": "prompt_geom"}


def stacked(layers: list[Layer], metadata: dict[str, Any]) -> Layer:
    """Names that differ only in case are one field, which is null where a layer lacks it."""
    layers = [layer for layer in layers if len(layer)] or layers[:1]
    tables = [{name.casefold(): values for name, values in one.fields.items()} for one in layers]
    names = {name.casefold(): name for layer in layers for name in layer.fields}
    fields: dict[str, np.ndarray] = {}
    for key, name in names.items():
        dtypes = {table[key].dtype for table in tables if key in table}
        numbers = all(dtype.kind in "biuf" for dtype in dtypes)
        dtype = np.result_type(*dtypes) if numbers or len(dtypes) == 1 else np.dtype(object)
        columns = [
            table[key].astype(dtype) if key in table else np.ma.masked_all(len(layer), dtype)
            for layer, table in zip(layers, tables, strict=True)
        ]
        fields[_RENAMED.get(key, name)] = np.ma.concatenate(columns)
    geometries = np.concatenate([layer.geometries for layer in layers])
    return Layer(geometries, fields, layers[0].crs, metadata)

"""What an analysis records with its output, so that a report can include it later."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pyogrio

from .. import __version__
from ..engine.geopackage import atomic_geopackage
from ..engine.vectors import GDAL_ERRORS, Layer, recorded_metadata, write_layer
from ..errors import InputError
from ..jobs.assess import Assess
from ..jobs.parameters import split_layer
from ..jobs.quadrats import Estimate, Validate
from ..jobs.request import Request
from .objects import Objects
from .page import Section, write_page
from .tables import Table, fields_of, plain, write_csv


def provenance(
    request: Request, surveys: Sequence[Objects], section: Section | None = None
) -> dict[str, Any]:
    known = ("model", "settings", "metres_per_unit")
    record = {name: value for name, value in surveys[0].metadata.items() if name in known}
    record |= {"version": __version__, "job": request.command}
    record["surveys"] = [_fingerprint(objects) for objects in surveys]
    return record | ({"section": plain(asdict(section))} if section else {})


def _fingerprint(objects: Objects) -> tuple[int, float]:
    return len(objects), float(objects.area.sum())


def describes(record: dict[str, Any], objects: Objects) -> bool:
    """Tell whether a result was worked out from these objects, in whatever CRS."""
    count, area = _fingerprint(objects)
    return any(n == count and math.isclose(a, area, rel_tol=1e-4) for n, a in record["surveys"])


def publish(
    request: Assess | Estimate | Validate,
    surveys: Sequence[Objects],
    section: Section,
    table: Table,
    layers: Sequence[Layer] = (),
) -> None:
    """Write the outputs that were asked for: the layers and then the table, a CSV, and a page."""
    fields = fields_of(table.rows)
    if request.report:
        write_page(request.report, request.title, [section])
    if request.table:
        write_csv(request.table, fields)
    if request.output:
        metadata = provenance(request, surveys, section)
        contents = [*layers, Layer(np.full(len(table.rows), None), fields, None)]
        with atomic_geopackage(request.output) as draft:
            for declared, layer in zip(request.layers, contents, strict=True):
                shape = "" if declared.geometry == "none" else "MultiPolygon"
                recorded = Layer(layer.geometries, layer.fields, layer.crs, metadata)
                write_layer(draft, declared.name, recorded, shape)


def read_records(source: str) -> list[dict[str, Any]]:
    """Return what assess, estimate, validate or change recorded in a layer or a whole file."""
    path, name = split_layer(source)
    try:
        names = [name] if name else pyogrio.list_layers(path)[:, 0]
        found = [recorded_metadata(path, one) for one in names]
    except GDAL_ERRORS as error:
        raise InputError(f"Could not read {source}: {error}") from error
    records = {record["job"]: record for record in found if "section" in record}
    if not records:
        raise InputError(
            f"{source} holds no results of assess, estimate, validate or change. Give the "
            "GeoPackage that one of them wrote."
        )
    return list(records.values())

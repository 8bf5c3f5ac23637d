"""The `sample` job."""

import math

import numpy as np
import shapely

from ..engine.geopackage import atomic_geopackage
from ..engine.vectors import Layer, write_layer
from ..errors import InputError
from ..jobs.feedback import Feedback, Result
from ..jobs.quadrats import Sample
from .fields import Fields
from .grids import metres_per_unit
from .layers import parse_crs
from .objects import Objects, read_survey
from .overlay import clip
from .records import provenance

_OBJECTS_PER_QUADRAT = 5
_MOST_DRAWS = 5_000_000


def random_cells(
    surveyed: shapely.Geometry, step: np.ndarray, number: int, seed: int
) -> np.ndarray:
    """Draw cells of a grid, all with the same chance, and return their surveyed parts."""
    first = np.array(surveyed.bounds[:2])
    columns, rows = np.ceil((surveyed.bounds[2:] - first) / step).astype(int).tolist()
    cells = columns * rows
    order = np.random.default_rng(seed).choice(cells, min(cells, _MOST_DRAWS), replace=False)
    drawn = np.empty(0, object)
    for some in np.array_split(order, math.ceil(len(order) / max(number, 2000))):
        index = np.c_[some % columns, some // columns]
        parts = clip(
            shapely.box(*(first + index * step).T, *(first + (index + 1) * step).T), surveyed
        )
        drawn = np.r_[drawn, parts[shapely.area(parts) > 1e-3 * step.prod()]]
        if len(drawn) >= number:
            break
    return drawn[:number]


def _default_size(objects: Objects, surveyed_m2: float, number: int) -> float:
    area = _OBJECTS_PER_QUADRAT * surveyed_m2 / max(len(objects), 1)
    return float(f"{math.sqrt(min(area, surveyed_m2 / (2 * number))):.1g}")


def _positions(quadrats: Layer) -> Fields:
    if quadrats.crs is None or quadrats.crs.geodetic_crs is None:
        return {}
    centres = Layer(shapely.centroid(quadrats.geometries), {}, quadrats.crs)
    longitude, latitude = shapely.get_coordinates(
        centres.to_crs(parse_crs("EPSG:4326")).geometries
    ).T
    return {"longitude": longitude, "latitude": latitude}


def sample(request: Sample, feedback: Feedback) -> Result:
    objects, surveyed = read_survey(request, feedback)
    objects.require_scale("drawing quadrats")
    surveyed_m2 = float(objects.ground.area(np.array([surveyed]))[0])
    size = request.size or _default_size(objects, surveyed_m2, request.number)
    step = size / metres_per_unit(objects.ground, surveyed)
    cells = random_cells(surveyed, step, request.number, request.seed)
    if len(cells) < request.number:
        raise InputError(
            f"Only {len(cells)} quadrats of {size:g} m could be placed on the surveyed ground. Ask "
            "for fewer or smaller ones."
        )
    # The mapped values are left out, so that they cannot sway whoever does the checking.
    fields: Fields = {
        "quadrat_id": np.arange(1, len(cells) + 1),
        "checked": np.zeros(len(cells), bool),
        "cover_pct": np.full(len(cells), np.nan),
        "count": np.ma.masked_all(len(cells), np.int64),
    }
    metadata = provenance(request, [objects]) | {"surveyed_m2": surveyed_m2}
    fields |= _positions(Layer(cells, {}, objects.crs))
    with atomic_geopackage(request.output) as draft:
        write_layer(draft, "quadrats", Layer(cells, fields, objects.crs, metadata))
    return Result(
        f"Drew {len(cells)} quadrats of {size:g} m. In the order of 'quadrat_id', either outline "
        "every object in them and tick 'checked', or fill in 'cover_pct' and 'count'.",
        {"quadrats": len(cells), "size_m": size},
    )

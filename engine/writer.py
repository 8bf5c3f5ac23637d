"""The layer of objects, measured and written as they come."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import shapely

from ..errors import InputError
from ..jobs.segment import Segment
from .ground import MEASURES
from .outlines import Objects
from .scale import WorkingImage
from .vectors import Layer, write_layer

MOST_OBJECTS = 200_000_000
_POINTS_PER_WRITE = 500_000
_FIELDS = {
    "object_id": np.int64,
    "class": object,
    "score": float,
    **dict.fromkeys(MEASURES, float),
    "truncated": bool,
    "source": object,
}


@dataclass
class Total:
    count: int = 0
    area_m2: float = 0.0


class ObjectWriter:
    def __init__(
        self, path: Path, blank: Layer, classes: tuple[str, ...], request: Segment
    ) -> None:
        """`blank` has the CRS and metadata of the layer to write."""
        self._path, self._request, self._classes = path, request, np.array(classes, object)
        self._blank = replace(blank, fields={name: np.empty(0, of) for name, of in _FIELDS.items()})
        self._held: list[Layer] = []
        self._held_points = 0
        self._has_layer = False
        self.count = 0
        self.by_class: dict[str, Total] = defaultdict(Total)
        self.by_source: dict[str, Total] = defaultdict(Total)

    def add(
        self, objects: Objects, image: WorkingImage, area: shapely.Geometry | None, first_id: int
    ) -> None:
        if not len(objects):
            return
        points = image.points_to_map(objects.points)
        x, y = points[objects.ring_starts[objects.polygon_starts[:-1]]].T
        layer = Layer(objects.polygons(points), {}, image.crs).to_crs(self._blank.crs)
        measures = self._blank.ground.measures(layer.geometries)
        fields = {
            "object_id": objects.first_pixels + first_id,
            "class": self._classes[objects.classes],
            "score": objects.scores.round(4),
            **measures,
            "truncated": objects.truncated,
            "source": image.mosaic.source_names(x, y),
        }
        unwanted = measures["area_m2"] < (self._request.min_area or 0)
        unwanted |= measures["area_m2"] > (self._request.max_area or np.inf)
        if area is not None:
            unwanted |= ~shapely.intersects(area, objects.polygons())
        self._hold(replace(layer, fields=fields).select(~unwanted), len(points))

    def _hold(self, layer: Layer, points: int) -> None:
        self.count += len(layer)
        if self.count > MOST_OBJECTS:
            raise InputError(
                f"More than {MOST_OBJECTS:,} objects were found, the limit for one run. Set a "
                "smallest area, or survey the mosaic in parts."
            )
        for field, totals in [("class", self.by_class), ("source", self.by_source)]:
            for name in set(layer.fields[field]):
                areas = layer.fields["area_m2"][layer.fields[field] == name]
                totals[name].count += len(areas)
                totals[name].area_m2 += float(areas.sum())
        self._held.append(layer)
        self._held_points += points
        if self._held_points >= _POINTS_PER_WRITE:
            self.flush()

    def flush(self) -> None:
        parts = [self._blank, *self._held]
        layer = replace(
            self._blank,
            geometries=np.concatenate([part.geometries for part in parts]),
            fields={
                name: np.concatenate([part.fields[name] for part in parts]) for name in _FIELDS
            },
        )
        write_layer(self._path, "objects", layer, "Polygon", append=self._has_layer)
        self._held, self._held_points, self._has_layer = [], 0, True

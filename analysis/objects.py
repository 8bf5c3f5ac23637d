"""A layer of objects of any size: its numbers in memory, its outlines in a temporary file."""

import itertools
import math
import operator
import tempfile
import weakref
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import shapely

from ..engine.ground import Floats, Ground
from ..engine.outputs import unwritable
from ..engine.vectors import Layer, moved, read_encoded, valid_polygons
from ..errors import InputError
from ..jobs.feedback import Feedback
from ..jobs.survey import SurveyRequest
from .fields import CLASS_FIELDS, UNNAMED, ClassNames, find_field, numbers
from .layers import no_polygons, parse_crs, read_surveyed
from .overlay import Indices

BATCH = 20_000
MOST_OBJECTS = 20_000_000
_READ_AT_ONCE = 150_000
_BYTES_IN_MEMORY = 32 << 20


class _SmoothGround(Ground):
    """Fits a plane to the scale, which saves three geodesics for every object of a survey."""

    def metric(self, x: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
        if len(x) > 100 and np.isfinite(x).all():
            spans = [(one - one.min()) / (np.ptp(one) or 1) for one in (x, y)]
            u, v = np.mgrid[0:1:3j, 0:1:3j].reshape(2, -1)
            exact = np.stack(super().metric(x.min() + u * np.ptp(x), y.min() + v * np.ptp(y)), 1)
            places = np.c_[np.ones(9), u, v]
            plane = np.linalg.lstsq(places, exact)[0]
            if np.abs(places @ plane - exact).max() < 1e-6 * exact.max():
                # Not a matrix product, after which BLAS's threads would keep the other cores busy.
                a, b, c = (
                    level + spans[0] * east + spans[1] * north for level, east, north in plane.T
                )
                return a, b, c
        return super().metric(x, y)


class Objects:
    """Everything is measured from the geometry. Features without area are left out."""

    def __init__(
        self,
        source: str,
        feedback: Feedback,
        class_field: str | None = None,
        assumed_crs: str | None = None,
        like: "Objects | None" = None,
        shapes: bool = False,
    ) -> None:
        """`like` lends its CRS and scale. `shapes` adds perimeters and shape indices."""
        if len(read_encoded(source, "objects", skip_features=MOST_OBJECTS, max_features=1)):
            raise InputError(f"{source} has over {MOST_OBJECTS:,} objects. Analyse it in parts.")
        header = read_encoded(source, "objects", max_features=1)
        self.source, self.metadata = source, header.metadata
        self._own_crs = header.crs or parse_crs(assumed_crs)
        ground = replace(header, crs=self._own_crs).ground
        self.has_scale: bool = ground.has_scale if like is None else like.has_scale
        if like is not None:
            ground = like.ground
        self.crs = ground.crs
        self.ground: Ground = _SmoothGround(ground.crs, ground.metres_per_unit or 1)
        """Without a scale it measures in map units, which is enough for counts and shares."""
        self._fields = {
            name: find_field(header.fields, None, [name], source)
            for name in ("object_id", "score", "truncated")
        } | {"class": find_field(header.fields, class_field, CLASS_FIELDS, source)}
        self.has_classes = self._fields["class"] is not None
        self._names = ClassNames(source)
        self._outlines = tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._outlines.close)

        columns = self._read(feedback, shapes)
        self.encoded_sizes = columns["bytes"]
        self._offsets = np.r_[0, np.cumsum(self.encoded_sizes)]
        self.ids, self.scores, self.truncated = columns["id"], columns["score"], columns["cut"]
        self.bounds, self.centroids = columns["bounds"], columns["centroid"]
        self.map_area, self.area = columns["map_area"], columns["area_m2"]
        self.perimeter = columns.get("perimeter_m", np.empty(0))
        self.shape_index = columns.get("shape_index", np.empty(0))
        self._name_classes(columns["class"], class_field is None and self.has_classes)

    def __len__(self) -> int:
        return len(self.area)

    def _name_classes(self, codes: np.ndarray, from_model: bool) -> None:
        # A class that the model looked for and did not find has a count of zero.
        for name in self.metadata.get("model", {}).get("classes", []) if from_model else []:
            self._names.code(name)
        names = self._names.names or [UNNAMED]
        self.class_names = sorted(names, key=str.casefold)
        self.classes = np.array([self.class_names.index(name) for name in names])[codes]

    def _read(self, feedback: Feedback, shapes: bool) -> dict[str, np.ndarray]:
        columns: dict[str, list[np.ndarray]] = defaultdict(list)
        wanted = [name for name in self._fields.values() if name]
        features = 0
        for turn in itertools.count():
            # The number of features is not known beforehand in every format.
            feedback.progress(turn / (turn + 5), "Reading objects")
            layer = read_encoded(
                self.source,
                "objects",
                columns=wanted,
                skip_features=features,
                max_features=_READ_AT_ONCE,
                return_fids=True,
            )
            features += len(layer)
            for rows in np.array_split(np.arange(len(layer)), len(layer) // 5000 + 1):
                for name, values in self._digest(layer.select(rows), shapes).items():
                    columns[name].append(values)
            if len(layer) < _READ_AT_ONCE:
                break
        joined = {name: np.concatenate(columns.pop(name)) for name in list(columns)}
        if left_out := features - len(joined["id"]):
            if left_out == features:
                raise no_polygons(self.source)
            feedback.warning(f"Features without area, left out of {self.source}: {left_out:,}.")
        return joined

    def _digest(self, layer: Layer, shapes: bool) -> dict[str, np.ndarray]:
        read = shapely.from_wkb(layer.geometries, on_invalid="fix")
        placed = moved(Layer(read, {}, self._own_crs), self.crs, self.source).geometries
        polygons = valid_polygons(placed)
        changed = np.fromiter(map(operator.is_not, polygons, read), bool)
        layer.geometries[changed] = shapely.to_wkb(polygons[changed])
        solid = ~shapely.is_empty(polygons)
        layer, polygons = layer.select(solid), polygons[solid]
        try:
            self._outlines.write(b"".join(layer.geometries))
        except OSError as error:
            raise unwritable(f"a temporary file in {tempfile.gettempdir()}", error) from error

        def field(name: str | None) -> np.ndarray:
            return numbers(layer.fields[name]) if name else np.full(len(layer), np.nan)

        named = self._fields["class"]
        measures = (
            self.ground.measures(polygons) if shapes else {"area_m2": self.ground.area(polygons)}
        )
        ids = layer.fields[self._fields["object_id"] or "fid"]
        return measures | {
            "bytes": np.fromiter(map(len, layer.geometries), np.int64),
            "id": np.nan_to_num(numbers(ids), nan=-1).astype(np.int64)
            if ids.dtype.kind != "i"
            else ids,
            "score": field(self._fields["score"]),
            "cut": field(self._fields["truncated"]) > 0,
            "class": self._names.codes(layer.fields[named]) if named else np.zeros(len(layer), int),
            "bounds": shapely.bounds(polygons),
            "centroid": shapely.get_coordinates(shapely.centroid(polygons)),
            "map_area": shapely.area(polygons),
        }

    def encoded(self, rows: Indices) -> np.ndarray:
        starts, ends = self._offsets[rows].tolist(), self._offsets[rows + 1].tolist()
        outlines: list[bytes] = []
        # Neighbours in the layer are read together.
        breaks = np.flatnonzero(np.diff(rows, prepend=-2, append=-2) != 1).tolist()
        for first, last in itertools.pairwise(breaks):
            origin = self._outlines.seek(starts[first])
            data = self._outlines.read(ends[last - 1] - origin)
            outlines += [data[starts[at] - origin : ends[at] - origin] for at in range(first, last)]
        return np.fromiter(outlines, object, len(rows))

    def polygons(self, rows: Indices) -> np.ndarray:
        return shapely.from_wkb(self.encoded(rows), on_invalid="fix")

    def near(self, region: shapely.Geometry) -> Indices:
        """Return the objects whose bounding boxes meet the region."""
        shapely.prepare(region)
        rows = within_extent(self.bounds, shapely.bounds(region)[None])
        batches = np.array_split(rows, len(rows) // BATCH + 1)
        return np.concatenate(
            [one[shapely.intersects(region, shapely.box(*self.bounds[one].T))] for one in batches]
        )

    def require_scale(self, purpose: str) -> None:
        if not self.has_scale:
            raise InputError(
                f"{self.source} has no CRS or pixel size, and {purpose} needs metres. Give the "
                "'CRS of objects that have none', or segment the image again with its pixel size."
            )


def read_survey(
    request: SurveyRequest, feedback: Feedback, shapes: bool = False
) -> tuple[Objects, shapely.Geometry]:
    """Return a request's objects and surveyed ground, in the objects' CRS."""
    crs = read_encoded(request.objects, "objects", max_features=1).crs
    surveyed = read_surveyed(request.objects, request.surveyed, crs or parse_crs(request.layer_crs))
    objects = Objects(
        request.objects, feedback, request.class_field, request.layer_crs, shapes=shapes
    )
    if len(objects) and not len(within_extent(objects.bounds, shapely.bounds(surveyed)[None])):
        raise InputError(
            f"No object of {request.objects} is on the surveyed ground. Check that the two layers "
            "belong together and that each has the right CRS."
        )
    return objects, surveyed


def within_extent(bounds: np.ndarray, others: np.ndarray) -> Indices:
    """Return the rows of `bounds` that meet the one rectangle around all the `others`."""
    (west, south), (east, north) = others[:, :2].min(axis=0), others[:, 2:].max(axis=0)
    rows = np.flatnonzero((bounds[:, 0] <= east) & (bounds[:, 2] >= west))
    return rows[(bounds[rows, 1] <= north) & (bounds[rows, 3] >= south)]


def neighbourhoods(bounds: np.ndarray) -> Iterator[Indices]:
    """Divide rows into batches that each cover a compact piece of ground."""
    if len(bounds) <= BATCH:
        yield from [np.arange(len(bounds))] if len(bounds) else []
        return
    # The widest go first and alone, as one of them could stretch any batch over the whole survey.
    by_width = np.argsort((bounds[:, :2] - bounds[:, 2:]).min(axis=1))
    widest, rest = np.split(by_width, [max(1, BATCH // 50)])
    yield np.sort(widest)
    side = math.ceil(math.sqrt(len(rest) / BATCH))
    for strip in np.array_split(rest[np.argsort(bounds[rest, 1])], side):
        for batch in np.array_split(strip[np.argsort(bounds[strip, 0])], side):
            yield np.sort(batch)

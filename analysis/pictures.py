"""The report's map and its gallery of objects."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
import pyproj
import shapely

from ..engine.imagery import Window
from ..engine.mosaic import Mosaic
from ..engine.overlay import Colour, draw_outlines
from ..engine.resampling import resampled
from ..engine.vectors import Layer
from ..jobs.feedback import Feedback
from .charts import COLOURS, Picture
from .grids import metres_per_unit
from .objects import BATCH, Objects
from .overlay import Indices
from .tables import shown

_MAP_SIDE, _THUMBNAIL_SIDE, _GALLERY = 1400, 200, 24
_PAPER, _BARE, _INK = (255, 255, 255), (214, 208, 196), (30, 30, 30)
_ON_IMAGERY: list[Colour] = [
    (255, 225, 0), (255, 60, 200), (0, 220, 255), (255, 120, 0),
    (150, 255, 90), (170, 130, 255), (255, 70, 70), (255, 255, 255),
]  # fmt: skip
_ON_PAPER: list[Colour] = [(r, g, b) for r, g, b in (bytes.fromhex(one[1:]) for one in COLOURS)]


class _Canvas:
    """A north-up picture of a rectangle of the map, with square ground pixels."""

    def __init__(self, bounds: np.ndarray, scale: np.ndarray, side: int) -> None:
        size = (bounds[2:] - bounds[:2]) * scale
        self.pixel_m = float(size.max() / side)
        self._corner = bounds[[0, 3]]
        self._step = self.pixel_m / scale * (1, -1)
        width, height = np.maximum(np.round(size / self.pixel_m), 1).astype(int)
        self.picture = np.full((height, width, 3), _PAPER, np.uint8)

    def pixels(self, points: np.ndarray) -> np.ndarray:
        return (points - self._corner) / self._step

    def outline(self, polygons: np.ndarray, colour: Colour) -> None:
        draw_outlines(self.picture, shapely.transform(polygons, self.pixels), colour, 1)

    def fill(self, polygons: np.ndarray, colour: Colour) -> None:
        for part in shapely.get_parts(shapely.transform(polygons, self.pixels)):
            rings = [shapely.get_coordinates(ring) for ring in shapely.get_rings(part)]
            fixed = [np.rint((ring - 0.5) * 16).astype(np.int32) for ring in rings]
            cv2.fillPoly(self.picture, fixed, colour, cv2.LINE_AA, 4)

    def show(self, mosaic: Mosaic, crs: pyproj.CRS | None, feedback: Feedback) -> bool:
        """Paint the mosaic, and return whether any of it is in the picture."""
        height, width = self.picture.shape[:2]
        corners = np.array([(0, 0), (width, 0), (0, height), (width, height)])
        places = Layer(shapely.points(self._corner + corners * self._step), {}, crs)
        x, y = shapely.get_coordinates(places.to_crs(mosaic.ground.crs).geometries).T
        source = np.column_stack(~mosaic.transform @ (x, y))
        step = max(1, math.dist(source[0], source[1]) / width) if np.isfinite(source).all() else 0
        if not step:
            return False
        imagery = resampled(mosaic.imagery, step, step)
        source *= np.divide(imagery.shape, mosaic.imagery.shape)[::-1]
        (left, top), (right, bottom) = source.min(0).astype(int), source.max(0).astype(int)
        window = (
            Window(top, left, bottom, right).grown(2).intersection(Window(0, 0, *imagery.shape))
        )
        if window.is_empty:
            return False
        bands = np.zeros((*window.shape, 4), np.uint8)
        for row in range(window.top, window.bottom, 64):
            feedback.progress((row - window.top) / window.shape[0], "Drawing the map")
            strip = window._replace(top=row, bottom=min(row + 64, window.bottom))
            values, valid = imagery.read(strip)
            rows = strip.within(window)[0]
            bands[rows, :, :3] = values[:3].transpose(1, 2, 0)
            bands[rows, :, 3] = 255 if valid is None else 255 * valid
        ends = source[:3] - (window.left, window.top), corners[:3]
        warp = cv2.getAffineTransform(*((end - 0.5).astype(np.float32) for end in ends))
        warped = cv2.warpAffine(bands, warp, (width, height), flags=cv2.INTER_LINEAR)
        covered = warped[..., 3] > 250
        self.picture[covered] = warped[covered, :3]
        return bool(covered.any())

    def add_scale_bar(self) -> None:
        self.picture = cv2.copyMakeBorder(
            self.picture, 0, 44, 0, 0, cv2.BORDER_CONSTANT, value=_PAPER
        )
        height, width = self.picture.shape[:2]
        room = width * self.pixel_m / 4
        unit = 10 ** math.floor(math.log10(room))
        metres = unit * max(digit for digit in (1, 2, 5) if digit * unit <= room)
        end = round(metres / self.pixel_m)
        cv2.rectangle(self.picture, (0, height - 24), (end, height - 18), _INK, cv2.FILLED)
        place, font = (end + 10, height - 12), cv2.FONT_HERSHEY_SIMPLEX
        cv2.putText(self.picture, f"{metres:g} m", place, font, 0.8, _INK, 2, cv2.LINE_AA)

    def as_jpeg(self) -> bytes:
        options = [cv2.IMWRITE_JPEG_QUALITY, 85]
        options += [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
        return cv2.imencode(".jpg", self.picture[..., ::-1], options)[1].tobytes()


def _draw_objects(
    canvas: _Canvas, objects: Objects, rows: Indices, colour: Colour, fill: bool
) -> None:
    tiny = objects.area[rows] < (3 * canvas.pixel_m) ** 2
    x, y = canvas.pixels(objects.centroids[rows[tiny]]).astype(int).T
    height, width = canvas.picture.shape[:2]
    inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    canvas.picture[y[inside], x[inside]] = colour
    for some in np.array_split(rows[~tiny], len(rows) // BATCH + 1):
        (canvas.fill if fill else canvas.outline)(objects.polygons(some), colour)


def draw_map(
    objects: Objects, surveyed: shapely.Geometry, mosaics: Sequence[Mosaic], feedback: Feedback
) -> Picture:
    scale = metres_per_unit(objects.ground, surveyed)
    low, high = np.reshape(surveyed.bounds, (2, 2))
    margin = 0.01 * (high - low)
    canvas = _Canvas(np.r_[low - margin, high + margin], scale, _MAP_SIDE)
    canvas.fill(np.array([surveyed]), _BARE)
    has_imagery = sum(canvas.show(mosaic, objects.crs, feedback) for mosaic in mosaics) > 0
    colours = _ON_IMAGERY if has_imagery else _ON_PAPER
    legend = {}
    rows = objects.near(shapely.envelope(surveyed))
    for code, name in enumerate(objects.class_names):
        colour = colours[code % len(colours)]
        _draw_objects(canvas, objects, rows[objects.classes[rows] == code], colour, not has_imagery)
        legend[name] = "#{:02x}{:02x}{:02x}".format(*colour)
    canvas.outline(np.array([surveyed]), _INK)
    if objects.has_scale:
        canvas.add_scale_bar()
    north = " Grid north is up." if objects.crs else ""
    caption = f"The objects, and the edge of the surveyed ground in black.{north}"
    return Picture(canvas.as_jpeg(), "image/jpeg", caption, legend, "map")


def _by_size(objects: Objects, rows: Indices) -> Indices:
    """Choose objects of each class at even steps of size, so that none is picked for its looks."""
    present = np.unique(objects.classes[rows])[:_GALLERY]
    chosen = [rows[:0]]
    for code in present:
        members = rows[objects.classes[rows] == code]
        number = min(len(members), _GALLERY // len(present))
        ranks = ((np.arange(number) + 0.5) / number * len(members)).astype(int)
        chosen.append(members[np.argsort(objects.area[members])[ranks]])
    return np.concatenate(chosen)


def draw_gallery(objects: Objects, rows: Indices, mosaics: Sequence[Mosaic]) -> list[Picture]:
    pictures = []
    chosen = _by_size(objects, rows)
    for row, polygon in zip(chosen, objects.polygons(chosen), strict=True):
        scale = metres_per_unit(objects.ground, polygon)
        low, high = objects.bounds[row].reshape(2, 2)
        half = 0.8 * ((high - low) * scale).max() / scale
        canvas = _Canvas(
            np.r_[(low + high) / 2 - half, (low + high) / 2 + half], scale, _THUMBNAIL_SIDE
        )
        canvas.picture[:] = _BARE
        code = objects.classes[row] % len(_ON_PAPER)
        if sum(canvas.show(mosaic, objects.crs, Feedback()) for mosaic in mosaics):
            canvas.outline(np.array([polygon]), _ON_IMAGERY[code])
        else:
            canvas.fill(np.array([polygon]), _ON_PAPER[code])
        facts = [objects.class_names[objects.classes[row]]]
        facts += [f"{shown(objects.area[row])} m²"] if objects.has_scale else []
        facts += [] if np.isnan(objects.scores[row]) else [f"score {objects.scores[row]:.2f}"]
        pictures.append(Picture(canvas.as_jpeg(), "image/jpeg", ", ".join(facts), size="thumbnail"))
    return pictures

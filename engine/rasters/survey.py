"""Several files of one survey on one grid."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from rasterio.transform import Affine

from ..ground import transformer
from ..imagery import Imagery, Pixels, Window
from ..resampling import interpolated
from .placement import Placement

_ADJACENT_PIXELS = 2
_ALIGNED_PIXELS = 0.05


def _moved(points: np.ndarray, source: Placement, target: Placement) -> np.ndarray:
    """Convert 2 × N columns and rows from one grid to another."""
    x, y = source.transform @ tuple(points)
    if source.ground.crs != target.ground.crs:
        x, y = transformer(source.ground.crs, target.ground.crs).transform(x, y)
    with np.errstate(invalid="ignore"):  # A place that the target's CRS cannot hold is infinite.
        return np.array(~target.transform @ (x, y))


def _corners(window: Window) -> np.ndarray:
    top, left, bottom, right = window
    return np.array([[left, right, right, left], [top, top, bottom, bottom]], float)


@dataclass(frozen=True)
class Frame:
    """A grid of pixels on the map."""

    shape: tuple[int, int]
    placement: Placement

    def corners_in(self, grid: Placement) -> np.ndarray:
        return _moved(_corners(Window(0, 0, *self.shape)), self.placement, grid)

    def window_in(self, grid: Placement) -> Window:
        corners = self.corners_in(grid)
        left, top = np.floor(corners.min(axis=1) + _ALIGNED_PIXELS).astype(int).tolist()
        right, bottom = np.ceil(corners.max(axis=1) - _ALIGNED_PIXELS).astype(int).tolist()
        return Window(top, left, bottom, right)

    def is_aligned_with(self, grid: Placement) -> bool:
        window = self.window_in(grid)
        offsets = np.abs(self.corners_in(grid) - _corners(window))
        return window.shape == self.shape and bool(offsets.max() <= _ALIGNED_PIXELS)


def surveys(frames: Sequence[Frame]) -> list[list[int]]:
    """Group the frames that touch or overlap, directly or through others, in the given order."""
    outlines = np.full(len(frames), None, object)
    grids: dict[str, Placement] = {}
    spaces = np.full(len(frames), "", object)
    for index, frame in enumerate(frames):
        crs = frame.placement.ground.crs
        if crs is None or frame.placement.is_photo:
            continue
        # A local CRS has no relation to any other.
        spaces[index] = "earth" if crs.geodetic_crs else crs.srs
        corners = frame.corners_in(grids.setdefault(spaces[index], frame.placement))
        if np.isfinite(corners).all():
            outlines[index] = shapely.Polygon(corners.T)
    group = np.arange(len(frames))
    for one, other in shapely.STRtree(outlines).query(outlines, "dwithin", _ADJACENT_PIXELS).T:
        if spaces[one] == spaces[other]:
            group[group == max(group[one], group[other])] = min(group[one], group[other])
    return [np.flatnonzero(group == first).tolist() for first in np.unique(group)]


def common_frame(frames: Sequence[Frame], grid: Placement) -> Frame:
    """Return the part of a grid that holds all the frames."""
    windows = np.array([frame.window_in(grid) for frame in frames])
    top, left = windows[:, :2].min(axis=0).tolist()
    bottom, right = windows[:, 2:].max(axis=0).tolist()
    shifted = grid._replace(transform=grid.transform @ Affine.translation(left, top))
    return Frame((bottom - top, right - left), shifted)


def overlap_share(windows: Sequence[Window]) -> float:
    """Return the share of the windows' pixels that repeat those of another."""
    boxes = shapely.box(*np.transpose(windows))
    return 1 - shapely.union_all(boxes).area / shapely.area(boxes).sum()


@dataclass(frozen=True)
class Regridded:
    """Imagery on another grid. Read it in fixed chunks: the mapping is taken as linear in each."""

    source: Imagery
    placement: Placement
    grid: Placement
    place: Window

    @property
    def shape(self) -> tuple[int, int]:
        return self.place.shape

    def read(self, window: Window) -> Pixels:
        corners = _corners(window) + np.array([[self.place.left], [self.place.top]])
        origin, right, _, below = _moved(corners, self.grid, self.placement).T[..., None, None]
        down, across = ((np.arange(size) + 0.5) / size for size in window.shape)
        columns, rows = origin + (right - origin) * across + (below - origin) * down[:, None]
        height, width = self.source.shape
        inside = (rows >= 0) & (rows <= height) & (columns >= 0) & (columns <= width)
        values, valid = interpolated(self.source, rows, columns)
        return Pixels(values, inside if valid is None else inside & valid)


class Joined:
    """Where parts overlap, the first that has imagery gives the pixel."""

    def __init__(
        self, shape: tuple[int, int], bands: int, parts: Sequence[Imagery], places: Sequence[Window]
    ) -> None:
        self.shape = shape
        self._bands, self._parts, self._places = bands, parts, places
        self._edges = np.transpose(places)

    def read(self, window: Window) -> Pixels:
        values = np.zeros((self._bands, *window.shape), np.uint8)
        filled = np.zeros(window.shape, bool)
        top, left, bottom, right = self._edges
        near = (top < window.bottom) & (bottom > window.top)
        for index in np.flatnonzero(near & (left < window.right) & (right > window.left)).tolist():
            place = self._places[index]
            shared = place.intersection(window)
            target = shared.within(window)
            wanted = ~filled[target]
            if not wanted.any():
                continue
            rows, columns = shared.within(place)
            part = self._parts[index].read(
                Window(rows.start, columns.start, rows.stop, columns.stop)
            )
            if part.valid is not None:
                wanted &= part.valid
            np.copyto(values[:, *target], part.values, where=True if wanted.all() else wanted)
            filled[target] |= wanted
        return Pixels(values, None if filled.all() else filled)

    def parts_under(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the index of the part that gives each pixel, or else of the nearest part."""
        top, left, bottom, right = self._edges
        points = shapely.points(columns, rows)
        tree = shapely.STRtree(shapely.box(left, top, right, bottom))
        point, part = tree.query_nearest(points, all_matches=True)
        chosen = np.full(len(points), len(self._parts))
        np.minimum.at(chosen, point, part)
        # Only in an overlap does it take a look at the pixels, done row by row for the cache.
        shared = np.flatnonzero(np.bincount(point, minlength=len(points))[point] > 1)
        settled = set()
        for pair in shared[np.lexsort((part[shared], rows[point[shared]] // 256))]:
            at, place = point[pair], self._places[part[pair]]
            row, column = int(rows[at]) - place.top, int(columns[at]) - place.left
            pixel = Window(row, column, row + 1, column + 1)
            if at in settled or pixel.intersection(Window(0, 0, *place.shape)).is_empty:
                continue
            valid = self._parts[part[pair]].read(pixel).valid
            if valid is None or valid.all():
                chosen[at] = part[pair]
                settled.add(at)
        return chosen

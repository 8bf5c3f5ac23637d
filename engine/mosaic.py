"""Raster files as imagery that knows where it lies."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rasterio
from rasterio.errors import NotGeoreferencedWarning
from rasterio.transform import Affine

from ..errors import InputError
from ..jobs.feedback import Feedback
from ..jobs.imagery import ImageryRequest
from .backend import usable_cores
from .ground import Ground
from .imagery import Imagery
from .rasters.assembly import Assembler, Part
from .rasters.bands import find_bands
from .rasters.cache import Cache, Striped
from .rasters.camera import Camera
from .rasters.decoding import FileImagery, nodata_ranges
from .rasters.files import check_size, open_file, raster_paths
from .rasters.handles import Handles
from .rasters.levels import Range, find_range
from .rasters.photos import image_placement, in_units_of
from .rasters.placement import map_placement
from .rasters.survey import Frame, common_frame, overlap_share, surveys

_CORES = min(usable_cores(), 16)
# GDAL's own cache only has to hold the blocks of the chunks that are being decoded.
_GDAL_CACHE_BYTES = (8 + 4 * _CORES) << 20
# Enough for a row of blocks, so that the chunks it shares with the next row are decoded once.
_CHUNK_CACHE_BYTES = (64 + 8 * _CORES) << 20
_MOST_PIXEL_RATIO = 4


@dataclass(frozen=True)
class Mosaic:
    """One survey's imagery on one grid: a file, or several adjacent ones."""

    name: str
    imagery: Imagery
    transform: Affine
    """From (column, row) to map coordinates. Without georeferencing: (column, -row), as in QGIS."""
    ground: Ground
    value_range: Range | None = None
    """The values that were taken as black and white, unless the files are 8-bit."""
    is_striped: bool = False
    """Is stored in strips of full width, and so best read in bands."""
    files: tuple[str, ...] = ()
    """All that is read: the rasters, their side files, and the sources of a virtual raster."""
    is_photo: bool = False
    """A raw photo, whose place on the map is only approximate."""
    names_at: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None

    @property
    def pixel_size_m(self) -> tuple[float, float] | None:
        """The ground length of a step to the next row and to the next column, if known."""
        if not self.ground.has_scale:
            return None
        return _pixel_size(self.imagery.shape, self.transform, self.ground)

    def source_names(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return the name of the file under each point, given in map coordinates."""
        return self.names_at(x, y) if self.names_at else np.full(len(x), self.name, object)


def _pixel_size(shape: tuple[int, int], transform: Affine, ground: Ground) -> tuple[float, float]:
    x, y = transform @ (shape[1] / 2, shape[0] / 2)
    a, b, c = (float(term[0]) for term in ground.metric(np.array([x]), np.array([y])))
    across, down, _ = transform.column_vectors
    row, column = (math.sqrt(a * u * u + 2 * b * u * v + c * v * v) for u, v in (down, across))
    return row, column


class _WarnOnce(Feedback):
    """Spares the user the same warning for each file of a folder."""

    def __init__(self, feedback: Feedback) -> None:
        self._feedback = feedback
        self._said: set[str] = set()

    def info(self, message: str) -> None:
        self._feedback.info(message)

    def warning(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            self._feedback.warning(message)


@contextmanager
def open_mosaics(
    rasters: Sequence[str],
    request: ImageryRequest,
    feedback: Feedback,
    value_range: Range | None = None,
    north_up: bool = False,
) -> Iterator[list[Mosaic]]:
    """Open rasters, and the images in folders, as one mosaic for each group that touches.

    `value_range` is a model's, for imagery that is not 8-bit. With `north_up`, a raster stored
    upside down or mirrored is turned, so that a network sees what it would in an ordinary copy.
    """
    feedback = _WarnOnce(feedback)
    with (
        rasterio.Env(GDAL_CACHEMAX=_GDAL_CACHE_BYTES),
        warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
        closing(Handles()) as handles,
    ):
        parts = _open_parts(raster_paths(rasters), handles, request, feedback)
        request.protect(Path(path) for part in parts for path in part.pixels.file.files)
        if sum(part.frame.placement.is_photo for part in parts) > 1:
            feedback.warning(
                "Each raw photo is counted on its own, so a plant in overlapping photos is counted "
                "more than once. For the totals of a site, use an orthomosaic."
            )
        assembler = Assembler(Cache(_CHUNK_CACHE_BYTES))
        yield [
            _mosaic([parts[index] for index in group], assembler, value_range, north_up, feedback)
            for group in surveys([part.frame for part in parts])
        ]


def _open_parts(
    paths: Sequence[str], handles: Handles, request: ImageryRequest, feedback: Feedback
) -> list[Part]:
    parts: list[Part] = []
    for path in paths:
        file = open_file(path, handles)
        with handles.lend(path) as dataset:
            placement = map_placement(dataset, file.name, request, feedback) or image_placement(
                Camera.of(dataset), file.name, request, feedback
            )
        if parts:
            placement = in_units_of(parts[0].frame.placement, placement)
        bands = find_bands(file, request.bands, feedback)
        pixels = FileImagery(file, bands, nodata_ranges(request.nodata))
        parts.append(Part(pixels, Frame(file.shape, placement)))
    return parts


def _mosaic(
    parts: list[Part],
    assembler: Assembler,
    preferred: Range | None,
    north_up: bool,
    feedback: Feedback,
) -> Mosaic:
    files = [part.pixels.file for part in parts]
    name = files[0].name + (f" and {len(files) - 1} more" if len(files) > 1 else "")
    value_range = _value_range(name, parts, preferred, feedback)
    parts = [part._replace(pixels=part.pixels.scaled(value_range)) for part in parts]
    if len(parts) == 1:
        imagery, frame, names_at = assembler.single(parts[0]), parts[0].frame, None
    else:
        frame = _survey_frame(name, parts, feedback)
        imagery, joined = assembler.joined(parts, frame)
        names, to_pixels = (
            np.array([file.name for file in files], object),
            ~frame.placement.transform,
        )

        def names_at(x: np.ndarray, y: np.ndarray) -> np.ndarray:
            columns, rows = to_pixels @ (x, y)
            return names[joined.parts_under(rows, columns)]

    if north_up and not any(file.sequential for file in files):
        imagery, frame = assembler.north_up(imagery, frame)
    if is_striped := any(file.striped for file in files):
        imagery = Striped(imagery, assembler.chunks)
    transform, ground, is_photo = frame.placement
    read = tuple(path for file in files for path in file.files)
    return Mosaic(
        name, imagery, transform, ground, value_range, is_striped, read, is_photo, names_at
    )


def _value_range(
    name: str, parts: list[Part], preferred: Range | None, feedback: Feedback
) -> Range | None:
    deep = [part.pixels for part in parts if not part.pixels.bands.is_8_bit]
    if not deep:
        return None
    if len({pixels.bands.dtype for pixels in deep}) > 1:
        raise InputError(
            f"The files of one survey ({name}) hold different types of value, so one brightness "
            "scale cannot serve them all. Export them alike, or run them one by one."
        )
    samples = [pixels.valid_sample()[:, :: len(deep)].copy() for pixels in deep]
    low, high = find_range(np.concatenate(samples, axis=1), preferred)
    feedback.info(f"{name}: taking {low:g} as black and {high:g} as white.")
    if preferred and (low, high) != preferred:
        feedback.info(f"The model was trained on values from {preferred[0]:g} to {preferred[1]:g}.")
    return low, high


def _survey_frame(name: str, parts: list[Part], feedback: Feedback) -> Frame:
    """Return the finest of the files' grids, extended to hold them all."""
    frames = [part.frame for part in parts]
    sizes = np.array([max(_pixel_size(one.shape, *one.placement[:2])) for one in frames])
    if sizes.max() > _MOST_PIXEL_RATIO * sizes.min():
        coarse, fine = (parts[index].pixels.file.name for index in (sizes.argmax(), sizes.argmin()))
        raise InputError(
            f"{coarse} ({sizes.max():.3g} m per pixel) and {fine} ({sizes.min():.3g} m) cover "
            "adjoining ground, but differ too much to be one survey. Run them one by one."
        )
    grid = frames[np.argmax(sizes < 1.01 * sizes.min())].placement
    frame = common_frame(frames, grid)
    check_size(f"The survey made of {name}", frame.shape)
    feedback.info(f"{name}: {len(parts)} adjoining files are read as one mosaic.")
    if overlap_share([one.window_in(grid) for one in frames]) > 0.3:
        feedback.warning(
            f"The files of one survey ({name}) overlap widely. Shared ground is counted once, from "
            "the first file that shows it. If they are different dates, run them one by one."
        )
    return frame

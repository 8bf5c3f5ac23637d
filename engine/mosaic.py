"""Raster files as imagery that knows where it lies."""

import math
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyproj
import rasterio
import rasterio.errors
from rasterio.enums import MaskFlags
from rasterio.transform import Affine

from ..errors import InputError
from ..jobs.feedback import Feedback
from ..jobs.imagery import ImageryRequest
from .ground import Ground
from .imagery import Imagery, Pixels, Window

_CACHE_BYTES = 48 << 20


@dataclass(frozen=True)
class Mosaic:
    """One survey's imagery on one grid: a file, or several adjacent ones."""

    name: str
    imagery: Imagery
    transform: Affine
    """From (column, row) to map coordinates. Without georeferencing: (column, -row), as in QGIS."""
    ground: Ground
    value_range: tuple[float, float] | None = None
    """The values that were taken as black and white, unless the files are 8-bit."""
    row_bytes: int = 0
    """For files stored in full-width strips, the decoded size of one row; otherwise 0."""

    @property
    def pixel_size_m(self) -> tuple[float, float] | None:
        """The ground length of a step to the next row and to the next column, if known."""
        if not self.ground.has_scale:
            return None
        height, width = self.imagery.shape
        x, y = self.transform * (width / 2, height / 2)
        a, b, c = (float(term[0]) for term in self.ground.metric(np.array([x]), np.array([y])))
        across, down, _ = self.transform.column_vectors
        row, column = (math.sqrt(a * u * u + 2 * b * u * v + c * v * v) for u, v in (down, across))
        return row, column

    def source_names(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return the name of the file under each point, given in map coordinates."""
        return np.full(len(x), self.name, object)


class _FileImagery:
    def __init__(self, dataset: rasterio.DatasetReader, bands: Sequence[int]) -> None:
        self._dataset, self._bands = dataset, list(bands)
        self._masked = dataset.mask_flag_enums[0] != [MaskFlags.all_valid]
        self._lock = threading.Lock()
        self.shape: tuple[int, int] = dataset.shape

    def read(self, window: Window) -> Pixels:
        span = (window.top, window.bottom), (window.left, window.right)
        with self._lock:
            values = self._dataset.read(self._bands, window=span)
            mask = self._dataset.dataset_mask(window=span) if self._masked else None
        return Pixels(values, None if mask is None or mask.all() else mask > 0)


@contextmanager
def open_mosaics(
    rasters: Sequence[str],
    request: ImageryRequest,
    feedback: Feedback,
    value_range: tuple[float, float] | None = None,
) -> Iterator[list[Mosaic]]:
    """Open rasters as mosaics. `value_range` is a model's, for imagery that is not 8-bit."""
    with ExitStack() as stack:
        stack.enter_context(rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES))
        mosaics = []
        for raster in rasters:
            try:
                with warnings.catch_warnings(action="ignore"):
                    dataset = stack.enter_context(rasterio.open(raster))
            except rasterio.errors.RasterioIOError as error:
                raise InputError(f"Could not open {raster}: {error}") from error
            crs = request.crs or (dataset.crs and dataset.crs.to_wkt())
            transform = Affine.scale(1, -1) if dataset.transform.is_identity else dataset.transform
            ground = Ground(pyproj.CRS(crs) if crs else None, request.gsd)
            imagery = _FileImagery(dataset, request.bands or (1, 2, 3))
            mosaics.append(Mosaic(Path(raster).name, imagery, transform, ground))
        yield mosaics

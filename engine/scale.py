"""The grid on which a model works, and the way from it to the map."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pyproj
import shapely
from numpy.typing import NDArray
from rasterio.transform import Affine

from ..errors import InputError
from ..jobs.feedback import Feedback
from ..jobs.segment import Segment
from ..models.card import Card
from .imagery import Imagery
from .mosaic import Mosaic, open_mosaics
from .resampling import resampled

COARSEST = 3
"""Imagery may have pixels up to this many times as wide as the model's."""
_MOST_COARSENING = 25


@dataclass(frozen=True)
class WorkingImage:
    mosaic: Mosaic
    imagery: Imagery

    @classmethod
    def of(cls, mosaic: Mosaic, card: Card, resolution: float | None) -> "WorkingImage":
        return cls(mosaic, resampled(mosaic.imagery, *_steps(mosaic, card, resolution)))

    @property
    def transform(self) -> Affine:
        rows, columns = np.divide(self.mosaic.imagery.shape, self.imagery.shape)
        return self.mosaic.transform @ Affine.scale(columns, rows)

    @property
    def resolution_m(self) -> float | None:
        size = self.mosaic.pixel_size_m
        return size and size[0] * self.mosaic.imagery.shape[0] / self.imagery.shape[0]

    @property
    def crs(self) -> pyproj.CRS | None:
        return self.mosaic.ground.crs

    def points_to_map(self, points: NDArray[np.float64]) -> NDArray[np.float64]:
        return _applied(self.transform, points)

    def to_map(self, geometries: np.ndarray) -> np.ndarray:
        return shapely.transform(geometries, self.points_to_map)

    def to_pixels(self, geometry: shapely.Geometry) -> shapely.Geometry:
        return shapely.transform(geometry, lambda points: _applied(~self.transform, points))


@contextmanager
def open_images(request: Segment, card: Card, feedback: Feedback) -> Iterator[list[WorkingImage]]:
    with open_mosaics(request.rasters, request, feedback, card.value_range, north_up=True) as found:
        yield [WorkingImage.of(mosaic, card, request.resolution) for mosaic in found]


def _applied(transform: Affine, points: NDArray[np.float64]) -> NDArray[np.float64]:
    # Not a matrix product, whose rounding could part a vertex that two neighbours share.
    a, b, c, d, e, f = transform[:6]
    x, y = points.T
    return np.stack([a * x + b * y + c, d * x + e * y + f], axis=1)


def _steps(mosaic: Mosaic, card: Card, resolution: float | None) -> tuple[float, float]:
    size = mosaic.pixel_size_m
    if size is None:
        if resolution:
            raise InputError(
                f"{mosaic.name} has no scale, so a working resolution in metres means nothing. "
                "Also give its pixel size (--gsd)."
            )
        return card.pixel_step, card.pixel_step
    if resolution and resolution > _MOST_COARSENING * (card.resolution_m or np.inf):
        raise InputError(
            f"A working resolution of {resolution:g} m is far from the model's own "
            f"{card.resolution_m:g} m. It is in metres per pixel: for 5 cm, give 0.05."
        )
    wanted = resolution or card.resolution_m or max(size) * card.pixel_step
    if (resolution or card.resolution_m) and max(size) > COARSEST * wanted * 1.001:
        raise InputError(
            f"{mosaic.name} is too coarse: its pixels are {100 * max(size):.3g} cm wide, and the "
            f"model works at {100 * wanted:.3g} cm. Use finer imagery, or train a model on this "
            "imagery. For objects that are larger in the same proportion, set a coarser working "
            "resolution (--resolution)."
        )
    return wanted / size[0], wanted / size[1]

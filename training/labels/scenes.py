"""Labels of any format, laid on the imagery that they describe."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np
import PIL.ExifTags
import PIL.Image
import pyproj
import shapely
from rasterio.transform import Affine

from ...engine.ground import Ground
from ...engine.mosaic import Mosaic, open_mosaics
from ...engine.rasters.placement import PIXEL_GRID
from ...errors import InputError
from ...jobs.feedback import Feedback, Silence
from ...jobs.imagery import ImageryRequest
from .formats import PICTURES
from .geometry import moved
from .images import Pair

# By EXIF orientation, from shares of the upright picture to shares of the stored one.
_UPRIGHT_TO_STORED = {
    2: Affine(-1, 0, 1, 0, 1, 0),
    3: Affine(-1, 0, 1, 0, -1, 1),
    4: Affine(1, 0, 0, 0, -1, 1),
    5: Affine(0, 1, 0, 1, 0, 0),
    6: Affine(0, 1, 0, -1, 0, 1),
    7: Affine(0, -1, 1, -1, 0, 1),
    8: Affine(0, -1, 1, 1, 0, 0),
}


@dataclass(frozen=True, eq=False)
class Scene:
    """What is known of a mosaic while it is closed: a data set can have thousands of files."""

    rasters: tuple[str, ...]
    index: int
    """Its place among the mosaics that `rasters` open as."""
    name: str
    shape: tuple[int, int]
    transform: Affine
    ground: Ground
    pixel_size_m: tuple[float, float] | None
    value_range: tuple[float, float] | None
    is_photo: bool
    """Its place on the map is a guess, and QGIS shows it as an image without one."""
    held_out: bool
    """The user chose it for validation."""

    @property
    def crs(self) -> pyproj.CRS | None:
        return self.ground.crs

    @property
    def pixel_m(self) -> float | None:
        """The side of a square of one pixel's area."""
        return math.sqrt(math.prod(self.pixel_size_m)) if self.pixel_size_m else None

    @property
    def is_placed(self) -> bool:
        return self.crs is not None or self.transform != PIXEL_GRID

    @property
    def stands_alone(self) -> bool:
        """Coordinates cannot tell what was drawn on it from what was drawn on another image."""
        return self.is_photo or not self.is_placed

    @property
    def as_shown(self) -> tuple[Affine, pyproj.CRS | None]:
        """Where QGIS shows it."""
        return (PIXEL_GRID, None) if self.stands_alone else (self.transform, self.crs)

    @property
    def footprint(self) -> shapely.Polygon:
        return shapely.box(0, 0, self.shape[1], self.shape[0])


@dataclass(frozen=True)
class Drawing:
    """All that was drawn on a scene, unchecked, in its pixels."""

    scene: Scene
    geometries: np.ndarray
    roles: np.ndarray
    fields: dict[str, np.ndarray]


def describe(
    rasters: Sequence[str], request: ImageryRequest, feedback: Feedback, held_out: bool = False
) -> list[Scene]:
    if len(request.bands) not in (0, 3):
        raise InputError(
            "Training and outlining work on three bands. Give the numbers of three, to be seen "
            "as red, green and blue (--bands)."
        )
    with open_mosaics(rasters, request, feedback) as mosaics:
        return [
            Scene(
                tuple(rasters),
                index,
                mosaic.name,
                mosaic.imagery.shape,
                mosaic.transform,
                mosaic.ground,
                mosaic.pixel_size_m,
                mosaic.value_range,
                mosaic.is_photo,
                held_out,
            )
            for index, mosaic in enumerate(mosaics)
        ]


def reopened(
    scenes: Sequence[Scene], request: ImageryRequest, value_range: tuple[float, float] | None
) -> Iterator[Mosaic]:
    """Yield each scene's mosaic, which stays open until the next is asked for."""
    for rasters, group in groupby(scenes, lambda scene: scene.rasters):
        with open_mosaics(rasters, request, Silence(), value_range) as mosaics:
            yield from (mosaics[scene.index] for scene in group)


def common_value_range(scenes: Sequence[Scene]) -> tuple[float, float] | None:
    ranges = [scene.value_range for scene in scenes if scene.value_range]
    if not ranges:
        return None
    return min(low for low, _ in ranges), max(high for _, high in ranges)


def sheet_to_pixels(pair: Pair, scene: Scene, geometries: np.ndarray) -> np.ndarray:
    """Labelling tools show a photo upright, whereas GDAL reads it as it is stored."""
    sheet = pair.sheet
    stored = scene.shape[::-1]
    is_mask = sheet.file.suffix.lower() in PICTURES
    orientation = 1 if is_mask else _orientation(pair.image)
    shown = stored[::-1] if orientation >= 5 else stored
    if sheet.size == stored != shown:
        orientation, shown = 1, stored
    if sheet.size and sheet.size != shown:
        raise InputError(
            f"{sheet.file} labels an image of {sheet.size[0]} × {sheet.size[1]} pixels, but "
            f"{pair.image} has {shown[0]} × {shown[1]}. Give the image that was labelled, not a "
            "resized or cropped copy."
        )
    if orientation == 1 and not sheet.normalised:
        return geometries
    to_shares = Affine.identity() if sheet.normalised else ~Affine.scale(*shown)
    turn = _UPRIGHT_TO_STORED.get(orientation, Affine.identity())
    return moved(geometries, Affine.scale(*stored) @ turn @ to_shares)


def _orientation(image: Path) -> int:
    with (
        suppress(PIL.UnidentifiedImageError, PIL.Image.DecompressionBombError),
        warnings.catch_warnings(action="ignore"),
        PIL.Image.open(image, formats=["JPEG"]) as photo,
    ):
        orientation = photo.getexif().get(PIL.ExifTags.Base.Orientation)
        return orientation if orientation in _UPRIGHT_TO_STORED else 1
    return 1

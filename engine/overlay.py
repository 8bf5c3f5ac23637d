"""A picture of outlines on their imagery, for a quick look without a GIS."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from ..jobs.feedback import Feedback
from ..jobs.imagery import ImageryRequest
from .imagery import Window
from .outputs import atomic_file

Colour = tuple[int, int, int]
CLASS_COLOURS: list[Colour] = [(255, 225, 0), (255, 60, 200), (0, 220, 255), (255, 120, 0)]
_FRACTION_BITS = 4


def picture_of(values: NDArray[np.uint8], zoom: float = 1) -> np.ndarray:
    """Turn bands into an RGB picture to draw on."""
    picture = np.ascontiguousarray(values[:3].transpose(1, 2, 0))
    return cv2.resize(picture, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)


def draw_outlines(picture: np.ndarray, polygons: np.ndarray, colour: Colour, zoom: float) -> None:
    """`polygons` are in the pixels of the image before it was zoomed."""
    rings = [
        np.rint((shapely.get_coordinates(ring) * zoom - 0.5) * 2**_FRACTION_BITS).astype(np.int32)
        for ring in shapely.get_rings(shapely.get_parts(polygons))
    ]
    cv2.polylines(picture, rings, True, colour, 1, cv2.LINE_AA, _FRACTION_BITS)


def save_picture(picture: np.ndarray, path: Path) -> None:
    with atomic_file(path) as draft:
        draft.write_bytes(cv2.imencode(path.suffix, picture[..., ::-1])[1].tobytes())


def draw_overlay(
    raster: str | Path | Sequence[str],
    geopackage: str | Path,
    png: str | Path,
    longest_side: int = 1600,
    request: ImageryRequest | None = None,
) -> None:
    """Draw a result on its mosaic, one colour per class."""
    from .mosaic import open_mosaics
    from .resampling import resampled
    from .scale import WorkingImage
    from .vectors import read_layer

    rasters = [str(raster)] if isinstance(raster, str | Path) else raster
    with open_mosaics(rasters, request or ImageryRequest(), Feedback()) as mosaics:
        step = max(mosaics[0].imagery.shape) / longest_side
        image = WorkingImage(mosaics[0], resampled(mosaics[0].imagery, *[max(1, step)] * 2))
        values, valid = image.imagery.read(Window(0, 0, *image.imagery.shape))
    zoom = min(3, max(1, 1 / step))
    picture = picture_of(values if valid is None else np.where(valid, values, 128), zoom)
    objects = read_layer(str(geopackage), "objects").to_crs(image.crs)
    for number, name in enumerate(sorted(set(objects.fields["class"]))):
        polygons = image.to_pixels(objects.geometries[objects.fields["class"] == name])
        draw_outlines(picture, polygons, CLASS_COLOURS[number % len(CLASS_COLOURS)], zoom)
    save_picture(picture, Path(png))

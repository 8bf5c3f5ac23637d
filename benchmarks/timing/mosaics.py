"""Mosaics of any size, made by repeating a pattern, and kept for the next run."""

import hashlib
import math
import warnings
from collections.abc import Sequence
from functools import cache
from itertools import cycle
from pathlib import Path

import cv2
import numpy as np
import probe
import rasterio
from rasterio.transform import Affine
from rasterio.windows import Window

from tussock.engine.outputs import atomic_file

from .process import RunError, log

_PATTERN_SIDE = 2000
_DISC_SPACING = 80
_BLOCK = 256


@cache
def discs() -> np.ndarray:
    """Return 156 separate discs per Mpx, 8 to 36 px across, under sensor noise."""
    random = np.random.default_rng(0)
    cell, cells = (_DISC_SPACING, _DISC_SPACING), range(_PATTERN_SIDE // _DISC_SPACING)

    def disc() -> np.ndarray:
        return probe.disc_cover([(*random.uniform(25, 55, 2), random.uniform(4, 18))], cell)

    clean = probe.paint(np.block([[disc() for _ in cells] for _ in cells]))
    return (clean + random.normal(0, 6, clean.shape[1:])).round().astype(np.uint8)


def patchwork(images: Sequence[Path], scale: float) -> np.ndarray:
    """Return the images side by side, resized by a factor and cut to the smallest one's size."""
    pictures = []
    for path in images:
        with warnings.catch_warnings(action="ignore"), rasterio.open(path) as image:
            if image.count < 3 or image.dtypes[0] != "uint8":
                raise RunError(f"{path} is not 8-bit colour imagery. Give other --images.")
            picture = image.read([1, 2, 3]).transpose(1, 2, 0)
        method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
        pictures.append(cv2.resize(picture, None, fx=scale, fy=scale, interpolation=method))
    height, width, _ = np.min([picture.shape for picture in pictures], axis=0)
    supply = cycle(picture[:height, :width].transpose(2, 0, 1) for picture in pictures)
    places = range(math.ceil(math.sqrt(len(pictures))))
    return np.block([[next(supply) for _ in places] for _ in places])


def mosaic(
    folder: Path, pattern: np.ndarray, mpx: float, gsd: float = probe.GSD, strips: bool = False
) -> Path:
    """Return a square RGBA GeoTIFF with DEFLATE compression, tiled or in strips of one row."""
    side = round(1000 * math.sqrt(mpx))
    key = hashlib.sha256(pattern.tobytes() + repr((pattern.shape, gsd)).encode()).hexdigest()
    path = folder / f"{key[:8]}-{side}px-{'strips' if strips else 'tiles'}.tif"
    if path.exists():
        return path
    log(f"Writing {path}")
    profile = {
        **{"driver": "GTiff", "width": side, "height": side, "count": 4, "dtype": "uint8"},
        **{"crs": probe.UTM, "transform": probe.TRANSFORM @ Affine.scale(gsd / probe.GSD)},
        **{"photometric": "RGB", "alpha": "YES", "bigtiff": "IF_SAFER"},
        **{"compress": "deflate", "zlevel": 1, "num_threads": "ALL_CPUS"},
        **{"tiled": not strips, "blockxsize": _BLOCK, "blockysize": 1 if strips else _BLOCK},
    }
    opaque = np.concatenate([pattern, np.full_like(pattern[:1], 255)])
    with atomic_file(path) as draft, rasterio.open(draft, "w", **profile) as raster:
        for top in range(0, side, _BLOCK):
            rows = opaque.take(np.arange(top, min(top + _BLOCK, side)), 1, mode="wrap")
            band = rows.take(np.arange(side) % rows.shape[2], 2)
            raster.write(band, window=Window(0, top, side, band.shape[1]))
    return path


def megapixels(path: Path) -> float:
    with rasterio.open(path) as raster:
        return raster.width * raster.height / 1e6

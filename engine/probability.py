"""The optional raster of probabilities."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import rasterio
import rasterio.windows

from .blocks import NO_PROBABILITY, BlockResult
from .scale import WorkingImage


@contextmanager
def probability_writer(path: Path, image: WorkingImage) -> Iterator[Callable[[BlockResult], None]]:
    height, width = image.imagery.shape
    with warnings.catch_warnings(action="ignore"):
        raster = rasterio.open(
            path,
            "w",
            driver="GTiff",
            height=height,
            width=width,
            count=1,
            dtype="uint8",
            nodata=NO_PROBABILITY,
            crs=image.crs and image.crs.to_wkt(),
            transform=image.transform,
            tiled=True,
            sparse_ok=True,
            compress="deflate",
            zlevel=1,
            bigtiff="if_safer",
        )

    def write(result: BlockResult) -> None:
        top, left, bottom, right = result.block
        raster.write(result.percent, 1, window=((top, bottom), (left, right)))

    with raster:
        raster.set_band_description(1, "probability (%)")
        yield write
    # GDAL does not report a disk that filled up while the file was being closed.
    with rasterio.open(path) as written:
        written.checksum(1)

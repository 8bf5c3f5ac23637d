"""The mean of an elevation raster in each plot."""

import numpy as np
import pyproj
import rasterio
import rasterio.errors
import rasterio.features
import shapely
from rasterio.windows import Window

from ..engine.vectors import Layer, moved
from ..errors import InputError
from ..jobs.feedback import Feedback

_BLOCK = 1024
# Photogrammetry software fills holes with -9999, -10000 or -32767, and may not declare it.
_LOWEST = -9000


def mean_elevation(source: str, plots: Layer, feedback: Feedback) -> np.ndarray:
    try:
        with rasterio.Env(GDAL_CACHEMAX=64), rasterio.open(source) as raster:
            if raster.count > 2:
                raise InputError(
                    f"{source} has {raster.count} bands, so it is not an elevation raster. Give "
                    "the terrain or surface model (DTM or DSM)."
                )
            crs = pyproj.CRS(raster.crs.to_wkt()).to_2d() if raster.crs else None
            to_pixels = ~raster.transform
            outlines = shapely.transform(
                moved(plots, crs, source).geometries,
                lambda x, y: to_pixels @ (x, y),
                interleaved=False,
            )
            means = _means(raster, outlines, feedback) * raster.scales[0] + raster.offsets[0]
    except rasterio.errors.RasterioError as error:
        raise InputError(f"Could not read the elevation raster {source}: {error}") from error
    if np.isnan(means).all():
        feedback.warning(f"{source} has no heights in any plot. Check its extent and CRS.")
    return means


def _means(raster: rasterio.DatasetReader, outlines: np.ndarray, feedback: Feedback) -> np.ndarray:
    """Average the pixels whose centre is in a plot; failing that, take the one under its middle."""
    tree, bounds = shapely.STRtree(outlines), shapely.bounds(outlines)
    total, count = np.zeros(len(outlines)), np.zeros(len(outlines))
    middle = np.full(len(outlines), np.nan)
    middles = np.floor(shapely.bounds(shapely.point_on_surface(outlines))[:, :2])
    for top in range(0, raster.height, _BLOCK):
        feedback.progress(top / raster.height, "Reading heights")
        for left in range(0, raster.width, _BLOCK):
            origin = np.array([left, top])
            size = np.minimum(_BLOCK, (raster.width, raster.height) - origin)
            plots = tree.query(shapely.box(*origin, *(origin + size)))
            if not len(plots):
                continue
            read = raster.read(1, window=Window(left, top, *size), masked=True)
            heights = read.astype(float).filled(np.nan)
            heights[~(heights > _LOWEST)] = np.nan
            for plot in plots:
                x, y = middles[plot] - origin
                if 0 <= x < size[0] and 0 <= y < size[1]:
                    middle[plot] = heights[int(y), int(x)]
                low = np.maximum(np.floor(bounds[plot, :2]) - origin, 0).astype(int)
                high = np.ceil(bounds[plot, 2:] - origin).astype(int)
                part = heights[low[1] : high[1], low[0] : high[0]]
                if part.size:
                    # Never quite the identity transform, which rasterio warns about.
                    corner = rasterio.Affine.translation(*(origin + low + 1e-9))
                    outside = rasterio.features.geometry_mask([outlines[plot]], part.shape, corner)
                    known = part[~outside & np.isfinite(part)]
                    total[plot] += known.sum()
                    count[plot] += known.size
    return np.where(count > 0, total / np.maximum(count, 1), middle)

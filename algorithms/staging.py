"""Copy imagery that only QGIS can read, such as ECW or a web layer, to a GeoTIFF."""

import math
from pathlib import Path
from typing import Any

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransformContext,
    QgsDistanceArea,
    QgsPointXY,
    QgsProcessingFeedback,
    QgsRasterBlockFeedback,
    QgsRasterFileWriter,
    QgsRasterPipe,
    QgsRectangle,
)
from qgis.PyQt.QtCore import Qt, QThread

from ..errors import InputError
from .feedback import ProcessingFeedback

_MARGIN_PIXELS = 512  # So that objects on the edge of the extent stay whole.
_MAX_WEB_PIXELS = 2e9
_DEFAULT_WEB_PIXEL_M = 0.05


def stage_raster(
    provider: Any,
    crs: QgsCoordinateReferenceSystem,
    wanted: QgsRectangle | None,
    pixel_m: float | None,
    path: Path,
    feedback: QgsProcessingFeedback,
) -> None:
    """Write the `wanted` part. `pixel_m` applies to a service with no pixel size of its own."""
    provider.moveToThread(QThread.currentThread())
    whole = provider.extent()
    wanted = whole if wanted is None else wanted
    if not whole.intersects(wanted):
        raise InputError("The chosen area lies outside the imagery. Check its position and CRS.")
    step_x, step_y = _pixel_size(provider, crs, wanted.center(), pixel_m)
    left, right = _span(wanted.xMinimum() - whole.xMinimum(), wanted.width(), whole.width(), step_x)
    top, bottom = _span(
        whole.yMaximum() - wanted.yMaximum(), wanted.height(), whole.height(), step_y
    )
    columns, rows = right - left, bottom - top
    if not provider.xSize() and columns * rows > _MAX_WEB_PIXELS:
        raise InputError(
            f"That would download {columns:,} by {rows:,} pixels of a web layer, and the limit is "
            f"{_MAX_WEB_PIXELS / 1e6:,.0f} megapixels. Choose an extent, or a smaller one."
        )
    extent = QgsRectangle(
        whole.xMinimum() + left * step_x,
        whole.yMaximum() - bottom * step_y,
        whole.xMinimum() + right * step_x,
        whole.yMaximum() - top * step_y,
    )
    feedback.pushInfo(f"Copying {columns:,} by {rows:,} pixels that only QGIS can read.")
    _write(provider, crs, extent, columns, rows, path, feedback)


def _span(start: float, length: float, whole: float, step: float) -> tuple[int, int]:
    first = math.floor(start / step) - _MARGIN_PIXELS
    last = math.ceil((start + length) / step) + _MARGIN_PIXELS
    return max(first, 0), min(last, round(whole / step))


def _pixel_size(
    provider: Any, crs: QgsCoordinateReferenceSystem, centre: QgsPointXY, pixel_m: float | None
) -> tuple[float, float]:
    if provider.xSize():
        whole = provider.extent()
        return whole.width() / provider.xSize(), whole.height() / provider.ySize()
    if zoom_levels := provider.nativeResolutions():
        return min(zoom_levels), min(zoom_levels)
    ruler = QgsDistanceArea()
    ruler.setSourceCrs(crs, QgsCoordinateTransformContext())
    ruler.setEllipsoid("EPSG:7030")
    unit = 1e-4 if crs.isGeographic() else 1
    metres = ruler.measureLine(centre, QgsPointXY(centre.x(), centre.y() + unit)) / unit
    step = (pixel_m or _DEFAULT_WEB_PIXEL_M) / metres
    return step, step


def _write(
    provider: Any,
    crs: QgsCoordinateReferenceSystem,
    extent: QgsRectangle,
    columns: int,
    rows: int,
    path: Path,
    feedback: QgsProcessingFeedback,
) -> None:
    options = ["TILED=YES", "COMPRESS=DEFLATE", "ZLEVEL=1", "BIGTIFF=IF_SAFER"]
    colours = {provider.colorInterpretation(band + 1) for band in range(provider.bandCount())}
    if provider.bandCount() > 3 and Qgis.RasterColorInterpretation.AlphaBand not in colours:
        options.append("PHOTOMETRIC=MINISBLACK")  # Or the fourth band would be taken for alpha.
    writer = QgsRasterFileWriter(str(path))
    # QGIS 3.44 renamed the method.
    (getattr(writer, "setCreationOptions", None) or writer.setCreateOptions)(options)
    pipe = QgsRasterPipe()
    pipe.set(provider)
    reading = QgsRasterBlockFeedback()
    reading.progressChanged.connect(feedback.setProgress, Qt.ConnectionType.DirectConnection)
    feedback.canceled.connect(reading.cancel, Qt.ConnectionType.DirectConnection)
    outcome = writer.writeRaster(
        pipe, columns, rows, extent, crs, QgsCoordinateTransformContext(), reading
    )
    ProcessingFeedback(feedback).check_cancelled()
    if outcome != Qgis.RasterFileWriterResult.Success or reading.errors():
        cause = " ".join(reading.errors()[:1])
        raise InputError(
            "Could not copy all of the layer's imagery. Check that QGIS draws it at full zoom, "
            f"and that the disk has room. {cause}"
        )

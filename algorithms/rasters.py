"""A raster layer as the worker needs it: a file to open, and what the user set in QGIS."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from osgeo import gdal
from qgis.core import (
    Qgis,
    QgsMultiBandColorRenderer,
    QgsProcessingFeedback,
    QgsProviderRegistry,
    QgsRasterLayer,
    QgsRectangle,
)

from ..errors import InputError
from .files import require_valid, scratch_file
from .staging import stage_raster

# Every build of the worker's GDAL has these. The JPEG 2000 drivers stand in for each other.
_WORKER_DRIVERS = {
    *("GTiff", "COG", "VRT", "JPEG", "PNG", "BMP", "WEBP", "GPKG", "HFA", "ENVI", "EHdr"),
    *("JP2OpenJPEG", "JP2ECW", "JP2MrSID", "JP2KAK"),
}
_PROPRIETARY_ENDINGS = (".ecw", ".sid")


class RasterInput:
    def __init__(self, layer: QgsRasterLayer) -> None:
        require_valid(layer)
        provider = layer.dataProvider()
        self.name: str = layer.name()
        self.crs, self.file_crs = layer.crs(), provider.crs()
        self.file: Path | None = None
        self.settings: dict[str, Any] = {"nodata": _user_nodata(layer)}
        self._dataset = self._open(layer)
        bands = _shown_bands(layer.renderer())
        if self._dataset is None:
            self._provider = provider.clone()
            self._provider.moveToThread(None)
            self.settings["bands"] = bands  # The copy does not say which band is which.
            return
        if bands != (1, 2, 3):  # That is what QGIS shows unasked, even where the file knows better.
            self.settings["bands"] = bands
        if self.crs.isValid() and self.crs != self.file_crs:
            self.settings["crs"] = self.crs.toWkt(Qgis.CrsWktVariant.PreferredGdal)
        self._ignores_nodata = provider.sourceHasNoDataValue(1) and not any(
            provider.useSourceNoDataValue(band + 1) for band in range(provider.bandCount())
        )

    def _open(self, layer: QgsRasterLayer) -> Any:
        """Return the layer's GDAL dataset, if the worker can open that too."""
        if layer.providerType() != "gdal":
            return None
        registry = QgsProviderRegistry.instance()
        parts = registry.decodeUri("gdal", layer.source())
        if not Path(parts["path"]).is_file():
            return None
        self.file = Path(parts["path"])
        self._open_options = parts.pop("openOptions", [])
        dataset = gdal.OpenEx(
            registry.encodeUri("gdal", parts), gdal.OF_RASTER, open_options=self._open_options
        )
        proprietary = any(
            file.lower().endswith(_PROPRIETARY_ENDINGS) for file in dataset.GetFileList() or []
        )
        readable = dataset.GetDriver().ShortName in _WORKER_DRIVERS and not proprietary
        return dataset if readable else None

    def source(
        self,
        scratch: Path,
        wanted: Callable[[], QgsRectangle | None],
        resolution: str | None,
        feedback: QgsProcessingFeedback,
    ) -> str:
        name = self.file.stem if self.file else self.name
        if self._dataset is None:
            copy = scratch_file(scratch, name, ".tif")
            metres = float(resolution) if resolution else None
            stage_raster(self._provider, self.crs, wanted(), metres, copy, feedback)
            return str(copy)
        dataset, self._dataset = self._dataset, None
        if not self._open_options and not self._ignores_nodata:
            return dataset.GetDescription()
        view = scratch_file(scratch, name, self.file.suffix if self.file else "")
        options = ["-of", "VRT", *(["-a_nodata", "none"] if self._ignores_nodata else [])]
        gdal.Translate(str(view), dataset, options=options)
        return str(view)


def layer_settings(rasters: Sequence[RasterInput]) -> dict[str, Any]:
    """Return what the user set on the layers, which a job applies to all of them."""
    settings: dict[str, Any] = {}
    for raster in rasters:
        for field, value in raster.settings.items():
            if value and settings.setdefault(field, value) != value:
                raise InputError(f"The raster layers differ in their {field}. Set them alike.")
    if "crs" in settings:
        model = next(raster for raster in rasters if "crs" in raster.settings)
        if any(raster.crs not in (model.crs, model.file_crs) for raster in rasters):
            raise InputError("A CRS was set on one raster layer, and another differs from it.")
    return settings


def _shown_bands(renderer: Any) -> tuple[int, ...]:
    if not isinstance(renderer, QgsMultiBandColorRenderer):
        return ()
    bands = renderer.redBand(), renderer.greenBand(), renderer.blueBand()
    return bands if min(bands) > 0 else ()


def _user_nodata(layer: QgsRasterLayer) -> tuple[str, ...]:
    """Return the additional no-data values, and the greys that were made wholly transparent."""
    provider, renderer = layer.dataProvider(), layer.renderer()
    spans = {
        (_bound(span.min(), -math.inf), _bound(span.max(), math.inf))
        for band in range(provider.bandCount())
        for span in provider.userNoDataValues(band + 1)
    }
    if renderer and renderer.rasterTransparency():
        spans |= {
            (pixel.red, pixel.red)
            for pixel in renderer.rasterTransparency().transparentThreeValuePixelList()
            if pixel.opacity == 0 and pixel.red == pixel.green == pixel.blue
        }
    return tuple(f"{low}" if low == high else f"{low}:{high}" for low, high in sorted(spans))


def _bound(value: float, if_open: float) -> float:
    return if_open if math.isnan(value) else value

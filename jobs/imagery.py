"""Settings for reading imagery, shared by every job that does."""

from dataclasses import dataclass

from .parameters import Kind, parameter
from .request import Request


@dataclass(frozen=True, kw_only=True)
class ImageryRequest(Request):
    bands: tuple[int, ...] = parameter(
        Kind.INTEGER,
        "Red, green and blue bands",
        "Numbers of the red, green and blue bands, counted from 1. Found by itself where the "
        "file says which they are.",
        (),
        many=True,
        minimum=1,
        advanced=True,
    )
    gsd: float | None = parameter(
        Kind.NUMBER,
        "Pixel size of an image without georeferencing (m)",
        "Ground size of a pixel in metres, for an image that has no georeferencing. Without it, "
        "the fields in metres are empty for such an image.",
        None,
        minimum=1e-6,
        advanced=True,
    )
    crs: str | None = parameter(
        Kind.CRS,
        "CRS of the raster",
        "The raster's CRS, where the file has none or a wrong one.",
        None,
        advanced=True,
        in_qgis=False,
    )
    nodata: tuple[str, ...] = parameter(
        Kind.TEXT,
        "No-data values",
        "More pixel values that mean 'no imagery', each a number or a range LOW:HIGH.",
        (),
        many=True,
        advanced=True,
        in_qgis=False,
    )

"""Settings for reading imagery, shared by every job that does."""

import math
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from ..errors import InputError
from .parameters import Kind, parameter
from .request import Request

TAKEOFF = "takeoff"
_IMAGE_SUFFIXES = {".tif", ".tiff", ".jpg", ".jpeg", ".png", ".jp2", ".webp", ".img"}


def is_image(name: str) -> bool:
    """macOS leaves a hidden "._" twin beside each file on a memory card or in a zip."""
    path = PurePosixPath(name)
    return path.suffix.lower() in _IMAGE_SUFFIXES and not path.name.startswith(".")


def images_in(folder: Path) -> list[Path]:
    """Return the images that a folder stands for."""
    return sorted(path for path in folder.iterdir() if is_image(path.name) and path.is_file())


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
    height: str | None = parameter(
        Kind.TEXT,
        "Height of raw photos (m, or 'takeoff')",
        "For raw drone photos taken straight down: the camera's height above the ground in "
        "metres, or 'takeoff' to use each photo's recorded height, which is right only if the "
        "ground is level with the take-off point.",
        None,
        advanced=True,
    )
    focal_length: float | None = parameter(
        Kind.NUMBER,
        "Focal length of raw photos (mm)",
        "The lens's real focal length, not its 35 mm equivalent. By default each photo's own.",
        None,
        minimum=0.1,
        advanced=True,
    )
    sensor_width: float | None = parameter(
        Kind.NUMBER,
        "Sensor width of raw photos (mm)",
        "The width of the sensor that a photo spans from left to right. By default found from "
        "each photo's tags.",
        None,
        minimum=0.1,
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

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.height not in (None, TAKEOFF) and not _is_positive(self.height):
            raise InputError(
                f"The height of raw photos must be a number of metres above 0, such as 42.5, or "
                f"the word '{TAKEOFF}', not {self.height!r}."
            )

    def input_files(self) -> list[Path]:
        folders = filter(Path.is_dir, map(Path, self._values_of({Kind.RASTER})))
        return super().input_files() + [image for one in folders for image in images_in(one)]


def _is_positive(text: str) -> bool:
    try:
        return 0 < float(text) < math.inf
    except ValueError:
        return False

"""What a photo's EXIF and XMP tags say about the camera and where it was."""

import math
import re
from dataclasses import dataclass
from datetime import datetime, timedelta

from rasterio.io import DatasetReader

# By EXIF model: the sensor's width in millimetres, then the widths in pixels of its photos, the
# full width first. Narrower ones leave out the sides of the sensor.
_SENSORS = {
    **dict.fromkeys(("FC220", "FC300C", "FC300S", "FC300X", "FC330"), (6.17, (4000,))),
    **dict.fromkeys(("FC6310", "FC6310R", "FC6310S"), (13.2, (5472, 4864))),
    "L1D-20c": (13.2, (5472,)),
}
_MILLIMETRES_PER_UNIT = {2: 25.4, 3: 10, 4: 1}
_FULL_FRAME_DIAGONAL = math.hypot(36, 24)
_EDITORS = re.compile("photoshop|lightroom|gimp|darktable|affinity|irfan|paint|photos", re.I)


@dataclass(frozen=True)
class Camera:
    tags: dict[str, str]
    """EXIF and XMP tags by their bare names."""
    width: int
    height: int

    @classmethod
    def of(cls, dataset: DatasetReader) -> "Camera":
        exif = dataset.tags() | dataset.tags(ns="EXIF")
        packet = "".join(dataset.tags(ns="xml:XMP").values())
        # XMP allows both name="value" and <name>value</name>.
        xmp = dict(re.findall(r"""[\s<][\w-]+:(\w+)(?:=["']|>)([^"'<]*)""", packet))
        tags = xmp | {name.removeprefix("EXIF_"): value for name, value in exif.items()}
        return cls(tags, dataset.width, dataset.height)

    def number(self, name: str) -> float | None:
        return next(iter(self._numbers(name)), None)

    def _numbers(self, name: str) -> list[float]:
        found = re.findall(r"(-?\d+\.?\d*(?:e[-+]\d+)?)(?:/([1-9]\d*))?", self.tags.get(name, ""))
        return [float(above) / float(below or 1) for above, below in found]

    @property
    def position(self) -> tuple[float, float] | None:
        """Longitude and latitude."""
        angles = []
        for name, negative in ("GPSLongitude", "W"), ("GPSLatitude", "S"):
            parts = self._numbers(name)
            if not parts:
                return None
            side = self.tags.get(name + "Ref", self.tags[name][-1])
            angle = sum(part / 60**place for place, part in enumerate(parts))
            angles.append(-angle if side.startswith(negative) else angle)
        longitude, latitude = angles
        # A receiver without a fix writes zeros.
        is_fix = any(angles) and abs(longitude) <= 180 and abs(latitude) < 90
        return (longitude, latitude) if is_fix else None

    @property
    def _gimbal(self) -> list[float | None]:
        """Yaw, pitch and roll. Some drones write three zeros whatever the gimbal does."""
        angles = [self.number(f"Gimbal{axis}Degree") for axis in ("Yaw", "Pitch", "Roll")]
        return [None] * 3 if angles == [0, 0, 0] else angles

    @property
    def tilt(self) -> float | None:
        """Degrees away from straight down."""
        pitch = self._gimbal[1]
        return None if pitch is None else abs(90 + pitch)

    @property
    def heading(self) -> float | None:
        """The bearing of the top of a photo taken straight down."""
        yaw, _, roll = self._gimbal
        if yaw is not None:
            # Looking down, roll turns about the same axis as yaw; some frames have 180 in both.
            return yaw + (roll or 0)
        flight = self.number("FlightYawDegree")
        return self.number("GPSImgDirection") if flight is None else flight

    @property
    def was_saved_again(self) -> bool:
        try:
            taken, saved = (
                datetime.strptime(self.tags[name], "%Y:%m:%d %H:%M:%S")
                for name in ("DateTimeOriginal", "DateTime")
            )
        except (KeyError, ValueError):
            return False
        return saved - taken > timedelta(minutes=1)

    @property
    def alteration(self) -> str | None:
        """Why the picture may not be the whole frame as the camera took it."""
        recorded = self.number("PixelXDimension"), self.number("PixelYDimension")
        widths = _SENSORS.get(self.tags.get("Model", "").strip(), (0, ()))[1]
        centre = self.number("CalibratedOpticalCenterX")
        size = f"it measures {self.width} × {self.height} pixels"
        if all(recorded) and recorded != (self.width, self.height):
            return f"{size}, but was taken at {recorded[0]:.0f} × {recorded[1]:.0f}"
        if widths and self.width not in widths:
            return f"{size}, but this camera's photos are {widths[0]} wide"
        if not widths and centre and abs(2 * centre / self.width - 1) > 0.02:
            return f"{size}, but this camera's photos are {2 * centre:.0f} wide"
        if not self._has_aspect(4 / 3, 3 / 2, 16 / 9):
            return f"{size}, which is not the shape of a camera's frame"
        if (self.number("DigitalZoomRatio") or 1) > 1:
            return "it was taken with digital zoom"
        if self.tags.get("HasCrop") == "True":
            return "its tags record a crop"
        if not (widths or centre) and _EDITORS.search(self.tags.get("Software", "")):
            return f"it was saved by {self.tags['Software']}"
        return None if widths or centre or all(recorded) else "its original size is not recorded"

    @property
    def has_lost_its_sides(self) -> bool:
        """Whether its width and its shape both differ from those recorded."""
        width, height = self.number("PixelXDimension"), self.number("PixelYDimension")
        return bool(
            width and height and width != self.width and not self._has_aspect(width / height)
        )

    def _has_aspect(self, *aspects: float) -> bool:
        return any(abs(self.width / self.height / aspect - 1) < 0.01 for aspect in aspects)

    def sensor_width(self, frame_width: float) -> float | None:
        """Return the millimetres of sensor under an unaltered frame of so many pixels."""
        focal, in_pixels = self.number("FocalLength"), self.number("CalibratedFocalLength")
        if focal and in_pixels:
            return frame_width * focal / in_pixels
        if known := _SENSORS.get(self.tags.get("Model", "").strip()):
            millimetres, widths = known
            return millimetres * (frame_width / widths[0] if frame_width in widths else 1)
        unit = _MILLIMETRES_PER_UNIT.get(int(self.number("FocalPlaneResolutionUnit") or 2))
        density = self.number("FocalPlaneXResolution")
        return frame_width / density * unit if density and unit else None

    @property
    def rough_sensor_width(self) -> float | None:
        """From the 35 mm equivalent, which says nothing about a 16:9 cut from the sensor."""
        focal, equivalent = self.number("FocalLength"), self.number("FocalLengthIn35mmFilm")
        if not (focal and equivalent and self._has_aspect(4 / 3, 3 / 2)):
            return None
        diagonal = _FULL_FRAME_DIAGONAL * focal / equivalent
        return diagonal * self.width / math.hypot(self.width, self.height)

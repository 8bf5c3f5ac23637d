"""Planes in which scenes that show the same ground lie on top of each other."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import pyproj
import shapely
from rasterio.transform import Affine

from ...engine.ground import transformer
from .geometry import moved
from .overlaps import Fingerprint, arrange
from .scenes import Scene

_EARTH = "EPSG:3857"
_LOCAL = "local"
# Roboflow names the flipped and turned copies of an image ORIGINAL.rf.HASH.
_COPY_MARK = ".rf."


@dataclass(frozen=True)
class Placement:
    frame: str
    key: str
    """Names the scene's ground in a stored split."""
    transform: Affine
    """From pixels to the frame, or to `crs` on the way there."""
    crs: pyproj.CRS | None = None
    decimals: int = 1
    divisible: bool = True

    @property
    def is_image(self) -> bool:
        """Its split is stored in its own pixels, because its frame depends on the other images."""
        return self.key not in (_EARTH, _LOCAL)

    def to_frame(self, geometries: Any) -> Any:
        geometries = moved(geometries, self.transform)
        return _projected(geometries, self.crs, _EARTH) if self.crs else geometries

    def to_pixels(self, geometries: Any) -> Any:
        geometries = _projected(geometries, _EARTH, self.crs) if self.crs else geometries
        return moved(geometries, ~self.transform)


def _projected(geometries: Any, source: pyproj.CRS | str, target: pyproj.CRS | str) -> Any:
    return shapely.transform(geometries, transformer(source, target).transform, interleaved=False)


def place(scenes: list[Scene], prints: dict[Scene, Fingerprint]) -> list[Placement]:
    """`prints` has every scene without georeferencing."""
    groups = dict(zip(prints, arrange(list(prints.values())), strict=True))
    originals = {s: s.name.partition(_COPY_MARK)[0] for s in prints if _COPY_MARK in s.name}
    copies = Counter(originals.values())
    placements = []
    for scene in scenes:
        if scene.crs and scene.crs.geodetic_crs:
            placement = Placement(_EARTH, _EARTH, scene.transform, scene.crs, decimals=3)
        elif scene.is_placed:
            placement = Placement(_LOCAL, _LOCAL, scene.transform, decimals=8)
        elif scene in originals and copies[originals[scene]] > 1:
            frame = f"copies of {originals[scene]}"
            placement = Placement(frame, prints[scene].digest, Affine.identity(), divisible=False)
        else:
            first, origin = groups[scene]
            placement = Placement(str(first), prints[scene].digest, Affine.translation(*origin))
        placements.append(placement)
    return placements

"""Generated result layers of any size: a survey, a later one, and reference outlines."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyproj
import shapely

from tussock.engine.outputs import atomic_file
from tussock.engine.vectors import Layer, write_layer

from .process import log

STANDS = ("open", "closed")
_CRS, _ORIGIN = pyproj.CRS(32647), np.array([490_000, 4_319_000])
_SPACING, _CORNERS, _AT_ONCE = 2.4, 40, 100_000
_RECORD = {"model": {"sha256": "0"}, "settings": {"threshold": 0.5, "resolution_m": 0.03}}
_SHIFTS = {"before": (0, 0), "after": (0.4, -0.3), "reference": (0.03, 0.02)}
LOST_EVERY = 20


def _shrubs(cells: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return lobed rings that stand apart, in units of the spacing."""
    centres = cells + rng.uniform(0.4, 0.6, cells.shape)
    radii = np.exp(rng.uniform(np.log(0.06), np.log(0.29), (len(cells), 1)))
    turn = np.linspace(0, 2 * np.pi, _CORNERS, endpoint=False)
    reach = radii * (1 + 0.12 * np.cos(3 * turn + rng.uniform(0, 7, radii.shape)))
    return centres[:, None] + reach[..., None] * np.c_[np.cos(turn), np.sin(turn)]


def _crowns(cells: np.ndarray, _: np.random.Generator) -> np.ndarray:
    """Return warped squares, which share every vertex with a neighbour."""
    steps = _CORNERS // 4
    walk = np.repeat([(1, 0), (0, 1), (-1, 0), (0, -1)], steps, axis=0).cumsum(axis=0)
    points = (steps * cells[:, None] + walk) / steps
    # Waves that never repeat, so that only one shift fits.
    for height, turns in [(0.12, 1.7), (0.02, 11.3)]:
        points = points + height * np.sin(turns * points[..., ::-1] + np.sin(0.9 * points))
    return points


@dataclass(frozen=True)
class Surveys:
    folder: Path
    stand: str
    count: int

    def path(self, date: str) -> Path:
        """All but "before" lack every twentieth object, and are moved a little."""
        path = self.folder / f"{self.stand}-{self.count}-{date}.gpkg"
        if not path.exists():
            log(f"Writing {path}")
            with atomic_file(path) as draft:
                self._write(draft, date)
        return path

    def _write(self, path: Path, date: str) -> None:
        rng, side = np.random.default_rng(0), round(self.count**0.5)
        draw = _shrubs if self.stand == "open" else _crowns
        for start in range(0, side**2, _AT_ONCE):
            ids = np.arange(start, min(start + _AT_ONCE, side**2))
            rings = draw(np.c_[np.divmod(ids, side)], rng) * _SPACING + _ORIGIN + _SHIFTS[date]
            fields = {
                "object_id": ids,
                "class": np.array(["shrub", "cushion"], object)[rng.integers(2, size=len(ids))],
                "score": rng.uniform(0.8, 1, len(ids)),
                "truncated": np.zeros(len(ids), bool),
            }
            layer = Layer(shapely.polygons(rings), fields, _CRS, _RECORD)
            kept = (ids % LOST_EVERY > 0) | (date == "before")
            write_layer(path, "objects", layer.select(kept), "Polygon", start > 0)
        ground = shapely.box(*(_ORIGIN - 2), *(_ORIGIN + side * _SPACING + 2))
        write_layer(path, "surveyed", Layer(np.array([ground]), {}, _CRS))

"""The pixel size at which a network works, chosen from the sizes of the labels."""

from dataclasses import dataclass

import numpy as np
import shapely

from ...engine.scale import COARSEST
from ...errors import InputError
from ...models.card import Card
from .cleaning import Objects
from .geometry import diameters
from .scenes import Scene

_LEAST_WIDTH_PIXELS = 8
_FINEST_CHOSEN_STEP = 2 / 3
_NEARLY_WHOLE = 0.15


@dataclass(frozen=True)
class Resolution:
    metres: float | None
    pixel_step: float

    def steps(self, scene: Scene) -> tuple[float, float]:
        """Return how many of the scene's rows and columns a working pixel spans."""
        if self.metres is None or scene.pixel_size_m is None:
            return self.pixel_step, self.pixel_step
        return self.metres / scene.pixel_size_m[0], self.metres / scene.pixel_size_m[1]


def _longer_side_m(scene: Scene) -> float | None:
    return max(scene.pixel_size_m) if scene.pixel_size_m else None


def choose_resolution(
    labelled: list[Objects], object_pixels: float, given: float | None, earlier: Card | None
) -> Resolution:
    """`earlier` is a model of the same classes, whose resolution holds unless one is given."""
    sizes = [_longer_side_m(one.scene) for one in labelled for _ in range(1 + len(one.outlines))]
    known = sorted(filter(None, sizes))
    native = known[len(known) // 2] if known else None
    if given and not native:
        raise InputError(
            "A working resolution in metres needs images with a scale. Give their pixel size "
            "(--gsd), or leave the resolution empty."
        )
    metres = given or (earlier.resolution_m if earlier else None)
    if metres and native:
        coarsest = max(
            (one.scene for one in labelled), key=lambda scene: _longer_side_m(scene) or 0
        )
        if COARSEST * metres < known[-1]:
            raise InputError(
                f"{coarsest.name} has pixels of {known[-1]:.3g} m, too coarse for a working "
                f"resolution of {metres:.3g} m. Give a coarser one (--resolution)."
            )
        return Resolution(metres, metres / native)
    step = earlier.pixel_step if earlier else _suitable_step(labelled, native, object_pixels)
    return Resolution(step * native if native else None, step)


def _suitable_step(labelled: list[Objects], native: float | None, object_pixels: float) -> float:
    across, widths = [], []
    for one in labelled:
        scale = one.scene.pixel_m / native if one.scene.pixel_m and native else 1
        across.append(diameters(one.outlines) * scale)
        # A disc's diameter, but only twice the breadth of a fallen log.
        widths.append(4 * shapely.area(one.outlines) / shapely.length(one.outlines) * scale)
    typical = float(np.median(np.concatenate(across))) / object_pixels
    for_small = float(np.quantile(np.concatenate(widths), 0.1)) / _LEAST_WIDTH_PIXELS
    # Slivers must not blow the typical object up beyond what the network can see at once.
    step = max(min(typical, for_small), typical / 3, _FINEST_CHOSEN_STEP)
    # Whole steps are read faster and without interpolation.
    return float(round(step)) if abs(round(step) / step - 1) < _NEARLY_WHOLE else round(step, 3)

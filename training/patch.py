"""Labelled imagery as arrays: all that the training loop sees of the user's files."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..engine.imagery import ArrayImagery


@dataclass(frozen=True)
class Patch:
    """A piece of imagery at the working resolution, with its labels."""

    name: str
    image: NDArray[np.uint8]
    """Bands, rows, columns."""
    valid: NDArray[np.bool_]
    """Where there is imagery."""
    labelled: NDArray[np.bool_]
    """Where every object was drawn. Only these pixels are trained on or scored."""
    outlines: np.ndarray
    """Shapely (multi)polygons in pixels: x to the right and y down from the top left corner."""
    classes: NDArray[np.int64]
    """Each outline's index among the class names."""
    to_map: tuple[float, ...] = (1, 0, 0, 0, -1, 0)
    """Affine a, b, c, d, e, f from these pixels to the coordinates that QGIS shows the image at."""
    crs: str | None = None
    """Of those coordinates, as WKT."""

    @property
    def imagery(self) -> ArrayImagery:
        return ArrayImagery(self.image, None if self.valid.all() else self.valid)


@dataclass(frozen=True)
class Dataset:
    """No labelled pixel is on both sides of the split."""

    training: list[Patch]
    validation: list[Patch]
    classes: tuple[str, ...]
    resolution_m: float | None
    pixel_step: float
    value_range: tuple[float, float] | None
    split: dict[str, object]
    """Stored in the model, so that training which goes on later keeps the same sides."""

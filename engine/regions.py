"""Pixels labelled by object: what every layout of network is decoded to."""

from dataclasses import dataclass
from typing import Any, Protocol

import cv2
import numpy as np
from numpy.typing import NDArray

from .grid import TileGrid, TileIndex
from .imagery import Window
from .tiles import Tile

CERTAIN = 65535
"""Probabilities are whole numbers up to this, so that sums do not depend on their order."""

Map = NDArray[np.uint16]
Labels = NDArray[np.int32]


@dataclass(frozen=True)
class Regions:
    """Maps of one window. A label's pixels are joined by their sides, if perhaps outside it."""

    labels: Labels
    probability: Map
    confidence: Map
    """An object's score is the mean of this, times the maximum of `peak`."""
    peak: Map | None = None
    classes: NDArray[np.uint8] | None = None


class Decoder(Protocol):
    @property
    def halo(self) -> int:
        """A pixel's object is decided by the tiles within this many pixels of it."""

    def decode(self, index: TileIndex, outputs: list[np.ndarray]) -> Any:
        """Reduce one tile's outputs to what `regions` needs."""

    def regions(self, window: Window, tiles: list[Tile]) -> Regions:
        """Label a window from the tiles that cover it and its halo."""


def validity(grid: TileGrid, window: Window, tiles: list[Tile]) -> NDArray[np.bool_] | None:
    """Return where a window, which may reach past the raster, has imagery; None for everywhere."""
    inside = window.intersection(grid.bounds)
    whole = {tile.index for tile in tiles if tile.valid is None}
    if inside == window and whole.issuperset(grid.covering(window)):
        return None
    valid = np.zeros(window.shape, bool)
    for tile in tiles:
        place = grid.window(tile.index)
        part = place.intersection(inside)
        if not part.is_empty:
            valid[part.within(window)] = tile.valid is None or tile.valid[part.within(place)]
    return valid


def components(mask: np.ndarray) -> Labels:
    return cv2.connectedComponents(mask.view(np.uint8), connectivity=4)[1].astype(
        np.int32, copy=False
    )


def components_by_value(values: np.ndarray) -> Labels:
    """Label the connected areas of each value but 0."""
    width, value = values.shape[1], values.ravel()
    starts_run = np.r_[True, value[1:] != value[:-1]]
    starts_run[::width] = True
    starts = np.flatnonzero(starts_run)
    runs = np.flatnonzero(value[starts])
    firsts = starts[runs]
    # Of two runs that touch, one starts straight above or below the other.
    beside = firsts + np.array([[-width], [width]])
    is_alike = value.take(beside, mode="clip") == value[firsts]
    is_alike &= (beside >= 0) & (beside < len(value))
    others = np.searchsorted(firsts, beside[is_alike], "right") - 1
    labels = np.zeros(len(starts), np.int32)
    labels[runs] = linked_groups(len(runs), np.nonzero(is_alike)[1], others) + 1
    return np.repeat(labels, np.diff(starts, append=len(value))).reshape(values.shape)


def linked_groups(count: int, first: np.ndarray, second: np.ndarray) -> NDArray[np.intp]:
    """Number the groups that pairs of linked items form, in the order of their first members."""
    root = np.arange(count)
    while np.any(root[first] != root[second]):
        ends = root[first], root[second]
        np.minimum.at(root, np.maximum(*ends), np.minimum(*ends))
        while np.any(root[root] != root):
            root = root[root]
    return np.unique(root, return_inverse=True)[1]

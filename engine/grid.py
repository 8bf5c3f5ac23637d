"""Tiles for the network and blocks for the workers, both anchored to the raster's corner."""

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise, product

import numpy as np
from numpy.typing import NDArray

from .imagery import Window

TileIndex = tuple[int, int]


@dataclass(frozen=True)
class TileGrid:
    shape: tuple[int, int]
    tile: int
    overlap: int

    @property
    def stride(self) -> int:
        return self.tile - self.overlap

    @property
    def bounds(self) -> Window:
        return Window(0, 0, *self.shape)

    def _count(self, axis: int) -> int:
        return max(1, math.ceil((self.shape[axis] - self.overlap) / self.stride))

    def window(self, index: TileIndex) -> Window:
        """The last tile of a row or column reaches past the raster."""
        top, left = index[0] * self.stride, index[1] * self.stride
        return Window(top, left, top + self.tile, left + self.tile)

    def covering(self, window: Window) -> list[TileIndex]:
        rows, columns = (
            range(
                max(0, (window[axis] - self.tile) // self.stride + 1),
                min(self._count(axis), math.ceil(window[axis + 2] / self.stride)),
            )
            for axis in (0, 1)
        )
        return list(product(rows, columns))

    def neighbours(self, index: TileIndex) -> tuple[bool, bool, bool, bool]:
        """Whether another tile lies above, to the left, below and to the right."""
        row, column = index
        return row > 0, column > 0, row + 1 < self._count(0), column + 1 < self._count(1)

    def cell(self, index: TileIndex) -> Window:
        """The part of a tile that is nearer to its middle than to any other tile's."""
        before, after = self.overlap // 2, self.overlap // 2 - self.overlap
        sides = zip(
            self.window(index), self.neighbours(index), (before, before, after, after), strict=True
        )
        return Window(*(edge + is_shared * move for edge, is_shared, move in sides))

    def weights(self, index: TileIndex) -> NDArray[np.float32]:
        """Blending weights, which add up to 1 over the tiles that share a pixel."""
        return _weights(self.tile, self.overlap, self.neighbours(index))

    def blocks(self, height: int, width: int) -> list[list[Window]]:
        """Cut the raster into rows of blocks of about this size."""
        rows, columns = (pairwise(self._cuts(*side)) for side in enumerate((height, width)))
        spans = list(columns)
        return [[Window(top, left, end, right) for left, right in spans] for top, end in rows]

    def _cuts(self, axis: int, length: int) -> list[int]:
        # Through the middles of tiles, so that a block and its margin share only one line of them.
        step = max(1, round(length / self.stride)) * self.stride
        size, middle = self.shape[axis], self.tile // 2
        return [0, *range(step + middle - self.stride * (step > self.stride), size, step), size]


@lru_cache(maxsize=16)
def _weights(tile: int, overlap: int, neighbours: tuple[bool, ...]) -> NDArray[np.float32]:
    rising = np.sin(np.pi / 2 * (np.arange(overlap) + 0.5) / max(overlap, 1)) ** 2
    profiles = np.ones((2, tile), np.float32)
    for axis in (0, 1):
        if neighbours[axis]:
            profiles[axis, :overlap] = rising
        if neighbours[axis + 2]:
            profiles[axis, tile - overlap :] = rising[::-1]
    return np.outer(*profiles)

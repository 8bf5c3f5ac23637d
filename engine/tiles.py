"""Reading tiles and running the network on them, each only once."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ..errors import ModelError
from .backend import Backend
from .grid import TileGrid, TileIndex
from .imagery import Imagery, Pixels, Window


@dataclass(frozen=True)
class Tile:
    index: TileIndex
    prediction: Any
    """What the layout's decoder made of the network's outputs."""
    valid: NDArray[np.bool_] | None
    """For the part of the tile inside the raster; None means all of it."""


def filled(pixels: Pixels) -> NDArray[np.uint8]:
    """Mirror the imagery into its gaps, as at a raster's edge: a network takes black for shade."""
    values, valid = pixels
    if valid is None or valid.all() or not valid.any():
        return values
    missing = ~valid
    # Valid pixels are numbered in reading order, and each gap gets the number of the nearest.
    _, nearest = cv2.distanceTransformWithLabels(
        missing.view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    edge = np.array(
        np.divmod(np.flatnonzero(valid)[nearest[missing].astype(int) - 1], valid.shape[1])
    )
    rows, columns = np.clip(2 * edge - np.nonzero(missing), 0, np.array(valid.shape)[:, None] - 1)
    means = np.array([cv2.mean(band, valid.view(np.uint8))[:1] for band in values], np.uint8)
    values = values.copy()
    values[:, missing] = np.where(valid[rows, columns], values[:, rows, columns], means)
    return values


@dataclass(frozen=True)
class Predictor:
    imagery: Imagery
    grid: TileGrid
    backend: Backend
    decode: Callable[[TileIndex, list[np.ndarray]], Any]
    context: int = 0

    def predict(self, indices: Sequence[TileIndex]) -> dict[TileIndex, Tile]:
        """Tiles without any imagery are left out."""
        read = {index: pixels for index in indices if (pixels := self._read(index)) is not None}
        if not read:
            return {}
        outputs = self.backend.run(np.stack([pixels.values for pixels in read.values()]))
        if not all(np.isfinite(output).all() for output in outputs):
            raise ModelError(
                "The model gives values that are not numbers (NaN). Train or export it again."
            )
        return {
            index: Tile(index, self.decode(index, [output[at] for output in outputs]), pixels.valid)
            for at, (index, pixels) in enumerate(read.items())
        }

    def _read(self, index: TileIndex) -> Pixels | None:
        tile = self.grid.window(index)
        wanted = tile.grown(self.context)
        present = wanted.intersection(self.grid.bounds)
        pixels = self.imagery.read(present)
        valid = pixels.valid
        if valid is not None:
            valid = valid[tile.intersection(present).within(present)]
            if not valid.any():
                return None
        values = filled(pixels)
        if present != wanted:
            above, left, below, right = np.abs(np.subtract(wanted, present))
            values = np.pad(values, ((0, 0), (above, below), (left, right)), "symmetric")
        return Pixels(values, valid)


class TileStore:
    """Hands out tiles, and keeps each just until the last expected window has had it."""

    def __init__(self, predictor: Predictor, pool: Executor, expected: Iterable[Window]) -> None:
        self._predictor, self._pool = predictor, pool
        covering = predictor.grid.covering
        self._uses = Counter(index for window in expected for index in covering(window))
        self._batches: dict[TileIndex, Future[dict[TileIndex, Tile]]] = {}
        self._lock = threading.Lock()

    def tiles(self, window: Window) -> list[Tile]:
        indices = self._predictor.grid.covering(window)
        # Small tiles go several to a task, to spend less time on handing them over.
        batch = self._predictor.backend.batch
        per_task = max(1, (1 << 18) // (batch * self._predictor.grid.tile**2)) * batch
        with self._lock:
            new = [index for index in indices if index not in self._batches]
            for start in range(0, len(new), per_task):
                group = new[start : start + per_task]
                self._batches |= dict.fromkeys(group, self._pool.submit(self._predict, group))
            batches = [self._batches[index] for index in indices]
            for index in indices:
                self._uses[index] -= 1
                if self._uses[index] <= 0:
                    del self._batches[index], self._uses[index]
        found = (batch.result().get(index) for index, batch in zip(indices, batches, strict=True))
        return [tile for tile in found if tile is not None]

    def _predict(self, indices: list[TileIndex]) -> dict[TileIndex, Tile]:
        batch = self._predictor.backend.batch
        tiles: dict[TileIndex, Tile] = {}
        for start in range(0, len(indices), batch):
            tiles |= self._predictor.predict(indices[start : start + batch])
        return tiles

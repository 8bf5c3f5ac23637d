"""The unit of work: a pure function of imagery, model and block."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from ..models.card import Card
from .backend import Backend
from .grid import TileGrid
from .imagery import Imagery, Window
from .instances import InstanceDecoder
from .maps import MapDecoder
from .outlines import Objects, outline
from .pieces import Pieces, cut_pieces
from .regions import CERTAIN, Decoder, Map, validity
from .tiles import Predictor, Tile

NO_PROBABILITY = 255
DOUBT_CELL = 128
"""Doubt is counted in squares of this many pixels."""


@dataclass(frozen=True)
class BlockResult:
    block: Window
    objects: Objects
    pieces: Pieces
    """What touches an object in another block."""
    valid: NDArray[np.bool_] | None
    percent: NDArray[np.uint8] | None = None
    doubt: NDArray[np.int64] | None = None
    """Rows of cell row, cell column and the number of pixels that could go either way."""


@dataclass(frozen=True)
class Task:
    """One model on one image."""

    imagery: Imagery
    backend: Backend
    card: Card
    context: int = 0
    lists_detections: bool = False
    keeps_probability: bool = False
    counts_doubt: bool = False

    @cached_property
    def grid(self) -> TileGrid:
        return TileGrid(self.imagery.shape, self.card.tile, self.card.overlap)

    @cached_property
    def decoder(self) -> Decoder:
        if self.card.layout == "instances":
            return InstanceDecoder(self.card, self.grid, self.lists_detections)
        return MapDecoder(self.card, self.grid)

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.imagery, self.grid, self.backend, self.decoder.decode, self.context)

    def needs(self, block: Window) -> Window:
        """Return the window whose tiles decide a block."""
        return block.grown(1 + self.decoder.halo)

    def process(self, block: Window, tiles: list[Tile]) -> BlockResult:
        window, width = block.grown(1), self.grid.shape[1]
        regions = self.decoder.regions(window, tiles)
        valid = validity(self.grid, window, tiles)
        threshold, classes = self.card.threshold, len(self.card.classes)
        pieces = cut_pieces(regions, valid, block, width, threshold, classes)
        inner = block.within(window)
        valid = None if valid is None or valid[inner].all() else valid[inner]
        percent = doubt = None
        if self.keeps_probability:
            percent = np.rint(regions.probability[inner] * np.float32(100 / CERTAIN)).astype("u1")
            if valid is not None:
                percent[~valid] = NO_PROBABILITY
        if self.counts_doubt:
            is_instances = self.card.layout == "instances"
            doubt = _doubt(regions.confidence if is_instances else regions.probability, block)
        objects = outline(pieces, width, self.card)
        return BlockResult(block, objects, pieces.select(pieces.is_open), valid, percent, doubt)


def _doubt(probability: Map, block: Window) -> NDArray[np.int64]:
    unsure = (probability > 0.2 * CERTAIN) & (probability < 0.8 * CERTAIN)
    # Every outline passes through such values, but only in a thin line.
    broad = cv2.erode(unsure.view(np.uint8), np.ones((3, 3), np.uint8))[1:-1, 1:-1]
    rows, columns = np.nonzero(broad)
    cells = ((rows + block.top) // DOUBT_CELL << 32) + (columns + block.left) // DOUBT_CELL
    cells, counts = np.unique(cells, return_counts=True)
    return np.c_[cells >> 32, cells & 0xFFFFFFFF, counts]

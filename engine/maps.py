"""Objects from networks that give probability maps."""

from dataclasses import dataclass
from functools import reduce

import cv2
import numpy as np
from numpy.typing import NDArray

from ..errors import ModelError
from ..models.card import Card
from .cores import SPLIT_HALO, split_by_cores
from .grid import TileGrid, TileIndex
from .imagery import Window
from .regions import CERTAIN, Map, Regions, components, components_by_value, validity
from .tiles import Tile


@dataclass(frozen=True)
class MapDecoder:
    card: Card
    grid: TileGrid

    @property
    def halo(self) -> int:
        return SPLIT_HALO if self.card.layout == "cores" else 0

    @property
    def _planes(self) -> int:
        return len(self.card.classes) + (self.card.layout == "cores")

    def decode(self, index: TileIndex, outputs: list[np.ndarray]) -> list[Map]:
        if outputs[0].ndim != 3 or len(outputs[0]) != self._planes:
            raise ModelError("The model's outputs do not fit its card. Train or export it again.")
        weights = self.grid.weights(index)
        maps = []
        for plane in outputs[0]:
            if plane.shape != weights.shape:
                plane = cv2.resize(plane, weights.shape, interpolation=cv2.INTER_LINEAR)
            maps.append(cv2.multiply(plane, weights, scale=CERTAIN, dtype=cv2.CV_16U))
        return maps  # type: ignore[return-value]

    def _blended(self, window: Window, tiles: list[Tile]) -> list[Map]:
        maps = [np.zeros(window.shape, np.uint16) for _ in range(self._planes)]
        inside = window.intersection(self.grid.bounds)
        for tile in tiles:
            place = self.grid.window(tile.index)
            part = place.intersection(inside)
            if not part.is_empty:
                for total, plane in zip(maps, tile.prediction, strict=True):
                    target = total[part.within(window)]
                    cv2.add(target, plane[part.within(place)], dst=target)
        valid = validity(self.grid, window, tiles)
        if valid is not None:
            for total in maps:
                total *= valid
        return maps

    def regions(self, window: Window, tiles: list[Tile]) -> Regions:
        wide = window.grown(self.halo)
        maps = self._blended(wide, tiles)
        class_maps = maps[: len(self.card.classes)]
        probability: Map = reduce(cv2.add, class_maps)  # type: ignore[arg-type]
        foreground = probability > int(self.card.threshold * CERTAIN)
        inner = window.within(wide)
        classes, best = _likeliest([plane[inner] for plane in class_maps])
        if self.card.layout == "cores":
            labels = split_by_cores(foreground, maps[-1], self.card.core_share)
            probability = np.ascontiguousarray(probability[inner])
            return Regions(labels, probability, probability, maps[-1][inner], classes)
        if classes is None:
            return Regions(components(foreground), probability, probability)
        labels = components_by_value((classes + np.uint8(1)) * foreground)
        return Regions(labels, probability, best, None, classes)


def _likeliest(maps: list[Map]) -> tuple[NDArray[np.uint8] | None, Map]:
    if len(maps) == 1:
        return None, maps[0]
    classes, best = np.zeros(maps[0].shape, np.uint8), maps[0]
    for index, plane in enumerate(maps[1:], 1):
        np.copyto(classes, np.uint8(index), where=plane > best)
        best = np.maximum(best, plane)
    return classes, best

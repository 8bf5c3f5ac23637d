"""Objects from networks that give instances, matched and blended where tiles overlap."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..models.card import Card
from .detections import Detection, detect
from .grid import TileGrid, TileIndex
from .imagery import Window
from .regions import CERTAIN, Regions, components_by_value, linked_groups, validity
from .tiles import Tile

Sighting = tuple[TileIndex, Detection]


@dataclass(frozen=True)
class InstanceDecoder:
    card: Card
    grid: TileGrid
    lists_detections: bool = False

    @property
    def halo(self) -> int:
        # An instance's fate depends on every tile that overlaps its own.
        return self.grid.tile

    def decode(self, index: TileIndex, outputs: list[np.ndarray]) -> list[Detection]:
        return detect(outputs, self.grid.window(index), self.card, self.lists_detections)

    def regions(self, window: Window, tiles: list[Tile]) -> Regions:
        owners = np.zeros(window.shape, np.int32)
        probability, confidence = np.zeros((2, *window.shape), np.uint16)
        classes = np.zeros(window.shape, np.uint8)
        inside = window.intersection(self.grid.bounds)
        for number, sightings in enumerate(self._objects(tiles), 1):
            corners = np.array([detection.window for _, detection in sightings])
            around = Window(*corners[:, :2].min(axis=0), *corners[:, 2:].max(axis=0))
            part = around.intersection(inside)
            if part.is_empty:
                continue
            place = part.within(window)
            blended, score, class_index = self._blended(sightings, part)
            wins = blended > probability[place]
            np.copyto(probability[place], blended, where=wins)
            np.copyto(confidence[place], score, where=wins)
            np.copyto(classes[place], class_index, where=wins)
            owners[place][wins] = number
        valid = validity(self.grid, window, tiles)
        if valid is not None:
            probability *= valid
        owners *= probability > int(self.card.threshold * CERTAIN)
        return Regions(components_by_value(owners), probability, confidence, None, classes)

    def _blended(self, sightings: list[Sighting], window: Window) -> tuple[np.ndarray, ...]:
        """Average one object's probability and score over the tiles that saw it."""
        total, probability, score, strongest = np.zeros((4, *window.shape), np.float32)
        classes = np.zeros(window.shape, np.uint8)
        for index, detection in sightings:
            tile = self.grid.window(index)
            seen = tile.intersection(window)
            if seen.is_empty:
                continue
            place, weights = seen.within(window), self.grid.weights(index)[seen.within(tile)]
            total[place] += weights
            score[place] += weights * detection.score
            classes[place][weights > strongest[place]] = detection.class_index
            np.maximum(strongest[place], weights, out=strongest[place])
            part = detection.window.intersection(window)
            if not part.is_empty:
                probability[part.within(window)] += (
                    weights[part.within(seen)]
                    * detection.probability[part.within(detection.window)]
                )
        scale = CERTAIN / np.maximum(total, 1e-12)
        return (probability * scale).astype(np.uint16), (score * scale).astype(np.uint16), classes

    def _objects(self, tiles: list[Tile]) -> list[list[Sighting]]:
        sightings = [(tile.index, detection) for tile in tiles for detection in tile.prediction]
        at_home = [self._is_at_home(*sighting) for sighting in sightings]
        links, outdone = [], set()
        for first, second, shared in self._overlapping(tiles):
            one, other = sightings[first][1], sightings[second][1]
            both = one.window.intersection(other.window)
            common = np.count_nonzero(one.mask_in(both) & other.mask_in(both))
            either = sum(np.count_nonzero(each.mask_in(shared)) for each in (one, other)) - common
            if 2 * common > either:
                links.append((first, second))
            weaker, stronger = (first, second) if one.score < other.score else (second, first)
            if at_home[stronger] and 2 * common > np.count_nonzero(sightings[weaker][1].mask):
                outdone.add(weaker)
        groups = defaultdict(list)
        ends = np.array(links, int).reshape(-1, 2).T
        for at, group in enumerate(linked_groups(len(sightings), *ends).tolist()):
            groups[group].append(at)
        # What only one tile saw is that tile's to keep, if it lies in the tile's own cell.
        return [
            [sightings[at] for at in members]
            for members in groups.values()
            if len(members) > 1 or (at_home[members[0]] and members[0] not in outdone)
        ]

    def _is_at_home(self, index: TileIndex, detection: Detection) -> bool:
        at_home = np.count_nonzero(detection.mask_in(self.grid.cell(index)))
        return bool(2 * at_home >= np.count_nonzero(detection.mask))

    def _overlapping(self, tiles: list[Tile]) -> Iterator[tuple[int, int, Window]]:
        """Yield detections of neighbouring tiles whose windows meet, and the tiles' overlap."""
        start, found = 0, {}
        for tile in tiles:
            if tile.prediction:
                found[tile.index] = start, np.array([each.window for each in tile.prediction])
            start += len(tile.prediction)
        for (row, column), (start, windows) in found.items():
            for down, across in [(0, 1), (1, -1), (1, 0), (1, 1)]:
                neighbour = row + down, column + across
                if neighbour not in found:
                    continue
                other_start, others = found[neighbour]
                near = np.maximum(windows[:, None, :2], others[:, :2])
                far = np.minimum(windows[:, None, 2:], others[:, 2:])
                shared = self.grid.window((row, column)).intersection(self.grid.window(neighbour))
                for first, second in np.argwhere((near < far).all(axis=2)).tolist():
                    yield start + first, other_start + second, shared

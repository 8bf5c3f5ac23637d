"""Objects from networks that give instances, matched and blended where tiles overlap."""

import threading
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import shapely

from ..models.card import Card
from .detections import Detection, detect
from .grid import TileGrid, TileIndex
from .imagery import Window
from .regions import CERTAIN, Regions, components_by_value, linked_groups, validity
from .tiles import Tile

Sighting = tuple[TileIndex, Detection]
# Work on one small mask after another hands the interpreter lock over at every step, so several
# threads at it are slower than one.
_ONE_AT_A_TIME = threading.Lock()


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
        with _ONE_AT_A_TIME:
            return detect(outputs, self.grid.window(index), self.card, self.lists_detections)

    def regions(self, window: Window, tiles: list[Tile]) -> Regions:
        owners = np.zeros(window.shape, np.int32)
        probability, confidence = np.zeros((2, *window.shape), np.uint16)
        classes = np.zeros(window.shape, np.uint8)
        inside = window.intersection(self.grid.bounds)
        with _ONE_AT_A_TIME:
            for number, sightings in enumerate(self._objects(tiles), 1):
                tops, lefts, bottoms, rights = zip(
                    *(one.window for _, one in sightings), strict=True
                )
                part = Window(min(tops), min(lefts), max(bottoms), max(rights)).intersection(inside)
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
        for first, second, shared in self._overlapping(sightings):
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

    def _overlapping(self, sightings: list[Sighting]) -> Iterator[tuple[int, int, Window]]:
        """Yield detections of different tiles whose windows meet, and the tiles' overlap."""
        windows = np.array([detection.window for _, detection in sightings]).reshape(-1, 4)
        boxes = shapely.box(*windows[:, :2].T, *(windows[:, 2:] - 1).T)
        pairs = shapely.STRtree(boxes).query(boxes)
        for first, second in pairs.T[pairs[0] < pairs[1]].tolist():
            one, other = sightings[first][0], sightings[second][0]
            if one != other:
                yield first, second, self.grid.window(one).intersection(self.grid.window(other))

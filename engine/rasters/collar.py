"""Black or white surroundings that no mask declares.

A collar is a connected region of blank pixels that meets the edge of the imagery and is not small.
Blank regions are followed from cell to cell only when a window holds some, and only until the
answer is certain. That answer belongs to the whole region, so the order of reads cannot change it.
"""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from ..imagery import Imagery, Pixels, Window
from .cache import Cache, cell_window, cells_under, cropped

_CELL = 256, 256
# Glare is far more common than pure black, so a white region must be larger to be a collar.
_LEAST_SPAN = {0: 48, 255: 96}
# An enclosed region of the declared no-data value is a hole once it is too large for a shadow.
_LEAST_HOLE = 500 * 500
# JPEG disturbs a collar as far as its 16-pixel blocks reach.
_FRINGE = 16
_SQUARE = np.ones((3, 3), np.uint8)
_STEPS = (-1, 0), (0, -1), (0, 1), (1, 0)

_Piece = tuple[int, int, int]
"""The row and column of a cell, and the label of a region's part in it."""


class _Pieces(NamedTuple):
    sides: list[np.ndarray]
    """The labels along the sides that face `_STEPS`; 0 where a pixel is not blank."""
    sizes: dict[int, tuple[int, int]]
    """For each label on a side: its pixels, and those of them at the edge of the imagery."""


def _within(values: np.ndarray, colour: int, tolerance: int) -> np.ndarray:
    return values.min(axis=0) >= colour - tolerance if colour else values.max(axis=0) <= tolerance


def _sides(array: np.ndarray) -> list[np.ndarray]:
    return [array[0], array[:, 0], array[:, -1], array[-1]]


class _Regions:
    """The blank regions of one colour."""

    def __init__(self, imagery: "WithoutCollar", colour: int) -> None:
        self._source, self._notes, self._colour = imagery.source, imagery.notes, colour
        self._lossy, self._declared = imagery.lossy, imagery.declared == colour
        # Beside transparent pixels, white is glare: the file has said where its imagery ends.
        self._ends_at_mask = colour == 0 or not imagery.masked
        self._tolerance = 2 if imagery.lossy else 0
        self._verdicts: dict[_Piece, bool] = {}

    def collar(self, window: Window, pixels: Pixels) -> np.ndarray | None:
        """Return the collar in a window. It is exact except within a fringe of the border."""
        band = pixels.values[0]
        if abs(int(band.max() if self._colour else band.min()) - self._colour) > self._tolerance:
            return None
        blank, found = self._blank(pixels), None
        for cell in cells_under(window, _CELL):
            place = cell_window(*cell, _CELL, self._source.shape)
            shared = place.intersection(window)
            if not blank[shared.within(window)].any():
                continue
            (packed,) = self._notes.get(self._packed_collar, [cell])
            if packed is not None:
                found = np.zeros(window.shape, np.uint8) if found is None else found
                found[shared.within(window)] = np.unpackbits(packed, 1)[shared.within(place)]
        return None if found is None else self._with_fringe(found, pixels.values).view(bool)

    def _with_fringe(self, collar: np.ndarray, values: np.ndarray) -> np.ndarray:
        if (self._declared and not self._lossy) or collar.all():
            return collar
        # Strong ringing is brief, so a dark plant beside the collar loses no more than its rim.
        for steps, tolerance in (_FRINGE - 2, 16), (2, 56 if self._lossy else 16):
            faint = _within(values, self._colour, tolerance).view(np.uint8)
            for _ in range(steps):
                collar, before = np.minimum(cv2.dilate(collar, _SQUARE), faint), collar
                if np.array_equal(collar, before):
                    break
        return cv2.morphologyEx(collar, cv2.MORPH_CLOSE, _SQUARE) if self._lossy else collar

    def _blank(self, pixels: Pixels) -> np.ndarray:
        blank = _within(pixels.values, self._colour, self._tolerance)
        return blank if pixels.valid is None else blank & pixels.valid

    def _packed_collar(self, row: int, column: int) -> np.ndarray | None:
        pieces = self._pieces(row, column)
        chosen = [label for label in pieces.sizes if self._is_collar((row, column, label))]
        if not chosen:
            return None
        blank = self._blank(self._source.read(cell_window(row, column, _CELL, self._source.shape)))
        labels = cv2.connectedComponents(blank.view(np.uint8), connectivity=4)[1]
        return np.packbits(np.isin(labels, chosen), axis=1)

    def _pieces(self, row: int, column: int) -> _Pieces:
        return self._notes.get(self._find_pieces, [(row, column)])[0]

    def _find_pieces(self, row: int, column: int) -> _Pieces:
        place = cell_window(row, column, _CELL, self._source.shape)
        around = place.grown(1)
        present = around.intersection(Window(0, 0, *self._source.shape))
        pixels = self._source.read(present)
        blank = self._blank(cropped(pixels, present, place))
        if not any(side.any() for side in _sides(blank)):
            return _Pieces([], {})
        count, labels = cv2.connectedComponents(blank.view(np.uint8), connectivity=4)
        outside = np.ones(around.shape, np.uint8)
        valid = pixels.valid if self._ends_at_mask else None
        outside[present.within(around)] = 0 if valid is None else ~valid
        at_edge = cv2.dilate(outside, _SQUARE)[1:-1, 1:-1].view(bool)
        areas, contacts = (np.bincount(labels[mask], minlength=count) for mask in (blank, at_edge))
        sides = [side.astype(np.uint16) for side in _sides(labels)]
        on_sides = set(np.concatenate(sides).tolist()) - {0}
        return _Pieces(sides, {n: (int(areas[n]), int(contacts[n])) for n in on_sides})

    def _is_collar(self, start: _Piece) -> bool:
        seen, queue = {start}, [(0, start)]
        area = contact = 0
        span, verdict = _LEAST_SPAN[self._colour], False
        while queue:
            piece = heapq.heappop(queue)[1]
            if piece in self._verdicts:
                verdict = self._verdicts[piece]
                break
            more_area, more_contact = self._pieces(*piece[:2]).sizes[piece[2]]
            area, contact = area + more_area, contact + more_contact
            is_hole = self._declared and area >= _LEAST_HOLE
            if contact >= span or (contact and area >= span * span) or is_hole:
                verdict = True
                break
            for neighbour in set(self._neighbours(piece)) - seen:
                seen.add(neighbour)
                heapq.heappush(queue, (self._distance_to_answer(neighbour), neighbour))
        # Specks are many and quickly followed again, so they are not remembered.
        if verdict or len(seen) > 4:
            self._verdicts.update(dict.fromkeys(seen, verdict))
        return verdict

    def _distance_to_answer(self, piece: _Piece) -> int:
        place = cell_window(*piece[:2], _CELL, self._source.shape)
        height, width = self._source.shape
        to_edge = min(place.top, place.left, height - place.bottom, width - place.right)
        return -1 if piece in self._verdicts else to_edge

    def _neighbours(self, piece: _Piece) -> Iterator[_Piece]:
        height, width = self._source.shape
        for index, side in enumerate(self._pieces(*piece[:2]).sides):
            row, column = piece[0] + _STEPS[index][0], piece[1] + _STEPS[index][1]
            touching = side == piece[2]
            exists = 0 <= row * _CELL[0] < height and 0 <= column * _CELL[1] < width
            if exists and touching.any() and (facing := self._pieces(row, column).sides):
                labels = set(facing[-1 - index][touching].tolist()) - {0}
                yield from ((row, column, label) for label in labels)


@dataclass(eq=False)
class WithoutCollar:
    source: Imagery
    notes: Cache
    """Holds a few kilobytes for each cell that has blank pixels."""
    lossy: bool
    masked: bool
    """The file has an alpha or mask band."""
    declared: int | None
    """0 or 255, if that is the file's no-data value."""

    def __post_init__(self) -> None:
        self.shape = self.source.shape
        self._regions = [_Regions(self, colour) for colour in _LEAST_SPAN]

    def read(self, window: Window) -> Pixels:
        around = window.grown(_FRINGE + 2).intersection(Window(0, 0, *self.shape))
        pixels = self.source.read(around)
        valid = pixels.valid
        for regions in self._regions:
            if (collar := regions.collar(around, pixels)) is not None:
                valid = ~collar if valid is None else valid & ~collar
        return cropped(Pixels(pixels.values, valid), around, window)

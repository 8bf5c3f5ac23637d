"""The ground that had imagery, joined from the blocks by cracks as objects are."""

import numpy as np
import shapely

from ..errors import InputError
from .blocks import BlockResult
from .imagery import Window
from .outlines import cycles, successors_of
from .pieces import CONTINUES, FEWEST_CRACKS_TO_JOIN, MOST_CRACKS, OUTWARD, Pieces, find_keys
from .regions import components
from .vectors import valid_polygons

# Where two pixels meet only at a corner, each gives way by this much, so that rings stay valid.
_GAP = 0.001


class Footprint:
    def __init__(self, width: int) -> None:
        # The spare column keeps the end of a row from being next to the start of another.
        self._width = width + 1
        self._parts: list[Pieces] = []
        self._old_cracks = self._new_cracks = 0

    def add(self, result: BlockResult) -> None:
        block, valid = result.block, result.valid
        if valid is not None and not valid.any():
            return
        rows, columns, sides, owners = _border(block) if valid is None else _cracks(valid)
        keys = 4 * ((rows + block.top) * self._width + columns + block.left) + sides
        reach, seams = np.full(len(keys), 0.5, "f4"), np.full(len(keys), CONTINUES, "i1")
        unused = np.zeros((owners.max() + 1, 2), np.uint16)
        self._parts.append(Pieces(keys, owners, reach, seams, unused.astype(float), unused))
        self._new_cracks += len(keys)
        if self._new_cracks > max(self._old_cracks, FEWEST_CRACKS_TO_JOIN):
            self._join()

    def _join(self) -> None:
        self._parts = [Pieces.joined(self._parts, self._width)]
        self._old_cracks, self._new_cracks = len(self._parts[0].keys), 0
        if self._old_cracks > MOST_CRACKS:
            raise InputError(
                "The imagery is riddled with transparent or no-data pixels: the outline of the "
                f"rest is over {MOST_CRACKS:,} pixels long, the limit. Check its no-data value "
                "and alpha band, or survey it in parts (--extent)."
            )

    def within(self, area: shapely.Geometry | None) -> shapely.Geometry:
        """Return the footprint in working pixels."""
        if not self._parts:
            return shapely.Polygon()
        self._join()
        whole = shapely.multipolygons(_polygons(self._parts[0], self._width))
        return whole if area is None else valid_polygons(np.array([whole & area]))[0]


def _border(block: Window) -> np.ndarray:
    """Return the row, column, side and owner of the cracks around a whole block."""
    down, across = (np.arange(length) for length in block.shape)
    edges: list[tuple] = [(0, across), (down, across[-1]), (down[-1], across), (down, 0)]
    return np.hstack([np.broadcast_arrays(*edge, side, 0) for side, edge in enumerate(edges)])


def _cracks(valid: np.ndarray) -> np.ndarray:
    labels, around = components(np.ascontiguousarray(valid)), np.pad(valid, 1)
    found = []
    for side, step in enumerate(OUTWARD):
        rows, columns = np.nonzero(valid & ~np.roll(around, -step, (0, 1))[1:-1, 1:-1])
        found.append(np.broadcast_arrays(rows, columns, side, labels[rows, columns] - 1))
    return np.hstack(found)


def _polygons(pieces: Pieces, width: int) -> np.ndarray:
    """Outline whole pixels, with a vertex only where the outline turns."""
    keys = pieces.keys
    successors = successors_of(keys, width)
    leaders, remaining = cycles(successors)
    turns = np.flatnonzero(keys[successors] % 4 != keys % 4)
    turns = turns[np.lexsort((remaining[turns], leaders[turns], pieces.owners[turns]))]
    pixels, sides = np.divmod(keys[turns], 4)
    diagonals = (OUTWARD + np.roll(OUTWARD, -1, axis=0))[sides]
    _, is_pinched = find_keys(keys, 4 * (pixels + diagonals @ (width, 1)) + (sides ^ 2))
    corners = np.c_[np.divmod(pixels, width)] + 0.5 + diagonals * (0.5 - _GAP * is_pinched[:, None])
    starts_ring = np.diff(leaders[turns], prepend=-1) != 0
    rings = shapely.linearrings(corners[:, ::-1], indices=np.cumsum(starts_ring) - 1)
    return shapely.polygons(rings, indices=pieces.owners[turns[starts_ring]])

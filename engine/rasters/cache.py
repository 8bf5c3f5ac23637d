"""Imagery that is decoded once, in fixed chunks, whichever threads ask for it."""

import itertools
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future
from contextlib import nullcontext
from typing import Any

import numpy as np

from ..imagery import Imagery, Pixels, Window

_MOST_BYTES = 2 << 30
# Even if a file's blocks are huge, the four that a tile can span must stay.
_FEWEST_KEPT = 4
# The engine works along a band of two tiles, and starts the next before the last tile is done.
_WINDOW_HEIGHTS_KEPT = 3
_BYTES_PER_PIXEL = 4


def _bytes_of(pixels: Pixels) -> int:
    return pixels.values.nbytes + (0 if pixels.valid is None else pixels.valid.nbytes)


class Cache:
    """Keeps what was used last, up to a budget. No two threads work on the same key."""

    def __init__(self, budget: int, weigh: Callable[[Any], int] = _bytes_of) -> None:
        self.budget = budget
        self._weigh = weigh
        self._used = 0
        self._ready: OrderedDict[Hashable, Future] = OrderedDict()
        self._pending: dict[Hashable, Future] = {}
        self._lock = threading.Lock()

    def get(self, load: Callable[..., Any], keys: Sequence[tuple]) -> list[Any]:
        """Return `load(*key)` for each key."""
        # Waiting comes last, so that threads which want the same keys share the work.
        futures = [self._claim(load, key) for key in keys]
        return [future.result() for future in futures]

    def _claim(self, load: Callable[..., Any], arguments: tuple) -> Future:
        key = load, arguments
        with self._lock:
            if key in self._ready:
                self._ready.move_to_end(key)
                return self._ready[key]
            if key in self._pending:
                return self._pending[key]
            future = self._pending[key] = Future()
        try:
            future.set_result(load(*arguments))
        except BaseException as error:
            future.set_exception(error)
            raise
        with self._lock:
            self._ready[key] = self._pending.pop(key)
            self._used += self._weigh(future.result())
            while self._used > self.budget and len(self._ready) > _FEWEST_KEPT:
                self._used -= self._weigh(self._ready.popitem(last=False)[1].result())
        return future


def cells_under(window: Window, size: tuple[int, int]) -> list[tuple[int, int]]:
    """Return the row and column of each cell of a grid that the window touches."""
    rows = range(window.top // size[0], (window.bottom - 1) // size[0] + 1)
    columns = range(window.left // size[1], (window.right - 1) // size[1] + 1)
    return list(itertools.product(rows, columns))


def cell_window(row: int, column: int, size: tuple[int, int], shape: tuple[int, int]) -> Window:
    top, left = row * size[0], column * size[1]
    return Window(top, left, min(top + size[0], shape[0]), min(left + size[1], shape[1]))


def cropped(pixels: Pixels, outer: Window, inner: Window) -> Pixels:
    rows, columns = inner.within(outer)
    valid = None if pixels.valid is None else pixels.valid[rows, columns]
    return Pixels(pixels.values[:, rows, columns], None if valid is None or valid.all() else valid)


def assembled(window: Window, parts: Sequence[tuple[Window, Pixels]]) -> Pixels:
    """Copy a window out of parts that cover it between them."""
    values = np.empty((len(parts[0][1].values), *window.shape), np.uint8)
    valid = None
    for place, pixels in parts:
        shared = place.intersection(window)
        part, target = cropped(pixels, place, shared), shared.within(window)
        values[:, *target] = part.values
        if part.valid is not None:
            valid = np.ones(window.shape, bool) if valid is None else valid
            valid[target] = part.valid
    return Pixels(values, valid)


class Chunked:
    """Reads its source only in whole chunks. `in_order` is for one that cannot skip or go back."""

    def __init__(
        self, source: Imagery, chunk: tuple[int, int], cache: Cache, in_order: bool = False
    ) -> None:
        self.shape = source.shape
        self._source, self._chunk, self._cache, self._in_order = source, chunk, cache, in_order
        self._turn = threading.Lock() if in_order else nullcontext()
        self._next_row = 0

    def read(self, window: Window) -> Pixels:
        cells = cells_under(window, self._chunk)
        with self._turn:
            if self._in_order:
                for row in range(self._next_row, cells[0][0]):
                    self._cache.get(self._load, [(row, 0)])
            parts = self._cache.get(self._load, cells)
        places = (cell_window(*cell, self._chunk, self.shape) for cell in cells)
        return assembled(window, list(zip(places, parts, strict=True)))

    def _load(self, row: int, column: int) -> Pixels:
        self._next_row = row + 1
        return self._source.read(cell_window(row, column, self._chunk, self.shape))


class Striped:
    """Imagery decoded in whole rows, whose cache must hold the band of rows being worked on."""

    def __init__(self, source: Imagery, cache: Cache) -> None:
        self.shape = source.shape
        self._source, self._cache = source, cache

    def read(self, window: Window) -> Pixels:
        needed = _WINDOW_HEIGHTS_KEPT * window.shape[0] * self.shape[1] * _BYTES_PER_PIXEL
        self._cache.budget = max(self._cache.budget, min(needed, _MOST_BYTES))
        return self._source.read(window)

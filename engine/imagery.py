"""Imagery as the engine sees it: 8-bit windows with their mask, on a grid of pixels."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray


class Window(NamedTuple):
    """A rectangle of pixels; `bottom` and `right` lie just outside it."""

    top: int
    left: int
    bottom: int
    right: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    @property
    def is_empty(self) -> bool:
        return self.bottom <= self.top or self.right <= self.left

    def grown(self, margin: int) -> "Window":
        top, left, bottom, right = self
        return Window(top - margin, left - margin, bottom + margin, right + margin)

    def intersection(self, other: "Window") -> "Window":
        return Window(
            max(self.top, other.top),
            max(self.left, other.left),
            min(self.bottom, other.bottom),
            min(self.right, other.right),
        )

    def within(self, outer: "Window") -> tuple[slice, slice]:
        """Return the slices that cut this window out of an array which covers `outer`."""
        return (
            slice(self.top - outer.top, self.bottom - outer.top),
            slice(self.left - outer.left, self.right - outer.left),
        )


class Pixels(NamedTuple):
    values: NDArray[np.uint8]
    """Bands, rows, columns."""
    valid: NDArray[np.bool_] | None
    """Where there is imagery; None means everywhere."""


class Imagery(Protocol):
    """`read` is called from several threads, and a pixel's value never depends on the window."""

    @property
    def shape(self) -> tuple[int, int]: ...

    def read(self, window: Window) -> Pixels:
        """Read a window that lies inside the image."""


@dataclass(frozen=True)
class ArrayImagery:
    """Imagery that is already in memory."""

    values: NDArray[np.uint8]
    valid: NDArray[np.bool_] | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[1], self.values.shape[2]

    def read(self, window: Window) -> Pixels:
        rows, columns = window.within(Window(0, 0, *self.shape))
        valid = None if self.valid is None else self.valid[rows, columns]
        return Pixels(self.values[:, rows, columns], valid)

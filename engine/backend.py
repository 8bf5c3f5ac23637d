"""What the engine asks of whatever runs a network."""

import os
from typing import Protocol

import numpy as np
from numpy.typing import NDArray


class Backend(Protocol):
    """`run` is called from several threads at once."""

    @property
    def batch(self) -> int:
        """The most tiles that `run` takes."""

    def run(self, tiles: NDArray[np.uint8]) -> list[np.ndarray]:
        """Turn [N, bands, H, W] into the arrays of the card's layout."""


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def padded(tiles: NDArray[np.uint8], batch: int) -> NDArray[np.uint8]:
    """Fill a short batch, since a GPU prepares itself anew for every shape."""
    if len(tiles) == batch:
        return tiles
    return np.concatenate([tiles, np.zeros((batch - len(tiles), *tiles.shape[1:]), np.uint8)])

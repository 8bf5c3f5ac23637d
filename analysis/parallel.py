"""Geometry on all cores. GEOS works without the interpreter lock, so threads will do."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ..engine.backend import usable_cores

_ROWS_PER_TASK = 500


def by_rows(function: Callable[..., np.ndarray], *arrays: np.ndarray) -> np.ndarray:
    """Return `function(*arrays)`. It must not use a prepared geometry, which one thread owns."""
    starts = range(0, len(arrays[0]), _ROWS_PER_TASK)
    if len(starts) < 2:
        return function(*arrays)

    def task(start: int) -> np.ndarray:
        return function(*(array[start : start + _ROWS_PER_TASK] for array in arrays))

    with ThreadPoolExecutor(usable_cores()) as pool:
        return np.concatenate(list(pool.map(task, starts)))

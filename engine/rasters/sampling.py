"""A few pixels from all over a raster, for decisions that hold for the whole of it."""

from collections.abc import Sequence

import numpy as np

from ..imagery import Window
from .files import RasterFile

_PATCH = 4, 128
_WHOLE_PIXELS = 1 << 20
_KEPT_PIXELS = 100_000
_ENOUGH_PIXELS = 1000


def sample(file: RasterFile, bands: Sequence[int]) -> np.ndarray:
    """Return bands × pixels. The grid is made finer if it meets little but flat background."""
    for across in (12, 48):
        patches = (file.read(bands, window) for window in _patches(file.shape, across))
        pixels = np.concatenate([patch.reshape(len(bands), -1) for patch in patches], axis=1)
        varied = np.count_nonzero(np.abs(np.diff(pixels[0].astype(float))) > 0)
        if varied >= _ENOUGH_PIXELS or np.prod(file.shape) <= _WHOLE_PIXELS:
            break
    step = max(1, pixels.shape[1] // _KEPT_PIXELS) if varied > _KEPT_PIXELS else 1
    return pixels[:, ::step].copy()


def _patches(shape: tuple[int, int], across: int) -> list[Window]:
    whole = Window(0, 0, *shape)
    if shape[0] * shape[1] <= _WHOLE_PIXELS:
        return [whole]
    tops, lefts = (np.unique(((np.arange(across) + 0.5) * n / across).astype(int)) for n in shape)
    return [
        Window(top, left, top + _PATCH[0], left + _PATCH[1]).intersection(whole)
        for top in tops.tolist()
        for left in lefts.tolist()
    ]

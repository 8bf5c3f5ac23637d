"""The values that count as black and white in imagery that is not 8-bit."""

import math

import cv2
import numpy as np

Range = tuple[float, float]

# What 255 becomes when an 8-bit picture is saved with more bits, coarsest steps first.
_COPY_WHITES = 65535, 65280, 32767, 16383, 16320, 10000, 4095, 4080, 1023, 1020, 255, 1
_USUAL_WHITES = 1, 255, 4095, 65535


def find_range(pixels: np.ndarray, preferred: Range | None) -> Range:
    """Choose the range for a sample of valid pixels. `preferred` is taken if it fits."""
    grey = (pixels == pixels[0]).all(axis=0)
    blank = grey & ((pixels[0] == 0) | (pixels[0] == pixels.max(initial=0)))
    values = (pixels if blank.all() else pixels[:, ~blank]).astype(float).ravel()
    if not np.any(values > 0):
        return preferred or (0, 1 if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max)
    if white := _white_of_copy(values):
        return 0, white
    bright = float(np.percentile(values[values > 0], 99.5))
    if preferred and 0.25 <= (bright - preferred[0]) / (preferred[1] - preferred[0]) <= 1.25:
        return preferred
    for white in _USUAL_WHITES:
        if 0.5 <= bright / white <= 1.02:
            return 0, white
    # In steps, so that another sample of the same ground seldom gives another picture.
    return 0, 2 ** (math.ceil(4 * math.log2(bright * 1.1)) / 4)


def _white_of_copy(values: np.ndarray) -> float | None:
    """Recognise a copy of an 8-bit picture, however dark, by its 256 evenly spaced levels."""
    levels = np.unique(values)
    whole = bool(np.all(levels == np.round(levels)))
    for white in _COPY_WHITES:
        step = white / 255
        slack = 0.99 if whole and white > 255 else step / 100
        fits = levels[-1] <= white and np.abs(levels - np.round(levels / step) * step).max() < slack
        if fits and levels[-1] >= 8 * step:
            return white
    return None


def is_end_of_scale(value: float, value_range: Range) -> bool:
    """Whether a value is the black or white of an ordinary picture, which ground can have too."""
    low, high = value_range
    return low == 0 and high in _COPY_WHITES and (value == 0 or abs(value - high) < high / 255)


def to_8_bit(values: np.ndarray, value_range: Range) -> np.ndarray:
    low, high = value_range
    gain = 255 / (high - low)
    flat = values.reshape(-1, values.shape[-1])
    if flat.dtype != np.uint16:
        flat = np.clip(flat, np.float32(low), np.float32(high)).astype(np.float32, copy=False)
    return cv2.addWeighted(flat, gain, flat, 0, -low * gain, dtype=cv2.CV_8U).reshape(values.shape)

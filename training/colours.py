"""Random changes of colour, sharpness and noise."""

from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from .recipe import Augmentation

_TO_LUMA_CHROMA = np.array([[0.299, 0.587, 0.114], [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]])
_FROM_LUMA_CHROMA = np.linalg.inv(_TO_LUMA_CHROMA)


@cache
def _noise(side: int) -> NDArray[np.float32]:
    return np.random.default_rng(0).standard_normal((2 * side, 2 * side, 3), np.float32)


def recoloured(picture: np.ndarray, strength: Augmentation, rng: np.random.Generator) -> np.ndarray:
    """Change a square RGB picture as another camera, light or day might."""
    hue, saturation, value, contrast = rng.uniform(-1, 1, 4) * (
        2 * np.pi * strength.hue,
        strength.saturation,
        strength.value,
        strength.contrast,
    )
    cos, sin = (1 + saturation) * np.cos(hue), (1 + saturation) * np.sin(hue)
    turn = np.array([[1, 0, 0], [0, cos, -sin], [0, sin, cos]])
    balance = (1 + value) * (1 + strength.hue * rng.uniform(-2, 2, (3, 1)))
    mixing = balance * (_FROM_LUMA_CHROMA @ turn @ _TO_LUMA_CHROMA)
    offset = -contrast * mixing @ cv2.mean(picture)[:3]
    picture = cv2.transform(picture, np.c_[(1 + contrast) * mixing, offset])
    if rng.random() < strength.blur_chance:
        soft = cv2.GaussianBlur(picture, (5, 5), rng.uniform(0.5, 1.2))
        # Half the time the other way, since drone imagery is often sharper than the labelled one.
        amount = 1 if rng.random() < 0.5 else -rng.uniform(0.5, 1.5)
        picture = cv2.addWeighted(soft, amount, picture, 1 - amount, 0)
    if strength.noise:
        side = len(picture)
        top, left = rng.integers(side, size=2)
        noise = _noise(side)[top : top + side, left : left + side]
        deviation = 255 * strength.noise * rng.random()
        picture = cv2.addWeighted(picture, 1, noise, deviation, 0, dtype=cv2.CV_8U)
    return picture

"""Random, augmented crops of the labelled patches."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from .colours import recoloured
from .patch import Patch
from .recipe import Augmentation
from .targets import SPOT_SPACING, UNKNOWN, Painted, paint

_MOST_PASTED = 3
_NUMBERS_PER_SOURCE = 1 << 24


class Crop(NamedTuple):
    picture: np.ndarray
    classes: np.ndarray
    instances: np.ndarray
    cores: np.ndarray


class Cropper:
    def __init__(self, patches: Sequence[Patch], side: int) -> None:
        self._side = side
        self._painted = [paint(patch) for patch in patches]
        self._objects = [
            (painted, at) for painted in self._painted for at in range(len(painted.centres))
        ]
        self._spots_before = np.cumsum([len(painted.spots) for painted in self._painted])
        # Weeds, rocks and markers cover little ground but cause most false alarms.
        colours = np.concatenate([_spot_colours(painted) for painted in self._painted])
        self._rarity_before = np.cumsum(np.bincount(colours)[colours] ** -0.75)
        classes = np.array([painted.classes[at + 1] for painted, at in self._objects], int)
        # A rare class is shown more often, though not as often as a common one.
        self._weight_before = np.cumsum(np.bincount(classes)[classes] ** -0.5)

    @property
    def crops_per_epoch(self) -> int:
        """As many as would cover the labelled ground once."""
        return max(1, round(self._spots_before[-1] * SPOT_SPACING**2 / self._side**2))

    def draw(self, strength: Augmentation, rng: np.random.Generator) -> Crop:
        crop = self._single(strength, rng)
        if rng.random() < strength.mosaic_chance:
            row, column = rng.integers(self._side // 4, self._side * 3 // 4, 2)
            quarters = [np.s_[:row, column:], np.s_[row:, :column], np.s_[row:, column:]]
            for source, quarter in enumerate(quarters, 1):
                other = self._single(strength, rng)
                other.instances[other.instances > 0] += source * _NUMBERS_PER_SOURCE
                for plane, part in zip(crop, other, strict=True):
                    plane[quarter] = part[quarter]
        if rng.random() < strength.paste_chance:
            for source in range(rng.integers(_MOST_PASTED) + 1):
                self._paste(crop, (4 + source) * _NUMBERS_PER_SOURCE, strength, rng)
        inside = crop.instances > 0
        crop.instances[inside] = np.unique(crop.instances[inside], return_inverse=True)[1] + 1
        return crop._replace(picture=recoloured(crop.picture, strength, rng))

    def _any_object(self, rng: np.random.Generator) -> tuple[Painted, int]:
        drawn = rng.random() * self._weight_before[-1]
        return self._objects[np.searchsorted(self._weight_before, drawn)]

    def _single(self, strength: Augmentation, rng: np.random.Generator) -> Crop:
        axes = _random_axes(strength, rng)
        if rng.random() < strength.object_chance:
            painted, at = self._any_object(rng)
            centre = painted.centres[at] + axes @ rng.uniform(-0.42, 0.42, 2) * self._side
        else:
            spot = rng.integers(self._spots_before[-1])
            if rng.random() < strength.rare_chance:
                spot = np.searchsorted(self._rarity_before, rng.random() * self._rarity_before[-1])
            number = np.searchsorted(self._spots_before, spot, "right")
            painted = self._painted[number]
            centre = painted.spots[spot - self._spots_before[number]]
            centre = centre + axes @ rng.uniform(-0.3, 0.3, 2) * self._side
        # Keep most of the crop on the patch.
        size = np.array(painted.numbers.shape[::-1])
        margin = np.minimum(0.35 * self._side * np.linalg.norm(axes, axis=1), size / 2)
        return _warped(painted, np.clip(centre, margin, size - margin), axes, self._side)

    def _paste(
        self, crop: Crop, number: int, strength: Augmentation, rng: np.random.Generator
    ) -> None:
        painted, at = self._any_object(rng)
        axes = _random_axes(strength, rng)
        centre, radius = painted.centres[at], painted.radii[at]
        side = 2 * int(radius / np.linalg.norm(axes, axis=0).min()) + 6
        is_whole = (radius / 2 < centre) & (
            centre < np.array(painted.numbers.shape[::-1]) - radius / 2
        )
        if side >= self._side or not is_whole.all():
            return
        donor = _warped(painted, centre, axes, side)
        top, left = rng.integers(self._side - side, size=2)
        target = Crop(*(plane[top : top + side, left : left + side] for plane in crop))
        mask = donor.instances == at + 1
        # It may touch other objects, but hide none of their middles.
        if not mask.any() or (target.cores[mask] > 64).any() or (target.classes[mask] < 0).any():
            return
        share = cv2.blur(mask.astype(np.float32), (3, 3))
        target.picture[:] = cv2.blendLinear(donor.picture, target.picture, share, 1 - share)
        target.classes[mask], target.cores[mask] = donor.classes[mask], donor.cores[mask]
        target.instances[mask] = number


def _spot_colours(painted: Painted) -> NDArray[np.intp]:
    """Sort the spots into a few hundred colours, more finely by hue than by brightness."""
    columns, rows = painted.spots.astype(int).T
    lab = cv2.cvtColor(cv2.blur(painted.picture, (3, 3)), cv2.COLOR_RGB2LAB)[rows, columns]
    return np.ravel_multi_index(tuple((lab // (64, 8, 8)).T), (4, 32, 32))


def _random_axes(strength: Augmentation, rng: np.random.Generator) -> NDArray[np.float64]:
    """Return the steps in the patch, as columns, for one step right and one down in the crop."""
    angle = np.radians(rng.uniform(-1, 1) * strength.rotation_degrees)
    angle *= rng.random() < strength.rotation_chance
    zoom = np.exp(rng.uniform(*np.log(strength.scale))) * (
        1 + strength.aspect * rng.uniform(-1, 1, 2)
    )
    if strength.flip and rng.random() < 0.5:
        zoom[0] *= -1
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) / zoom


def _warped(painted: Painted, centre: np.ndarray, axes: np.ndarray, side: int) -> Crop:
    to_patch = np.c_[axes, centre - 0.5 - axes @ np.full(2, (side - 1) / 2)]

    def warp(plane: np.ndarray, interpolation: int, border: int, value: int = 0) -> np.ndarray:
        flags = interpolation | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(plane, to_patch, (side, side), None, flags, border, value)

    numbers = warp(painted.numbers, cv2.INTER_NEAREST, cv2.BORDER_CONSTANT, UNKNOWN).astype("i4")
    classes = np.append(painted.classes, UNKNOWN).astype(np.int16)[numbers]
    return Crop(
        warp(painted.picture, cv2.INTER_LINEAR, cv2.BORDER_REFLECT),
        classes,
        np.maximum(numbers, 0),
        warp(painted.cores, cv2.INTER_NEAREST, cv2.BORDER_CONSTANT),
    )

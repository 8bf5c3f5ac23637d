"""Crops as an endless stream of tensors."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import IterableDataset, get_worker_info

from .crops import Crop, Cropper
from .networks.base import Batch
from .recipe import Augmentation, Recipe

PLAIN = Augmentation(
    scale=(1, 1),
    aspect=0,
    rotation_chance=0,
    flip=False,
    hue=0,
    saturation=0,
    value=0,
    contrast=0,
    blur_chance=0,
    noise=0,
)


def stacked(crops: Sequence[Crop]) -> list[Tensor]:
    """Still in small types, to be widened by `widened` on the device."""
    return [torch.from_numpy(np.stack(planes)) for planes in zip(*crops, strict=True)]


def widened(tensors: Sequence[Tensor]) -> Batch:
    pictures, classes, instances, cores = tensors
    return Batch(pictures.permute(0, 3, 1, 2) / 255, classes.long(), instances.long(), cores / 255)


class CropStream(IterableDataset):
    def __init__(self, cropper: Cropper, recipe: Recipe, seed: int) -> None:
        self._cropper, self._recipe, self._seed = cropper, recipe, seed
        self.progress = torch.zeros(1).share_memory_()
        """Set by the loop, and seen by the loader's processes."""
        self.rank = 0
        # Here, because in a forked loader it would wait for threads that the fork left behind.
        cv2.setNumThreads(1)

    def __iter__(self) -> Iterator[list[Tensor]]:
        worker, recipe = get_worker_info(), self._recipe
        # With the progress in the seed, a resumed run does not repeat its first crops.
        resumed_at = int(1e6 * self.progress.item())
        rng = np.random.default_rng([self._seed, self.rank, worker.id if worker else 0, resumed_at])
        without_mosaic = replace(recipe.augmentation, mosaic_chance=0)
        while True:
            progress = self.progress.item()
            size = (progress < recipe.frozen_share and recipe.frozen_batch) or recipe.batch
            strength = recipe.augmentation if progress < recipe.mosaic_until else without_mosaic
            yield stacked([self._cropper.draw(strength, rng) for _ in range(size)])

"""The card of a newly trained network, and the tiles that its export is checked on."""

import numpy as np
import shapely
from numpy.typing import NDArray

from ..models.card import Card
from .batches import PLAIN
from .crops import Cropper
from .networks.base import Network
from .patch import Dataset, Patch
from .recipe import Recipe

_USUAL_SCORE = {"classes": 0.5, "cores": 0.4, "instances": 0.3}


def _touching(patch: Patch) -> int:
    one, other = shapely.STRtree(patch.outlines).query(patch.outlines, "dwithin", 1)
    return len(set(one[one != other]))


def _overlap(areas: np.ndarray) -> int:
    """Nearly every object fits in it, and every tile meets the network's strides alike."""
    across = 2 * np.sqrt(np.percentile(areas, 90) / np.pi)
    return int(np.clip(16 * np.ceil(across / 16), 32, 64))


def first_card(name: str, network: Network, dataset: Dataset, recipe: Recipe) -> Card:
    """Return the card with usual thresholds, which validation then adjusts."""
    tile = network.tile or recipe.crop
    areas = np.concatenate([shapely.area(patch.outlines) for patch in dataset.training])
    touch = sum(map(_touching, dataset.training)) > 0.08 * len(areas)
    return Card(
        network=name,
        layout=network.layout,
        classes=dataset.classes,
        value_range=dataset.value_range,
        resolution_m=dataset.resolution_m,
        pixel_step=dataset.pixel_step,
        tile=tile,
        overlap=tile // 4 if network.layout == "instances" else min(tile // 8, _overlap(areas)),
        min_score=_USUAL_SCORE[network.layout],
        # Far below the smallest labels, so that only specks go.
        min_pixels=int(np.clip(np.percentile(areas, 5) / 8, 3, 24)),
        # Where the labels never touch, a split would nearly always be wrong.
        core_share=0.5 if touch else 0.2,
        trained_on={
            "training_objects": len(areas),
            "validation_objects": sum(len(patch.outlines) for patch in dataset.validation),
            "split": dataset.split,
        },
    )


def sample_tiles(dataset: Dataset, tile: int) -> NDArray[np.uint8]:
    cropper, rng = Cropper(dataset.validation, tile), np.random.default_rng(0)
    pictures = [cropper.draw(PLAIN, rng).picture for _ in range(2)]
    return np.ascontiguousarray(np.stack(pictures).transpose(0, 3, 1, 2))

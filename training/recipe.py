"""How a network is trained: optimiser, schedule, freezing and augmentation."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Augmentation:
    scale: tuple[float, float] = (0.75, 1.33)
    aspect: float = 0.1
    """Width and height are each stretched by up to this share."""
    rotation_degrees: float = 180
    rotation_chance: float = 1
    flip: bool = True
    hue: float = 0.02
    saturation: float = 0.3
    value: float = 0.3
    contrast: float = 0.2
    blur_chance: float = 0.1
    noise: float = 0.02
    mosaic_chance: float = 0
    """Chance that a crop is made of four."""
    paste_chance: float = 0
    """Chance that objects from elsewhere are pasted into a crop."""
    object_chance: float = 0.7
    """Chance that a crop is placed on an object rather than anywhere."""
    rare_chance: float = 0
    """Chance that a crop placed anywhere prefers ground of a rare colour."""


@dataclass(frozen=True, kw_only=True)
class Recipe:
    crop: int
    batch: int
    learning_rate: float
    optimiser: Literal["adam", "adamw", "sgd"] = "adamw"
    weight_decay: float = 1e-4
    schedule: Literal["cosine", "warm-cosine", "linear"] = "warm-cosine"
    final_rate: float = 0.01
    """The last learning rate as a share of the highest."""
    encoder_rate: float = 1
    """The encoder's learning rate as a share of the rest's."""
    epochs: int | None = None
    frozen_share: float = 0
    """The encoder is frozen for this share of the run."""
    frozen_batch: int | None = None
    trains_early_layers: bool = True
    """They see the most pixels and have the least to learn, so a CPU's time is better spent."""
    mosaic_until: float = 1
    accumulate: int = 1
    clip_norm: float | None = 10
    average_decay: float | None = None
    """Export a moving average of the weights with this decay."""
    pretrained: bool = True
    mixed_precision: bool = True
    loss: str = "ce+dice"
    augmentation: Augmentation = Augmentation()

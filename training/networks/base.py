"""The contract between a network and the training system."""

import copy
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from ...models.card import Layout
from ..recipe import Recipe
from .folding import fold_parts

IGNORED = -1


class Batch(NamedTuple):
    images: Tensor
    """[N, 3, H, W] from 0 to 1."""
    classes: Tensor
    """[N, H, W] int64: 0 for background, 1 to K for objects, `IGNORED` where nothing is known."""
    instances: Tensor
    """[N, H, W] int64: 0 for background; each crop's objects are numbered from 1 with no gaps."""
    cores: Tensor
    """[N, H, W]: 0 at each outline, rising to 1 in the object's middle."""


class Network(nn.Module, ABC):
    """Built as `Network(classes, **switches)`, where `classes` does not count the background.

    Switches are annotated keyword arguments with defaults.
    """

    layout: ClassVar[Layout]
    recipes: ClassVar[dict[str, Recipe]]
    """At least "default"; published networks also have "paper"."""
    side_multiple: ClassVar[int]
    tile: ClassVar[int | None] = None
    """The engine's tile. None, for a network with tile-wide statistics, means the training crop."""
    object_pixels: ClassVar[float] = 24
    """The working resolution is chosen so that a typical object is this many pixels across."""

    starter: ClassVar[str | None] = None
    """The bundled model that training starts from."""

    encoder: nn.Module
    """What a recipe freezes."""

    @abstractmethod
    def loss(self, outputs: Any, batch: Batch, recipe: Recipe) -> Tensor:
        """Score what `forward(batch.images)` returned."""

    @abstractmethod
    def predictions(self, outputs: Any) -> tuple[Tensor, ...]:
        """Turn what `forward` returned into the tensors that `layout` promises the engine."""

    def folded(self, tile: int) -> nn.Module:
        """Return a faster copy in eval mode, whose `forward` gives `predictions` for such tiles."""
        twin = copy.deepcopy(self).eval().requires_grad_(False)
        fold_parts(twin, tile)
        return Predictor(twin).eval().requires_grad_(False)

    def load_pretrained(self, folder: Path | None) -> bool:
        """Load published encoder weights, from `folder` if given. Return whether any fit."""
        return False

    def early_layers(self) -> list[nn.Module]:
        """Return the first layers, which a recipe may leave as they were pretrained."""
        return []

    def explained_layer(self) -> nn.Module:
        """Return the layer whose maps Grad-CAM weighs."""
        return [layer for layer in self.modules() if isinstance(layer, nn.Conv2d)][-2]

    def evidence(self, outputs: Any, classes: int) -> Tensor:
        """Return the logits that Grad-CAM explains, as [N, 1 + classes, ...], background first."""
        objects = self.predictions(outputs)[0][:, :classes]
        return torch.cat([1 - objects.sum(1, keepdim=True), objects], 1).logit(1e-6)


class Predictor(nn.Module):
    """A network as the engine sees it: tiles in, `predictions` out."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        return self.network.predictions(self.network(images))

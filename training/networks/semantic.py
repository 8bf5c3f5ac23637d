"""What the networks that classify each pixel have in common."""

import math

import torch
from torch import Tensor, nn

from ..losses import pixel_loss
from ..recipe import Augmentation, Recipe
from .base import Batch, Network
from .folding import Foldable, bias_of, fixed_conv

_PRIOR_COVER = 0.03

PAPER_AUGMENTATION = Augmentation(
    scale=(0.25, 2),
    aspect=0.3,
    rotation_chance=0,
    hue=0.1,
    saturation=0.7,
    value=0.3,
    contrast=0,
    blur_chance=0,
    noise=0,
    object_chance=0,
)


class Classifier(Foldable):
    """Gives a logit for the background and for each class, expecting few objects at first."""

    def __init__(self, inputs: int, classes: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, 1 + classes, 1)
        nn.init.normal_(self.conv.weight, std=0.01)
        prior = [0.0] + [math.log(_PRIOR_COVER / classes)] * classes
        self.conv.bias = nn.Parameter(torch.tensor(prior))

    def forward(self, x: Tensor) -> Tensor:
        return self.conv(x)

    def fold(self, tile: int) -> nn.Module:
        if self.conv.out_channels == 2:
            # A softmax of two logits is the sigmoid of their difference.
            self.conv = fixed_conv(self.conv.weight.diff(dim=0), bias_of(self.conv).diff())
        return self


class SemanticNetwork(Network):
    """`forward` gives [N, 1 + K, H, W] logits."""

    layout = "classes"
    classifier: Classifier

    def loss(self, outputs: Tensor, batch: Batch, recipe: Recipe) -> Tensor:
        return pixel_loss(recipe.loss, outputs, batch.classes)

    def predictions(self, outputs: Tensor) -> tuple[Tensor, ...]:
        if self.classifier.conv.out_channels == 1:
            return (outputs.float().sigmoid(),)
        return (outputs.float().softmax(1)[:, 1:],)

    def evidence(self, outputs: Tensor, classes: int) -> Tensor:
        return outputs

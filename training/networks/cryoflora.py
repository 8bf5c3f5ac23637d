"""CryoFlora: anchor-free instance segmentation with prototype masks."""

import math
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..recipe import Augmentation, Recipe
from .base import Batch, Network
from .cryoflora_body import Backbone, FusionNeck, PathNeck, conv
from .detections import BINS, Detections
from .folding import Foldable, bias_of
from .instance_loss import instance_loss

_PROTOTYPES = 32
_WIDTH = 128
_PRIOR_SCORE = 0.005


class _Head(nn.Module):
    """One level's three branches. Their first convolutions read the same map, so they are one."""

    _WIDTHS = (64, _WIDTH, _PROTOTYPES)

    def __init__(self, inputs: int, classes: int) -> None:
        super().__init__()
        self.shared = conv(inputs, sum(self._WIDTHS), 3)
        # Boxes start about three cells wide. Equal bins would make them 15, far from any plant.
        biases = (
            -0.5 * torch.arange(BINS).repeat(4),
            torch.full((classes,), math.log(_PRIOR_SCORE / classes)),
            torch.zeros(_PROTOTYPES),
        )
        self.branches = nn.ModuleList()
        for width, bias in zip(self._WIDTHS, biases, strict=True):
            last = nn.Conv2d(width, len(bias), 1)
            last.bias = nn.Parameter(bias)
            self.branches.append(nn.Sequential(conv(width, width, 3), last))

    def forward(self, x: Tensor) -> list[Tensor]:
        parts = self.shared(x).split(self._WIDTHS, 1)
        return [branch(part).flatten(2) for branch, part in zip(self.branches, parts, strict=True)]


class _Enlarger(Foldable):
    def __init__(self) -> None:
        super().__init__()
        self.spread = nn.ConvTranspose2d(_WIDTH, _WIDTH, 2, stride=2)
        self.smooth = conv(_WIDTH, _WIDTH, 3)

    def forward(self, x: Tensor) -> Tensor:
        return self.smooth(self.spread(x))

    def fold(self, tile: int) -> nn.Module:
        return _FoldedEnlarger(self)


class _FoldedEnlarger(nn.Module):
    """A transposed 2x2 and a 3x3 convolution as one transposed 4x4."""

    def __init__(self, enlarger: _Enlarger) -> None:
        super().__init__()
        spread, smooth = enlarger.spread, enlarger.smooth.conv
        first_bias = bias_of(spread).view(1, -1, 1, 1).expand(-1, -1, 2, 2)
        self.kernel = nn.Parameter(F.conv2d(spread.weight, smooth.weight, padding=2))
        self.bias_kernel = nn.Parameter(F.conv2d(first_bias, smooth.weight, padding=2))
        self.bias = smooth.bias

    def forward(self, x: Tensor) -> Tensor:
        # The first bias ends at the border, so it becomes a constant map rather than a number.
        ones = self.kernel.new_ones(1, 1, *map(int, x.shape[2:]))
        bias = F.conv_transpose2d(ones, self.bias_kernel, self.bias, stride=2, padding=1)
        return F.silu(F.conv_transpose2d(x, self.kernel, stride=2, padding=1) + bias)


class CryoFlora(Network):
    layout = "instances"
    side_multiple = 32
    object_pixels = 28
    recipes: ClassVar[dict[str, Recipe]] = {
        "default": Recipe(
            crop=192,
            batch=4,
            learning_rate=1e-3,
            weight_decay=5e-4,
            pretrained=False,
            loss="instances",
            average_decay=0.998,
            augmentation=Augmentation(rare_chance=0.7),
        ),
        "paper": Recipe(
            crop=640,
            batch=8,
            learning_rate=0.01 / 6,
            weight_decay=5e-4,
            schedule="linear",
            epochs=300,
            mosaic_until=290 / 300,
            accumulate=8,
            average_decay=0.9999,
            pretrained=False,
            loss="instances",
            augmentation=Augmentation(
                scale=(0.5, 1.5),
                aspect=0,
                rotation_chance=0,
                hue=0.015,
                saturation=0.7,
                value=0.4,
                contrast=0,
                blur_chance=0,
                noise=0,
                mosaic_chance=1,
                object_chance=0,
            ),
        ),
    }

    def __init__(self, classes: int, *, unireplk: bool = True, bimafpn: bool = True) -> None:
        super().__init__()
        self.encoder = Backbone(unireplk)
        self.neck = FusionNeck() if bimafpn else PathNeck()
        self.heads = nn.ModuleList(_Head(width, classes) for width in self.neck.widths)
        self.prototypes = nn.Sequential(
            conv(_WIDTH, _WIDTH, 3), _Enlarger(), conv(_WIDTH, _PROTOTYPES)
        )
        # The norms keep their quicker momentum: at the published 0.03, a short run finds nothing.
        for part in self.modules():
            if isinstance(part, nn.BatchNorm2d):
                part.eps = 1e-3

    def forward(self, images: Tensor) -> Detections:
        maps = self.neck(*self.encoder(images))
        levels = [head(x) for head, x in zip(self.heads, maps, strict=True)]
        sides, scores, coefficients = (torch.cat(parts, 2) for parts in zip(*levels, strict=True))
        sides = sides.reshape(-1, 4, BINS, int(sides.shape[2]))
        return Detections(sides, scores, coefficients, self.prototypes(maps[0]))

    def loss(self, outputs: Detections, batch: Batch, recipe: Recipe) -> Tensor:
        return instance_loss(outputs, batch)

    def predictions(self, outputs: Detections) -> tuple[Tensor, ...]:
        low, high = outputs.corners(*outputs.anchors())
        scores, coefficients = outputs.scores.float().sigmoid(), outputs.coefficients.float()
        rows = torch.cat([(low + high) / 2, high - low, scores, coefficients], 1)
        return rows, outputs.prototypes.float()

    def explained_layer(self) -> nn.Module:
        return self.neck.o3

    def evidence(self, outputs: Detections, classes: int) -> Tensor:
        # There is no background class: its evidence is that against the likeliest class.
        return torch.cat([-outputs.scores.amax(1, keepdim=True), outputs.scores], 1)

"""Sprig, the small default network. It has no tile-wide statistics, so any tile size will do."""

from pathlib import Path
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..losses import cross_entropy, known_mean
from ..recipe import Augmentation, Recipe
from .base import Batch, Network
from .layers import ConvNorm, ImageNetScale, Residual
from .mobilenet import mobilenet
from .pretrained import MOBILENET_V2, load_weights

_ENCODER_GROUPS = 5
_RARE = -3.0


def _context(width: int, dilation: int) -> Residual:
    """An inverted residual that widens the view, and starts out changing nothing."""
    hidden = 4 * width
    last = ConvNorm(hidden, width)
    nn.init.zeros_(last.norm.weight)
    spatial = ConvNorm(hidden, hidden, 3, nn.ReLU, dilation=dilation, groups=hidden)
    return Residual(ConvNorm(width, hidden, 1, nn.ReLU), spatial, last)


def _doubled(x: Tensor) -> Tensor:
    return F.interpolate(x, scale_factor=2.0, mode="bilinear")


class _Step(nn.Module):
    """Doubles the resolution and adds what the encoder saw at that scale."""

    def __init__(self, coarse: int, skip: int, width: int) -> None:
        super().__init__()
        self.narrow = ConvNorm(coarse, width)
        self.skip = ConvNorm(skip, width)
        self.mix = ConvNorm(width, width, 3, nn.ReLU)

    def forward(self, coarse: Tensor, skip: Tensor) -> Tensor:
        return self.mix(F.relu(_doubled(self.narrow(coarse)) + self.skip(skip)))


class Sprig(Network):
    """Gives logits at half size: object or not, the core map, then the classes if several."""

    layout = "cores"
    side_multiple = 16
    tile = 512
    starter = "tree-crowns"
    recipes: ClassVar[dict[str, Recipe]] = {
        "default": Recipe(
            crop=128,
            batch=8,
            learning_rate=2e-3,
            weight_decay=0.02,
            average_decay=0.998,
            trains_early_layers=False,
            augmentation=Augmentation(mosaic_chance=0.7, object_chance=0.5, rare_chance=0.7),
        )
    }

    def __init__(self, classes: int) -> None:
        super().__init__()
        whole = mobilenet()
        self.scale = ImageNetScale()
        self.encoder = nn.ModuleDict(
            {
                "conv_stem": whole.conv_stem,  # type: ignore[dict-item]
                "bn1": whole.bn1,  # type: ignore[dict-item]
                "blocks": whole.blocks[:_ENCODER_GROUPS],  # type: ignore[dict-item,index]
            }
        )
        self.context = nn.Sequential(_context(96, 2), _context(96, 3))
        self.eighth, self.quarter = _Step(96, 32, 64), _Step(64, 24, 32)
        # Four outputs per cell and map, which become a cell's four pixels at half size.
        self.head = nn.Conv2d(32, 2 * 4, 3, padding=1)
        self.detail = nn.Conv2d(16, 2, 1, bias=False)
        self.kinds = nn.Conv2d(64, classes, 1) if classes > 1 else None
        for layer in (self.head, self.detail):
            nn.init.normal_(layer.weight, std=0.003)
        nn.init.constant_(self.head.bias, _RARE)  # type: ignore[arg-type]

    def load_pretrained(self, folder: Path | None) -> bool:
        load_weights(self.encoder, MOBILENET_V2, folder)
        return True

    def early_layers(self) -> list[nn.Module]:
        stem, norm, blocks = self.encoder.children()
        return [stem, norm, *list(blocks.children())[:2]]

    def explained_layer(self) -> nn.Module:
        return self.quarter.mix

    def forward(self, images: Tensor) -> Tensor:
        stem, norm, blocks = self.encoder.children()
        x, levels = norm(stem(self.scale(images))), []
        for group in blocks.children():
            x = group(x)
            levels.append(x)
        eighth = self.eighth(self.context(x), levels[2])
        logits = F.pixel_shuffle(self.head(self.quarter(eighth, levels[1])), 2)
        logits = logits + self.detail(levels[0])
        if self.kinds is None:
            return logits
        kinds = F.interpolate(self.kinds(eighth), scale_factor=4.0, mode="bilinear")
        return torch.cat([logits, kinds.to(logits.dtype)], 1)

    def predictions(self, outputs: Tensor) -> tuple[Tensor, ...]:
        outputs = outputs.float()
        if self.kinds is None:
            return (outputs.sigmoid(),)
        present, cores = outputs[:, :2].sigmoid().split(1, 1)
        return (torch.cat([present * outputs[:, 2:].softmax(1), cores], 1),)

    def loss(self, outputs: Tensor, batch: Batch, recipe: Recipe) -> Tensor:
        outputs, known, inside = outputs.float(), batch.classes >= 0, batch.classes > 0
        # A cell's targets are the means of its four pixels, which keeps outlines sub-pixel.
        planes = torch.stack([inside.float(), batch.cores, known.float()], 1)
        targets, is_known = F.avg_pool2d(planes, 2).split([2, 1], 1)
        logits, is_known = outputs[:, :2].contiguous(), is_known == 1
        errors = F.binary_cross_entropy_with_logits(logits, targets, reduction="none")
        total = known_mean(errors[:, :1] + 2 * errors[:, 1:], is_known)
        # Dice with squares, which a soft target minimises, so that sparse objects still count.
        predicted, targets = logits.sigmoid() * is_known, targets * is_known
        apart = (predicted - targets).square().sum((0, 2, 3))
        total = total + (apart / ((predicted.square() + targets.square()).sum((0, 2, 3)) + 1)).sum()
        if self.kinds is not None:
            labels = batch.classes[:, ::2, ::2] - 1
            total = total + 0.5 * cross_entropy(outputs[:, 2:].contiguous().log_softmax(1), labels)
        return total

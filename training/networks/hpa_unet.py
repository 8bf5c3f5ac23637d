"""HPA-UNet: a U-Net on an LSNet encoder, with hybrid pooling attention on its skips."""

from collections.abc import Callable
from typing import ClassVar, Literal

import torch
from torch import Tensor, nn

from ..recipe import Augmentation, Recipe
from .layers import ImageNetScale, enlarged, plain_convs
from .lsnet import WIDTHS, encoder_stages
from .semantic import PAPER_AUGMENTATION, Classifier, SemanticNetwork

_GROUPS = 32


class HybridPoolingAttention(nn.Module):
    """Adds to a map a copy of it that is weighted by row and column means and maxima."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.mix = nn.Conv2d(channels // _GROUPS, channels // _GROUPS, 1)
        self.norm = nn.InstanceNorm2d(channels // _GROUPS, affine=True)

    def _gated(self, groups: Tensor, pool: Callable[..., Tensor]) -> Tensor:
        rows, columns = (self.mix(pool(groups, axis, keepdim=True)).sigmoid() for axis in (3, 2))
        return self.norm(groups * rows * columns)

    def forward(self, x: Tensor) -> Tensor:
        channels, height, width = map(int, x.shape[1:])
        groups = x.reshape(-1, channels // _GROUPS, height, width)
        by_mean, by_max = self._gated(groups, torch.mean), self._gated(groups, torch.amax)
        # After the norm, each channel's mean is the norm's own shift.
        of_mean = self.norm.bias.softmax(0)[:, None, None]
        of_max = by_max.amax((2, 3), keepdim=True).softmax(1)
        gate = (of_mean * by_max + of_max * by_mean).sum(1, keepdim=True).sigmoid()
        return (groups * (1 + gate).to(x.dtype)).reshape(-1, channels, height, width)


class _Rise(nn.Module):
    """One decoder level. The 1x1 convolution commutes with enlarging, so it runs first."""

    def __init__(self, deep: int, skip: int, outputs: int, align: bool = True) -> None:
        super().__init__()
        self.align = nn.Conv2d(deep, skip, 1, bias=False) if align else nn.Identity()
        self.convs = plain_convs(skip + (skip if align else deep), outputs)

    def forward(self, deep: Tensor, skip: Tensor) -> Tensor:
        return self.convs(torch.cat([skip, enlarged(self.align(deep))], 1))


class HpaUNet(SemanticNetwork):
    encoder: nn.ModuleList
    side_multiple = 32
    recipes: ClassVar[dict[str, Recipe]] = {
        "default": Recipe(
            crop=128,
            batch=4,
            learning_rate=5e-4,
            clip_norm=1,
            pretrained=False,
            average_decay=0.998,
            augmentation=Augmentation(mosaic_chance=0.5, rare_chance=0.7),
        ),
        "paper": Recipe(
            crop=640,
            batch=4,
            learning_rate=1e-4,
            epochs=300,
            clip_norm=None,
            pretrained=False,
            mixed_precision=False,
            augmentation=PAPER_AUGMENTATION,
        ),
    }

    def __init__(
        self, classes: int, *, hpa: bool = True, block: Literal["plain", "ls"] = "plain"
    ) -> None:
        super().__init__()
        self.scale = ImageNetScale()
        self.encoder = encoder_stages(true_ls=block == "ls")
        attention = HybridPoolingAttention if hpa else nn.Identity
        self.attention = nn.ModuleList([nn.Identity(), *map(attention, WIDTHS[1:])])
        self.decoder = nn.ModuleList(
            [
                _Rise(384, 256, 512, align=False),
                _Rise(512, 128, 256),
                _Rise(256, 64, 128),
                _Rise(128, 32, 64),
            ]
        )
        self.head = plain_convs(64, 64)
        self.classifier = Classifier(64, classes)

    def forward(self, images: Tensor) -> Tensor:
        x, skips = self.scale(images), []
        for stage, attention in zip(self.encoder, self.attention, strict=True):
            x = stage(x)
            skips.append(attention(x))
        x = skips.pop()
        for level in self.decoder:
            x = level(x, skips.pop())
        return self.classifier(self.head(enlarged(x)))

    def explained_layer(self) -> nn.Module:
        return self.decoder[-1]

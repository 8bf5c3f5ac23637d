"""Ghost-DeepLab: DeepLabV3+ on MobileNetV2, with Ghost convolutions and channel attention."""

from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..recipe import Recipe
from .folding import Foldable, fixed_conv, without_idle_taps
from .layers import ConvNorm, ImageNetScale, SqueezeExcite, enlarged, spatial_mean
from .mobilenet import mobilenet
from .pretrained import MOBILENET_V2, load_weights
from .semantic import PAPER_AUGMENTATION, Classifier, SemanticNetwork
from .taps import enlarged_mean, spread_taps, tap_matrix, tap_weights

_STRIDE = 16
_DEEP, _WIDTH, _SKIP = 320, 256, 48


def _conv(inputs: int, outputs: int, kernel: int = 1, dilation: int = 1) -> ConvNorm:
    return ConvNorm(inputs, outputs, kernel, nn.ReLU, dilation=dilation, bias=True)


class _Ghost(nn.Module):
    """Half the channels are computed in full, and the other half cheaply from those."""

    def __init__(self, dilation: int) -> None:
        super().__init__()
        half = _WIDTH // 2
        self.primary = ConvNorm(_DEEP, half, 1, nn.ReLU)
        self.cheap = ConvNorm(half, half, 3, nn.ReLU, dilation=dilation, groups=half)

    def forward(self, x: Tensor) -> Tensor:
        x = self.primary(x)
        return torch.cat([x, self.cheap(x)], 1)


class _Pyramid(Foldable):
    def __init__(self, ghost: bool) -> None:
        super().__init__()
        dilated = [_Ghost(step) if ghost else _conv(_DEEP, _WIDTH, 3, step) for step in (6, 12, 18)]
        self.branches = nn.ModuleList([_conv(_DEEP, _WIDTH), *dilated])
        self.pooled = _conv(_DEEP, _WIDTH)
        self.project = _conv(5 * _WIDTH, _WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        # A batch of one has no spread to normalise by, so it takes the running figures.
        self.pooled.train(self.training and len(x) > 1)
        pooled = self.pooled(spatial_mean(x)).expand(-1, -1, *x.shape[2:])
        return self.project(torch.cat([*(branch(x) for branch in self.branches), pooled], 1))

    def fold(self, tile: int) -> nn.Module:
        for part in list(self.branches.modules()):
            if isinstance(part, ConvNorm):
                part.conv = without_idle_taps(part.conv, tile // _STRIDE)
        return _FoldedPyramid(self)


class _FoldedPyramid(nn.Module):
    """The pooled branch is the same all over the tile, so it is projected once, as a bias."""

    def __init__(self, pyramid: _Pyramid) -> None:
        super().__init__()
        local, pooled = pyramid.project.conv.weight.split([4 * _WIDTH, _WIDTH], 1)
        self.branches = pyramid.branches
        self.project = fixed_conv(local, pyramid.project.conv.bias)
        self.pooled = nn.Sequential(pyramid.pooled, fixed_conv(pooled))

    def forward(self, x: Tensor) -> Tensor:
        local = self.project(torch.cat([branch(x) for branch in self.branches], 1))
        return F.relu(local + self.pooled(spatial_mean(x)))


class _Fusion(Foldable):
    """Enlarges the pyramid's map, gates its channels and convolves it with the shallow map.

    Eval mode takes the published form, against which export checks the cheaper one.
    """

    def __init__(self, cse: bool) -> None:
        super().__init__()
        self.attention = SqueezeExcite(_WIDTH, _WIDTH // 2, bias=False) if cse else None
        self.fuse = _conv(_WIDTH + _SKIP, _WIDTH, 3)

    def forward(self, deep: Tensor, shallow: Tensor) -> Tensor:
        if not self.training:
            deep = enlarged(deep, 4)
            deep = self.attention(deep) if self.attention else deep
            return self.fuse(torch.cat([deep, shallow], 1))
        rows, columns = (tap_matrix(side, 4, deep.device) for side in deep.shape[2:])
        of_deep, of_shallow = self.weights()
        taps = F.conv2d(_gated(deep, self.attention, rows, columns), of_deep)
        x = F.conv2d(shallow, of_shallow, self.fuse.conv.bias, padding=1)
        return F.relu(self.fuse.norm(x + spread_taps(taps, rows, columns)))

    def weights(self) -> tuple[Tensor, Tensor]:
        of_deep, of_shallow = self.fuse.conv.weight.split([_WIDTH, _SKIP], 1)
        return tap_weights(of_deep), of_shallow

    def fold(self, tile: int) -> nn.Module:
        return _FoldedFusion(self, tile)


def _gated(deep: Tensor, attention: SqueezeExcite | None, rows: Tensor, columns: Tensor) -> Tensor:
    return deep * attention.gate(enlarged_mean(deep, rows, columns)) if attention else deep


class _FoldedFusion(nn.Module):
    shares: Tensor

    def __init__(self, fusion: _Fusion, tile: int) -> None:
        super().__init__()
        of_deep, of_shallow = fusion.weights()
        self.attention = fusion.attention
        self.taps = fixed_conv(of_deep)
        self.shallow = fixed_conv(of_shallow, fusion.fuse.conv.bias)
        self.register_buffer("shares", tap_matrix(tile // _STRIDE, 4, of_deep.device))

    def forward(self, deep: Tensor, shallow: Tensor) -> Tensor:
        taps = self.taps(_gated(deep, self.attention, self.shares, self.shares))
        return F.relu(self.shallow(shallow) + spread_taps(taps, self.shares, self.shares))


class _Enlargement(Foldable):
    def forward(self, logits: Tensor) -> Tensor:
        return enlarged(logits, 4)

    def fold(self, tile: int) -> nn.Module:
        return _FoldedEnlargement(tile)


class _FoldedEnlargement(nn.Module):
    """As two matrix products, since resizing a map of few channels goes pixel by pixel."""

    shares: Tensor

    def __init__(self, tile: int) -> None:
        super().__init__()
        self.register_buffer(
            "shares", tap_matrix(tile // 4, 4, torch.device("cpu"))[..., 1].clone()
        )

    def forward(self, logits: Tensor) -> Tensor:
        return self.shares @ (logits @ self.shares.T)


class GhostDeepLab(SemanticNetwork):
    side_multiple = _STRIDE
    recipes: ClassVar[dict[str, Recipe]] = {
        "default": Recipe(crop=256, batch=4, learning_rate=2e-3, encoder_rate=0.5),
        "paper": Recipe(
            crop=256,
            batch=4,
            learning_rate=7e-4,
            optimiser="adam",
            schedule="cosine",
            epochs=200,
            frozen_share=0.25,
            frozen_batch=8,
            clip_norm=None,
            mixed_precision=False,
            loss="ce",
            augmentation=replace(
                PAPER_AUGMENTATION,
                rotation_degrees=30,
                rotation_chance=0.25,
                contrast=0.2,
                blur_chance=0.25,
                noise=0.02,
            ),
        ),
    }

    def __init__(self, classes: int, *, cse: bool = True, ghost: bool = True) -> None:
        super().__init__()
        self.scale = ImageNetScale()
        self.encoder = mobilenet()
        self.pyramid = _Pyramid(ghost)
        self.skip = _conv(24, _SKIP)
        self.fusion = _Fusion(cse)
        self.refine = nn.Sequential(nn.Dropout(0.5), _conv(_WIDTH, _WIDTH, 3), nn.Dropout(0.1))
        self.classifier = Classifier(_WIDTH, classes)
        self.enlargement = _Enlargement()

    def forward(self, images: Tensor) -> Tensor:
        shallow, deep = self.encoder(self.scale(images))
        x = self.refine(self.fusion(self.pyramid(deep), self.skip(shallow)))
        return self.enlargement(self.classifier(x).float())

    def load_pretrained(self, folder: Path | None) -> bool:
        load_weights(self.encoder, MOBILENET_V2, folder)
        return True

    def explained_layer(self) -> nn.Module:
        return self.refine

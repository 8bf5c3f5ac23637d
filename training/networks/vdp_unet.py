"""VDP-UNet: a U-Net on VGG16, with parallel polarized self-attention in its decoder."""

from dataclasses import replace
from pathlib import Path
from typing import ClassVar, Literal

import torch
from torch import Tensor, nn

from ..losses import pixel_loss
from ..recipe import Recipe
from .base import Batch
from .layers import ImageNetScale, enlarged, plain_convs, spatial_mean
from .pretrained import VGG16, load_weights
from .semantic import PAPER_AUGMENTATION, Classifier, SemanticNetwork

_LEVELS = {
    "vgg16": ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3)),
    "plain": ((64, 2), (128, 2), (256, 2), (512, 2), (1024, 2)),
}
"""Each encoder's widths and numbers of convolutions."""


class PolarizedAttention(nn.Module):
    """The sum of a gate on channels and a gate on positions.

    The published form maps every pixel to C/2 channels three times and then pools. Pooling first
    gives the same result from the same weights for under a hundredth of the work.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        half = channels // 2
        self.channel_query = nn.Conv2d(channels, 1, 1)
        self.channel_gate = nn.Sequential(
            nn.Linear(channels, half), nn.Linear(half, channels), nn.LayerNorm(channels)
        )
        self.spatial_query = nn.Linear(channels, half)
        self.spatial_value = nn.Linear(channels, half)

    def forward(self, x: Tensor) -> Tensor:
        channels, height, width = map(int, x.shape[1:])
        pixels = x.permute(0, 2, 3, 1).reshape(-1, height * width, channels)
        focus = self.channel_query(x).flatten(2).float().softmax(2)
        # Spread over a whole tile, the weights are too small for fp16.
        with torch.autocast(x.device.type, enabled=False):
            attended = (focus @ pixels.float()).to(x.dtype)
        of_channel = self.channel_gate(attended).sigmoid().reshape(-1, channels, 1, 1)

        query = self.spatial_query(spatial_mean(x).flatten(1)).softmax(1)[:, None]
        direction = query @ self.spatial_value.weight
        offset = query @ self.spatial_value.bias[:, None]
        of_position = (pixels @ direction.transpose(1, 2) + offset).sigmoid()
        return x * of_channel.to(x.dtype) + x * of_position.reshape(-1, 1, height, width)


class VdpUNet(SemanticNetwork):
    encoder: nn.Sequential
    side_multiple = 16
    object_pixels = 20
    recipes: ClassVar[dict[str, Recipe]] = {
        "default": Recipe(crop=128, batch=2, learning_rate=2e-4, encoder_rate=0.25, clip_norm=1),
        "paper": Recipe(
            crop=512,
            batch=16,
            learning_rate=1e-4,
            optimiser="adam",
            weight_decay=0,
            schedule="cosine",
            epochs=80,
            clip_norm=None,
            augmentation=replace(PAPER_AUGMENTATION, noise=0.02),
        ),
    }

    def __init__(
        self,
        classes: int,
        *,
        psa: bool = True,
        encoder: Literal["vgg16", "plain"] = "vgg16",
        loss: Literal["recipe", "ce", "ce+dice", "focal", "focal+dice"] = "recipe",
    ) -> None:
        super().__init__()
        self._is_vgg, self._loss = encoder == "vgg16", loss
        self.scale = ImageNetScale()
        # One flat sequence, so that the layers are numbered as in timm's weights.
        self.encoder = nn.Sequential()
        widths = [3]
        for width, count in _LEVELS[encoder]:
            if len(self.encoder):
                self.encoder.append(nn.MaxPool2d(2))
            self.encoder.extend(plain_convs(widths[-1], width, count))
            widths.append(width)
        attention = PolarizedAttention if psa else nn.Identity
        self.decoder = nn.ModuleList(
            nn.Sequential(attention(skip + deep), plain_convs(skip + deep, skip))
            for deep, skip in zip(widths[:1:-1], widths[-2:0:-1], strict=True)
        )
        self.classifier = Classifier(widths[1], classes)

    def forward(self, images: Tensor) -> Tensor:
        x, skips = self.scale(images), []
        for layer in self.encoder:
            if isinstance(layer, nn.MaxPool2d):
                skips.append(x)
            x = layer(x)
        for level in self.decoder:
            x = level(torch.cat([skips.pop(), enlarged(x)], 1))
        return self.classifier(x)

    def loss(self, outputs: Tensor, batch: Batch, recipe: Recipe) -> Tensor:
        name = recipe.loss if self._loss == "recipe" else self._loss
        return pixel_loss(name, outputs, batch.classes)

    def load_pretrained(self, folder: Path | None) -> bool:
        if self._is_vgg:
            load_weights(self.encoder, VGG16, folder, prefix="features.")
        return self._is_vgg

    def explained_layer(self) -> nn.Module:
        return self.decoder[-1]

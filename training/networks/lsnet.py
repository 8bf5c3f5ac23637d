"""HPA-UNet's encoder: the first three stages of LSNet-B, with plain or true LS blocks."""

from itertools import product

import torch.nn.functional as F
from torch import Tensor, nn

from .folding import Foldable, summed_depthwise
from .layers import ConvNorm, Residual, SqueezeExcite

WIDTHS = (32, 64, 128, 256, 384)
_DEPTHS = (4, 6, 8)
_SHARING = 8
"""This many channels share one dynamic kernel."""


def _feed_forward(width: int) -> list[ConvNorm]:
    last = ConvNorm(2 * width, width)
    nn.init.zeros_(last.norm.weight)
    return [ConvNorm(width, 2 * width, 1, nn.ReLU), last]


class _LocalMixer(Foldable):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.wide = ConvNorm(width, width, 3, groups=width)
        self.point = ConvNorm(width, width, 1, groups=width)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.wide(x) + self.point(x)

    def fold(self, tile: int) -> nn.Module:
        conv = summed_depthwise([self.wide.conv, self.point.conv], 3)
        conv.weight[..., 1, 1] += 1
        return conv


def aggregate(x: Tensor, kernels: Tensor) -> Tensor:
    """Filter each pixel with 3x3 kernels of its own; channel c takes kernel c modulo their number.

    `kernels` is [N, 9 G, H, W], each kernel's taps together.
    """
    channels, height, width = map(int, x.shape[1:])
    count = int(kernels.shape[1]) // 9
    padded = F.pad(x, (1, 1, 1, 1)).reshape(-1, channels // count, count, height + 2, width + 2)
    taps = kernels.reshape(-1, count, 9, height, width).unbind(2)
    first, *rest = (
        padded[..., row : row + height, column : column + width] * tap[:, None]
        for (row, column), tap in zip(product(range(3), repeat=2), taps, strict=True)
    )
    return sum(rest, first).reshape(-1, channels, height, width)


class _LsConvolution(nn.Module):
    """Looks through a large kernel to choose the small kernels that it then applies."""

    def __init__(self, width: int) -> None:
        super().__init__()
        half, count = width // 2, width // _SHARING
        self.kernels = nn.Sequential(
            ConvNorm(width, half, 1, nn.ReLU),
            ConvNorm(half, half, 7, groups=half),
            ConvNorm(half, half, 1, nn.ReLU),
            nn.Conv2d(half, 9 * count, 1),
            nn.GroupNorm(count, 9 * count),
        )
        self.norm = nn.BatchNorm2d(width)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.norm(aggregate(x, self.kernels(x)))


def _block(width: int, index: int, true_ls: bool) -> nn.Module:
    if not true_ls:
        return Residual(ConvNorm(width, width, 3, nn.ReLU, groups=width), *_feed_forward(width))
    if index % 2:
        return nn.Sequential(_LsConvolution(width), Residual(*_feed_forward(width)))
    return nn.Sequential(
        _LocalMixer(width), SqueezeExcite(width, width // 4), Residual(*_feed_forward(width))
    )


def encoder_stages(true_ls: bool) -> nn.ModuleList:
    """Return five stages, each of which halves the size and gives the next of `WIDTHS`."""

    def down(inputs: int, outputs: int) -> nn.Module:
        activation = nn.Identity if true_ls else nn.ReLU
        halve = ConvNorm(inputs, inputs, 3, activation, stride=2, groups=inputs)
        return nn.Sequential(halve, ConvNorm(inputs, outputs))

    stages = nn.ModuleList(
        [ConvNorm(3, 32, 3, nn.ReLU, stride=2), ConvNorm(32, 64, 3, nn.ReLU, stride=2)]
    )
    entries = [ConvNorm(64, 128, 3, stride=2), down(128, 256), down(256, 384)]
    for entry, width, depth in zip(entries, WIDTHS[2:], _DEPTHS, strict=True):
        stages.append(nn.Sequential(entry, *(_block(width, i, true_ls) for i in range(depth))))
    return stages

"""Exact rewrites that make a trained network cheaper to run."""

from abc import ABC, abstractmethod
from itertools import pairwise

import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval


class Foldable(nn.Module, ABC):
    """A part with a cheaper form for inference."""

    @abstractmethod
    def fold(self, tile: int) -> nn.Module:
        """Return what replaces this part. Its own parts are folded already and may be reused."""


def fold_parts(module: nn.Module, tile: int) -> None:
    """Fold every part of a module in eval mode, in place.

    A batch norm declared straight after a convolution is taken to follow it.
    """
    for name, part in list(module.named_children()):
        fold_parts(part, tile)
        if isinstance(part, Foldable):
            setattr(module, name, part.fold(tile).eval())
    for (conv_name, conv), (norm_name, norm) in pairwise(list(module.named_children())):
        if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
            setattr(module, conv_name, fuse_conv_bn_eval(conv, norm))
            # timm keeps the activation inside its norm layers.
            setattr(module, norm_name, getattr(norm, "act", nn.Identity()))


def fixed_conv(weight: Tensor, bias: Tensor | None = None, groups: int = 1) -> nn.Conv2d:
    """Return a convolution with these weights that keeps the size of its input."""
    outputs, inputs, kernel, _ = weight.shape
    conv = nn.Conv2d(inputs * groups, outputs, kernel, 1, kernel // 2, groups=groups, bias=False)
    conv.weight = nn.Parameter(weight.contiguous(), requires_grad=False)
    if bias is not None:
        conv.bias = nn.Parameter(bias, requires_grad=False)
    return conv


def bias_of(conv: nn.Conv2d | nn.ConvTranspose2d) -> Tensor:
    return conv.weight.new_zeros(conv.out_channels) if conv.bias is None else conv.bias


def summed_depthwise(convs: list[nn.Conv2d], kernel: int) -> nn.Conv2d:
    """Return one depthwise convolution that equals the sum of several, dilated or smaller."""
    channels = convs[0].out_channels
    weight = convs[0].weight.new_zeros(channels, 1, kernel, kernel)
    for conv in convs:
        step = conv.dilation[0]
        margin = (kernel - 1 - step * (conv.kernel_size[0] - 1)) // 2
        taps = slice(margin, kernel - margin, step)
        weight[..., taps, taps] += conv.weight
    return fixed_conv(weight, sum(map(bias_of, convs[1:]), bias_of(convs[0])), channels)


def without_idle_taps(conv: nn.Conv2d, side: int) -> nn.Conv2d:
    """Drop the taps of a convolution that only ever meet padding on a map of this side."""
    step, radius = conv.dilation[0], conv.kernel_size[0] // 2
    reach = min(radius, (side - 1) // step)
    trimmed = fixed_conv(F.pad(conv.weight, [reach - radius] * 4), conv.bias, conv.groups)
    if reach:
        trimmed.dilation, trimmed.padding = conv.dilation, (reach * step, reach * step)
    return trimmed

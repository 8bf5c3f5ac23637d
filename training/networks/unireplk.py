"""UniRepLKNet's unit: parallel dilated kernels that fold into one large one."""

import torch
from torch import Tensor, nn

from .folding import Foldable, bias_of, fixed_conv, summed_depthwise, without_idle_taps
from .layers import ConvNorm, Residual, SqueezeExcite, spatial_mean

_BRANCHES = {
    7: ((7, 1), (5, 1), (3, 2), (3, 3)),
    13: ((13, 1), (5, 1), (7, 2), (3, 3), (3, 4), (3, 5)),
}
"""The kernels and dilations that make up each large kernel."""


class _LargeKernel(Foldable):
    def __init__(self, width: int, kernel: int, stride: int) -> None:
        super().__init__()
        self._kernel, self._stride = kernel, stride
        self.branches = nn.ModuleList(
            ConvNorm(width, width, size, dilation=dilation, groups=width)
            for size, dilation in _BRANCHES[kernel]
        )

    def forward(self, x: Tensor) -> Tensor:
        first, *rest = (branch(x) for branch in self.branches)
        return sum(rest, first)

    def fold(self, tile: int) -> nn.Module:
        convs = [part for part in self.modules() if isinstance(part, nn.Conv2d)]
        return without_idle_taps(summed_depthwise(convs, self._kernel), tile // self._stride)


class _ResponseNorm(nn.Module):
    """Global response normalisation without its shift: strengthens the liveliest channels."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.zeros(width, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        # Squares overflow in fp16, and the root has no gradient at 0.
        strength = (spatial_mean(x.float().square()) + 1e-12).sqrt()
        relative = strength / strength.mean(1, keepdim=True)
        return x * (1 + self.gain * relative).to(x.dtype)


class _Projection(Foldable):
    """The response norm's shift, the narrowing convolution and the unit's learned scale."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.shift = nn.Parameter(torch.zeros(inputs, 1, 1))
        self.narrow = ConvNorm(inputs, outputs)
        self.scale = nn.Parameter(torch.full((outputs, 1, 1), 1e-6))

    def forward(self, x: Tensor) -> Tensor:
        return self.narrow(x + self.shift.to(x.dtype)) * self.scale.to(x.dtype)

    def fold(self, tile: int) -> nn.Module:
        conv = self.narrow.conv
        bias = bias_of(conv) + (conv.weight * self.shift).sum((1, 2, 3))
        return fixed_conv(conv.weight * self.scale[:, None], bias * self.scale.flatten())


def unireplk_unit(width: int, kernel: int, stride: int) -> nn.Module:
    """Return a unit for a map that is `stride` times smaller than the tile."""
    return Residual(
        _LargeKernel(width, kernel, stride),
        nn.BatchNorm2d(width),
        SqueezeExcite(width, width // 4),
        nn.Conv2d(width, 4 * width, 1),
        nn.GELU(),
        _ResponseNorm(4 * width),
        _Projection(4 * width, width),
    )

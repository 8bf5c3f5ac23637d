"""Small layers that several networks share."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class DilatedConv(nn.Conv2d):
    """Stays out of the CPU's mixed precision.

    There, in bf16 and channels last, torch 2.13 reads unset memory for the weights' gradient.
    """

    def forward(self, x: Tensor) -> Tensor:
        if not torch.is_autocast_enabled("cpu"):
            return super().forward(x)
        with torch.autocast("cpu", enabled=False):
            return super().forward(x.float()).to(x.dtype)


class StridedDepthwise(nn.Conv2d):
    """Trains at stride 1 and keeps every second pixel, which gives the same numbers.

    In the CPU's mixed precision, the gradient of the strided form takes ten times as long.
    """

    def forward(self, x: Tensor) -> Tensor:
        if not (x.requires_grad and torch.is_autocast_enabled("cpu")):
            return super().forward(x)
        dense = F.conv2d(x, self.weight, self.bias, 1, self.padding, 1, self.groups)
        return dense[..., ::2, ::2].contiguous(memory_format=torch.channels_last)


class ConvNorm(nn.Module):
    """A convolution, a batch norm and an optional activation."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int = 1,
        activation: type[nn.Module] = nn.Identity,
        *,
        stride: int = 1,
        dilation: int = 1,
        groups: int = 1,
        bias: bool = False,
    ) -> None:
        super().__init__()
        padding = dilation * (kernel // 2)
        conv = DilatedConv if dilation > 1 else nn.Conv2d
        self.conv = conv(inputs, outputs, kernel, stride, padding, dilation, groups, bias)
        self.norm = nn.BatchNorm2d(outputs)
        self.activation = activation()

    def forward(self, x: Tensor) -> Tensor:
        return self.activation(self.norm(self.conv(x)))


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class SqueezeExcite(nn.Module):
    """Scales each channel by a gate computed from the means of all channels."""

    def __init__(self, channels: int, hidden: int, bias: bool = True) -> None:
        super().__init__()
        self.gate = nn.Sequential(
            nn.Conv2d(channels, hidden, 1, bias=bias),
            nn.ReLU(),
            nn.Conv2d(hidden, channels, 1, bias=bias),
            nn.Sigmoid(),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x * self.gate(spatial_mean(x))


class ImageNetScale(nn.Module):
    """Gives colours from 0 to 1 the mean and spread that ImageNet weights expect."""

    mean: Tensor
    deviation: Tensor

    def __init__(self) -> None:
        super().__init__()
        for name, values in ("mean", (0.485, 0.456, 0.406)), ("deviation", (0.229, 0.224, 0.225)):
            self.register_buffer(name, torch.tensor(values).view(1, 3, 1, 1), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.deviation


def spatial_mean(x: Tensor) -> Tensor:
    return x.mean((2, 3), keepdim=True)


def enlarged(x: Tensor, factor: int = 2) -> Tensor:
    """Enlarge bilinearly with aligned corners, as the three semantic papers do."""
    return F.interpolate(x, scale_factor=factor, mode="bilinear", align_corners=True)


def plain_convs(inputs: int, outputs: int, count: int = 2) -> nn.Sequential:
    """Return 3x3 convolutions with ReLU and no norm, started so that they keep the variance."""
    layers = nn.Sequential()
    for width in [inputs] + [outputs] * (count - 1):
        conv = nn.Conv2d(width, outputs, 3, padding=1)
        nn.init.kaiming_normal_(conv.weight, nonlinearity="relu")
        conv.bias = nn.Parameter(torch.zeros(outputs))
        layers.extend([conv, nn.ReLU(inplace=True)])
    return layers

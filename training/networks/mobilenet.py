"""timm's MobileNetV2 at output stride 16, with the layers that train well on a CPU."""

import timm
from torch import nn

from .layers import DilatedConv, StridedDepthwise


def mobilenet() -> nn.Module:
    """Its `forward` gives the maps at 1/4 and 1/16."""
    encoder = timm.create_model(
        "mobilenetv2_100", features_only=True, output_stride=16, out_indices=(1, 4)
    )
    for name, conv in list(encoder.named_modules()):
        if isinstance(conv, nn.Conv2d) and conv.groups > 1:
            width, stride, dilation = conv.groups, conv.stride[0], conv.dilation[0]
            if stride > 1 or dilation > 1:
                kind = StridedDepthwise if stride > 1 else DilatedConv
                replacement = kind(width, width, 3, stride, dilation, dilation, width, False)
                replacement.weight = conv.weight
                encoder.set_submodule(name, replacement)
    return encoder

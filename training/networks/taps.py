"""A 3x3 convolution of an enlarged map, computed before the map is enlarged.

Each of the nine taps is a 1x1 convolution, which commutes with enlarging. Enlarging, shifting and
summing their results are then two products with small constant matrices.
"""

import torch
import torch.nn.functional as F
from torch import Tensor


def tap_weights(weight: Tensor) -> Tensor:
    """Turn a 3x3 kernel into a 1x1 kernel with nine times the outputs."""
    return weight.permute(2, 3, 0, 1).reshape(-1, weight.shape[1], 1, 1)


def tap_matrix(side: int, factor: int, device: torch.device) -> Tensor:
    """Return [enlarged, small, tap]: each small pixel's share in what a tap sees."""
    identity = torch.eye(side, device=device)[None]
    shares = F.interpolate(identity, side * factor, mode="linear", align_corners=True)[0]
    return F.pad(shares, (1, 1)).unfold(1, 3, 1).permute(1, 0, 2).contiguous()


def enlarged_mean(x: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Return the spatial mean that `x` would have once enlarged; its edges count for less."""
    shares = rows[..., 1].mean(0)[:, None] * columns[..., 1].mean(0)
    return (x * shares).sum((2, 3), keepdim=True).to(x.dtype)


def spread_taps(taps: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Enlarge and sum the [N, 9 C, h, w] result of `tap_weights`, giving [N, C, H, W]."""
    channels, height, width = int(taps.shape[1]) // 9, int(taps.shape[2]), int(taps.shape[3])
    full_height, full_width = int(rows.shape[0]), int(columns.shape[0])
    x = taps.permute(0, 2, 3, 1).reshape(-1, width, 3, 3 * channels).transpose(1, 2)
    x = columns.flatten(1)[None] @ x.reshape(-1, 3 * width, channels)
    x = rows.flatten(1)[None] @ x.reshape(-1, 3 * height, full_width * channels)
    return x.reshape(-1, full_height, full_width, channels).permute(0, 3, 1, 2)

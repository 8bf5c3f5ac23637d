"""What an anchor-free instance head gives, and the geometry of its boxes."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

STRIDES = (8, 16, 32)
BINS = 16
"""A box's side lies 0 to 15 cells from its anchor."""
MASK_STRIDE = 4


class Detections(NamedTuple):
    """Raw outputs for N tiles with A anchors each, the finest level first."""

    sides: Tensor
    """[N, 4, BINS, A] logits of the distance to the left, top, right and bottom."""
    scores: Tensor
    """[N, K, A] logits."""
    coefficients: Tensor
    """[N, M, A]."""
    prototypes: Tensor
    """[N, M, H/4, W/4]."""

    def anchors(self) -> tuple[Tensor, Tensor]:
        """Return each anchor's x and y in pixels, as [2, A], and its stride, as [A]."""
        height, width = (int(side) * MASK_STRIDE for side in self.prototypes.shape[2:])
        points, strides = [], []
        for stride in STRIDES:
            x, y = (cell_centres(side, stride, self.sides.device) for side in (width, height))
            points.append(torch.stack(torch.meshgrid(x, y, indexing="xy")).flatten(1))
            strides.append(torch.full_like(points[-1][0], stride))
        return torch.cat(points, 1), torch.cat(strides)

    def corners(self, points: Tensor, strides: Tensor) -> tuple[Tensor, Tensor]:
        """Return each box's top left and bottom right corner in pixels, as [N, 2, A] in fp32."""
        bins = torch.arange(BINS, device=points.device, dtype=torch.float32)[:, None]
        reach = (self.sides.float().softmax(2) * bins).sum(2) * strides
        return points - reach[:, :2], points + reach[:, 2:]


def cell_centres(pixels: int, stride: int, device: torch.device) -> Tensor:
    return (torch.arange(pixels // stride, device=device, dtype=torch.float32) + 0.5) * stride


def complete_iou(first: Tensor, second: Tensor) -> Tensor:
    """IoU less penalties for distance and for shape. The last axis is left, top, right, bottom."""
    left, top, right, bottom = first.unbind(-1)
    left2, top2, right2, bottom2 = second.unbind(-1)
    width, height = right - left, bottom - top + 1e-7
    width2, height2 = right2 - left2, bottom2 - top2 + 1e-7
    across = right.minimum(right2) - left.maximum(left2)
    down = bottom.minimum(bottom2) - top.maximum(top2)
    shared = across.clamp(min=0) * down.clamp(min=0)
    iou = shared / (width * height + width2 * height2 - shared + 1e-7)
    diagonal = (width + width2 - across).square() + (height + height2 - down).square() + 1e-7
    apart = (left + right - left2 - right2).square() + (top + bottom - top2 - bottom2).square()
    shape = 4 / math.pi**2 * ((width2 / height2).atan() - (width / height).atan()).square()
    weight = (shape / (1 - iou + shape + 1e-7)).detach()
    return iou - apart / (4 * diagonal) - weight * shape

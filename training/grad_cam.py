"""Grad-CAM: where a layer's maps speak for a class."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .networks.base import Network


def heat_maps(network: Network, image: Tensor, classes: int) -> Tensor:
    """Return [1 + classes, H, W] from 0 to 1, background first, for one [3, H, W] tile."""
    seen: list[Tensor] = []
    layer = network.explained_layer()
    with layer.register_forward_hook(lambda _layer, _inputs, maps: seen.append(maps)):
        evidence = network.evidence(network(image[None]), classes)[0]
    heats = []
    for logits in evidence:
        (gradient,) = torch.autograd.grad(logits.sum(), seen, retain_graph=True)
        weights = gradient.mean((2, 3), keepdim=True)
        heats.append((weights * seen[0].detach()).sum(1, keepdim=True).relu())
    heat = F.interpolate(torch.cat(heats), image.shape[1:], mode="bilinear")[:, 0]
    return heat / heat.amax((1, 2), keepdim=True).clamp(min=torch.finfo(heat.dtype).tiny)

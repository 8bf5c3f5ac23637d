"""Tiny labelled batches, and networks in a state worth checking."""

import torch
from torch import nn

from tussock.models.card import Card
from tussock.training.networks import build_network
from tussock.training.networks.base import Batch

TILE = 64
_COLOURS = torch.tensor([[0.55, 0.45, 0.35], [0.15, 0.6, 0.2], [0.8, 0.2, 0.6]])
_DISCS = [[(18, 20, 10), (45, 44, 12)], [(44, 16, 11), (20, 46, 9)]]
"""Each crop's discs as column, row and radius."""


def discs(classes=1):
    """Two crops with two discs each; with two classes, the second disc has another colour."""
    y, x = torch.meshgrid(*[torch.arange(TILE) + 0.5] * 2, indexing="ij")
    instances = torch.zeros(len(_DISCS), TILE, TILE, dtype=torch.long)
    cores = torch.zeros(instances.shape)
    for crop, placed in enumerate(_DISCS):
        for number, (column, row, radius) in enumerate(placed, 1):
            depth = 1 - torch.hypot(x - column, y - row) / radius
            instances[crop][depth > 0] = number
            cores[crop] += depth.clamp(min=0)
    labels = instances.clamp(max=classes)
    noise = torch.rand(len(_DISCS), 3, TILE, TILE, generator=torch.Generator().manual_seed(0))
    images = _COLOURS[labels].permute(0, 3, 1, 2) + 0.1 * noise
    return Batch(images.contiguous(), labels, instances, cores)


@torch.no_grad()
def stirred(name, classes=1, switches=None):
    """A network in eval mode with no scale left at 0 or 1, where a wrong fold would not show."""
    torch.manual_seed(0)
    network = build_network(name, classes, switches)
    for parameter in network.parameters():
        if parameter.squeeze().ndim < 2:
            parameter += 0.1 * torch.randn_like(parameter)
    for part in network.modules():
        if isinstance(part, nn.BatchNorm2d):
            part.momentum = 0.9
        # Output layers start near zero, which would hide everything before them.
        if isinstance(part, nn.Conv2d) and part.out_channels <= 8 and part.in_channels >= 32:
            nn.init.normal_(part.weight, std=2 / part.weight[0].numel() ** 0.5)
            part.bias = nn.Parameter(0.3 * torch.randn(part.out_channels))
    network.train()(torch.cat([discs(2).images, torch.rand(2, 3, TILE, TILE)]))
    return network.eval()


def card_of(network, name, classes=1, switches=None):
    return Card(
        network=name,
        switches=switches or {},
        layout=network.layout,
        classes=("shrub", "cushion")[:classes],
        resolution_m=0.02,
        tile=TILE,
        overlap=16,
    )

"""CryoFlora's backbone and its two necks."""

from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .layers import ConvNorm, Residual
from .unireplk import unireplk_unit

_FUSED = 128


def conv(inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> ConvNorm:
    return ConvNorm(inputs, outputs, kernel, nn.SiLU, stride=stride)


def _doubled(x: Tensor) -> Tensor:
    return F.interpolate(x, scale_factor=2, mode="nearest")


def _conv_pair(width: int) -> list[nn.Module]:
    return [conv(width, width, 3), conv(width, width, 3)]


class _CrossStage(nn.Module):
    """C2f: half the channels pass through a chain of units, and every step is kept."""

    def __init__(self, inputs: int, outputs: int, units: Iterable[nn.Module] = ()) -> None:
        super().__init__()
        self._half = outputs // 2
        self.enter = conv(inputs, outputs)
        self.units = nn.ModuleList(list(units) or [nn.Sequential(*_conv_pair(self._half))])
        self.leave = conv((2 + len(self.units)) * self._half, outputs)

    def forward(self, x: Tensor) -> Tensor:
        steps = [self.enter(x)]
        x = steps[0][:, self._half :]
        for unit in self.units:
            x = unit(x)
            steps.append(x)
        return self.leave(torch.cat(steps, 1))


class _PoolingPyramid(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.enter = conv(width, width // 2)
        self.leave = conv(2 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        steps = [self.enter(x)]
        for _ in range(3):
            steps.append(F.max_pool2d(steps[-1], 5, stride=1, padding=2))
        return self.leave(torch.cat(steps, 1))


class Backbone(nn.Module):
    """Gives maps at 1/4, 1/8, 1/16 and 1/32 of the tile's size."""

    def __init__(self, unireplk: bool) -> None:
        super().__init__()
        self.stem = conv(3, 32, 3, 2)
        stages = []
        for stride, depth, kernel in (4, 1, 7), (8, 2, 7), (16, 2, 13), (32, 1, 13):
            half = 8 * stride
            units = (
                unireplk_unit(half, kernel, stride) if unireplk else Residual(*_conv_pair(half))
                for _ in range(depth)
            )
            halve = conv(half, 2 * half, 3, 2)
            stages.append(nn.Sequential(halve, _CrossStage(2 * half, 2 * half, units)))
        stages[-1].append(_PoolingPyramid(512))
        self.stages = nn.ModuleList(stages)

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = [self.stem(images)]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[1:]


class _Node(nn.Module):
    """Refines a learned weighted mean of its inputs."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.votes = nn.Parameter(torch.ones(inputs))
        self.refine = _CrossStage(_FUSED, _FUSED)

    def forward(self, *maps: Tensor) -> Tensor:
        votes = self.votes.relu()
        shares = votes / (votes.sum() + 1e-4)
        first, *rest = (x * shares[index] for index, x in enumerate(maps))
        return self.refine(sum(rest, first))


class FusionNeck(nn.Module):
    """BIMAFPN: down the levels and up again, each node also hearing its neighbours' inputs."""

    widths = (_FUSED, _FUSED, _FUSED)

    def __init__(self) -> None:
        super().__init__()
        self.lateral = nn.ModuleList(conv(width, _FUSED) for width in (128, 256, 512))
        self.halve = nn.ModuleDict(
            {
                source: conv(64 if source == "p2" else _FUSED, _FUSED, 3, 2)
                for source in ("p2", "l3", "l4", "t3", "t4", "o3", "o4")
            }
        )
        self.t5, self.t4, self.t3 = _Node(2), _Node(3), _Node(3)
        self.o3, self.o4, self.o5 = _Node(2), _Node(4), _Node(3)

    def forward(self, p2: Tensor, *deeper: Tensor) -> list[Tensor]:
        halve = self.halve
        l3, l4, l5 = (lateral(x) for lateral, x in zip(self.lateral, deeper, strict=True))
        t5 = self.t5(halve["l4"](l4), l5)
        from_t5 = _doubled(t5)
        t4 = self.t4(halve["l3"](l3), from_t5, l4)
        from_t4 = _doubled(t4)
        t3 = self.t3(halve["p2"](p2), from_t4, l3)
        o3 = self.o3(from_t4, t3)
        o4 = self.o4(halve["o3"](o3), halve["t3"](t3), t4, from_t5)
        return [o3, o4, self.o5(halve["o4"](o4), halve["t4"](t4), t5)]


class PathNeck(nn.Module):
    """The paper's baseline, a path aggregation network."""

    widths = (128, 256, 512)

    def __init__(self) -> None:
        super().__init__()
        self.n4, self.o3 = _CrossStage(768, 256), _CrossStage(384, 128)
        self.o4, self.o5 = _CrossStage(384, 256), _CrossStage(768, 512)
        self.halve3, self.halve4 = conv(128, 128, 3, 2), conv(256, 256, 3, 2)

    def forward(self, p2: Tensor, p3: Tensor, p4: Tensor, p5: Tensor) -> list[Tensor]:
        n4 = self.n4(torch.cat([_doubled(p5), p4], 1))
        o3 = self.o3(torch.cat([_doubled(n4), p3], 1))
        o4 = self.o4(torch.cat([self.halve3(o3), n4], 1))
        return [o3, o4, self.o5(torch.cat([self.halve4(o4), p5], 1))]

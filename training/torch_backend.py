"""A torch network behind the engine's back-end interface."""

import queue
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from .networks.base import Network

_GPU_PIXELS_PER_BATCH = 1 << 20
_LANES = 3


def _predict(module: nn.Module, tiles: Tensor, half: bool) -> list[Tensor]:
    images = (tiles / 255).contiguous(memory_format=torch.channels_last)
    # Autocast keeps sums, norms and softmaxes in fp32.
    with torch.autocast(tiles.device.type, torch.float16, half, cache_enabled=False):
        outputs = module(images)
    return [output.float().contiguous() for output in outputs]


@dataclass(frozen=True)
class _Lane:
    """A recorded batch with its own stream and buffers, so that copies overlap with compute."""

    stream: torch.cuda.Stream
    graph: torch.cuda.CUDAGraph
    staged: Tensor
    tiles: Tensor
    outputs: list[Tensor]

    @classmethod
    def record(cls, module: nn.Module, shape: tuple[int, ...], half: bool) -> "_Lane":
        stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        with torch.cuda.stream(stream):
            tiles = torch.zeros(shape, dtype=torch.uint8, device="cuda")
            _predict(module, tiles, half)
        with torch.cuda.graph(graph, stream=stream):
            outputs = _predict(module, tiles, half)
        return cls(
            stream, graph, torch.zeros(shape, dtype=torch.uint8).pin_memory(), tiles, outputs
        )

    def run(self, tiles: NDArray[np.uint8]) -> list[np.ndarray]:
        np.copyto(self.staged.numpy()[: len(tiles)], tiles)
        with torch.cuda.stream(self.stream):
            self.tiles.copy_(self.staged, non_blocking=True)
            self.graph.replay()
            results = [output[: len(tiles)].to("cpu", non_blocking=True) for output in self.outputs]
            finished = torch.cuda.Event(blocking=True)
            finished.record()
        finished.synchronize()
        return [result.numpy() for result in results]


class TorchBackend:
    def __init__(self, network: Network, tile: int, device: str, half: bool = False) -> None:
        self._module = network.folded(tile).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.batch = max(1, _GPU_PIXELS_PER_BATCH // tile**2) if device == "cuda" else 1
        self._lanes: queue.SimpleQueue[_Lane] | None = None
        if device == "cuda":
            self._lanes = queue.SimpleQueue()
            torch.cuda.synchronize()
            for _ in range(_LANES):
                self._lanes.put(_Lane.record(self._module, (self.batch, 3, tile, tile), half))

    def run(self, tiles: NDArray[np.uint8]) -> list[np.ndarray]:
        if self._lanes is None:
            return [one.numpy() for one in _predict(self._module, torch.from_numpy(tiles), False)]
        lane = self._lanes.get()
        try:
            return lane.run(tiles)
        finally:
            self._lanes.put(lane)

"""Time the engine on a GPU through torch, from an array in memory to polygons.

Needs neither GDAL nor onnxruntime-gpu. The picture, at the models' working resolution, is
repeated to the wanted size.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import shapely
import torch
from PIL import Image

from tussock.engine.backend import Backend
from tussock.engine.blocks import Task
from tussock.engine.imagery import ArrayImagery
from tussock.engine.sweep import Sweep
from tussock.engine.threads import GPU_WORKERS, ThreadRunner
from tussock.models.card import Card
from tussock.training.export import load_network
from tussock.training.networks.base import Network, Predictor
from tussock.training.torch_backend import TorchBackend


class PlainLoop:
    """The network as trained, in fp32, one tile at a time."""

    batch = 1

    def __init__(self, network: Network) -> None:
        self._predictor = Predictor(network).cuda().eval().requires_grad_(False)

    def run(self, tiles: np.ndarray) -> list[np.ndarray]:
        outputs = self._predictor(torch.from_numpy(tiles).cuda() / 255)
        return [output.cpu().numpy() for output in outputs]


def timed(
    picture: np.ndarray, side: int, backend: Backend, card: Card, workers: int
) -> tuple[float, np.ndarray]:
    """Return megapixels per second, and the polygons."""
    repeats = -(-side // min(picture.shape[1:]))
    values = np.ascontiguousarray(np.tile(picture, (1, repeats, repeats))[:, :side, :side])
    task, started = Task(ArrayImagery(values), backend, card), time.perf_counter()
    found = [part.polygons() for part in Sweep(task).objects(ThreadRunner(task, workers))]
    return side**2 / 1e6 / (time.perf_counter() - started), np.concatenate(found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--side", type=int, default=16000)
    parser.add_argument("--plain-side", type=int, default=3000)
    parser.add_argument("--workers", type=int, nargs="+", default=[GPU_WORKERS])
    args = parser.parse_args()
    picture = np.asarray(Image.open(args.picture).convert("RGB")).transpose(2, 0, 1)
    print(torch.cuda.get_device_name())
    print("| Network | Workers | Mpx/s | Plain loop | Ratio | Count and area against it |")
    print("|---" * 6 + "|")
    for path in args.models:
        network, card = load_network(path)
        fast, plain = TorchBackend(network, card.tile, "cuda", half=True), PlainLoop(network)
        timed(picture, card.tile, plain, card, 1)
        slow, expected = timed(picture, args.plain_side, plain, card, 1)
        _, found = timed(picture, args.plain_side, fast, card, args.workers[0])
        area = shapely.area(found).sum() / shapely.area(expected).sum() - 1
        for workers in args.workers:
            speed, _ = timed(picture, args.side, fast, card, workers)
            print(
                f"| `{card.network}` | {workers} | {speed:.0f} | {slow:.1f} | {speed / slow:.1f}x "
                f"| {len(found)} of {len(expected)}; {area:+.2%} |",
                flush=True,
            )


if __name__ == "__main__":
    main()

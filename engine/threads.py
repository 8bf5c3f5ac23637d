"""Blocks processed by this machine's cores."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field

import cv2
import numpy as np

from .backend import usable_cores
from .blocks import BlockResult, Task
from .imagery import Window
from .tiles import TileStore

Panel = list[Window]
"""Blocks that share their tiles, in the order of work."""
Results = Generator[BlockResult | None, None, None]
"""Results in the order of the blocks, with a None now and then to show that work goes on."""
Runner = Callable[[list[Panel]], Results]

_MOST_WORKERS = 16
_LARGEST_REUSED_BYTES = 31 << 20
GPU_WORKERS = 4
"""Beside a GPU, more workers only take turns at the interpreter lock."""
HEARTBEAT_SECONDS = 0.2


def default_workers() -> int:
    return min(usable_cores(), _MOST_WORKERS)


@dataclass(frozen=True)
class ThreadRunner:
    task: Task
    workers: int = field(default_factory=default_workers)

    def __call__(self, panels: list[Panel]) -> Results:
        # The workers are the parallelism; OpenCV's own threads would only compete with them.
        cv2.setNumThreads(1)
        # Once glibc has freed a piece this large, it keeps a block's maps for the next block.
        np.empty(_LARGEST_REUSED_BYTES, np.uint8)
        tile_pool = ThreadPoolExecutor(self.workers, "tiles")
        block_pool = ThreadPoolExecutor(self.workers, "blocks")

        def process(block: Window, store: TileStore) -> BlockResult:
            return self.task.process(block, store.tiles(self.task.needs(block)))

        def submitted() -> Iterator[Future[BlockResult]]:
            for panel in panels:
                store = TileStore(self.task.predictor, tile_pool, map(self.task.needs, panel))
                for block in panel:
                    yield block_pool.submit(process, block, store)

        try:
            for future in ahead(submitted(), self.workers + 1):
                while not wait([future], HEARTBEAT_SECONDS).done:
                    yield None
                yield future.result()
        finally:
            block_pool.shutdown(wait=False, cancel_futures=True)
            tile_pool.shutdown(cancel_futures=True)
            block_pool.shutdown()


def ahead(items: Iterable, count: int) -> Iterator:
    """Yield the items, always having drawn this many more."""
    drawn: deque = deque()
    for item in items:
        drawn.append(item)
        if len(drawn) > count:
            yield drawn.popleft()
    yield from drawn

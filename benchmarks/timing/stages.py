"""What each stage of the engine costs when it has a core to itself."""

import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import cv2
import numpy as np

from tussock.engine.blocks import BlockResult
from tussock.engine.scale import open_images
from tussock.engine.sweep import Sweep
from tussock.engine.threads import Panel, Results
from tussock.engine.tiles import TileStore
from tussock.engine.vectors import Layer
from tussock.engine.workers import LocalWorkers
from tussock.engine.writer import ObjectWriter
from tussock.jobs.feedback import Feedback
from tussock.jobs.segment import Segment
from tussock.models.load import load_model

_STAGES = _DECODING, _NETWORK, _TILES, _OUTLINING, _JOINING, _WRITING = (
    "Decoding",
    "Network",
    "Preparing and weighting tiles",
    "Blending and outlining",
    "Joining",
    "Measuring and writing",
)


class _Clock:
    """Charges CPU time to the innermost stage. Only one thread may work at a time."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)

    def charging(self, stage: str, function: Callable) -> Callable:
        def charged(*arguments: Any) -> Any:
            before = self._unclaimed()
            result = function(*arguments)
            spent = self._unclaimed() - before
            self.seconds[stage] += spent
            return result

        return charged

    def _unclaimed(self) -> float:
        return time.process_time() - sum(self.seconds.values())


def stage_seconds(raster: Path, model_path: Path, output: Path) -> dict[str, float]:
    """Run the engine's parts one after another, and return the CPU seconds of each."""
    cv2.setNumThreads(1)
    request = Segment(rasters=(str(raster),), model=str(model_path), output=output)
    model, clock = load_model(request.model), _Clock()
    with open_images(request, model.card, Feedback()) as (image,), ThreadPoolExecutor(1) as pool:
        plain, _ = LocalWorkers(request, model, threads=1).prepare(0, image)
        read = clock.charging(_DECODING, plain.imagery.read)
        infer = clock.charging(_NETWORK, plain.backend.run)
        task = replace(
            plain,
            imagery=SimpleNamespace(shape=plain.imagery.shape, read=read),
            backend=SimpleNamespace(batch=plain.backend.batch, run=infer),
        )
        blank = Layer(np.empty(0, object), {}, image.crs)
        writer = ObjectWriter(output, blank, model.card.classes, request)

        def one_at_a_time(panels: list[Panel]) -> Results:
            for panel in panels:
                store = TileStore(task.predictor, pool, map(task.needs, panel))
                for block in panel:
                    tiles = clock.charging(_TILES, store.tiles)(task.needs(block))
                    yield clock.charging(_OUTLINING, task.process)(block, tiles)

        def sweep() -> None:
            for found in Sweep(task, in_bands=image.mosaic.is_striped).run(one_at_a_time):
                objects = found.objects if isinstance(found, BlockResult) else found
                clock.charging(_WRITING, writer.add)(objects, image, None, 1)
            clock.charging(_WRITING, writer.flush)()

        clock.charging(_JOINING, sweep)()
    output.unlink()
    return {stage: clock.seconds[stage] for stage in _STAGES}

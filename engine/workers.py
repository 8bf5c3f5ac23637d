"""Who processes a run's blocks."""

from typing import Protocol

from ..jobs.segment import Segment
from ..models.load import Model
from .backend import Backend
from .blocks import Task
from .devices import Device, open_device
from .scale import WorkingImage
from .threads import GPU_WORKERS, Runner, ThreadRunner, default_workers


class Workers(Protocol):
    device: Device

    def prepare(self, index: int, image: WorkingImage) -> tuple[Task, Runner]:
        """Get ready for the run's mosaic of this number."""


def task_for(request: Segment, model: Model, image: WorkingImage, backend: Backend) -> Task:
    return Task(
        image.imagery,
        backend,
        model.card,
        model.context,
        model.lists_detections,
        keeps_probability=request.probability is not None,
        counts_doubt=request.review_areas > 0,
    )


class LocalWorkers:
    def __init__(self, request: Segment, model: Model, threads: int | None = None) -> None:
        self._request, self._model, self._threads = request, model, threads or default_workers()
        exact = request.precision == "fp32"
        self._backend, self.device = open_device(model, request.device, exact, self._threads)
        if self.device.name != "cpu":
            self._threads = min(self._threads, GPU_WORKERS)

    def prepare(self, index: int, image: WorkingImage) -> tuple[Task, Runner]:
        task = task_for(self._request, self._model, image, self._backend)
        return task, ThreadRunner(task, self._threads)

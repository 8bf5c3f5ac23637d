"""Who processes a run's blocks."""

from typing import Protocol

from ..jobs.segment import Segment
from ..models.load import Model
from .backend import Backend
from .blocks import Task
from .devices import open_device
from .scale import WorkingImage
from .threads import Runner, ThreadRunner


class Workers(Protocol):
    device: str
    description: str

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
    def __init__(self, request: Segment, model: Model) -> None:
        self._request, self._model = request, model
        device = open_device(model, request.device)
        self.backend, self.device = device.backend, device.name
        self.description = f"{device.name} ({device.reason})"

    def prepare(self, index: int, image: WorkingImage) -> tuple[Task, Runner]:
        task = task_for(self._request, self._model, image, self.backend)
        return task, ThreadRunner(task)

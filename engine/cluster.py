"""Blocks processed by the workers of a Dask cluster."""

import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any

from ..errors import DeviceError, SetupError, TussockError
from ..jobs.feedback import Feedback
from ..jobs.segment import Segment
from ..models.load import Model
from .blocks import BlockResult, Task
from .devices import Device
from .onnx_backend import CpuBackend
from .scale import WorkingImage, open_images
from .threads import HEARTBEAT_SECONDS, Panel, Results, Runner, ThreadRunner, ahead
from .workers import LocalWorkers, task_for

try:
    import distributed
except ModuleNotFoundError as error:
    raise SetupError("A scheduler needs Dask. Install tussock[cluster] with pip.") from error

_SECONDS_TO_CONNECT = 20
_MOST_BLOCKS_PER_TASK = 24


class _Station(distributed.WorkerPlugin):
    """A worker's own model and open rasters. Dask also sets it up on workers that join later."""

    def __init__(self, request: Segment, model: Model) -> None:
        self._request, self._model = request, model

    def setup(self, worker: Any) -> None:
        self._stack = ExitStack()
        opened = open_images(self._request, self._model.card, Feedback())
        self.images = self._stack.enter_context(opened)
        self.local = LocalWorkers(self._request, self._model, worker.state.nthreads)

    def teardown(self, worker: Any) -> None:
        self._stack.close()


def _process(station: str, index: int, blocks: Panel) -> list[BlockResult]:
    here: Any = distributed.get_worker().plugins[station]
    task, _ = here.local.prepare(index, here.images[index])
    return [result for result in ThreadRunner(task, 1)([blocks]) if result is not None]


def _device(station: str, dask_worker: Any) -> tuple[str, str]:
    device = dask_worker.plugins[station].local.device
    return device.name, device.precision


class ClusterWorkers:
    def __init__(self, request: Segment, model: Model) -> None:
        self._request, self._model = request, model
        self._station = f"tussock-{uuid.uuid4().hex}"
        with ExitStack() as stack, self._explained():
            client = distributed.Client(
                request.scheduler, timeout=_SECONDS_TO_CONNECT, set_as_default=False
            )
            self._client = stack.enter_context(client)
            client.wait_for_workers(1, _SECONDS_TO_CONNECT)
            stack.callback(self._dismiss)
            located = replace(request, rasters=tuple(request.located_rasters()))
            client.register_plugin(_Station(located, model), self._station)
            devices = client.run(_device, self._station)
            self._threads = sum(client.nthreads().values())
            self.close = stack.pop_all().close
        names, precisions = (
            "+".join(sorted(set(column))) for column in zip(*devices.values(), strict=True)
        )
        self.device = Device(names, precisions, f"{len(devices)} Dask workers")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except TussockError:
            raise
        except (OSError, ValueError, distributed.KilledWorker, distributed.CancelledError) as error:
            raise DeviceError(
                f"The Dask cluster at {self._request.scheduler} failed: {error}. Check the "
                "address, and that its workers run and have Tussock and enough memory."
            ) from error

    def _dismiss(self) -> None:
        with suppress(OSError, ValueError):
            self._client.unregister_worker_plugin(self._station)

    def prepare(self, index: int, image: WorkingImage) -> tuple[Task, Runner]:
        def run(panels: list[Panel]) -> Results:
            # Blocks of one task share tiles, but every worker should get several tasks.
            size = min(_MOST_BLOCKS_PER_TASK, 1 + sum(map(len, panels)) // (4 * self._threads))
            futures = (
                self._client.submit(
                    _process, self._station, index, panel[at : at + size], pure=False
                )
                for panel in panels
                for at in range(0, len(panel), size)
            )
            with self._explained():
                for future in ahead(futures, 2 * self._threads):
                    while (results := _finished(future)) is None:
                        yield None
                    yield from results

        return task_for(self._request, self._model, image, CpuBackend(self._model)), run


def _finished(future: Any) -> list[BlockResult] | None:
    try:
        return future.result(HEARTBEAT_SECONDS)
    except TimeoutError:
        return None

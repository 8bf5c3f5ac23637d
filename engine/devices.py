"""Choosing where a model runs, and saying so."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from ..errors import DeviceError
from ..models.load import Model
from .backend import Backend
from .cached import CachedFile
from .onnx_backend import CpuBackend, open_cuda
from .openvino_backend import OpenVinoBackend, native_precisions
from .threads import default_workers
from .webgpu import describe_webgpu, has_webgpu, open_webgpu

_TOLERANCE = 0.02
_SECONDS_TO_RACE = 0.3
_LEAD_WORTH_TAKING = 1.2
_SUPPORT = {"cuda": "CUDA", "webgpu": "WebGPU"}


@dataclass(frozen=True)
class Device:
    name: str
    precision: str
    reason: str

    def __str__(self) -> str:
        return f"{self.name} in {self.precision} ({self.reason})"


def open_device(model: Model, wanted: str, exact: bool, streams: int) -> tuple[Backend, Device]:
    """`wanted` is auto, cpu, cuda or webgpu; `exact` rules out reduced precision."""
    reason = "as asked"
    if wanted != "cpu":
        try:
            return _open_gpu(model, "webgpu" if wanted == "webgpu" else "cuda", exact)
        except DeviceError as error:
            if wanted != "auto":
                raise DeviceError(
                    f"The GPU cannot be used: {error}. Set the device to auto or cpu, or install "
                    f"{_SUPPORT[wanted]} support ('Set up Tussock' in QGIS)."
                ) from error
            reason = str(error)
    usable = () if exact or not model.card.precisions else native_precisions()
    precision = next((one for one in usable if one in model.card.precisions), "fp32")
    cpu = CpuBackend(model) if precision == "fp32" else OpenVinoBackend(model, precision, streams)
    if wanted == "auto" and has_webgpu():
        try:
            return _open_faster_webgpu(model, cpu, precision, streams)
        except DeviceError as error:
            reason += f"; {error}"
    return cpu, Device("cpu", precision, reason)


def _open_gpu(model: Model, name: str, exact: bool) -> tuple[Backend, Device]:
    half = name == "cuda" and "fp16" in model.card.precisions and not exact
    gpu = open_cuda(model, half) if name == "cuda" else open_webgpu(model)
    check_against(gpu, CpuBackend(model), model)
    return gpu, Device(name, "fp16" if half else "fp32", "a trial tile agreed with the CPU")


def _open_faster_webgpu(
    model: Model, cpu: Backend, precision: str, streams: int
) -> tuple[Backend, Device]:
    """The race is run once, so that later runs start at once and take the same device."""
    verdict = CachedFile.of([describe_webgpu(), model.sha256, precision, streams])
    if (known := verdict.read()) != b"cpu":
        gpu, device = _open_gpu(model, "webgpu", exact=True)
        if known is None:
            lead = tiles_per_second(gpu, model, 1) / tiles_per_second(cpu, model, streams)
            verdict.write(known := b"gpu" if lead > _LEAD_WORTH_TAKING else b"cpu")
        if known == b"gpu":
            return gpu, replace(device, reason="it agreed with the CPU, and measured faster")
    raise DeviceError("WebGPU measured no faster than the CPU")


def tiles_per_second(backend: Backend, model: Model, threads: int) -> float:
    tiles = np.repeat(_trial_tile(model), backend.batch, axis=0)

    def rate(_: int) -> float:
        backend.run(tiles)
        started, done = time.perf_counter(), 0
        while (spent := time.perf_counter() - started) < _SECONDS_TO_RACE:
            backend.run(tiles)
            done += len(tiles)
        return done / spent

    with ThreadPoolExecutor(threads) as pool:
        return sum(pool.map(rate, range(threads)))


def reduced_precisions(model: Model) -> tuple[str, ...]:
    """Return those that this machine could run the model in."""
    try:
        _open_gpu(model, "cuda", exact=True)
    except DeviceError:
        return native_precisions()
    return (*native_precisions(), "fp16")


def open_reduced(model: Model, precision: str) -> Backend:
    if precision == "fp16":
        return open_cuda(model, half=True)
    return OpenVinoBackend(model, precision, default_workers(), cached=False)


def _trial_tile(model: Model) -> np.ndarray:
    side = model.card.tile + 2 * model.context
    patches = np.random.default_rng(0).integers(0, 256, (1, len(model.card.bands), 16, 16))
    spread = np.arange(side) * 16 // side
    return np.ascontiguousarray(patches[..., spread[:, None], spread], np.uint8)


def check_against(candidate: Backend, reference: Backend, model: Model) -> None:
    tile = _trial_tile(model)
    pairs = list(zip(candidate.run(tile), reference.run(tile), strict=True))
    # Rows of a list of detections swap places on the least difference in score.
    for got, expected in pairs[model.lists_detections :]:
        if not np.allclose(got, expected, _TOLERANCE, _TOLERANCE * max(1, np.abs(expected).mean())):
            raise DeviceError("its result for a trial tile differs from the CPU's")

"""Choosing where a model runs, and saying so."""

from dataclasses import dataclass

import numpy as np

from ..errors import DeviceError
from ..models.load import Model
from .backend import Backend
from .onnx_backend import CpuBackend, open_cuda
from .openvino_backend import OpenVinoBackend, native_precisions
from .threads import default_workers

_TOLERANCE = 0.02


@dataclass(frozen=True)
class Device:
    name: str
    precision: str
    reason: str

    def __str__(self) -> str:
        return f"{self.name} in {self.precision} ({self.reason})"


def open_device(model: Model, wanted: str, exact: bool, streams: int) -> tuple[Backend, Device]:
    """`wanted` is auto, cpu or cuda; `exact` rules out reduced precision."""
    reason = "as asked"
    if wanted != "cpu":
        try:
            half = "fp16" in model.card.precisions and not exact
            gpu = open_cuda(model, half)
            check_against(gpu, CpuBackend(model), model)
            return gpu, Device(
                "cuda", "fp16" if half else "fp32", "a trial tile agreed with the CPU"
            )
        except DeviceError as error:
            if wanted == "cuda":
                raise DeviceError(
                    f"The GPU cannot be used: {error}. Set the device to auto or cpu, or install "
                    "CUDA support ('Set up Tussock' in QGIS)."
                ) from error
            reason = str(error)
    if model.card.precisions and not exact:
        for precision in native_precisions():
            if precision in model.card.precisions:
                return OpenVinoBackend(model, precision, streams), Device("cpu", precision, reason)
    return CpuBackend(model), Device("cpu", "fp32", reason)


def reduced_precisions(model: Model) -> tuple[str, ...]:
    """Return those that this machine could run the model in."""
    on_gpu = open_device(model, "auto", True, 1)[1].name == "cuda"
    return native_precisions() + (("fp16",) if on_gpu else ())


def open_reduced(model: Model, precision: str) -> Backend:
    if precision == "fp16":
        return open_cuda(model, half=True)
    return OpenVinoBackend(model, precision, default_workers(), cached=False)


def check_against(candidate: Backend, reference: Backend, model: Model) -> None:
    side = model.card.tile + 2 * model.context
    patches = np.random.default_rng(0).integers(0, 256, (1, len(model.card.bands), 16, 16))
    spread = np.arange(side) * 16 // side
    tile = np.ascontiguousarray(patches[..., spread[:, None], spread], np.uint8)
    pairs = list(zip(candidate.run(tile), reference.run(tile), strict=True))
    # Rows of a list of detections swap places on the least difference in score.
    for got, expected in pairs[model.lists_detections :]:
        if not np.allclose(got, expected, _TOLERANCE, _TOLERANCE * max(1, np.abs(expected).mean())):
            raise DeviceError("its result for a trial tile differs from the CPU's")

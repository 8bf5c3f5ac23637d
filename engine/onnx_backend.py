"""Networks run by ONNX Runtime, on the CPU or an NVIDIA GPU."""

import sys
import threading
from contextlib import redirect_stdout

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from ..errors import DeviceError, ModelError
from ..models.load import Model
from .backend import padded

CUDA = "CUDAExecutionProvider"
_GPU_PIXELS_PER_BATCH = 2 << 20
_OUT_OF_MEMORY = ("out of memory", "failed to allocate", "alloc_failed", "bad allocation")

onnxruntime.disable_telemetry_events()


def _session(model: Model, providers: list) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    # One stream per core is faster than all cores on one tile.
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model.graph, options, providers)
    session.disable_fallback()
    return session


class CpuBackend:
    def __init__(self, model: Model) -> None:
        self.batch = model.fixed_batch or 1
        self._name = model.card.name
        try:
            self._session = _session(model, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors have no base of their own
            raise self._unusable(error) from error
        self._input = self._session.get_inputs()[0].name

    def _unusable(self, error: Exception) -> ModelError:
        return ModelError(f"The model {self._name} does not run: {error} Export or train it again.")

    def run(self, tiles: NDArray[np.uint8]) -> list[np.ndarray]:
        try:
            outputs = self._session.run(None, {self._input: padded(tiles, self.batch)})
        except Exception as error:
            raise self._unusable(error) from error
        return [output[: len(tiles)] for output in outputs]


class CudaBackend:
    def __init__(self, model: Model) -> None:
        if CUDA not in onnxruntime.get_available_providers():
            raise DeviceError("the installed ONNX Runtime is the build without CUDA")
        with redirect_stdout(sys.stderr):
            onnxruntime.preload_dlls()
        try:
            self._session = _session(model, [(CUDA, {"cudnn_conv_algo_search": "HEURISTIC"})])
        except Exception as error:
            raise DeviceError(f"CUDA did not start: {error}") from error
        # Without a GPU, ONNX Runtime hands back a working CPU session and only logs it.
        if CUDA not in self._session.get_providers():
            raise DeviceError("no NVIDIA GPU was found, or its driver is too old")
        self._input = self._session.get_inputs()[0].name
        self._shrinks = model.fixed_batch is None
        self.batch = model.fixed_batch or max(1, _GPU_PIXELS_PER_BATCH // model.card.tile**2)
        # Two, so that one batch is copied while the other is computed.
        self._turns = threading.Semaphore(2)

    def run(self, tiles: NDArray[np.uint8]) -> list[np.ndarray]:
        batch = self.batch
        if len(tiles) > batch:
            parts = [self.run(tiles[at : at + batch]) for at in range(0, len(tiles), batch)]
            return [np.concatenate(outputs) for outputs in zip(*parts, strict=True)]
        try:
            with self._turns:
                outputs = self._session.run(None, {self._input: padded(tiles, batch)})
        except Exception as error:
            is_full = any(sign in str(error).lower() for sign in _OUT_OF_MEMORY)
            if not (is_full and self._shrinks and batch > 1):
                raise DeviceError(f"The GPU failed: {error} Set the device to cpu.") from error
            self.batch = min(self.batch, batch // 2)
            return self.run(tiles)
        return [output[: len(tiles)] for output in outputs]

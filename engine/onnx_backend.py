"""Networks run by ONNX Runtime, on the CPU or an NVIDIA GPU."""

import queue
import sys
from contextlib import redirect_stdout
from dataclasses import replace
from typing import Any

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


def open_session(
    model: Model, providers: list | None, plugin: Any = None
) -> onnxruntime.InferenceSession:
    """`plugin` is a device of a provider that is not built in, and takes the others' place."""
    options = onnxruntime.SessionOptions()
    if plugin is not None:
        options.add_provider_for_devices([plugin], {})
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
            self._session = open_session(model, ["CPUExecutionProvider"])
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


class BatchedBackend:
    """Runs batches of one shape from buffers that stay in the device's memory."""

    def __init__(
        self,
        session: onnxruntime.InferenceSession,
        memory: str,
        model: Model,
        pixels: int = _GPU_PIXELS_PER_BATCH,
        lanes: int = 2,
    ) -> None:
        self._session, self._memory = session, memory
        self._shrinks = model.fixed_batch is None
        self.batch = model.fixed_batch or max(1, pixels // model.card.tile**2)
        # With two lanes, one batch is copied while the other is computed.
        self._lanes: queue.SimpleQueue[onnxruntime.OrtValue | None] = queue.SimpleQueue()
        for _ in range(lanes):
            self._lanes.put(None)

    def run(self, tiles: NDArray[np.uint8]) -> list[np.ndarray]:
        batch = self.batch
        if len(tiles) > batch:
            parts = [self.run(tiles[at : at + batch]) for at in range(0, len(tiles), batch)]
            return [np.concatenate(outputs) for outputs in zip(*parts, strict=True)]
        try:
            return [output[: len(tiles)] for output in self._run_bound(padded(tiles, batch))]
        except Exception as error:
            is_full = any(sign in str(error).lower() for sign in _OUT_OF_MEMORY)
            if not (is_full and self._shrinks and batch > 1):
                raise DeviceError(f"The GPU failed: {error} Set the device to cpu.") from error
        self.batch = min(self.batch, batch // 2)
        return self.run(tiles)

    def _run_bound(self, tiles: NDArray[np.uint8]) -> list[np.ndarray]:
        buffer = self._lanes.get()
        try:
            if buffer is None or tuple(buffer.shape()) != tiles.shape:
                buffer = onnxruntime.OrtValue.ortvalue_from_shape_and_type(
                    tiles.shape, np.uint8, self._memory
                )
            buffer.update_inplace(np.ascontiguousarray(tiles))
            binding = self._session.io_binding()
            binding.bind_ortvalue_input(self._session.get_inputs()[0].name, buffer)
            for output in self._session.get_outputs():
                binding.bind_output(output.name, self._memory)
            self._session.run_with_iobinding(binding)
            return binding.copy_outputs_to_cpu()
        finally:
            self._lanes.put(buffer)


def open_cuda(model: Model, half: bool = False) -> BatchedBackend:
    if CUDA not in onnxruntime.get_available_providers():
        raise DeviceError("the installed ONNX Runtime is the build without CUDA")
    with redirect_stdout(sys.stderr):
        onnxruntime.preload_dlls()
    if half:
        from ..models.half import halved

        model = replace(model, graph=halved(model.graph))
    try:
        session = open_session(model, [(CUDA, {"cudnn_conv_algo_search": "HEURISTIC"})])
    except Exception as error:
        raise DeviceError(f"CUDA did not start: {error}") from error
    # Without a GPU, ONNX Runtime hands back a working CPU session and only logs it.
    if CUDA not in session.get_providers():
        raise DeviceError("no NVIDIA GPU was found, or its driver is too old")
    return BatchedBackend(session, "cuda", model)

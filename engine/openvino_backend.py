"""Networks run by OpenVINO in reduced precision, on x86 processors that have it built in."""

import importlib.util
import threading
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..models.int8 import quantised
from ..models.load import Model

PRECISIONS = ("int8", "bf16")
"""The faster first."""


@cache
def native_precisions() -> tuple[str, ...]:
    if importlib.util.find_spec("openvino") is None:
        return ()
    from numpy._core._multiarray_umath import __cpu_features__ as features

    # Without VNNI, sums of 8-bit products can overflow, and the answer would depend on the CPU.
    present = {"int8": features.get("AVX512VNNI"), "bf16": "BF16" in _capabilities()}
    return tuple(name for name in PRECISIONS if present[name])


def _capabilities() -> list[str]:
    import openvino

    return openvino.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


class OpenVinoBackend:
    batch = 1

    def __init__(self, model: Model, precision: str, streams: int) -> None:
        import openvino

        card, core = model.card, openvino.Core()
        is_int8 = precision == "int8"
        graph = core.read_model(
            quantised(model.graph, card.int8_ranges) if is_int8 else model.graph
        )
        graph.reshape([1, len(card.bands), card.tile, card.tile])
        settings = {
            "INFERENCE_PRECISION_HINT": "bf16" if "bf16" in native_precisions() else "f32",
            "NUM_STREAMS": streams,
            "INFERENCE_NUM_THREADS": streams,
            "ENABLE_CPU_PINNING": False,
        }
        self._compiled = core.compile_model(graph, "CPU", settings)
        self._own = threading.local()

    def run(self, tiles: NDArray[np.uint8]) -> list[np.ndarray]:
        if not hasattr(self._own, "request"):
            self._own.request = self._compiled.create_infer_request()
        request: Any = self._own.request
        request.start_async(tiles, share_inputs=True)
        request.wait()
        return [tensor.data.copy() for tensor in request.output_tensors]

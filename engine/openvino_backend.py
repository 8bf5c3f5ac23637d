"""Networks run by OpenVINO in reduced precision, on x86 processors that have it built in."""

import importlib.util
import io
import threading
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import __version__
from ..models.int8 import quantised, saturating_graph
from ..models.load import Model
from .cached import CachedFile

PRECISIONS = ("int8", "bf16")
"""The faster first."""


@cache
def _core() -> Any:
    import openvino

    return openvino.Core()


@cache
def native_precisions() -> tuple[str, ...]:
    if importlib.util.find_spec("openvino") is None:
        return ()
    has_bf16 = "BF16" in _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    present = {"int8": _sums_bytes_exactly(), "bf16": has_bf16}
    return tuple(name for name in PRECISIONS if present[name])


def _sums_bytes_exactly() -> bool:
    """Without VNNI, sums of 8-bit products overflow, and no library reports all kinds of VNNI."""
    graph, ones = saturating_graph()
    compiled = _core().compile_model(_core().read_model(graph), "CPU", _settings("f32", 1))
    return np.allclose(compiled(ones)[0], 1, atol=1e-3)


def _settings(floats: str, streams: int) -> dict[str, Any]:
    return {
        "INFERENCE_PRECISION_HINT": floats,
        "NUM_STREAMS": streams,
        "INFERENCE_NUM_THREADS": streams,
        "ENABLE_CPU_PINNING": False,
    }


class OpenVinoBackend:
    batch = 1

    def __init__(self, model: Model, precision: str, streams: int, cached: bool = True) -> None:
        card = model.card
        in_bf16 = "bf16" in native_precisions() and (precision == "bf16" or card.int8_with_bf16)
        settings = _settings("bf16" if in_bf16 else "f32", streams)
        shape = 1, len(card.bands), card.tile, card.tile

        def compile_model() -> Any:
            graph = _core().read_model(
                quantised(model.graph, card.int8_ranges, card.int8_method)
                if precision == "int8"
                else model.graph
            )
            graph.reshape(list(shape))
            return _core().compile_model(graph, "CPU", settings)

        if cached:
            file = CachedFile.of([_platform(), model.sha256, precision, settings])
            if kept := file.read():
                self._compiled = _core().import_model(io.BytesIO(kept), "CPU", settings)
            else:
                self._compiled = compile_model()
                file.write(self._compiled.export_model().getvalue())
        else:
            self._compiled = compile_model()
        self._own = threading.local()
        # OpenVINO's bindings can deadlock if two threads are the first to use them.
        self.run(np.zeros(shape, np.uint8))

    def run(self, tiles: NDArray[np.uint8]) -> list[np.ndarray]:
        if not hasattr(self._own, "request"):
            self._own.request = self._compiled.create_infer_request()
        request: Any = self._own.request
        return list(request.infer(tiles, share_inputs=True).to_tuple())


def _platform() -> list[Any]:
    """All that a compiled model depends on, besides the model and its settings."""
    build = _core().get_versions("CPU")["CPU"].build_number
    return [
        __version__,
        build,
        _core().get_property("CPU", "FULL_DEVICE_NAME"),
        native_precisions(),
    ]

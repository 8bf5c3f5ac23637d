"""Networks run on any maker's GPU, through ONNX Runtime's optional WebGPU provider."""

import importlib.util
from functools import cache
from typing import Any

import onnxruntime

from ..errors import DeviceError
from ..models.load import Model
from .onnx_backend import BatchedBackend, open_session

_PACKAGE = "onnxruntime_ep_webgpu"
# Built-in GPUs limit the size of one buffer.
_PIXELS_PER_BATCH = 1 << 18


def has_webgpu() -> bool:
    return importlib.util.find_spec(_PACKAGE) is not None


@cache
def _registered_name() -> str:
    provider = importlib.import_module(_PACKAGE)
    onnxruntime.register_execution_provider_library("webgpu", provider.get_library_path())
    return provider.get_ep_name()


def _device() -> Any:
    if not has_webgpu():
        raise DeviceError("the WebGPU provider is not installed")
    try:
        name = _registered_name()
    except Exception as error:  # ONNX Runtime's errors have no base of their own
        raise DeviceError(f"the WebGPU provider did not load: {error}") from error
    for device in onnxruntime.get_ep_devices():
        if device.ep_name == name:
            return device
    raise DeviceError("WebGPU finds no GPU")


def describe_webgpu() -> list[Any]:
    """Return what its speed depends on."""
    found = _device()
    return [found.ep_metadata.get("version"), found.device.vendor_id, found.device.device_id]


def open_webgpu(model: Model) -> BatchedBackend:
    device = _device()
    try:
        session = open_session(model, None, device)
    except Exception as error:
        raise DeviceError(f"WebGPU did not start: {error}") from error
    if device.ep_name not in session.get_providers():
        raise DeviceError("WebGPU did not start")
    return BatchedBackend(session, "cpu", model, _PIXELS_PER_BATCH, lanes=1)

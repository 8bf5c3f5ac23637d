"""The code that drives a GPU, run here on ONNX Runtime's CPU provider."""

from dataclasses import replace

import numpy as np
import onnx
import pytest

from tussock.engine.onnx_backend import BatchedBackend, CpuBackend, open_session
from tussock.errors import DeviceError
from tussock.models.half import halved
from tussock.models.load import load_model
from tussock.training.scenes import draw_scene


@pytest.fixture(scope="module")
def model():
    return load_model("tree-crowns")


@pytest.fixture(scope="module")
def tiles():
    image = draw_scene(512, 0).image
    return np.stack([image, image[:, ::-1], image[:, :, ::-1]])


class SmallCard:
    """A session on a device that has room for only so many tiles."""

    def __init__(self, session, room):
        self.session, self.room = session, room

    def __getattr__(self, name):
        return getattr(self.session, name)

    def run_with_iobinding(self, binding):
        self.session.run_with_iobinding(binding)
        if binding.get_outputs()[0].shape()[0] > self.room:
            raise RuntimeError("BFCArena: Failed to allocate memory for requested buffer")


def test_running_out_of_memory_shrinks_the_batch(model, tiles):
    session = open_session(model, ["CPUExecutionProvider"])
    backend = BatchedBackend(SmallCard(session, 2), "cpu", model)
    (maps,) = backend.run(tiles)

    assert backend.batch == 2
    expected = np.concatenate([CpuBackend(model).run(tile[None])[0] for tile in tiles])
    np.testing.assert_allclose(maps, expected, atol=1e-5)
    with pytest.raises(DeviceError, match="Set the device to cpu"):
        BatchedBackend(SmallCard(session, 0), "cpu", replace(model, fixed_batch=1)).run(tiles)


def test_the_fp16_graph_has_half_weights_and_nearly_the_same_maps(model, tiles):
    half = replace(model, graph=halved(model.graph))
    kernels = [
        one
        for one in onnx.load_from_string(half.graph).graph.initializer
        if len(one.dims) == 4 and one.dims[0] > 1
    ]

    assert {kernel.data_type for kernel in kernels} == {onnx.TensorProto.FLOAT16}
    np.testing.assert_allclose(
        *(CpuBackend(one).run(tiles[:1])[0] for one in (half, model)), atol=0.02
    )

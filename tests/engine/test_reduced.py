"""Rounding to int8, and running and keeping what OpenVINO compiles."""

import os
import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tussock.engine import openvino_backend
from tussock.engine.cached import MOST_KEPT, CachedFile
from tussock.engine.openvino_backend import OpenVinoBackend, native_precisions
from tussock.jobs.places import data_folder
from tussock.models.card import Card
from tussock.models.int8 import balanced, convolutions, quantised
from tussock.models.load import load_model
from tussock.training.scenes import draw_scene

needs_int8 = pytest.mark.skipif("int8" not in native_precisions(), reason="no VNNI here")


@pytest.fixture(scope="module")
def model():
    model = load_model("tree-crowns")
    inputs = [node.input[0] for node in convolutions(onnx.load_from_string(model.graph))]
    ranges = {name: (0.0, 6.0) for name in inputs if "Clip" in name}
    return replace(model, card=model.card.model_copy(update={"int8_ranges": ranges}))


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(1, 40), st.sampled_from([1, 3]))
def test_balanced_rounding_keeps_each_kernels_sum(seed, inputs, kernel):
    weights = np.random.default_rng(seed).uniform(-126, 126, (5, inputs, kernel, kernel))
    rounded = balanced(weights)

    assert (rounded == rounded.astype(np.int8)).all()
    assert np.abs(rounded - weights).max() < 1
    assert np.abs((rounded - weights).sum((2, 3) if kernel > 1 else 1)).max() <= 0.5


def test_a_card_of_version_1_is_rounded_as_it_was_checked(model):
    card = Card.model_validate(model.card.model_dump(exclude={"int8_method", "int8_with_bf16"}))
    graph = onnx.load_from_string(quantised(model.graph, card.int8_ranges, card.int8_method)).graph
    stored = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    rounded = {node.output[0]: node.input for node in graph.node if "/kernel" in node.output[0]}

    assert card.version == 1 and card.int8_with_bf16 and rounded
    for node in convolutions(onnx.load_from_string(model.graph)):
        if inputs := rounded.get(f"{node.output[0]}/kernel"):
            whole, steps = stored[inputs[0]], stored[inputs[1]]
            assert min(whole.shape[:2]) >= 16
            assert (whole == np.rint(stored[node.input[1]] / steps[:, None, None, None])).all()


@needs_int8
def test_int8_is_not_offered_without_vnni():
    ask = f"import {openvino_backend.__name__} as b; print('int8' in b.native_precisions())"
    variables = {"ONEDNN_MAX_CPU_ISA": "AVX2", "PYTHONPATH": os.pathsep.join(sys.path)}
    answer = subprocess.check_output([sys.executable, "-c", ask], env=os.environ | variables)
    assert answer.decode().strip() == "False"


@needs_int8
def test_a_model_is_compiled_once_and_again_if_its_file_is_damaged(model, monkeypatch):
    compilations, tile = [], draw_scene(512, 0).image[None]
    monkeypatch.setattr(
        openvino_backend, "quantised", lambda *given: compilations.append(1) or quantised(*given)
    )
    (first,) = OpenVinoBackend(model, "int8", 1).run(tile)
    (second,) = OpenVinoBackend(model, "int8", 1).run(tile)
    assert len(compilations) == 1

    (file,) = (data_folder() / "cache").iterdir()
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 0xFF
    file.write_bytes(content)
    (third,) = OpenVinoBackend(model, "int8", 1).run(tile)
    OpenVinoBackend(replace(model, sha256="another"), "int8", 1)

    assert len(compilations) == 3
    assert first.max() > 0.9 and (first == second).all() and (first == third).all()


def test_only_the_latest_compiled_models_are_kept():
    files = [CachedFile.of(number) for number in range(MOST_KEPT + 1)]
    for number, file in enumerate(files[:-1]):
        file.write(b"model")
        os.utime(file.path, (number, number))
    files[0].read()
    files[-1].write(b"model")
    assert [file.read() for file in files] == [b"model", None] + [b"model"] * (MOST_KEPT - 1)


def test_no_damage_to_a_cached_file_goes_unnoticed():
    file = CachedFile.of(0)
    file.write(b"model")
    whole = file.path.read_bytes()
    for at in range(len(whole)):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            file.path.write_bytes(damaged)
            assert file.read() is None


def test_a_data_folder_that_cannot_be_written_to_keeps_nothing(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TUSSOCK_HOME", str(tmp_path / "file"))
    CachedFile.of(0).write(b"model")
    assert CachedFile.of(0).read() is None


@needs_int8
def test_the_first_tile_runs_before_any_worker_can_race_for_it(model, monkeypatch):
    threads, run = [], OpenVinoBackend.run
    monkeypatch.setattr(
        OpenVinoBackend, "run", lambda *given: threads.append(threading.get_ident()) or run(*given)
    )
    OpenVinoBackend(model, "int8", 2)
    assert threads == [threading.get_ident()]

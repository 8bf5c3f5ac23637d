"""From labels to a model to a map, on generated scenes."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
import shapely
import torch

import tussock
from tussock.analysis.accuracy import Outlines
from tussock.analysis.comparison import Comparison
from tussock.engine.openvino_backend import native_precisions
from tussock.engine.vectors import Layer, read_layer, write_layer
from tussock.errors import DeviceError, InputError
from tussock.jobs.feedback import Feedback
from tussock.models.load import load_model
from tussock.training import learner
from tussock.training.fit import Hardware, fit
from tussock.training.networks import build_network
from tussock.training.patch import Dataset
from tussock.training.scenes import KINDS, draw_scene, write_practice_scene


@pytest.fixture(scope="module")
def labels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labelled")
    raster, truth = write_practice_scene(folder, seed=1, side=900), folder / "truth.gpkg"
    return {
        "images": raster,
        "labels": f"{truth}|layername=plants",
        "areas": f"{truth}|layername=areas",
    }


@pytest.fixture(scope="module")
def unseen(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unseen")
    return write_practice_scene(folder, seed=2), read_layer(f"{folder}/truth.gpkg|layername=plants")


@pytest.fixture(scope="module")
def trained(labels, tmp_path_factory):
    output = tmp_path_factory.mktemp("model") / "plants.onnx"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TUSSOCK_HOME", str(output.parent))
        return output, tussock.train(**labels, epochs=150, output=output)


def f1_on(unseen, model, folder, by_class=True):
    raster, truth = unseen
    tussock.segment(raster, model=model, output=folder / "map.gpkg", overwrite=True)
    found = read_layer(str(folder / "map.gpkg"), "objects")
    sides = [
        Outlines(one.geometries, one.fields["class"] * int(by_class)) for one in (found, truth)
    ]
    return Comparison(*sides).matching.tally().f1


def test_a_trained_model_maps_both_kinds_on_an_unseen_scene(trained, unseen, tmp_path):
    assert f1_on(unseen, trained[0], tmp_path) > 0.85


def test_the_bundled_model_finds_the_practice_plants(unseen, tmp_path):
    assert f1_on(unseen, "tree-crowns", tmp_path, by_class=False) > 0.85


def test_a_run_leaves_scores_pictures_and_plain_words(trained):
    path, result = trained
    card, folder = load_model(str(path)).card, path.with_name("plants-training")

    assert (card.name, card.classes) == ("plants", KINDS)
    assert json.loads((folder / "scores.json").read_text())["f1"] == card.scores["f1"]
    assert card.scores["f1_interval"][0] < card.scores["f1"] <= card.scores["f1_interval"][1]
    assert (folder / "curves.png").read_bytes()[1:4] == b"PNG"
    assert (folder / "validation.png").read_bytes()[1:4] == b"PNG"
    assert f"of {card.scores['objects']} objects" in result.summary
    assert "Next," in result.summary


def test_going_on_keeps_skill_split_and_resolution_and_seeds_are_averaged(
    trained, labels, tmp_path
):
    output = tmp_path / "again.onnx"
    tussock.train(**labels, start_from=trained[0], epochs=2, seeds=[3, 4], output=output)
    before, after = (load_model(str(path)).card for path in (trained[0], output))

    for old, new in zip(
        *(card.trained_on["split"].values() for card in (before, after)), strict=True
    ):
        sides = shapely.from_wkt([old["validation"], new["validation"]])
        assert shapely.symmetric_difference(*sides).area < 0.01 * sides[0].area
    assert after.resolution_m == before.resolution_m
    assert after.scores["f1"] > 0.6
    assert len(after.scores["seeds"]["f1"]["each"]) == 2


class Watcher(Feedback):
    def __init__(self, stop_at=2):
        self.stop_at, self.shares = stop_at, []

    def progress(self, fraction, stage):
        if stage.startswith("Training"):
            self.shares.append(fraction)
            if fraction >= self.stop_at:
                raise RuntimeError("stopped")


def test_a_stopped_run_goes_on_from_its_checkpoint(labels, tmp_path, monkeypatch):
    monkeypatch.setattr(learner, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    options = labels | {"epochs": 10, "output": tmp_path / "m.onnx"}
    with pytest.raises(RuntimeError, match="stopped"):
        tussock.train(**options, feedback=Watcher(0.5))
    assert not options["output"].exists()

    watcher = Watcher()
    tussock.train(**options, feedback=watcher)
    assert watcher.shares[0] > 0.5
    assert watcher.shares[-1] == 1


@pytest.mark.parametrize("hardware", [Hardware("cpu", 2), Hardware("cpu", 1, loaders=1)])
def test_training_with_other_processes(tmp_path, hardware):
    cv2.setNumThreads(2)
    dataset = Dataset([draw_scene(200, 1)], [draw_scene(200, 2)], KINDS, None, 1, None, {})
    network = build_network("sprig", 2)
    before, shares = network.head.weight.clone(), []
    recipe = replace(network.recipes["default"], crop=64, batch=2, frozen_share=0.3)
    options = {"epochs": 2, "hardware": hardware, "progress": shares.append}
    history = fit(network, dataset, recipe, tmp_path / "state", **options)

    assert history.crops == 2 * hardware.processes * history.steps
    assert not torch.equal(network.head.weight, before)
    assert shares


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"device": "cuda", "gpus": 64}, DeviceError, "torch finds"),
        ({"preset": "paper"}, InputError, "no published recipe"),
        ({"switches": ["cse"]}, InputError, "NAME=VALUE"),
        ({"areas": None}, InputError, "areas"),
    ],
)
def test_bad_requests_are_explained(labels, tmp_path, options, error, words):
    with pytest.raises(error, match=words):
        tussock.train(**(labels | options), output=tmp_path / "m.onnx")


@pytest.mark.skipif(not native_precisions(), reason="this processor has neither bf16 nor VNNI")
def test_reduced_precision_is_used_only_once_it_has_passed(trained, labels, unseen, tmp_path):
    def precision_of(model, **options):
        output = {"output": tmp_path / "map.gpkg", "overwrite": True}
        return tussock.segment(labels["images"], model=model, **output, **options).values[
            "precision"
        ]

    fast = tmp_path / "fast.onnx"
    with pytest.raises(InputError, match="needs 300"):
        tussock.accelerate(trained[0], images=labels["images"], output=fast)
    checks = tussock.accelerate(trained[0], images=unseen[0], output=fast).values["checks"]

    assert all(check["objects"] >= 300 and check["iou"] > 0.9 for check in checks.values())
    passed = [name for name, check in checks.items() if check["passed"]]
    assert precision_of(fast) == [*passed, "fp32"][0]
    assert precision_of(fast, precision="fp32") == precision_of(trained[0]) == "fp32"


@pytest.mark.skipif(not native_precisions(), reason="this processor has neither bf16 nor VNNI")
def test_a_few_labels_are_enough_to_check_precision_on_the_rest(trained, unseen, tmp_path):
    raster, truth = unseen
    west, south, east, north = shapely.total_bounds(truth.geometries)
    corner = shapely.box(west, south, (2 * west + east) / 3, (2 * south + north) / 3)
    few, labels = truth.select(shapely.intersects(corner, truth.geometries)), tmp_path / "few.gpkg"
    write_layer(labels, "plants", few)
    write_layer(labels, "areas", Layer(np.array([corner]), {}, truth.crs))
    options = {"labels": f"{labels}|layername=plants", "areas": f"{labels}|layername=areas"}
    tussock.train(
        images=raster, **options, start_from=trained[0], epochs=1, output=tmp_path / "m.onnx"
    )
    checks = load_model(str(tmp_path / "m.onnx")).card.precision_checks

    assert len(few) < 100
    assert set(checks) == set(native_precisions())
    assert all(check["objects"] >= 300 for check in checks.values())

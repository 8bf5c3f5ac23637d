"""Export's refusals, and the `export` and `explain` jobs as users run them."""

import json
import subprocess
import sys

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
import rasterio
import torch
from network_scenes import TILE, card_of, discs, stirred
from rasterio.transform import from_origin

import tussock
from tussock.errors import InputError, ModelError
from tussock.training.export import export_model, load_network


@pytest.fixture(scope="module")
@torch.no_grad()
def network():
    """Half its pixels lie on either side of the card's threshold of 0.3."""
    network = stirred("ghost-deeplab")
    middle = network(discs().images).diff(dim=1).median()
    network.classifier.conv.bias[1] += torch.tensor(0.3).logit() - middle
    return network


@pytest.fixture(scope="module")
def model(network, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "shrubs.onnx"
    card = card_of(network, "ghost-deeplab").model_copy(
        update={"threshold": 0.3, "classes": (r"$\shrub$",)}
    )
    export_model(network, card, path, (255 * discs().images).byte().numpy())
    return path


@pytest.fixture
def raster(tmp_path):
    """100 x 40 pixels of 2 cm: lower than a tile."""
    path, values = tmp_path / "ortho.tif", (255 * torch.cat([*discs().images], 2)).byte()
    place = {"crs": "EPSG:32633", "transform": from_origin(500_000, 4_000_000, 0.02, 0.02)}
    with rasterio.open(path, "w", "GTiff", 100, 40, 3, dtype="uint8", **place) as file:
        file.write(values[:, :40, :100].numpy())
    return path


def exported_for_deepness(model, folder):
    tussock.export(model, deepness=True, output=folder / "plain.onnx")
    session = onnxruntime.InferenceSession(folder / "plain.onnx")
    stated = session.get_modelmeta().custom_metadata_map
    return session, {key: json.loads(text) for key, text in stated.items()}


def test_a_model_that_disagrees_with_torch_is_not_written(network, tmp_path, monkeypatch):
    wrong = network.folded(TILE)
    wrong.network.classifier.conv.bias += 0.1
    monkeypatch.setattr(type(network), "folded", lambda *_: wrong)
    with pytest.raises(ModelError, match="differs from the trained network"):
        export_model(network, card_of(network, "x"), tmp_path / "m.onnx", discs().images)
    assert not list(tmp_path.iterdir())


def test_a_diverged_network_is_not_written(tmp_path):
    network = stirred("ghost-deeplab")
    torch.nn.init.constant_(network.classifier.conv.bias, torch.nan)
    with pytest.raises(ModelError, match="diverged"):
        export_model(network, card_of(network, "x"), tmp_path / "m.onnx", discs().images)


def test_export_needs_no_gdal():
    script = (
        "import sys, tussock.training.export\n"
        "print({'rasterio', 'pyogrio', 'osgeo'} & sys.modules.keys())"
    )
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert output.stdout.strip() == "set()"


def test_damaged_files_cannot_be_trained_further(model, tmp_path):
    path = tmp_path / "damaged.onnx"
    path.write_bytes(model.read_bytes()[:5000])
    with pytest.raises(ModelError, match="Could not read"):
        load_network(path)
    damaged = onnx.load(model)
    del damaged.training_info[0].initialization.initializer[0]
    onnx.save(damaged, path)
    with pytest.raises(ModelError, match="do not fit"):
        load_network(path)


def test_deepness_gets_its_keys_and_the_outlines_of_the_models_threshold(model, tmp_path):
    session, keys = exported_for_deepness(model, tmp_path)
    assert keys["model_type"] == "Segmentor"
    assert keys["class_names"] == {"0": "background", "1": r"$\shrub$"}
    assert (keys["resolution"], keys["tile_size"], keys["tiles_overlap"]) == (2, TILE, 25)
    assert session.get_inputs()[0].shape[1:] == [3, TILE, TILE]
    assert session.get_outputs()[0].shape[1:] == [2, TILE, TILE]

    tiles = {"image": discs().images.numpy()}
    (plain,) = session.run(None, tiles)
    own = onnxruntime.InferenceSession(model).run(None, tiles)[0][:, 0]
    np.testing.assert_allclose(plain.sum(1), 1, atol=1e-5)
    assert ((own > 0.31) & (own < 0.5)).any() and (own < 0.29).any()
    clear = abs(own - 0.3) > 0.01
    assert np.array_equal(plain.argmax(1)[clear], own[clear] > 0.3)
    with pytest.raises(ModelError, match="exported for Deepness"):
        load_network(tmp_path / "plain.onnx")


@pytest.mark.parametrize(
    ("name", "shapes", "kind"),
    [
        ("sprig", [[3, TILE, TILE]], None),
        ("cryoflora", [[38, 84], [32, 16, 16]], "YOLO_Ultralytics_segmentation"),
    ],
)
def test_the_other_layouts_export_and_explain(name, shapes, kind, raster, tmp_path):
    network, model = stirred(name, 2), tmp_path / "model.onnx"
    export_model(network, card_of(network, name, 2), model, discs().images)
    session, keys = exported_for_deepness(model, tmp_path)
    assert [output.shape[1:] for output in session.get_outputs()] == shapes
    assert keys.get("det_type") == kind
    tussock.explain(raster, model=model, output=tmp_path / "why.png")
    assert cv2.imread(tmp_path / "why.png").shape[1] > 2000


def test_export_asks_for_a_format(model, tmp_path):
    with pytest.raises(InputError, match="--deepness"):
        tussock.export(model, output=tmp_path / "plain.onnx")


def test_explain_draws_the_place_asked_for(model, raster, tmp_path):
    place = 500_001.5, 3_999_999.5
    result = tussock.explain(raster, model=model, at=place, output=tmp_path / "why.png")
    assert (result.values["x"], result.values["y"]) == pytest.approx(place, abs=0.01)
    assert cv2.imread(tmp_path / "why.png").std() > 20
    with pytest.raises(InputError, match="no imagery at that place"):
        tussock.explain(raster, model=model, at=(5, 5), output=tmp_path / "nowhere.png")


def test_explain_takes_column_and_row_in_a_plain_image(model, tmp_path):
    cv2.imwrite(tmp_path / "plot.png", (255 * discs().images[0]).byte().permute(1, 2, 0).numpy())
    result = tussock.explain(
        tmp_path / "plot.png", model=model, at=(20, 30), output=tmp_path / "why.png"
    )
    assert (result.values["x"], result.values["y"]) == (20, 30)

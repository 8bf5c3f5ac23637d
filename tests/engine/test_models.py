"""Our card, other programs' models, and files that are neither."""

import json

import numpy as np
import onnx
import probe
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from onnx.helper import make_node

import tussock
from tussock.engine.devices import check_against
from tussock.engine.onnx_backend import CpuBackend
from tussock.engine.vectors import read_layer
from tussock.errors import DeviceError, ModelError
from tussock.models.card import CARD_KEY, Card
from tussock.models.load import load_model

GREEN = np.array([-15, 15, 0], np.float32).reshape(1, 3, 1, 1)
CARD = Card(network="probe", layout="classes", classes=("shrub",), tile=64, overlap=8)
fuzz = settings(
    max_examples=150,
    deadline=None,
    derandomize=True,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=3)
    ),
    max_leaves=5,
)


@pytest.fixture
def segment(tmp_path):
    def run(model, raster=None):
        raster = raster or probe.write_discs(tmp_path / "ortho.tif")
        tussock.segment(raster, model=model, output=tmp_path / "out.gpkg", overwrite=True)
        return read_layer(str(tmp_path / "out.gpkg"), "objects")

    return run


def green_model(path, tail, metadata, weights=None, shape=(1, 3, 64, 64), weight=GREEN, **options):
    nodes = [make_node("Conv", ["image", "weight"], ["logit"]), *tail]
    weights = {"weight": weight} | (weights or {})
    return probe.write_graph(
        path, nodes, weights, [nodes[-1].output[0]], metadata, shape, **options
    )


SIGMOID = make_node("Sigmoid", ["logit"], ["probability"])
FORMS = {
    "one channel": {"tail": [SIGMOID]},
    "logits": {"tail": []},
    "two logits": {"tail": [], "weight": np.concatenate([0 * GREEN, GREEN])},
    "free size": {"tail": [SIGMOID], "shape": ("n", 3, "h", "w")},
    "fixed batch": {"tail": [SIGMOID], "shape": (4, 3, 64, 64)},
    "old opset": {"tail": [SIGMOID], "opset": 9},
    "no channel axis": {
        "tail": [SIGMOID, make_node("Squeeze", ["probability", "axis"], ["flat"])],
        "weights": {"axis": np.array([1])},
    },
    "only the middle": {
        "tail": [SIGMOID, make_node("Slice", ["probability", "from", "to", "axes"], ["middle"])],
        "weights": {"from": np.array([8, 8]), "to": np.array([56, 56]), "axes": np.array([2, 3])},
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_deepness_models_in_their_many_forms(segment, tmp_path, form):
    metadata = {"class_names": '{"0": "shrub"}', "resolution": "3"}
    objects = segment(green_model(tmp_path / "m.onnx", metadata=metadata, **FORMS[form]))

    assert sorted(objects.fields["area_m2"]) == pytest.approx(probe.disc_areas(), rel=0.01)
    largest = objects.geometries[objects.fields["area_m2"].argmax()].centroid
    assert (largest.x, largest.y) == pytest.approx(probe.TRANSFORM @ (300, 241), abs=0.002)


GROUND_FIRST = np.concatenate([0 * GREEN, GREEN])
SOFTMAX = make_node("Softmax", ["logit"], ["probability"], axis=1)


@pytest.mark.parametrize(
    ("names", "weight", "last"),
    [
        (["shrub", "_Background_"], GROUND_FIRST[::-1], SOFTMAX),
        (
            ["soil", "shrub", "tree"],
            GROUND_FIRST[[0, 1, 0]],
            make_node("ArgMax", ["logit"], ["n"], axis=1),
        ),
        (["soil", "shrub", "shrub"], GROUND_FIRST[[0, 1, 1]], SIGMOID),
    ],
    ids=["background last", "class numbers", "independent classes of one name"],
)
def test_classes_however_a_model_gives_them(segment, tmp_path, names, weight, last):
    metadata = {"class_names": json.dumps(names)}
    model = onnx.load(green_model(tmp_path / "m.onnx", [last], metadata, weight=weight))
    model.graph.output[0].ClearField("type")
    onnx.save(model, tmp_path / "m.onnx")
    objects = segment(tmp_path / "m.onnx")
    assert objects.fields["class"].tolist() == ["shrub"] * 5
    assert objects.fields["area_m2"].sum() == pytest.approx(sum(probe.disc_areas()), rel=0.005)


@pytest.mark.parametrize("names", [{"0": 7}, [{"0": 7}, {"0": 7}]], ids=["aux", "two heads"])
def test_several_outputs_are_not_added_up(segment, tmp_path, names):
    nodes = [make_node("Conv", ["image", "weight"], ["logit"]), SIGMOID]
    nodes.append(make_node("Sigmoid", ["logit"], ["aux"]))
    metadata, outputs = {"class_names": json.dumps(names)}, ["probability", "aux"]
    path = tmp_path / "m.onnx"
    objects = segment(
        probe.write_graph(path, nodes, {"weight": GREEN}, outputs, metadata, (1, 3, 64, 64))
    )
    assert objects.fields["class"].tolist() == ["7"] * 5
    assert sorted(objects.fields["area_m2"]) == pytest.approx(probe.disc_areas(), rel=0.01)


def test_a_model_that_takes_bytes_gets_them(segment, tmp_path):
    model = onnx.load(green_model(tmp_path / "m.onnx", [SIGMOID], {}, weight=GREEN / 255))
    model.graph.node.insert(0, make_node("Cast", ["bytes"], ["image"], to=onnx.TensorProto.FLOAT))
    model.graph.input[0].name = "bytes"
    model.graph.input[0].type.tensor_type.elem_type = onnx.TensorProto.UINT8
    onnx.save(model, tmp_path / "m.onnx")
    areas = segment(tmp_path / "m.onnx").fields["area_m2"]
    assert sorted(areas) == pytest.approx(probe.disc_areas(), rel=0.01)


@pytest.mark.parametrize("shape", [(1, 64, 64, 3), (1, 3, 64, 96)])
def test_other_input_layouts_are_refused(segment, tmp_path, shape):
    with pytest.raises(ModelError, match="square tiles"):
        segment(green_model(tmp_path / "m.onnx", [SIGMOID], {}, shape=shape))


def test_deepness_standardisation_is_applied(segment, tmp_path):
    # The weights are right only for (value - mean) / deviation.
    metadata = {"standardization_mean": "[0.5, 0.75, 0]", "standardization_std": "[0.5, 1, 1]"}
    weights = {"bias": np.array([15 * 0.25], np.float32)}
    tail = [make_node("Add", ["logit", "bias"], ["sum"]), make_node("Sigmoid", ["sum"], ["p"])]
    weight = GREEN * np.array([0.5, 1, 1], np.float32).reshape(1, 3, 1, 1)
    objects = segment(green_model(tmp_path / "m.onnx", tail, metadata, weights, weight=weight))
    assert sorted(objects.fields["area_m2"]) == pytest.approx(probe.disc_areas(), rel=0.01)


def yolo(path, table, **keys):
    """One detection's worth of Ultralytics export, whose mask is a 24 px square."""
    prototypes = np.full((1, 32, 16, 16), -5, np.float32)
    prototypes[0, 0, 4:10, 4:10] = 5
    nodes = [make_node("Identity", [name], [f"output{at}"]) for at, name in enumerate("tp")]
    metadata = {"task": "segment", "names": "{0: 'grass', 1: \"O'Neil\"}", "imgsz": "[64, 64]"}
    weights = {"t": np.asarray(table, np.float32)[None], "p": prototypes}
    shape = (1, 3, 64, 64)
    return probe.write_graph(path, nodes, weights, ["output0", "output1"], metadata | keys, shape)


COEFFICIENTS = [1] + [0] * 31
RAW = np.zeros((84, 38))
RAW[:2] = [[28, 28, 30, 30, 0.1, 0.9, *COEFFICIENTS], [29, 28, 30, 30, 0.1, 0.6, *COEFFICIENTS]]
LISTED = np.zeros((300, 38))
LISTED[0] = [13, 13, 43, 43, 0.9, 1, *COEFFICIENTS]


@pytest.mark.parametrize("table", [RAW.T, LISTED], ids=["raw", "with nms"])
def test_ultralytics_layouts_are_recognised(segment, tmp_path, table):
    raster = probe.write_discs(tmp_path / "tile.tif", shape=(64, 64))
    objects = segment(yolo(tmp_path / "m.onnx", table), raster)

    assert objects.fields["class"].tolist() == ["O'Neil"]
    assert objects.fields["score"] == pytest.approx([0.9], abs=1e-3)
    assert objects.fields["area_m2"] == pytest.approx([(24 * probe.GSD) ** 2], rel=0.02)


def test_a_full_list_of_detections_is_not_taken_for_all_of_them(segment, tmp_path):
    with pytest.raises(ModelError, match="max_det"):
        segment(yolo(tmp_path / "m.onnx", LISTED[[0, 0, 0]]))


def test_our_card_is_read_and_a_newer_one_refused(segment, tmp_path):
    path = tmp_path / "m.onnx"
    objects = segment(green_model(path, [SIGMOID], {CARD_KEY: CARD.model_dump_json()}))
    assert objects.fields["class"].tolist() == ["shrub"] * 5
    with pytest.raises(ModelError, match=r"newer Tussock.*Update"):
        segment(green_model(path, [SIGMOID], {CARD_KEY: '{"version": 3}'}))


def test_a_card_that_does_not_fit_its_graph_is_refused(segment, tmp_path):
    card = CARD.model_copy(update={"classes": ("a", "b")})
    with pytest.raises(ModelError, match="card"):
        segment(green_model(tmp_path / "m.onnx", [SIGMOID], {CARD_KEY: card.model_dump_json()}))


def test_unusable_models_are_explained(segment, tmp_path):
    path = tmp_path / "m.onnx"
    with pytest.raises(ModelError, match="tree-crowns"):
        segment("no-such-model")
    with pytest.raises(ModelError, match="NaN"):
        segment(green_model(path, [SIGMOID], {}, weight=GREEN * np.nan))
    with pytest.raises(ModelError, match="no outlines"):
        segment(green_model(path, [make_node("GlobalAveragePool", ["logit"], ["mean"])], {}))
    for content in (b"", b"PK\x03\x04 a checkpoint", probe.write_probe(path).read_bytes()[:150]):
        path.write_bytes(content)
        with pytest.raises(ModelError, match="not a usable ONNX model"):
            segment(path)
    assert not (tmp_path / "out.gpkg").exists()


def test_a_device_that_disagrees_with_the_cpu_is_caught(tmp_path):
    right = load_model(str(green_model(tmp_path / "a.onnx", [SIGMOID], {})))
    wrong = load_model(str(green_model(tmp_path / "b.onnx", [SIGMOID], {}, weight=GREEN / 2)))
    check_against(CpuBackend(right), CpuBackend(right), right)
    with pytest.raises(DeviceError, match="differs"):
        check_against(CpuBackend(wrong), CpuBackend(right), right)


def loads_or_is_explained(path, metadata):
    model = onnx.load(green_model(path, [SIGMOID], metadata))
    assert len(model.metadata_props) == len(metadata)
    try:
        card = load_model(str(path)).card
    except ModelError as error:
        assert path.name in str(error)
    else:
        assert 0 < card.threshold < 1 and card.classes and card.tile >= 2 * card.overlap >= 0


@fuzz
@given(st.sampled_from(list(Card.model_fields)), json_values)
def test_fuzzed_cards(tmp_path, key, value):
    loads_or_is_explained(
        tmp_path / "m.onnx", {CARD_KEY: json.dumps(CARD.model_dump() | {key: value})}
    )


@fuzz
@given(
    st.sampled_from(["class_names", "resolution", "tiles_overlap", "seg_thresh", "model_type"]),
    json_values.map(json.dumps) | json_values.map(str),
)
def test_fuzzed_foreign_metadata(tmp_path, key, text):
    loads_or_is_explained(tmp_path / "m.onnx", {key: text})

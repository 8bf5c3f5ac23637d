"""Whatever a label file holds, the outcome is a sound dataset or a message for the user."""

import copy
import json

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from labelled_scenes import coco, field, labelme, load, patches, yolo

from tussock.errors import InputError

FIELD = field(3, 2)
NUMBERS = st.integers(-5, 200) | st.integers() | st.floats()
WORDS = st.sampled_from(["", "circle", "mask", "line", "point", "rectangle", "__ignore__", "a.png"])
VALUES = st.recursive(
    st.none() | st.booleans() | NUMBERS | WORDS | st.text(max_size=6),
    lambda inner: st.lists(inner, max_size=6) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=10,
) | st.lists(st.lists(st.integers(-20, 170), min_size=2, max_size=2), max_size=7)
fuzzed = settings(max_examples=150, deadline=None, derandomize=True, database=None)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return FIELD.save(tmp_path_factory.mktemp("fuzz") / "a.png").parent


def check(path, content):
    path.write_bytes(content)
    try:
        dataset = load(path)
    except InputError as error:
        assert len(str(error)) > 30
        return
    assert dataset.training
    assert dataset.validation
    for patch in patches(dataset):
        assert np.all(shapely.is_valid(patch.outlines) & (shapely.area(patch.outlines) > 0))
        assert np.all((patch.classes >= 0) & (patch.classes < len(dataset.classes)))


def mutated(content, data):
    content = copy.deepcopy(content)
    for _ in range(data.draw(st.integers(1, 2))):
        node = content
        while node:
            key = data.draw(
                st.sampled_from(list(node if isinstance(node, dict) else range(len(node))))
            )
            if isinstance(node[key], dict | list) and node[key] and data.draw(st.integers(0, 4)):
                node = node[key]
                continue
            if data.draw(st.integers(0, 4)):
                node[key] = data.draw(VALUES)
            else:
                del node[key]
            break
    return json.dumps(content).encode()


@fuzzed
@given(st.data())
def test_coco(folder, data):
    content = coco({"a.png": FIELD})
    content["annotations"][0]["segmentation"] = {"size": [100, 150], "counts": [305, 9, 14686]}
    content["annotations"][1]["segmentation"] = {"size": [2, 3], "counts": "132"}
    content["annotations"][2] |= {"segmentation": [], "bbox": [5, 5, 9, 9], "iscrowd": 0}
    check(folder / "coco.json", mutated(content, data))


@fuzzed
@given(st.data())
def test_labelme(folder, data):
    content = labelme(FIELD, "a.png") | {"imageData": None}
    content["shapes"][0] |= {"shape_type": "circle", "points": [[20, 20], [25, 25]]}
    content["shapes"][1] |= {"shape_type": "mask", "mask": None, "group_id": 1}
    content["shapes"][1]["shape_type"] = data.draw(WORDS)
    check(folder / "labelme.json", mutated(content, data))


@fuzzed
@given(st.lists(st.floats(-0.5, 1.5) | NUMBERS | WORDS, max_size=12), st.binary(max_size=2))
def test_yolo(folder, words, tail):
    line = " ".join(map(str, [1, *words]))
    check(folder / "a.txt", (yolo(FIELD) + line).encode() + tail * (len(words) == 3))


@fuzzed
@given(st.sampled_from([".json", ".yaml", ".txt", ".png"]), st.binary(max_size=40))
def test_noise(folder, suffix, content):
    (folder / "noise").mkdir(exist_ok=True)
    check(folder / "noise" / f"noise{suffix}", content)

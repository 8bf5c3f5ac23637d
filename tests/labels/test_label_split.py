import json

import numpy as np
import probe
import pytest
import shapely
from labelled_scenes import (
    Messages,
    assert_holds,
    coco,
    field,
    load,
    outlines_of,
    save_json,
    save_layer,
)
from rasterio.transform import Affine

from tussock.errors import InputError, ModelError
from tussock.models.card import Card
from tussock.training.labels.geometry import moved

FIELD = field(columns=10)


def card_of(dataset, split=None):
    stored = json.loads(json.dumps(split or dataset.split))
    about = {"classes": dataset.classes, "trained_on": {"split": stored}}
    return Card(network="sprig", layout="cores", tile=256, overlap=32, **about)


def pixels(patches, kind, origins=None):
    """Return the set of a side's labelled or visible pixels, in one plane."""
    found = set()
    for patch in patches:
        rows, columns = np.nonzero(getattr(patch, kind))
        x, y = Affine(*patch.to_map) @ (columns + 0.5, rows + 0.5)
        if origins is None:
            x, y = ~probe.TRANSFORM @ (x, y)
        else:
            x, y = x + origins[patch.name], -y
        found |= set(zip(x.astype(int).tolist(), y.astype(int).tolist(), strict=True))
    return found


def count(patches):
    return sum(len(patch.outlines) for patch in patches)


@pytest.mark.parametrize("seed", range(8))
def test_sides_share_no_pixel_and_cut_no_object(tmp_path, seed):
    crowded = field(4 + seed, 4, seed, spacing=34, jitter=3)
    labels = save_layer(tmp_path / "a.gpkg", crowded.on_map(), class_=crowded.names)
    dataset = load(labels, [crowded.save_raster(tmp_path / "a.tif")], areas="all")
    assert not pixels(dataset.training, "valid") & pixels(dataset.validation, "labelled")
    assert_holds(dataset, crowded.on_map(), crowded.names)
    assert count(dataset.validation) == pytest.approx(0.2 * len(crowded.names), abs=1.5)
    for patch in dataset.training + dataset.validation:
        rows, columns = np.indices(patch.valid.shape) + 0.5
        inside = shapely.contains_xy(shapely.union_all(patch.outlines).buffer(-0.01), columns, rows)
        assert patch.labelled[inside].all()


def test_long_objects_are_not_cut(tmp_path):
    starts = np.column_stack([np.arange(20) % 4 * 70 + 10, np.arange(20) * 11 + 12])
    logs = shapely.buffer(
        shapely.linestrings(np.stack([starts, starts + np.array([250, 8])], 1)), 4
    )
    labels = save_layer(tmp_path / "a.gpkg", moved(logs, probe.TRANSFORM))
    raster = FIELD.save_raster(tmp_path / "a.tif")
    dataset = load(labels, [raster], areas="all", resolution=probe.GSD)
    for side in (dataset.training, dataset.validation):
        labelled = pixels(side, "labelled")
        whole = shapely.union_all(moved(outlines_of(side), ~probe.TRANSFORM)).buffer(-0.01)
        rows, columns = np.nonzero(
            shapely.contains_xy(whole, *(np.indices((250, 500))[::-1] + 0.5))
        )
        assert set(zip(columns.tolist(), rows.tolist(), strict=True)) <= labelled
    assert not pixels(dataset.training, "valid") & pixels(dataset.validation, "labelled")


def test_two_images_give_validation_a_fifth_and_a_rare_class_is_trained(tmp_path):
    fields = {"a.png": field(5, 5), "b.png": field(5, 5, seed=1)}
    for name, one in fields.items():
        one.names[:] = "shrub"
        one.save(tmp_path / name)
    fields["b.png"].names[3] = "cushion"
    labels = save_json(tmp_path / "a.json", coco(fields))
    dataset = load(labels)
    assert 9 <= count(dataset.validation) <= 11
    assert any(0 in patch.classes for patch in dataset.training)
    assert load(labels).split == dataset.split


@pytest.mark.parametrize("chosen", [False, True])
def test_overlapping_tiles_and_copies_do_not_leak(tmp_path, chosen):
    origins = {"a.png": 0, "b.jpg": 180, "copy of a.jpg": 0}
    fields = {name: FIELD.crop(left, 0, left + 320, 250) for name, left in origins.items()}
    for name, one in fields.items():
        one.save(tmp_path / name)
    labels = save_json(tmp_path / "a.json", coco(fields))
    held_out = [tmp_path / "b.jpg"] * chosen
    dataset = load(labels, validation_images=held_out)
    validation = pixels(dataset.validation, "labelled", origins)
    assert not pixels(dataset.training, "valid", origins) & validation
    assert len(validation) == 320 * 250 if chosen else len(validation) > 10_000


def test_augmented_copies_stay_together(tmp_path):
    fields = {
        f"plot{plot}_jpg.rf.{copy}.png": field(3, 2, seed=10 * plot + copy)
        for plot in range(5)
        for copy in range(2)
    }
    for name, one in fields.items():
        one.save(tmp_path / name)
    dataset = load(save_json(tmp_path / "a.json", coco(fields)))
    training, validation = (
        {patch.name[:5] for patch in side} for side in (dataset.training, dataset.validation)
    )
    assert (len(training), len(validation), training & validation) == (4, 1, set())


def test_earlier_ground_keeps_its_side_when_labels_are_added(tmp_path):
    raster = FIELD.save_raster(tmp_path / "a.tif")
    labels = save_layer(tmp_path / "a.gpkg", FIELD.on_map())
    small = moved(shapely.box(100, 0, 300, 250), probe.TRANSFORM)
    first = load(labels, [raster], areas=save_layer(tmp_path / "small.gpkg", [small]))
    second = load(labels, [raster], card_of(first), areas="all")
    assert not pixels(first.training, "labelled") & pixels(second.validation, "labelled")
    assert pixels(first.validation, "labelled") <= pixels(second.validation, "labelled")
    assert 9 <= count(second.validation) <= 11
    assert len(json.dumps(second.split)) < 1000


def test_images_keep_their_side_under_other_names_and_while_absent(tmp_path):
    def run(folder, seeds, earlier):
        fields = {f"{folder}{seed}.png": field(4, 3, seed) for seed in seeds}
        for name, one in fields.items():
            one.save(tmp_path / folder / name)
        return load(save_json(tmp_path / folder / "a.json", coco(fields)), earlier=earlier)

    first = run("a", [0, 1], None)
    second = run("b", [2, 3], card_of(first))
    third = run("c", [1, 4, 0], card_of(second))
    again = [patch for patch in third.validation if patch.name != "c4.png"]
    assert shapely.equals(*(shapely.union_all(outlines_of(s)) for s in (first.validation, again)))
    assert ".png" not in json.dumps(third.split)


def test_a_stored_split_that_cannot_serve_is_replaced_openly(tmp_path):
    FIELD.save(tmp_path / "a.png")
    labels = save_json(tmp_path / "a.json", coco({"a.png": FIELD}))
    first = load(labels)
    messages = Messages()
    all_seen = card_of(first, dict.fromkeys(first.split, "training"))
    assert load(labels, earlier=all_seen, messages=messages).split == first.split
    assert "divided anew" in messages.text
    with pytest.raises(ModelError, match="damaged"):
        load(labels, earlier=card_of(first, dict.fromkeys(first.split, 7)))


def test_validation_images_may_not_take_a_whole_class(tmp_path):
    fields = {"a.png": field(), "b.png": field(seed=1)}
    fields["a.png"].names[:] = "shrub"
    images = [one.save(tmp_path / name) for name, one in fields.items()]
    with pytest.raises(InputError, match="class cushion"):
        load(save_json(tmp_path / "a.json", coco(fields)), images, validation_images=images[1:])

"""These run the real SAM 2.1, which is downloaded by name."""

import re

import numpy as np
import probe
import pytest
import shapely
from labelled_scenes import PIXELS, Messages, assert_holds, field, ious, load, save_layer

from tussock.engine.vectors import read_layer
from tussock.errors import InputError, ModelError
from tussock.jobs.outline import Outline
from tussock.training.outline.separation import separated
from tussock.training.outline.views import groups

FIELD = field(4, 3, radius=16, spacing=60)
TRUTH = FIELD.on_map()


def test_clicks_and_drawn_outlines_become_one_layer_to_train_on(tmp_path):
    raster = FIELD.save_raster(tmp_path / "étude 样地.tif")
    clicks = shapely.points(shapely.get_coordinates(shapely.centroid(TRUTH)) + 3 * probe.GSD)
    rows = [*range(2, 12), 5, 0]
    labels = save_layer(tmp_path / "a.gpkg", TRUTH[:2], class_=FIELD.names[:2])
    save_layer(labels, clicks[rows], layer="prompts", class_=FIELD.names[rows], plant=rows)
    messages, output = Messages(), tmp_path / "out.gpkg"
    result = Outline.call(raster, prompts=labels, output=output, feedback=messages)
    layer = read_layer(str(output))
    order = [*range(2, 12), 0, 1]
    assert (result.values["count"], result.values["copied"]) == (10, 2)
    assert "2 prompts gave no outline" in messages.text
    estimate = float(re.search(r"shrub seems (\S+) m across", messages.text)[1])
    assert estimate == pytest.approx(32 * probe.GSD, rel=0.15)
    assert list(layer.fields["model_labelled"]) == [True] * 10 + [False] * 2
    assert list(layer.fields["plant"][:10]) == order[:10]
    assert ious(layer.geometries, TRUTH[order]).min() > 0.85
    assert_holds(load(output, [raster], areas="all"), TRUTH, FIELD.names, 0.85)


def test_yolo_boxes_far_apart_on_an_image_without_georeferencing(tmp_path):
    wide = field(40, 2, radius=16, spacing=60)
    image, rows = wide.save(tmp_path / "a.png"), [0, 1, 79]
    shares = shapely.bounds(wide.outlines[rows]).reshape(-1, 2, 2) / wide.size
    np.savetxt(tmp_path / "a.txt", np.c_[np.zeros(3), shares.mean(axis=1), np.ptp(shares, axis=1)])
    bare = FIELD.save(tmp_path / "Bare.png")
    bare.with_suffix(".txt").touch()
    Outline.call([bare, image], prompts=tmp_path, output=tmp_path / "out.gpkg")
    layer = read_layer(str(tmp_path / "out.gpkg"))
    assert layer.crs is None
    assert list(layer.fields["source"]) == ["a.png"] * 3
    assert ious(layer.geometries, wide.on_map(PIXELS)[rows]).min() > 0.88


def test_refusals_leave_no_output(tmp_path):
    raster, output = FIELD.save_raster(tmp_path / "a.tif"), tmp_path / "out.gpkg"
    clicks = save_layer(tmp_path / "clicks.gpkg", shapely.centroid(TRUTH))
    with pytest.raises(InputError, match="no point or box"):
        Outline.call(raster, prompts=save_layer(tmp_path / "none.gpkg", []), output=output)
    with pytest.raises(InputError, match="Give it in metres"):
        Outline.call(raster, prompts=clicks, output=output, size=32)
    with pytest.raises(ModelError, match=r"must hold config\.json"):
        Outline.call(raster, prompts=clicks, output=output, sam=tmp_path)
    assert not output.exists()


@pytest.mark.parametrize("seed", range(10))
def test_separated_outlines_do_not_overlap_and_keep_their_marks(seed):
    random = np.random.default_rng(seed)
    marks = np.indices((5, 5)).reshape(2, -1).T * 20 + random.uniform(-4, 4, (25, 2))
    discs = shapely.buffer(shapely.points(marks), random.uniform(8, 18, 25))
    fixed = np.array([shapely.box(-30, -30, -6, 120)])
    outlines = separated(discs, marks, fixed)
    everything = np.append(outlines, fixed)
    union = shapely.union_all(everything).area
    assert union == pytest.approx(shapely.area(everything).sum(), rel=1e-9)
    assert union > 0.98 * shapely.union_all([*discs, *fixed]).area
    assert shapely.contains_xy(outlines, marks).all()


def test_every_prompt_is_in_one_group_that_fits_a_view():
    points = np.random.default_rng(0).uniform(0, 5000, (500, 2))
    needs = np.hstack([points - 40, points + 40]).clip(0, 5000)
    found = groups(needs, 600, (5000, 5000))
    assert sorted(np.concatenate(found)) == list(range(500))
    assert max(np.ptp(needs[group].reshape(-1, 2), axis=0).max() for group in found) <= 600
    assert len(found) <= 100

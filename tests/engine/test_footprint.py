"""The surveyed ground is exactly the pixels that had imagery."""

import numpy as np
import probe
import pytest
import shapely

import tussock
from tussock.engine import footprint
from tussock.engine.blocks import BlockResult
from tussock.engine.imagery import Window
from tussock.errors import InputError


def footprint_of(valid, side):
    gathered = footprint.Footprint(valid.shape[1])
    for top in range(0, valid.shape[0], side):
        for left in range(0, valid.shape[1], side):
            part = valid[top : top + side, left : left + side]
            block = Window(top, left, top + part.shape[0], left + part.shape[1])
            gathered.add(BlockResult(block, None, None, None if part.all() else part))
    return gathered.within(None)


@pytest.mark.parametrize("seed", range(40))
def test_any_mask_in_any_blocks(seed, monkeypatch):
    monkeypatch.setattr(footprint, "FEWEST_CRACKS_TO_JOIN", 50)
    random = np.random.default_rng(seed)
    valid = random.random(random.integers(1, 30, 2)) < random.uniform(0.2, 1.1)
    shape = footprint_of(valid, random.integers(1, 12))

    rows, columns = np.indices(valid.shape) + 0.5
    assert shape.is_valid
    assert (shapely.contains_xy(shape, columns, rows) == valid).all()
    assert shape.area == pytest.approx(valid.sum(), rel=0.005)


def test_a_whole_raster_is_its_four_corners():
    shape = footprint_of(np.ones((20, 30), bool), 7)
    assert shape.equals(shapely.box(0, 0, 30, 20))
    assert shapely.get_num_coordinates(shape) == 5


@pytest.mark.parametrize(("module", "words"), [("footprint", "riddled"), ("sweep", "one object")])
def test_outlines_past_the_limit_are_refused(tmp_path, monkeypatch, module, words):
    monkeypatch.setattr(f"tussock.engine.{module}.MOST_CRACKS", 500)
    raster = probe.write_discs(tmp_path / "ortho.tif", [(260, 200, 190)])
    with pytest.raises(InputError, match=words):
        tussock.segment(
            raster, model=probe.write_probe(tmp_path / "m.onnx"), output=tmp_path / "o.gpkg"
        )

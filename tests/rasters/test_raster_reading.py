"""Caching and resampling: each block is decoded once, and no window changes a pixel."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from raster_forms import Picture, ground, opened, whole

from tussock.engine.imagery import ArrayImagery, Window
from tussock.engine.rasters.cache import Cache
from tussock.engine.rasters.files import RasterFile
from tussock.engine.resampling import resampled

STEPS = st.floats(0.34, 7)


@pytest.mark.parametrize("step", [1, 2.5])
@pytest.mark.parametrize("form", ["tiles", "one_row_strips", "vrt", "png_with_world_file"])
def test_overlapping_reads_from_many_threads_decode_each_pixel_once(
    tmp_path, monkeypatch, form, step
):
    rgb, windows, reading = np.tile(ground(), (1, 3, 4)), [], RasterFile.read
    monkeypatch.setattr(RasterFile, "read", lambda f, b, w: windows.append(w) or reading(f, b, w))
    expected = resampled(ArrayImagery(rgb), step, step)
    bounds = Window(0, 0, *expected.shape)
    tiles = [
        Window(top, left, top + 256, left + 256).intersection(bounds)
        for top in range(0, bounds.bottom, 192)
        for left in range(0, bounds.right, 192)
    ]
    with opened(*Picture(tmp_path, rgb).rasters(form)) as (mosaic,), ThreadPoolExecutor(6) as pool:
        found = list(pool.map(resampled(mosaic.imagery, step, step).read, tiles))
    for tile, pixels in zip(tiles, found, strict=True):
        assert np.array_equal(pixels.values, expected.read(tile).values)
    assert sum(np.prod(window.shape) for window in windows) == rgb[0].size
    assert mosaic.is_striped == (form != "tiles")
    if form.startswith("png"):
        assert windows == sorted(windows)


def test_the_cache_keeps_blocks_larger_than_its_budget():
    cache, loaded = Cache(1, lambda _: 100), []
    cache.get(loaded.append, [(key,) for key in "abcdabcd"])
    assert loaded == list("abcd")


def test_the_cache_drops_what_was_used_longest_ago():
    cache, loaded = Cache(4, lambda _: 1), []
    for key in "abcdaeab":
        cache.get(loaded.append, [(key,)])
    assert loaded == list("abcdeb")


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(STEPS, STEPS, st.integers(0, 99))
def test_resampling_does_not_depend_on_the_window(row_step, column_step, seed):
    random = np.random.default_rng(seed)
    source = ArrayImagery(
        random.integers(0, 256, (3, 150, 610), np.uint8), np.indices((150, 610)).sum(0) > 200
    )
    imagery = resampled(source, row_step, column_step)
    top, left = random.integers(0, imagery.shape).tolist()
    window = Window(top, left, *(random.integers((top, left), imagery.shape) + 1).tolist())
    part = whole(imagery, window)
    values, valid = whole(resampled(source, row_step, column_step))
    rows, columns = window.within(Window(0, 0, *imagery.shape))
    assert np.array_equal(part[0], values[:, rows, columns])
    assert np.array_equal(part[1], valid[rows, columns])


@pytest.mark.parametrize("step", [0.5, 1.5, 2, 3.7])
def test_resampling_keeps_the_area_and_the_colour_beside_a_mask(step):
    valid = np.hypot(*np.indices((400, 400)) - 200) < 150
    source = ArrayImagery(np.stack([valid * np.uint8(180)] * 3), valid)
    values, found = whole(resampled(source, step, step))
    assert set(values[:, found].ravel()) == {180}
    assert found.mean() == pytest.approx(valid.mean(), rel=0.01)

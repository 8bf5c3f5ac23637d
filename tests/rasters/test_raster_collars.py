"""What counts as surveyed: collars do not, shadows and glare do."""

import cv2
import numpy as np
import pytest
from raster_forms import ground, opened, read, whole, write

from tussock.engine.imagery import Window
from tussock.engine.rasters.files import RasterFile

SHAPE = 900, 1100
RGB = ground(SHAPE)


def flight():
    """An irregular footprint, with an inlet that winds through several cells."""
    inside = np.zeros(SHAPE, np.uint8)
    cv2.fillPoly(inside, [np.array([(90, 200), (900, 30), (1070, 700), (200, 860)])], 1)
    cv2.polylines(inside, [np.array([(0, 600), (700, 600), (700, 300), (400, 300)])], False, 0, 24)
    return inside > 0


@pytest.mark.parametrize("declared", [False, True])
@pytest.mark.parametrize("blank", [0, 255])
def test_collar_goes_and_enclosed_shadow_or_glare_stays(tmp_path, blank, declared):
    inside = flight()
    values = np.where(inside, RGB, np.uint8(blank))
    values[:, 350:560, 220:560] = blank
    values[:, 650:750, 500:600] = 255 - blank
    path = write(tmp_path / "a.tif", values, nodata=blank if declared else None)
    assert np.array_equal(read(path)[1], inside)


@pytest.mark.parametrize("quality", [60, 75, 90])
@pytest.mark.parametrize("blank", [0, 255])
def test_jpeg_fringe_leaves_no_specks(tmp_path, blank, quality):
    inside = flight()
    jpeg = {"compress": "jpeg", "photometric": "YCbCr", "tiled": True, "jpeg_quality": quality}
    valid = read(write(tmp_path / "a.tif", np.where(inside, RGB, np.uint8(blank)), **jpeg))[1]
    assert np.sum(valid != inside) < 0.002 * inside.sum()
    assert cv2.connectedComponents(valid.view(np.uint8))[0] == 2


def test_small_glare_at_the_edge_is_ground(tmp_path):
    values = RGB.copy()
    values[:, :40, 300:360] = values[:, -30:, -30:] = 255
    values[0, 500:] = 255
    assert read(write(tmp_path / "a.tif", values, nodata=255))[1].all()


def test_deep_shadow_at_the_edge_is_ground(tmp_path):
    values = RGB.copy()
    values[:, :300, :300] = np.random.default_rng(0).integers(0, 9, (3, 300, 300))
    assert read(write(tmp_path / "a.tif", values, nodata=0))[1].all()


def test_one_black_line_along_the_edge_is_a_collar(tmp_path):
    values = RGB.copy()
    values[:, :, -1] = 0
    assert np.array_equal(read(write(tmp_path / "a.tif", values))[1], values[0] > 0)


def test_glare_beside_transparency_is_ground(tmp_path):
    inside, values = flight(), RGB.copy()
    values[:, 100:400, 100:400] = 255
    assert np.array_equal(read(write(tmp_path / "a.tif", values, mask=inside))[1], inside)


def test_a_wide_enclosed_gap_is_a_hole_only_if_declared(tmp_path):
    values = RGB.copy()
    values[:, 100:700, 200:800] = 0
    assert np.array_equal(read(write(tmp_path / "a.tif", values, nodata=0))[1], values[0] > 0)
    assert read(write(tmp_path / "b.tif", values))[1].all()


def test_the_users_nodata_holds_everywhere(tmp_path):
    values = RGB.copy()
    values[:, 10:20, 10:20], values[:, 50:60, 10:20], values[0, 90:99] = 0, 252, 0
    assert (~read(write(tmp_path / "a.tif", values), nodata=("0", "250:"))[1]).sum() == 200


@pytest.mark.parametrize("seed", range(4))
def test_no_window_or_order_changes_a_pixel(tmp_path, seed):
    random = np.random.default_rng(seed)
    field = cv2.resize(random.normal(size=(20, 24)), SHAPE[::-1], interpolation=cv2.INTER_CUBIC)
    values = np.select([field < -0.5, field > 0.6], [np.uint8(0), np.uint8(255)], RGB)
    path = write(tmp_path / "a.tif", values, tiled=True, compress="jpeg" if seed % 2 else None)
    expected, valid = read(path)
    assert 0 < (~valid).sum() < np.sum((field < -0.5) | (field > 0.6))
    with opened(path) as (mosaic,):
        for _ in range(40):
            top, left = random.integers(0, SHAPE).tolist()
            window = Window(top, left, *(random.integers((top, left), SHAPE) + 1).tolist())
            rows, columns = window.within(Window(0, 0, *SHAPE))
            found, found_valid = whole(mosaic.imagery, window)
            assert np.array_equal(found_valid, valid[rows, columns])
            assert np.array_equal(found, expected[:, rows, columns])


def test_a_spot_of_glare_costs_no_pass_over_the_mosaic(tmp_path, monkeypatch):
    values = np.tile(RGB, (1, 3, 3))
    values[:, 1270:1290, 1270:1290] = 255
    path, windows, reading = write(tmp_path / "a.tif", values, tiled=True), [], RasterFile.read
    monkeypatch.setattr(RasterFile, "read", lambda f, b, w: windows.append(w) or reading(f, b, w))
    with opened(path) as (mosaic,):
        assert mosaic.imagery.read(Window(1200, 1200, 1400, 1400)).valid is None
    assert sum(np.prod(window.shape) for window in windows) < values[0].size / 5

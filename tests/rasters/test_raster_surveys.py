"""Georeferencing, and which files make one mosaic."""

import numpy as np
import pytest
from probe import TRANSFORM, UTM
from raster_forms import Heard, Picture, ground, opened, read, whole, write
from rasterio.control import GroundControlPoint
from rasterio.transform import Affine

from tussock.errors import InputError
from tussock.jobs.segment import Segment

RGB = ground()
DEGREES = Affine(3e-7, 0, 98.89, 0, -3e-7, 39.02)


def at(column, row=0, scale=1):
    return TRANSFORM @ Affine.translation(column, row) @ Affine.scale(scale)


def test_only_files_that_touch_are_joined(tmp_path):
    columns = {"west": 0, "far": 5000, "east": 1040, "middle": 520}
    paths = [write(tmp_path / f"{n}.tif", RGB, transform=at(x)) for n, x in columns.items()]
    with opened(*paths, paths[1]) as mosaics:
        assert [mosaic.name for mosaic in mosaics] == ["west.tif and 2 more", "far.tif"]
        assert np.array_equal(whole(mosaics[0].imagery)[0], np.tile(RGB, 3))
        assert len(mosaics[0].files) == 3


def test_images_without_georeferencing_stay_apart(tmp_path):
    for name in "ab":
        write(tmp_path / f"{name}.tif", RGB, crs=None, transform=None)
    with opened(tmp_path, gsd=0.02) as mosaics:
        assert [mosaic.pixel_size_m for mosaic in mosaics] == [(0.02, 0.02)] * 2


def test_an_overlap_is_filled_from_the_file_that_shows_it(tmp_path):
    west, east = RGB.copy(), RGB[:, :, 100:].copy()
    west[:, :, 300:], east[:, :, :100] = 0, 255
    paths = write(tmp_path / "w.tif", west), write(tmp_path / "e.tif", east, transform=at(100))
    heard = Heard()
    with opened(*paths, feedback=heard) as (mosaic,):
        values, valid = whole(mosaic.imagery)
        x, y = TRANSFORM @ (np.array([50, 250, 350, 515.0]), np.full(4, 200.0))
        assert list(mosaic.source_names(x, y)) == ["w.tif", "w.tif", "e.tif", "e.tif"]
        assert len(mosaic.source_names(x[:0], y[:0])) == 0
    assert valid.all()
    assert np.array_equal(values, RGB)
    assert "counted once" in heard.warnings[0]


def test_glare_across_a_cut_is_ground_and_a_missing_tile_is_not(tmp_path):
    values = RGB.copy()
    values[:, 200:350, 50:200] = 255
    _, *others = Picture(tmp_path, values).adjacent_files()
    valid = read(*others)[1]
    assert not valid[:128, :120].any()
    assert valid.sum() == valid.size - 128 * 120


def test_files_on_different_grids_leave_no_seam(tmp_path):
    fine = write(tmp_path / "fine.tif", RGB)
    coarse = write(tmp_path / "coarse.tif", RGB, transform=at(520, -0.4, 1.37))
    with opened(coarse, fine) as (mosaic,):
        valid = whole(mosaic.imagery)[1]
    assert mosaic.pixel_size_m == pytest.approx((0.03, 0.03), rel=1e-3)
    assert valid[1:400, :1200].all()
    assert valid.sum() == pytest.approx(RGB[0].size * (1 + 1.37**2), rel=0.003)


def test_much_coarser_imagery_cannot_hide_in_a_survey(tmp_path):
    coarse = write(tmp_path / "b.tif", RGB, transform=at(520, 0, 10))
    with pytest.raises(InputError, match="one by one"):
        read(write(tmp_path / "a.tif", RGB), coarse)


def test_more_files_than_stay_open(tmp_path):
    for left in range(0, 520, 4):
        write(tmp_path / f"{left}.tif", RGB[:, :20, left : left + 4], transform=at(left))
    assert np.array_equal(read(tmp_path)[0], RGB[:, :20])


def test_an_output_cannot_replace_an_image_of_the_folder(tmp_path):
    image, output = write(tmp_path / "a.tif", RGB), tmp_path / "a.gpkg"
    with pytest.raises(InputError, match="also an input"):
        Segment.call(tmp_path, model="any", output=output, probability=image, overwrite=True)


@pytest.mark.parametrize(
    ("transform", "wrong", "right"), [(DEGREES, UTM, "EPSG:4326"), (TRANSFORM, "EPSG:4326", UTM)]
)
def test_a_crs_in_the_wrong_unit_is_caught(tmp_path, transform, wrong, right):
    path = write(tmp_path / "a.tif", RGB, crs=wrong, transform=transform)
    with pytest.raises(InputError, match="--crs"):
        read(path)
    with opened(path, crs=right) as (mosaic,):
        assert mosaic.pixel_size_m == pytest.approx((0.03, 0.03), rel=0.15)


@pytest.mark.parametrize(
    "options",
    [
        {"transform": None},
        {"crs": None},
        {"crs": None, "transform": None, "tags": {"TIFFTAG_XRESOLUTION": 300}},
    ],
)
def test_half_a_georeference_or_a_print_resolution_is_no_scale(tmp_path, options):
    path = write(tmp_path / "a.tif", RGB, **options)
    with opened(path) as (mosaic,):
        assert mosaic.pixel_size_m is None
    with opened(path, gsd=0.05) as (mosaic,):
        assert mosaic.pixel_size_m == pytest.approx((0.05, 0.05))


def test_control_points_that_bend_the_image_are_refused(tmp_path):
    corners = [(0, 0, 0), (500, 0, 0), (0, 400, 0), (500, 400, 60)]
    points = [GroundControlPoint(y, x, *TRANSFORM @ (x + off, y)) for x, y, off in corners]
    with pytest.raises(InputError, match="Warp"):
        read(write(tmp_path / "a.tif", RGB, transform=None, gcps=points))

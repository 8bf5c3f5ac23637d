"""Choosing bands, and turning their values into a picture."""

import numpy as np
import pytest
import rasterio
from raster_forms import ground, opened, read, whole, write

from tussock.errors import InputError

RGB = ground()
REFLECTANCE = (RGB + np.random.default_rng(0).random(RGB.shape)).astype(np.float32) / 255 * 0.12


@pytest.mark.parametrize("gain", [np.uint16(257), np.uint16(256), np.uint16(16), 1 / 255])
def test_a_copy_of_a_dark_picture_is_not_brightened(tmp_path, gain):
    dark = RGB // 4
    assert np.array_equal(read(write(tmp_path / "a.tif", dark * gain))[0], dark)


def test_true_16_bit_keeps_its_exposure(tmp_path):
    finer = RGB * np.uint16(257) + np.random.default_rng(0).integers(0, 100, RGB.shape, np.uint16)
    assert np.array_equal(read(write(tmp_path / "a.tif", finer))[0], RGB)


@pytest.mark.parametrize("values", [REFLECTANCE, (REFLECTANCE * 10_000).astype(np.uint16)])
def test_dim_reflectance_becomes_a_picture(tmp_path, values):
    picture, valid = read(write(tmp_path / "a.tif", values))
    assert valid.all()
    assert 170 < np.median(picture[0]) < 240
    assert np.corrcoef(picture.ravel(), RGB.ravel())[0, 1] > 0.999


def test_one_scale_serves_bright_and_dark_ground(tmp_path):
    values = np.concatenate(
        [np.tile(REFLECTANCE, (1, 3, 2)), np.tile(REFLECTANCE / 4, (1, 3, 2))], 2
    )
    bright, dark = np.split(read(write(tmp_path / "a.tif", values, tiled=True))[0], 2, axis=2)
    assert np.abs(bright / 4 - dark).max() < 1


def test_a_narrow_corridor_is_found_for_scaling(tmp_path):
    values = np.full((3, 1500, 1040), -10000, np.float32)
    values[:, 80:170] = np.tile(REFLECTANCE[:, :90], 2)
    picture, valid = read(write(tmp_path / "a.tif", values, nodata=-10000))
    assert 170 < np.median(picture[0, valid]) < 240


def test_the_models_range_is_used_if_it_fits(tmp_path):
    path = write(tmp_path / "a.tif", REFLECTANCE)
    with opened(path, value_range=(0, 0.2)) as (mosaic,):
        assert mosaic.value_range == (0, 0.2)
        assert np.abs(whole(mosaic.imagery)[0] - REFLECTANCE * 255 / 0.2).max() < 0.51
    assert np.array_equal(read(path, value_range=(0, 65535))[0], read(path)[0])
    assert np.array_equal(read(write(tmp_path / "b.tif", RGB), value_range=(0, 200))[0], RGB)


@pytest.mark.parametrize(
    ("count", "options"),
    [
        (1, {}),
        (5, {}),
        (5, {"flags": "red green blue undefined undefined"}),
        (4, {"names": ("Green", "Red", "Red edge", "NIR")}),
        (3, {"names": ("NIR", "Red", "Green")}),
    ],
)
def test_doubtful_bands_are_refused_until_named(tmp_path, count, options):
    path = write(tmp_path / "a.tif", RGB[[0, 1, 2, 0, 1][:count]] * np.uint16(257), **options)
    with pytest.raises(InputError, match="--bands"):
        read(path)
    chosen = (1, 1, 1) if count == 1 else (3, 2, 1)
    assert np.array_equal(read(path, bands=chosen)[0], RGB[np.subtract(chosen, 1)])


def test_a_model_may_take_more_than_three_bands(tmp_path):
    stack = RGB[[0, 1, 2, 0]]
    assert np.array_equal(read(write(tmp_path / "a.tif", stack), bands=(1, 2, 3, 4))[0], stack)


def test_palette(tmp_path):
    indices = (np.arange(60 * 50).reshape(1, 60, 50) % 3).astype(np.uint8)
    path = write(tmp_path / "a.tif", indices, nodata=2)
    with rasterio.open(path, "r+") as raster:
        raster.write_colormap(1, {0: (170, 130, 110), 1: (70, 110, 50), 2: (9, 9, 9)})
    values, valid = read(path)
    assert values[:, 0, :2].T.tolist() == [[170, 130, 110], [70, 110, 50]]
    assert np.array_equal(valid, indices[0] != 2)


@pytest.mark.parametrize(
    ("settings", "message"), [({"bands": (4, 2, 1)}, "no band 4"), ({"nodata": "x"}, "--nodata")]
)
def test_wrong_settings(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        read(write(tmp_path / "a.tif", RGB), **settings)

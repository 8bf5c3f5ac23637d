"""However a mosaic is saved, it gives the pixels and the objects of its clean copy."""

import numpy as np
import probe
import pyogrio.raw
import pytest
import shapely
from raster_forms import EXACT_FORMS, FORMS, Picture, ground, opened, whole
from rasterio.transform import Affine

from tussock.jobs.segment import Segment

RGB = ground()
AREA_M2 = RGB[0].size * probe.GSD**2


def segmented(folder, rasters, **settings):
    """Return the fields of the objects and of the surveyed ground."""
    output = folder / "objects.gpkg"
    Segment.call(rasters, model=probe.write_probe(folder / "probe.onnx"), output=output, **settings)
    for layer in "objects", "surveyed":
        meta, _, shapes, columns = pyogrio.raw.read(output, layer=layer)
        yield dict(zip(meta["fields"], columns, strict=True), shape=shapely.from_wkb(shapes))


@pytest.mark.parametrize("form", EXACT_FORMS)
def test_same_pixels_in_the_same_place(tmp_path, form):
    with opened(*Picture(tmp_path, RGB).rasters(form), north_up=True) as (mosaic,):
        values, valid = whole(mosaic.imagery)
    assert np.array_equal(values[:, valid], RGB.reshape(3, -1))
    top, left = np.argwhere(valid)[0]
    assert (mosaic.transform @ Affine.translation(left, top)).almost_equals(probe.TRANSFORM, 1e-4)
    assert mosaic.ground.crs == probe.UTM


@pytest.mark.parametrize("form", FORMS)
def test_same_objects_and_surveyed_area(tmp_path, form):
    objects, surveyed = segmented(tmp_path, Picture(tmp_path, RGB).rasters(form))
    order = np.argsort(objects["area_m2"])
    errors = np.abs(objects["area_m2"][order] / probe.disc_areas() - 1)
    # JPEG smears the colour of the smallest disc in the file itself.
    assert (errors.mean() if "jpeg" in form else errors.max()) < 0.02
    centres = [probe.TRANSFORM @ disc[:2] for disc in sorted(probe.DISCS, key=lambda d: d[2])]
    found = shapely.get_coordinates(shapely.centroid(objects["shape"][order]))
    assert np.abs(found - centres).max() < probe.GSD / 2
    assert not objects["truncated"].any()
    assert surveyed["area_m2"] == pytest.approx([AREA_M2], rel=0.01)


def test_rotated_raster(tmp_path):
    turned = probe.TRANSFORM @ Affine.rotation(33)
    objects, surveyed = segmented(tmp_path, Picture(tmp_path, RGB, turned).tiles())
    assert sorted(objects["area_m2"]) == pytest.approx(probe.disc_areas(), rel=0.02)
    assert shapely.contains_xy(objects["shape"], *turned @ probe.DISCS[3][:2]).sum() == 1
    assert surveyed["area_m2"] == pytest.approx([AREA_M2], rel=0.002)


def test_objects_name_the_file_under_them(tmp_path):
    objects, _ = segmented(tmp_path, Picture(tmp_path, RGB).adjacent_files())
    sources = objects["source"][np.argsort(objects["area_m2"])]
    assert list(sources[:3]) == ["part-0-0.tif", "part-128-120.tif", "part-0-120.tif"]

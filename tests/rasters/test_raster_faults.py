"""Damaged and oversized rasters fail with a message, and never give a partial count."""

import probe
import pytest
import rasterio.shutil
from raster_forms import Picture, ground, read

from tussock.errors import InputError
from tussock.jobs.segment import Segment

RGB = ground((700, 900))
PLACE = r"damaged or cut short: rows \d+ to \d+, columns \d+ to \d+ \(near x 5000"


@pytest.mark.parametrize(
    "form",
    [
        "tiles",
        "one_row_strips",
        "band_by_band",
        "cog",
        "jpeg_ycbcr",
        "plain_jpeg",
        "png_with_world_file",
        "jpeg_2000",
    ],
)
def test_a_truncated_file_names_the_place(tmp_path, form):
    path = getattr(Picture(tmp_path, RGB), form)()
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match=PLACE):
        read(path)


@pytest.mark.parametrize(
    "form", ["tiles", "band_by_band", "uneven_strips", "one_row_strips", "jpeg_ycbcr", "plain_jpeg"]
)
def test_damage_in_the_middle_fails_the_run(tmp_path, form):
    path = getattr(Picture(tmp_path, RGB), form)()
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(bytes(4096))
    output = tmp_path / "objects.gpkg"
    with pytest.raises(InputError, match=PLACE):
        Segment.call(path, model=probe.write_probe(tmp_path / "probe.onnx"), output=output)
    assert not output.exists()


def test_a_virtual_raster_that_lost_its_source(tmp_path):
    path = Picture(tmp_path, RGB).vrt()
    (tmp_path / "mosaic.tif").unlink()
    with pytest.raises(InputError, match=r"mosaic\.tif"):
        read(path)


@pytest.mark.parametrize("name", ["a.tif", "a.ecw", "a.zip"])
def test_a_file_that_is_no_raster(tmp_path, name):
    (tmp_path / name).write_text("not a raster")
    with pytest.raises(InputError, match="Could not open"):
        read(tmp_path / name)


def test_nothing_to_read(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        read(tmp_path / "absent.tif")
    with pytest.raises(InputError, match="holds no"):
        read(tmp_path)


def test_a_geopackage_of_several_rasters_lists_them(tmp_path):
    source, path = Picture(tmp_path, RGB[:, :50, :50]).tiles(), tmp_path / "a.gpkg"
    for table in "SPRING", "AUTUMN":
        rasterio.shutil.copy(source, path, "GPKG", raster_table=table, append_subdataset="YES")
    with pytest.raises(InputError, match=r"GPKG:.*:AUTUMN"):
        read(path)
    assert read(f"GPKG:{path}:AUTUMN")[1].shape == (50, 50)


@pytest.mark.parametrize("size", [(2_000_000, 10), (400_000, 400_000)])
def test_the_size_limit(tmp_path, size):
    bands = '<VRTRasterBand dataType="UInt16"/>' * 3
    path = tmp_path / "a.vrt"
    path.write_text(
        f'<VRTDataset rasterXSize="{size[0]}" rasterYSize="{size[1]}">{bands}</VRTDataset>'
    )
    with pytest.raises(InputError, match="The limit is 1,000,000 a side and 100 billion"):
        read(path)

"""Raw drone photos: the right metres, or a refusal."""

import numpy as np
import PIL.Image
import probe
import pyogrio.raw
import pyproj
import pytest
from PIL.ExifTags import GPS, IFD, Base
from raster_forms import Heard, opened

from tussock.errors import InputError
from tussock.jobs.segment import Segment

LONGITUDE, LATITUDE = -70.5, -33.25
EXIF = {
    "FocalLength": 8.0,
    "ExifImageWidth": 600,
    "ExifImageHeight": 400,
    "FocalPlaneXResolution": 1000.0,
    "FocalPlaneResolutionUnit": 3,
}
"""A sensor 6 mm wide, so 24 m of height give the probe's 3 cm."""
XMP = {
    "RelativeAltitude": "+24.00",
    "GimbalPitchDegree": "-89.90",
    "GimbalYawDegree": "+90.00",
    "GimbalRollDegree": "+0.00",
}
NO_SENSOR = {"FocalPlaneXResolution": None}


def photo(path, size=(600, 400), model="Test", gps=True, elements=False, **changes):
    exif = PIL.Image.Exif()
    exif[Base.Model] = model
    tags = {name: value for name, value in (EXIF | XMP | changes).items() if value is not None}
    exif.get_ifd(IFD.Exif).update({Base[n]: v for n, v in tags.items() if n in Base.__members__})
    if gps:
        exif.get_ifd(IFD.GPSInfo).update(
            {
                GPS.GPSLongitude: (70.0, 30.0, 0.0),
                GPS.GPSLongitudeRef: "W",
                GPS.GPSLatitude: (33.0, 15.0, 0.0),
                GPS.GPSLatitudeRef: "S",
            }
        )
    dji = {f"drone-dji:{n}": value for n, value in tags.items() if n not in Base.__members__}
    attributes = "".join(f' {name}="{value}"' for name, value in dji.items() if not elements)
    children = "".join(f"<{name}>{value}</{name}>" for name, value in dji.items() if elements)
    xmp = f"<x:xmpmeta><rdf:Description{attributes}>{children}</rdf:Description></x:xmpmeta>"
    picture = PIL.Image.fromarray(
        probe.paint(probe.disc_cover(shape=(400, 600))).transpose(1, 2, 0)
    )
    picture.resize(size).save(path, exif=exif, xmp=xmp.encode(), quality=95, dpi=(300, 300))
    return path


def pixel_size(path, **settings):
    with opened(path, **settings) as (mosaic,):
        return mosaic.pixel_size_m and mosaic.pixel_size_m[0]


def test_the_recorded_height_must_be_confirmed(tmp_path):
    with pytest.raises(InputError, match=r"24 m above the take-off.*--height takeoff"):
        pixel_size(photo(tmp_path / "a.jpg"))


@pytest.mark.parametrize(
    ("tags", "settings", "expected"),
    [
        ({}, {}, 0.03),
        ({"elements": True}, {}, 0.03),
        ({"gps": False}, {}, 0.03),
        ({}, {"height": 12}, 0.015),
        ({}, {"focal_length": 16}, 0.015),
        ({}, {"height": None, "gsd": 0.02}, 0.02),
        (NO_SENSOR, {"sensor_width": 12}, 0.06),
        (NO_SENSOR | {"CalibratedFocalLength": 1200}, {}, 0.02),
        (NO_SENSOR | {"FocalLengthIn35mmFilm": 48}, {}, 0.03),
        ({"size": (300, 200)}, {"sensor_width": 6}, 0.06),
        (
            NO_SENSOR
            | {"model": "FC300S", "size": (4000, 2250), "FocalLength": 3.61}
            | {"ExifImageWidth": 4000, "ExifImageHeight": 2250},
            {"height": 40},
            0.01709,
        ),
    ],
)
def test_ground_resolution(tmp_path, tags, settings, expected):
    found = pixel_size(photo(tmp_path / "a.jpg", **tags), **{"height": "takeoff"} | settings)
    assert found == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("tags", "message"),
    [
        ({"GimbalPitchDegree": "-80.0"}, "oblique.*10°"),
        ({"size": (300, 200)}, "cropped or resized.*taken at 600 × 400.*suggest 6"),
        ({"size": (500, 400), "ExifImageWidth": 500}, "cropped or resized"),
        ({"model": "FC300S"}, "cropped or resized.*4000 wide"),
        ({"CalibratedOpticalCenterX": 2736}, "cropped or resized.*5472 wide"),
        ({"ExifImageWidth": None}, "original size"),
        ({"DigitalZoomRatio": 2.0}, "digital zoom"),
        ({"Software": "GIMP 2.10"}, "saved by GIMP"),
        ({"FocalLength": None}, "--focal-length"),
        (NO_SENSOR, "--sensor-width"),
        (
            NO_SENSOR
            | {"size": (640, 360), "ExifImageWidth": 640, "ExifImageHeight": 360}
            | {"FocalLengthIn35mmFilm": 48},
            "--sensor-width",
        ),
        ({"RelativeAltitude": "-3.0"}, "--height in metres"),
    ],
)
def test_a_doubtful_scale_is_refused(tmp_path, tags, message):
    with pytest.raises(InputError, match=message):
        pixel_size(photo(tmp_path / "a.jpg", **tags), height="takeoff")


def test_the_sensor_width_does_not_rescue_a_crop(tmp_path):
    with pytest.raises(InputError, match=r"was cropped.*--gsd"):
        pixel_size(photo(tmp_path / "a.jpg", size=(400, 300)), height=24, sensor_width=6)


def test_an_ordinary_photo_has_no_scale_until_given_one(tmp_path):
    path, heard = photo(tmp_path / "a.jpg", **dict.fromkeys(XMP)), Heard()
    assert pixel_size(path) is None
    assert pixel_size(path, height=2.4, feedback=heard) == pytest.approx(0.003, rel=1e-3)
    assert "straight down" in heard.warnings[0]


@pytest.mark.parametrize("height", ["0", "-4", "nan", "high"])
def test_a_height_that_is_none(tmp_path, height):
    with pytest.raises(InputError, match="above 0"):
        pixel_size(tmp_path, height=height)


@pytest.mark.parametrize("tags", [{}, {"GimbalYawDegree": "-90", "GimbalRollDegree": "180"}])
def test_the_footprint_follows_position_and_heading(tmp_path, tags):
    with opened(photo(tmp_path / "a.jpg", **tags), height="takeoff") as (mosaic,):
        assert mosaic.ground.crs.to_epsg() == 32719
    to_degrees = pyproj.Transformer.from_crs(32719, 4326, always_xy=True)
    for pixel, expected in ((300, 0), (90, 6)), ((0, 200), (0, 9)):
        point = to_degrees.transform(*mosaic.transform @ pixel)
        bearing, _, metres = pyproj.Geod(ellps="WGS84").inv(LONGITUDE, LATITUDE, *point)
        assert (bearing, metres) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(("saved", "warnings"), [("10:00:01", 0), ("18:30:00", 1)])
def test_a_photo_that_may_have_been_turned_is_named(tmp_path, saved, warnings):
    times = {"DateTimeOriginal": "2026:06:01 10:00:00", "DateTime": f"2026:06:01 {saved}"}
    heard = Heard()
    pixel_size(photo(tmp_path / "a.jpg", **times), height=24, feedback=heard)
    assert sum("a.jpg was saved again" in warning for warning in heard.warnings) == warnings


@pytest.mark.parametrize("gps", [True, False])
def test_a_folder_is_counted_photo_by_photo(tmp_path, gps):
    photo(tmp_path / "low.JPG", gps=gps)
    photo(tmp_path / "high.JPG", gps=gps, RelativeAltitude="+48.0")
    model, output, heard = probe.write_probe(tmp_path / "m.onnx"), tmp_path / "out.gpkg", Heard()
    result = Segment.call(tmp_path, model=model, output=output, height="takeoff", feedback=heard)
    meta, _, _, columns = pyogrio.raw.read(output, layer="objects")
    fields = dict(zip(meta["fields"], columns, strict=True))
    for name, factor in ("low.JPG", 1), ("high.JPG", 4):
        areas = np.sort(fields["area_m2"][fields["source"] == name])
        assert areas / factor == pytest.approx(probe.disc_areas(), rel=0.03)
        assert name in result.summary
    assert sum("more than once" in warning for warning in heard.warnings) == 1

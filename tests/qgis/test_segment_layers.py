"""The layer counts, and not only its file."""

import functools
import http.server
import math
import shutil
import urllib.parse

import pytest
from osgeo import gdal
from processing_kit import CRS, DISC_AREAS, GSD, column, ground, opened, rectangles, serving
from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsProcessingException,
    QgsProcessingFeatureSourceDefinition,
    QgsProject,
    QgsRasterLayer,
    QgsRasterRange,
    QgsReferencedRectangle,
)

ZOOM = 22
HALF_WORLD = math.pi * 6_378_137


def translated(source, target, options):
    gdal.Translate(str(target), source, options=options)
    return str(target)


def test_a_crs_set_in_qgis(segment, files, tmp_path):
    layer = QgsRasterLayer(translated(files.discs, tmp_path / "wrong.tif", "-a_srs EPSG:2263"))
    layer.setCrs(QgsCoordinateReferenceSystem(CRS))
    objects = segment(INPUT=layer)["OUTPUT"]
    assert objects.crs().authid() == CRS
    assert column(objects, "area_m2") == pytest.approx(DISC_AREAS, rel=0.02)


def test_bands_chosen_in_the_renderer(segment, files, tmp_path):
    options = "-b 2 -b 1 -b 3 -colorinterp red,green,blue"
    layer = QgsRasterLayer(translated(files.discs, tmp_path / "swapped.tif", options))
    layer.renderer().setRedBand(2)
    layer.renderer().setGreenBand(1)
    assert column(segment(INPUT=layer)["OUTPUT"], "area_m2") == pytest.approx(DISC_AREAS, rel=0.02)


def test_nodata_set_in_qgis(segment, files, tmp_path):
    path = shutil.copy(files.discs, tmp_path)
    with gdal.Open(path, gdal.GA_Update) as dataset:
        dataset.WriteRaster(0, 300, 400, 100, bytes([77]) * 3 * 400 * 100)
    layer = QgsRasterLayer(path)
    for band in (1, 2, 3):
        layer.dataProvider().setUserNoDataValue(band, [QgsRasterRange(77, 77)])
    expected = (400 * 520 - 400 * 100) * GSD**2
    assert segment(INPUT=layer)["SURVEYED_M2"] == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("source", ["GPKG:{}:tiles", "{}|option:BAND_COUNT=3"])
def test_a_source_that_is_not_a_path(segment, files, tmp_path, source):
    path = translated(files.discs, tmp_path / "tiles.gpkg", "-co TILE_FORMAT=PNG")
    objects = segment(INPUT=QgsRasterLayer(source.format(path)))["OUTPUT"]
    assert column(objects, "area_m2") == pytest.approx(DISC_AREAS, rel=0.02)
    assert column(objects, "source")[0].startswith("tiles.gpkg")


def test_a_format_that_only_qgis_is_sure_to_read(segment, files, tmp_path):
    layer = QgsRasterLayer(translated(files.discs, tmp_path / "discs.pix", "-of PCIDSK"))
    objects = segment(INPUT=layer, EXTENT=ground(0, 0, 130, 130))["OUTPUT"]
    assert column(objects, "area_m2") == pytest.approx([DISC_AREAS[0], DISC_AREAS[3]], rel=0.02)


@pytest.mark.parametrize("how", ["INPUT_MORE", "INPUT_WHOLE_FOLDER"])
def test_adjacent_files(segment, files, tmp_path, how):
    west = translated(files.discs, tmp_path / "west.tif", "-srcwin 0 0 300 400")
    east = translated(files.discs, tmp_path / "east.tif", "-srcwin 300 0 220 400")
    objects = segment(INPUT=west, **{how: [east] if how == "INPUT_MORE" else True})["OUTPUT"]
    assert column(objects, "area_m2") == pytest.approx(DISC_AREAS, rel=0.02)


def test_only_the_selected_polygons_mask(segment):
    mask = QgsProject.instance().addMapLayer(
        rectangles(ground(0, 0, 80, 80), ground(200, 50, 500, 380))
    )
    mask.selectByExpression("name = 'plot 0'")
    result = segment(MASK=QgsProcessingFeatureSourceDefinition(mask.id(), True))
    assert column(result["OUTPUT"], "area_m2") == pytest.approx(DISC_AREAS[:1], rel=0.02)


@pytest.fixture
def tile_layer(files, tmp_path):
    """The discs as an XYZ source on this machine."""
    side = 2 * HALF_WORLD / 2**ZOOM
    crss = map(QgsCoordinateReferenceSystem, (CRS, "EPSG:3857"))
    box = QgsCoordinateTransform(*crss, QgsProject.instance()).transform(ground(0, 0, 520, 400))
    for x in range(
        *(int((v + HALF_WORLD) / side) for v in (box.xMinimum(), box.xMaximum() + side))
    ):
        (tmp_path / f"{ZOOM}/{x}").mkdir(parents=True)
        rows = (int((HALF_WORLD - v) / side) for v in (box.yMaximum(), box.yMinimum() - side))
        for y in range(*rows):
            west, north = x * side - HALF_WORLD, HALF_WORLD - y * side
            options = f"-t_srs EPSG:3857 -te {west} {north - side} {west + side} {north} "
            tile = gdal.Warp(
                "", files.discs, options=options + "-ts 256 256 -r cubic -dstalpha -of MEM"
            )
            gdal.Translate(str(tmp_path / f"{ZOOM}/{x}/{y}.png"), tile)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with serving(handler) as port:
        url = f"http://127.0.0.1:{port}/%7Bz%7D/%7Bx%7D/%7By%7D.png"
        yield QgsRasterLayer(f"type=xyz&url={url}&zmin={ZOOM}&zmax={ZOOM}", "Flight: May", "wms")


def test_an_xyz_layer(segment, tile_layer):
    extent = QgsReferencedRectangle(ground(0, 0, 520, 400), QgsCoordinateReferenceSystem(CRS))
    result = segment(INPUT=tile_layer, EXTENT=extent)
    assert opened(result["OUTPUT"]).crs().authid() == "EPSG:3857"
    assert column(result["OUTPUT"], "area_m2") == pytest.approx(DISC_AREAS, rel=0.03)
    assert result["SURVEYED_M2"] == pytest.approx(400 * 520 * GSD**2, rel=0.02)


def test_a_whole_xyz_world_is_refused(segment, tile_layer):
    with pytest.raises(QgsProcessingException, match="Choose an extent"):
        segment(INPUT=tile_layer)


CAPABILITIES = """<WMS_Capabilities version="1.3.0" xmlns:xlink="http://www.w3.org/1999/xlink">
<Capability><Request><GetMap><Format>image/png</Format></GetMap></Request>
<Layer><Name>ortho</Name><CRS>EPSG:32647</CRS>
<BoundingBox CRS="EPSG:32647" minx="499000" miny="4318000" maxx="501000" maxy="4320000"/>
</Layer></Capability></WMS_Capabilities>"""


def test_a_wms_layer_is_read_around_the_mask(segment, files, tmp_path):
    class Service(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            query = dict(urllib.parse.parse_qsl(urllib.parse.urlsplit(self.path).query))
            body, kind = CAPABILITIES.encode(), "text/xml"
            if query["REQUEST"] == "GetMap":
                options = f"-te {query['BBOX'].replace(',', ' ')} -r cubic -dstalpha -of MEM "
                options += f"-ts {query['WIDTH']} {query['HEIGHT']}"
                translated(gdal.Warp("", files.discs, options=options), tmp_path / "map.png", "")
                body, kind = (tmp_path / "map.png").read_bytes(), "image/png"
            self.send_response(200)
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write(body)

    with serving(Service) as port:
        source = f"url=http://127.0.0.1:{port}/&layers=ortho&styles=&format=image/png&crs={CRS}"
        layer = QgsRasterLayer(source, "service", "wms")
        result = segment(INPUT=layer, MASK=rectangles(ground(0, 0, 520, 400)), RESOLUTION=GSD)
    assert column(result["OUTPUT"], "area_m2") == pytest.approx(DISC_AREAS, rel=0.03)

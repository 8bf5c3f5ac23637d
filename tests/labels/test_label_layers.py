import numpy as np
import PIL.Image
import probe
import pyproj
import pytest
import rasterio
import shapely
from labelled_scenes import (
    PIXELS,
    Messages,
    assert_holds,
    field,
    load,
    patches,
    save_layer,
)

from tussock.engine.imagery import Window
from tussock.engine.mosaic import open_mosaics
from tussock.engine.scale import WorkingImage
from tussock.engine.vectors import Layer
from tussock.errors import InputError
from tussock.jobs.imagery import ImageryRequest
from tussock.models.card import Card
from tussock.training.labels.geometry import moved
from tussock.training.labels.omissions import describe_omissions, likely_omissions

FIELD = field()
TRUTH = FIELD.on_map()


@pytest.fixture
def raster(tmp_path):
    return FIELD.save_raster(tmp_path / "étude 样地.tif")


def area(left, top, right, bottom):
    return moved(shapely.box(left, top, right, bottom), probe.TRANSFORM)


def card(classes, **more):
    return Card(network="sprig", layout="cores", classes=classes, tile=256, overlap=32, **more)


@pytest.mark.parametrize("form", ["clean", "degrees", "no CRS", "Z", "multipart", "closed lines"])
def test_layers_as_users_save_them(tmp_path, raster, form):
    geometries, names, crs = TRUTH, FIELD.names, probe.UTM
    if form == "degrees":
        crs = "EPSG:4326"
        geometries = Layer(TRUTH, {}, pyproj.CRS(probe.UTM)).to_crs(pyproj.CRS(crs)).geometries
    elif form == "no CRS":
        crs = None
    elif form == "Z":
        geometries = shapely.force_3d(TRUTH, 3200)
    elif form == "multipart":
        names = np.unique(FIELD.names)
        geometries = [shapely.multipolygons(TRUTH[FIELD.names == name]) for name in names]
    elif form == "closed lines":
        geometries = shapely.boundary(TRUTH)
    labels = save_layer(tmp_path / "labels.gpkg", geometries, crs, Class=names)
    assert_holds(load(labels, [raster], areas="all"), TRUTH, FIELD.names)


def test_curves(tmp_path, raster):
    rows = [
        f'"CURVEPOLYGON (CIRCULARSTRING ({west} {y},{east} {y},{west} {y}))",a'
        for west, south, east, north in shapely.bounds(TRUTH)
        for y in [(south + north) / 2]
    ]
    (tmp_path / "curves.csv").write_text("\n".join(["WKT,class", *rows]))
    assert_holds(load(tmp_path / "curves.csv", [raster], areas="all"), TRUTH, least_iou=0.98)


def test_class_names_are_unified_and_numbers_kept_in_order(tmp_path, raster):
    spelt = ["Dwarf pine", "Dwarf pine", " dwarf  PINE\u200b ", "dwarf\u00a0pine", "moss"] * 6
    numbers = [10.0, 2.0, 2.0] * 10
    labels = save_layer(tmp_path / "a.gpkg", TRUTH, class_=np.array(spelt, object), code=numbers)
    assert load(labels, [raster], areas="all").classes == ("Dwarf pine", "moss")
    assert load(labels, [raster], areas="all", class_field="Code").classes == ("2", "10")
    with pytest.raises(InputError, match=r"no field named 'kind'.*class, code"):
        load(labels, [raster], areas="all", class_field="kind")


def test_every_skipped_label_is_accounted_for(tmp_path, raster):
    bow_tie = moved(shapely.Polygon([(44, 44), (56, 56), (56, 44), (44, 56)]), probe.TRANSFORM)
    odd = [
        bow_tie,
        None,
        shapely.Polygon(),
        TRUTH[0],
        area(900, 0, 920, 20).centroid.buffer(1),
        area(100, 100, 100.5, 100.5),
        TRUTH[5].centroid,
        area(145, 145, 155, 155).centroid.buffer(0.1),
    ]
    names = np.array([*FIELD.names, *["shrub"] * 7, None], object)
    labels = save_layer(tmp_path / "a.gpkg", [*TRUTH, *odd], class_=names)
    messages = Messages()
    dataset = load(labels, [raster], areas="all", messages=messages)
    assert all(shapely.is_valid(patch.outlines).all() for patch in patches(dataset))
    for words in (
        "shrub: 21 objects",
        "cushion: 10 objects, 8 for training and 2 for validation",
        "Skipped 7 labels: 2 empty",
        "1 drawn twice",
        "1 outside the imagery",
        "1 smaller than a pixel",
        "1 points or lines",
        "1 without a class",
    ):
        assert words in messages.text


@pytest.mark.parametrize(
    ("geometries", "settings", "words"),
    [
        (TRUTH, {}, "--areas all"),
        (shapely.envelope(TRUTH), {"areas": "all"}, "boxes.*tussock outline"),
        (shapely.centroid(TRUTH), {"areas": "all"}, "points.*tussock outline"),
        (TRUTH, {"areas": "all", "bands": (1, 2)}, "three bands"),
        ([], {"areas": "all"}, "no outlines to train on"),
        (TRUTH[:1], {"areas": "all"}, "too few objects"),
        (FIELD.outlines, {"areas": "all"}, "Nothing in .* lies on the imagery.*500000"),
        (TRUTH, {"areas": "all", "resolution": 0.001}, "0.03 m, too coarse.*0.001 m"),
    ],
)
def test_refusals(tmp_path, raster, geometries, settings, words):
    with pytest.raises(InputError, match=words):
        load(save_layer(tmp_path / "a.gpkg", geometries), [raster], **settings)


def test_only_labelled_areas_are_taught_and_objects_on_their_edge_stay_whole(tmp_path, raster):
    ground = area(0, 0, 125, 250)
    labels = save_layer(tmp_path / "a.gpkg", TRUTH)
    save_layer(labels, [ground], layer="areas")
    dataset = load(labels, [raster], areas=labels)
    reaching = TRUTH[shapely.intersects(TRUTH, ground)]
    assert_holds(dataset, reaching)
    expected = shapely.union_all([ground, *reaching]).area / probe.GSD**2
    assert sum(one.labelled.sum() for one in patches(dataset)) == pytest.approx(expected, rel=0.005)


def test_a_huge_mosaic_is_read_only_where_it_is_labelled(tmp_path):
    profile = {"width": 60_000, "height": 60_000, "count": 4, "dtype": "uint8", "crs": probe.UTM}
    profile |= {"tiled": True, "sparse_ok": True, "photometric": "RGB", "alpha": "YES"}
    with rasterio.open(tmp_path / "a.tif", "w", transform=probe.TRANSFORM, **profile) as file:
        file.write(FIELD.picture.transpose(2, 0, 1), [1, 2, 3], window=((0, 250), (0, 300)))
        file.write(np.full((250, 300), 255, np.uint8), 4, window=((0, 250), (0, 300)))
    labels = save_layer(tmp_path / "a.gpkg", TRUTH)
    save_layer(labels, [area(0, 0, 300, 250)], layer="areas")
    dataset = load(labels, [tmp_path / "a.tif"], areas=labels)
    assert_holds(dataset, TRUTH)
    assert max(max(patch.valid.shape) for patch in patches(dataset)) <= 300 + 65
    with pytest.raises(InputError, match="limit is 1,000,000,000"):
        load(labels, [tmp_path / "a.tif"], areas="all")


def test_long_areas_become_several_patches_with_each_object_once(tmp_path):
    strip = field(columns=90, rows=1, spacing=60, jitter=15)
    labels = save_layer(tmp_path / "a.gpkg", strip.on_map())
    raster = strip.save_raster(tmp_path / "a.tif")
    dataset = load(labels, [raster], areas="all", validation_share=0.05)
    assert_holds(dataset, strip.on_map())
    assert max(patch.valid.shape[1] for patch in patches(dataset)) < 2300
    assert sum(patch.labelled.sum() for patch in patches(dataset)) == 5400 * 60


def test_training_sees_the_pixels_that_segment_does(tmp_path):
    large = field(radius=32, spacing=100)
    deep = large.picture.transpose(2, 0, 1).astype(np.uint16) * 16
    raster = probe.write_raster(tmp_path / "a.tif", deep, photometric="RGB")
    dataset = load(save_layer(tmp_path / "a.gpkg", large.on_map()), [raster], areas="all")
    assert dataset.value_range[1] > 255
    assert dataset.resolution_m == pytest.approx(64 / 24 * probe.GSD, rel=0.15)
    model = card(("object",), resolution_m=dataset.resolution_m)
    with open_mosaics([str(raster)], ImageryRequest(), Messages(), dataset.value_range) as mosaics:
        working = WorkingImage.of(mosaics[0], model, None)
        for patch in dataset.validation:
            left, top = np.round(~working.transform @ patch.to_map[2::3]).astype(int).tolist()
            window = Window(top, left, top + patch.valid.shape[0], left + patch.valid.shape[1])
            assert np.array_equal(patch.image, working.imagery.read(window).values)


def test_tiny_objects_are_enlarged_only_modestly(tmp_path):
    tiny = field(radius=3, spacing=30)
    labels = save_layer(tmp_path / "a.gpkg", tiny.on_map())
    dataset = load(labels, [tiny.save_raster(tmp_path / "a.tif")], areas="all")
    assert dataset.pixel_step == pytest.approx(2 / 3, abs=0.001)


def test_an_earlier_model_fixes_order_and_resolution_only_for_its_own_classes(tmp_path, raster):
    labels = save_layer(tmp_path / "a.gpkg", TRUTH, class_=FIELD.names)
    same = load(labels, [raster], card(("Shrub", "cushion"), resolution_m=0.05), areas="all")
    assert (same.classes, same.resolution_m) == (("Shrub", "cushion"), 0.05)
    assert_holds(same, TRUTH, [name.replace("s", "S", name == "shrub") for name in FIELD.names])
    other = load(labels, [raster], card(("crown",), resolution_m=0.1), areas="all")
    assert (other.classes, other.pixel_step) == (("cushion", "shrub"), 1)


def test_images_without_georeferencing_are_told_apart_by_a_field_or_a_folder(tmp_path):
    fields = {"a": FIELD, "b": field(seed=1)}
    images = [one.save(tmp_path / f"{name}.png") for name, one in fields.items()]
    both = np.concatenate([one.on_map(PIXELS) for one in fields.values()])
    with pytest.raises(InputError, match="field named 'source'"):
        load(save_layer(tmp_path / "mixed.gpkg", both, None), images, areas="all")
    sources = np.repeat(np.array(["a.png", "b.png"], object), 30)
    labels = save_layer(tmp_path / "named.gpkg", both, None, source=sources)
    assert_holds(load(labels, images, areas="all"), both)
    assert_holds(load(labels, images[:1], areas="all"), both[:30])
    (tmp_path / "layers").mkdir()
    for name, one in fields.items():
        save_layer(tmp_path / "layers" / f"{name}.gpkg", one.on_map(PIXELS), None)
    assert_holds(load(tmp_path / "layers", images, areas="all"), both)


def test_labels_on_a_raw_photo_are_in_its_pixels(tmp_path):
    exif = PIL.Image.Exif()
    exif.get_ifd(0x8825).update({1: "N", 2: (39.0, 0.0, 0.0), 3: "E", 4: (99.0, 0.0, 0.0)})
    PIL.Image.fromarray(FIELD.picture).save(tmp_path / "a.jpg", exif=exif)
    labels = save_layer(tmp_path / "a.gpkg", FIELD.on_map(PIXELS), None)
    dataset = load(labels, [tmp_path / "a.jpg"], areas="all", height="40", gsd=0.02)
    assert_holds(dataset, FIELD.on_map(PIXELS))
    assert list(dataset.split) == ["EPSG:3857"]


def test_omissions_are_found_by_their_looks_and_from_predictions(tmp_path, raster):
    def at(omissions):
        points = shapely.points([(one.x, one.y) for one in omissions])
        return sorted(shapely.STRtree(TRUTH).query(points, "within")[1]), len(points)

    complete = load(save_layer(tmp_path / "a.gpkg", TRUTH), [raster], areas="all")
    assert describe_omissions(likely_omissions(complete)) == ""
    left_out = [6, 12, 13, 18, 21, 22]
    labels = save_layer(
        tmp_path / "b.gpkg", np.delete(TRUTH, left_out), class_=np.delete(FIELD.names, left_out)
    )
    messages = Messages()
    dataset = load(labels, [raster], areas="all", messages=messages)
    found, count = at(likely_omissions(dataset))
    assert set(found) <= set(left_out)
    assert len(found) == count >= 2
    assert "may have been left out" in messages.text
    predicted = [
        (patch, moved(TRUTH, ~rasterio.Affine(*patch.to_map)), np.full(30, 0.9))
        for patch in patches(dataset)
    ]
    assert at(likely_omissions(dataset, predicted)) == (left_out, 6)

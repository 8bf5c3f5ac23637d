import csv

import meadow
import numpy as np
import probe
import pyogrio
import pyproj
import pytest
import shapely
from rasterio.transform import Affine
from shapely import box

import tussock
from tussock.analysis import objects as objects_module
from tussock.engine.vectors import read_layer
from tussock.errors import InputError, OutputError

FIELD = box(0, 0, 20, 10)


@pytest.fixture
def run(tmp_path):
    def run(survey, plots=None, crs=meadow.METRES, fields=None, **options):
        if plots is not None:
            options["plots"] = meadow.write(tmp_path / "p.gpkg", plots, "p", crs, **(fields or {}))
        tussock.plots(survey, output=tmp_path / "out.gpkg", overwrite=True, **options)
        return meadow.rows(tmp_path / "out.gpkg")

    return run


@pytest.fixture
def survey(tmp_path):
    def survey(polygons, surveyed=FIELD, **options):
        return meadow.write_survey(tmp_path / "survey.gpkg", polygons, surveyed, **options)

    return survey


def totals(rows):
    return [row for row in rows if row["class"] == "all"]


@pytest.mark.parametrize(
    "crs", [meadow.METRES, 4326, 3857, "+proj=utm +zone=47 +datum=WGS84 +units=us-ft"]
)
def test_the_rules_hold_in_any_crs(run, survey, crs):
    overlapping, straddling, cut = (
        [box(1, 1, 3, 3), box(2, 1, 4, 3)],
        box(9, 1, 13, 2),
        box(0, 8, 1, 9),
    )
    source = survey(
        [*overlapping, straddling, cut],
        crs=crs,
        kind=["shrub", "Grass ", "SHRUB", "shrub"],
        truncated=[False, False, False, True],
        area_m2=999.0,
    )
    plots = [box(0, 0, 10, 10), box(10, 0, 30, 10), box(14, 0, 16, 2), box(50, 0, 60, 10)]
    rows = run(source, plots, 32647)
    assert [row["class"] for row in rows[:3]] == ["Grass", "shrub", "all"]
    assert [row["cover_m2"] for row in rows[:3]] == pytest.approx([4, 6, 8], 1e-4)
    whole, half, empty, away = totals(rows)
    names = (
        "count",
        "surveyed_m2",
        "cover_pct",
        "density_per_m2",
        "mean_area_m2",
        "mean_perimeter_m",
    )
    assert [whole[name] for name in names] == pytest.approx([3, 100, 8, 0.03, 4, 8], 1e-4)
    assert [half[name] for name in names] == pytest.approx([1, 100, 3, 0.01, 4, 10], 1e-4)
    assert [empty[name] for name in names] == pytest.approx([0, 4, 0, 0, None, None], abs=1e-4)
    assert [away[name] for name in names] == [None, 0, None, None, None, None]


@pytest.mark.parametrize("seed", range(4))
def test_batches_give_what_a_plain_union_does(run, survey, monkeypatch, seed):
    monkeypatch.setattr(objects_module, "BATCH", 60)
    monkeypatch.setattr(objects_module, "_READ_AT_ONCE", 150)
    rng = np.random.default_rng(seed)
    polygons = meadow.discs(rng.uniform(-1, 21, (400, 2)), rng.uniform(0.1, 1, 400))
    polygons[7] = meadow.discs([8, 5], 6, 7000)[0].difference(box(7, 4, 9, 6))
    kinds = rng.choice(["a", "shrub"], 400)
    surveyed = meadow.discs([10, 10], 10, 999)[0].difference(box(3, 9, 12, 11))
    plots = meadow.discs(rng.uniform(3, 17, (5, 2)), 5, 300)
    rows = iter(run(survey(polygons, surveyed, kind=kinds), plots))
    for ground in shapely.intersection(plots, surveyed):
        for members in (polygons[kinds == "a"], polygons[kinds == "shrub"], polygons):
            row = next(rows)
            assert row["count"] == ground.contains(shapely.centroid(members)).sum()
            cover = shapely.union_all(members).intersection(ground).area
            assert row["cover_m2"] == pytest.approx(cover, 1e-6)


@pytest.mark.parametrize("crs", [meadow.METRES, 4326])
@pytest.mark.parametrize(("shape", "area"), [("square", 4), ("hexagon", 2 * 3**0.5)])
def test_a_grid_counts_everything_once(run, survey, shape, area, crs):
    on_corners_and_edges = [box(x - 0.25, 3.75, x + 0.25, 4.25) for x in range(1, 20)]
    rows = totals(run(survey(on_corners_and_edges, crs=crs), grid=2, grid_shape=shape))
    assert sum(row["count"] for row in rows) == 19
    assert sum(row["cover_m2"] for row in rows) == pytest.approx(19 / 4, 1e-5)
    assert sum(row["surveyed_m2"] for row in rows) == pytest.approx(200, 1e-5)
    assert max(row["surveyed_m2"] for row in rows) == pytest.approx(area, 1e-3)


def test_edited_layers_and_clashing_fields(run, survey, tmp_path):
    bow_tie = shapely.Polygon([(1, 1), (3, 3), (3, 1), (1, 3)])
    source = survey(
        [bow_tie, None, box(5, 5, 6, 6), box(7, 7, 8, 8)],
        kind=np.array(["all", "shrub", None, "=1+1"], object),
        truncated=np.ma.array([False] * 4, mask=[0, 0, 1, 0]),
    )
    own = {"Count": [7, 8], "plot_count": "x", "year": np.ma.array([2020, 0], mask=[0, 1])}
    rows = run(source, [FIELD, None], fields=own, table=tmp_path / "out.csv")
    assert [(row["class"], row["count"], row["cover_m2"]) for row in rows[:5]] == [
        ("=1+1", 1, pytest.approx(1)),
        ("all (class)", 1, pytest.approx(2)),
        ("shrub", 0, 0),
        ("unclassified", 1, pytest.approx(1)),
        ("all", 3, pytest.approx(4)),
    ]
    assert [rows[0][name] for name in ("plot_plot_Count", "plot_count", "year")] == [7, "x", 2020]
    info = pyogrio.read_info(tmp_path / "out.gpkg")
    assert dict(zip(info["fields"], info["dtypes"], strict=True))["year"] == "int64"
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        table = list(csv.DictReader(file))
    assert (table[0]["class"], table[-1]["count"]) == ("'=1+1", "")


def test_a_survey_without_objects_gives_zeros(run, survey):
    rows = run(survey([]))
    assert [(row["class"], row["count"], row["cover_pct"]) for row in rows] == [
        ("shrub", 0, 0),
        ("all", 0, 0),
    ]


def test_without_a_scale_only_shares_are_given(run, survey):
    row = run(survey([box(0, 0, 2, 5)], crs=None))[-1]
    assert (row["count"], row["cover_pct"], row["cover_m2"]) == (1, 5, None)
    assert row["density_per_m2"] is row["mean_area_m2"] is None


def test_the_denominator_is_never_guessed(run, tmp_path):
    bare = meadow.write(tmp_path / "bare.gpkg", [box(1, 1, 2, 2)])
    with pytest.raises(InputError, match="Surveyed ground"):
        run(bare)
    given = meadow.write(tmp_path / "ground.gpkg", [FIELD, box(0, 0, 5, 5)], "any", 4326)
    assert run(bare, surveyed=given)[-1]["cover_pct"] == pytest.approx(0.5)


def test_overlapping_photos_are_refused(run, survey):
    source = survey([box(1, 1, 2, 2)])
    photos = [FIELD, box(5, 0, 25, 10)]
    meadow.write(source, photos, "surveyed", metadata=meadow.RECORD, source=["a.jpg", "b.jpg"])
    with pytest.raises(InputError, match="more than once"):
        run(source)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"grid": 0.01}, "larger size"),
        ({"plots": [shapely.Point(1, 1)]}, "no polygons"),
        ({"plots": [FIELD], "grid": 1}, "not both"),
        ({"class_field": "genus"}, "no field 'genus'"),
    ],
)
def test_refusals(run, survey, options, message):
    with pytest.raises(InputError, match=message):
        run(survey([box(1, 1, 2, 2)]), **options)


def test_mean_elevation(run, survey, tmp_path):
    heights = np.tile(np.arange(2000, dtype=np.float32) / 100 + 0.005, (1, 20, 1))
    heights[:, :5] = -9999
    transform = Affine(0.01, 0, 0, 0, -0.5, 10)
    dem = probe.write_raster(tmp_path / "dem.tif", heights, meadow.METRES.to_wkt(), transform)
    plots = [box(8, 0, 14, 10), box(3.001, 1.01, 3.002, 1.02), box(30, 0, 31, 1)]
    rows = totals(run(survey([box(1, 1, 2, 2)]), plots, 4326, elevation=dem))
    assert [row["mean_elevation"] for row in rows] == pytest.approx([11, 3.005, None], abs=1e-4)


def test_a_segmented_mosaic_matches_its_truth(run, tmp_path):
    raster, model = probe.write_discs(tmp_path / "o.tif"), probe.write_probe(tmp_path / "m.onnx")
    tussock.segment(raster, model=model, output=tmp_path / "found.gpkg")
    half_off = box(*(probe.TRANSFORM @ (-200, 200)), *(probe.TRANSFORM @ (200, 0)))
    move = pyproj.Transformer.from_crs(probe.UTM, meadow.METRES, always_xy=True).transform
    row = run(
        tmp_path / "found.gpkg", [shapely.transform(half_off, move, interleaved=False)], 4326
    )[-1]
    assert row["count"] == 2
    assert row["surveyed_m2"] == pytest.approx(36, 0.002)
    assert row["cover_m2"] == pytest.approx(sum(probe.disc_areas(probe.DISCS[:2])), 0.015)


def test_measure_refreshes_stale_fields_and_keeps_the_rest(survey, tmp_path):
    ring = box(0, 0, 4, 4).difference(box(1, 1, 2, 2))
    source = survey([ring, None], crs=4326, AREA_M2=1.0, note=["mine", "empty"])
    result = tussock.measure(source, output=tmp_path / "fresh.gpkg")
    first, second = meadow.rows(tmp_path / "fresh.gpkg", "objects")
    assert list(first)[:3] == ["class", "area_m2", "note"]
    assert (first["area_m2"], first["perimeter_m"]) == pytest.approx((15, 16), 1e-5)
    assert (second["note"], second["area_m2"], result.values["count"]) == ("empty", None, 1)
    ground = read_layer(str(tmp_path / "fresh.gpkg"), "surveyed")
    assert ground.fields["area_m2"] == pytest.approx([200], 1e-5)
    assert ground.metadata == meadow.RECORD


def test_measure_takes_a_crs_for_a_layer_without_one(tmp_path):
    source = meadow.write(tmp_path / "bare.gpkg", [box(0, 0, 2, 2)], crs=None)
    assert tussock.measure(source, output=tmp_path / "a.gpkg").values["area_m2"] is None
    known = tussock.measure(source, output=tmp_path / "b.gpkg", layer_crs=meadow.METRES.to_wkt())
    assert known.values["area_m2"] == pytest.approx(4)


def test_measure_does_not_put_polygons_beside_another_surveys_ground(tmp_path):
    output, drawn = tmp_path / "old.gpkg", meadow.write(tmp_path / "new.gpkg", [box(0, 0, 2, 2)])
    raster, model = probe.write_discs(tmp_path / "a.tif"), probe.write_probe(tmp_path / "m.onnx")
    tussock.segment(raster, model=model, output=output)
    with pytest.raises(OutputError, match="another survey"):
        tussock.measure(drawn, output=output, overwrite=True)
    assert len(read_layer(str(output), "objects")) == 5

import meadow
import numpy as np
import pyogrio.raw
import pyproj
import pytest
import shapely
from shapely import box

import tussock
from tussock.analysis.correction import corrected_total
from tussock.engine.vectors import read_layer
from tussock.errors import InputError

FIELD = box(0, 0, 2000, 2000)
CLEAN = """id,x,y,cover_pct,count
a,1001.5,1.5,30,1
b,1005.5,1.5,12.5,2
c,1009.5,1.5,0,0
"""
GIVEN = {"quadrat_crs": meadow.METRES.to_wkt(), "quadrat_size": 2}


@pytest.fixture
def validate(tmp_path):
    plants = [box(1001, 1, 1002, 2), box(1005, 1, 1005.5, 2), box(1006, 1, 1006.2, 2)]
    survey = meadow.write_survey(
        tmp_path / "s.gpkg", plants, FIELD, kind=["shrub", "shrub", "herb"]
    )

    def validate(quadrats, saved_as="utf-8", **options):
        if isinstance(quadrats, str):
            (tmp_path / "样方 é.csv").write_bytes(quadrats.encode(saved_as))
            quadrats = tmp_path / "样方 é.csv"
        result = tussock.validate(survey, quadrats=quadrats, **(GIVEN | options))
        return {(r["site"], r["class"], r["measure"]): r for r in result.values["agreement"]}

    return validate


def means(found, name="all"):
    return [
        found["all", name, measure][side]
        for measure in ("cover_pct", "density_per_m2")
        for side in ("field_mean", "mapped_mean")
    ]


EXPECTED = pytest.approx([42.5 / 3, 42.5 / 3, 0.25, 0.25], 1e-4)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        EUROPEAN,
        "sep=;\n" + EUROPEAN.replace("1001,5", "1.001,5").replace("1005,5", "1\u00a0005,5"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("1001.5", '"1,001.5"').replace("12.5", "12.5%"),
        "Quadrats, north slope,,,\n,,,,\n" + CLEAN + ",,,,\nTotal,,,42.5,3\n",
        CLEAN.replace("x,y,cover_pct,count", " Easting (m) ,NORTHING, Cover (%),Count"),
        CLEAN.replace("\n", ",,\n") + "d,1020,1,NA,\n",
        CLEAN + "off,5000,1,50,5\n",
    ],
)
def test_sheets_as_people_save_them(validate, text):
    assert means(validate(text)) == EXPECTED


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (CLEAN.replace("12.5", "<5"), {}, "line 3: '<5' in 'cover_pct' is not a number"),
        (CLEAN.replace("12.5", "12,5"), {}, "line 3: there are more cells"),
        (CLEAN.replace("12.5", "-999"), {}, "negative"),
        ('x,y,count\n"1,001",1,1\n', {}, "decimals or thousands"),
        (CLEAN.replace("cover_pct", "cover"), {}, "Cover unit"),
        (CLEAN, {"cover_unit": "fraction"}, "more than the whole quadrat"),
        (CLEAN.replace("cover_pct", "rock_cover_pct"), {}, "Cover field"),
        (CLEAN.replace("id,", "lon,"), {}, "could be the coordinates"),
        (CLEAN.replace("x,y", "u,v"), {}, "X field"),
        (CLEAN.replace("1005.5", ""), {}, "half a position"),
        (CLEAN + "e,1001.5,1.5,3,1\n", {}, "line 2 and line 5"),
        (CLEAN, {"quadrat_crs": None}, "CRS of the quadrats"),
        (CLEAN, {"quadrat_crs": "EPSG:32647"}, "No quadrat"),
        (CLEAN, {"quadrat_size": None}, "Side of a quadrat"),
        (CLEAN.replace("a,", "é,"), {"saved_as": "cp1252"}, "CSV UTF-8"),
        ("x,y,species,count\n1,1,shrub,1\n5,1,Shrubs.,1\n", {}, "looks like"),
        ("", {}, "no columns"),
    ],
)
def test_unclear_sheets_are_refused(validate, text, options, message):
    with pytest.raises(InputError, match=message):
        validate(text, **options)


def test_other_encodings_units_and_corners(validate):
    text = "é,x,y,couvert,n\na,1000.5,2.5,1.2,0.25\nb,1004.5,2.5,0.5,0.5\nc,1008.5,2.5,0,0\n"
    options = {"cover_field": "couvert", "cover_unit": "m2", "density_field": "n"}
    found = validate(text, "cp1252", encoding="cp1252", anchor="north-west", **options)
    assert means(found) == EXPECTED


def test_layers_workbooks_and_degrees(validate, tmp_path):
    x, y, records = (
        [1001.5, 1005.5, 1009.5],
        [1.5] * 3,
        {"cover_pct": [30, 12.5, 0], "count": [1, 2, 0]},
    )
    points = meadow.write(tmp_path / "points.gpkg", shapely.points(x, y), crs=4326, **records)
    assert means(validate(points, quadrat_crs=None)) == EXPECTED
    squares = meadow.write(tmp_path / "q.gpkg", [box(a - 1, 0.5, a + 1, 2.5) for a in x], **records)
    assert means(validate(squares, quadrat_size=None)) == EXPECTED
    lon, lat = pyproj.Transformer.from_crs(meadow.METRES, 4326, always_xy=True).transform(x, y)
    columns = {"Lat": lat, "Lon": lon} | records
    book = tmp_path / "q.xlsx"
    pyogrio.raw.write(book, None, [*map(np.array, columns.values())], [*columns], driver="XLSX")
    assert means(validate(book, quadrat_crs="EPSG:4326")) == EXPECTED


def test_species_in_rows_or_in_columns(validate, tmp_path):
    long = """site,x,y,species,cover_pct,count
N,1001.5,1.5,Shrub,30,1
N,1001.5,1.5,moss,50,9
S,1005.5,1.5,shrub ,10,1
S,1005.5,1.5,herb,2.5,1
S,1009.5,1.5,,0,0
"""
    wide = """x,y,shrub cover (%),herb cover (%),moss cover (%),count_shrub,count_herb
1001.5,1.5,30,0,50,1,0
1005.5,1.5,10,2.5,0,1,1
1009.5,1.5,0,0,0,0,0
"""
    by_site = validate(long, site_field="site", output=tmp_path / "out.gpkg")
    for found in (by_site, validate(wide)):
        assert means(found) == EXPECTED
        assert means(found, "herb") == pytest.approx([2.5 / 3, 5 / 3, 1 / 12, 1 / 12], 1e-4)
    assert by_site["N", "shrub", "cover_pct"]["bias"] == pytest.approx(-5)
    row = meadow.rows(tmp_path / "out.gpkg")[1]
    assert (row["site"], row["class"]) == ("N", "shrub")
    assert (row["field_cover_pct"], row["mapped_cover_pct"]) == pytest.approx((30, 25))


def test_a_class_that_the_field_did_not_record_stays_out_of_the_total(validate):
    found = validate("x,y,species,cover_pct,count\n1005.5,1.5,shrub,12.5,1\n")
    assert means(found) == pytest.approx([12.5, 12.5, 0.25, 0.25])


@pytest.fixture
def biased(tmp_path):
    """A map that misses a quarter of the plants and draws the rest too small."""
    rng = np.random.default_rng(0)
    centres, radii = meadow.scatter(rng, 100)
    ground = shapely.Polygon([(0, 0), (100, 0), (100, 60), (0, 100)])
    truth = meadow.discs(centres, radii)
    found = meadow.discs(centres, 0.9 * radii)[rng.random(len(radii)) < 0.75]
    survey = meadow.write_survey(tmp_path / "s.gpkg", found, ground)
    tussock.sample(survey, output=tmp_path / "q.gpkg", number=80)
    return survey, truth, ground, read_layer(str(tmp_path / "q.gpkg"))


def test_samples_are_repeatable_and_on_surveyed_ground(biased, tmp_path):
    survey, _, ground, drawn = biased
    assert shapely.union_all(drawn.geometries).intersection(ground).area == pytest.approx(
        shapely.area(drawn.geometries).sum()
    )
    for seed in (1, 2):
        tussock.sample(survey, output=tmp_path / f"{seed}.gpkg", number=80, seed=seed)
        again = read_layer(str(tmp_path / f"{seed}.gpkg")).geometries
        assert shapely.equals(again, drawn.geometries).all() == (seed == 1)
    with pytest.raises(InputError, match="fewer or smaller"):
        tussock.sample(survey, output=tmp_path / "x.gpkg", size=50)


def test_outlines_and_records_give_the_same_correction(biased, tmp_path):
    survey, truth, ground, drawn = biased
    done, cells = np.arange(80) < 60, drawn.geometries
    touched = shapely.intersects(truth, shapely.union_all(cells[done]))
    outlines = meadow.write(tmp_path / "drawn.gpkg", truth[touched])
    with pytest.raises(InputError, match="Tick 'checked'"):
        tussock.estimate(survey, quadrats=tmp_path / "q.gpkg", reference=outlines)
    with pytest.raises(InputError, match="no cover or count"):
        tussock.estimate(survey, quadrats=tmp_path / "q.gpkg")

    plants, centres = shapely.union_all(truth), shapely.centroid(truth)
    cover = 100 * shapely.area(shapely.intersection(cells, plants)) / shapely.area(cells)
    count = shapely.contains(cells[:, None], centres).sum(axis=1)
    records = {"cover_pct": np.ma.array(cover, mask=~done), "count": np.ma.array(count, mask=~done)}
    filled = meadow.write(
        tmp_path / "f.gpkg", cells, metadata=drawn.metadata, checked=done, **records
    )
    first = tussock.estimate(survey, quadrats=filled, reference=outlines).values
    second = tussock.estimate(survey, quadrats=filled, output=tmp_path / "out.gpkg").values
    true_cover = 100 * plants.intersection(ground).area / ground.area
    for name, true in [("cover_pct", true_cover), ("count", ground.contains(centres).sum())]:
        mapped = next(row["mapped"] for row in first["estimates"] if row["measure"] == name)
        assert mapped < first[f"{name}_low"] < true < first[f"{name}_high"] < 1.2 * true
        assert second[f"{name}_low"] == pytest.approx(first[f"{name}_low"], 1e-5)

    larger = meadow.write(tmp_path / "larger.gpkg", [box(0, 0, 100, 100)])
    with pytest.raises(InputError, match="draw them again"):
        tussock.estimate(survey, quadrats=filled, surveyed=larger)


def test_intervals_cover_the_truth_in_95_percent_of_surveys():
    rng = np.random.default_rng(0)
    covered = 0
    for _ in range(1000):
        area = np.where(rng.random(1500) < 0.1, rng.uniform(1, 25, 1500), 25)
        true = rng.poisson(rng.gamma(2, 0.1, 1500) * area)
        mapped = rng.binomial(true, 0.7) + rng.poisson(0.02 * area)
        _, low, high = corrected_total(
            true[:60], mapped[:60], area[:60], mapped.sum(), area.sum(), 1
        )
        covered += low <= true.sum() <= high
    assert 930 <= covered <= 970


def test_a_sample_without_errors_leaves_doubt_but_a_census_does_not():
    found, area = np.arange(20.0), np.ones(20)
    assert corrected_total(found, found, area, 1900, 200, 1) == pytest.approx((1900, 1873, 1927))
    census = corrected_total(found + found % 3, found, area, 190, 20, 1)
    assert census == pytest.approx([209] * 3)

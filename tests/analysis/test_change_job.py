import meadow
import numpy as np
import pytest
import shapely
from shapely import box

import tussock
from tussock.analysis import objects as objects_module
from tussock.errors import InputError

FIELD = box(-5, -5, 65, 65)
SHIFT = np.array([0.4, -0.3])


@pytest.fixture
def compare(tmp_path):
    def compare(before, after, earlier=None, later=None, **options):
        paths = []
        for name, polygons, details in [("before", before, earlier), ("after", after, later)]:
            details = {"surveyed": FIELD, "object_id": np.arange(len(polygons))} | (details or {})
            paths.append(meadow.write_survey(tmp_path / f"{name}.gpkg", polygons, **details))
        result = tussock.change(*paths, output=tmp_path / "out.gpkg", overwrite=True, **options)
        return result.values, meadow.rows(tmp_path / "out.gpkg")

    return compare


def ids(rows, fate, side):
    return {row[f"{side}_id"] for row in rows if row["fate"] == fate}


@pytest.mark.parametrize(("seed", "crs"), [(0, meadow.METRES), (1, 4326), (2, 3857)])
def test_deaths_are_found_and_flickers_are_not_deaths(compare, monkeypatch, seed, crs):
    monkeypatch.setattr(objects_module, "BATCH", 50)
    monkeypatch.setattr("tussock.analysis.change._BYTES_AT_ONCE", 100_000)
    rng = np.random.default_rng(seed)
    centres, radii = meadow.scatter(rng, 60)
    role = rng.choice(["stays", "dies", "born", "faint"], len(radii), p=[0.6, 0.1, 0.1, 0.2])
    scores = np.where(role == "faint", rng.uniform(0.5, 0.62, len(role)), 0.9)
    seen = (role != "faint") | (rng.random((2, len(role))) < 0.5)
    first, second = seen[0] & (role != "born"), seen[1] & (role != "dies")
    moved = centres + SHIFT + rng.normal(0, 0.03, centres.shape)
    values, rows = compare(
        meadow.discs(centres, radii)[first],
        meadow.discs(moved, radii * 1.1)[second],
        {"score": scores[first], "object_id": np.flatnonzero(first)},
        {"score": scores[second], "object_id": np.flatnonzero(second), "crs": crs},
    )
    assert (values["shift_east_m"], values["shift_north_m"]) == pytest.approx(SHIFT, abs=0.01)
    assert ids(rows, "lost", "before") == set(np.flatnonzero(role == "dies"))
    assert ids(rows, "new", "after") == set(np.flatnonzero(role == "born"))
    assert values["uncertain"] == (seen[0] != seen[1]).sum()
    kept = [row for row in rows if row["fate"] == "kept"]
    assert len(kept) == (first & second).sum()
    assert all(row["before_id"] == row["after_id"] for row in kept)
    assert [row["change_pct"] for row in kept] == pytest.approx([21] * len(kept), 1e-3)


def test_a_shift_that_drifts_is_followed(compare):
    centres, radii = meadow.scatter(np.random.default_rng(0), 60, 1.25)
    turned = centres + (centres[:, ::-1] - 30) * (0.01, -0.01) + (3, 1)
    values, _ = compare(meadow.discs(centres, radii), meadow.discs(turned, radii))
    assert (values["kept"], values["lost"], values["uncertain"]) == (len(radii), 0, 0)


def test_splits_and_merges_keep_the_sums(compare):
    before = [box(0, 0, 4, 2), box(10, 0, 11, 2), box(11, 0, 14, 2), box(20, 0, 22, 2)]
    after = [box(0, 0, 3.4, 2), box(3.5, 0, 4, 2), box(10, 0, 14, 3), box(21.8, 0, 23.8, 2)]
    _, rows = compare(before, after, max_shift=0)
    assert sorted((row["fate"], row["before_id"], row["after_id"]) for row in rows[:4]) == [
        ("merged", 1, 2),
        ("merged", 2, 2),
        ("split", 0, 0),
        ("split", 0, 1),
    ]
    assert sum(row["change_m2"] for row in rows[:4]) == pytest.approx(4 - 0.2)
    assert [row["fate"] for row in rows[4:]] == ["uncertain"] * 2


def test_a_faint_speck_does_not_make_a_split(compare):
    after = [box(3.5, 0, 4, 1), box(-0.2, 0, 3.4, 2)]
    _, rows = compare([box(0, 0, 4, 2)], after, later={"score": [0.52, 0.9]}, max_shift=0)
    assert {row["after_id"]: row["fate"] for row in rows} == {0: "uncertain", 1: "kept"}


def test_ground_seen_once_yields_no_births_or_deaths(compare):
    centres, radii = meadow.scatter(np.random.default_rng(0), 60)
    west, east = centres[:, 0] < 40, centres[:, 0] > 20
    values, rows = compare(
        meadow.discs(centres, radii)[west],
        meadow.discs(centres + SHIFT, radii)[east],
        {"surveyed": box(0, 0, 40, 60)},
        {"surveyed": shapely.transform(box(20, 0, 60, 60), lambda points: points + SHIFT)},
    )
    assert (values["kept"], values["new"], values["lost"]) == ((west & east).sum(), 0, 0)
    assert {row["reason"] for row in rows} == {None, "not surveyed on both dates"}


def test_doubts_about_size_class_and_truncation(compare):
    record = meadow.RECORD | {"settings": {"min_area": 1}}
    before = [box(0, 0, 1, 1.2), box(5, 0, 7, 2), box(10, 0, 12, 2), box(20, 0, 22, 2)]
    _, rows = compare(
        before,
        before[2:],
        {"metadata": record},
        {"metadata": record, "kind": ["grass", "shrub"], "truncated": [False, True]},
        max_shift=0,
    )
    assert {row["before_id"]: (row["fate"], row["reason"], row["change_m2"]) for row in rows} == {
        0: ("uncertain", "size near the limit", None),
        1: ("lost", None, pytest.approx(-4)),
        2: ("uncertain", "class differs", None),
        3: ("kept", None, None),
    }


@pytest.mark.parametrize(
    "record",
    [
        meadow.RECORD | {"model": {"name": "other", "sha256": "cd"}},
        meadow.RECORD | {"settings": meadow.RECORD["settings"] | {"threshold": 0.3}},
        {},
    ],
)
def test_different_methods_need_consent(compare, record):
    plants = meadow.discs(*meadow.scatter(np.random.default_rng(0), 10))
    with pytest.raises(InputError, match="--allow-different"):
        compare(plants, plants, later={"metadata": record})
    assert (
        compare(plants, plants, later={"metadata": record}, allow_different=True)[0]["kept"] == 16
    )


def test_a_shift_is_never_made_up(compare):
    rng = np.random.default_rng(0)
    unrelated = [meadow.discs(rng.uniform(0, 60, (500, 2)), 0.3) for _ in range(2)]
    with pytest.raises(InputError, match="too few objects agree"):
        compare(*unrelated)
    rows = np.mgrid[0:60:1.0, 0:60:1.0].reshape(2, -1).T
    planted = meadow.discs(rows, 0.2), meadow.discs(rows + SHIFT, 0.2)
    with pytest.raises(InputError, match="so regularly"):
        compare(*planted)
    assert compare(*planted, max_shift=0.55)[0]["kept"] == len(rows)


def test_surveys_without_objects(compare):
    assert compare([box(1, 1, 2, 2)], [])[0]["lost"] == 1
    assert compare([], [box(1, 1, 2, 2)])[0]["new"] == 1
    assert compare([], [])[1] == []

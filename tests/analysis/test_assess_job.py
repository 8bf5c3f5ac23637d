import json
from collections import Counter

import meadow
import numpy as np
import pytest
from shapely import box

import tussock
from tussock.errors import InputError

FIELD = box(0, 0, 50, 50)
CENTRES, RADII = meadow.scatter(np.random.default_rng(0), 50)
TRUTH = meadow.discs(CENTRES, RADII)


@pytest.fixture
def reference(tmp_path):
    return meadow.write(tmp_path / "truth.gpkg", TRUTH, "drawn", 4326, Species="Shrub")


def test_hits_misses_and_false_alarms(tmp_path, reference):
    small = RADII.argsort()[:40]
    false_alarms = meadow.discs([(x, 10) for x in range(5, 50, 5)], 0.1)
    found = np.r_[np.delete(TRUTH, small), false_alarms]
    scores = np.r_[np.full(360, 0.9), np.full(9, 0.52)]
    survey = meadow.write_survey(tmp_path / "s.gpkg", found, FIELD, score=scores)
    output = tmp_path / "out.gpkg"
    values = tussock.assess(survey, reference=reference, areas="all", output=output).values
    json.dumps(values, allow_nan=False)
    assert (values["hits"], values["false_alarms"], values["misses"]) == (360, 9, 40)
    assert values["f1_low"] < values["f1"] == pytest.approx(720 / 769)
    assert [row["misses"] for row in values["sizes"]] == [40, 0, 0]
    assert [row["false_alarms"] for row in values["sweep"]] == [9] * 10 + [0] * 9
    assert values["map50"] == pytest.approx(91 / 101)
    outcomes = Counter(row["outcome"] for row in meadow.rows(output, "outcomes"))
    assert outcomes == {"hit": 360, "miss": 40, "false alarm": 9}


def test_only_labelled_and_surveyed_ground_counts(tmp_path):
    labelled = meadow.write(tmp_path / "areas.gpkg", [box(0, 0, 50, 10)], "areas", 3857)
    drawn = meadow.write(tmp_path / "drawn.gpkg", TRUTH[CENTRES[:, 1] < 10])
    survey = meadow.write_survey(tmp_path / "s.gpkg", TRUTH[CENTRES[:, 0] < 25], box(0, 0, 25, 50))
    values = tussock.assess(survey, reference=drawn, areas=labelled).values
    assert (values["hits"], values["f1"], values["map50"]) == (40, 1, None)
    assert values["miou"] == pytest.approx(1)


def test_without_surveyed_ground_the_background_is_not_guessed(tmp_path, reference):
    found = meadow.write(tmp_path / "bare.gpkg", TRUTH)
    values = tussock.assess(found, reference=reference, areas="all").values
    assert (values["f1"], values["accuracy"], values["miou"]) == (1, None, None)


def test_several_results_are_compared_by_tile(tmp_path, reference):
    results = [
        meadow.write_survey(tmp_path / f"{name}.gpkg", meadow.discs(CENTRES, RADII * size), FIELD)
        for name, size in [("good", 0.95), ("poor", 0.8), ("twin", 0.95)]
    ]
    values = tussock.assess(results, reference=reference, areas="all", tile_size=10).values
    tests = {(r["first"], r["second"], r["metric"]): r for r in values["comparison"]}
    better = tests["good", "poor", "iou"]
    assert (better["tiles"], better["first_better"]) == (25, 25)
    assert better["mean_difference"] == pytest.approx(0.95**2 - 0.8**2, 1e-4)
    assert better["p_value"] < 1e-5
    assert tests["good", "twin", "iou"]["p_value"] is None


def test_classes_must_agree_or_be_ignored(tmp_path):
    survey = meadow.write_survey(tmp_path / "s.gpkg", TRUTH[:4], FIELD, kind=["shrub", "b"] * 2)
    swapped = meadow.write(tmp_path / "a.gpkg", TRUTH[:4], kind=["B", "b", "Shrub", "b"])
    values = tussock.assess(survey, reference=swapped, areas="all").values
    assert [(row["class"], row["hits"], row["misses"]) for row in values["classes"]] == [
        ("b", 2, 1),
        ("shrub", 1, 0),
        ("all", 3, 1),
    ]
    foreign = meadow.write(tmp_path / "b.gpkg", TRUTH[:4], kind=[1, 2, 1, 2])
    with pytest.raises(InputError, match="Ignore classes"):
        tussock.assess(survey, reference=foreign, areas="all")
    assert (
        tussock.assess(survey, reference=foreign, areas="all", ignore_classes=True).values["f1"]
        == 1
    )


def test_a_result_without_objects_misses_everything(tmp_path, reference):
    survey = meadow.write_survey(tmp_path / "s.gpkg", [], FIELD)
    values = tussock.assess(survey, reference=reference, areas="all").values
    assert (values["recall"], values["precision"]) == (0, None)


def test_a_reference_from_elsewhere_is_refused(tmp_path, reference):
    survey = meadow.write_survey(tmp_path / "s.gpkg", [box(91, 1, 92, 2)], box(90, 0, 99, 9))
    with pytest.raises(InputError, match="right CRS"):
        tussock.assess(survey, reference=reference, areas="all")

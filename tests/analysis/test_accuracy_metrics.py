"""The scoring code against scikit-learn, pycocotools and scipy."""

import subprocess
import sys
from dataclasses import astuple

import numpy as np
import pytest
import shapely
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy import stats
from sklearn import metrics

from tussock.analysis.accuracy import (
    AreaAgreement,
    Matching,
    Outlines,
    Tally,
    wilson_interval,
)
from tussock.analysis.comparison import Comparison
from tussock.analysis.overlay import shared_areas
from tussock.analysis.tiles import paired_test
from tussock.analysis.validate import agreement

SIDE = 64
FRAME = shapely.box(0, 0, SIDE, SIDE)


def outlines(*boxes, scores=None):
    polygons = np.array([shapely.box(*box) for box in boxes], object)
    return Outlines(polygons, np.zeros(len(boxes), int), scores and np.array(scores))


def from_pixels(mask):
    y, x = np.nonzero(mask)
    return shapely.union_all(shapely.box(x, y, x + 1, y + 1))


def to_pixels(polygon):
    y, x = np.indices((SIDE, SIDE)) + 0.5
    return shapely.contains_xy(polygon, x, y)


def crosses(centres, arms):
    """Shapes on the pixel grid, whose polygon and mask overlaps are equal."""
    (x, y), (a, b) = centres.T, arms.T
    return shapely.union(
        shapely.box(x - a, y - 2, x + a, y + 2), shapely.box(x - 3, y - b, x + 3, y + b)
    )


@pytest.mark.parametrize("seed", range(4))
def test_area_metrics_agree_with_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    true = rng.choice(3, (2, 12, 12), p=[0.5, 0.3, 0.2])
    found = np.where(rng.random(true.shape) < 0.7, true, rng.integers(0, 3, true.shape))

    def shapes(image):
        return Outlines(np.array([from_pixels(image == c) for c in (1, 2)]), np.array([1, 2]))

    labelled = shapely.box(0, 0, 12, 9)
    ours = AreaAgreement.pooled(
        Comparison(shapes(a), shapes(b), labelled).area_agreement()
        for a, b in zip(found, true, strict=True)
    ).metrics()
    y, p = true[:, :9].ravel(), found[:, :9].ravel()
    assert ours == pytest.approx(
        {
            "iou": metrics.jaccard_score(y > 0, p > 0),
            "miou": metrics.jaccard_score(y, p, average="macro"),
            "mpa": metrics.recall_score(y, p, average="macro"),
            "mean_precision": metrics.precision_score(y, p, average="macro"),
            "precision": metrics.precision_score(y > 0, p > 0),
            "recall": metrics.recall_score(y > 0, p > 0),
            "f1": metrics.f1_score(y > 0, p > 0),
            "accuracy": metrics.accuracy_score(y, p),
            "relative_area_error": abs((p > 0).sum() / (y > 0).sum() - 1),
            "omission": 1 - metrics.recall_score(y > 0, p > 0),
            "commission": 1 - metrics.precision_score(y > 0, p > 0),
        }
    )


@pytest.mark.parametrize("seed", range(6))
def test_overlapping_objects_count_once_by_class_and_by_tile(seed):
    rng, labelled = np.random.default_rng(seed), shapely.box(0, 0, SIDE, 50)
    sides = [
        Outlines(
            crosses(rng.integers(0, SIDE, (40, 2)), rng.integers(4, 9, (40, 2))),
            rng.integers(2, size=40),
        )
        for _ in range(2)
    ]
    # Two of the tiles overlap, and some ground is in none.
    tiles = shapely.box(*np.array([(0, 0, 30, 50), (30, 0, 55, 30), (20, 20, 60, 50)]).T)
    comparison = Comparison(*sides, labelled)
    areas = comparison.area_agreement()

    def masks(classes, ground):
        unions = (shapely.union_all(one.polygons[np.isin(one.classes, classes)]) for one in sides)
        return [to_pixels(union) & to_pixels(ground) for union in unions]

    def counted(ours, theirs):
        return pytest.approx([(ours & theirs).sum(), (ours > theirs).sum(), (ours < theirs).sum()])

    assert astuple(areas.objects) == counted(*masks([0, 1], labelled))
    for name in (0, 1):
        assert astuple(areas.classes[name]) == counted(*masks([name], labelled))
    agreed = [np.logical_and(*masks([name], labelled)) for name in (0, 1)]
    assert areas.agreed == pytest.approx(np.logical_or(*agreed).sum())
    for tally, tile in zip(comparison.tile_tallies(tiles), tiles, strict=True):
        assert astuple(tally) == counted(*masks([0, 1], tile))


def discs(rng, count):
    drawn = []
    for _ in range(count):
        centre, (width, _) = rng.integers(0, 30, 2), rng.integers(1, 7, 2)
        drawn.append(shapely.Point(centre + rng.random(2)).buffer(width / 1.5))
    return Outlines(np.array(drawn), np.zeros(count))


@pytest.mark.parametrize("seed", [15, 58, 1716])
def test_heaps_of_discs_whose_cut_edges_mislead_geos(seed):
    rng, labelled = np.random.default_rng(seed), shapely.Point(15, 15).buffer(14, quad_segs=100)
    sides = discs(rng, 60), discs(rng, 60)
    x, y = 8 * np.indices((4, 4)).reshape(2, -1)
    tiles = shapely.box(x, y, x + 8, y + 8)
    both = shapely.intersection_all([labelled, *(shapely.union_all(s.polygons) for s in sides)])

    tallies = Comparison(*sides, labelled).tile_tallies(tiles)
    assert [tally.tp for tally in tallies] == pytest.approx(shapely.area(tiles & both), abs=1e-6)


def test_shared_areas_of_many_rows_are_those_of_geos():
    rng = np.random.default_rng(0)
    shapes = crosses(rng.uniform(0, 20, (2400, 2)), rng.uniform(4, 9, (2400, 2)))
    shapes[::3], shapes[::50] = shapely.envelope(shapes[::3]), shapely.Polygon()
    first, second = shapes.reshape(2, -1)
    assert shared_areas(first, second) == pytest.approx(shapely.area(first & second))


def as_coco(images):
    coco = COCO()
    coco.dataset = {
        "images": [{"id": at, "height": SIDE, "width": SIDE} for at in range(len(images))],
        "categories": [{"id": 0}, {"id": 1}],
        "annotations": [],
    }
    for at, (polygons, classes, scores) in enumerate(images):
        for index, polygon in enumerate(polygons):
            encoded = coco_mask.encode(np.asfortranarray(to_pixels(polygon), np.uint8))
            coco.dataset["annotations"].append(
                {
                    "id": len(coco.dataset["annotations"]) + 1,
                    "image_id": at,
                    "category_id": int(classes[index]),
                    "segmentation": encoded,
                    "bbox": coco_mask.toBbox(encoded),
                    "area": polygon.area,
                    "iscrowd": 0,
                    "score": None if scores is None else scores[index],
                }
            )
    coco.createIndex()
    return coco


@pytest.mark.parametrize("kind", ["segm", "bbox"])
@pytest.mark.parametrize("seed", range(3))
def test_average_precision_agrees_with_pycocotools(seed, kind):
    rng = np.random.default_rng(seed)
    predicted, reference = [], []
    for _ in range(3):
        centres, arms = rng.integers(14, 50, (12, 2)), rng.integers(5, 11, (12, 2))
        classes, copied = rng.integers(0, 2, 12), rng.integers(0, 12, 20)
        reference.append(Outlines(crosses(centres, arms), classes))
        noise = rng.integers(-1, 2, (2, 20, 2))
        shapes = crosses(centres[copied] + noise[0], arms[copied] + noise[1])
        predicted.append(Outlines(shapes, classes[copied] ^ (rng.random(20) < 0.1), rng.random(20)))
    theirs = COCOeval(as_coco(reference), as_coco(predicted), kind)
    theirs.evaluate(), theirs.accumulate(), theirs.summarize()

    pairs = zip(predicted, reference, strict=True)
    if kind == "bbox":
        pairs = ((a.as_boxes(), b.as_boxes()) for a, b in pairs)
    ours = Matching.pooled(
        Comparison(a, b, FRAME).matching for a, b in pairs
    ).mean_average_precision()
    assert 0 < ours[1] < ours[0] < 1
    assert ours == pytest.approx((theirs.stats[1], theirs.stats[0]))


def test_a_reference_takes_only_its_best_prediction():
    predicted = outlines((0, 0, 10, 8), (0, 0, 10, 9), (20, 0, 30, 5), scores=[0.9, 0.3, 0.8])
    matching = Comparison(
        predicted, outlines((0, 0, 10, 10), (20, 0, 30, 10), (40, 0, 41, 1))
    ).matching
    assert matching.tally() == Tally(2, 1, 1)
    assert sorted(matching.pair_iou[matching.outcomes().hits]) == pytest.approx([0.5, 0.9])
    assert matching.tally(min_score=0.5) == Tally(2, 0, 1)
    assert matching.tally(iou=0.85) == Tally(1, 2, 2)


def test_the_edge_of_the_labelled_ground_makes_no_errors():
    cut_by_the_labeller, mostly_outside = (60, 0, 64, 10), (62, 20, 72, 30)
    predicted = outlines((60, 0, 80, 10), (62, 40, 72, 50), (100, 0, 110, 10))
    matching = Comparison(predicted, outlines(cut_by_the_labeller, mostly_outside), FRAME).matching
    assert matching.tally() == Tally(1, 0, 0)


def test_nothing_against_nothing_is_undefined():
    matching = Comparison(outlines(), outlines(), FRAME).matching
    assert np.isnan([matching.tally().f1, *matching.mean_average_precision()]).all()
    assert Comparison(outlines(), outlines((1, 1, 2, 2))).matching.mean_average_precision() == (
        0,
        0,
    )


@pytest.mark.parametrize(("successes", "trials"), [(0, 7), (31, 40), (9, 9)])
def test_intervals_agree_with_scipy(successes, trials):
    expected = stats.binomtest(successes, trials).proportion_ci(method="wilson")
    assert wilson_interval(successes, trials) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("tiles", [8, 30, 200])
def test_the_paired_test_agrees_with_scipy(tiles):
    first, second = np.random.default_rng(tiles).random((2, tiles)) + np.array([[0.1], [0]])
    ours = paired_test(np.r_[first, np.nan, 0.5], np.r_[second, 0.1, 0.5])
    assert ours["p_value"] == pytest.approx(stats.wilcoxon(first, second).pvalue)
    assert ours["w"] == stats.wilcoxon(first, second, alternative="greater").statistic
    assert ours["tiles"] == tiles + 1


def test_agreement_agrees_with_scipy_and_scikit_learn():
    rng = np.random.default_rng(0)
    field = rng.random(40)
    mapped = 0.7 * field + rng.normal(0, 0.1, 40)
    ours = agreement(field, mapped)
    assert ours["r2_pearson"] == pytest.approx(stats.pearsonr(field, mapped).statistic ** 2)
    assert ours["r2_one_to_one"] == pytest.approx(metrics.r2_score(field, mapped))
    assert ours["rmse"] == pytest.approx(metrics.root_mean_squared_error(field, mapped))
    assert ours["bias"] == pytest.approx(mapped.mean() - field.mean())


def test_scoring_needs_no_gdal():
    code = (
        "import sys, tussock.analysis.comparison;"
        "print({'pyogrio', 'pyproj', 'rasterio'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"

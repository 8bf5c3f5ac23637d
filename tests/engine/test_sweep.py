"""The engine on arrays: whatever the blocks and workers, every object once, whole and valid."""

from itertools import chain

import cv2
import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from probe import disc_cover
from scipy import ndimage

from tussock.engine.blocks import Task
from tussock.engine.grid import TileGrid
from tussock.engine.imagery import ArrayImagery, Pixels, Window
from tussock.engine.regions import components_by_value
from tussock.engine.sweep import Sweep
from tussock.engine.threads import ThreadRunner
from tussock.engine.tiles import filled
from tussock.models.card import Card

quick = settings(max_examples=25, deadline=None, derandomize=True)
seeds = st.integers(0, 10**6)


class BandsAsMaps:
    """Passes bands on as probabilities, tilted per tile as a real network's would differ."""

    batch = 2

    def __init__(self, planes, tilt=0.0):
        self.planes, self.tilt, self.tiles_run = planes, tilt, 0

    def run(self, tiles):
        self.tiles_run += len(tiles)
        tilt = 1 - self.tilt * np.linspace(0, 1, tiles.shape[-1], dtype=np.float32)
        return [tiles[:, : self.planes] / np.float32(255) * tilt]


class BlobsAsInstances:
    """Gives every blob of the first band a box, as a detector that sees one tile would."""

    batch = 1

    def run(self, tiles):
        band = tiles[0, 0]
        _, _, stats, _ = cv2.connectedComponentsWithStats((band > 127).view("u1"), connectivity=4)
        left, top, width, height, area = stats[1:].T
        score = 0.6 + 0.3 * area / band.size
        rows = [left + width / 2, top + height / 2, width + 1, height + 1, score, score * 0 + 1]
        prototype = (band.astype(np.float32) - 127.5) / 32
        return [np.array(rows, np.float32)[None], prototype[None, None]]


def card_for(layout="classes", classes=("a",), tile=48, overlap=12, **more):
    return Card(network="t", layout=layout, classes=classes, tile=tile, overlap=overlap, **more)


def clouds(seed, shape, grain):
    noise = np.random.default_rng(seed).standard_normal((3, *shape))
    smooth = ndimage.gaussian_filter(noise, (0, grain, grain))
    return (120 + 90 * smooth / smooth.std()).clip(0, 255).astype(np.uint8)


def as_bands(cover):
    return np.repeat(np.rint(cover * 255).astype(np.uint8)[None], 3, axis=0)


def found(task, block_side=None, workers=1, **options):
    """Return the polygons and their attributes, in the order of their first pixels."""
    parts = list(Sweep(task, block_side=block_side, **options).objects(ThreadRunner(task, workers)))
    order = np.argsort(np.concatenate([part.first_pixels for part in parts]))
    polygons = np.concatenate([part.polygons() for part in parts])[order]
    names = ("first_pixels", "classes", "scores", "truncated")
    return polygons, {n: np.concatenate([getattr(p, n) for p in parts])[order] for n in names}


def assert_sound(polygons):
    assert shapely.is_valid(polygons).all()
    assert shapely.union_all(polygons).area == pytest.approx(shapely.area(polygons).sum())


@settings(quick, max_examples=80)
@given(
    seeds,
    st.sampled_from(["one class", "two classes", "cores", "instances"]),
    st.tuples(st.integers(3, 260), st.integers(3, 260)),
    st.sampled_from([0.5, 2, 6, 15]),
    st.integers(1, 150),
    st.integers(1, 3),
    st.booleans(),
)
def test_blocks_and_workers_do_not_change_the_result(
    seed, kind, shape, grain, block_side, workers, in_bands
):
    values = clouds(seed, shape, max(grain, 2) if kind == "instances" else grain)
    card, backend = {
        "one class": (card_for(min_pixels=1), BandsAsMaps(1, 0.2)),
        "two classes": (card_for(classes=("a", "b"), threshold=0.8), BandsAsMaps(2, 0.2)),
        "cores": (card_for("cores", core_share=seed % 10 / 10), BandsAsMaps(2, 0.2)),
        "instances": (card_for("instances"), BlobsAsInstances()),
    }[kind]
    valid = clouds(seed + 1, shape, 12)[0] > 20 if seed % 2 else None
    task = Task(ArrayImagery(values, valid), backend, card)

    whole, expected = found(task, 10_000)
    parts, attributes = found(task, block_side, workers, in_bands=in_bands)

    assert shapely.to_wkb(parts).tolist() == shapely.to_wkb(whole).tolist()
    np.testing.assert_equal(attributes, expected)
    assert_sound(parts)


@quick
@given(seeds, st.sampled_from([0, 1, 4]))
def test_objects_are_the_connected_areas_and_enclose_their_pixels(seed, grain):
    values = clouds(seed, (110, 130), grain)
    labels, count = ndimage.label(values[0] > 127)
    polygons, _ = found(Task(ArrayImagery(values), BandsAsMaps(1), card_for(min_pixels=1)), 36)

    assert len(polygons) == count
    rows, columns = np.indices(labels.shape).reshape(2, -1)
    pixel, polygon = shapely.STRtree(polygons).query(
        shapely.points(columns + 0.5, rows + 0.5), "within"
    )
    inside = np.zeros(labels.size, int)
    inside[pixel] = polygon + 1
    assert (inside == labels.ravel()).all()


@quick
@given(seeds, st.integers(1, 30), st.integers(1, 30), st.integers(1, 4))
def test_areas_of_one_value_are_labelled_as_scipy_does(seed, height, width, kinds):
    values = np.random.default_rng(seed).integers(0, kinds, (height, width))
    expected = sum(
        (ndimage.label(values == one)[0] * kinds + one) * (values == one) for one in range(kinds)
    ) * (values > 0)
    labels = components_by_value(values)

    assert ((labels > 0) == (values > 0)).all()
    pairs = set(zip(labels.ravel(), expected.ravel(), strict=True))
    assert len(pairs) == len(np.unique(labels)) == len(np.unique(expected))


@quick
@given(st.integers(1, 300), st.integers(1, 300), st.integers(16, 64), st.floats(0, 0.5))
def test_weights_add_up_to_one_and_cells_and_blocks_cover_once(height, width, tile, share):
    grid = TileGrid((height, width), tile, int(tile * share))
    canvas = Window(0, 0, height + tile, width + tile)
    weights, cells, blocks = np.zeros((3, *canvas.shape))
    for index in grid.covering(grid.bounds):
        weights[grid.window(index).within(canvas)] += grid.weights(index)
        cells[grid.cell(index).within(canvas)] += 1
    for block in chain(*grid.blocks(70, 40)):
        blocks[block.within(canvas)] += 1
    for total in (weights, cells, blocks):
        np.testing.assert_allclose(total[:height, :width], 1, atol=1e-6)


LAYOUTS = {
    "classes": lambda: (card_for(), BandsAsMaps(1)),
    "cores": lambda: (card_for("cores"), BandsAsMaps(2)),
    "instances": lambda: (card_for("instances", tile=64, overlap=16), BlobsAsInstances()),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_ring_far_larger_than_a_tile_comes_out_once_with_its_hole(layout):
    shape = (420, 420)
    cover = disc_cover([(210, 210, 190)], shape) - disc_cover([(200, 215, 90)], shape)
    card, backend = LAYOUTS[layout]()
    (ring,), attributes = found(Task(ArrayImagery(as_bands(cover)), backend, card), 72)

    assert len(ring.interiors) == 1
    assert ring.area == pytest.approx(np.pi * (190**2 - 90**2), rel=2e-3)
    assert not attributes["truncated"][0]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_small_discs_come_out_once_wherever_the_seams_fall(layout):
    discs = [(x, y, 7) for x in range(12, 400, 23) for y in range(12, 400, 19)]
    card, backend = LAYOUTS[layout]()
    task = Task(ArrayImagery(as_bands(disc_cover(discs, (415, 415)))), backend, card)
    polygons, _ = found(task, 100)

    assert len(polygons) == len(discs)
    np.testing.assert_allclose(shapely.area(polygons), np.pi * 49, rtol=0.02)


def test_cores_part_touching_objects_along_the_valley():
    discs, shape = [(60, 60, 30), (100, 60, 14)], (120, 140)
    rows, columns = np.indices(shape) + 0.5
    core = np.max([1 - np.hypot(columns - x, rows - y) / r for x, y, r in discs], axis=0).clip(0)
    values = as_bands(disc_cover(discs, shape))
    values[1] = 255 * core
    polygons, _ = found(Task(ArrayImagery(values), BandsAsMaps(2), card_for("cores")))

    np.testing.assert_allclose(shapely.area(polygons), [np.pi * 900, np.pi * 196], rtol=0.05)
    assert polygons[0].touches(polygons[1])


def test_a_dense_stand_of_instances_has_no_cap():
    discs = [(x, y, 3) for x in range(5, 250, 10) for y in range(5, 250, 10)]
    imagery = ArrayImagery(as_bands(disc_cover(discs, (256, 256))))
    polygons, _ = found(Task(imagery, BlobsAsInstances(), card_for("instances", tile=256)))
    assert len(polygons) == 625


def test_an_area_takes_few_tiles_but_follows_its_objects_to_their_ends():
    cover = disc_cover([(700, 700, 20)], (800, 800))
    cover[20:30, 10:790] = 1
    backend = BandsAsMaps(1)
    task = Task(ArrayImagery(as_bands(cover)), backend, card_for())
    (bar,), _ = found(task, 72, area=shapely.box(0, 0, 40, 40))

    assert bar.bounds == pytest.approx((10, 20, 790, 30), abs=0.01)
    assert backend.tiles_run < len(task.grid.covering(task.grid.bounds)) / 4


def test_each_tile_runs_once_and_empty_ones_not_at_all():
    valid = np.zeros((400, 400), bool)
    valid[:, :100] = True
    backend = BandsAsMaps(1)
    task = Task(ArrayImagery(as_bands(np.ones((400, 400))), valid), backend, card_for())
    (strip,), attributes = found(task, 72, workers=3)

    assert backend.tiles_run == len(task.grid.covering(Window(0, 0, 400, 100)))
    assert strip.bounds == (0, 0, 100, 400)
    assert attributes["truncated"][0]


def test_gaps_are_filled_with_the_mirror_image():
    values, valid = clouds(0, (40, 40), 1), np.zeros((40, 40), bool)
    valid[8:, :30] = True
    mirrored = np.pad(values[:, 8:, :30], ((0, 0), (8, 0), (0, 10)), "reflect")
    assert (filled(Pixels(values * valid, valid)) == mirrored).all()

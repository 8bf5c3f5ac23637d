"""Augmented crops keep pixels and labels together."""

from dataclasses import replace

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from tussock.training.batches import PLAIN
from tussock.training.crops import Cropper
from tussock.training.patch import Patch
from tussock.training.scenes import draw_scene
from tussock.training.scoring import labelled_ground
from tussock.training.targets import UNKNOWN, paint

DISCS = shapely.buffer(shapely.points([(30, 40), (52, 40), (110, 90), (60, 120)]), [12, 10, 20, 6])
CLASSES = np.array([0, 1, 0, 1])
WILD = replace(PLAIN, scale=(0.6, 1.6), aspect=0.2, rotation_chance=1, flip=True)


def coded_patch():
    """Band 0 shows class 1, band 1 class 2 and band 2 the ground that was not labelled."""
    rows, columns = np.indices((150, 160)) + 0.5
    labelled = columns < 140
    shown = [shapely.union_all(DISCS[kind == CLASSES]) for kind in (0, 1)]
    bands = [*(shapely.contains_xy(shape, columns, rows) for shape in shown), ~labelled]
    image = 255 * np.array(bands, np.uint8)
    return Patch("coded", image, np.ones_like(labelled), labelled, DISCS, CLASSES)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.sampled_from([0, 1]), st.sampled_from([0, 1]))
def test_labels_follow_the_pixels(seed, mosaic, paste):
    strength = replace(WILD, mosaic_chance=mosaic, paste_chance=paste)
    crop = Cropper([coded_patch()], 64).draw(strength, np.random.default_rng(seed))

    known = crop.classes != UNKNOWN
    for band in (0, 1):
        assert (crop.classes[known & (crop.picture[..., band] > 240)] == band + 1).all()
        assert (crop.picture[crop.classes == band + 1, band] > 15).all()
    assert not (known & (crop.picture[..., 2] > 240)).any()
    assert ((crop.instances > 0) == (crop.classes > 0)).all()
    numbers = np.unique(crop.instances[crop.instances > 0])
    assert numbers.tolist() == list(range(1, len(numbers) + 1))


def test_painting_keeps_areas_and_gives_each_object_its_own_core():
    painted = paint(coded_patch())
    for number, disc in enumerate(DISCS, 1):
        assert (painted.numbers == number).sum() == pytest.approx(disc.area, rel=0.03)
        assert painted.cores[painted.numbers == number].max() == 255
    assert painted.cores[40, 41:43].max() < 30


def test_labelled_ground_is_exactly_the_labelled_pixels():
    labelled = np.random.default_rng(0).random((150, 160)) < 0.7
    ground = labelled_ground(replace(coded_patch(), labelled=labelled))
    rows, columns = np.indices(labelled.shape) + 0.5
    assert (shapely.contains_xy(ground, columns, rows) == labelled).all()


def test_generated_plants_touch_but_never_overlap():
    scene = draw_scene(500, 1)
    assert set(scene.classes) == {0, 1}
    assert shapely.is_valid(scene.outlines).all()
    assert shapely.union_all(scene.outlines).area == pytest.approx(
        shapely.area(scene.outlines).sum()
    )
    assert len(shapely.get_parts(shapely.union_all(shapely.buffer(scene.outlines, 0.1)))) < len(
        scene.outlines
    )

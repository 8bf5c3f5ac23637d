"""Places inside the labelled areas where an object was probably left out."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
import pyproj
import shapely
from rasterio.transform import Affine

from ..patch import Dataset, Patch
from .geometry import centres, diameters
from .wording import counted, some

_OBJECT_CELLS = 8
"""Looks are compared on a grid on which a typical object is this many cells across."""
_FEWEST_EXAMPLES = 8
_BACKGROUND_SAMPLES = 50_000
_MOST_PATCHES = 200
_LEAST_RANK = 0.25
_SURE_SCORE = 0.7

Prediction = tuple[Patch, np.ndarray, np.ndarray]
"""A patch, the polygons that a model found in its pixels, and their scores."""


class Omission(NamedTuple):
    image: str
    x: float
    y: float
    """Where QGIS shows it: without georeferencing, the column and minus the row."""
    crs: str | None
    score: float
    """From 0 to 1."""


def likely_omissions(
    dataset: Dataset, predicted: Sequence[Prediction] | None = None
) -> list[Omission]:
    """Return the likeliest first: what a model found, or else what looks like the drawn objects."""
    patches = [*dataset.training, *dataset.validation]
    if predicted is None:
        found = [one for kind in range(len(dataset.classes)) for one in _alike(patches, kind)]
    else:
        least = np.quantile(np.concatenate([diameters(patch.outlines) for patch in patches]), 0.1)
        found = [one for prediction in predicted for one in _undrawn(*prediction, least)]
    return sorted(found, key=lambda omission: -omission.score)


def describe_omissions(omissions: Sequence[Omission]) -> str:
    if not omissions:
        return ""
    return (
        f"Objects may have been left out at {counted(len(omissions), 'place')} inside the "
        f"labelled areas: {some([_place(one) for one in omissions])}. Draw any that are real, or "
        "the model learns to miss their like."
    )


def _place(omission: Omission) -> str:
    image, x, y, crs, _ = omission
    if crs is None and y <= 0 <= x:
        return f"column {x:.0f}, row {-y:.0f} of {image}"
    decimals = 7 if crs and pyproj.CRS(crs).is_geographic else 2
    return f"({x:.{decimals}f}, {y:.{decimals}f}) in {image}"


def _at(patch: Patch, points: np.ndarray, scores: np.ndarray) -> Iterator[Omission]:
    for point, score in zip(points.tolist(), scores.tolist(), strict=True):
        x, y = Affine(*patch.to_map) @ point
        yield Omission(patch.name, x, y, patch.crs, score)


def _sampled(grid: np.ndarray, points: np.ndarray) -> np.ndarray:
    columns, rows = np.clip(points.astype(int), 0, np.subtract(grid.shape[1::-1], 1)).T
    return grid[rows, columns]


def _undrawn(
    patch: Patch, polygons: np.ndarray, scores: np.ndarray, least_diameter: float
) -> Iterator[Omission]:
    sure = (np.asarray(scores) >= _SURE_SCORE) & (diameters(polygons) >= least_diameter / 2)
    polygons, scores = polygons[sure], np.asarray(scores)[sure]
    found, drawn = shapely.STRtree(patch.outlines).query(polygons, "intersects")
    shared = shapely.area(shapely.intersection(polygons[found], patch.outlines[drawn]))
    new = np.bincount(found, shared, len(polygons)) < 0.2 * shapely.area(polygons)
    points = centres(polygons)
    new &= _sampled(patch.labelled, points)
    return _at(patch, points[new], scores[new])


def _looks(patch: Patch, step: float) -> np.ndarray:
    """Describe each cell by the colour and roughness of an object there and of its surround."""
    lab = cv2.cvtColor(patch.image.transpose(1, 2, 0), cv2.COLOR_RGB2LAB).astype(np.float32)
    roughness = np.abs(cv2.Laplacian(lab[..., 0], cv2.CV_32F))
    weight: np.ndarray = patch.valid.astype(np.float32)
    size = [max(1, round(side / step)) for side in patch.valid.shape[::-1]]
    pixels = np.dstack([lab, roughness]) * weight[..., None]
    pixels, weight = (
        cv2.resize(one, size, interpolation=cv2.INTER_AREA) for one in (pixels, weight)
    )
    near, wide = (
        cv2.GaussianBlur(pixels, (0, 0), sigma)
        / (cv2.GaussianBlur(weight, (0, 0), sigma)[..., None] + 1e-6)
        for sigma in (_OBJECT_CELLS / 5, _OBJECT_CELLS / 2)
    )
    return np.dstack([near, near - wide])


def _open_ground(patch: Patch, shape: tuple[int, ...]) -> np.ndarray:
    """Return the cells where an object could lie, clear of those that were drawn."""
    clear: np.ndarray = patch.labelled.astype(np.uint8)
    for outline in shapely.get_parts(patch.outlines):
        cv2.fillPoly(clear, [shapely.get_coordinates(outline.exterior).astype(np.int32)], 0)
    clear = cv2.resize(clear, shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    reach = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (_OBJECT_CELLS + 1,) * 2)
    return cv2.erode(clear, reach, borderValue=0) > 0


class _Normal:
    def __init__(self, samples: np.ndarray, floor: np.ndarray) -> None:
        self._mean = samples.mean(axis=0)
        self._whitening = np.linalg.cholesky(np.linalg.inv(np.cov(samples.T) + np.diag(floor)))

    def distance(self, samples: np.ndarray) -> np.ndarray:
        return np.square((samples - self._mean) @ self._whitening).sum(axis=-1)


def _alike(patches: list[Patch], kind: int) -> Iterator[Omission]:
    """Find open ground that looks more like the class than a quarter of its drawn objects do."""
    sizes = np.concatenate([diameters(one.outlines[one.classes == kind]) for one in patches])
    if len(sizes) < _FEWEST_EXAMPLES:
        return
    step = max(1, float(np.median(sizes)) / _OBJECT_CELLS)
    fullest = sorted(patches, key=lambda patch: -np.sum(patch.classes == kind))[:_MOST_PATCHES]
    objects, backgrounds = [], []
    for patch in fullest:
        looks = _looks(patch, step)
        objects.append(_sampled(looks, centres(patch.outlines[patch.classes == kind]) / step))
        ground = looks[_open_ground(patch, looks.shape)]
        backgrounds.append(ground[:: 1 + len(ground) * len(fullest) // _BACKGROUND_SAMPLES])
    drawn, background = np.concatenate(objects), np.concatenate(backgrounds)
    if len(background) < 100:
        return
    # Few examples would give too narrow an idea of the class.
    floor = 0.02 * background.var(axis=0) + drawn.var(axis=0) * 4 / len(drawn) + 1e-3
    like_object, like_ground = _Normal(drawn, floor), _Normal(background, floor)

    def likeness(looks: np.ndarray) -> np.ndarray:
        return like_ground.distance(looks) - like_object.distance(looks)

    ranks = np.sort(likeness(drawn))
    farthest = np.quantile(like_object.distance(drawn), 0.9)
    for patch in patches:
        looks = _looks(patch, step)
        alike = likeness(looks)
        peaks = alike == cv2.dilate(alike, np.ones((_OBJECT_CELLS + 1,) * 2, np.uint8))
        peaks &= (alike > np.quantile(ranks, _LEAST_RANK)) & (
            like_object.distance(looks) <= farthest
        )
        rows, columns = np.nonzero(peaks & _open_ground(patch, looks.shape))
        scores = np.searchsorted(ranks, alike[rows, columns]) / len(ranks)
        cell = np.divide(patch.valid.shape[::-1], looks.shape[1::-1])
        yield from _at(patch, (np.column_stack([columns, rows]) + 0.5) * cell, scores)

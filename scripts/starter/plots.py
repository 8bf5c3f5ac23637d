"""The starter model's data as patches: NEON plots, and generated scenes."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import shapely
from PIL import Image

from tussock.training.patch import Patch
from tussock.training.scenes import Habitat, draw_scene


def _rows(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


def listed_plots(data: Path, split: str) -> list[dict[str, str]]:
    return [row for row in _rows(data / "neon-tree-plots/images.csv") if row["split"] == split]


def drawn_boxes(data: Path, name: str) -> np.ndarray:
    rows = [row for row in _rows(data / "neon-tree-plots/boxes.csv") if row["image_path"] == name]
    return np.array([[float(row[key]) for key in ("xmin", "ymin", "xmax", "ymax")] for row in rows])


def _patch(path: Path, outlines: np.ndarray) -> Patch:
    with Image.open(path) as file:
        picture = np.asarray(file.convert("RGB"))
    image, everywhere = (
        np.ascontiguousarray(picture.transpose(2, 0, 1)),
        np.ones(picture.shape[:2], bool),
    )
    return Patch(path.name, image, everywhere, everywhere, outlines, np.zeros(len(outlines), int))


def outlined_plots(data: Path, outlines: Path) -> list[Patch]:
    """The training plots and the juniper plots, with model-labelled outlines."""
    patches = []
    for name, objects in json.loads(outlines.read_text(encoding="utf-8")).items():
        ragged = shapely.make_valid([shapely.Polygon(each["outline"]) for each in objects])
        path = next(data.glob(f"neon-*/images/{name}"))
        patch = _patch(path, shapely.buffer(shapely.buffer(ragged, 4), -4))
        patches.append(_without_dark_plants(patch) if "juniper" in str(path) else patch)
    return patches


def inside(polygons: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    rows, columns = np.indices(shape) + 0.5
    return shapely.contains_xy(shapely.union_all(polygons), columns, rows)


def _without_dark_plants(patch: Patch) -> Patch:
    """These plots miss many trees and all shrubs, so only their bright soil is background."""
    grey = cv2.GaussianBlur(patch.image.mean(axis=0), (0, 0), 2)
    return replace(
        patch, labelled=(grey > 120) | inside(shapely.buffer(patch.outlines, 2), grey.shape)
    )


def as_from_a_drone(patch: Patch, seed: int) -> Patch:
    """Take out the haze of airborne imagery: drones show darker shade and deeper greens."""
    rng = np.random.default_rng(seed)
    haze = np.percentile(patch.image, 1, axis=(1, 2), keepdims=True) * rng.uniform(0.6, 1)
    clear = ((patch.image - haze) / (255 - haze)).clip(0) ** rng.uniform(1, 1.5)
    clear *= np.reshape([rng.uniform(0.8, 1), 1, rng.uniform(0.7, 0.95)], (3, 1, 1))
    grey = clear.mean(axis=0)
    vivid = grey + (clear - grey) * rng.uniform(1, 1.6)
    return replace(patch, image=(255 * vivid).clip(0, 255).astype(np.uint8))


def generated_plots(count: int) -> list[Patch]:
    scenes = (
        draw_scene(320, seed, Habitat.random(np.random.default_rng(seed)))
        for seed in range(1000, 1000 + count)
    )
    return [replace(scene, classes=np.zeros_like(scene.classes)) for scene in scenes]

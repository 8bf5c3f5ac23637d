"""Generated imagery with known outlines: plants of two kinds on stony ground, with shadows."""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import shapely
import shapely.affinity
from numpy.typing import NDArray

from .patch import Patch

KINDS = ("bush", "cushion")
PRACTICE_PIXEL_M = 0.05
Colour = tuple[float, float, float]


@dataclass(frozen=True)
class Plant:
    leaf: Colour
    radius: tuple[float, float]
    """In pixels."""
    lobes: float
    roughness: float
    height: float
    """As a share of the radius; it sets the shadow's length."""


@dataclass(frozen=True)
class Habitat:
    soil: Colour = (176, 156, 126)
    grass: Colour = (150, 148, 98)
    grass_share: float = 0.3
    stones_per_megapixel: float = 2500
    paved_share: float = 0
    relief: float = 0.03
    cover: float = 0.16
    touching: float = 0.3
    sun: tuple[float, float] = (0.6, 0.5)
    """The way that shadows fall, as x and y."""
    plants: tuple[Plant, ...] = (
        Plant((66, 98, 50), (18, 46), 0.16, 0.3, 0.75),
        Plant((118, 142, 84), (14, 30), 0.06, 0.16, 0.5),
    )

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Habitat":
        def between(*colours: Colour) -> Colour:
            mixed = rng.dirichlet(np.full(len(colours), 0.5)) @ np.array(colours)
            return tuple(mixed * rng.uniform(0.85, 1.15))

        def plant() -> Plant:
            leaf = between(
                (40, 70, 40), (70, 115, 45), (110, 135, 70), (105, 120, 100), (85, 85, 50)
            )
            radius = rng.uniform(5, 18)
            shape = rng.uniform((0.03, 0.14, 0.3), (0.2, 0.4, 1.1))
            return Plant(leaf, (radius, radius * rng.uniform(1.5, 3)), *shape)

        angle = rng.uniform(0, 2 * np.pi)
        return cls(
            between((205, 190, 160), (170, 125, 90), (140, 140, 138), (105, 88, 70)),
            between((165, 158, 105), (100, 140, 70), (60, 100, 35), (135, 175, 60)),
            float(rng.choice([0, rng.random(), 1])),
            rng.uniform(0, 4000) * (rng.random() < 0.6),
            rng.uniform(0.2, 0.7) * (rng.random() < 0.6),
            rng.uniform(0.01, 0.07),
            float(rng.choice([0.01, 0.1, 0.2, 0.3])),
            rng.uniform(0, 0.5),
            tuple(rng.uniform(0.3, 1) * np.array([np.cos(angle), np.sin(angle)])),
            (plant(), plant()),
        )


def _texture(shape: tuple[int, ...], grain: float, rng: np.random.Generator) -> NDArray[np.float32]:
    coarse = rng.standard_normal([int(side / grain) + 3 for side in shape[:2]], np.float32)
    fine = cv2.resize(coarse, None, fx=grain, fy=grain, interpolation=cv2.INTER_CUBIC)
    return fine[: shape[0], : shape[1]].astype(np.float32, copy=False)


def _ground(habitat: Habitat, side: int, rng: np.random.Generator) -> np.ndarray:
    shape = side, side
    patches = _texture(shape, 150, rng) + 0.4 * _texture(shape, 25, rng)
    grassy = (patches + 7 * (habitat.grass_share - 0.5) + 0.5).clip(0, 1)[..., None]
    picture = np.array(habitat.soil, "f4") * (1 - grassy) + np.array(habitat.grass, "f4") * grassy
    if habitat.paved_share:
        # Islands of lawn in paving have a crown's outline and colour, but not its relief.
        height = _texture(shape, rng.uniform(40, 130), rng)
        paved = ((np.quantile(height, habitat.paved_share) - height) * 25).clip(0, 1)[..., None]
        picture += paved * (rng.uniform(90, 210) * rng.uniform(0.96, 1.04, 3) - picture)
    relief = habitat.relief * np.sum(
        [_texture(shape, grain, rng) for grain in (1.5, 4, 14, 70)], axis=0
    )
    picture *= (1 + relief)[..., None]
    for _ in range(int(habitat.stones_per_megapixel * side**2 / 1e6)):
        centre, size = rng.uniform(0, side, 2), 2.5 / rng.uniform(0.03, 1) ** 0.6
        axes, angle = (size, size * rng.uniform(0.55, 1)), rng.uniform(0, 180)
        tone = (0.4 * np.array(habitat.soil) + 95) * rng.uniform(0.7, 1.25)
        for shift, colour in [(0.2 * size, 0.5 * tone), (0, tone)]:
            place = tuple(centre + shift * np.array(habitat.sun))
            cv2.ellipse(picture, (place, axes, angle), colour.tolist(), cv2.FILLED)
    return picture


def _stand(habitat: Habitat, side: int, rng: np.random.Generator) -> list[tuple[np.ndarray, int]]:
    """Return each plant's x, y and radius, and its kind."""
    discs, kinds, covered = np.empty((0, 3)), [], 0.0
    for _ in range(side**2 // 100):
        if covered > habitat.cover * side**2:
            break
        kind = int(rng.integers(len(habitat.plants)))
        radius = np.exp(rng.uniform(*np.log(habitat.plants[kind].radius)))
        centre = rng.uniform(0, side, 2)
        if len(discs) and rng.random() < habitat.touching:
            other, angle = discs[rng.integers(len(discs))], rng.uniform(0, 2 * np.pi)
            centre = other[:2] + 0.9 * (radius + other[2]) * np.array(
                [np.cos(angle), np.sin(angle)]
            )
        gaps = np.hypot(*(discs[:, :2] - centre).T) / (discs[:, 2] + radius)
        if np.all(gaps > 0.85) and np.all((centre > 0) & (centre < side)):
            discs, covered = np.r_[discs, [[*centre, radius]]], covered + np.pi * radius**2
            kinds.append(kind)
    return list(zip(discs, kinds, strict=True))


def _outline(disc: np.ndarray, plant: Plant, rng: np.random.Generator) -> shapely.Polygon:
    angles, waves = np.linspace(0, 2 * np.pi, 96, endpoint=False), np.arange(2, 12)[:, None]
    sizes = plant.lobes * rng.random(waves.shape) * 2 / waves
    reach = 1 + (sizes * np.cos(waves * angles + rng.uniform(0, 7, waves.shape))).sum(axis=0)
    return shapely.Polygon(disc[:2] + (disc[2] * reach * [np.cos(angles), np.sin(angles)]).T)


def _coverage(outline: shapely.Polygon, side: int) -> tuple[tuple[slice, slice], np.ndarray]:
    left, top, right, bottom = np.clip(np.add(outline.bounds, (0, 0, 1, 1)), 0, side).astype(int)
    y, x = np.ogrid[top * 2 : bottom * 2, left * 2 : right * 2]
    inside = shapely.contains_xy(outline, (x + 0.5) / 2, (y + 0.5) / 2)
    share = inside.reshape(bottom - top, 2, right - left, 2).mean(axis=(1, 3), dtype=np.float32)
    return np.s_[top:bottom, left:right], share


def _foliage(
    place: tuple[slice, slice],
    disc: np.ndarray,
    plant: Plant,
    sun: tuple[float, float],
    rng: np.random.Generator,
) -> np.ndarray:
    y, x = np.ogrid[place]
    x, y = (x - disc[0]) / disc[2], (y - disc[1]) / disc[2]
    shape = np.broadcast_shapes(x.shape, y.shape)
    clumps = _texture(shape, max(2, disc[2] / 5), rng) * 0.6 + _texture(shape, 1.7, rng) * 0.6
    light = 1.1 - 0.25 * (x * x + y * y) - 0.22 * (x * sun[0] + y * sun[1])
    tint = np.array(plant.leaf) * rng.uniform(0.88, 1.12) * rng.uniform(0.95, 1.05, 3)
    return tint * (light * (1 + plant.roughness * clumps)).clip(0.2)[..., None]


def draw_scene(side: int, seed: int, habitat: Habitat | None = None) -> Patch:
    """Class 0 is the first kind of plant in the habitat, and so on."""
    habitat, rng = habitat or Habitat(), np.random.default_rng(seed)
    picture, stand = _ground(habitat, side, rng), _stand(habitat, side, rng)
    outlines = [_outline(disc, habitat.plants[kind], rng) for disc, kind in stand]
    shade = np.zeros((side, side), np.float32)
    for (disc, kind), outline in zip(stand, outlines, strict=True):
        shift = np.multiply(habitat.sun, habitat.plants[kind].height * disc[2])
        place, share = _coverage(shapely.affinity.translate(outline, *shift), side)
        shade[place] = np.maximum(shade[place], share)
    picture *= 1 - cv2.GaussianBlur(shade, (0, 0), 1.2)[..., None] * np.array([0.56, 0.54, 0.46])
    for (disc, kind), outline in zip(stand, outlines, strict=True):
        place, share = _coverage(outline, side)
        foliage = _foliage(place, disc, habitat.plants[kind], habitat.sun, rng)
        picture[place] += share[..., None] * (foliage - picture[place])
    picture = cv2.GaussianBlur(picture, (0, 0), 0.5) + 2 * rng.standard_normal(picture.shape, "f4")

    # Later plants were drawn over earlier ones.
    tree, frame, visible = shapely.STRtree(outlines), shapely.box(0, 0, side, side), []
    for at, outline in enumerate(outlines):
        above = [outlines[other] for other in tree.query(outline) if other > at]
        parts = shapely.get_parts((outline & frame).difference(shapely.union_all(above)))
        visible.append(parts[shapely.area(parts).argmax()])
    image = np.ascontiguousarray(picture.clip(0, 255).astype(np.uint8).transpose(2, 0, 1))
    everywhere, kinds = np.ones((side, side), bool), np.array([kind for _, kind in stand], np.int64)
    return Patch(f"scene {seed}", image, everywhere, everywhere, np.array(visible, object), kinds)


def write_practice_scene(folder: Path, seed: int = 0, side: int = 2000) -> Path:
    """Write ortho.tif, and truth.gpkg with the layers `plants` and `areas`. Return the raster."""
    import pyproj
    import rasterio

    from ..engine.geopackage import atomic_geopackage
    from ..engine.outputs import atomic_file
    from ..engine.vectors import Layer, write_layer

    scene, crs, raster = draw_scene(side, seed), pyproj.CRS("EPSG:32647"), folder / "ortho.tif"
    transform = rasterio.Affine(PRACTICE_PIXEL_M, 0, 490_000, 0, -PRACTICE_PIXEL_M, 4_319_000)
    profile = {"crs": crs.to_wkt(), "transform": transform, "tiled": True, "compress": "deflate"}
    with (
        atomic_file(raster) as draft,
        rasterio.open(draft, "w", "GTiff", side, side, 3, dtype="uint8", **profile) as dataset,
    ):
        dataset.write(scene.image)
    shapes = np.append(scene.outlines, shapely.box(0, 0, side, side))
    shapes = shapely.transform(shapes, lambda points: np.column_stack(transform @ tuple(points.T)))
    plants = Layer(shapes[:-1], {"class": np.array(KINDS, object)[scene.classes]}, crs)
    with atomic_geopackage(folder / "truth.gpkg") as draft:
        write_layer(draft, "plants", plants)
        write_layer(draft, "areas", replace(plants, geometries=shapes[-1:], fields={}))
    return raster

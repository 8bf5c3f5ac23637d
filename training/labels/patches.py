"""Cuts the labelled ground out of a mosaic, at the working resolution."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np
import rasterio.features
import shapely
from rasterio.transform import Affine

from ...engine.imagery import Imagery, Window
from ...engine.mosaic import Mosaic
from ...engine.resampling import resampled
from ..patch import Patch
from .geometry import centres, merged_boxes, moved
from .scenes import Scene
from .split import Member, Sides

CONTEXT = 64
_LONGEST_SIDE = 2048


@dataclass(frozen=True)
class _Side:
    """One side's share of a scene, in working pixels."""

    scene: Scene
    imagery: Imagery
    to_source: Affine
    validation: bool
    held_region: shapely.Geometry
    ground: shapely.Geometry
    outlines: shapely.STRtree
    classes: np.ndarray
    unknown: shapely.STRtree


def cut_patches(
    mosaic: Mosaic, steps: tuple[float, float], member: Member, sides: Sides, validation: bool
) -> Iterator[Patch]:
    imagery = resampled(mosaic.imagery, *steps)
    rows, columns = np.divide(mosaic.imagery.shape, imagery.shape)
    to_source = Affine.scale(columns, rows)
    objects = member.objects
    ground = objects.ground & sides.region if validation else objects.ground - sides.region
    mine = sides.held_out == validation
    side = _Side(
        objects.scene,
        imagery,
        to_source,
        validation,
        moved(sides.region, ~to_source),
        moved(ground.buffer(0), ~to_source).buffer(0),
        shapely.STRtree(moved(objects.outlines[mine], ~to_source)),
        member.classes[mine],
        shapely.STRtree(moved(objects.unknown, ~to_source)),
    )
    outlines = side.outlines.geometries
    shapely.prepare(side.ground)
    leaving = outlines[~shapely.covers(side.ground, outlines)]
    anchors = shapely.STRtree(shapely.points(centres(outlines)))
    waiting = np.ones(len(outlines), bool)
    for box in merged_boxes(np.append(shapely.get_parts(side.ground), leaving), CONTEXT / 2):
        for cell in _cells(box):
            own = np.sort(anchors.query(cell))
            own = own[waiting[own]]
            waiting[own] = False
            if patch := _patch(side, cell, own):
                yield patch


def _cells(box: shapely.Polygon) -> Iterator[shapely.Polygon]:
    left, top, right, bottom = box.bounds
    across, down = (
        pairwise(np.linspace(start, end, 1 + math.ceil((end - start) / _LONGEST_SIDE)))
        for start, end in ((left, right), (top, bottom))
    )
    for (top, bottom), (left, right) in product(down, across):
        yield shapely.box(left, top, right, bottom)


def _patch(side: _Side, cell: shapely.Polygon, own: np.ndarray) -> Patch | None:
    everything = side.outlines.geometries
    ground, outlines = (side.ground & cell).buffer(0), everything[own]
    if not len(own) and ground.area < 1:
        return None
    left, top, right, bottom = shapely.total_bounds([ground, *outlines])
    window = Window(math.floor(top), math.floor(left), math.ceil(bottom), math.ceil(right))
    window = window.grown(CONTEXT).intersection(Window(0, 0, *side.imagery.shape))
    origin = Affine.translation(window.left, window.top)
    frame = shapely.box(window.left, window.top, window.right, window.bottom)

    def painted(*geometries: shapely.Geometry) -> np.ndarray:
        shapes = [one for one in geometries if not one.is_empty]
        if not shapes:
            return np.zeros(window.shape, bool)
        return (
            rasterio.features.rasterize(shapes, window.shape, transform=origin, dtype="uint8") > 0
        )

    image, valid = side.imagery.read(window)
    valid = np.ones(window.shape, bool) if valid is None else valid
    shown = _centred_on(valid, moved(outlines, ~origin))
    own = own[shown]
    others = everything[np.setdiff1d(side.outlines.query(frame), own)]
    unknown = side.unknown.geometries[side.unknown.query(frame)]
    labelled = (painted(ground) & ~painted(*others, *unknown)) | painted(*everything[own])
    held = painted(side.held_region)
    if side.validation:
        labelled &= held
    else:
        # Not even as context may training see the ground that it is scored on.
        valid = valid & ~held
        image = np.where(held, np.uint8(0), image)
    labelled &= valid
    if not labelled.any():
        return None
    to_map, crs = side.scene.as_shown
    return Patch(
        name=side.scene.name,
        image=np.ascontiguousarray(image),
        valid=valid,
        labelled=labelled,
        outlines=shapely.make_valid(
            moved(everything[own], ~origin), method="structure", keep_collapsed=False
        ),
        classes=side.classes[own],
        to_map=tuple(to_map @ side.to_source @ origin)[:6],
        crs=crs.to_wkt() if crs else None,
    )


def _centred_on(valid: np.ndarray, outlines: np.ndarray) -> np.ndarray:
    inner = shapely.get_coordinates(shapely.point_on_surface(outlines)).astype(int)
    columns, rows = np.clip(inner, 0, np.subtract(valid.shape[::-1], 1)).T
    return valid[rows, columns]

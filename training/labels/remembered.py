"""A split as a model's card stores it: by place on earth, or by an image's pixels, never by path.

Each entry has the validation ground and all ground that has a side, as WKT. An image that lies
wholly on one side has just that side's name.
"""

from typing import Any, NamedTuple

import shapely
import shapely.errors

from ...errors import ModelError
from .frames import Placement
from .scenes import Scene

NOWHERE = shapely.Polygon()


class Division(NamedTuple):
    validation: shapely.Geometry = NOWHERE
    seen: shapely.Geometry = NOWHERE


def recall(stored: dict[str, Any], placement: Placement, scene: Scene) -> Division:
    """Return the stored division of the scene's ground, in its frame."""
    entry = stored.get(placement.key)
    if entry is None:
        return Division()
    if entry in ("training", "validation"):
        regions = [scene.footprint if entry == "validation" else NOWHERE, scene.footprint]
    else:
        try:
            regions = [shapely.from_wkt(entry[part]).buffer(0) for part in Division._fields]
        except (shapely.errors.ShapelyError, AttributeError, KeyError, TypeError) as error:
            raise ModelError(
                "The earlier model's record of its validation ground is damaged. Train from "
                "another copy of it, or without it."
            ) from error
    return Division(*(placement.to_frame(regions) if placement.is_image else regions))


def remember(division: Division, placement: Placement, scene: Scene) -> str | dict[str, str]:
    if placement.is_image:
        division = Division(*(placement.to_pixels(part) & scene.footprint for part in division))
        if division.validation.covers(scene.footprint):
            return "validation"
        if division.seen.covers(scene.footprint) and not division.validation.area:
            return "training"
    tolerance = 10.0**-placement.decimals
    return {
        part: shapely.to_wkt(region.buffer(0).simplify(tolerance), placement.decimals)
        for part, region in division._asdict().items()
    }

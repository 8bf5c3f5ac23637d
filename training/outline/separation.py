"""Shares out the ground that two outlines both claim."""

import numpy as np
import shapely

from ..sam import largest_part

# In pixels. It keeps rounding from making neighbours overlap on the map.
_GAP = 0.01


def _without(outline: shapely.Geometry, taken: shapely.Geometry) -> shapely.Polygon:
    return largest_part(outline - taken.buffer(_GAP, join_style="mitre"))


def separated(outlines: np.ndarray, marks: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    """Return outlines that overlap neither each other nor the `fixed` polygons.

    Shared ground goes to the object whose mark lies on it, and otherwise to the nearer mark.
    """
    outlines = outlines.copy()
    for one, other in shapely.STRtree(fixed).query(outlines, "intersects").T:
        outlines[one] = _without(outlines[one], fixed[other])
    pairs = shapely.STRtree(outlines).query(outlines, "intersects")
    for one, other in pairs[:, pairs[0] < pairs[1]].T:
        shared = outlines[one] & outlines[other]
        if not shared.area:
            continue
        holds_one, holds_other = shapely.contains_xy(shared, marks[[one, other]])
        if holds_one and not holds_other:
            outlines[other] = _without(outlines[other], outlines[one])
            continue
        if holds_one == holds_other:
            shared &= _nearer(marks[other], marks[one], shared)
        outlines[one] = _without(outlines[one], shared)
        outlines[other] = _without(outlines[other], outlines[one])
    return outlines


def _nearer(mark: np.ndarray, rival: np.ndarray, ground: shapely.Geometry) -> shapely.Polygon:
    """Return a square that covers the part of the ground which is nearer to the mark."""
    middle, towards = (mark + rival) / 2, mark - rival
    if not towards.any():
        return shapely.Polygon()
    reach = np.linalg.norm(shapely.get_coordinates(ground) - middle, axis=1).max() + 1
    ahead = towards * reach / np.linalg.norm(towards)
    aside = np.array([-ahead[1], ahead[0]])
    return shapely.Polygon(middle + np.array([aside, aside + ahead, ahead - aside, -aside]))

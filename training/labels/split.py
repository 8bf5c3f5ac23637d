"""Divides labelled ground between training and validation, and remembers the division."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ...errors import InputError
from ...jobs.feedback import Feedback
from .blocks import Block, cut, pick
from .cleaning import Objects
from .frames import Placement
from .geometry import centres, diameters, merged_boxes
from .remembered import NOWHERE, Division, recall, remember

_MOST_IN_A_BLOCK = 200


class Member(NamedTuple):
    objects: Objects
    classes: np.ndarray
    placement: Placement


class Sides(NamedTuple):
    """How one scene is divided."""

    region: shapely.Geometry
    """The ground that training may not see, in the scene's pixels."""
    held_out: np.ndarray
    """Which of the objects lie there."""
    scored: bool = True
    """False if another image shows that ground for validation."""


@dataclass(frozen=True)
class _Frame:
    """The labels of all scenes that may share ground, in common coordinates."""

    members: list[Member]
    grounds: np.ndarray
    outlines: np.ndarray
    owners: np.ndarray
    classes: np.ndarray
    anchors: np.ndarray
    """Where each object counts as lying. Copies of one object on several images agree."""
    margin: float
    earlier: Division

    def lie_in(self, region: shapely.Geometry) -> np.ndarray:
        return shapely.intersects_xy(region, self.anchors)

    def cover(self, members: np.ndarray | None = None) -> np.ndarray:
        """Return the labelled ground of the chosen members, with the objects that leave it."""
        chosen = np.ones(len(self.members), bool) if members is None else members
        shapely.prepare(self.grounds)
        leaving = chosen[self.owners] & ~shapely.covers(self.grounds[self.owners], self.outlines)
        return np.append(shapely.get_parts(self.grounds[chosen]), self.outlines[leaving])


def split(
    members: list[Member], share: float, stored: dict[str, Any], feedback: Feedback
) -> tuple[list[Sides], dict[str, Any]]:
    """Return each member's sides, and `stored` brought up to date."""
    grouped = defaultdict(list)
    for member in members:
        grouped[member.placement.frame].append(member)
    frames = {name: _frame(group, stored) for name, group in grouped.items()}
    explicit = any(member.objects.scene.held_out for member in members)
    regions = _as_given(frames, feedback) if explicit else _chosen(frames, share)
    if regions is None and stored:
        frames = {name: replace(frame, earlier=Division()) for name, frame in frames.items()}
        if regions := _chosen(frames, share):
            feedback.warning(
                "The earlier model's split leaves nothing to train a class on, or nothing to "
                "score on, so the ground is divided anew and the scores may flatter. Label "
                "another area to avoid that."
            )
    if regions is None:
        raise InputError(
            "There are too few objects to keep some for scoring and still train on every class. "
            "Draw more; about fifty is a good start."
        )
    sides: dict[int, Sides] = {}
    updated = dict(stored)
    for name, frame in frames.items():
        divided = _given_sides(frame) if explicit else _sides(frame, regions[name])
        sides.update(zip(map(id, frame.members), divided, strict=True))
        boxes = merged_boxes(frame.cover(), frame.margin)
        division = Division(regions[name], shapely.union_all([frame.earlier.seen, *boxes]))
        for objects, _, placement in frame.members:
            if placement.is_image or placement is frame.members[0].placement:
                updated[placement.key] = remember(division, placement, objects.scene)
    return [sides[id(member)] for member in members], updated


def _frame(members: list[Member], stored: dict[str, Any]) -> _Frame:
    grounds = np.array([one.placement.to_frame(one.objects.ground) for one in members], object)
    outlines = np.concatenate([one.placement.to_frame(one.objects.outlines) for one in members])
    grounds, outlines = shapely.make_valid(grounds), shapely.make_valid(outlines)
    owners = np.repeat(np.arange(len(members)), [len(one.classes) for one in members])
    size = np.median(diameters(outlines)) if len(outlines) else diameters(grounds).min() / 100
    by_key = {one.placement.key: one for one in members}
    if members[0].placement.is_image:
        by_key = {str(index): one for index, one in enumerate(members)}
    known = [recall(stored, one.placement, one.objects.scene) for one in by_key.values()]
    earlier = Division(*(shapely.union_all(regions) for regions in zip(*known, strict=True)))
    classes = np.concatenate([one.classes for one in members])
    anchors = _anchors(outlines, owners)
    return _Frame(members, grounds, outlines, owners, classes, anchors, size / 4, earlier)


def _anchors(outlines: np.ndarray, owners: np.ndarray) -> np.ndarray:
    points = centres(outlines)
    if len(set(owners)) < 2:
        return points
    pairs = shapely.STRtree(outlines).query(outlines, "intersects")
    one, other = pairs[:, owners[pairs[0]] < owners[pairs[1]]]
    shared = shapely.area(shapely.intersection(outlines[one], outlines[other]))
    same = 2 * shared > np.minimum(shapely.area(outlines[one]), shapely.area(outlines[other]))
    links = coo_array((shared[same], (one[same], other[same])), (len(outlines),) * 2)
    _, groups = connected_components(links, directed=False)
    return points[np.unique(groups, return_index=True)[1][groups]]


def _chosen(frames: dict[str, _Frame], share: float) -> dict[str, shapely.Geometry] | None:
    """Return each frame's validation ground, or None if no division will do."""
    totals = np.bincount(np.concatenate([frame.classes for frame in frames.values()]))

    def count(regions: dict[str, shapely.Geometry]) -> np.ndarray:
        inside = [frame.classes[frame.lie_in(regions[name])] for name, frame in frames.items()]
        return np.bincount(np.concatenate(inside), minlength=len(totals))

    held = count({name: frame.earlier.validation for name, frame in frames.items()})
    usual = int(np.clip((share * totals.sum() - held.sum()) / 2, 1, _MOST_IN_A_BLOCK))
    for most in (usual, 1):
        blocks = [b for name in frames for b in _blocks(name, frames[name], most, len(totals))]
        boxes = defaultdict(list)
        for block in pick(blocks, held, totals, share):
            boxes[block.frame].append(block.box)
        regions = {
            name: frame.earlier.validation | (shapely.union_all(boxes[name]) - frame.earlier.seen)
            for name, frame in frames.items()
        }
        counts = count(regions)
        if counts.any() and np.all((counts < totals) | (totals == 0)):
            return regions
    return None


def _blocks(name: str, frame: _Frame, most: int, class_count: int) -> list[Block]:
    """Cut the ground that no earlier run has given a side."""
    cover = frame.cover()
    boxes = merged_boxes(cover[~shapely.covers(frame.earlier.seen, cover)], frame.margin)
    free = np.flatnonzero(~frame.lie_in(frame.earlier.seen))
    tree = shapely.STRtree(shapely.points(frame.anchors[free]))
    most = most if frame.members[0].placement.divisible else len(frame.anchors)
    return [
        Block(name, box, np.bincount(frame.classes[rows], minlength=class_count))
        for whole in boxes
        for box, rows in cut(
            shapely.bounds(whole), frame.anchors, free[np.sort(tree.query(whole))], most
        )
    ]


def _sides(frame: _Frame, region: shapely.Geometry) -> list[Sides]:
    """Bend the border around the objects, so that each is whole on its side."""
    held = frame.lie_in(region)
    training, validation = frame.outlines[~held], frame.outlines[held]

    def with_margin(outlines: np.ndarray) -> shapely.Geometry:
        return shapely.union_all(shapely.buffer(outlines, frame.margin, quad_segs=2))

    shapely.prepare(region)
    region -= with_margin(training[shapely.intersects(region, training)])
    shapely.prepare(region)
    region |= with_margin(validation[~shapely.covers(region, validation)])
    shapely.prepare(region)
    region -= shapely.union_all(training[shapely.intersects(region, training)])
    return [
        Sides(_on_scene(region, member), held[frame.owners == index])
        for index, member in enumerate(frame.members)
    ]


def _on_scene(region: shapely.Geometry, member: Member) -> shapely.Geometry:
    footprint = member.objects.scene.footprint
    side = max(member.objects.scene.shape)
    around = member.placement.to_frame(footprint.buffer(0.01 * side, join_style="mitre"))
    near = region & around
    if not near.area:
        return NOWHERE
    # A long straight edge is slightly curved in another CRS.
    near = shapely.segmentize(near, around.length / 200)
    return shapely.make_valid(member.placement.to_pixels(near)).buffer(0)


def _given_region(frame: _Frame) -> shapely.Geometry:
    chosen = np.array([member.objects.scene.held_out for member in frame.members])
    return shapely.union_all([NOWHERE, *frame.cover(chosen)])


def _as_given(frames: dict[str, _Frame], feedback: Feedback) -> dict[str, shapely.Geometry]:
    regions = {}
    changed = 0
    for name, frame in frames.items():
        given = _given_region(frame)
        earlier = frame.earlier
        changed += np.sum(
            frame.lie_in(earlier.seen) & (frame.lie_in(given) != frame.lie_in(earlier.validation))
        )
        boxes = merged_boxes(shapely.get_parts(given), 0)
        regions[name] = (earlier.validation - shapely.union_all(frame.cover())) | shapely.union_all(
            boxes
        )
    if changed:
        feedback.warning(
            f"The validation images put {changed} objects on another side than the earlier model "
            "had them on. The scores flatter if it was trained on those images."
        )
    return regions


def _given_sides(frame: _Frame) -> list[Sides]:
    """The chosen images are scored whole. Others lose the ground that they share with those."""
    region = _given_region(frame)
    shapely.prepare(region)
    shared = shapely.intersects(region, frame.outlines) & ~shapely.touches(region, frame.outlines)
    sides = []
    for index, member in enumerate(frame.members):
        scene, mine = member.objects.scene, frame.owners == index
        if scene.held_out:
            sides.append(Sides(scene.footprint, np.ones(mine.sum(), bool)))
        else:
            lost = shapely.union_all([region, *frame.outlines[mine & shared]])
            sides.append(Sides(_on_scene(lost, member), shared[mine], scored=False))
    return sides

"""LabelMe files of every version."""

import math
import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import shapely
from pydantic import Base64Bytes, Field

from .sheets import (
    Coordinate,
    Record,
    Role,
    Shape,
    Sheet,
    check_count,
    damaged,
    one_object,
    polygon,
    regions,
    validated,
)

_NOT_OBJECTS = {"__ignore__": Role.IGNORE}
_BACKGROUND = "_background_"
_NUMBERED = re.compile(r"(.*\D)-\d+")
_MOST_PARTS = 3


class _Shape(Record):
    label: str | None = None
    points: list[tuple[Coordinate, Coordinate]]
    shape_type: str | None = None
    group_id: str | None = None
    mask: Base64Bytes | None = None


class _File(Record):
    shapes: list[_Shape]
    image: str | None = Field(None, alias="imagePath")
    embedded: Base64Bytes | None = Field(None, alias="imageData")
    width: int | None = Field(None, alias="imageWidth")
    height: int | None = Field(None, alias="imageHeight")


def is_labelme(content: Any) -> bool:
    return isinstance(content, dict) and "shapes" in content


def read_labelme(content: Any, path: Path) -> Sheet:
    file = validated(_File, content, path)
    check_count(len(file.shapes), path)
    numbered = _numbers_objects(file.shapes)
    shapes = []
    groups: dict[tuple[str, str], list[shapely.Polygon]] = defaultdict(list)
    for drawn in file.shapes:
        name, group = drawn.label or "", drawn.group_id
        if name == _BACKGROUND:
            continue
        if numbered and (match := _NUMBERED.fullmatch(name)):
            name, group = match[1], name
        geometry, role = _geometry(drawn, path)
        role = _NOT_OBJECTS.get(name, role)
        if group is not None and role is Role.OUTLINE and shapely.get_dimensions(geometry) == 2:
            groups[name, group].extend(shapely.get_parts(geometry))
        else:
            shapes.append(Shape(geometry, name, role))
    shapes += [Shape(one_object(parts), name) for (name, _), parts in groups.items()]
    size = (file.width, file.height) if file.width and file.height else None
    return Sheet(path, file.image or path.name, shapes, size, embedded=file.embedded)


def _numbers_objects(shapes: list[_Shape]) -> bool:
    """Before LabelMe had groups, "shrub-1" and "shrub-2" were two objects of one class."""
    if any("group_id" in shape.model_fields_set for shape in shapes):
        return False
    uses = Counter(shape.label for shape in shapes if _NUMBERED.fullmatch(shape.label or ""))
    return max(uses.values(), default=0) <= _MOST_PARTS


def _geometry(drawn: _Shape, path: Path) -> tuple[shapely.Geometry, Role]:
    points, kind = drawn.points, drawn.shape_type or "polygon"
    if not points:
        return shapely.Polygon(), Role.OUTLINE
    if kind == "rectangle":
        return shapely.box(*shapely.MultiPoint(points).bounds), Role.BOX
    if kind in ("oriented_rectangle", "rotation"):
        return polygon(points), Role.BOX
    if kind == "circle" and len(points) == 2:
        return shapely.Point(points[0]).buffer(math.dist(*points)), Role.OUTLINE
    if kind == "mask" and drawn.mask:
        mask = cv2.imdecode(np.frombuffer(drawn.mask, np.uint8), cv2.IMREAD_GRAYSCALE)
        if mask is None:
            raise damaged(path, f"the mask of '{drawn.label}' is not a picture")
        left, top = np.min(points, axis=0).astype(int)
        traced = regions((mask > 0).view(np.uint8), path, left, top)
        return one_object([region for region, _ in traced]), Role.OUTLINE
    if kind in ("point", "points") or len(points) == 1:
        return shapely.MultiPoint(points), Role.OUTLINE
    if kind in ("line", "linestrip"):
        return shapely.LineString(points), Role.OUTLINE
    if kind == "polygon":
        return polygon(points), Role.OUTLINE
    raise damaged(path, f"'{drawn.label}' is not a complete shape of a known type ({kind})")

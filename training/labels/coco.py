"""COCO files: polygons, flat or nested as Labelbox writes them, and run-length masks."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
import shapely
from pydantic import Field, NonNegativeInt

from .sheets import (
    Coordinate,
    Record,
    Role,
    Shape,
    Sheet,
    check_count,
    check_mask_size,
    damaged,
    one_object,
    polygon,
    regions,
    validated,
)

_Ring = list[Coordinate] | list[tuple[Coordinate, Coordinate]]
_LONGEST_RUN_BITS = 35


class _RunLengths(Record):
    size: tuple[NonNegativeInt, NonNegativeInt]
    counts: list[int] | str


class _Image(Record):
    id: str
    file_name: str
    width: int | None = None
    height: int | None = None


class _Category(Record):
    id: str
    name: str


class _Annotation(Record):
    image_id: str
    category_id: str | None = None
    segmentation: Annotated[
        list[_Ring] | list[Coordinate] | _RunLengths | None, Field(union_mode="left_to_right")
    ] = None
    bbox: list[Coordinate] | None = None
    iscrowd: bool | None = None


class _File(Record):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category] = Field(default_factory=list)


def is_coco(content: Any) -> bool:
    return isinstance(content, dict) and "annotations" in content and "images" in content


def read_coco(content: Any, path: Path) -> list[Sheet]:
    coco = validated(_File, content, path)
    check_count(len(coco.annotations), path)
    names = {category.id: category.name for category in coco.categories}
    shapes: dict[str, list[Shape]] = {image.id: [] for image in coco.images}
    if len(shapes) < len(coco.images):
        raise damaged(path, "two images have the same id")
    # Some tools set the flag on every mask, to mean no more than "run-length encoded".
    crowds_are_rare = 2 * sum(bool(one.iscrowd) for one in coco.annotations) <= len(
        coco.annotations
    )
    for number, annotation in enumerate(coco.annotations, 1):
        # Files are often cut down by removing images and leaving their annotations.
        if annotation.image_id not in shapes:
            continue
        try:
            geometry, role = _geometry(annotation, path)
        except _MalformedError as error:
            raise damaged(path, f"annotation {number} has {error}") from error
        category = annotation.category_id or ""
        role = Role.IGNORE if annotation.iscrowd and crowds_are_rare else role
        shapes[annotation.image_id].append(Shape(geometry, names.get(category, category), role))
    return [
        Sheet(
            path,
            image.file_name,
            shapes[image.id],
            (image.width, image.height) if image.width and image.height else None,
        )
        for image in coco.images
    ]


class _MalformedError(Exception):
    pass


def _geometry(annotation: _Annotation, path: Path) -> tuple[shapely.Geometry, Role]:
    drawn = annotation.segmentation
    if isinstance(drawn, _RunLengths):
        return one_object(_decoded(drawn, path)), Role.OUTLINE
    if drawn and any(drawn):
        rings: list[Any] = drawn if isinstance(drawn[0], list) else [drawn]
        # One ring of pairs, without the list of rings around it.
        if all(np.shape(ring) == (2,) for ring in rings):
            rings = [rings]
        if any(np.size(ring) % 2 for ring in rings):
            raise _MalformedError("an odd number of coordinates")
        return one_object([polygon(np.reshape(ring, (-1, 2))) for ring in rings]), Role.OUTLINE
    if annotation.bbox and len(annotation.bbox) == 4:
        left, top, width, height = annotation.bbox
        return shapely.box(left, top, left + width, top + height), Role.BOX
    return shapely.Polygon(), Role.OUTLINE


def _decoded(encoded: _RunLengths, path: Path) -> list[shapely.Polygon]:
    height, width = encoded.size
    check_mask_size(height * width, path)
    runs = _unpacked(encoded.counts) if isinstance(encoded.counts, str) else encoded.counts
    if min(runs, default=0) < 0 or sum(runs) != height * width:
        raise _MalformedError("run lengths that do not add up to its size")
    if not any(runs[1::2]):
        return []
    # Runs go down the columns. Only the columns that the object reaches are decoded.
    left, above = divmod(runs[0], height)
    kept = [above, *runs[1 : len(runs) // 2 * 2]]
    pixels = np.repeat((np.arange(len(kept)) % 2).astype(np.uint8), kept)
    mask = np.pad(pixels, (0, -len(pixels) % height)).reshape(-1, height).T
    return [region for region, _ in regions(mask, path, left)]


def _unpacked(text: str) -> list[int]:
    """Read signed numbers of five bits per character; most are differences from two runs back."""
    runs: list[int] = []
    value = bits = 0
    for character in text:
        code = ord(character) - ord("0")
        if not 0 <= code < 64 or bits > _LONGEST_RUN_BITS:
            raise _MalformedError("run lengths that cannot be read")
        value, bits = value | (code & 31) << bits, bits + 5
        if not code & 32:
            value -= (1 << bits) if code & 16 else 0
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = bits = 0
    return runs

"""What the readers of per-image label formats give, and the limits that they share."""

import json
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

import numpy as np
import pydantic
import rasterio.features
import shapely
from rasterio.transform import Affine

from ...errors import InputError

MAX_FILE_BYTES = 256 << 20
MAX_LABELS = 2_000_000
MAX_MASK_PIXELS = 400_000_000
MAX_MASK_EDGES = 5_000_000

Coordinate = Annotated[float, pydantic.Field(ge=-1e9, le=1e9)]
_Model = TypeVar("_Model", bound=pydantic.BaseModel)


class Role(IntEnum):
    OUTLINE = 0
    BOX = 1
    IGNORE = 2
    """Ground that is neither an object nor background, such as a crowd."""


class Shape(NamedTuple):
    geometry: shapely.Geometry
    name: str = ""
    role: Role = Role.OUTLINE


@dataclass(frozen=True)
class Sheet:
    """The labels of one image, in pixels from its top left corner."""

    file: Path
    image: str
    """The image as the file names it, which may be a path on another computer."""
    shapes: list[Shape]
    size: tuple[int, int] | None = None
    """Width and height, where the file states them."""
    normalised: bool = False
    """The coordinates are shares of the width and height."""
    embedded: bytes | None = None
    """The image file itself."""


class Record(pydantic.BaseModel):
    """Part of a JSON label file. Tools write ids and class names as text or as numbers."""

    model_config = pydantic.ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)


def check_count(count: int, source: Path | str) -> None:
    if count > MAX_LABELS:
        raise InputError(
            f"{source} holds more than {MAX_LABELS:,} labels, which is the limit. Save the part "
            "that you need as a file of its own."
        )


def read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(
                f"{path} is larger than {MAX_FILE_BYTES >> 20} MB, the limit for a label file. "
                "Divide it into several files in one folder, or use a GeoPackage."
            )
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Could not read {path}: {error.strerror}.") from error


def read_text(path: Path) -> str:
    try:
        return read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from error


def read_json(path: Path) -> Any:
    content = read_bytes(path)
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is not valid JSON in UTF-8 ({error}). Export the labels again."
        ) from error


def damaged(path: Path, cause: object) -> InputError:
    return InputError(f"{path} is damaged: {cause}. Correct that, or export the labels again.")


def validated(model: type[_Model], content: Any, path: Path) -> _Model:
    try:
        return model.model_validate(content)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        # The steps in brackets name the types that were tried, not places in the file.
        place = "/".join(step for step in map(str, first["loc"]) if "[" not in step)
        raise damaged(path, f"{place}: {first['msg']}") from error


def polygon(points: Any) -> shapely.Polygon:
    """Return the polygon through the points; it is empty if they are too few."""
    return shapely.Polygon(points) if len(points) >= 3 else shapely.Polygon()


def one_object(parts: list[shapely.Polygon]) -> shapely.Geometry:
    return parts[0] if len(parts) == 1 else shapely.MultiPolygon(parts)


def check_mask_size(pixels: int, path: Path) -> None:
    if pixels > MAX_MASK_PIXELS:
        raise InputError(
            f"A mask in {path} has more than {MAX_MASK_PIXELS:,} pixels, which is the limit. "
            "Cut the image and its mask into tiles, or give the labels as polygons."
        )


def regions(
    mask: np.ndarray, path: Path, left: float = 0, top: float = 0
) -> list[tuple[shapely.Polygon, int]]:
    """Return each connected region of one value other than 0, with that value."""
    if not mask.any():
        return []
    edges = np.count_nonzero(mask[1:] != mask[:-1]) + np.count_nonzero(mask[:, 1:] != mask[:, :-1])
    if edges > MAX_MASK_EDGES:
        raise InputError(
            f"A mask in {path} has more than {MAX_MASK_EDGES:,} pixels of outline, which is the "
            "limit. Check that it is a mask and not a photograph, or cut it into tiles."
        )
    traced = rasterio.features.shapes(
        np.ascontiguousarray(mask), mask != 0, 8, Affine.translation(left, top)
    )
    return [(shapely.geometry.shape(region), int(value)) for region, value in traced]

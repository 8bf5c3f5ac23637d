"""YOLO label folders: one text file per image, and one object per line."""

from pathlib import Path

import numpy as np
import shapely
import yaml
from pydantic import Field

from .sheets import Record, Role, Shape, Sheet, check_count, damaged, polygon, read_text, validated

NAME_LISTS = ("classes.txt", "class_names.txt", "obj.names")
# Exporters let outlines reach a little past the image; pixel coordinates are far beyond this.
_FURTHEST_SHARE = 2


class _Description(Record):
    names: dict[int, str] | list[str] = Field(default_factory=list)


def class_names(description: Path) -> dict[int, str]:
    """Read a data.yaml, or a list with one name per line."""
    text = read_text(description)
    if description.name in NAME_LISTS:
        return dict(enumerate(text.strip().splitlines()))
    try:
        # The base loader keeps a class called "no" or "01" as it is written.
        content = yaml.BaseLoader(text).get_single_data()
    except (yaml.YAMLError, RecursionError) as error:
        raise damaged(description, error) from error
    names = validated(_Description, content, description).names
    return names if isinstance(names, dict) else dict(enumerate(names))


def read_yolo(path: Path, names: dict[int, str]) -> Sheet:
    lines = read_text(path).splitlines()
    check_count(len(lines), path)
    shapes = []
    for number, line in enumerate(lines, 1):
        if words := line.split():
            try:
                shapes.append(_shape(np.array(words, float), names))
            except ValueError as error:
                raise damaged(path, f"line {number} is not a YOLO label ({error})") from error
    return Sheet(path, path.name, shapes, normalised=True)


def _shape(values: np.ndarray, names: dict[int, str]) -> Shape:
    index, shares = float(values[0]), values[1:]
    if not index.is_integer() or index < 0 or len(shares) < 4:
        raise ValueError("it needs a class number, then pairs of coordinates")
    if not np.all(np.abs(shares) <= _FURTHEST_SHARE):
        raise ValueError("coordinates must be shares of the image's size, from 0 to 1")
    if names and int(index) not in names:
        raise ValueError(f"the list of class names has no class {index:.0f}")
    name = names.get(int(index), f"{index:.0f}")
    # Saved predictions end in their score.
    points = shares[: len(shares) // 2 * 2].reshape(-1, 2)
    if len(points) == 2:
        centre, size = points
        return Shape(shapely.box(*(centre - size / 2), *(centre + size / 2)), name, Role.BOX)
    return Shape(polygon(points), name)

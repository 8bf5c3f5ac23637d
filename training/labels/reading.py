"""The one way in for labels and prompts: any format gives a drawing for each scene."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import pyproj
import shapely

from ...engine.vectors import Layer, read_layer
from ...errors import InputError
from ...jobs.feedback import Feedback
from ...jobs.imagery import ImageryRequest
from ...jobs.labelled import CLASS_FIELD, LABELS_LAYER
from ...jobs.parameters import split_layer
from .formats import LAYERS, files_in, read_sheets
from .geometry import moved
from .images import pair_up
from .scenes import Drawing, Scene, describe, sheet_to_pixels
from .sheets import MAX_LABELS, Role, check_count
from .wording import some

SOURCE_FIELD = "source"


@dataclass(frozen=True)
class Labels:
    drawings: list[Drawing]
    from_layer: bool
    """Unlike the other formats, a layer does not say which ground was labelled."""
    empty: int = 0
    """Features without a geometry."""
    elsewhere: int = 0
    """Features that lie on none of the scenes."""


def read_labels(
    source: str,
    images: Sequence[str],
    validation_images: Sequence[str],
    request: ImageryRequest,
    scratch: Path,
    feedback: Feedback,
    preferred_layer: str = LABELS_LAYER,
) -> Labels:
    """`scratch` is an empty folder that must outlive the scenes."""
    path = Path(split_layer(source)[0]).expanduser()
    sheets = read_sheets(path)
    if sheets is None:
        if not images:
            if not path.exists():
                raise InputError(f"{path} does not exist. Check the name of the labels.")
            raise InputError(f"Give the imagery that {source} was drawn on (--images).")
        scenes = _scenes_of(images, validation_images, request, feedback)
        return lay_on(scenes, source, preferred_layer)
    pairs = pair_up(sheets, path, images, validation_images, scratch, feedback)
    drawings = []
    for number, pair in enumerate(pairs):
        feedback.progress(number / len(pairs), "Reading labels")
        (scene,) = describe([str(pair.image)], request, feedback, pair.validation)
        shapes = pair.sheet.shapes
        geometries = sheet_to_pixels(pair, scene, np.array([s.geometry for s in shapes], object))
        names = np.array([shape.name for shape in shapes], object)
        roles = np.array([shape.role for shape in shapes], int)
        drawings.append(Drawing(scene, geometries, roles, {CLASS_FIELD: names}))
    return Labels(drawings, from_layer=False)


def _scenes_of(
    images: Sequence[str], held_out: Sequence[str], request: ImageryRequest, feedback: Feedback
) -> list[Scene]:
    taken = {Path(image).resolve() for image in held_out}
    others = {Path(image).resolve(): image for image in images}
    training = [image for path, image in others.items() if path not in taken]
    scenes = describe(training, request, feedback) if training else []
    return scenes + (describe(held_out, request, feedback, held_out=True) if held_out else [])


def lay_on(scenes: list[Scene], source: str, preferred_layer: str) -> Labels:
    """Lay a layer on the scenes, or a folder's layers each on the scene of the same name."""
    folder = Path(source)
    files = files_in(folder, LAYERS) if folder.is_dir() else []
    if len(files) < 2:
        return _lay_layer(scenes, str(files[0]) if files else source, preferred_layer)
    named = {file.stem.casefold(): str(file) for file in files}
    stems = [Path(scene.name).stem.casefold() for scene in scenes]
    if missing := [stem for stem in stems if stem not in named]:
        raise InputError(
            f"{folder} holds several layers, but none named {some(missing)}. Give one layer, or "
            "name each after its image."
        )
    parts = [
        _lay_layer([scene], named[stem], preferred_layer)
        for scene, stem in zip(scenes, stems, strict=True)
    ]
    empty, elsewhere = sum(part.empty for part in parts), sum(part.elsewhere for part in parts)
    return Labels([part.drawings[0] for part in parts], True, empty, elsewhere)


def _lay_layer(scenes: list[Scene], source: str, preferred_layer: str) -> Labels:
    whole = read_layer(source, preferred_layer, MAX_LABELS + 1)
    check_count(len(whole), source)
    drawn = whole.select(shapely.get_num_coordinates(whole.geometries) > 0)
    owners = _owners(drawn, scenes, source)

    @cache
    def in_crs(crs: pyproj.CRS | None) -> tuple[Layer, shapely.STRtree]:
        layer = drawn.to_crs(crs)
        points, row = shapely.get_coordinates(layer.geometries, return_index=True)
        lost = np.bincount(row, ~np.isfinite(points).all(axis=1), len(layer)) > 0
        layer = replace(layer, geometries=np.where(lost, shapely.Polygon(), layer.geometries))
        return layer, shapely.STRtree(layer.geometries)

    used = np.zeros(len(drawn), bool)
    drawings = []
    for scene in scenes:
        # Objects found on a raw photo are on the map, but those drawn on it are in its pixels.
        for transform, crs in (scene.as_shown, (scene.transform, scene.crs)):
            layer, tree = in_crs(crs)
            if len(rows := np.sort(tree.query(moved(scene.footprint, transform)))):
                break
        if owners is not None and scene.stands_alone:
            rows = rows[owners[rows] == scene.name.casefold()]
        used[rows] = True
        here = layer.select(rows)
        roles = np.full(len(rows), Role.OUTLINE, int)
        drawings.append(Drawing(scene, moved(here.geometries, ~transform), roles, here.fields))
    if len(drawn) and not used.any():
        raise _apart(source, drawn, scenes[0])
    return Labels(drawings, True, len(whole) - len(drawn), int(np.sum(~used)))


def _owners(layer: Layer, scenes: list[Scene], source: str) -> np.ndarray | None:
    """Images without georeferencing all lie in one place, so a field must tell them apart."""
    names = [scene.name.casefold() for scene in scenes if scene.stands_alone]
    if not names or not len(layer):
        return None
    written = layer.fields.get(SOURCE_FIELD, [None] * len(layer))
    owners = np.array([str(value or "").strip().casefold() for value in written], object)
    if len(names) == 1:
        return np.where(owners == "", names[0], owners) if names[0] in owners else None
    if len(set(names)) < len(names) or "" in owners or not set(names) & set(owners):
        raise InputError(
            f"The images have no georeferencing, so {source} does not show which of them each "
            f"feature was drawn on. Put the image's file name in a field named '{SOURCE_FIELD}', "
            "or give a folder with one layer per image, named like the image."
        )
    return owners


def _apart(source: str, layer: Layer, scene: Scene) -> InputError:
    def extent(geometries: np.ndarray, crs: pyproj.CRS | None) -> str:
        west, south, east, north = shapely.total_bounds(geometries)
        system = crs.name if crs else "no CRS"
        return f"x {west:.8g} to {east:.8g}, y {south:.8g} to {north:.8g} ({system})"

    return InputError(
        f"Nothing in {source} lies on the imagery. It covers {extent(layer.geometries, layer.crs)}"
        f", and {scene.name} covers {extent(moved(scene.footprint, scene.transform), scene.crs)}. "
        "Check that they belong together, and that the layer has the right CRS."
    )

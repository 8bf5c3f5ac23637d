"""Reads points and boxes, and the outlines that were drawn beside them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyogrio
import shapely

from ...engine.vectors import Layer, valid_polygons
from ...errors import InputError
from ...jobs.feedback import Feedback
from ...jobs.labelled import LABELS_LAYER, PROMPTS_LAYER
from ...jobs.outline import Outline
from ...jobs.parameters import LAYER_SEPARATOR, split_layer
from ..labels.classes import written_names
from ..labels.reading import lay_on, read_labels
from ..labels.scenes import Drawing, Scene
from ..labels.sheets import Role
from ..labels.wording import counted

MAX_PROMPTS = 100_000


@dataclass(frozen=True)
class Prompts:
    """One scene's prompts and earlier outlines, in its pixels."""

    scene: Scene
    layer: Layer
    classes: np.ndarray
    drawn: Layer

    @property
    def bounds(self) -> np.ndarray:
        return np.clip(shapely.bounds(self.layer.geometries), 0, self.scene.shape[::-1] * 2)

    @property
    def marks(self) -> np.ndarray:
        return (self.bounds[:, :2] + self.bounds[:, 2:]) / 2

    def clicks(self, name: str) -> np.ndarray:
        points = shapely.get_dimensions(self.layer.geometries) == 0
        return np.flatnonzero(points & (self.classes == name))

    def all_marks(self) -> np.ndarray:
        inner = shapely.point_on_surface(self.drawn.geometries)
        return np.vstack([self.marks, shapely.get_coordinates(inner)])


def read_prompts(request: Outline, scratch: Path, feedback: Feedback) -> list[Prompts]:
    labels = read_labels(
        request.prompts, request.rasters, (), request, scratch, feedback, PROMPTS_LAYER
    )
    if labels.elsewhere:
        feedback.warning(f"Left out, outside the imagery: {counted(labels.elsewhere, 'prompt')}.")
    scenes = [drawing.scene for drawing in labels.drawings]
    if len({scene.as_shown[1] is None for scene in scenes}) > 1:
        raise InputError(
            "Some of the images have a CRS and some have none, so their outlines cannot share a "
            "layer. Outline the two kinds separately."
        )
    source = request.drawn or _drawn_beside(request.prompts)
    drawn = lay_on(scenes, source, LABELS_LAYER).drawings if source else [None] * len(scenes)
    prompts = [_prompts(*pair) for pair in zip(labels.drawings, drawn, strict=True)]
    total = sum(len(one.layer) for one in prompts)
    if not total:
        raise InputError(
            f"{request.prompts} has no point or box on the imagery. Put one point on each object, "
            "and save the layer."
        )
    if total > MAX_PROMPTS:
        raise InputError(
            f"{request.prompts} has {total:,} prompts, and the limit is {MAX_PROMPTS:,}. Outline a "
            "few hundred, train a model on them, and let that find the rest."
        )
    return prompts


def _drawn_beside(prompts: str) -> str | None:
    path, name = split_layer(prompts)
    if Path(path).suffix.lower() != ".gpkg" or name not in (None, PROMPTS_LAYER):
        return None
    both = {LABELS_LAYER, PROMPTS_LAYER} <= set(pyogrio.list_layers(path)[:, 0])
    return f"{path}{LAYER_SEPARATOR}{LABELS_LAYER}" if both else None


def _prompts(drawing: Drawing, drawn: Drawing | None) -> Prompts:
    shapes, rows = shapely.get_parts(drawing.geometries, return_index=True)
    usable = (drawing.roles[rows] != Role.IGNORE) & shapely.intersects(
        shapely.envelope(shapes), drawing.scene.footprint
    )
    fields = {name: values[rows] for name, values in drawing.fields.items()}
    classes = np.array([name.casefold() for name in written_names(drawing, None)[rows]], object)
    earlier = Layer(np.array([], object), {}, None)
    if drawn:
        earlier = Layer(valid_polygons(drawn.geometries), drawn.fields, None)
    earlier = earlier.select(~shapely.is_empty(earlier.geometries))
    layer = Layer(shapes, fields, None).select(usable)
    return Prompts(drawing.scene, layer, classes[usable], earlier)

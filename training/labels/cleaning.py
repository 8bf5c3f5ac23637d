"""From what was drawn to the objects that can be learnt, with an account of the rest."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import shapely

from ...engine.vectors import valid_polygons
from ...errors import InputError
from ...jobs.labelled import ALL_AREAS, AREAS_LAYER, LabelledRequest
from .classes import written_names
from .geometry import diameters, is_rectangle
from .reading import Labels, lay_on
from .scenes import Drawing, Scene
from .sheets import Role

BOXES = "boxes"
POINTS = "points or lines"
_TO_OUTLINE = (
    "Run 'Outline objects' (tussock outline) with them as the prompts, and train on its result."
)


@dataclass(frozen=True)
class Objects:
    """A scene's usable labels, in its pixels."""

    scene: Scene
    ground: shapely.Geometry
    """Where every object was drawn. An object may reach out of it."""
    outlines: np.ndarray
    names: np.ndarray
    unknown: np.ndarray
    """Marks for ground that is neither object nor background. Points and lines have no size yet."""

    def without(self, rows: np.ndarray) -> "Objects":
        unknown = np.append(self.unknown, self.outlines[rows])
        return replace(
            self, outlines=self.outlines[~rows], names=self.names[~rows], unknown=unknown
        )


def clean(labels: Labels, request: LabelledRequest, skipped: Counter[str]) -> list[Objects]:
    """`skipped` gets the number of labels that were left out, by reason."""
    skipped.update({"empty": labels.empty, "outside the imagery": labels.elsewhere})
    cleaned = [
        _objects(drawing, ground, labels.from_layer, request, skipped)
        for drawing, ground in zip(labels.drawings, _grounds(labels, request), strict=True)
    ]
    outlines = np.concatenate([objects.outlines for objects in cleaned])
    rectangles = 0 if request.rectangles else int(is_rectangle(outlines).sum())
    if skipped[BOXES] + rectangles > len(outlines) - rectangles:
        raise InputError(
            f"The labels in {request.labels} are boxes, but training needs outlines. {_TO_OUTLINE} "
            "If the objects really are rectangles, say so (--rectangles)."
        )
    if skipped[POINTS] > len(outlines):
        raise InputError(
            f"The labels in {request.labels} are points or lines, but training needs outlines. "
            + _TO_OUTLINE
        )
    return [_with_sized_marks(objects) for objects in cleaned if objects.ground.area > 0]


def _grounds(labels: Labels, request: LabelledRequest) -> list[shapely.Geometry]:
    scenes = [drawing.scene for drawing in labels.drawings]
    if request.areas is None and labels.from_layer:
        raise InputError(
            "Say on which ground every object was drawn: give a layer of labelled areas (--areas "
            "LAYER), or state that everything in the imagery is drawn (--areas all). Any object "
            "left out there is taught to the model as background."
        )
    if request.areas is None or request.areas.casefold() == ALL_AREAS:
        return [scene.footprint for scene in scenes]
    grounds = [
        shapely.union_all(valid_polygons(drawing.geometries)) & drawing.scene.footprint
        for drawing in lay_on(scenes, request.areas, AREAS_LAYER).drawings
    ]
    if not any(ground.area > 0 for ground in grounds):
        raise InputError(
            f"{request.areas} has no polygon on the imagery. Draw one around each piece of ground "
            "on which every object is outlined, and save the layer."
        )
    return list(valid_polygons(np.array(grounds, object)))


def _objects(
    drawing: Drawing,
    ground: shapely.Geometry,
    from_layer: bool,
    request: LabelledRequest,
    skipped: Counter[str],
) -> Objects:
    shapes, rows = drawing.geometries, np.arange(len(drawing.geometries))
    if from_layer:
        # In a GIS, a multipart feature is several plants that were merged or dissolved.
        for _ in ("collections", "their multipart members"):
            shapes, owners = shapely.get_parts(shapes, return_index=True)
            rows = rows[owners]
    shapes = shapes.copy()
    rings = shapely.is_closed(shapes) & (shapely.get_num_points(shapes) >= 4)
    shapes[rings] = [shapely.Polygon(ring.coords) for ring in shapes[rings]]
    roles = drawing.roles[rows]
    marks = shapely.get_dimensions(shapes) < 2
    shapes[~marks] = valid_polygons(shapes[~marks])
    kept = np.ones(len(shapes), bool)

    def skip(reason: str, faulty: np.ndarray) -> np.ndarray:
        newly = kept & faulty
        skipped[reason] += int(newly.sum())
        kept[newly] = False
        return newly

    footprint = drawing.scene.footprint
    shapely.prepare([ground, footprint])
    skip("empty", shapely.is_empty(shapes))
    skip("outside the imagery", ~shapely.intersects(footprint, shapes))
    skip("outside the labelled areas", ~shapely.intersects(ground, shapes))
    cut = kept & ~marks & ~shapely.covers(footprint, shapes)
    shapes[cut] = valid_polygons(shapely.intersection(shapes[cut], footprint))
    unknown = skip("marked to be ignored", roles == Role.IGNORE) | skip(POINTS, marks)
    if not request.rectangles:
        unknown |= skip(BOXES, roles == Role.BOX)
    skip("smaller than a pixel", shapely.area(shapes) < 1)
    names = written_names(drawing, request.class_field)[rows]
    skip("drawn twice", _repeats(shapes, names, kept))
    return Objects(drawing.scene, ground, shapes[kept], names[kept], shapes[unknown])


def _repeats(shapes: np.ndarray, names: np.ndarray, among: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(among)
    first: dict[tuple[bytes, str], int] = {}
    for row, wkb in zip(
        rows.tolist(), shapely.to_wkb(shapely.normalize(shapes[rows])), strict=True
    ):
        first.setdefault((wkb, names[row].casefold()), row)
    return among & ~np.isin(np.arange(len(shapes)), list(first.values()))


def _with_sized_marks(objects: Objects) -> Objects:
    """A point or line marks an object of unknown extent, so leave room for a typical one."""
    marks = shapely.get_dimensions(objects.unknown) < 2
    if not marks.any():
        return objects
    if not len(objects.outlines):
        return replace(objects, unknown=np.array([objects.scene.footprint]))
    unknown = objects.unknown.copy()
    unknown[marks] = shapely.buffer(unknown[marks], np.median(diameters(objects.outlines)))
    return replace(objects, unknown=unknown)

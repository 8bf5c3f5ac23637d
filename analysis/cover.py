"""Count, cover and mean shape of the objects in each plot."""

from dataclasses import dataclass

import numpy as np
import shapely

from ..errors import InputError
from ..jobs.feedback import Feedback
from .fields import ALL, Fields
from .objects import Objects, neighbourhoods, within_extent
from .overlay import SLIVER, Indices, Zones, clip, overlapping_pairs, subdivide, subtract

MOST_ROWS = 3_000_000
_INTRICATE_BYTES = 100_000


@dataclass(frozen=True)
class PlotTotals:
    """Arrays have a row per plot, and a column per class with a last one for all classes."""

    class_names: list[str]
    surveyed: np.ndarray
    """Square metres, one per plot."""
    count: np.ndarray
    cover: np.ndarray
    means: dict[str, np.ndarray]
    has_scale: bool

    def fields(self) -> Fields:
        """Return a row for each plot and class, with nulls for unsurveyed plots."""
        plots, columns = self.count.shape
        surveyed = np.repeat(self.surveyed, columns)
        seen = np.where(surveyed > 0, 1, np.nan)
        metres = 1 if self.has_scale else np.nan
        count, cover = self.count.ravel(), self.cover.ravel()
        return {
            "class": np.tile(np.array([*self.class_names, ALL], object), plots),
            "count": np.ma.array(count.astype(np.int64), mask=np.isnan(seen)),
            "surveyed_m2": surveyed * metres,
            "cover_m2": cover * seen * metres,
            "cover_pct": np.minimum(100 * cover / (surveyed * seen), 100),
            "density_per_m2": count / (surveyed * seen) * metres,
        } | {
            name: mean.ravel() * (1 if name == "mean_shape_index" else metres)
            for name, mean in self.means.items()
        }


class _Parts:
    """Objects in simple pieces. An intricate one is cut up only once, as it spans many batches."""

    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._intricate: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def of(self, rows: Indices, near: np.ndarray) -> tuple[np.ndarray, Indices]:
        """Return pieces and their rows; of intricate objects, only those near the given bounds."""
        intricate = self._objects.encoded_sizes[rows] > _INTRICATE_BYTES
        parts, owner = subdivide(self._objects.polygons(rows[~intricate]))
        found = [(parts, rows[~intricate][owner])]
        for row in rows[intricate].tolist():
            if row not in self._intricate:
                parts = subdivide(self._objects.polygons(np.array([row])))[0]
                self._intricate[row] = parts, shapely.bounds(parts)
            parts, bounds = self._intricate[row]
            parts = parts[within_extent(bounds, near)]
            found.append((parts, np.full(len(parts), row)))
        return np.concatenate([one for one, _ in found]), np.concatenate([at for _, at in found])


def _add_cover(
    cover: np.ndarray, objects: Objects, zones: Zones, pieces: _Parts, rows: Indices, done: Indices
) -> None:
    """Add the ground under `rows` that the objects in `done` have not covered already."""
    old, new = (pieces.of(some, objects.bounds[rows]) for some in (done, rows))
    parts, row, start = np.r_[old[0], new[0]], np.r_[old[1], new[1]], len(old[0])
    later, earlier = overlapping_pairs(parts, start, row)
    alike = objects.classes[row[later]] == objects.classes[row[earlier]]

    def shares(pairs: np.ndarray) -> tuple[Indices, Indices, np.ndarray]:
        part, plot, area = zones.areas(subtract(parts, later[pairs], earlier[pairs])[start:])
        of = row[start + part]
        return plot, objects.classes[of], area * objects.area[of] / objects.map_area[of]

    plot, classes, area = shares(alike)
    np.add.at(cover, (plot, classes), area)
    if not alike.all():
        plot, _, area = shares(np.ones_like(alike))
    np.add.at(cover[:, -1], plot, area)


def plot_totals(
    objects: Objects, plots: np.ndarray, surveyed: shapely.Geometry, feedback: Feedback
) -> PlotTotals:
    """The means are given if the objects were read with their shapes."""
    shape = len(plots), len(objects.class_names) + 1
    if shape[0] * shape[1] > MOST_ROWS:
        raise InputError(
            f"{shape[0]:,} plots by {shape[1] - 1} classes make over {MOST_ROWS:,} rows. Use "
            "fewer or larger plots."
        )
    ground = clip(plots, surveyed)
    ground[shapely.area(ground) < SLIVER * shapely.area(plots)] = shapely.Polygon()
    zones, pieces = Zones(ground), _Parts(objects)
    measures = {
        "mean_area_m2": objects.area,
        "mean_perimeter_m": objects.perimeter,
        "mean_shape_index": objects.shape_index,
    }
    sums = {name: np.zeros(shape) for name, one in measures.items() if len(one) == len(objects)}
    count, whole, cover = np.zeros(shape), np.zeros(shape), np.zeros(shape)
    done = np.zeros(len(objects), bool)
    seen = 0
    for batch in neighbourhoods(objects.bounds):
        feedback.progress(seen / len(objects), "Measuring plots")
        seen += len(batch)
        rows = batch[zones.reach(objects.bounds[batch])]
        if not len(rows):
            continue
        point, plot = zones.locate(objects.centroids[rows])
        inside = rows[point]
        uncut = ~objects.truncated[inside]
        for column in (objects.classes[inside], np.full(len(inside), -1)):
            np.add.at(count, (plot, column), 1.0)
            np.add.at(whole, (plot, column), uncut.astype(float))
            for name, total in sums.items():
                np.add.at(total, (plot, column), measures[name][inside] * uncut)
        around = within_extent(objects.bounds, objects.bounds[rows])
        _add_cover(cover, objects, zones, pieces, rows, around[done[around]])
        done[rows] = True
    means = {name: total / np.where(whole > 0, whole, np.nan) for name, total in sums.items()}
    area = objects.ground.area(ground)
    return PlotTotals(objects.class_names, area, count, cover, means, objects.has_scale)


def survey_totals(objects: Objects, surveyed: shapely.Geometry, feedback: Feedback) -> PlotTotals:
    return plot_totals(objects, np.array([surveyed]), surveyed, feedback)

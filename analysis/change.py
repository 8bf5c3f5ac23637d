"""The `change` job."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

from ..engine.geopackage import atomic_geopackage
from ..engine.vectors import Layer, read_encoded, write_layer
from ..errors import InputError
from ..jobs.change import Change
from ..jobs.feedback import Feedback, Result
from . import fates as codes
from .fates import FATES, NONE, REASONS, Fates, assign_fates, shared_areas
from .fields import Fields, key
from .grids import metres_per_unit
from .layers import file_name, read_surveyed
from .links import Placed, find_overlaps, translated
from .objects import BATCH, Objects
from .overlay import Indices
from .page import Section
from .records import provenance
from .shift import Marks, Shift, find_shift
from .tables import Table, plain, shown, write_csv

# One large write is much faster than several, as GDAL then builds its index in bulk.
_BYTES_AT_ONCE = 700_000_000
_SURE_PIXELS, _SIZE_MARGIN, _SCORE_MARGIN = 16, 1.5, 0.3


def _differences(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    if ("model" in before) != ("model" in after):
        return ["only one of them records how it was made"]
    models = [record.get("model", {}) for record in (before, after)]
    found = []
    if models[0].get("sha256") != models[1].get("sha256"):
        found.append(f"two model files ({models[0].get('name')} and {models[1].get('name')})")
    first, second = before.get("settings", {}), after.get("settings", {})
    for name in sorted({*first, *second}):
        old, new = first.get(name) or 0, second.get(name) or 0
        # No two flights have quite the same pixel size.
        if not (math.isclose(old, new, rel_tol=0.1) if name == "resolution_m" else old == new):
            found.append(f"{name} {shown(old)} and {shown(new)}")
    return found


def _check_methods(request: Change, feedback: Feedback) -> list[str]:
    """Return what a reader of the results must be told about how the surveys were made."""
    before, after = (
        read_encoded(source, "objects", max_features=1).metadata
        for source in (request.before, request.after)
    )
    if "model" not in before and "model" not in after:
        feedback.warning("Neither layer records how it was made. Make sure that both were alike.")
    if not (found := _differences(before, after)):
        return []
    statement = f"The surveys were not made in the same way: {'; '.join(found)}."
    if not request.allow_different:
        raise InputError(
            f"{statement} That would look like change on the ground. Segment both alike, or set "
            "'Allow different models or settings' (--allow-different)."
        )
    feedback.warning(statement)
    return [statement]


def _near_limits(request: Change, surveys: list[Objects], one: Objects) -> tuple[np.ndarray, ...]:
    """Return which objects the stricter survey could have missed by score, and which by size."""
    settings = [survey.metadata.get("settings", {"threshold": 0.5}) for survey in surveys]

    def highest(*names: str) -> float:
        return max(each.get(name) or 0 for each in settings for name in names)

    sure_score, sure_area = request.sure_score, request.sure_area
    if sure_score is None:
        lowest = highest("threshold", "min_score")
        sure_score = lowest + _SCORE_MARGIN * (1 - lowest)
    if sure_area is None:
        pixels = max(_SURE_PIXELS, _SIZE_MARGIN * highest("min_pixels"))
        sure_area = max(_SIZE_MARGIN * highest("min_area"), pixels * highest("resolution_m") ** 2)
    largest = min(each.get("max_area") or math.inf for each in settings) / _SIZE_MARGIN
    return one.scores < sure_score, (one.area < sure_area) | (one.area > largest)


@dataclass(frozen=True)
class _Date:
    objects: Objects
    surveyed: shapely.Geometry
    weak: np.ndarray
    marginal: np.ndarray

    @property
    def sure(self) -> np.ndarray:
        return ~(self.weak | self.marginal)

    def marks(self, region: shapely.Geometry, scale: np.ndarray) -> Marks:
        shapely.prepare(region)
        rows = shapely.intersects_xy(region, *self.objects.centroids.T) & ~self.objects.truncated
        diameters = 2 * np.sqrt(self.objects.area[rows] / np.pi)
        return Marks(self.objects.centroids[rows] * scale, diameters)

    def seen_twice(self, rows: Indices, steps: np.ndarray, other: "_Date") -> np.ndarray:
        shapely.prepare([self.surveyed, other.surveyed])
        seen = shapely.intersects_xy(self.surveyed, *self.objects.centroids[rows].T)
        for start in range(0, len(rows), BATCH):
            some = slice(start, start + BATCH)
            there = translated(self.objects.polygons(rows[some]), steps[some])
            seen[some] &= shapely.covers(other.surveyed, there)
        return seen


def _doubt_unpaired(
    fates: Fates, first: _Date, last: _Date, shift: Shift, scale: np.ndarray
) -> None:
    for own, date, other, way in [(fates.before, first, last, 1), (fates.after, last, first, -1)]:
        alone = (own != NONE) & ~fates.paired
        rows = own[alone]
        steps = way * shift.at(date.objects.centroids[rows] * scale) / scale
        for doubtful, reason in [
            (~date.seen_twice(rows, steps, other), codes.SEEN_ONCE),
            (date.weak[rows], codes.WEAK),
            (date.marginal[rows], codes.MARGINAL),
        ]:
            flagged = alone.copy()
            flagged[alone] = doubtful
            fates.doubt(flagged, reason)


def _pick(values: np.ndarray, rows: Indices, absent: Any) -> np.ndarray:
    return np.append(values, absent)[rows]


def _classes(fates: Fates, before: Objects, after: Objects) -> tuple[list[str], np.ndarray]:
    """Return the classes of both dates and each row's, doubting pairs whose classes differ."""
    names = {key(name): name for name in (*before.class_names, *after.class_names)}
    earlier, later = (
        _pick(np.array([[*names].index(key(n)) for n in one.class_names])[one.classes], rows, NONE)
        for one, rows in [(before, fates.before), (after, fates.after)]
    )
    if (
        all(one.has_classes for one in (before, after))
        and max(len(one.class_names) for one in (before, after)) > 1
    ):
        fates.doubt(fates.paired & (earlier != later), codes.RECLASSED)
    return list(names.values()), np.where(later == NONE, earlier, later)


def _fields(fates: Fates, before: Objects, after: Objects, classes: np.ndarray) -> Fields:
    earlier, later = shared_areas(fates, before.area, after.area)
    cut = _pick(before.truncated, fates.before, False) | _pick(after.truncated, fates.after, False)
    change = np.where(cut | (fates.fate == codes.UNCERTAIN), np.nan, later - earlier)
    unknown = np.where(fates.fate == codes.UNCERTAIN, np.nan, 0)
    return {
        "fate": np.array(FATES, object)[fates.fate],
        "reason": np.array(REASONS, object)[fates.reason],
        "class": classes,
        "before_id": np.ma.masked_equal(_pick(before.ids, fates.before, NONE), NONE),
        "after_id": np.ma.masked_equal(_pick(after.ids, fates.after, NONE), NONE),
        "before_m2": np.where(fates.before == NONE, unknown, earlier),
        "after_m2": np.where(fates.after == NONE, unknown, later),
        "change_m2": change,
        "change_pct": 100 * change / np.where(earlier > 0, earlier, np.nan),
    }


def _outlines(fates: Fates, before: Placed, after: Objects) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield the later outline of each row, or the earlier where that one tells the rows apart."""
    earlier = (fates.after == NONE) | (fates.fate == codes.MERGED)
    size = max(one.encoded_sizes.sum() / max(len(one), 1) for one in (before.objects, after))
    step = math.ceil(_BYTES_AT_ONCE / max(size, 1))
    for start in range(0, max(len(earlier), 1), step):
        some = slice(start, start + step)
        outlines = np.empty(len(earlier[some]), object)
        for part in np.array_split(np.arange(len(outlines)), len(outlines) // BATCH + 1):
            old, new = part[earlier[some][part]], part[~earlier[some][part]]
            outlines[old] = shapely.to_wkb(before.polygons(fates.before[some][old]))
            outlines[new] = after.encoded(fates.after[some][new])
        yield some, outlines


def _counted(rows: np.ndarray, side: Indices) -> int:
    return int(np.count_nonzero(np.bincount(side[rows & (side != NONE)])))


def _table(fates: Fates, names: list[str], classes: np.ndarray, fields: Fields) -> Table:
    rows = [
        {
            "class": name,
            "fate": fate,
            "objects_before": _counted(at, fates.before),
            "objects_after": _counted(at, fates.after),
        }
        | {area: np.nansum(fields[area][at]) for area in ("before_m2", "after_m2")}
        | {"change_m2": math.nan if fate == "uncertain" else np.nansum(fields["change_m2"][at])}
        for number, name in enumerate(names)
        for code, fate in enumerate(FATES)
        if (at := (classes == number) & (fates.fate == code)).any()
    ]
    return Table("Fates", rows, "Change leaves out objects that are truncated on either date.")


def change(request: Change, feedback: Feedback) -> Result:
    caveats = _check_methods(request, feedback)
    after = Objects(request.after, feedback, request.class_field, request.layer_crs)
    after.require_scale("finding the shift")
    surveyed_after = read_surveyed(request.after, request.surveyed_after, after.crs)
    surveyed_before = read_surveyed(request.before, request.surveyed_before, after.crs)
    both = shapely.intersection(surveyed_before, surveyed_after)
    if not both.area:
        raise InputError("The two surveys share no ground. Check that each has the right CRS.")
    before = Objects(request.before, feedback, request.class_field, request.layer_crs, like=after)
    first, last = (
        _Date(objects, surveyed, *_near_limits(request, [before, after], objects))
        for objects, surveyed in [(before, surveyed_before), (after, surveyed_after)]
    )

    feedback.progress(0, "Finding the shift")
    scale = metres_per_unit(after.ground, both)
    marks = first.marks(surveyed_after, scale), last.marks(surveyed_before, scale)
    shift = find_shift(*marks, request.max_shift)
    placed = Placed(before, shift.at(before.centroids * scale) / scale)
    overlaps = find_overlaps(placed, Placed(after), scale, feedback)
    fates = assign_fates(overlaps, first.sure, last.sure)
    _doubt_unpaired(fates, first, last, shift, scale)
    names, classes = _classes(fates, before, after)
    fields = _fields(fates, before, after, np.array(names, object)[classes])

    east, north = shift.typical
    text = (
        f"{file_name(request.after)} lies {abs(east):.2f} m {'east' if east >= 0 else 'west'} and "
        f"{abs(north):.2f} m {'north' if north >= 0 else 'south'} of {file_name(request.before)}; "
        "this shift was removed before objects were matched."
    )
    table = _table(fates, names, classes, fields)
    section = Section("Change", [text, *caveats], [table] if table.rows else [])
    metadata = provenance(request, [after, before], section)
    with atomic_geopackage(request.output) as draft:
        for some, outlines in _outlines(fates, placed, after):
            feedback.progress(some.start / max(len(classes), 1), "Writing")
            part = {name: values[some] for name, values in fields.items()}
            layer = Layer(outlines, part, after.crs, metadata)
            write_layer(draft, "change", layer, append=some.start > 0)
            outlines[:] = None
        if request.table:
            write_csv(request.table, fields)
    counts = dict(zip(FATES, np.bincount(fates.fate, minlength=len(FATES)), strict=True))
    moved = {"shift_m": math.hypot(east, north), "shift_east_m": east, "shift_north_m": north}
    summary = "\n".join([text, *(one.as_text() for one in section.tables)])
    return Result(summary, plain(counts | moved | {"fates": table.rows}))

"""What was found in each quadrat, beside what the map shows there."""

from dataclasses import dataclass, field, replace

import numpy as np
import shapely

from ..errors import InputError
from ..jobs.feedback import Feedback
from ..jobs.quadrats import QuadratRequest
from .classes import pair_classes
from .cover import PlotTotals
from .fields import ALL, CLASS_FIELDS, ClassNames, Fields, find_field, key, text
from .overlay import Indices
from .quadrats import Quadrats, words
from .sheets import Sheet

_USUAL_WORDS = {
    "cover": {"cover", "coverage"},
    "count": {"count", "individuals"},
    "density": {"density"},
}
_UNIT_WORDS = {
    "percent": {"%", "pct", "percent", "percentage"},
    "fraction": {"fraction", "frac", "proportion"},
    "m2": {"m2", "sqm"},
}
_TOTALS = (ALL, "total")
MEASURES = ("cover", "count")


@dataclass(frozen=True)
class Observations:
    """Values have one entry per quadrat: square metres of cover or a count, NaN if not recorded."""

    rows: Indices
    """Each quadrat's first row in the sheet."""
    values: dict[tuple[str, str], np.ndarray]
    """By measure and class."""
    of_classes: list[str] | None
    """The map's classes that make up 'all'; None for every object."""
    own_fields: Fields = field(default_factory=dict)
    """The sheet's columns that say the same in all rows of a quadrat, such as its name."""

    def mapped(self, totals: PlotTotals, measure: str, name: str) -> np.ndarray:
        table = totals.cover if measure == "cover" else totals.count
        if name != ALL:
            return table[:, totals.class_names.index(name)]
        if self.of_classes is None:
            return table[:, -1]
        return table[:, [totals.class_names.index(one) for one in self.of_classes]].sum(axis=1)


def _columns(sheet: Sheet, chosen: str | None, measure: str, classes: list[str]) -> dict[str, str]:
    """Return the column of a measure under 'all', or several under the classes that they name."""
    if named := find_field(sheet.columns, chosen, [], sheet.source):
        return {ALL: named}
    found = [name for name in sheet.columns if _USUAL_WORDS[measure] & set(words(name))]
    fillers = _USUAL_WORDS[measure].union(*_UNIT_WORDS.values(), {"per"})
    subjects = {tuple(words(name)): name for name in classes} | {(n,): ALL for n in _TOTALS}
    columns: dict[str, str] = {}
    for name in found:
        subject = tuple(word for word in words(name) if word not in fillers)
        if not subject or subject in subjects:
            columns.setdefault(subjects.get(subject, ALL), name)
    if found and not columns:
        if len(found) == 1 and set(words(found[0])) - fillers <= {"field", "observed"}:
            return {ALL: found[0]}
        raise InputError(
            f"It is not clear which of {', '.join(found)} in {sheet.source} is the {measure} of "
            f"the mapped objects. Name it as the '{measure.capitalize()} field'."
        )
    return columns


def _cover_unit(request: QuadratRequest, sheet: Sheet, name: str) -> str:
    if request.cover_unit != "auto":
        return request.cover_unit
    hints = set(words(name)) | {"%" for cell in sheet.columns[name] if "%" in str(cell)}
    for unit, spellings in _UNIT_WORDS.items():
        if hints & spellings:
            return unit
    raise InputError(
        f"'{name}' in {sheet.source} does not say what its unit is. Give the 'Cover unit': "
        "percent, fraction or m2."
    )


def _amounts(
    request: QuadratRequest, sheet: Sheet, name: str, measure: str, area: np.ndarray
) -> np.ndarray:
    values = sheet.numbers(name)
    for row in np.flatnonzero(values < 0)[:1]:
        raise sheet.error(row, name, "is negative. Leave the cell empty if nothing was recorded")
    if measure != "cover":
        return values * (area if measure == "density" else 1)
    unit = _cover_unit(request, sheet, name)
    cover = values * {"percent": area / 100, "fraction": area, "m2": 1}[unit]
    for row in np.flatnonzero(cover > 1.02 * area)[:1]:
        raise sheet.error(
            row, name, f"as {unit} is more than the whole quadrat. Check the 'Cover unit'"
        )
    return cover


def _distinct(polygons: np.ndarray) -> tuple[Indices, Indices]:
    """Return each quadrat's first row, and each row's quadrat."""
    _, first, inverse = np.unique(shapely.to_wkb(polygons), return_index=True, return_inverse=True)
    return np.sort(first), np.argsort(np.argsort(first))[inverse]


def read_observations(
    request: QuadratRequest,
    quadrats: Quadrats,
    area: np.ndarray,
    classes: list[str] | None,
    feedback: Feedback,
) -> Observations:
    """`area` is each row's; `classes` are the map's, or None to take all objects as one."""
    sheet = quadrats.sheet
    first, quadrat = _distinct(quadrats.polygons)
    species = find_field(sheet.columns, request.species_field, CLASS_FIELDS, sheet.source)
    names = _row_classes(sheet, species, classes, feedback)
    seen: dict[tuple[int, str], int] = {}
    for row, place in enumerate(quadrat):
        earlier = seen.setdefault((place, key(sheet.columns[species][row]) if species else ""), row)
        if earlier != row:
            raise InputError(
                f"{sheet.source}: {sheet.places[earlier]} and {sheet.places[row]} record the same "
                "quadrat. Remove one or, if they are different species, give the 'Species field'."
            )
    headed = [] if species else classes or []
    counted = "density" if request.density_field else "count"
    if counted == "count" and not _columns(sheet, request.count_field, "count", headed):
        counted = "density"
    values: dict[tuple[str, str], np.ndarray] = {}
    for measure, recorded in zip(MEASURES, ("cover", counted), strict=True):
        chosen = getattr(request, f"{recorded}_field")
        for subject, column in _columns(sheet, chosen, recorded, headed).items():
            if sheet.is_blank(column).all():
                continue
            amounts = _amounts(request, sheet, column, recorded, area)
            if species is None:
                values[measure, subject] = amounts
                continue
            # A field sheet lists what is present, so a species without a row is absent.
            unrecorded = np.where(np.bincount(quadrat, ~np.isnan(amounts)) > 0, 0, np.nan)
            for name in sorted(set(names) - {""}):
                rows = names == name
                total = np.bincount(quadrat[rows], amounts[rows], len(first))
                values[measure, name] = total + unrecorded
    if not values:
        raise InputError(
            f"{sheet.source} records no cover or count. Fill them in, or name their columns as "
            "the 'Cover field' and the 'Count field'."
        )
    own = {
        name: column[first]
        for name, column in sheet.columns.items()
        if list(map(text, column[first][quadrat])) == list(map(text, column))
    }
    return replace(_with_totals(first, values, classes), own_fields=own)


def _row_classes(
    sheet: Sheet, species: str | None, classes: list[str] | None, feedback: Feedback
) -> np.ndarray:
    """Return each row's class as the map spells it; empty for a row that is not compared."""
    if species is None:
        return np.full(len(sheet.places), ALL, object)
    column = sheet.columns[species]
    totals = np.array([key(cell) in _TOTALS for cell in column], bool)
    named = ~totals & ~sheet.is_blank(species)
    names = np.where(totals | ~(named | totals).any(), ALL, "").astype(object)
    if classes is None:
        return names if totals.any() else np.full(len(names), ALL, object)
    recorded = ClassNames(sheet.source)
    codes = recorded.codes(column[named])
    paired = pair_classes(classes, recorded.names, sheet.source, feedback)
    if unmapped := [name for name in paired if name not in classes]:
        feedback.warning(f"Not on the map, so left out: {', '.join(unmapped)}.")
    names[named] = np.array([name if name in classes else "" for name in paired], object)[codes]
    return names


def _with_totals(
    rows: Indices, values: dict[tuple[str, str], np.ndarray], classes: list[str] | None
) -> Observations:
    named = sorted({name for _, name in values} - {ALL})
    has_total = any(name == ALL for _, name in values)
    for measure in MEASURES:
        parts = [values[measure, name] for name in named if (measure, name) in values]
        if parts and len(parts) == len(named) and not has_total:
            values[measure, ALL] = np.sum(parts, axis=0)
    every = has_total or set(named) == set(classes or [])
    order = sorted(values, key=lambda one: (one[1] == ALL, one[1], MEASURES.index(one[0])))
    return Observations(rows, {one: values[one] for one in order}, None if every else named)

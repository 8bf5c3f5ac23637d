"""Small tables of results, for the log, for a spreadsheet and for a report."""

import csv
import io
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..engine.outputs import atomic_file
from .fields import Fields

Row = dict[str, Any]

_CAPTIONS = {
    "surveyed_m2": "Surveyed (m²)",
    "cover_m2": "Cover (m²)",
    "cover_pct": "Cover (%)",
    "density_per_m2": "Density (per m²)",
    "mean_area_m2": "Mean area (m²)",
    "mean_perimeter_m": "Mean perimeter (m)",
    "area_m2": "Area (m²)",
    "perimeter_m": "Perimeter (m)",
    "before_m2": "Before (m²)",
    "after_m2": "After (m²)",
    "change_m2": "Change (m²)",
    "up_to_m2": "Up to (m²)",
    "shape_index": "Shape index",
    "count": "Count",
    "precision": "Precision",
    "recall": "Recall",
    "area_f1": "F1",
    "f1": "F1",
    "f1_low": "F1 low",
    "f1_high": "F1 high",
    "iou": "IoU",
    "miou": "mIoU",
    "mpa": "mPA",
    "mean_tile_iou": "Mean tile IoU",
    "map50": "mAP50",
    "map50_95": "mAP50-95",
    "box_map50": "Box mAP50",
    "box_map50_95": "Box mAP50-95",
    "r2_pearson": "R² (Pearson)",
    "r2_one_to_one": "R² (1:1 line)",
    "rmse": "RMSE",
    "p_value": "p",
}


def caption(name: str) -> str:
    return _CAPTIONS.get(name) or name[:1].upper() + name[1:].replace("_", " ")


def plain(value: Any) -> Any:
    """Return a value in JSON's types, with None for what is undefined."""
    if isinstance(value, Mapping):
        return {name: plain(one) for name, one in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [plain(one) for one in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value if value is None or isinstance(value, int | float) else str(value)


def shown(value: Any, column: str = "") -> str:
    """Return a value as a reader wants it: three significant figures, or all of a whole number."""
    value = plain(value)
    if value is None:
        return "–"
    if column in ("measure", "metric") and value in _CAPTIONS:
        return _CAPTIONS[value]
    if isinstance(value, float) and value:
        if abs(value) < 1e-9 and column != "p_value":
            return "0"
        if abs(value) < 1e-4:
            return f"{value:.1e}"
        if abs(value) < 100:
            return f"{value:#.3g}".removesuffix(".")
    if isinstance(value, str):
        return value
    # Four digits may be a year.
    return f"{value:,.0f}" if abs(value) >= 10_000 else f"{value:.0f}"


def rows_of(fields: Fields) -> list[Row]:
    return [
        dict(zip(fields, row, strict=True)) for row in zip(*plain(fields).values(), strict=True)
    ]


def fields_of(rows: list[Row]) -> Fields:
    def column(values: list[Any]) -> np.ndarray:
        if any(isinstance(value, str) for value in values):
            return np.array(values, object)
        return np.array([np.nan if value is None else value for value in values])

    return {name: column([row[name] for row in rows]) for name in rows[0]}


@dataclass(frozen=True)
class Table:
    title: str
    rows: list[Row]
    note: str = ""

    @property
    def file_name(self) -> str:
        return "_".join(re.findall("[a-z0-9]+", self.title.lower())) + ".csv"

    def only(self, *names: str) -> "Table":
        rows = [{name: row[name] for name in names if name in row} for row in self.rows]
        return Table(self.title, rows, self.note)

    def as_text(self) -> str:
        names = list(self.rows[0])
        columns = []
        for name in names:
            cells = [caption(name), *(shown(row[name], name) for row in self.rows)]
            pad = str.ljust if isinstance(self.rows[0][name], str) else str.rjust
            width = max(map(len, cells))
            columns.append([pad(cell, width) for cell in cells])
        return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))

    def as_csv(self) -> str:
        buffer = io.StringIO()
        _write_rows(buffer, self.rows[0], (plain(list(row.values())) for row in self.rows))
        return buffer.getvalue()


def _cell(value: Any) -> Any:
    # A spreadsheet would run such text as a formula; the apostrophe keeps it text.
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return "'" + value
    return value


def _write_rows(file: Any, names: Iterable[str], rows: Iterable[Iterable[Any]]) -> None:
    # The mark makes Excel read accents and Chinese characters rightly.
    file.write("\ufeff")
    writer = csv.writer(file)
    writer.writerow(map(_cell, names))
    writer.writerows(map(_cell, row) for row in rows)


def write_csv(path: Path, fields: Fields) -> None:
    length = len(next(iter(fields.values())))
    batches = (
        zip(*(plain(values[start : start + 10_000]) for values in fields.values()), strict=True)
        for start in range(0, length, 10_000)
    )
    with atomic_file(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        _write_rows(file, fields, (row for batch in batches for row in batch))

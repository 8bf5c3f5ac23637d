"""Tables as people keep them: with titles above, totals below, and numbers in any locale."""

import csv
import io
import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyogrio
import pyogrio.raw

from ..engine.vectors import GDAL_ERRORS
from ..errors import InputError
from ..jobs.parameters import split_layer
from .fields import key, text

MOST_BYTES = 50 << 20
TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "–", "—", "."}
_TITLE_ROWS = 50
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+") for mark in ".,"}
_OTHER = {".": ",", ",": "."}

Rows = list[tuple[int, list[str]]]


def _bare(cell: str) -> str:
    return re.sub(r"[\s'’%°]", "", key(cell)).replace("−", "-")


def _decimal_mark(bare: str) -> str | None:
    """Return the decimal mark that a number proves to be in use. "1,234" proves none."""
    marks = re.findall("[.,]", bare)
    if not marks or not re.fullmatch(r"[-+]?[\d.,]*\d", bare):
        return None
    if _GROUPED[marks[-1]].fullmatch(bare):
        return _OTHER[marks[-1]] if len(marks) > 1 else None
    return marks[-1] if marks.count(marks[-1]) == 1 else None


@dataclass(frozen=True)
class Sheet:
    source: str
    columns: dict[str, np.ndarray]
    places: list[str]
    """Where each row is, for messages: "line 7" or "feature 7"."""

    @cached_property
    def _marks(self) -> set[str]:
        return _marks_in(cell for column in self.columns.values() for cell in column)

    def error(self, row: int, name: str, problem: str) -> InputError:
        value = text(self.columns[name][row])
        return InputError(f"{self.source}, {self.places[row]}: '{value}' in '{name}' {problem}.")

    def select(self, rows: np.ndarray) -> "Sheet":
        columns = {name: values[rows] for name, values in self.columns.items()}
        return Sheet(self.source, columns, [self.places[row] for row in rows])

    def is_blank(self, name: str) -> np.ndarray:
        return np.array([key(cell) in _MISSING for cell in self.columns[name]], bool)

    def numbers(self, name: str) -> np.ndarray:
        """Return a column as floats, with NaN where nothing was recorded."""
        column = self.columns[name]
        if column.dtype.kind in "biuf":
            return np.ma.filled(column.astype(float), np.nan)
        marks = _marks_in(column) or self._marks
        values = np.full(len(column), np.nan)
        for row in np.flatnonzero(~self.is_blank(name)).tolist():
            values[row] = self._number(row, name, marks)
        return values

    def _number(self, row: int, name: str, marks: set[str]) -> float:
        bare = _bare(str(self.columns[name][row]))
        mark = _decimal_mark(bare) or (next(iter(marks)) if len(marks) == 1 else None)
        if mark is None and any(
            _GROUPED[one].fullmatch(bare) for one in ("," if not marks else ".,")
        ):
            raise self.error(
                row,
                name,
                "may have decimals or thousands. Write it without a thousands mark, "
                "and with a point for decimals",
            )
        whole, point, decimals = bare.partition(mark or ".")
        if _GROUPED[_OTHER[mark or "."]].fullmatch(whole):
            whole = whole.replace(_OTHER[mark or "."], "")
        number = whole + ("." if point else "") + decimals
        if not _NUMBER.fullmatch(number) or not math.isfinite(float(number)):
            raise self.error(row, name, "is not a number. Correct it, or leave the cell empty")
        return float(number)


def _marks_in(cells: Iterable[object]) -> set[str]:
    found = (_decimal_mark(_bare(cell)) for cell in cells if isinstance(cell, str))
    return {mark for mark in found if mark}


def _text_rows(path: Path, encoding: str) -> Iterable[Rows]:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"{path} is over {MOST_BYTES >> 20} MB, too large for quadrats.")
        content = path.read_text(encoding).removeprefix("\ufeff")
        for delimiter in ",;\t|":
            reader = csv.reader(io.StringIO(content), delimiter=delimiter, skipinitialspace=True)
            yield [(reader.line_num, row) for row in reader]
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{path} is not {encoding} text. Save it as 'CSV UTF-8', or give its encoding."
        ) from error
    except (OSError, csv.Error) as error:
        raise InputError(f"Could not read {path}: {error}") from error


def _table_rows(source: str) -> Iterable[Rows]:
    path, name = split_layer(source)
    try:
        for layer in [name] if name else pyogrio.list_layers(path)[:, 0]:
            info, _, _, columns = pyogrio.raw.read(path, layer=layer, read_geometry=False)
            # A workbook with a title has its header among the rows.
            rows = [info["fields"], *zip(*columns, strict=True)]
            yield [(at, [_cell(value) for value in row]) for at, row in enumerate(rows, 1)]
    except GDAL_ERRORS as error:
        raise InputError(f"Could not read {source}: {error}") from error


def _cell(value: object) -> str:
    # With an exponent, a stored number can never be taken for one with a thousands mark.
    written = text(value)
    return (
        f"{written}e0" if isinstance(value, float) and _GROUPED["."].fullmatch(written) else written
    )


def read_sheet(
    source: str, encoding: str, is_header: Callable[[Sequence[str]], bool]
) -> Sheet | None:
    """Read a text file, workbook or plain table from the first row that is a header, if any."""
    path = Path(split_layer(source)[0])
    is_text = path.suffix.lower() in TEXT_SUFFIXES
    for rows in _text_rows(path, encoding) if is_text else _table_rows(source):
        for at, (_, cells) in enumerate(rows[:_TITLE_ROWS]):
            if is_header(header := [text(cell) for cell in cells]):
                return _sheet(source, header, rows[at + 1 :])
    return None


def _sheet(source: str, header: list[str], rows: Rows) -> Sheet:
    names = [key(name) for name in header if name]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise InputError(f"{source} has two columns named '{twice}'. Rename one.")
    places, table = [], []
    for line, written in rows:
        cells = [cell.strip() for cell in written]
        if not any(cells) or cells[0].startswith("# ") or cells[: len(header)] == header:
            continue
        if any(cells[len(header) :]):
            raise InputError(
                f"{source}, line {line}: there are more cells than columns. Put quotes around "
                "values that hold a comma, or save the file again from the spreadsheet."
            )
        places.append(f"line {line}")
        table.append((cells + [""] * len(header))[: len(header)])
    columns = np.array(table, object).reshape(-1, len(header)).T
    return Sheet(source, {n: c for n, c in zip(header, columns, strict=True) if n}, places)

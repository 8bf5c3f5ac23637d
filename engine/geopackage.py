"""Putting layers into a GeoPackage, which may hold the user's own and be open in QGIS."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pyogrio

from ..errors import OutputError
from .outputs import draft_of, unwritable
from .vectors import GDAL_ERRORS, copy_layer


@contextmanager
def atomic_geopackage(path: Path) -> Iterator[Path]:
    """Yield a path to write layers to. If the block succeeds, they all join `path` at once."""
    with draft_of(path) as draft:
        if has_content(path):
            _check(path)
        yield draft
        if not has_content(path):
            os.replace(draft, path)
            return
        try:
            _merge(draft, path)
        except GDAL_ERRORS as error:
            raise unwritable(path, error) from error


def has_content(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0


def _check(path: Path) -> None:
    with closing(sqlite3.connect(path)) as database:
        try:
            _tables(database)
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorname not in ("SQLITE_NOTADB", "SQLITE_CORRUPT", "SQLITE_ERROR"):
                raise
            raise OutputError(
                f"{path} exists, but is damaged or is no GeoPackage. Move it away, or choose "
                "another name."
            ) from error


def _tables(database: sqlite3.Connection) -> list[str]:
    rows = database.execute("select table_name from gpkg_contents order by rowid")
    return [name for (name,) in rows]


def _merge(draft: Path, path: Path) -> None:
    """Add the layers to a copy of the file as it is now, so that edits during the run survive."""
    merged = draft.with_stem("merged")
    with closing(sqlite3.connect(path)) as target:
        copied_version = None
        while copied_version != (version := target.execute("pragma data_version").fetchall()):
            copied_version, order = version, _tables(target)
            merged.unlink(missing_ok=True)
            with closing(sqlite3.connect(merged)) as copy:
                _copy_database(target, copy)
            for name, _ in pyogrio.list_layers(draft):
                copy_layer(draft, name, merged)
            _restore_order(merged, order)
        # One transaction, where a rename would strand the journal of a QGIS that has it open.
        with closing(sqlite3.connect(merged)) as copy, _write_ahead(target):
            _copy_database(copy, target)


def _restore_order(path: Path, order: list[str]) -> None:
    """A replaced layer keeps its place, since a bare file name stands for the first layer."""
    with closing(sqlite3.connect(path)) as database, database:
        places = {name.lower(): place for place, name in enumerate(order)}
        names = sorted(_tables(database), key=lambda name: places.get(name.lower(), len(order)))
        database.execute("update gpkg_contents set rowid = -rowid")
        database.executemany(
            "update gpkg_contents set rowid = ? where table_name = ?", enumerate(names, 1)
        )


@contextmanager
def _write_ahead(database: sqlite3.Connection) -> Iterator[None]:
    """GDAL cannot read a file whose writer was killed, unless it used a write-ahead log."""
    if database.execute("pragma journal_mode").fetchall() == [("wal",)]:
        yield
        return
    # By way of this mode, the switch itself leaves no journal either.
    database.execute("pragma journal_mode = memory").fetchall()
    if database.execute("pragma journal_mode = wal").fetchall() != [("wal",)]:
        database.execute("pragma journal_mode = delete").fetchall()
    try:
        yield
    finally:
        # A program that has opened the file meanwhile keeps the log, which does no harm.
        with suppress(sqlite3.OperationalError):
            database.execute("pragma journal_mode = memory").fetchall()


def _copy_database(source: sqlite3.Connection, target: sqlite3.Connection) -> None:
    def refuse_to_wait(status: int, *_: int) -> None:
        if status in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            raise sqlite3.OperationalError("another program has locked it")

    source.backup(target, progress=refuse_to_wait)

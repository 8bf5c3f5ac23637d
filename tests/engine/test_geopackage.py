"""New layers in a GeoPackage that holds other work."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pyogrio
import pyproj
import pytest
import shapely

from tussock.engine import geopackage
from tussock.engine.geopackage import atomic_geopackage
from tussock.engine.vectors import Layer, read_layer, write_layer
from tussock.errors import OutputError

FEET = pyproj.CRS("+proj=utm +zone=47 +datum=WGS84 +units=us-ft")


def squares(count, crs=FEET):
    fields = {
        "fid": 5 * np.arange(1, count + 1),
        "count": np.ma.masked_equal(np.arange(count), 0),
        "class": np.full(count, "O'Néil", object),
        "cut": np.arange(count) > 0,
        "area": np.full(count, np.nan),
    }
    return Layer(shapely.box(np.arange(count), 0, 99, 1), fields, crs, {"version": count})


def counts(path):
    names = pyogrio.list_layers(path)[:, 0]
    return [(name, pyogrio.read_info(path, layer=name)["features"]) for name in names]


@pytest.fixture
def path(tmp_path):
    for name in ("objects", "review"):
        write_layer(tmp_path / "site.gpkg", name, squares(1))
    return tmp_path / "site.gpkg"


@pytest.mark.parametrize("shape", ["MultiPolygon", "Polygon", ""])
@pytest.mark.parametrize("layer", [squares(3), squares(0), squares(2, None)])
def test_a_layer_is_the_same_in_an_old_file_as_in_a_new_one(path, layer, shape):
    def written(path):
        with atomic_geopackage(path) as draft:
            write_layer(draft, "objects", layer, shape)
        info = pyogrio.read_info(path, layer="objects")
        with closing(sqlite3.connect(path)) as database:
            rows = database.execute("select * from objects").fetchall()
        return [str(info[key]) for key in ("crs", "fields", "dtypes", "layer_metadata")], rows

    assert written(path) == written(path.with_stem("new"))


def test_a_replaced_layer_keeps_its_place(path):
    with atomic_geopackage(path) as draft:
        write_layer(draft, "surveyed", squares(3))
        write_layer(draft, "objects", squares(2))
    assert counts(path) == [("objects", 2), ("review", 1), ("surveyed", 3)]
    assert list(path.parent.iterdir()) == [path]


def test_edits_made_during_the_run_and_the_merge_survive(path, monkeypatch):
    restore, edits = geopackage._restore_order, ["late"]

    def edit_then_restore(*given):
        if edits:
            write_layer(path, edits.pop(), squares(5))
        restore(*given)

    monkeypatch.setattr(geopackage, "_restore_order", edit_then_restore)
    with atomic_geopackage(path) as draft:
        write_layer(draft, "objects", squares(2))
        write_layer(path, "review", squares(3))
    assert counts(path) == [("objects", 2), ("review", 3), ("late", 5)]


def test_a_file_of_another_kind_is_refused_and_kept(tmp_path):
    text, database = tmp_path / "text.gpkg", tmp_path / "database.gpkg"
    text.write_text("field notes " * 20)
    with closing(sqlite3.connect(database)) as notes:
        notes.execute("create table notes (line)")
    for path in (text, database):
        before = path.read_bytes()
        with pytest.raises(OutputError, match="no GeoPackage"), atomic_geopackage(path):
            pass
        assert path.read_bytes() == before


KILLED_WHILE_WRITING = """
import os, sqlite3, sys
from tussock.engine.geopackage import _write_ahead
database = sqlite3.connect(sys.argv[1])
with _write_ahead(database):
    database.execute("delete from objects")
    database.execute("create table filler as select zeroblob(9000000)")
    os._exit(9)
"""


def test_the_earlier_layers_open_after_a_kill_while_writing(path):
    assert subprocess.run([sys.executable, "-c", KILLED_WHILE_WRITING, path]).returncode == 9
    assert len(read_layer(str(path), "objects")) == 1

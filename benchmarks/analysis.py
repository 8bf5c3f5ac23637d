"""Measure the analyses: time and memory on many objects, and how often intervals hold."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyproj
import shapely

from tussock.analysis.correction import corrected_total
from tussock.engine.vectors import Layer, write_layer

CRS, ORIGIN = pyproj.CRS(32647), np.array([490_000, 4_319_000])
SPACING, CORNERS, SHIFT = 2.4, 40, np.array([0.4, -0.3])
RECORD = {"model": {"sha256": "0"}, "settings": {"threshold": 0.5, "resolution_m": 0.03}}


def shrubs(centres: np.ndarray, radii: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    turn = np.linspace(0, 2 * np.pi, CORNERS, endpoint=False)
    lobes = 1 + 0.12 * np.cos(3 * turn + rng.uniform(0, 7, (len(radii), 1)))
    reach = (radii[:, None] * lobes)[..., None]
    return shapely.polygons(centres[:, None] + reach * np.c_[np.cos(turn), np.sin(turn)])


def write_surveys(folder: Path, count: int) -> int:
    """Write two dates, between which a twentieth die and the rest grow. Return the deaths."""
    rng, side = np.random.default_rng(0), round(count**0.5)
    cells = np.mgrid[:side, :side].reshape(2, -1).T
    centres = ORIGIN + (cells + rng.uniform(0.4, 0.6, cells.shape)) * SPACING
    radii = np.exp(rng.uniform(np.log(0.15), np.log(0.7), len(cells)))
    alive = rng.random(len(cells)) > 0.05
    moved = centres + SHIFT + rng.normal(0, 0.02, centres.shape)
    grown = radii * rng.uniform(0.95, 1.2, len(cells))
    ground = shapely.box(*(ORIGIN - 1), *(ORIGIN + side * SPACING + 1))
    for name, at, size in [("before", centres, radii), ("after", moved[alive], grown[alive])]:
        path = folder / f"{name}.gpkg"
        for start in range(0, len(size), 100_000):
            polygons = shrubs(at[start : start + 100_000], size[start : start + 100_000], rng)
            fields = {
                "object_id": start + np.arange(len(polygons)),
                "class": np.full(len(polygons), "shrub", object),
                "score": np.full(len(polygons), 0.9),
                "truncated": np.zeros(len(polygons), bool),
            }
            write_layer(path, "objects", Layer(polygons, fields, CRS, RECORD), "Polygon", start > 0)
        write_layer(path, "surveyed", Layer(np.array([ground]), {}, CRS))
    return int((~alive).sum())


def timed(*arguments: str | Path) -> tuple[str, dict]:
    started = time.monotonic()
    command = [sys.executable, "-m", "tussock", *map(str, arguments), "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        output = process.stdout.read() if process.stdout else b""
        usage = os.wait4(process.pid, 0)[2]
    wall, cpu = time.monotonic() - started, usage.ru_utime + usage.ru_stime
    peak = usage.ru_maxrss / (1 << (20 if sys.platform == "darwin" else 10))
    return f"{wall:5.1f} s wall {cpu:5.1f} s CPU {peak:5.0f} MB", json.loads(output)


def speed(counts: list[int]) -> None:
    for count in counts:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            # In a process of its own, as a child's peak memory starts from its parent's.
            with ProcessPoolExecutor(1) as pool:
                deaths = pool.submit(write_surveys, folder, count).result()
            before, after = folder / "before.gpkg", folder / "after.gpkg"
            cost, values = timed("plots", before, "--grid", "10", "-o", folder / "plots.gpkg")
            print(f"plots  {count:>9,} objects {cost}  counted {values['count']:,}")
            cost, values = timed("change", before, after, "-o", folder / "change.gpkg")
            found = f"lost {values['lost']:,} of {deaths:,}, new {values['new']}"
            print(f"change {count:>9,} objects {cost}  {found}")


def survey_cells(rng: np.random.Generator, recall: float, clumping: float) -> tuple:
    """Return each cell's area, and its true and mapped cover and count.

    The model misses small plants more often, is better in some cells than in others, draws
    outlines 15% too small, and adds false alarms.
    """
    cells = 2000
    area = np.where(rng.random(cells) < 0.1, rng.uniform(1, 25, cells), 25)
    count = rng.poisson(rng.gamma(1 / clumping, 0.2 * clumping, cells) * area)
    cell = np.repeat(np.arange(cells), count)
    size = rng.normal(0, 0.7, len(cell))
    odds = np.log(recall / (1 - recall)) + size + rng.normal(0, 0.5, cells)[cell]
    found = rng.random(len(cell)) < 1 / (1 + np.exp(-odds))
    plant, false = 0.3 * np.exp(size), rng.poisson(0.2 * (1 - recall) / 3 * area)
    drawn = found * plant * rng.normal(0.85, 0.1, len(cell))
    cover = np.bincount(cell, plant, cells), np.bincount(cell, drawn, cells) + 0.15 * false
    return area, cover, (count, np.bincount(cell, found, cells) + false)


def coverage(surveys: int) -> None:
    print(
        "quadrats recall plants   | 95% intervals that hold: cover count | half-width: cover count"
    )
    for quadrats in (30, 60, 150):
        for recall, plants, clumping in [
            (0.7, "even", 0.05),
            (0.7, "clumped", 1),
            (0.9, "clumped", 1),
        ]:
            rng = np.random.default_rng(0)
            held, width = np.zeros(2), np.zeros(2)
            for _ in range(surveys):
                area, cover, count = survey_cells(rng, recall, clumping)
                units = cover[1].sum() / count[1].sum(), 1
                for at, (true, mapped) in enumerate((cover, count)):
                    sample = (one[:quadrats] for one in (true, mapped, area))
                    _, low, high = corrected_total(*sample, mapped.sum(), area.sum(), units[at])
                    held[at] += (low <= true.sum() <= high) / surveys
                    width[at] += (high - low) / 2 / true.sum() / surveys
            shares = "  ".join(f"{share:6.1%}" for share in (*held, *width))
            print(f"{quadrats:8} {recall:6} {plants:8} | {shares}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["speed", "intervals"])
    parser.add_argument("--objects", type=int, nargs="+", default=[250_000, 1_000_000])
    parser.add_argument("--surveys", type=int, default=1000)
    arguments = parser.parse_args()
    if arguments.what == "speed":
        speed(arguments.objects)
    else:
        coverage(arguments.surveys)

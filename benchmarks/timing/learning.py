"""Training and outlining, on generated scenes with few and with many plants."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import shapely

from tussock.engine.vectors import read_layer, write_layer
from tussock.training.scenes import write_practice_scene

from .bench import Bench
from .process import log, run
from .tables import table

_SIDES = 900, 2900
_MINUTES = 0.25


def _scene(bench: Bench, side: int) -> tuple[Path, str]:
    """Return the raster and its outlines."""
    folder = bench.work / f"scene-{side}"
    if not (folder / "truth.gpkg").exists():
        write_practice_scene(folder, seed=1, side=side)
    return folder / "ortho.tif", f"{folder / 'truth.gpkg'}|layername=plants"


def training(bench: Bench) -> Iterator[str]:
    rows = []
    for network in bench.options.networks:
        for side in _SIDES:
            raster, labels = _scene(bench, side)
            given = ["--images", raster, "--labels", labels, "--areas", "all", "--network", network]
            output = ["--output", bench.scratch / "model.onnx", "--overwrite", "--json"]
            usage = run(["tussock", "train", *given, "--minutes", str(_MINUTES), *output])
            figures = json.loads(usage.output)
            rows.append(
                [
                    f"`{network}`",
                    f"{figures['training_objects'] + figures['validation_objects']:,}",
                    f"{figures['steps'] / figures['seconds']:.1f}",
                    f"{usage.seconds - figures['seconds']:.0f}",
                    f"{usage.peak_bytes / 1e6:,.0f}",
                ]
            )
            log(" ".join(rows[-1]))
    yield "## Training"
    yield table(["Network", "Labels", "Steps/s", "Seconds before and after", "Peak MB"], rows)


def outline(bench: Bench) -> Iterator[str]:
    rows, prompts = [], bench.scratch / "prompts.gpkg"
    for side in _SIDES:
        raster, labels = _scene(bench, side)
        truth = read_layer(labels)
        for kind, shape in [("Clicks", shapely.point_on_surface), ("Boxes", shapely.envelope)]:
            marks = replace(truth, geometries=shape(truth.geometries))
            write_layer(prompts, "prompts", marks, "Unknown")
            output = ["--output", bench.scratch / "outlines.gpkg", "--overwrite"]
            usage = run(["tussock", "outline", raster, "--prompts", prompts, *output])
            costs = f"{usage.seconds:.0f}", f"{usage.peak_bytes / 1e6:,.0f}"
            rows.append([kind, f"{len(truth):,}", *costs])
            log(" ".join(rows[-1]))
    yield "## Outlining with SAM"
    yield table(["Prompts", "Count", "Seconds", "Peak MB"], rows)

"""The cases that need no trained model. Each yields paragraphs of Markdown."""

import json
import os
import time
from collections.abc import Iterator
from functools import partial
from unittest.mock import patch

import psutil
import pyogrio

from tussock.models.load import load_model

from .bench import Bench
from .process import run
from .programs import Timing
from .stages import stage_seconds
from .tables import comparison, table

_QGIS_MPX = 4


def probe(bench: Bench) -> Iterator[str]:
    options, tussock = bench.options, bench.tussock()
    raster, model = options.raster or bench.discs(bench.mpx), options.model or bench.probe_model
    peer_raster = options.raster or bench.discs(bench.peer_mpx(bench.mpx))
    timings = bench.in_turn([partial(tussock, raster, model), *bench.peers(peer_raster, model)])
    yield f"## {model.name} on {raster.name if options.raster else 'a mosaic of discs'}"
    yield comparison(timings)

    mpx, whole = timings[0].mpx, timings[0].usage.cpu_seconds
    tiny = bench.tiny_raster(load_model(str(model)).card.resolution_m)
    # What a stage pays only once belongs to the start-up.
    stage_seconds(tiny, model, bench.scratch / "stages.gpkg")
    stages = stage_seconds(raster, model, bench.scratch / "stages.gpkg")
    rows = [(name, seconds, f"{mpx / seconds:,.4g}") for name, seconds in stages.items()]
    rows.append(("Start-up", tussock(tiny, model).usage.cpu_seconds, ""))
    rows.append(("Not accounted for", whole - sum(row[1] for row in rows), ""))
    yield table(
        ["Stage alone", "CPU seconds", "Ceiling, Mpx/s per core", "Share of the whole command"],
        [[name, f"{cpu:.2f}", ceiling, f"{cpu / whole:.0%}"] for name, cpu, ceiling in rows],
    )


def memory(bench: Bench) -> Iterator[str]:
    tussock, rasters = bench.tussock(), [bench.discs(bench.mpx), bench.discs(10 * bench.mpx)]
    small, large = bench.in_turn([partial(tussock, one, bench.probe_model) for one in rasters])
    yield "## Memory"
    yield comparison([small, large])
    growth = large.usage.peak_bytes / small.usage.peak_bytes
    yield f"Ten times the pixels take {growth:.2f}x the memory."


def strips(bench: Bench) -> Iterator[str]:
    entries = [
        partial(bench.tussock(label), bench.discs(bench.mpx, strips=in_strips), bench.probe_model)
        for label, in_strips in [("Tiles", False), ("Strips of one row", True)]
    ]
    yield "## Tiles and strips"
    yield comparison(bench.in_turn(entries))


def qgis(bench: Bench) -> Iterator[str]:
    output, point = bench.scratch / "qgis.gpkg", bench.scratch / "point.geojson"
    point.write_text(json.dumps({"type": "Point", "coordinates": [0, 0]}))

    def process(name: str, algorithm: str, *settings: str) -> Timing:
        output.unlink(missing_ok=True)
        usage = run(["qgis_process", "run", algorithm, "--", *settings, f"OUTPUT={output}"])
        return Timing(name, _QGIS_MPX, usage, pyogrio.read_info(output, layer=0)["features"])

    entries = [partial(process, "native:buffer, one point", "native:buffer", f"INPUT={point}")]
    for model in (str(bench.probe_model), "tree-crowns"):
        card = load_model(model).card
        settings = f"INPUT={bench.discs(_QGIS_MPX, card.resolution_m)}", f"MODEL={model}"
        name = f"tussock:segment, {card.name}"
        entries.append(partial(process, name, "tussock:segment", *settings))
    for warm_up in entries[:2]:
        warm_up()
    timings = bench.in_turn(entries)
    yield "## Through qgis_process"
    yield table(
        ["Run", "Seconds", "CPU seconds", "Times native:buffer", "Peak MB", "Objects"],
        [
            [
                one.name,
                f"{one.usage.seconds:.2f}",
                f"{one.usage.cpu_seconds:.2f}",
                f"{one.usage.seconds / timings[0].usage.seconds:.2f}x",
                f"{one.usage.peak_bytes / 1e6:,.0f}",
                f"{one.objects:,}",
            ]
            for one in timings
        ],
    )
    yield (
        "Each raster is 2,000 px wide at its model's resolution. The target is under "
        f"{2 * timings[0].usage.seconds + 2:.2f} s: twice native:buffer, plus 2 s."
    )


def cluster(bench: Bench) -> Iterator[str]:
    import distributed

    raster, model = bench.discs(bench.mpx), bench.probe_model
    alone = bench.tussock("One process")(raster, model)
    with (
        # Dask sets limits on threads and memory here, which would slow the later cases.
        patch.dict(os.environ),
        distributed.LocalCluster(
            n_workers=bench.options.workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
        ) as local,
    ):
        processes = [psutil.Process(worker.pid) for worker in local.workers.values()]

        def cluster_seconds() -> tuple[float, float]:
            """The scheduler lives in this process."""
            return sum(sum(one.cpu_times()[:2]) for one in processes), time.process_time()

        label = f"Client of {len(processes)} workers"
        client = bench.tussock(label, "--scheduler", local.scheduler_address)
        start_up = client(bench.tiny_raster(), model).usage.cpu_seconds
        before = cluster_seconds()
        shared = client(raster, model)
        workers, scheduler = (
            now - then for now, then in zip(cluster_seconds(), before, strict=True)
        )
    serial = shared.usage.cpu_seconds - start_up
    parts = {
        "Workers": workers,
        "Client: receiving, joining, measuring and writing": serial,
        "Client: start-up": start_up,
        "Scheduler, with this benchmark's sampling": scheduler,
    }
    yield "## On a cluster"
    yield comparison([alone, shared])
    yield table(["Part", "CPU seconds"], [[name, f"{cpu:.2f}"] for name, cpu in parts.items()])
    if serial > 0.25 * start_up:
        yield (
            f"The serial share is {serial / (serial + workers):.0%}. One client core handles "
            f"{shared.mpx / serial:.0f} Mpx/s or {shared.objects / serial:,.0f} objects/s, which "
            f"keeps {workers / serial:.1f} worker cores busy with the probe model."
        )
    else:
        yield "The mosaic is too small to tell the serial share from the start-up."

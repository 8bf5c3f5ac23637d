"""What follows a survey: the analyses, and showing the result in QGIS."""

import json
from collections.abc import Iterator
from itertools import product
from pathlib import Path

from tussock.analysis.assess import MOST_COMPARED

from .bench import Bench
from .process import log, run
from .programs import DRIVERS
from .surveys import STANDS, Surveys
from .tables import table


def _jobs(surveys: Surveys, scratch: Path) -> Iterator[tuple[list[str | Path], str]]:
    """Yield each command, and the figure that shows it did its work."""
    before, output = surveys.path("before"), ["--output", scratch / "analysis.gpkg"]
    yield ["plots", before, "--grid", "10", *output], "count"
    yield ["change", before, surveys.path("after"), *output], "lost"
    if surveys.count <= MOST_COMPARED:
        reference = ["--reference", surveys.path("reference"), "--areas", "all"]
        yield ["assess", before, *reference, *output], "hits"
    yield ["report", before, "--output", scratch / "report.html"], "tables"


def analyses(bench: Bench) -> Iterator[str]:
    rows = []
    for stand, count in product(STANDS, bench.options.objects):
        for command, figure in _jobs(Surveys(bench.work, stand, count), bench.scratch):
            (bench.scratch / "analysis.gpkg").unlink(missing_ok=True)
            usage = run(["tussock", *command, "--overwrite", "--json"])
            value = json.loads(usage.output)[figure]
            costs = f"{usage.seconds:.1f} {usage.cpu_seconds:.1f} {usage.peak_bytes / 1e6:,.0f}"
            shown = f"{figure}: {value if isinstance(value, int) else len(value):,}"
            rows.append([f"`{command[0]}`", stand, f"{count:,}", *costs.split(), shown])
            log(" ".join(rows[-1]))
    yield "## Analyses"
    yield table(["Job", "Stand", "Objects", "Seconds", "CPU seconds", "Peak MB", "Result"], rows)


def loading(bench: Bench) -> Iterator[str]:
    rows = []
    for count in bench.options.objects:
        layer = Surveys(bench.work, "open", count).path("before")
        usage = run(["qgis-python", DRIVERS / "show_layer.py", layer, bench.scratch / "map.png"])
        seconds = json.loads(usage.output.splitlines()[-1])
        rows.append([f"{count:,}", *(f"{one:.2f}" for one in seconds.values())])
    yield "## A result in QGIS, in seconds"
    yield table(["Objects", *seconds], rows)

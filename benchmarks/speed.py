"""Time Tussock and its peers in turn, as whole processes, and print Markdown tables.

Run it as `python3 scripts/dev.py exec python benchmarks/speed.py [CASE ...]`.

  probe     the engine alone, against GeoDeep and Deepness, with each stage's ceiling
  memory    peak memory on a mosaic and on one ten times as large
  strips    a file of one-row strips against a tiled one
  networks  trained models against the peers (needs --models, --images and --gsd)
  qgis      a 2,000 px raster through qgis_process, against native:buffer
  cluster   the serial share of a run on a Dask cluster
  analyses  plots, change, assess and report, on open and closed stands
  loading   opening, styling and drawing a result in QGIS
  training  steps a second for each network, and the time spent around them
  outline   SAM's outlines from clicks and from boxes

Peers are installed under the work folder, and run with their default settings.
"""

import argparse
import os
import platform
import sys
import tempfile
from pathlib import Path

import psutil
from timing import analyses, cases, learning, networks
from timing.bench import Bench
from timing.process import RunError

import tussock
from tussock.engine.backend import usable_cores
from tussock.errors import TussockError

CASES = {
    "probe": cases.probe,
    "memory": cases.memory,
    "strips": cases.strips,
    "networks": networks.compare,
    "qgis": cases.qgis,
    "cluster": cases.cluster,
    "analyses": analyses.analyses,
    "loading": analyses.loading,
    "training": learning.training,
    "outline": learning.outline,
}


def _path(text: str) -> Path:
    path = Path(text).absolute()
    if not path.exists():
        raise argparse.ArgumentTypeError(f"{text} does not exist")
    return path


def _positive(text: str) -> float:
    if not float(text) > 0:
        raise argparse.ArgumentTypeError("it must be above 0")
    return float(text)


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    add("cases", nargs="*", metavar="CASE", help="By default all; networks only with --models.")
    add("--work", type=Path, default=cache / "tussock-benchmarks", help="Keeps inputs and peers.")
    add("--mpx", type=_positive, help="The mosaic's size: 144, or 16 for the two U-Nets.")
    add("--peer-mpx", type=_positive, help="Time the peers on a mosaic of at most this size.")
    add("--repeat", type=int, default=1, help="Take the median of this many turns.")
    add("--no-peers", action="store_true", help="Time only Tussock.")
    add("--geodeep", type=_path, metavar="VENV", help="A venv that already holds GeoDeep.")
    add("--deepness", type=_path, metavar="CHECKOUT", help="Without it Deepness is left out.")
    add("--raster", type=_path, help="For the probe case, instead of the generated mosaic.")
    add("--model", type=_path, help="For the probe case, instead of the probe model.")
    add("--models", type=_path, metavar="FOLDER", help="Holds NETWORK.onnx for each network.")
    add("--networks", nargs="+", choices=networks.DEFAULT_MPX, default=list(networks.DEFAULT_MPX))
    add("--images", nargs="+", type=_path, metavar="FILE", help="8-bit imagery for the networks.")
    add("--gsd", type=_positive, metavar="M", help="The pixel size of those images.")
    add("--objects", type=int, nargs="+", default=[1000, 100_000, 1_000_000], metavar="COUNT")
    add("--workers", type=int, default=usable_cores(), help="The cluster's processes.")
    options = parser.parse_args()
    options.cases = options.cases or [one for one in CASES if options.models or one != "networks"]
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"there is no case {', '.join(unknown)}; choose from {', '.join(CASES)}")
    if min(options.repeat, options.workers) < 1:
        parser.error("--repeat and --workers must be at least 1")
    if "networks" in options.cases:
        if not (options.models and options.images and options.gsd):
            parser.error("networks needs --models, --images and --gsd")
        for name in options.networks:
            if not (options.models / f"{name}.onnx").is_file():
                parser.error(f"{options.models} lacks {name}.onnx; choose others with --networks")
    if "TUSSOCK_PYTHON" not in os.environ:
        parser.error("run this through `scripts/dev.py exec`")
    return options


def _processor() -> str:
    listing = Path("/proc/cpuinfo")
    lines = listing.read_text().splitlines() if listing.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


def main() -> None:
    options = _options()
    options.work.mkdir(parents=True, exist_ok=True)
    print(
        f"Tussock {tussock.__version__} on {usable_cores()} cores of {_processor()}, with "
        f"{psutil.virtual_memory().total / 1e9:.0f} GB. Turns per figure: {options.repeat}. "
        f"Load before the start: {psutil.getloadavg()[0]:.1f}.\n"
    )
    with tempfile.TemporaryDirectory(dir=options.work.absolute()) as scratch:
        # In an empty home no run resumes from one that was interrupted.
        os.environ.update(TUSSOCK_HOME=scratch, ORT_DISABLE_TELEMETRY="1")
        bench = Bench(options, options.work.absolute(), Path(scratch))
        for name in options.cases:
            for paragraph in CASES[name](bench):
                print(paragraph, end="\n\n", flush=True)


if __name__ == "__main__":
    try:
        main()
    except (RunError, TussockError) as error:
        sys.exit(f"Error: {error}")

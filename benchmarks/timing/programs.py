"""The contenders. Each maps a raster with a model in a process of its own."""

import json
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from .mosaics import megapixels
from .process import RunError, Usage, log, run

DRIVERS = Path(__file__).with_name("drivers")


@dataclass(frozen=True)
class Timing:
    name: str
    mpx: float
    usage: Usage
    objects: int

    @property
    def speed(self) -> float:
        return self.mpx / self.usage.seconds


Program = Callable[[Path, Path], Timing]
"""Takes a raster and a model."""


def _install(folder: Path, commands: Sequence[Sequence[str | Path]]) -> None:
    if not (folder / "ready").exists():
        log(f"Installing {folder}")
        for command in commands:
            run(command)
        (folder / "ready").touch()


def _venv(folder: Path, packages: Sequence[str], *options: str) -> None:
    create = [sys.executable, "-m", "venv", "--clear", *options, folder]
    _install(folder, [create, [folder / "bin/python", "-m", "pip", "install", *packages]])


def _reported(usage: Usage, raster: Path) -> Timing:
    report = json.loads(usage.output.splitlines()[-1])
    return Timing(report["name"], megapixels(raster), usage, report["objects"])


def tussock(scratch: Path, label: str, *options: str) -> Program:
    def segment(raster: Path, model: Path) -> Timing:
        output = scratch / "tussock.gpkg"
        output.unlink(missing_ok=True)
        command = ["tussock", "segment", raster, "--model", model, "--output", output, "--json"]
        usage = run([*command, *options])
        figures = json.loads(usage.output)
        name = f"{label} ({figures['device']}, {figures['precision']})"
        return Timing(name, megapixels(raster), usage, figures["count"])

    return segment


def geodeep(scratch: Path, work: Path, venv: Path | None) -> Program:
    if venv is None:
        _venv(venv := work / "geodeep", ["geodeep"])
    program = venv / "bin/geodeep"
    if not program.exists():
        raise RunError(f"There is no {program}. Give a venv that holds GeoDeep, or none.")
    # Its own --version lags behind its releases.
    ask = "from importlib.metadata import version; print('GeoDeep', version('geodeep'))"
    name = run([venv / "bin/python", "-c", ask]).output.strip()

    def segment(raster: Path, model: Path) -> Timing:
        output = scratch / "geodeep.geojson"
        usage = run([program, raster, model, "--output", output])
        # Coordinates are dropped while parsing, since they would fill gigabytes.
        found = json.loads(output.read_text(), object_hook=lambda one: one | {"geometry": None})
        classes = [feature["properties"]["class"] for feature in found["features"]]
        return Timing(name, megapixels(raster), usage, len(classes) - classes.count("background"))

    return segment


def deepness(scratch: Path, work: Path, checkout: Path) -> Program:
    if not (checkout / "src/deepness").is_dir():
        raise RunError(f"{checkout} has no src/deepness. Give the root of Deepness's repository.")
    packages = work / "deepness-packages"
    # QGIS's own numpy must stay the only one.
    pip = ["qgis-python", "-m", "pip", "install", "--no-deps", "--upgrade", "--target", packages]
    _install(packages, [[*pip, "onnxruntime", "opencv-python-headless"]])
    variables = {
        "PYTHONPATH": f"{checkout / 'src'}:{packages}",
        "PYTHONPYCACHEPREFIX": str(work / "deepness-bytecode"),
        "QGIS_CUSTOM_CONFIG_PATH": str(scratch / "qgis"),
        "QT_QPA_PLATFORM": "offscreen",
        # Otherwise QGIS leaves a file of statistics beside the raster.
        "GDAL_PAM_ENABLED": "NO",
    }

    def segment(raster: Path, model: Path) -> Timing:
        command = ["qgis-python", DRIVERS / "run_deepness.py", raster, model]
        return _reported(run(command, variables), raster)

    return segment


def sahi(scratch: Path, work: Path, overlap: float) -> Callable[[Path], Timing]:
    """SAHI brings its own model. `overlap` is a share of the tile."""
    venv, model = work / "sahi", scratch / "untrained-seg.pt"
    _venv(venv, ["sahi", "ultralytics"], "--system-site-packages")
    variables = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": str(venv)}
    driver = [venv / "bin/python", DRIVERS / "run_sahi.py"]
    run([*driver, "build", model], variables)

    def segment(raster: Path) -> Timing:
        return _reported(run([*driver, "predict", model, raster, str(overlap)], variables), raster)

    return segment

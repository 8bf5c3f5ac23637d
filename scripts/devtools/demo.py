"""The main job from end to end, through the real qgis_process."""

import subprocess
from pathlib import Path

from . import ROOT

_FOLDER = ROOT / "demo"
_DRAW_SCENE = """
import pathlib, sys
from tussock.training.scenes import write_practice_scene
write_practice_scene(pathlib.Path(sys.argv[1]))
"""
_DRAW_OVERLAY = """
import pathlib, sys
from tussock.engine.overlay import draw_overlay
draw_overlay(sys.argv[1], *map(pathlib.Path, sys.argv[2:]))
"""


def run(raster: Path | None) -> int:
    _FOLDER.mkdir(exist_ok=True)
    commands: list[list[str | Path]] = []
    if raster is None:
        raster = _FOLDER / "ortho.tif"
        commands.append(["python", "-P", "-c", _DRAW_SCENE, _FOLDER])
    objects, overlay = _FOLDER / "objects.gpkg", _FOLDER / "overlay.png"
    settings = [f"INPUT={raster.absolute()}", "MODEL=tree-crowns", f"OUTPUT={objects}"]
    commands.append(["qgis_process", "run", "tussock:segment", "--", *settings])
    commands.append(["python", "-P", "-c", _DRAW_OVERLAY, raster, objects, overlay])
    for command in commands:
        if status := subprocess.run(command).returncode:
            return status
    print(f"\nObjects: {objects}\nOverlay: {overlay}")
    return 0

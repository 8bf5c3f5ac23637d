"""The two environments of a contributor: QGIS without the worker's packages, and the worker's."""

import fcntl
import hashlib
import os
import shlex
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tussock.jobs.feedback import Feedback
from tussock.runtime.build import Builder
from tussock.runtime.pins import Pins

from . import ROOT

_USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
CACHE = Path(os.environ.get("TUSSOCK_DEV_CACHE") or _USER_CACHE / "tussock-dev").absolute()
WORKSPACE = CACHE / "checkouts" / hashlib.sha256(bytes(ROOT)).hexdigest()[:8]
"""This checkout's own commands, QGIS profile and models."""
IMPORT_FOLDER = WORKSPACE / "path"
"""Holds a link named tussock to the checkout."""

# A GPU in software, on which the tests run WebGPU.
_VULKAN = ("conda-vulkan",) if sys.platform == "linux" else ()
_PINS = {
    "qgis": Pins(("conda-python", "conda-qgis"), ("qgis-tests",)),
    "worker": Pins(("conda-python", "conda-torch-cpu", *_VULKAN), ("dev", "onnx-cpu")),
}

_GDAL_PROGRAMS = ("gdalinfo", "gdal_translate", "gdalwarp", "gdalbuildvrt", "ogrinfo", "ogr2ogr")
_QGIS_COMMAND = """#!/bin/bash
export CONDA_PREFIX={prefix} PATH={prefix}/bin:$PATH
for script in "$CONDA_PREFIX"/etc/conda/activate.d/{{gdal,proj4,qgis}}-activate.sh; do
    . "$script"
done
[ -n "$DISPLAY$WAYLAND_DISPLAY" ] || [ "$(uname)" = Darwin ] || export QT_QPA_PLATFORM=offscreen
exec "$CONDA_PREFIX/bin/{program}" "$@"
"""


class _Printer(Feedback):
    def __init__(self, name: str) -> None:
        self._name = name

    def info(self, message: str) -> None:
        sys.stderr.write(f"[{self._name}] {message}\n")


def _environment(name: str) -> Path:
    prefix = CACHE / f"{name}-{_PINS[name].digest}"
    ready = prefix / "ready"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not ready.exists():
            shutil.rmtree(prefix, ignore_errors=True)
            Builder(CACHE / "downloads" / name, _Printer(name)).build(prefix, _PINS[name])
            ready.touch()
    return prefix


def _write_command(name: str, text: str) -> None:
    path = WORKSPACE / "bin" / name
    if not path.exists() or path.read_text() != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_text(text)
        draft.chmod(0o755)
        draft.replace(path)


def _link_checkout(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "tussock").is_symlink():
        (folder / "tussock").symlink_to(ROOT)


def _enable_plugin(profile: Path) -> None:
    _link_checkout(profile / "python/plugins")
    settings = profile / "QGIS/QGIS3.ini"
    if not settings.exists():
        settings.parent.mkdir(exist_ok=True)
        settings.write_text("[PythonPlugins]\nprocessing=true\ntussock=true\n")


def activate() -> None:
    """Build what is missing, and put both environments at this process's children's disposal."""
    with ThreadPoolExecutor() as pool:
        qgis, worker = pool.map(_environment, ("qgis", "worker"))
    python = worker / "bin/python"
    launch = shlex.join([str(python), "-P", str(ROOT / "runtime/launch.py")])
    _write_command("tussock", f'#!/bin/sh\nexec {launch} "$@"\n')
    programs = {"qgis": "qgis", "qgis_process": "qgis_process", "qgis-python": "python"}
    programs |= {name: name for name in _GDAL_PROGRAMS}
    for name, program in programs.items():
        _write_command(name, _QGIS_COMMAND.format(prefix=shlex.quote(str(qgis)), program=program))
    _link_checkout(IMPORT_FOLDER)
    _enable_plugin(WORKSPACE / "qgis/profiles/default")

    # Without bytecode, every start would compile the libraries anew.
    for name in ("PYTHONHOME", "PYTHONDONTWRITEBYTECODE"):
        os.environ.pop(name, None)
    folders = [WORKSPACE / "bin", worker / "bin", os.environ["PATH"]]
    os.environ.update(
        PATH=os.pathsep.join(map(str, folders)),
        PYTHONPATH=str(IMPORT_FOLDER),
        PYTHONNOUSERSITE="1",
        TUSSOCK_PYTHON=str(python),
    )
    os.environ.setdefault("QGIS_CUSTOM_CONFIG_PATH", str(WORKSPACE / "qgis"))
    os.environ.setdefault("TUSSOCK_HOME", str(WORKSPACE / "home"))

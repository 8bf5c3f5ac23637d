"""Find the Python that runs the worker."""

import importlib.util
import json
import os
import sys
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from ..errors import SetupError
from ..jobs.places import data_folder
from .pins import runtime_pins
from .variables import host_variables, isolated_variables

_WORKER_MODULES = ("onnxruntime", "rasterio", "pyogrio", "pyproj", "shapely", "cv2", "pydantic")


@dataclass(frozen=True)
class Runtime:
    python: str
    origin: str
    """How it was found, in words."""
    digest: str | None = None
    """That of its pins, if Tussock installed it."""
    training: bool = False
    cuda: bool = False
    webgpu: bool = False
    is_host: bool = False

    @property
    def outdated(self) -> bool:
        return self.digest not in (None, runtime_pins(self.training, self.cuda, self.webgpu).digest)

    def lacks_extra(self, extra: str | None) -> bool:
        """Tell whether the runtime is known to have been set up without that pip extra."""
        return extra == "training" and self.digest is not None and not self.training

    def variables(self, proxies: Mapping[str, str]) -> dict[str, str]:
        if self.is_host:
            return host_variables(proxies)
        private = {"PYTHONNOUSERSITE": "1"} if self.digest else {}
        return isolated_variables(Path(self.python), proxies) | private

    def remember(self) -> None:
        """Make this the runtime that jobs use, in one step."""
        draft = _record().with_suffix(f".{os.getpid()}")
        draft.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(json.dumps(asdict(self), indent=1))
        draft.replace(_record())


def _record() -> Path:
    return data_folder() / "runtime.json"


def python_in(prefix: Path) -> Path:
    return prefix / ("python.exe" if sys.platform == "win32" else "bin/python")


def host_python() -> Path:
    """Return the interpreter of this process. On Windows and macOS, `sys.executable` is QGIS."""
    running, prefix = Path(sys.executable), Path(sys.prefix)
    candidates = [running] if running.name.lower().startswith("python") else []
    if sys.platform == "win32":
        candidates.append(prefix / "python.exe")
    else:
        # The macOS bundle's `python` is a wrapper that works where `python3.12` beside it does not.
        candidates += [running.parent / "python"] if sys.platform == "darwin" else []
        candidates.append(prefix / "bin/python3")
    for candidate in candidates:
        if candidate.is_file():
            return candidate
    raise SetupError(
        "QGIS's own Python, which starts the installation, was not found. Install Tussock's "
        "packages in another Python and give that as 'Existing Python'."
    )


def missing_modules() -> list[str]:
    """Return the worker's modules that this process lacks, without importing any."""
    return [name for name in _WORKER_MODULES if importlib.util.find_spec(name) is None]


def _remembered() -> Runtime | None:
    try:
        runtime = Runtime(**json.loads(_record().read_text()))
    except (OSError, ValueError, TypeError):
        return None
    return runtime if Path(runtime.python).is_file() else None


def find_runtime() -> Runtime | None:
    """Return what was set up, else what TUSSOCK_PYTHON names, else this Python if it will do."""
    if runtime := _remembered():
        return runtime
    if named := os.environ.get("TUSSOCK_PYTHON"):
        return Runtime(named, "named by TUSSOCK_PYTHON")
    if sys.version_info >= (3, 11) and not missing_modules():
        return Runtime(str(host_python()), "QGIS's own Python", is_host=True)
    return None

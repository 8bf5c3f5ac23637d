"""Everything that `dev.py test` runs."""

import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from . import ROOT
from .environments import IMPORT_FOLDER, WORKSPACE
from .plugin_zip import shipped_files

_NO_TESTS_SELECTED = 5
_QGIS_TESTS = ROOT / "tests/qgis"


def _step(name: str, command: Sequence[str | Path], folder: Path = ROOT) -> int:
    print(f"\n== {name}", flush=True)
    start = time.monotonic()
    status = subprocess.run(command, cwd=folder).returncode
    print(f"== {name}: exit status {status} after {time.monotonic() - start:.0f} s", flush=True)
    return status


def _static_checks() -> dict[str, int]:
    shipped = shipped_files()
    source = [path for path in shipped if path.suffix == ".py"]
    # mypy names a package after its folder, so it is given the checkout through the link.
    mypy = ["mypy", f"--config-file={ROOT / 'pyproject.toml'}", f"--cache-dir={WORKSPACE / 'mypy'}"]
    mypy += [*(f"tussock/{path}" for path in source), "tussock/scripts"]
    text = [path for path in shipped if path.suffix not in (".onnx", ".png")]
    steps: dict[str, tuple[Sequence[str | Path], Path]] = {
        "ruff check": (["ruff", "check", "."], ROOT),
        "ruff format": (["ruff", "format", "--check", "."], ROOT),
        "mypy": (mypy, IMPORT_FOLDER),
        "import contracts": (["lint-imports", "--no-cache"], ROOT),
        "Bandit": (["bandit", "--quiet", *source], ROOT),
        "detect-secrets": (["detect-secrets-hook", "--no-verify", *text], ROOT),
    }
    return {name: _step(name, *step) for name, step in steps.items()}


def _tests(arguments: list[str]) -> dict[str, int]:
    """Send each path among the arguments to the suite that holds it, and the rest to both."""
    paths = {one: (ROOT / one.split("::")[0]).resolve() for one in arguments}
    paths = {one: path for one, path in paths.items() if path.is_relative_to(ROOT / "tests")}
    options = [one for one in arguments if one not in paths]
    if ROOT / "tests" in paths.values():
        paths = {}
    in_qgis = [one for one, path in paths.items() if path.is_relative_to(_QGIS_TESTS)]
    in_worker = [one for one in paths if one not in in_qgis]
    statuses = {}
    if in_worker or not paths:
        command = ["env", "OMP_NUM_THREADS=1", "python", "-P", "-m", "pytest", "--numprocesses=2"]
        command += [f"--ignore={_QGIS_TESTS}", *options, *(in_worker or ["tests"])]
        statuses["worker tests"] = _step("worker tests", command)
    if in_qgis or not paths:
        command = ["qgis-python", "-P", "-m", "pytest", "--qgis_disable_gui"]
        statuses["QGIS tests"] = _step(
            "QGIS tests", command + options + (in_qgis or ["tests/qgis"])
        )
    ran = {name: status for name, status in statuses.items() if status != _NO_TESTS_SELECTED}
    return ran if arguments and ran else statuses


def run(pytest_arguments: list[str]) -> int:
    statuses = ({} if pytest_arguments else _static_checks()) | _tests(pytest_arguments)
    failed = [name for name, status in statuses.items() if status]
    print(f"\nFailed: {', '.join(failed)}." if failed else "\nAll passed.")
    return 1 if failed else 0

"""Build an environment: pip fetches py-rattler, which fetches Python, whose pip does the rest."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import SetupError
from ..jobs.feedback import Feedback
from .child import Child
from .pins import INSTALLER, Pins
from .pythons import host_python, python_in
from .variables import host_variables, isolated_variables

_STAGE = "Installing"
_PIP = ("-m", "pip", "--disable-pip-version-check", "--no-input")
# The requirements files pin every package, so pip has nothing to resolve or to compile.
_AS_PINNED = ("--no-deps", "--only-binary=:all:", "--progress-bar=off")


@dataclass(frozen=True)
class Builder:
    cache: Path
    feedback: Feedback
    proxies: Mapping[str, str] = field(default_factory=dict)
    archives: Path | None = None
    """A folder that holds, or is to hold, every downloaded file."""
    offline: bool = False
    """Take the archives as they are, and download nothing."""

    def build(self, prefix: Path, pins: Pins) -> Path:
        """Fill the folder `prefix`, and return its Python."""
        self.cache.mkdir(parents=True, exist_ok=True)
        host, variables = host_python(), host_variables(self.proxies)
        with tempfile.TemporaryDirectory(dir=self.cache) as installer:
            self.feedback.info("Fetching the installer.")
            self._pip([host, *_PIP], INSTALLER, [f"--target={installer}"], variables, (0, 0.05))
            self.feedback.info("Installing Python.")
            options = [f"--installer={installer}", f"--prefix={prefix}", f"--cache={self.cache}"]
            options += [f"--archives={self.archives}"] if self.archives else []
            options += ["--offline"] if self.offline else []
            script = Path(__file__).with_name("conda.py")
            self._run([host, script, *options, *pins.conda_specs], variables, (0.05, 0.5))
        python = python_in(prefix)
        self.feedback.info("Installing packages.")
        variables = isolated_variables(python, self.proxies)
        self._pip([python, "-s", *_PIP], pins, ["--no-compile"], variables, (0.5, 1))
        return python

    def _pip(
        self,
        pip: Sequence[str | Path],
        pins: Pins,
        options: list[str],
        variables: Mapping[str, str],
        span: tuple[float, float],
    ) -> None:
        packages = [*_AS_PINNED, *pins.pip_arguments]
        if self.archives:
            if not self.offline:
                download = [*pip, "download", f"--dest={self.archives}", *packages]
                self._run(download, variables, (span[0], span[0]))
            packages += ["--no-index", f"--find-links={self.archives.absolute().as_uri()}"]
        self._run([*pip, "install", *options, *packages], variables, span, pins.pip_count)

    def _run(
        self,
        command: Sequence[str | os.PathLike],
        variables: Mapping[str, str],
        span: tuple[float, float],
        packages: int = 0,
    ) -> None:
        done = 0.0

        def heartbeat() -> None:
            self.feedback.progress(span[0] + min(done, 1) * (span[1] - span[0]), _STAGE)

        with Child(command, variables) as child:
            for line in child.lines(heartbeat):
                if packages and line.startswith(("Collecting", "Processing", "Requirement")):
                    done += 0.6 / packages  # Unpacking, of which pip says nothing, is the rest.
                elif line.replace(".", "", 1).isdigit():
                    done = float(line)
        if child.status:
            raise SetupError(
                f"The installation stopped, and nothing was changed. {_remedy(child.last_errors)}"
                f"\n\nThe installer said:\n{child.last_errors[-1500:]}"
            )


def _remedy(errors: str) -> str:
    if "No module named pip" in errors:
        return "QGIS's Python lacks pip. Install your system's package python3-pip and try again."
    if "No space left" in errors or "not enough space" in errors:
        return "The disk is full. Make room, or set TUSSOCK_HOME to a folder on another disk."
    if "Cannot solve" in errors:
        return "These packages are not available for this computer. Try without the GPU option."
    return (
        "Check the internet connection and the proxy under Settings > Options > Network, and try "
        "again. Without a connection, use an offline folder."
    )

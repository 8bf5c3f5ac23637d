"""Which pinned packages an environment holds."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from ..jobs.places import PACKAGE_FOLDER

REQUIREMENTS = PACKAGE_FOLDER / "requirements"


@dataclass(frozen=True)
class Pins:
    """Names of files in the requirements folder."""

    conda: tuple[str, ...]
    pip: tuple[str, ...]

    @property
    def conda_specs(self) -> list[str]:
        return [line for name in self.conda for line in _file(name).read_text().splitlines()]

    @property
    def pip_arguments(self) -> list[str]:
        return [f"--requirement={_file(name)}" for name in self.pip]

    @property
    def pip_count(self) -> int:
        return sum(_file(name).read_text().count("\n") for name in self.pip)

    @property
    def digest(self) -> str:
        text = "".join(_file(name).read_text() for name in self.conda + self.pip)
        return hashlib.sha256(text.encode()).hexdigest()[:8]


def _file(name: str) -> Path:
    return REQUIREMENTS / f"{name}.txt"


INSTALLER = Pins((), ("installer",))


def runtime_pins(training: bool, cuda: bool, webgpu: bool = False) -> Pins:
    device = "cuda" if cuda else "cpu"
    onnx = f"onnx-{device}", *(["onnx-webgpu"] if webgpu else [])
    if training:
        return Pins(("conda-python", f"conda-torch-{device}"), ("training", *onnx))
    return Pins(("conda-python",), ("worker", *onnx))

"""Compile the pinned requirements files, for every platform at once."""

import subprocess
import tempfile
from pathlib import Path

from tussock.runtime.pins import REQUIREMENTS

from . import ROOT

_CUDA = "onnxruntime-gpu[cuda,cudnn]==1.32.0"
_SOURCES = {
    "dev": ["pyproject.toml", "--all-extras", "--group=dev"],
    "training": ["pyproject.toml", "--extra=training"],
    "worker": ["pyproject.toml"],
    "onnx-cuda": ["-"],
    "qgis-tests": ["--group=qgis-tests"],
}
_FROM_CONDA = "torch\ntorchvision\npip\nsetuptools\n"


def compile_all() -> int:
    """Keep the versions that are pinned already; delete a file to move it to the newest."""
    with tempfile.TemporaryDirectory() as folder:
        excluded = Path(folder, "excluded.txt")
        excluded.write_text(_FROM_CONDA)
        for name, sources in _SOURCES.items():
            command = ["uv", "pip", "compile", "--quiet", "--system-certs", *sources, "--universal"]
            command += ["--python-version=3.12", "--no-header", "--no-annotate"]
            command += [f"--excludes={excluded}", "--no-emit-package=onnxruntime"]
            command += [f"--output-file={REQUIREMENTS / name}.txt"]
            # Users get the versions that the tests ran on.
            command += [
                f"--constraints={REQUIREMENTS / ('limits' if name == 'dev' else 'dev')}.txt"
            ]
            if name != "onnx-cuda":
                command += ["--no-emit-package=onnxruntime-gpu"]
            if status := subprocess.run(command, cwd=ROOT, input=_CUDA, text=True).returncode:
                return status
    return 0

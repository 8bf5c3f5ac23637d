"""The zip that QGIS installs."""

import zipfile
from pathlib import Path

import tussock
from tussock.errors import OutputError

from . import ROOT

_LIMIT_BYTES = 20_000_000
_FOLDERS = (
    *("algorithms", "analysis", "cli", "engine", "jobs", "models"),
    *("requirements", "resources", "runtime", "training"),
)
_TOP_LEVEL = ("*.py", "*.md", "LICENSE", "metadata.txt")


def shipped_files() -> list[Path]:
    """Return what goes into the zip, relative to the checkout."""
    patterns = [*_TOP_LEVEL, *(f"{folder}/**/*" for folder in _FOLDERS)]
    files = [
        path.relative_to(ROOT) for one in patterns for path in ROOT.glob(one) if path.is_file()
    ]
    return sorted(
        path
        for path in files
        if not any(part.startswith(".") or part == "__pycache__" for part in path.parts)
    )


def build(folder: Path = ROOT / "dist") -> Path:
    folder.mkdir(exist_ok=True)
    archive = folder / f"tussock-{tussock.__version__}.zip"
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as plugin:
        for path in shipped_files():
            plugin.write(ROOT / path, "tussock" / path)
    if archive.stat().st_size > _LIMIT_BYTES:
        archive.unlink()
        raise OutputError(f"The plugin is over {_LIMIT_BYTES / 1e6:.0f} MB. Remove large files.")
    return archive

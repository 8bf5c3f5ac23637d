"""Where Tussock keeps a user's own files."""

import os
import platform
import shutil
import sys
import time
import zlib
from pathlib import Path

PACKAGE_FOLDER = Path(__file__).resolve().parent.parent


def data_folder() -> Path:
    """Return the per-user folder, which outlives plugin updates and QGIS profiles."""
    if chosen := os.environ.get("TUSSOCK_HOME"):
        return Path(chosen).expanduser().absolute()
    if sys.platform == "win32":
        return Path(os.environ.get("LOCALAPPDATA") or Path.home() / "AppData/Local") / "Tussock"
    if sys.platform == "darwin":
        return Path.home() / "Library/Application Support/Tussock"
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "tussock"


def models_folder() -> Path:
    """Return the folder whose models can be asked for by name. It may not exist yet."""
    return data_folder() / "models"


def known_models() -> dict[str, Path]:
    """Return the models that have a name: the bundled ones, then the user's.

    A bundled name always means the bundled model, so a script gives the same result anywhere.
    """
    models: dict[str, Path] = {}
    for folder in (PACKAGE_FOLDER / "models", models_folder()):
        for path in sorted(folder.glob("*.onnx")):
            models.setdefault(path.stem, path)
    return models


def draft_prefix(process_id: int | str) -> str:
    """Return how a process's unfinished outputs are named, so that its parent can tidy up."""
    return f".tussock-{zlib.crc32(platform.node().encode()):x}-{process_id}-"


def keep_model(model: Path, name: str | None = None) -> str:
    """Copy a model into the models folder, and return the name by which it is known.

    An earlier model of that name is kept, with its date added to the name.
    """
    name = name or model.stem
    if (PACKAGE_FOLDER / "models" / f"{name}.onnx").exists():
        name += "-trained"
    kept = models_folder() / f"{name}.onnx"
    if kept.exists() and kept.samefile(model):
        return name
    kept.parent.mkdir(parents=True, exist_ok=True)
    draft = shutil.copyfile(model, kept.with_suffix(".draft"))
    if kept.exists():
        made = time.strftime("%Y-%m-%d-%H%M%S", time.localtime(kept.stat().st_mtime))
        kept.replace(kept.with_stem(f"{name}-{made}"))
    draft.replace(kept)
    return name

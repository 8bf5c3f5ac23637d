"""A script that runs the `tussock` command from this folder, whatever the folder is called."""

import importlib
import importlib.util
import sys
from pathlib import Path


def register_package() -> None:
    """Make `import tussock` give the package that holds this file."""
    entry = Path(__file__).resolve().parent.parent / "__init__.py"
    spec = importlib.util.spec_from_file_location("tussock", entry)
    if spec is None or spec.loader is None:
        raise ImportError(f"{entry} is missing")
    sys.modules["tussock"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["tussock"])


# The second name is this script's in processes that the worker spawns.
if __name__ in ("__main__", "__mp_main__"):
    register_package()
if __name__ == "__main__":
    importlib.import_module("tussock.cli.main").run()

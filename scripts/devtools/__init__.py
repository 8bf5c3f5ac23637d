"""The parts of dev.py. Importing this makes the checkout importable as `tussock`."""

import runpy
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

runpy.run_path(str(ROOT / "runtime/launch.py"))["register_package"]()

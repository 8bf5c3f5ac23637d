"""The parts of speed.py. Importing this makes the tests' `probe` module importable."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests/support"))

"""The parts of tools/benchmark.py. They start the daemon with the tests' own fixture."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))

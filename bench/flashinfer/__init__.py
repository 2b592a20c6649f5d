"""Cold builds of FlashInfer's modules, by FlashInfer's own builder and by kjit."""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# The checkout's exporter is the one to measure, whether or not another is installed.
sys.path.insert(0, str(ROOT / "python"))

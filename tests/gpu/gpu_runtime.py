"""Where libkjit and the Python package are, and how the tests of them run programs.

KJIT names the executable, which has libkjit in ../lib. KJIT_PYTHON_SITE is the directory that holds
the package.
"""

import os
import shlex
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
KJIT = Path(os.environ.get("KJIT", ROOT / "build/bin/kjit")).absolute()
LIBRARIES = KJIT.parents[1] / "lib"
SITE = Path(os.environ.get("KJIT_PYTHON_SITE", ROOT / "build/python")).absolute()


def run(*argv, code=0, **variables):
    """None unsets a variable. All that the program says is shown where the test fails."""
    merged = os.environ | variables
    env = {name: str(value) for name, value in merged.items() if value is not None}
    words = list(map(str, argv))
    done = subprocess.run(words, env=env, capture_output=True, text=True, timeout=180, check=False)
    print(f"$ {shlex.join(words)} with {variables}\n{done.stdout[-4000:]}{done.stderr[-4000:]}")
    assert done.returncode == code
    return done

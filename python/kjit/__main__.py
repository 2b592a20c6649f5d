"""Runs the kjit executable that the package carries."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def main() -> NoReturn:
    executable = str(Path(__file__).with_name("bin") / "kjit")
    # Python ignores these, and an exec would pass that on.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(executable, [executable, *sys.argv[1:]])


if __name__ == "__main__":
    main()

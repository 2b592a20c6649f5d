"""Wraps kjit's AOT directory in the package where FlashInfer looks for prebuilt modules."""

import shutil
import tempfile
from pathlib import Path

from . import FLASHINFER_VERSION, Error

PACKAGE = "flashinfer_jit_cache"

_HEADER = '"""FlashInfer modules built by kjit."""'
_INIT = f"""{_HEADER}

from pathlib import Path

__version__ = "{FLASHINFER_VERSION}+kjit"


def get_jit_cache_dir() -> str:
    return str(Path(__file__).resolve().parent / "aot" / "cuda")
"""


def write_package(kjit_out: Path, into: Path) -> Path:
    """Writes a self-contained package under `into`, replacing one that was written here before.

    `kjit_out` is kjit's output directory, or the `aot` directory in it.
    """
    aot = kjit_out / "aot" if (kjit_out / "aot").is_dir() else kjit_out
    if not any(aot.glob("cuda/*/*.so")):
        raise Error(f"{kjit_out} holds no CUDA library; pass the --out of a kjit build")
    for directory in sorted(aot.glob("cuda/*")):
        if any(directory.glob("*.sm_*.so")) and not (directory / f"{directory.name}.so").exists():
            raise Error(f"FlashInfer cannot find {directory.name}; build without --split-archs")

    package = into / PACKAGE
    init = package / "__init__.py"
    if package.exists() and not (init.is_file() and init.read_text().startswith(_HEADER)):
        raise Error(f"{package} was not written by kjit; remove it or choose another --into")
    if into.resolve().is_relative_to(aot.resolve()):
        raise Error(f"--into must lie outside {aot}")

    into.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=into, prefix=".kjit-") as scratch:
        staged = Path(scratch, PACKAGE)
        # All of aot/: the libraries find the CUDA runtime in ../../lib, and `kjit verify` works.
        shutil.copytree(aot, staged / "aot", symlinks=True)
        (staged / "__init__.py").write_text(_INIT)
        if package.exists():
            package.rename(Path(scratch, "previous"))
        staged.rename(package)
    return package

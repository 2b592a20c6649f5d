"""CUDA toolkits in other layouts than the machine's own."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from harness import nvcc, tool

NO_CUDA_HOME = dict.fromkeys(("CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"))
NO_ROCM = dict.fromkeys(("ROCM_PATH", "ROCM_HOME", "KJIT_FALLBACK_ROCM"))


def release(compiler):
    found = re.search(r"release (\d+)\.(\d+)", tool(compiler, "--version"))
    return int(found[1]), int(found[2])


def pip_toolkit(project):
    """A virtual environment with the real toolkit laid out as by pip, and one more header."""
    real = Path(nvcc()).resolve().parents[1]
    if release(nvcc())[0] != 13 or not (real / "include/cuda_runtime.h").exists():
        pytest.skip("needs a classic CUDA 13 toolkit to lay out as pip does")
    venv = project.base / "venv"
    tool(sys.executable, "-m", "venv", "--without-pip", venv)
    home = next(venv.glob("lib/python3*/site-packages")) / "nvidia/cu13"
    libraries = [*real.glob("lib64/libcudart.so.13"), *real.glob("lib64/libcu[dl][ai]*.a")]
    parts = {
        "bin": (real / "bin").iterdir(),
        "include": (real / "include").iterdir(),
        "lib": libraries,
        "nvvm/bin": (real / "nvvm/bin").iterdir(),
        "nvvm/libdevice": (real / "nvvm/libdevice").iterdir(),
    }
    for directory, files in parts.items():
        (home / directory).mkdir(parents=True)
        for file in files:
            # nvcc finds the rest from its own real path.
            place = shutil.copy if file.name in ("nvcc", "nvcc.profile") else os.symlink
            place(file, home / directory / file.name)
    (home / "include/only_in_pip.h").write_text("")
    return venv, home

"""Runs each builder from cold and measures it."""

import dataclasses
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from kjit_flashinfer import Error
from kjit_flashinfer.module import Module


@dataclasses.dataclass(frozen=True)
class Timing:
    cpu: float
    """User and system seconds of the builder and all its descendants."""
    wall: float


def _cpu_so_far() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def _measure(work: Callable[[], object]) -> Timing:
    cpu, wall = _cpu_so_far(), time.monotonic()
    work()
    return Timing(cpu=_cpu_so_far() - cpu, wall=time.monotonic() - wall)


def build_with_flashinfer(specs: Sequence[Any], modules: Sequence[Module], jobs: int) -> Timing:
    """Builds `modules` from FlashInfer's `specs`, by the function that its AOT build calls."""
    by_name = {spec.name: spec for spec in specs}
    chosen = [dataclasses.replace(by_name[m.name], sources=list(m.sources)) for m in modules]
    os.environ["MAX_JOBS"] = str(jobs)
    for launcher in ("FLASHINFER_CXX_LAUNCHER", "FLASHINFER_NVCC_LAUNCHER"):
        os.environ.pop(launcher, None)
    build = import_module("flashinfer.jit").build_jit_specs
    try:
        return _measure(lambda: build(chosen, skip_prebuilt=False))
    except RuntimeError as error:
        raise Error(f"FlashInfer's builder failed: {str(error)[-4000:]}", 1) from error


def build_with_kjit(command: Sequence[str]) -> Timing:
    try:
        return _measure(lambda: subprocess.run(command, stdout=sys.stderr, check=True))
    except subprocess.CalledProcessError as error:
        raise Error(f"kjit exited with status {error.returncode}", 1) from error


def flashinfer_nvcc() -> Path:
    """The compiler that FlashInfer's builder runs, so that kjit can be given the same."""
    home = import_module("flashinfer.jit.cpp_ext").get_cuda_path()
    return Path(os.environ.get("FLASHINFER_NVCC", f"{home}/bin/nvcc"))

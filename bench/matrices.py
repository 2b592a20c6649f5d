"""Cold builds of `device` matrices, against one compiler call for each variant.

The peer has kjit's flags and job count, and stops at the cubin or hsaco. Its calls are independent,
so without --full only a seeded sample of them is run, and the cost is scaled to the whole matrix.
kjit always builds the whole matrix, from an empty cache.
"""

import json
import random
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bench import machine
from bench.measure import BenchError, Command, Cost, run, timed, timed_all
from bench.result import Result, at_least, duration
from bench.workspace import HIP_FLAGS, NVCC_FLAGS, Workspace

MIN_SAMPLE = 8
# With fewer, idle cores at the end of a sample would count against the peer.
MIN_CALLS_PER_JOB = 4


@dataclass(frozen=True)
class Matrix:
    spec: str
    header: str
    # The peer's command, without input and output.
    compiler: Command
    cpu_target: float
    hip: bool = False


@dataclass(frozen=True)
class Kernel:
    expression: str
    symbol: str


def cub(workspace: Workspace) -> Iterator[Result]:
    """24 CUB block algorithms, cold, against one nvcc -cubin for each."""
    return _compare(workspace, Matrix("cub/tiles.json", "cub_tiles.cuh", _nvcc(), 8))


def cutlass(workspace: Workspace) -> Iterator[Result]:
    """24 CUTLASS GEMMs, cold, against one nvcc -cubin for each."""
    return _compare(workspace, Matrix("cutlass/gemm.json", "cutlass_gemm.cuh", _cutlass_nvcc(), 4))


def cute(workspace: Workspace) -> Iterator[Result]:
    """24 CuTe transpositions, cold, against one nvcc -cubin for each."""
    matrix = Matrix("cutlass/transpose.json", "cute_transpose.cuh", _cutlass_nvcc(), 4)
    return _compare(workspace, matrix)


def hip(workspace: Workspace) -> Iterator[Result]:
    """32 HIP LayerNorms, cold, against one clang call for each."""
    rocm = machine.rocm()
    headers = [f"--rocm-path={rocm}", "-isystem", f"{rocm}/include"]
    hsaco = ["-x", "hip", "--cuda-device-only", "--no-gpu-bundle-output"]
    clang: Command = [machine.hip_clang(), *headers, *HIP_FLAGS, *hsaco]
    return _compare(workspace, Matrix("hip/layernorm.json", "layernorm.cuh", clang, 3, hip=True))


def _nvcc() -> Command:
    return [machine.nvcc(), *NVCC_FLAGS, "-cubin"]


def _cutlass_nvcc() -> Command:
    return [*_nvcc(), "--expt-relaxed-constexpr", "-isystem", machine.cutlass()]


def _compare(workspace: Workspace, matrix: Matrix) -> Iterator[Result]:
    # Reads the compiler and the headers once, so that neither side pays for a cold page cache.
    run([*matrix.compiler, "-E", _unit(workspace.new_directory(), matrix, "nullptr")])
    for jobs in workspace.jobs:
        ours, kernels = _build_with_kjit(workspace, matrix, jobs)
        size = len(kernels) if workspace.full else max(MIN_SAMPLE, MIN_CALLS_PER_JOB * jobs)
        sample = random.Random(0).sample(kernels, min(size, len(kernels)))
        peer = _build_singly(workspace, matrix, sample, jobs)
        scale = len(kernels) / len(sample)
        note = f" (from {len(sample)} of {len(kernels)})" if scale > 1 else ""

        rows = [("wall", ours.wall, peer.wall * scale, 1.0)]
        if jobs == 1:
            rows.insert(0, ("CPU", ours.cpu, peer.cpu * scale, matrix.cpu_target))
        for what, kjit, singly, target in rows:
            detail = f"kjit {duration(kjit)}, singly {duration(singly)}{note}"
            yield at_least(f"{what} at -j {jobs}, singly / kjit", singly / kjit, target, detail)


def _build_with_kjit(workspace: Workspace, matrix: Matrix, jobs: int) -> tuple[Cost, list[Kernel]]:
    out = workspace.new_directory()
    build = workspace.build(machine.ROOT / "specs" / matrix.spec, out=out, hip=matrix.hip)
    env = {"ROCM_PATH": str(machine.rocm())} if matrix.hip else None
    cost = timed([*build, "-j", str(jobs)], env)
    rows = json.loads((out / "status.json").read_text())["artifacts"]
    kernels = [kernel for row in rows if row["state"] == "ready" for kernel in row["kernels"]]
    return cost, [Kernel(kernel["name"], kernel["symbol"]) for kernel in kernels]


def _unit(directory: Path, matrix: Matrix, address: str) -> Path:
    unit = directory / "unit.cu"
    header = machine.ROOT / "kernels" / matrix.header
    unit.write_text(f'#include "{header}"\nvoid* instance = (void*){address};\n')
    return unit


def _build_singly(workspace: Workspace, matrix: Matrix, kernels: list[Kernel], jobs: int) -> Cost:
    units = [_unit(workspace.new_directory(), matrix, f"&{each.expression}") for each in kernels]
    commands = [[*matrix.compiler, unit, "-o", unit.with_suffix(".bin")] for unit in units]
    cost = timed_all(commands, jobs)
    for kernel, unit in zip(kernels, units, strict=True):
        if kernel.symbol.encode() not in unit.with_suffix(".bin").read_bytes():
            raise BenchError(f"the peer's binary lacks {kernel.expression}")
    return cost

"""What kjit adds when it can save nothing: one library, from an empty cache.

The cache is new in every round, so kjit's time includes identifying the toolchain.
"""

from collections.abc import Iterator

from bench import machine
from bench.measure import Command, median_walls, timed
from bench.result import Result, at_most, duration
from bench.workspace import NVCC_FLAGS, Workspace, expect_build

ROUNDS = 5


def single(workspace: Workspace) -> Iterator[Result]:
    """One RMSNorm library, cold, against calling nvcc directly."""
    source, library = machine.ROOT / "kernels/rmsnorm.cu", workspace.scratch / "rmsnorm.so"
    flags = [*NVCC_FLAGS, "-shared", "--cudart=shared", "-DDTYPE=f16", "-DBLOCK_THREADS=128"]
    nvcc: Command = [machine.nvcc(), *flags, source, "-o", library]

    def cold_build() -> Command:
        return [*workspace.build(machine.ROOT / "specs/rmsnorm.json"), "--only", "rmsnorm_f16_128"]

    expect_build(cold_build(), ready=1, compiled=1)
    ours, peer = median_walls([lambda: timed(cold_build()), lambda: timed(nvcc)], ROUNDS)
    detail = f"kjit {duration(ours)}, nvcc {duration(peer)}"
    yield at_most("wall, kjit / nvcc", ours / peer, 1.1, detail)

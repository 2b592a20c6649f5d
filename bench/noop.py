"""A build with nothing to do, against ninja's own with `deps = gcc`.

Ninja's file has 1,000 real nvcc edges, but only one is really compiled. The variants read the same
headers, so a stand-in for nvcc, on PATH during the first build only, copies that cubin and depfile
for each edge. Ninja's logs then hold what 1,000 real compiles would leave, and a no-op reads only
those logs and the files' times.
"""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from bench import machine, tiny
from bench.measure import BenchError, Command, child_page_faults, median_walls, run, timed
from bench.result import Result, SkipError, at_most, duration
from bench.workspace import NVCC_FLAGS, Workspace, expect_build

VARIANTS = 1000
ROUNDS = 21

STAND_IN = """\
#!/bin/sh
for out; do :; done
cp first.cubin "$out" && sed "1s/^first.cubin/$out/" first.d >"$out.d"
"""


def noop(workspace: Workspace) -> Iterator[Result]:
    """A no-op build of 1,000 variants, against ninja's no-op."""
    directory = workspace.new_directory()
    build = workspace.build(tiny.write_spec(directory, VARIANTS))
    ninja = _build_with_ninja(directory)
    expect_build(build, ready=VARIANTS, compiled=VARIANTS)
    expect_build(build, ready=VARIANTS, compiled=0)

    ours, peer = median_walls([lambda: timed(build), lambda: timed(ninja)], ROUNDS)
    detail = f"kjit {duration(ours)}, ninja {duration(peer)}"
    yield at_most("wall, kjit / ninja", ours / peer, 1.5, detail)

    if not child_page_faults(["sh", "-c", "env true; :"]):
        raise SkipError("this kernel does not show whether the no-op starts a process")
    faults = child_page_faults(build)
    detail = f"{faults} page faults in children"
    yield Result("processes started", "some" if faults else "none", "none", not faults, detail)


def _build_with_ninja(directory: Path) -> Command:
    """Brings a ninja build of the same variants up to date, and gives its command."""
    ninja: Command = [machine.program("ninja"), "-C", directory]
    source = directory / "fill.cu"
    source.write_text('#include "fill.cuh"\nvoid* instance = (void*)&fill<VALUE>;\n')
    flags = [*NVCC_FLAGS, "-cubin", "-MD"]
    lines = [
        "rule cubin",
        f"  command = nvcc {shlex.join(flags)} -MF $out.d -DVALUE=$value $in -o $out",
        "  depfile = $out.d",
        "  deps = gcc",
    ]
    for value in range(VARIANTS):
        lines += [f"build fill_{value}.cubin: cubin fill.cu", f"  value = {value}"]
    (directory / "build.ninja").write_text("\n".join(lines) + "\n")

    outputs: Command = ["-MT", "first.cubin", "-MF", directory / "first.d"]
    run([machine.nvcc(), *flags, *outputs, "-DVALUE=0", source, "-o", directory / "first.cubin"])
    stand_in = directory / "stand-in/nvcc"
    stand_in.parent.mkdir()
    stand_in.write_text(STAND_IN)
    stand_in.chmod(0o755)
    run(ninja, {"PATH": f"{stand_in.parent}:{os.environ['PATH']}"})

    if "cuda_runtime.h" not in run([*ninja, "-t", "deps", f"fill_{VARIANTS - 1}.cubin"]):
        raise BenchError("ninja did not record CUDA's headers")
    if "no work to do" not in run([*ninja, "-n"]):
        raise BenchError("ninja's build is not up to date")
    return ninja

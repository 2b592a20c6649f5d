"""A matrix of Triton variants, cold, against `triton.compile` in one Python process for each.

Both sides leave out line tables, and their machine code is compared.
"""

import itertools
import json
import os
from collections.abc import Iterator
from pathlib import Path

from bench import machine
from bench.measure import BenchError, Command, run, timed, timed_all
from bench.result import Result, SkipError, at_least, duration
from bench.workspace import CUDA_ARCH, Workspace

AXES = {"m": [64, 128], "n": [64, 128], "k": [32, 64], "warps": [4, 8], "stages": [2, 3]}
# Without --full the peer compiles these, in which each value of each axis is equally frequent.
SAMPLE = (0, 7, 11, 12, 18, 21, 25, 30)

PEER = """
import json, os, pathlib, sys
kernels, out, signature, point = sys.argv[1:]
os.environ.update(TRITON_CACHE_DIR=out + ".cache", TRITON_DISABLE_LINE_INFO="1")
sys.path.insert(0, kernels)
import triton
from matmul import matmul
m, n, k, warps, stages = json.loads(point)
constants, types, attributes = {"BLOCK_M": m, "BLOCK_N": n, "BLOCK_K": k}, {}, {}
for index, (name, text) in enumerate(json.loads(signature).items()):
    types[name], _, hint = text.partition(":")
    if hint == "1":
        constants[name] = 1
    elif hint:
        attributes[index,] = [["tt.divisibility", int(hint)]]
types |= dict.fromkeys(constants, "constexpr")
kernel = triton.compile(
    triton.compiler.ASTSource(matmul, types, constants, attributes),
    triton.backends.compiler.GPUTarget("cuda", 90, 32),
    {"num_warps": warps, "num_stages": stages},
)
pathlib.Path(out).write_bytes(kernel.kernel)
"""


def machine_code(cubin: Path) -> str:
    return run([machine.program("readelf"), "--hex-dump=.text.matmul", cubin])


def triton(workspace: Workspace) -> Iterator[Result]:
    """32 variants of the Triton matmul, cold, against one Python process for each."""
    python = os.environ.get("KJIT_DEV_TRITON_PYTHON")
    if not python:
        raise SkipError("KJIT_DEV_TRITON_PYTHON is not set")
    kernels, manifest = machine.ROOT / "kernels/triton", workspace.scratch / "matmul.json"
    shipped = (machine.ROOT / "specs/triton/matmul.json").read_text()
    spec = json.loads(shipped.replace("{{ dtype }}", "fp16"))
    spec |= {"name": "matmul", "sources": [str(kernels / "matmul.py")], "matrix": AXES}
    spec["triton"] |= {
        "constants": {f"BLOCK_{axis.upper()}": f"{{{{ {axis} }}}}" for axis in "mnk"},
        "num_warps": "{{ warps }}",
        "num_stages": "{{ stages }}",
    }
    manifest.write_text(json.dumps(spec))
    signature = json.dumps(spec["triton"]["signature"])
    points = list(itertools.product(*AXES.values()))
    chosen = points if workspace.full else [points[index] for index in SAMPLE]

    for jobs in workspace.jobs:
        out, theirs = workspace.new_directory(), workspace.new_directory()
        build: Command = [workspace.kjit, "build", manifest, "-q", "--arch", CUDA_ARCH]
        places: Command = ["--out", out, "--cache-dir", workspace.new_directory()]
        ours = timed([*build, *places, "--python", python, "-j", str(jobs)]).wall
        commands: list[Command] = [
            [python, "-B", "-c", PEER, kernels, theirs / str(index), signature, json.dumps(point)]
            for index, point in enumerate(chosen)
        ]
        peer = timed_all(commands, jobs).wall * len(points) / len(chosen)

        rows = json.loads((out / "aot/index.json").read_text())["artifacts"]
        built = {tuple(row["params"].values()): out / "aot" / row["path"] for row in rows}
        for index, point in enumerate(chosen):
            if machine_code(built[point]) != machine_code(theirs / str(index)):
                raise BenchError(f"the two sides made different code for {point}")
        detail = f"kjit {duration(ours)}, Python {duration(peer)}"
        detail += "" if workspace.full else f" (from {len(chosen)} of {len(points)})"
        yield at_least(f"wall, Python / kjit, -j {jobs}", peer / ours, 2, detail)

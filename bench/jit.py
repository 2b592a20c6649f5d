"""Kernels on demand through NVRTC, against `nvcc -cubin` with the same flags.

Every timed request is for a variant that nothing has compiled before. kjit's times run from the
request to the answer, so they include the lookup, the check of all headers and the cache's writes.
"""

import itertools
import json
import os
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass

from bench import machine
from bench.measure import BenchError, Command, Cost, median_walls, run, timed
from bench.result import Result, SkipError, at_least, duration
from bench.workspace import CUDA_ARCH, NVCC_FLAGS, Workspace

ROUNDS = 5


@dataclass(frozen=True)
class Gemm:
    spec: str
    name: str
    header: str
    params: dict[str, object]
    # The spec's flags and its language standard, for nvcc.
    flags: Command


def rtc_cute(workspace: Workspace) -> Iterator[Result]:
    """A CuTe Hopper GEMM on demand, against nvcc -cubin."""
    flags: Command = ["-isystem", machine.cutlass(), "-std=c++17"]
    params: dict[str, object] = {"dtype": "bfloat16", "k": 2048}
    gemm = Gemm("hopper_gemm.json", "hopper_gemm", "hopper_gemm.cuh", params, flags)
    return _compare(workspace, gemm)


def rtc_deep(workspace: Workspace) -> Iterator[Result]:
    """DeepGEMM's bfloat16 Hopper GEMM on demand, against nvcc -cubin."""
    include = os.environ.get("DEEPGEMM_INCLUDE_DIR")
    if not include:
        raise SkipError("DeepGEMM was not found; set DEEPGEMM_INCLUDE_DIR")
    flags = ["-isystem", include, "-std=c++20", "--expt-relaxed-constexpr", "--diag-suppress=161"]
    gemm = Gemm("deepgemm.json", "deepgemm_bf16", "deepgemm_bf16.cuh", {"k": 2048}, flags)
    return _compare(workspace, gemm)


def _compare(workspace: Workspace, gemm: Gemm) -> Iterator[Result]:
    common: Command = [
        *("--spec", machine.ROOT / "specs/rtc" / gemm.spec, "--arch", CUDA_ARCH, "-q"),
        *("--nvcc", machine.nvcc(), "--cache-dir", workspace.new_directory()),
    ]
    widths = itertools.count(4096, 128)
    kernels: list[str] = []

    def in_new_process() -> Cost:
        params = [f"{key}={value}" for key, value in (gemm.params | {"n": next(widths)}).items()]
        start = time.perf_counter()
        row = json.loads(run([workspace.kjit, "resolve", gemm.name, *params, *common, "--json"]))
        wall = time.perf_counter() - start
        _expect_compiled(row)
        kernels.append(row["kernels"][0]["name"])
        return Cost(wall, 0)

    def with_nvcc() -> Cost:
        source = workspace.scratch / "peer.cu"
        header = machine.ROOT / "kernels" / gemm.header
        source.write_text(f'#include "{header}"\nvoid* kernel = (void*)&{kernels[-1]};\n')
        flags = [flag for flag in NVCC_FLAGS if not flag.startswith("-std=")]
        output: Command = ["-cubin", source, "-o", source.with_suffix(".cubin")]
        return timed([machine.nvcc(), *flags, *gemm.flags, *output])

    cold = in_new_process().wall
    command: Command = [workspace.kjit, "serve", *common]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as kjit:

        def in_server() -> Cost:
            assert kjit.stdin
            assert kjit.stdout
            request = {"name": gemm.name, "params": gemm.params | {"n": next(widths)}}
            start = time.perf_counter()
            print(json.dumps(request), file=kjit.stdin, flush=True)
            answers = (answer for answer in map(json.loads, kjit.stdout) if "ok" in answer)
            _expect_compiled(next(answers, {}))
            return Cost(time.perf_counter() - start, 0)

        further, first, peer = median_walls([in_server, in_new_process, with_nvcc], ROUNDS)
    detail = f"kjit {duration(further)}, nvcc {duration(peer)}"
    yield at_least("further variant, nvcc / kjit", peer / further, 6, detail)
    detail = f"kjit {duration(first)}; with an empty cache {duration(cold)}"
    yield at_least("new process, nvcc / kjit", peer / first, 4, detail)


def _expect_compiled(answer: dict[str, object]) -> None:
    if answer.get("origin") != "compiled":
        raise BenchError(f"expected a compile, but kjit gave {answer}")

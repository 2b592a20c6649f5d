"""compile_commands.json, as clangd reads it."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from harness import RETURN_VALUE, device, library, tool
from processes import PATIENCE
from toolkits import installed

CUDA = """
#include <cuda_fp16.h>
#include <cuda/std/type_traits>
#include <mine.h>
static_assert(cuda::std::is_same_v<PAIR, Pair<int, float>> && FORCED && FOR_HOST);
static_assert(__cplusplus > 201703L);
#ifdef __clang__
static_assert(__CUDA_ARCH__ == 1000 && __CUDA_ARCH_FEAT_SM100_ALL);
#endif
__global__ void k(__half* x) { x[threadIdx.x] = __float2half(__shfl_xor_sync(~0U, 1.F, 1)); }
void launch(__half* x) { k<<<1, 32>>>(x); }
"""
NVCC_FLAGS = [
    *("-std=c++20", "--expt-relaxed-constexpr", "--use_fast_math", "-Xptxas", "-O2"),
    *("--threads=2", "-Xfatbin=-compress-all", "-Werror", "all-warnings", "-diag-suppress=177"),
    *("-Xcompiler", "-fno-gnu-unique,-Wno-class-memaccess,-DFOR_HOST", "-include", "forced.h"),
]
HIP = """
#include <hip/hip_runtime.h>
static_assert(__gfx942__ && N == 3);
__global__ void k(int* x) { x[threadIdx.x] = __builtin_amdgcn_readfirstlane(N); }
void launch(int* x) { k<<<1, 64>>>(x); }
"""


def database(project):
    return json.loads((project.out / "compile_commands.json").read_bytes())


def write_database(project, *args, code=0):
    return project.run("compile-commands", *project.selection(), *args, code=code)


def complaints(project, file):
    """clangd's errors in a file that the database must have."""
    clangd = os.environ.get("KJIT_CLANGD") or pytest.skip("KJIT_CLANGD is not set")
    argv = [clangd, f"--check={file}", "--check-locations=false", "--enable-config=false"]
    argv.append(f"--compile-commands-dir={project.out}")
    done = subprocess.run(argv, capture_output=True, text=True, timeout=PATIENCE, check=False)
    assert "Compile command from CDB" in done.stderr, done.stderr
    assert "inferred from" not in done.stderr, done.stderr
    errors = re.findall(r"^E\[.*", done.stderr, re.MULTILINE)
    assert bool(errors) == bool(done.returncode), done.stderr
    return errors


def check_all(project, *names):
    files = [Path(entry["file"]) for entry in database(project)]
    assert sorted(file.name for file in files) == sorted(names)
    assert {file.name: complaints(project, file) for file in files} == {name: [] for name in names}


@pytest.mark.parametrize(
    "toolkit", ["the machine's", pytest.param("conda's", marks=pytest.mark.toolkits)]
)
def test_clangd_reads_cuda_and_host_sources_before_any_compile(project, toolkit):
    project = project.but(arch="sm_80,sm_100a")
    if toolkit == "conda's":
        project = project.but(env={"CUDA_HOME": installed("cuda")})
    project.write("my code/k.cu", CUDA)
    project.write("my include/mine.h", "template <class, class> struct Pair;\n")
    project.write("forced.h", "#define FORCED 1\n")
    project.write("host.cpp", "#include <cuda_runtime_api.h>\n#include <mine.h>\nPAIR* pair;\n")
    project.write("plain.c", "#include <stdio.h>\nint class;\n")
    fields = {"extra_include_dirs": ["my include"], "defines": {"PAIR": "Pair<int, float>"}}
    fields |= {"extra_cuda_cflags": NVCC_FLAGS, "extra_cflags": ["-fno-gnu-unique", "-Werror"]}
    project.manifest(library("m", "my code/k.cu", "host.cpp", "plain.c", unity=True, **fields))
    write_database(project)
    assert project.status().row()["reason"] == "never built"
    check_all(project, "k.cu", "host.cpp", "plain.c")
    project.write("my code/k.cu", "#include <absent.h>\n")
    assert "absent.h" in complaints(project, project.root / "my code/k.cu")[0]


def test_clangd_reads_hip_and_the_sources_of_both_run_time_compilers(project):
    project = project.for_hip("gfx90a,gfx942,sm_90a")
    project.write("m.hip", HIP)
    kernel = "template <int N> __global__ void k(int* x) { x[threadIdx.x] = N; }\n"
    project.write("a.cuh", f"#pragma once\n{kernel}")
    project.write("b.cuh", kernel)
    flags = ["-mllvm", "-amdgpu-early-inline-all=true", "-fgpu-flush-denormals-to-zero"]
    project.manifest(
        library("m", "m.hip", defines={"N": 3}, extra_hip_cflags=flags),
        device("a", "a.cuh", rtc=True, kernels=["k<1>"]),
        device("b", "b.cuh", rtc=True, kernels=["k<1>"], vendors=["rocm"], archs=["gfx942"]),
    )
    write_database(project)
    check_all(project, "m.hip", "a.cuh", "b.cuh")


def test_clangd_reads_rendered_and_generated_sources(project):
    project.write("beside.h", "#define BESIDE 1\n")
    project.write("config.jinja", "#define N {{ n }}\n")
    text = '#include "beside.h"\n#include "config.h"\nstatic_assert(BESIDE + N == {{ n }} + 1);\n'
    project.write("a.cu.inja", text)
    project.write("b.cpp.jinja", text)
    project.script("make.sh", """echo 'int c;' >c.h; echo '#include "c.h"' >c.c""")
    fields = {"generated": {"config.h": "config.jinja"}, "generate": {"command": ["./make.sh"]}}
    project.manifest(library("m", "a.cu.inja", "b.cpp.jinja", params={"n": 4}, **fields))
    write_database(project)
    check_all(project, "a.cu", "b.cpp", "c.c")
    before = database(project)
    assert project.build().work == {"compiles": 3, "links": 1, "generators": 0}
    assert database(project) == before


def test_the_exact_commands_run_as_written(project):
    project.write("k.cu", 'extern "C" __global__ void k(PAIR* x) {}\n')
    project.write("pair.h", "template <class, class> struct Pair;\n")
    flags = ["--use_fast_math", "-include", "pair.h"]
    project.manifest(device(defines={"PAIR": "Pair<int,int>"}, extra_cuda_cflags=flags))
    [entry] = write_database(project, "--exact").report
    assert "--use_fast_math" in entry["arguments"]
    tool(*entry["arguments"], cwd=entry["directory"])
    assert (project.out / "k.cubin").read_bytes().startswith(b"\x7fELF")


@pytest.mark.quick
def test_other_specs_stay_in_the_database_and_the_last_build_stays_current(project):
    project.libraries("a", "b")
    project.manifest(library("a"))
    project.manifest(library("b"), file="b.json")
    project.build()
    write_database(project.but(specs=("b.json",)))
    assert [Path(entry["file"]).name for entry in database(project)] == ["a.c", "b.c"]
    last = project.but(specs=(), arch=None)
    assert last.status("--check").column("state") == {"a": "ready"}
    write_database(last)
    assert [Path(entry["file"]).name for entry in database(project)] == ["a.c"]
    assert "no build" in write_database(last.new_out(), code=2).stderr


@pytest.mark.quick
def test_a_generator_that_fails_is_named_and_the_rest_is_written(project):
    project.script("make.sh", "echo 'error: no luck' >&2; exit 1")
    project.write("m.c", RETURN_VALUE)
    project.manifest({"name": "made", "generate": {"command": ["./make.sh"]}}, library())
    assert re.search("made: .*no luck", write_database(project, code=1).stderr)
    assert [Path(entry["file"]).name for entry in database(project)] == ["m.c"]

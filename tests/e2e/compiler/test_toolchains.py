"""Finding toolkits in each layout, and refusing those that cannot do the job."""

import os
import re
import shutil

import pytest
from binaries import Elf, assert_rows_match_binaries
from harness import (
    NO_WORK,
    RUNTIME,
    device,
    library,
    nvcc,
    quick,
    rocm_root,
    tool,
)
from toolkits import NO_CUDA_HOME, NO_ROCM, pip_toolkit, release

# Returns the compiler's version if the runtime that got loaded has the same.
VERSIONS = """
__global__ void k() {}
extern "C" int value() {
  int runtime = 0;
  cudaRuntimeGetVersion(&runtime);
  return runtime == __CUDACC_VER_MAJOR__ * 1000 + __CUDACC_VER_MINOR__ * 10 ? runtime : -runtime;
}
"""
VERSION_KERNEL = """
#define NAME_(major, minor) version_##major##_##minor
#define NAME(major, minor) NAME_(major, minor)
extern "C" __global__ void NAME(__CUDACC_VER_MAJOR__, __CUDACC_VER_MINOR__)() {}
"""


def runtime_version(compiler):
    major, minor = release(compiler)
    return major * 1000 + minor * 10


@pytest.fixture
def second_toolkit(conda):
    if release(conda / "bin/nvcc") == release(nvcc()):
        pytest.skip("this machine's toolkit has the version of conda's")
    return conda


@pytest.mark.parametrize("found_by", ["VIRTUAL_ENV", "PATH"])
def test_a_pip_toolkit_builds_and_wins_over_the_systems(project, found_by):
    venv, home = pip_toolkit(project)
    value = venv if found_by == "VIRTUAL_ENV" else f"{venv}/bin:{project.env['PATH']}"
    project.write("m.cu", f"#include <only_in_pip.h>\n{VERSIONS}")
    project.manifest(library("m", "m.cu"))
    result = project.but(env=NO_CUDA_HOME | {found_by: value}).build("-v")
    assert str(home) in result.stderr
    shutil.rmtree(venv)
    assert project.value() == runtime_version(nvcc())


def test_a_change_to_any_part_of_the_toolkit_makes_its_output_stale(project):
    _, home = pip_toolkit(project)
    project.env["CUDA_HOME"] = home
    project.write("k.cu", "#include <only_in_pip.h>\n__global__ void k() {}\n")
    project.manifest(device())
    project.build()
    parts = ["bin/ptxas", "nvvm/bin/cicc", "nvvm/libdevice/libdevice.10.bc", "bin/nvcc.profile"]
    for part in (home / name for name in (*parts, "include/only_in_pip.h")):
        original = part.rename(project.base / "original")
        shutil.copy(original, part)
        with part.open("ab") as file:
            file.write(b"\n\n\n\n")
        assert project.status().row("k")["state"] == "stale", part
        original.replace(part)
        assert project.status().row("k")["state"] == "ready", part


@pytest.mark.toolkits
def test_a_conda_toolkit_builds_and_wins_over_the_systems(project, conda):
    project.write("m.cu", VERSIONS)
    project.manifest(library("m", "m.cu"))
    result = project.but(env=NO_CUDA_HOME | {"CONDA_PREFIX": conda}).build()
    assert project.value() == runtime_version(conda / "bin/nvcc")
    assert_rows_match_binaries(project, result.rows)


@pytest.mark.toolkits
def test_another_toolkit_is_a_miss_however_it_is_named(project, second_toolkit):
    def version(result):
        [kernel] = Elf(project.aot / result.row("k")["path"]).kernels()
        return tuple(map(int, kernel.split("_")[1:]))

    project.write("k.cu", VERSION_KERNEL)
    project.manifest(device())
    assert version(project.build()) == release(nvcc())
    other = project.but(env={"CUDA_HOME": second_toolkit})
    assert "toolchain" in other.status().row("k")["reason"]
    assert version(other.build()) == release(second_toolkit / "bin/nvcc")

    assert project.but(env=NO_CUDA_HOME | {"CUDA_PATH": second_toolkit}).build().work == NO_WORK
    flagged = other.build("--nvcc", nvcc())
    assert (version(flagged), flagged.work) == (release(nvcc()), NO_WORK)


@pytest.mark.toolkits
def test_which_architectures_exist_is_asked_of_the_toolkit(project, second_toolkit):
    compilers = (nvcc(), second_toolkit / "bin/nvcc")
    known = [set(tool(compiler, "--list-gpu-code").split()) for compiler in compilers]
    arch = min(known[0] ^ known[1], default=None)
    if not arch:
        pytest.skip("this machine's toolkit knows the same targets as conda's")
    project.write("k.cu", VERSION_KERNEL)
    project.manifest(device())
    for compiler, archs in zip(compilers, known, strict=True):
        result = project.but(arch=arch).build("--nvcc", compiler, code=0 if arch in archs else 2)
        assert arch in result.stdout + result.stderr


@pytest.mark.parametrize(
    ("source", "field", "flag"),
    [
        quick("k.cu", "extra_cuda_cflags", "--no-such-flag"),
        ("k.cu", "extra_cuda_cflags", "-std=c++99"),
        ("k.hip", "extra_hip_cflags", "-fno-such-flag"),
        ("k.cpp", "extra_cflags", "-fno-such-flag"),
    ],
)
def test_a_flag_that_the_toolchain_lacks_is_refused_before_compiling(
    project, spy, source, field, flag
):
    project = project.for_hip("sm_90a,gfx942") if source == "k.hip" else project
    project.libraries("good")
    project.write(source, "")
    project.manifest(library("good"), library("k", source, **{field: [flag]}))
    assert flag.removeprefix("-std=") in project.build(code=2).stderr
    assert spy.compiles() == 0


@pytest.mark.quick
@pytest.mark.parametrize("setting", ["--nvcc", "--hipcc", "CXX", "CUDA_HOME", "ROCM_PATH"])
@pytest.mark.parametrize("state", ["absent", "broken"])
def test_a_named_toolchain_that_does_not_work_exits_3_with_no_substitute(project, setting, state):
    hip = setting in ("--hipcc", "ROCM_PATH")
    source, program = ("m.hip", "hipcc") if hip else ("m.cu", "nvcc")
    if setting == "CXX":
        source, program = "m.c", "g++"
    home = project.base / "toolkit"
    if state == "broken":
        project.script(home / "bin" / program, "echo 'cannot execute' >&2; exit 1")
    project.write(source, "")
    project.manifest(library("m", source))
    named = home if setting in ("CUDA_HOME", "ROCM_PATH") else home / "bin" / program
    args, env = ([setting, named], {}) if setting.startswith("-") else ([], {setting: named})
    result = project.but(arch="gfx942" if hip else "sm_90a", env=env).build(*args, code=3)
    assert str(home) in result.stderr


def test_without_rocm_the_message_says_what_to_set(project):
    if os.path.exists("/opt/rocm"):
        pytest.skip("this machine has ROCm in /opt/rocm")
    tools = project.base / "bin"
    tools.mkdir()
    for name in ("g++", "gcc", "c++", "as", "ld", "ninja"):
        if found := shutil.which(name):
            (tools / name).symlink_to(found)
    project.write("k.hip", "")
    project.manifest(device("k", "k.hip"))
    bare = project.but(arch="gfx942", env=NO_ROCM | {"PATH": tools, "CONDA_PREFIX": None})
    assert re.search("ROCM_PATH|--hipcc", bare.build(code=3).stderr)


def test_a_vendor_that_is_not_asked_for_needs_no_toolchain(project):
    project.write("k.cu", f"{RUNTIME}__global__ void k() {{}}\n")
    project.manifest(device(vendors=["cuda", "rocm"]))
    result = project.but(env=NO_ROCM | {"ROCM_PATH": project.base / "absent"}).build()
    assert [row["vendor"] for row in result.ready] == ["cuda"]


def test_rocm_home_is_honoured_as_rocm_path_is(project):
    project.write("k.hip", f"{RUNTIME}__global__ void k() {{}}\n")
    project.manifest(device("k", "k.hip"))
    result = project.but(arch="gfx1100", env=NO_ROCM | {"ROCM_HOME": rocm_root()}).build()
    assert_rows_match_binaries(project, result.rows)
    assert project.for_hip("gfx1100").build().work == NO_WORK


def test_a_real_hipcc_builds_a_library_and_a_code_object(project):
    hipcc = shutil.which("hipcc") or pytest.skip("this machine has no ROCm with hipcc")
    source = 'extern "C" __global__ void k() {}\nextern "C" int value() { return 7; }\n'
    project.write("k.hip", RUNTIME + source)
    project.manifest(device("k", "k.hip"), library("m", "k.hip"))
    result = project.but(arch="gfx90a", env=NO_ROCM).build("--hipcc", hipcc)
    assert_rows_match_binaries(project, result.rows)
    assert project.value("m", "rocm") == 7

"""What is particular to nvcc and to HIP's compiler: linking, passes, line tables and symbols."""

import json
import os
import shutil

import pytest
from binaries import Elf, assert_rows_match_binaries
from harness import NO_WORK, RUNTIME, device, library, nvcc, python, quick, tool

pytestmark = pytest.mark.usefixtures("known_toolchains")

LAUNCHER = """
#include <cassert>
namespace { __global__ void hidden(int* out) { assert(out); *out = 1; } }
static __global__ void local(int* out) { *out = 2; }
extern "C" void launch(int* out) { hidden<<<1, 1>>>(out); local<<<1, 1>>>(out); }
extern "C" const char* text() { return __FILE__; }
"""
MAPPED = "import ctypes, sys; ctypes.CDLL(sys.argv[1]); print(open('/proc/self/maps').read())"
VENDORS = ["cuda", "rocm"]


def for_vendor(project, vendor):
    return project.for_hip() if vendor == "rocm" else project


@pytest.mark.parametrize("vendor", [quick("cuda"), "rocm"])
def test_a_library_loads_and_is_the_same_from_any_directory(project, vendor):
    project = for_vendor(project, vendor)
    project.write("m.cu", f"#undef NDEBUG\n{RUNTIME}{LAUNCHER}")
    project.manifest(library("m", "m.cu", vendors=VENDORS))
    assert_rows_match_binaries(project, project.build().ready)
    assert project.text("m", vendor).removeprefix("./") == "src/m.cu"

    moved = project.new_out().but(root=project.base / "another/checkout")
    shutil.copytree(project.root, moved.root)
    assert moved.build().work == NO_WORK
    assert moved.clean_build() == project.shipped()


def test_a_moved_aot_directory_uses_its_own_cuda_runtime(project):
    project.write("m.cu", LAUNCHER)
    project.manifest(library("m", "m.cu"))
    project.build()
    [runtime] = project.aot.glob("lib/libcudart.so*")
    assert not runtime.is_symlink()
    assert f"lib/{runtime.name}" in (project.aot / "checksums.txt").read_text()

    good = project.shipped()
    runtime.unlink()
    runtime.write_bytes(b"")
    assert project.build().compiles == 0
    assert project.shipped() == good

    moved = project.aot.rename(project.base / "shipped")
    maps = tool(*python(MAPPED, moved / "cuda/m/m.so"), env={}).split()
    assert {word for word in maps if "libcudart" in word} == {f"{moved}/lib/{runtime.name}"}


def test_anonymous_namespaces_of_units_from_one_file_stay_apart(project):
    # nvcc makes these symbols global, and tells them apart by an id that kjit chooses.
    project.write(
        "part.cu",
        "namespace { struct Local { static constexpr int n = N; }; }\n"
        "template <class T> __attribute__((noinline)) int get() { return T::n; }\n"
        "template <class T> __global__ void k(int* out) { *out = T::n; }\n"
        "static int (*volatile getter)() = get<Local>;\n"
        'extern "C" { extern int total; extern void* kernels[]; }\n'
        "static int added = (kernels[N / 10] = (void*)k<Local>, total += getter());\n",
    )
    project.write(
        "m.c",
        "int total;\nvoid* kernels[3];\n"
        "int value(void) { return kernels[1] != kernels[2] ? total : -1; }\n",
    )
    part = {"path": "part.cu", "matrix": {"n": [10, 20]}, "defines": {"N": "{{ n }}"}}
    project.manifest(library("m", "m.c", part))
    project.build()
    assert project.value() == 30


@pytest.mark.parametrize("vendor", VENDORS)
def test_device_linking_resolves_a_function_in_another_unit(project, vendor):
    project = for_vendor(project, vendor)
    project.write("callee.cu", f"{RUNTIME}__device__ int twice(int x) {{ return 2 * x; }}\n")
    project.write(
        "caller.cu",
        f"{RUNTIME}__device__ int twice(int);\n"
        "__global__ void k(int* out) { *out = twice(*out); }\n"
        'extern "C" int value() { return 7; }\n',
    )
    fields = {"vendors": VENDORS, "needs_device_linking": True}
    project.manifest(library("m", "caller.cu", "callee.cu", **fields))
    assert_rows_match_binaries(project, project.build().ready)
    assert project.value("m", vendor) == 7

    project.write("callee.cu", f"{RUNTIME}__device__ int renamed(int x) {{ return 2 * x; }}\n")
    result = project.build(code=1)
    assert result.compiles == 1
    assert "twice" in result.stderr


@pytest.mark.parametrize(
    ("vendor", "archs", "first_only"),
    [("cuda", "sm_80,sm_90a", "__CUDA_ARCH__ == 800"), ("rocm", "gfx90a,gfx942", "__gfx90a__")],
)
def test_a_header_read_for_only_one_target_of_a_library_is_tracked(
    project, vendor, archs, first_only
):
    project = for_vendor(project, vendor).but(arch=archs)
    project.write("v.h", "")
    head = f'#if {first_only}\n#include "v.h"\n#endif\n'
    project.write("m.cu", f"{RUNTIME}{head}__global__ void k() {{}}\n")
    project.manifest(library("m", "m.cu", vendors=VENDORS))
    assert_rows_match_binaries(project, project.build().ready)
    project.write("v.h", "#error seen by one pass\n")
    assert "seen by one pass" in project.build(code=1).stderr


def test_a_library_for_sm_90a_may_use_its_special_instructions(project):
    project.write("m.cu", '__global__ void k() { asm volatile("wgmma.fence.sync.aligned;"); }\n')
    project.manifest(library("m", "m.cu"))
    project.build()
    assert Elf(project.library_path()).targets() == {"sm_90a"}


@pytest.mark.quick
def test_ptx_is_a_source_for_each_target(project):
    def write(name):
        entry = f".visible .entry {name}() {{ ret; }}"
        project.write("k.ptx", f".version 8.0\n.target sm_80\n.address_size 64\n{entry}\n")

    project.manifest(device("k", "k.ptx"))
    for name in ("before", "after"):
        write(name)
        rows = project.but(arch="sm_80,sm_90a").build().rows
        assert_rows_match_binaries(project, rows)
        assert [row["kernels"][0]["symbol"] for row in rows] == [name, name]


@pytest.mark.parametrize("vendor", VENDORS)
def test_line_info_and_debug_info_are_built_on_request(project, vendor):
    def sections(*args):
        [row] = project.build(*args).ready
        binary = Elf(project.aot / row["path"])
        assert (os.fsencode(project.base) in binary.data) == bool(args)
        return binary.sections.keys()

    project = for_vendor(project, vendor)
    project.write("k.cu", f"{RUNTIME}__global__ void k(int* out) {{ *out = 1; }}\n")
    project.manifest(device(vendors=VENDORS))
    assert ".debug_line" not in sections()
    assert ".debug_line" in sections("--lineinfo")
    assert ".debug_info" in sections("--debug")
    assert project.build().work == NO_WORK


def test_a_row_gives_the_resources_that_ptxas_reports(project):
    source = project.write(
        "k.cu",
        'extern "C" __global__ void k(float* out) {\n'
        "  __shared__ float tile[256];\n"
        "  tile[threadIdx.x] = out[threadIdx.x];\n"
        "  __syncthreads();\n"
        "  out[threadIdx.x] = tile[255 - threadIdx.x];\n"
        "}\n",
    )
    project.manifest(device())
    [kernel] = project.but(arch="sm_80").build().row("k")["kernels"]
    command = f'"$0" -cubin -arch=sm_80 -Xptxas -v "$1" -o {project.base}/k.cubin 2>&1'
    said = tool("sh", "-c", command, nvcc(), source)
    assert f"Used {kernel['registers']} registers" in said
    assert (kernel["arch"], kernel["shared_bytes"], kernel["spill_bytes"]) == ("sm_80", 1024, 0)


@pytest.mark.parametrize("vendor", VENDORS)
def test_gpu_diagnostics_name_the_users_file_and_line(project, vendor):
    project = for_vendor(project, vendor)
    project.write("my code/k.cu", "\n\nint a = not_declared;\n")
    project.manifest(device("k", "my code/k.cu", vendors=VENDORS, defines={"A": "1"}))
    [row] = [row for row in project.build(code=1).rows if row["state"] == "failed"]
    position = "(3)" if vendor == "cuda" else ":3:"
    assert f"{project.root}/my code/k.cu{position}" in row["reason"]
    assert "not_declared" in row["reason"]
    [entry] = json.loads((project.out / "compile_commands.json").read_bytes())
    assert entry["file"].endswith("my code/k.cu")

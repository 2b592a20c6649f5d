"""Manifests that `kjit init` writes must build as they are."""

import json
import shlex
import shutil

import pytest
from harness import RETURN_VALUE, call, nvcc, snapshot, tool


@pytest.fixture
def project(project):
    return project.but(specs=("kjit.json",))


def draft(project, *args):
    return json.loads(project.run("init", "-o", "-", *args).stdout)


def database(project, *commands):
    entries = [
        {"directory": str(project.root / "build"), "file": file, "command": command}
        for file, command in commands
    ]
    return project.write("build/compile_commands.json", json.dumps(entries))


def test_the_starter_builds_for_both_vendors_by_the_command_that_is_printed(project):
    report = project.run("init", "--json", "--arch", "sm_90a,gfx942").report
    assert report["files"] == ["kjit.json", "kernels/scale.cu"]
    command = shlex.split(report["next"])[1:]
    result = project.for_hip().run(*command, "--only", "scale_float_128", "--json")
    assert [(row["vendor"], len(row["kernels"])) for row in result.ready] == [
        ("cuda", 1),
        ("rocm", 1),
    ]


def test_existing_sources_get_their_headers_libraries_and_device_linking(project):
    project.write("include/my/value.cuh", "#define VALUE 6\n__device__ int twice(int x);\n")
    project.write("src/twice.cu", '#include "my/value.cuh"\n#include "part.cu"\n')
    project.write("src/part.cu", "__device__ int twice(int x) { return 2 * x; }\n")
    project.write(
        "src/launch.cu",
        "#include <cuda.h>\n#include <my/value.cuh>\n"
        "__global__ void k(int* x) { *x = twice(*x); }\n"
        "void launch(int* x) { k<<<1, 1>>>(x); }\n",
    )
    project.write("src/value.c", f"#define VALUE 6\n{RETURN_VALUE}")
    project.write("tests/check.cu", "int main() {}\n")
    project.write("build/CMakeCache.txt", "")
    project.write("build/CMakeFiles/id.cu", "#error\n")
    result = project.run("init", "--name", "m")
    assert "check.cu" in result.stderr
    assert "part.cu" in result.stderr
    assert json.loads((project.root / "kjit.json").read_text()) == {
        "name": "m",
        "sources": ["src/launch.cu", "src/twice.cu", "src/value.c"],
        "extra_include_dirs": ["include"],
        "needs_device_linking": True,
    }
    project.build()
    assert project.value() == 6

    project.write("src/blas.cu", "#include <cublas_v2.h>\nvoid f() { cuInit(0); }\n")
    assert draft(project, "src/blas.cu")["extra_ldflags"] == ["-lcuda", "-lcublas"]


def test_hip_sources_become_code_objects(project):
    source = '#include <hip/hip_runtime.h>\nextern "C" __global__ void k() {}\n'
    project.write("kernels/a b.hip", source)
    project.write("kernels/ported.cu", source)
    assert draft(project, "kernels/ported.cu")["vendors"] == ["rocm"]
    result = project.run("init", "kernels/a b.hip", "--device", "-o", "specs/a.json")
    assert "next: kjit build specs/a.json" in result.stdout
    [row] = project.for_hip().but(specs=("specs/a.json",)).build().ready
    assert row["path"] == "rocm/a_b/a_b.gfx942.hsaco"


def test_a_cmake_project_moves_over(project):
    cmake = shutil.which("cmake") or pytest.skip("no cmake")
    project.write(
        "CMakeLists.txt",
        """cmake_minimum_required(VERSION 3.20)
        project(demo CXX CUDA)
        add_library(ops SHARED src/k.cu src/host.cpp)
        target_include_directories(ops PRIVATE "my include")
        target_compile_definitions(ops PRIVATE BASE=40 "TEXT=\\"a b\\"")
        target_compile_options(ops PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--use_fast_math -Wall>)
        set_source_files_properties(src/host.cpp PROPERTIES COMPILE_DEFINITIONS MORE=2)
        add_executable(tool src/tool.cpp)""",
    )
    project.write("my include/base.h", "static_assert(sizeof TEXT == 4, TEXT);\n")
    project.write("src/k.cu", "#include <base.h>\n__global__ void k() {}\nint base = BASE;\n")
    project.write("src/host.cpp", f"extern int base;\n#define VALUE base + MORE\n{RETURN_VALUE}")
    project.write("src/tool.cpp", "int main() {}\n")
    settings = [f"CUDA_COMPILER={nvcc()}", "CUDA_ARCHITECTURES=80-real", "BUILD_TYPE=Release"]
    settings += ["EXPORT_COMPILE_COMMANDS=ON", "CUDA_COMPILER_WORKS=1", "CXX_COMPILER_WORKS=1"]
    tool(cmake, "-B", "build", *(f"-DCMAKE_{one}" for one in settings), cwd=project.root)
    drafted = project.run("init", "--from", "build")
    assert "kjit build kjit.json --arch sm_80\n" in drafted.stdout
    assert "without GPU code: tool.cpp" in drafted.stderr
    shutil.rmtree(project.root / "build")
    spec = json.loads((project.root / "kjit.json").read_text())
    assert "--use_fast_math" in spec["extra_cuda_cflags"]
    assert spec["extra_include_dirs"] == ["my include"]
    project.build()
    assert project.value("ops") == 42


@pytest.mark.quick
def test_the_commands_of_a_pytorch_extension_are_translated(project):
    torch = project.base / "site-packages/torch"
    for name in ("include/torch/extension.h", "lib/libc10.so", "lib/libtorch.so"):
        project.write(torch / name, "")
    project.write("ext.cpp", "")
    project.write("k.cu", "")
    shared = f"-DTORCH_EXTENSION_NAME=my_ext -isystem {torch}/include -std=c++17"
    cuda = (
        "-D__CUDA_NO_HALF_OPERATORS__ --expt-relaxed-constexpr -Xptxas -v "
        "-gencode=arch=compute_90a,code=sm_90a -gencode arch=compute_80,code=compute_80 "
        "--compiler-options ''\"'\"'-fPIC'\"'\"'' -ccbin g++-12"
    )
    depends = "--generate-dependencies-with-compile --dependency-output k.o.d"
    file = database(
        project,
        ("../ext.cpp", f"ccache c++ -MMD -MF ext.o.d {shared} -fPIC -c ../ext.cpp -o ext.o"),
        ("../k.cu", f"nvcc {depends} {shared} {cuda} -c ../k.cu -o k.o"),
        ("ext.o", "c++ ext.o k.o -shared -o my_ext.so"),
    )
    assert draft(project, file) == {
        "name": "my_ext",
        "sources": ["ext.cpp", {"path": "k.cu", "defines": {"__CUDA_NO_HALF_OPERATORS__": True}}],
        "defines": {"TORCH_EXTENSION_NAME": "my_ext"},
        "extra_system_include_dirs": [f"{torch}/include"],
        "extra_cuda_cflags": ["-UNDEBUG", "--expt-relaxed-constexpr", "-Xptxas", "-v"],
        "extra_cflags": ["-UNDEBUG"],
        "extra_ldflags": [f"-L{torch}/lib", "-lc10", "-ltorch"],
    }
    report = project.run("init", "--from", file, "--json").report
    assert set(report["next"].split()[-1].split(",")) == {"compute_80", "sm_90a"}
    assert any("CXX=g++-12" in note for note in report["notes"])


def test_a_hip_command_with_braces_in_a_macro_builds(project):
    text = 'int table[1][1] = TABLE;\nextern "C" int value() { return table[0][0]; }\n'
    project.write("k.cpp", text)
    command = "hipcc --offload-arch=gfx942 '-DTABLE={{7}}' -O2 -o CMakeFiles/m.dir/k.o -c ../k.cpp"
    result = project.run("init", "--from", database(project, ("../k.cpp", command)))
    assert "--arch gfx942" in result.stdout
    project.for_hip().build()
    assert call(project.library_path("m", "rocm"), "value") == "7\n"


@pytest.mark.quick
def test_nothing_is_overwritten_and_bad_input_is_named(project):
    project.write("kernels/scale.cu", "// mine\n")
    before = snapshot(project.root)
    assert "kernels/scale.cu exists" in project.run("init", "--starter", code=2).stderr
    assert snapshot(project.root) == before
    project.write("kjit.json", "mine")
    assert "--force" in project.run("init", code=2).stderr
    project.run("init", "--force")
    assert json.loads((project.root / "kjit.json").read_text())["sources"] == ["kernels/scale.cu"]

    project.write("docs/notes.txt", "[1]")
    host_only = database(project, ("a.c", "cc -c a.c"))
    for args, message in [
        (["absent.cu"], "no file or directory absent.cu"),
        (["docs/notes.txt"], "is no .cu"),
        (["docs"], "no .cu or .hip file in docs"),
        (["--from", "absent.json"], "CMAKE_EXPORT_COMPILE_COMMANDS"),
        (["--from", "docs/notes.txt"], "no compilation database"),
        (["--from", host_only], "no CUDA or HIP source"),
        (["--name", "../up"], "--name"),
    ]:
        assert message in project.run("init", "-o", "new.json", *args, code=2).stderr
    assert not (project.root / "new.json").exists()


def test_a_draft_keeps_what_the_compiler_made_of_repeated_flags_and_lists(project):
    source = project.write("k.cu", "__global__ void k() {}\n")
    commands = database(project, (str(source), f"nvcc -O1 -O3 -DA=1,B=2 --keep -c {source}"))
    spec = draft(project, "--from", commands)
    assert {name: str(value) for name, value in spec["defines"].items()} == {"A": "1", "B": "2"}
    assert spec["extra_cuda_cflags"] == ["-UNDEBUG"]

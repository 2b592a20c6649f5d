"""A library that is called ready loads, here and wherever its AOT directory goes."""

import json
import re
import shutil

import pytest
from harness import NO_WORK, RUNTIME, call, device, library, quick, tool

pytestmark = pytest.mark.usefixtures("known_toolchains")

CALLS_OWN = "int own(void);\nint value(void) { return own(); }\n"


def shared(project, path, source, *flags):
    file = project.write(f"{path}.c", source)
    tool("gcc", "-shared", "-fPIC", file, "-o", project.root / path, *flags)


def dynamic(path, tag):
    return re.findall(rf"\({tag}\).*\[(.*)\]", tool("readelf", "-d", path))


@pytest.mark.quick
def test_an_undefined_symbol_fails_the_build_unless_it_is_allowed(project):
    source = 'template <int N> int launch();\nextern "C" int value() { return launch<64>(); }\n'
    project.write("m.cpp", source)
    project.manifest(library("m", "m.cpp"))
    assert "int launch<64>()" in project.build(code=1).row("m")["reason"]
    for pattern in ("*launch<*", "_Z6launch*"):
        project.manifest(library("m", "m.cpp", allow_undefined=[pattern]))
        project.build()
    project.manifest(library("m", "m.cpp", allow_undefined=["other*"]))
    project.build(code=1)


@pytest.mark.parametrize(
    ("declaration", "use", "code"),
    [
        (
            'extern "C" int PyLong_FromLong(), _Py_Dealloc();',
            "PyLong_FromLong() + _Py_Dealloc()",
            0,
        ),
        ('extern "C" int TVMFFIEnvGetStream();', "TVMFFIEnvGetStream()", 0),
        ("namespace c10::cuda { int device_count(); }", "c10::cuda::device_count()", 0),
        ("[[gnu::weak]] int optional();", "optional()", 0),
        ("namespace at { struct Tensor; } int mine(at::Tensor*);", "mine(nullptr)", 1),
        ('extern "C" int Pyramid();', "Pyramid()", 1),
    ],
)
def test_only_a_frameworks_own_symbols_are_left_to_the_process(project, declaration, use, code):
    project.write("m.cpp", f"{declaration}\nint value() {{ return {use}; }}\n")
    project.manifest(library("m", "m.cpp"))
    project.build(code=code)


@pytest.mark.parametrize("flags", [quick(["-Llibs", "-lown"]), ["libs/libown.so"]])
def test_own_libraries_and_theirs_travel_with_the_directory(project, flags):
    shared(project, "libs/libdeep.so.2", "int deep(void) { return 5; }", "-Wl,-soname,libdeep.so.2")
    own = "int deep(void); int own(void) { return deep() + N; }"
    shared(project, "libs/libown.so", own, "-DN=1", project.root / "libs/libdeep.so.2")
    project.write("m.c", CALLS_OWN)
    project.manifest(library(extra_ldflags=flags))
    project.build()
    assert project.value() == 6
    assert str(project.base).encode() not in project.library_path().read_bytes()

    shared(project, "libs/libown.so", own, "-DN=2", project.root / "libs/libdeep.so.2")
    project.status("--check", code=1)
    project.build()
    moved = project.but(root=shutil.copytree(project.root, project.new_path("moved"))).new_out()
    assert moved.build().work == NO_WORK
    reused = moved.cold()
    assert reused.build("--aot", project.aot).row("m")["origin"] == "aot"
    assert reused.shipped() == moved.shipped() == project.shipped()

    shutil.rmtree(project.root)
    moved.run("verify", project.aot, "--arch", "sm_90a")
    assert call(project.library_path(), "value") == "7\n"


def test_two_libraries_of_one_name_are_an_error(project):
    project.write("m.c", CALLS_OWN)
    for number in (1, 2):
        shared(project, f"libs{number}/libown.so", f"int own(void) {{ return {number}; }}")
    flags = ["-Llibs{{ n }}", "-lown"]
    project.manifest(library("m{{ n }}", "m.c", matrix={"n": [1, 2]}, extra_ldflags=flags))
    result = project.run("build", *project.selection(), code=1)
    assert "both would be aot/lib/libown.so" in result.stderr


def test_a_library_on_demand_finds_its_own_libraries(project):
    shared(project, "libs/libown.so", "int own(void) { return 3; }")
    project.write("m.c", CALLS_OWN)
    project.manifest(library(extra_ldflags=["-Llibs", "-lown"]))
    project.build()
    found = project.run("resolve", "m", "--spec", "spec.json", "--arch", "sm_90a", "--no-jit")
    assert call(found.stdout.strip(), "value") == "3\n"


@pytest.mark.parametrize(
    ("arch", "need"), [("sm_90a", "libnvrtc.so"), ("gfx942", "libamdhip64.so")]
)
def test_a_toolkits_libraries_are_needs_and_no_paths(project, arch, need):
    project = project.for_hip() if arch == "gfx942" else project
    uses = "#ifndef __HIP__\n#include <nvrtc.h>\nauto version = nvrtcVersion;\n#endif\n"
    project.write("m.cu", f"{RUNTIME}{uses}__global__ void k() {{}}\n")
    flags = ["-lnvrtc"] if arch == "sm_90a" else []
    project.manifest(library("m", "m.cu", vendors=["cuda", "rocm"], extra_ldflags=flags))
    [row] = project.build().ready
    assert dynamic(project.aot / row["path"], "RUNPATH") == ["$ORIGIN/../../lib"]
    assert need in json.dumps(project.index()["artifacts"])
    assert not list(project.aot.glob(f"lib/{need}*"))


@pytest.mark.parametrize(
    ("arch", "output", "options"),
    [
        ("sm_90a", device, ["--lineinfo"]),
        ("sm_90a", device, ["--debug", "--plain"]),
        ("sm_90a", library, ["--debug"]),
        ("gfx942", device, ["--lineinfo"]),
    ],
)
def test_line_tables_name_the_files_of_this_checkout(project, arch, output, options):
    project = project.for_hip() if arch == "gfx942" else project
    body = "inline __host__ __device__ __noinline__ int {}(int x) {{ return x * x; }}\n"
    project.write("my include/square.h", body.format("square"))
    project.write("made.h.inja", body.format("made"))
    includes = '#include "square.h"\n#include "made.h"\n'
    uses = (
        "__global__ void k(int* x) { *x = square(made(*x)); }\nint f() { return square(made(2)); }"
    )
    project.write("kernels/k.cu", f"{RUNTIME}{includes}{uses}\n")
    fields = {"extra_include_dirs": ["my include"], "generated": {"made.h": "made.h.inja"}}
    project.manifest(output("k", "kernels/k.cu", vendors=["cuda", "rocm"], **fields))
    project.build(*options)
    moved = project.but(root=shutil.copytree(project.root, project.new_path("moved"))).new_out()
    [row] = moved.build(*options).ready
    table = tool("readelf", "--wide", "--debug-dump=rawline", moved.aot / row["path"])
    directories = re.findall(r"\s(/[^\t\n]*)$", table, re.MULTILINE)
    names = re.findall(r"(?:\t|\): )([^\t\n()]+\.(?:h|cu))$", table, re.MULTILINE)
    named = {project.root / directory / name for directory in directories for name in names}
    assert {moved.root / "kernels/k.cu", moved.root / "my include/square.h"} <= named
    assert any(file.name == "made.h" and file.is_file() for file in named)
    assert str(project.root) not in table


def test_an_own_library_that_cannot_load_fails_the_build(project):
    shared(project, "other/libdeep.so", "int deep(void) { return 5; }")
    own = "int deep(void); int own(void) { return deep(); }"
    project.write("m.c", CALLS_OWN)
    for its_flags, more, cause in [
        ([], [], "nothing defines deep"),
        ([project.root / "other/libdeep.so"], [], "by that path"),
        ([f"-L{project.root}/other", "-ldeep"], [], "nothing defines deep"),
        ([f"-L{project.root}/other", "-ldeep"], ["-Wl,-rpath-link,other"], ""),
    ]:
        shared(project, "libs/libown.so", own, *its_flags)
        project.manifest(library(extra_ldflags=["-Llibs", "-lown", *more]))
        assert cause in project.build(code=int(bool(cause))).row("m")["reason"]
    assert project.value() == 5

"""libkjit from C and C++. The cases are in tests/runtime/runtime_test.cpp."""

import re

import pytest
from harness import REPOSITORY, Project, rocm_root, tool
from runtime_project import BUILD, environment, prepare, scale_spec, stand_in

LIBRARY = BUILD / "lib/libkjit.so"


@pytest.fixture(scope="module")
def ready(tmp_path_factory):
    with Project.create(tmp_path_factory.mktemp("runtime")) as project:
        prepare(project)
        yield project


def run_cases(project, tag, **changes):
    program = BUILD / "bin/kjit_runtime_test"
    if not program.exists():
        pytest.skip(f"{program} is not built")
    env = environment(project, **changes)
    assert "All tests passed" in tool(program, tag, cwd=project.root, env=env)


@pytest.mark.quick
def test_prebuilt_kernels_launch_with_no_toolkit_process_or_cache(ready):
    nothing = ready.base / "nothing"
    run_cases(ready, "[cuda]", PATH="", KJIT_EXECUTABLE=nothing, KJIT_CACHE_DIR=nothing)
    assert not nothing.exists()


@pytest.mark.quick
def test_the_child_compiles_on_demand(ready):
    run_cases(ready, "[child]")


def test_hip_launches(ready):
    hip = ready.for_hip("gfx942:xnack-").new_out().but(specs=("hip.json",))
    hip.manifest(scale_spec([1]), file="hip.json")
    hip.build()
    runtime = stand_in("hip", ready.base / "hip")
    run_cases(hip, "[hip]", LD_LIBRARY_PATH=runtime, KJIT_AOT_PATH=hip.out)


def test_the_real_hip_runtime_has_every_function_that_is_called():
    called = set(re.findall(r'"(hip\w+)"', (REPOSITORY / "src/runtime/hip.cpp").read_text()))
    exported = re.findall(r" T (\w+)", tool("nm", "-D", rocm_root() / "lib/libamdhip64.so"))
    assert len(called) > 10
    assert called <= set(exported)


def test_the_library_keeps_to_itself():
    exported = re.findall(r"\S+$", tool("nm", "-D", "--defined-only", LIBRARY), re.MULTILINE)
    header = REPOSITORY / "include/kjit/kjit.h"
    assert set(exported) == set(re.findall(r"^KJIT_API .*?(kjit_\w+)\(", header.read_text(), re.M))
    needed = re.findall(r"NEEDED.*\[(.*?)\.so", tool("readelf", "-d", LIBRARY))
    system = {"libc", "libm", "libdl", "libpthread", "librt", "libgcc_s"}
    assert {name for name in needed if not name.startswith("ld-")} <= system
    tool("gcc", "-std=c99", "-pedantic", "-Wall", "-Werror", "-fsyntax-only", "-x", "c", header)

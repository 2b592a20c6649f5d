"""Why something is or was rebuilt, why it differs elsewhere, and how to compile it by hand."""

import json
import os
import shutil

import pytest
from binaries import Elf
from harness import RETURN_TEXT, RETURN_VALUE, RUNTIME, call, device, library, snapshot, tool
from toolkits import pip_toolkit


def explain(project, *args, code=0):
    return project.run("explain", "--out", project.out, *args, code=code)


def changes(project, name="m", *args):
    row = explain(project, name, "--json", *args).row(name)
    return [f"{one['subject']} {one['change']}" for one in row["differences"]]


def by_hand(project, name):
    """Runs the commands in an empty directory, and returns that."""
    directory = project.new_path("by-hand")
    directory.mkdir()
    script = explain(project, name, "--commands").stdout
    tool("sh", "-c", script, cwd=directory, env={"PATH": project.env["PATH"]})
    return directory


@pytest.mark.quick
def test_every_change_is_named_before_the_rebuild_and_long_after(project):
    project.libraries("m", "other")
    project.build()
    assert "has not been rebuilt" in explain(project, "m").stdout
    header = project.set_value("m", 5)
    fields = {"defines": {"A": 1}, "extra_cflags": ["-O1"], "extra_ldflags": ["-lm"]}
    project.manifest(library("m", **fields), library("other"))
    expected = ["defines added -DA=1", "flags -O3 -> -O1", "flags added -lm", f"{header} changed"]

    before = snapshot(project.out)
    assert changes(project) == expected
    assert changes(project, "other") == []
    text = explain(project).stdout
    assert "m (sm_90a) is stale\n  Since the last build:\n    defines: added -DA=1\n" in text
    assert "other (sm_90a) is ready" in text
    assert snapshot(project.out) == before

    project.build()
    project.set_value("other", 9)
    project.build()
    project.build()
    assert changes(project) == expected
    assert "is ready\n  It was last rebuilt because:" in explain(project, "m").stdout


def test_a_rebuild_from_the_same_inputs_blames_the_cache(project):
    project.libraries("m")
    project.build()
    project.run("clear-cache")
    project.build()
    assert "from the same inputs: not in the cache" in explain(project, "m").stdout
    assert changes(project) == []


def test_a_shadowing_header_a_variable_and_a_new_source_are_named(project):
    project.write("m.c", f"#include <v.h>\n{RETURN_VALUE}")
    project.write("late/v.h", "#define VALUE 1\n")
    project.write("early/other.h", "")
    fields = {"extra_include_dirs": ["early", "late"]}
    project.manifest(library("m", **fields))
    project.build()
    shadow = project.write("early/v.h", "#define VALUE 2\n")
    assert changes(project) == [f"{shadow} appeared"]
    shadow.unlink()
    dated = project.but(env={"SOURCE_DATE_EPOCH": 7})
    assert changes(dated) == ["environment added SOURCE_DATE_EPOCH=7"]
    assert "flags -O3 -> -O0 -g" in changes(project, "m", "--debug")
    project.write("b.c", "")
    project.manifest(library("m", "b.c", "m.c", **fields))
    assert changes(project) == ["the object step of src/b.c is new"]


def test_a_failure_shows_what_changed_since_it_last_built(project):
    project.libraries("m")
    project.build()
    header = project.write("m.h", "#error no good\n")
    project.build(code=1)
    text = explain(project, "m").stdout
    assert "no good" in text
    assert f"Since it last built:\n    {header} changed" in text


def test_the_program_that_changed_is_named(project):
    _, home = pip_toolkit(project)
    project.env["CUDA_HOME"] = home
    project.write("k.cu", "__global__ void k() {}\n")
    project.manifest(device())
    project.build()
    ptxas = home / "bin/ptxas"
    shutil.copy(ptxas.rename(project.base / "ptxas"), ptxas)
    with ptxas.open("ab") as file:
        file.write(b"\n")
    assert changes(project, "k") == ["the toolchain's ptxas changed"]


@pytest.mark.parametrize("form", ["json", "output directory"])
def test_a_miss_on_another_machine_is_traced_to_its_file_and_program(project, spy, form):
    project.libraries("m")
    project.build()
    theirs = project.out
    if form == "json":
        theirs = project.base / "theirs.json"
        theirs.write_text(explain(project, "--json").stdout)
    moved = project.cold().but(root=shutil.copytree(project.root, project.new_path("checkout")))
    shutil.rmtree(project.root)
    args = ["--spec", "spec.json", "--arch", "sm_90a", "--against", theirs]
    assert "has the same inputs" in explain(moved, "m", *args).stdout

    header = moved.set_value("m", 2)
    with spy.path.open("a") as file:
        file.write("# another build\n")
    expected = [f"the host compiler's {spy.path.name} changed", f"{header} changed"]
    assert changes(moved, "m", *args) == expected
    assert spy.compiles() == 1


def test_shipped_libraries_and_copies_of_a_header_are_inputs_like_others(project):
    own = project.write("libs/own.c", "int own(void) { return 1; }")
    tool("gcc", "-shared", "-fPIC", own, "-o", own.with_name("libown.so"))
    for name in ("a.h", "b.h"):
        project.write(name, "#pragma once\nint own(void);\n")
    project.write("m.c", '#include "a.h"\n#include "b.h"\nint value(void) { return own(); }\n')
    project.manifest(library(extra_ldflags=["-Llibs", "-lown"]))
    project.build()
    theirs = project.write("theirs.json", explain(project, "--json").stdout)
    assert '"shipped"' in theirs.read_text()
    assert '"alike"' in theirs.read_text()
    assert changes(project, "m", "--against", theirs) == []
    os.utime(project.root / "b.h", (1, 1))
    assert changes(project, "m", "--against", theirs) == [f"{project.root}/a.h or its copy changed"]


def test_headers_that_the_other_side_never_read_are_not_called_the_same(project):
    project.libraries("m")
    asked = explain(project, "--spec=spec.json", "--arch=sm_90a", "--json")
    theirs = project.write("theirs.json", asked.stdout)
    project.build()
    assert "headers cannot be compared" in explain(project, "--against", theirs).stdout


def test_an_aot_directory_says_why_it_would_not_be_taken(project):
    project.libraries("m")
    project.build()
    shipped = shutil.copytree(project.aot, project.base / "shipped")
    assert "from the same sources" in explain(project, "m", "--against", shipped).stdout
    project.set_value("m", 2)
    assert "a header differs" in explain(project, "m", "--against", shipped).stdout


def test_the_commands_build_todays_library_from_templates_and_embedded_files(project):
    project.write("m.c.inja", f'#include "config.h"\n{RETURN_TEXT}')
    project.write("config.inja", "#define VALUE {{ word }}\n")
    project.write("it's here.bin", "data")
    fields = {"generated": {"config.h": "config.inja"}, "embed": {"blob": "it's here.bin"}}
    project.manifest(library("m", "m.c.inja", params={"word": "old"}, **fields))
    project.build()
    assert call(by_hand(project, "m") / "m.so", "text") == "old"
    project.manifest(library("m", "m.c.inja", params={"word": "new"}, **fields))
    assert call(by_hand(project, "m") / "m.so", "text") == "new"


@pytest.mark.parametrize("arch", ["sm_90a", "gfx942"])
def test_the_commands_instantiate_the_kernels_of_device_code(project, arch):
    project = project.for_hip() if arch == "gfx942" else project
    project.write("k.cuh", f"{RUNTIME}template <int A, int B> __global__ void k(int* x) {{}}\n")
    fields = {"kernels": ["k<PAIR>"], "defines": {"PAIR": "3, 4"}, "vendors": ["cuda", "rocm"]}
    project.manifest(device("k", "k.cuh", **fields))
    [row] = project.build().ready
    made = by_hand(project, "k") / row["path"].rpartition("/")[2]
    assert list(Elf(made).kernels()) == [row["kernels"][0]["symbol"]]


def test_the_commands_link_device_code(project):
    project.write("a.cu", "__device__ int twice(int x) { return 2 * x; }\n")
    kernel = "__device__ int twice(int);\n__global__ void k(int* x) { *x = twice(*x); }\n"
    project.write("b.cu", kernel + RETURN_VALUE)
    spec = library("m", "a.cu", "b.cu", needs_device_linking=True, defines={"VALUE": 8})
    project.manifest(spec)
    script = explain(project, "m", "--spec=spec.json", "--arch=sm_80", "--commands").stdout
    tool("sh", "-c", script, cwd=project.tmp)
    assert call(project.tmp / "m.so", "value") == "8\n"


@pytest.mark.quick
def test_bad_questions_get_clear_answers(project):
    assert "there is no build" in explain(project, "m", code=2).stderr
    project.libraries("gemm", "gone")
    project.build()
    assert "did you mean 'gemm'" in explain(project, "gem", code=1).stderr
    assert "no build in" in explain(project, "--against", "absent", code=2).stderr
    good = explain(project, "--json").report
    good["artifacts"][0]["steps"][0]["inputs"] = [["a.h", "content", "not a digest"]]
    for text in ("[", "{}", json.dumps(good)):
        other = project.write("other.json", text)
        assert "other.json is not what" in explain(project, "--against", other, code=2).stderr
    project.manifest(library("gemm"))
    assert "no longer gives it" in explain(project, "gone").stdout
    for file in (project.out / ".kjit/past").iterdir():
        file.write_text("damaged")
    assert "is ready" in explain(project, "gemm").stdout

"""Work is never repeated, and never reused where it does not fit."""

import os
import re
import shutil
import subprocess

import pytest
from harness import NO_WORK, RETURN_VALUE, define, library, shift_times


@pytest.mark.quick
def test_a_second_build_does_nothing_and_a_new_output_directory_is_served(project, spy):
    project.libraries("a", "b")
    first = project.build()
    assert first.work == {"compiles": 2, "links": 2, "generators": 0}
    assert first.report["summary"]["compiled"] == 2
    assert first.column("origin") == {"a": "compiled", "b": "compiled"}
    before = project.library_path("a").stat()

    assert project.build().work == NO_WORK
    after = project.library_path("a").stat()
    assert (after.st_ino, after.st_mtime_ns) == (before.st_ino, before.st_mtime_ns)

    other = project.new_out()
    served = other.build()
    assert served.report["summary"]["compiled"] == 0
    assert served.column("origin") == {"a": "cache", "b": "cache"}
    assert other.shipped() == project.shipped()
    assert spy.compiles() == 2


@pytest.mark.parametrize("command", ["build", "status"])
def test_with_nothing_to_do_no_process_is_started(project, command):
    trace = project.base / "trace"
    strace = ("strace", "-f", "-qq", "-e", "trace=execve", "-o", trace)
    if not shutil.which("strace"):
        pytest.skip("no strace")
    if subprocess.run([*strace, "true"], check=False).returncode:
        pytest.skip("this machine forbids tracing")
    project.libraries("m")
    project.write("k.cu", "__global__ void k() {}\n")
    project.manifest(library(), library("k", "k.cu", output="device"))
    project.build()
    project.but(prefix=strace).run(command, *project.selection())
    assert re.findall(r'execve\("([^"]*)"', trace.read_text())[1:] == []


@pytest.mark.quick
def test_an_edit_recompiles_only_the_units_that_read_the_file(project):
    project.write("shared.h", "#define SHARED 10\n")
    project.write("a.c", '#include "shared.h"\nint a(void) { return SHARED; }\n')
    project.write("b.c", "int b(void) { return 1; }\n")
    project.write("m.c", f"int a(void), b(void);\n{define('a() + b()')}{RETURN_VALUE}")
    project.write("other.c", define(5) + RETURN_VALUE)
    project.manifest(library("m", "m.c", "a.c", "b.c"), library("other"))
    project.build()
    project.write("shared.h", "#define SHARED 20\n")
    result = project.build()
    assert result.work == {"compiles": 1, "links": 1, "generators": 0}
    assert result.report["summary"]["compiled"] == 1
    assert "shared.h" in result.row()["reason"]
    assert project.value() == 21


def test_a_unit_that_variants_share_is_compiled_once(project):
    project.write("common.c", "int common(void) { return 10; }\n")
    project.write("m.c", f"int common(void);\n{RETURN_VALUE}")
    own = {"path": "m.c", "defines": {"VALUE": "common() + {{ n }}"}}
    project.manifest(library("m{{ n }}", "common.c", own, matrix={"n": [1, 2, 3]}))
    assert project.build().compiles == 4
    assert [project.value(f"m{n}") for n in (1, 2, 3)] == [11, 12, 13]


def test_going_back_to_earlier_content_is_a_hit(project):
    project.libraries("m")
    for value, compiles in [(1, 1), (2, 1), (3, 1), (1, 0), (2, 0)]:
        project.set_value("m", value)
        assert project.build().compiles == compiles
        assert project.value() == value


def test_what_cannot_change_the_output_rebuilds_nothing(project):
    project.libraries("m")
    project.write("include/unread.h", "")
    project.manifest(library(extra_include_dirs=["include"]))
    project.build()
    changes = {
        "later times": lambda: shift_times(project.root, 86400),
        "earlier times": lambda: shift_times(project.root, -(10**8)),
        "times in the cache": lambda: shift_times(project.cache, -86400),
        "times in the output": lambda: shift_times(project.out, -86400),
        "the same content again": lambda: project.set_value("m", 1),
        "permissions": lambda: (project.root / "m.h").chmod(0o400),
        "a header that nothing reads": lambda: project.write("include/unread.h", "#error\n"),
        "a new header": lambda: project.write("include/new.h", "#error\n"),
        "other variables": lambda: project.env.update(TERM="vt100", SLURM_JOB_ID="7", TZ="UTC-9"),
        "a longer PATH": lambda: project.env.update(PATH=f"{project.base}:{project.env['PATH']}"),
    }
    for what, change in changes.items():
        change()
        assert project.build().work == NO_WORK, what
        assert project.new_out().build("-j", "1", "-v").work == NO_WORK, what


def test_a_checkout_at_another_path_hits_and_would_compile_the_same_bytes(project):
    project.write("include/where.h", "static const char* where = __FILE__;\n")
    project.write("m.c", "#include <where.h>\nconst char* text(void) { return where; }\n")
    project.manifest(library(extra_include_dirs=["include"]))
    project.build()
    moved = project.new_out().but(root=project.base / "some/longer/path")
    shutil.copytree(project.root, moved.root, copy_function=shutil.copy)
    assert moved.build().work == NO_WORK
    assert moved.shipped() == project.shipped() == moved.clean_build()
    assert re.fullmatch(r"(\./)?inc\d+/where\.h", moved.text())
    assert os.fsencode(project.base) not in moved.library_path().read_bytes()

    # Line tables hold real paths, so with them another place is a miss.
    project.build("--debug")
    assert moved.build("--debug").compiles == 1
    assert os.fsencode(project.root) not in moved.library_path().read_bytes()


def test_the_working_directory_and_a_moved_cache_make_no_difference(project):
    project.libraries("m")
    project.build()
    cache = project.cache.rename(project.base / "moved-cache")
    other = project.new_out().but(root=project.base, specs=("project/spec.json",), cache=cache)
    assert other.build().work == NO_WORK
    assert other.shipped() == project.shipped()


def test_two_projects_with_the_same_names_keep_their_own_binaries(project):
    twin = project.but(root=project.base / "twin")
    for each, value in ((project, 1), (twin, 2)):
        each.libraries("m")
        os.utime(each.set_value("m", value), (10**9, 10**9))
    for each, value in ((project, 1), (twin, 2), (project, 1)):
        each.build()
        assert each.value() == value


def test_a_shadowing_header_in_one_checkout_only_is_seen(project):
    project.write("m.c", f'#include "v.h"\n{RETURN_VALUE}')
    project.write("include/v.h", define(1))
    project.manifest(library(extra_include_dirs=["include"]))
    twin = project.new_out().but(root=project.base / "twin")
    shutil.copytree(project.root, twin.root)
    twin.write("v.h", define(2))
    project.build()
    twin.build()
    assert (project.value(), twin.value()) == (1, 2)


def test_force_compiles_again_and_gives_the_same_bytes(project, spy):
    project.libraries("m")
    project.build()
    before = project.shipped()
    assert project.build("--force").work == {"compiles": 1, "links": 1, "generators": 0}
    assert spy.compiles() == 2
    assert project.shipped() == before


def test_a_failure_is_not_cached(project, spy):
    project.libraries("m")
    project.but(env={"BEFORE_COMPILE": "echo 'error: a passing fault' >&2; exit 1"}).build(code=1)
    project.build()
    assert project.value() == 1

"""What kjit says: status, progress, warnings and failures."""

import contextlib
import json
import os
import pty
import re
import termios
from pathlib import Path

import pytest
from faults import Gate
from harness import NO_WORK, RETURN_VALUE, RUNTIME, define, device, library, quick, snapshot
from processes import wait_until

pytestmark = pytest.mark.usefixtures("known_toolchains")

COLOUR = re.compile(r"\x1b\[[0-9;]*[1-9][0-9;]*m")


@pytest.mark.quick
def test_status_tells_each_state_and_its_reason_and_changes_nothing(project, spy):
    project.libraries("good", "edited", "flagged", "deleted", "new", "ampere")
    specs = {name: library(name) for name in ("good", "edited", "flagged", "deleted")}
    specs["ampere"] = library("ampere", archs=["sm_8*"])
    project.manifest(*specs.values())
    project.build()
    project.set_value("edited", 9)
    project.library_path("deleted").unlink()
    specs["flagged"]["extra_cflags"] = ["-O1"]
    project.manifest(*specs.values(), library("new"))
    before = project.shipped()
    spy.reset()

    result = project.status()
    states = {"good": "ready", "edited": "stale", "flagged": "stale", "ampere": "skipped"}
    assert result.column("state") == states | {"deleted": "missing", "new": "missing"}
    counts = {"total": 6, "ready": 1, "stale": 2, "missing": 2, "failed": 0, "skipped": 1}
    assert result.report["summary"] == counts | {"compiled": 0}
    assert "edited.h" in result.row("edited")["reason"]
    assert "flags" in result.row("flagged")["reason"]
    assert "sm_" in result.row("ampere")["reason"]
    assert project.status("--check", code=1).rows == result.rows
    assert project.status("--check", "--only", "good").column("state") == {"good": "ready"}

    table = project.run("status", *project.selection()).stdout
    assert re.search(r"^(?=.*good)(?=.*ready)(?=.*sm_90a).*\d ?[kK]i?B", table, re.MULTILINE)
    assert re.search(r"^(?=.*stale).*edited\.h", table, re.MULTILINE)
    assert spy.compiles() == 0
    assert project.shipped() == before


@pytest.mark.quick
def test_status_without_arguments_checks_the_last_build_against_todays_files(project):
    project.libraries("a", "b")
    project.build()
    elsewhere = project.but(root=project.base, specs=(), arch=None)
    assert elsewhere.status("--check").column("state") == {"a": "ready", "b": "ready"}
    project.set_value("b", 9)
    assert elsewhere.status("--check", code=1).column("state") == {"a": "ready", "b": "stale"}


def test_status_remembers_a_failure(project):
    project.libraries("m")
    project.set_value("m", "not_declared")
    project.build(code=1)
    row = project.but(specs=(), arch=None).status("--check", code=1).row()
    assert row["state"] == "failed"
    assert "not_declared" in row["reason"]


def test_checking_an_output_directory_that_was_never_built_fails(project):
    assert project.run("status", "--check", "--out", project.out, code=(1, 2)).stderr
    assert not project.out.exists()


BROKEN = {
    "compile": ("#warning noise\nint a = first_fault;\nint b = second_fault;\n", [], "first_fault"),
    "header": ('#include "absent_header.h"\n', [], "absent_header.h"),
    "library": ("int a;\n", ["-labsent_library"], "absent_library"),
    "not UTF-8": ("#error caf\udce9 closed\n", [], "closed"),
}


@pytest.mark.parametrize("case", [quick(name) for name in BROKEN])
def test_a_failure_ends_with_the_module_the_first_error_and_the_log(project, case):
    source, flags, cause = BROKEN[case]
    project.write("code.c", source)
    project.manifest(library("unlucky", "code.c", extra_ldflags=flags))
    result = project.build(code=1)
    row = result.row("unlucky")
    assert row["state"] == "failed"
    assert cause in row["reason"]
    assert "second_fault" not in row["reason"]
    assert os.path.isabs(row["log"])
    assert cause in Path(row["log"]).read_text(errors="replace")
    ending = "\n".join(result.stderr.splitlines()[-8:])
    assert [word for word in ("unlucky", cause, row["log"]) if word not in ending] == []
    assert json.loads((project.out / "status.json").read_bytes())["summary"]["failed"] == 1
    assert project.leftovers() == []


def test_a_missing_header_points_to_a_misspelt_include_directory(project):
    project.write("include/value.h", "#define VALUE 1\n")
    project.write("m.c", "#include <value.h>\n")
    project.manifest(library(extra_include_dirs=["includ"]))
    said = project.build(code=1).stderr
    assert "extra_include_dirs[0]: 'includ' is no directory; did you mean 'include'?" in said


@pytest.mark.parametrize("is_hip", [False, True])
def test_a_misspelt_kernel_points_to_the_manifest(project, is_hip):
    project.write("k.cu", f"{RUNTIME}template <int N> __global__ void fill() {{}}\n")
    project.manifest(device(kernels=["fil<1>"], vendors=["cuda", "rocm"]))
    said = (project.for_hip() if is_hip else project).build(code=1).stderr
    assert "spec.json: the error is in the lines that instantiate the 'kernels' of k" in said


def test_a_dry_run_names_what_is_skipped(project):
    project.libraries("a", "b")
    project.manifest(library("a"), library("b", archs=["sm_80"]))
    assert "skipped 1 variant of b" in project.build("--dry-run").stderr


def test_diagnostics_show_the_users_paths(project):
    project.write("headers/v.h", "\nint a = not_declared;\n")
    project.write("code/m.c", "\n\n#include <v.h>\n")
    project.manifest(library("m", "code/m.c", extra_include_dirs=["headers"]))
    row = project.build(code=1).row()
    assert f"{project.root}/headers/v.h:2:" in row["reason"]
    assert f"{project.root}/code/m.c:3" in Path(row["log"]).read_text()


@pytest.mark.parametrize(("args", "attempts"), [([], 1), (["--keep-going"], 4)])
def test_a_failure_stops_new_work_unless_told_to_keep_going(project, spy, args, attempts):
    project.libraries(*"abcd")
    hook = spy.once("echo 'error: the first one fails' >&2; exit 1")
    result = project.but(env={"BEFORE_COMPILE": hook}).build("-j", 1, *args, code=1)
    assert spy.compiles() == attempts
    assert result.report["summary"]["failed"] == 1
    assert len(result.ready) == len(project.checked_index()) == attempts - 1


@pytest.mark.quick
def test_a_warning_is_shown_and_shown_again_on_a_verbose_hit(project):
    project.write("m.c", f"#warning mind the gap\n{define(1)}{RETURN_VALUE}")
    project.manifest(library())
    assert "mind the gap" in project.build().stderr
    assert "mind the gap" not in project.build().stderr
    assert "mind the gap" in project.build("-v").stderr

    moved = project.new_out().but(root=project.root.rename(project.base / "moved"))
    hit = moved.build("-v")
    assert hit.work == NO_WORK
    assert re.search(rf"{re.escape(str(moved.root))}/m\.c:1:.*mind the gap", hit.stderr)


def test_a_flood_of_compiler_output_blocks_nothing(project, spy):
    project.libraries("m")
    flood = "yes 'note: chatter' | head -n 50000"
    project.but(env={"BEFORE_COMPILE": f"{flood}; {flood} >&2"}).build()
    assert project.value() == 1


def test_quiet_says_nothing_but_failures(project):
    project.libraries("m")
    assert project.build("-q").stderr == ""
    project.set_value("m", "not_declared")
    assert "not_declared" in project.build("-q", code=1).stderr


def test_without_a_terminal_plain_lines_keep_coming_during_a_long_compile(project, spy):
    project.libraries("slowpoke")
    gate = Gate(project)
    build = project.but(env={"BEFORE_COMPILE": gate.hook}).start_build()
    gate.wait(build)
    wait_until(lambda: build.stderr, "there is a first line")
    lines = build.stderr.count("\n")
    wait_until(lambda: build.stderr.count("\n") > lines, "there is a further line")
    wait_until(lambda: "slowpoke" in build.stderr, "the running module is named")
    gate.open()
    assert not re.search("[\r\x1b]", build.finish().stderr)


def on_a_terminal(project, *args):
    master, slave = pty.openpty()
    termios.tcsetwinsize(slave, (24, 100))
    build = project.but(env={"TERM": "xterm"}).start_build(*args, stderr=slave)
    os.close(slave)
    os.set_blocking(master, False)
    chunks = []

    def ended():
        over = not build.alive()
        with contextlib.suppress(OSError):
            while chunk := os.read(master, 65536):
                chunks.append(chunk)
        return over

    wait_until(ended, "the build has ended")
    os.close(master)
    return build.finish(None), b"".join(chunks).decode().replace("\r\n", "\n")


@pytest.mark.quick
def test_a_terminal_gets_a_bar_that_is_redrawn_with_an_estimate(project, spy):
    project.libraries(*"abcd")
    result, screen = on_a_terminal(project.but(env={"BEFORE_COMPILE": "sleep 0.4"}), "-j", 1)
    assert len(result.ready) == 4
    assert screen.count("\r") >= 3
    assert re.search(r"\d+ ?/ ?\d+|\d+%", screen)
    assert re.search(r"\b(ETA|eta|left|remaining)\b", screen)


def test_no_color_is_honoured_on_a_terminal(project):
    project.libraries("m")
    project.set_value("m", "not_declared")
    _, screen = on_a_terminal(project.but(env={"NO_COLOR": 1}))
    assert "not_declared" in screen
    assert not COLOUR.search(screen)


def test_a_build_leaves_nothing_in_the_sources_the_home_or_the_temporary_directory(project):
    project.libraries("m")
    before = snapshot(project.root)
    project.build()
    assert snapshot(project.root) == before
    assert snapshot(project.tmp) == snapshot(project.env["HOME"]) == {}
    assert project.leftovers() == []

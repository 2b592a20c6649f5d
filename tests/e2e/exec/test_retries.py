"""Every build ends, and says truly why."""

import os
import signal

import pytest
from demands import Server
from faults import Gate
from harness import RETURN_VALUE, library
from processes import living_processes, wait_until


@pytest.mark.parametrize("options", [(), ("--keep-going",)])
@pytest.mark.parametrize("hook", ["AFTER_COMPILE", "BEFORE_COMPILE"])
def test_a_job_that_changes_its_own_key_is_given_up(project, spy, options, hook):
    project.libraries("m")
    edit = f"echo // >>{project.root}/m.c" + ("; exit 1" if hook == "BEFORE_COMPILE" else "")
    result = project.but(env={hook: edit}).build(*options, code=1)
    assert result.row()["state"] == "failed"
    assert hook == "BEFORE_COMPILE" or "gave up after 8 tries" in result.row()["reason"]
    assert spy.compiles() <= 8
    project.build()
    assert project.value() == 1


@pytest.mark.parametrize(
    ("name", "cause"), [("SEGV", "crashed with signal 11"), ("KILL", "killed")]
)
def test_a_step_that_dies_is_not_blamed_on_memory(project, spy, name, cause):
    project.libraries("m")
    result = project.but(env={"BEFORE_COMPILE": f"kill -{name} $PPID; sleep 5"}).build(code=1)
    assert cause in result.row()["reason"]
    assert "memory" not in result.stderr + result.row()["reason"]


def test_a_step_that_dies_once_is_tried_again(project, spy):
    project.libraries("m")
    project.but(env={"BEFORE_COMPILE": spy.once("kill -KILL $PPID; sleep 5")}).build()
    assert project.value() == 1


def test_a_build_does_not_wait_for_ever_for_one_that_is_stuck(project, spy):
    project.libraries("m")
    gate = Gate(project)
    stuck = project.new_out().but(env={"BEFORE_COMPILE": gate.hook}).start_build()
    gate.wait(stuck)
    assert "does the work too" in project.build("--time-limit", "4s").stderr
    assert project.value() == 1


def test_the_children_of_a_compiler_die_with_a_killed_server(project, spy):
    project.write("m.c", RETURN_VALUE)
    project.manifest(library("m", defines={"VALUE": 1}))
    mark = project.base / "child"
    hook = f"trap '' TERM; sleep 60 & echo $! >{mark}.new; mv {mark}.new {mark}; wait"
    server = Server(project.but(env={"BEFORE_COMPILE": hook}), "--spec", "spec.json")
    try:
        server.process.stdin.write('{"id": 1, "name": "m"}\n')
        server.process.stdin.flush()
        wait_until(mark.exists, "the compiler runs")
    finally:
        os.kill(server.process.pid, signal.SIGKILL)
        server.watchdog.cancel()
        server.process.communicate()
    wait_until(lambda: int(mark.read_text()) not in living_processes(), "its child is dead")

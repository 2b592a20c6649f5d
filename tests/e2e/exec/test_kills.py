"""Interrupted and killed builds leave nothing that hinders or misleads the next one."""

import os
import random
import shutil
import signal
import time

import pytest
from faults import Gate
from harness import library, quick, sha256, soak
from processes import living_processes, wait_until

pytestmark = pytest.mark.usefixtures("known_toolchains")


def saved_state(project):
    """Copies the cache and the output directory. Returns the function that puts them back."""
    copies = {place: project.new_path("saved") for place in (project.cache, project.out)}
    for place, copy in copies.items():
        if place.exists():
            shutil.copytree(place, copy, symlinks=True)

    def restore():
        for place, copy in copies.items():
            shutil.rmtree(place, ignore_errors=True)
            if copy.exists():
                shutil.copytree(copy, place, symlinks=True)

    return restore


@pytest.mark.parametrize("victims", ["kjit alone", "with its children"])
@pytest.mark.parametrize(("start", "kills"), [("cold", 12), ("outdated", 10), soak("outdated", 38)])
def test_after_a_kill_at_any_point_the_next_build_equals_a_clean_one(
    project, victims, start, kills
):
    project.libraries("a", "b")
    project.write("part.c", '#include "a.h"\nint part(void) { return VALUE; }\n')
    project.manifest(library("a", "a.c", "part.c"), library("b"))
    if start == "outdated":
        project.build()
        project.set_value("a", 10)
        project.set_value("b", 20)
    restore = saved_state(project)
    clean = project.clean_build()
    began = time.monotonic()
    project.start_build().finish()
    span = time.monotonic() - began

    rng = random.Random(f"{victims} {start}")
    for point in ((i + rng.random()) / kills for i in range(kills)):
        while True:
            restore()
            build = project.start_build()
            time.sleep(point * span)
            build.kill_alone() if victims == "kjit alone" else build.kill_family()
            if build.process.returncode == -signal.SIGKILL:
                break
            span *= 0.9  # The build won the race; only kills count.
        for row in project.status().ready:
            assert sha256(project.aot / row["path"]) == clean[row["path"]], point
        project.build()
        wait_until(lambda build=build: not build.family(), "the orphans have ended")
        shipped = {path: sha for path, sha in project.shipped().items() if ".kjit-tmp-" not in path}
        assert shipped == clean, point

    project.set_value("a", 30)
    project.build()
    assert project.leftovers() == []


@pytest.mark.parametrize("hook", ["BEFORE_COMPILE", quick("AFTER_COMPILE"), "AFTER_LINK"])
def test_what_a_killed_build_left_is_collected(project, spy, hook):
    project.libraries("m")
    gate = Gate(project)
    build = project.but(env={hook: gate.hook}).start_build()
    gate.wait(build)
    build.kill_family()
    assert project.leftovers() != []
    project.build()
    assert project.leftovers() == []
    assert project.shipped() == project.clean_build()


def test_the_scratch_directory_of_a_live_build_is_not_collected(project, spy):
    project.libraries("a", "b")
    gate = Gate(project)
    slow = project.but(env={"AFTER_COMPILE": gate.hook}).start_build("--only", "a")
    gate.wait(slow)
    project.new_out().build("--only", "b")
    gate.open()
    assert slow.finish().compiles == 1
    assert project.value("a") == 1


def test_an_orphan_cannot_overwrite_a_newer_result(project, spy):
    project.libraries("m")
    gate = Gate(project)
    old = project.but(env={"AFTER_LINK": gate.hook}).start_build()
    gate.wait(old)
    old.kill_alone()
    project.set_value("m", 2)
    new = project.start_build()
    wait_until(lambda: "waiting for" in new.stderr or not new.alive(), "it waits or ends")
    gate.open()
    new.finish()
    wait_until(lambda: not old.family(), "the orphans have ended")
    assert project.value() == 2
    assert project.shipped() == project.clean_build()


@pytest.mark.parametrize(
    ("send", "number"),
    [
        quick(os.killpg, signal.SIGINT, id="Ctrl-C"),
        pytest.param(os.kill, signal.SIGINT, id="SIGINT to kjit alone"),
        pytest.param(os.kill, signal.SIGTERM, id="SIGTERM to kjit alone"),
    ],
)
def test_an_interrupt_stops_every_child_and_keeps_what_finished(project, spy, send, number):
    project.libraries("a", "b", "c")
    gate = Gate(project)
    hook = spy.once(":", later=f"sleep 600 & {gate.hook}")
    # A shell that started the tests in the background would have SIGINT ignored.
    interruptible = project.but(env={"BEFORE_COMPILE": hook}, prefix=("env", "--default-signal"))
    build = interruptible.start_build("-j", "1")
    gate.wait(build)
    children = build.family()
    send(build.pid, number)
    build.finish(code=(128 + number, -number))
    wait_until(lambda: not children & living_processes().keys(), "every child has ended")
    assert project.leftovers() == []
    assert project.build().compiles == 2
    assert project.shipped() == project.clean_build()

"""Many processes on one cache, with working locks and without."""

import subprocess

import pytest
from faults import Gate, Injection
from harness import NO_WORK, library, python
from processes import wait_until


def build_together(projects, *args):
    return [build.finish() for build in [each.start_build(*args) for each in projects]]


def held_build(project, *args, hook="BEFORE_COMPILE"):
    gate = Gate(project)
    build = project.but(env={hook: gate.hook}).start_build(*args)
    gate.wait(build)
    return gate, build


def waiting_build(project):
    build = project.start_build()
    wait_until(lambda: "waiting for" in build.stderr or not build.alive(), "the build waits")
    assert build.alive(), build.finish(None)
    return build


def test_32_cold_processes_compile_once_and_get_the_same_bytes(project, spy):
    project.libraries("m")
    ranks = [project.new_out() for _ in range(32)]
    results = build_together(rank.but(env={"BEFORE_COMPILE": "sleep 0.5"}) for rank in ranks)
    assert spy.compiles() == 1
    assert sum(result.compiles for result in results) == 1
    assert sum(result.work["links"] for result in results) == 1
    clean = project.clean_build()
    assert all(rank.shipped() == clean for rank in ranks)


@pytest.mark.quick
def test_builds_that_want_the_same_keys_in_opposite_orders_share_the_work(project, spy):
    project.libraries(*"abcdef")
    project.manifest(*map(library, "fedcba"), file="reversed.json")
    ranks = [project.new_out().but(specs=(file,)) for file in ("spec.json", "reversed.json") * 2]
    build_together(rank.but(env={"BEFORE_COMPILE": "sleep 0.1"}) for rank in ranks)
    assert spy.compiles() == 6
    clean = project.clean_build()
    assert all(rank.shipped() == clean for rank in ranks)


@pytest.mark.quick
def test_a_waiter_says_what_it_waits_for_and_takes_the_holders_result(project, spy):
    project.libraries("slowpoke")
    gate, holder = held_build(project)
    other = project.new_out()
    waiter = waiting_build(other)
    assert "slowpoke" in waiter.stderr.partition("waiting for")[2]
    gate.open()
    holder.finish()
    assert waiter.finish().compiles == 0
    assert spy.compiles() == 1
    assert other.shipped() == project.shipped()


def test_a_waiter_takes_over_from_a_holder_that_dies(project, spy):
    project.libraries("m")
    _, holder = held_build(project.new_out())
    waiter = waiting_build(project)
    holder.kill_family()
    assert waiter.finish().compiles == 1
    assert project.shipped() == project.clean_build()


def test_a_waiter_with_other_headers_does_not_take_the_holders_result(project, spy):
    twin = project.new_out().but(root=project.base / "twin")
    project.libraries("m")
    twin.libraries("m")
    twin.set_value("m", 2)
    gate, holder = held_build(project)
    second = twin.start_build()
    wait_until(lambda: "waiting for" in second.stderr or not second.alive(), "it waits or ends")
    gate.open()
    holder.finish()
    second.finish()
    assert (project.value(), twin.value()) == (1, 2)


def test_different_keys_never_wait_for_each_other(project, spy):
    project.libraries("a", "b")
    gate, holder = held_build(project, "--only", "a")
    other = project.new_out()
    assert "waiting for" not in other.build("--only", "b").stderr
    assert other.value("b") == 2
    gate.open()
    holder.finish()


def test_a_waiter_does_its_other_work_meanwhile(project, spy):
    project.libraries("a", "b", "c")
    gate, holder = held_build(project, "--only", "b")
    waiter = project.new_out().start_build("-j", "1")
    wait_until(lambda: spy.compiles() == 3, "the free keys are compiled")
    gate.open()
    holder.finish()
    assert waiter.finish().compiles == 2


def test_a_hit_takes_no_lock(project, spy):
    project.libraries("m")
    project.build()
    gate, holder = held_build(project.new_out(), "--force")
    assert project.new_out().build().work == NO_WORK
    gate.open()
    holder.finish()


@pytest.mark.parametrize("same_specs", [True, False], ids=["same specs", "different specs"])
def test_builds_into_one_output_directory_lose_nothing(project, same_specs):
    project.libraries(*"abcdef")
    for name in "abcdef":
        project.manifest(library(name), file=f"{name}.json")
    files = ["spec.json" if same_specs else f"{name}.json" for name in "abcdef"]
    build_together(project.but(specs=(file,)) for file in files)
    assert len(project.checked_index()) == 6
    assert project.shipped() == project.clean_build()


@pytest.mark.parametrize("hook", ["BEFORE_COMPILE", "AFTER_COMPILE", "AFTER_LINK"])
def test_clearing_the_cache_under_a_build_does_not_fail_it(project, spy, hook):
    project.libraries("m")
    project.write("part.c", "int part;\n")
    project.manifest(library("m", "part.c"))
    project.build()
    project.manifest(library("m", "part.c", "m.c"))
    gate, build = held_build(project, hook=hook)
    project.run("clear-cache")
    gate.open()
    build.finish()
    assert project.shipped() == project.clean_build()


def test_builds_survive_one_another_and_repeated_clearing(project):
    project.libraries(*"abcd")
    ranks = [project.new_out() for _ in range(3)]
    builds = [rank.start_build() for rank in ranks]
    for _ in range(3):
        entries = project.cache / "kjit-v1/entries"
        wait_until(
            lambda entries=entries: any(entries.glob("*/*")) or not builds[0].alive(),
            "something is stored",
        )
        project.run("clear-cache")
    for build in builds:
        build.finish()
    clean = project.clean_build()
    assert all(rank.shipped() == clean for rank in ranks)


@pytest.mark.parametrize("fault", ["enolck", "no-locks"])
@pytest.mark.parametrize("one_out", [False, True], ids=["own outputs", "one output"])
def test_without_working_locks_everyone_gets_whole_files(project, spy, shim, fault, one_out):
    project.libraries("a", "b")
    injection = Injection(project, shim, fault, project.base)
    env = injection.env | {"AFTER_COMPILE": spy.await_company(5)}
    ranks = [project if one_out else project.new_out() for _ in range(5)]
    build_together(rank.but(env=env) for rank in ranks)
    assert injection.happened()
    clean = project.clean_build()
    assert all(rank.shipped() == clean for rank in ranks)
    assert project.new_out().build().work == NO_WORK


@pytest.mark.parametrize("fault", ["estale-open", "estale-read"])
@pytest.mark.parametrize("place", ["cache", "out"])
def test_stale_handles_do_not_fail_or_falsify_a_build(project, shim, fault, place):
    project.libraries("a", "b")
    project.build("--only", "a")
    if place == "cache":
        project = project.new_out()
    injection = Injection(project, shim, fault, getattr(project, place))
    project.but(env=injection.env).build()
    assert injection.happened()
    assert project.shipped() == project.clean_build()


def test_a_mapped_library_is_replaced_and_never_written_over(project):
    project.libraries("m")
    project.build()
    path = project.library_path()
    script = (
        "import ctypes, sys\n"
        "loaded = ctypes.CDLL(sys.argv[1])\n"
        "print(loaded.value(), flush=True)\n"
        "sys.stdin.read()\n"
        "print(loaded.value())\n"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(python(script, path), **pipes) as user, path.open("rb") as old:
        assert user.stdout.readline() == "1\n"
        content = path.read_bytes()
        project.set_value("m", 2)
        project.build()
        assert project.value() == 2
        assert old.read() == content
        assert user.communicate()[0] == "1\n"

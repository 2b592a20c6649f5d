"""How many compilers run at once, and what becomes of one that is killed or stuck."""

import os
import re
import shlex

import pytest
from faults import Gate, in_cgroup
from harness import RETURN_VALUE, library, python
from processes import living_processes, wait_until

two_cpus = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="this machine has one CPU")
UNLIMITED_V1 = 9223372036854771712


def job_count(project, *args):
    project.libraries(*"abcd")
    return int(re.search(r"(\d+) jobs?\b", project.build("-v", *args).stderr)[1])


def most_at_once(project, spy, *args, expect_overlap, hook=":"):
    spy.reset()
    company = spy.await_company(20 if expect_overlap else 0.6)
    project.but(env={"BEFORE_COMPILE": f"{hook}; {company}"}).build(*args)
    return spy.most_at_once()


def allocate(megabytes):
    return shlex.join(python(f"b'x' * ({megabytes} << 20)"))


@pytest.mark.quick
@pytest.mark.parametrize("jobs", [1, 2])
def test_as_many_compilers_run_at_once_as_j_allows(project, spy, jobs):
    project.libraries(*"abcd")
    assert most_at_once(project, spy, "-j", jobs, expect_overlap=jobs > 1) == jobs


@pytest.mark.parametrize(("args", "expected"), [([], 1), (["-j", "3"], 3)])
def test_max_jobs_sets_the_job_count_unless_a_flag_does(project, args, expected):
    assert job_count(project.but(env={"MAX_JOBS": 1}), *args) == expected


@two_cpus
@pytest.mark.parametrize("count", [1, 2])
def test_the_job_count_follows_cpu_affinity(project, count):
    cpus = ",".join(map(str, sorted(os.sched_getaffinity(0))[:count]))
    prefix = ("taskset", "-c", cpus, *in_cgroup(project, 2, {}))
    assert job_count(project.but(prefix=prefix)) == count


@two_cpus
@pytest.mark.parametrize(
    ("version", "limits", "expected"),
    [
        (2, {"job/step/cpu.max": "100000 100000"}, 1),
        (2, {"job/step/cpu.max": "20000 100000"}, 1),
        (2, {"job/step/cpu.max": "100000 50000"}, 2),
        (2, {"job/cpu.max": "100000 100000"}, 1),
        (1, {"cpu/job/step/cpu.cfs_quota_us": 50000, "cpu/job/step/cpu.cfs_period_us": 50000}, 1),
    ],
    ids=["v2", "v2 fraction", "v2 two", "v2 parent", "v1"],
)
def test_the_job_count_follows_the_cgroups_cpu_limit(project, version, limits, expected):
    assert job_count(project.but(prefix=in_cgroup(project, version, limits))) == expected


@two_cpus
@pytest.mark.parametrize(
    ("version", "limits", "overlap"),
    [
        (2, {"job/step/memory.max": "max"}, True),
        (2, {"job/step/memory.max": 16 << 20}, False),
        (2, {"job/step/memory.max": "max", "job/memory.max": 16 << 20}, False),
        (1, {"memory/job/step/memory.limit_in_bytes": UNLIMITED_V1}, True),
        (1, {"memory/job/step/memory.limit_in_bytes": 16 << 20}, False),
    ],
    ids=["v2 unlimited", "v2", "v2 parent", "v1 unlimited", "v1"],
)
def test_compilers_fit_the_cgroups_memory_limit(project, spy, version, limits, overlap):
    project.libraries("a", "b")
    confined = project.but(prefix=in_cgroup(project, version, limits))
    assert most_at_once(confined, spy, expect_overlap=overlap) == 1 + overlap


def test_a_cap_below_any_job_still_builds_one_at_a_time(project, spy):
    project.libraries("a", "b")
    assert most_at_once(project, spy, "-j", 2, "--max-memory", "1M", expect_overlap=False) == 1


@pytest.mark.parametrize("known_from", ["an earlier build", "a sibling"])
@pytest.mark.parametrize(("megabytes", "overlap"), [(1, True), (200, False)])
def test_jobs_are_admitted_by_their_measured_memory(project, spy, known_from, megabytes, overlap):
    def variants(*values):
        defines = {"VALUE": "{{ n }}"}
        project.manifest(library("m{{ n }}", "m.c", matrix={"n": list(values)}, defines=defines))

    project.write("m.c", RETURN_VALUE)
    variants(1) if known_from == "a sibling" else variants(2, 3)
    project.but(env={"BEFORE_COMPILE": allocate(megabytes)}).build("-j", 1)
    if known_from == "an earlier build":
        project.write("m.c", f"int edited;\n{RETURN_VALUE}")
    variants(1, 2, 3) if known_from == "a sibling" else variants(2, 3)
    args = ("-j", 2, "--max-memory", "300M")
    most = most_at_once(project, spy, *args, expect_overlap=overlap, hook=allocate(megabytes))
    assert most == 1 + overlap


@pytest.mark.quick
def test_a_compiler_killed_for_memory_is_retried_alone(project, spy):
    project.libraries(*"abcd")
    victim = project.base / "victim"
    # The object's source tells the victim's retry from the other compiles.
    name = "$(printf '%s\\n' \"$@\" | grep '\\.c$')"
    die = f'echo "{name}" >{victim}; echo "end $$" >>{spy.log}; kill -KILL $$'
    retry = f'[ "{name}" != "$(cat {victim})" ] || echo $$ >{victim}.retry; sleep 0.2'
    result = project.but(env={"BEFORE_COMPILE": spy.once(die, later=retry)}).build("-j", 2)
    assert "memory" in result.stderr
    pid = int(victim.with_suffix(".retry").read_text())
    events = spy.events()
    start = events.index(("start", pid))
    assert sum(1 if kind == "start" else -1 for kind, _ in events[:start]) == 0
    assert events[start + 1] == ("end", pid)
    assert project.shipped() == project.clean_build()


def test_a_kill_that_only_the_driver_reports_is_retried_too(project, spy):
    project.libraries("m")
    killer = project.script("killer", f'{spy.once("kill -KILL $$")}\nexec "$@"')
    hook = f'set -- -wrapper {killer} "$@"'
    assert "memory" in project.but(env={"BEFORE_COMPILE": hook}).build("-j", 2).stderr
    assert project.value() == 1


def test_a_compiler_that_is_always_killed_fails_with_the_cause(project, spy):
    project.libraries("m")
    result = project.but(env={"BEFORE_COMPILE": "kill -KILL $$"}).build("-j", 2, code=1)
    assert "memory" in result.row()["reason"]
    assert spy.compiles() <= 5


def test_a_compiler_that_crashes_is_not_blamed_on_memory(project, spy):
    project.libraries("m")
    result = project.but(env={"BEFORE_COMPILE": "ulimit -c 0; kill -SEGV $$"}).build(code=1)
    assert re.search("SEGV|[Ss]egmentation|signal 11", result.row()["reason"])
    assert "memory" not in result.row()["reason"]


@pytest.mark.quick
def test_a_stuck_compiler_is_stopped_at_the_time_limit(project, spy):
    project.libraries("a", "b")
    gate = Gate(project)
    hook = spy.once(f"trap '' TERM; {gate.hook}")
    stuck = project.but(env={"BEFORE_COMPILE": hook})
    build = stuck.start_build("--time-limit", "2s", "--keep-going", "-j", 2)
    result = build.finish(code=1)
    [failed] = [row for row in result.rows if row["state"] == "failed"]
    assert "time limit" in failed["reason"]
    assert len(result.ready) == 1
    [pid] = gate.held()
    wait_until(lambda: pid not in living_processes(), "the compiler has ended")
    assert project.build().compiles == 1

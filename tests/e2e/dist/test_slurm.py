"""Builds on a real Slurm. Each node has one CPU, so a held compiler holds its node."""

import json
import re
import signal
import tempfile

import pytest
from faults import Gate
from harness import NO_WORK, VALUE_KERNEL, device
from processes import wait_until
from slurm_cluster import ARRAY_LIMIT, NODES, bind, started_cluster
from timings import GIB, long_library, write_jobs

pytestmark = pytest.mark.slurm

SLURM = ("--slurm", "--workers", "2")


@pytest.fixture
def cluster(project):
    with started_cluster() as made:
        project.env["PATH"] = f"{made.bin}:{project.env['PATH']}"
        yield made


class NodeGate(Gate):
    """Holds compilers too, where process ids are not unique: a file names each held node."""

    def __init__(self, project):
        super().__init__(project)
        self.hook = self.hook.replace("held-$$", "held-${SLURMD_NODENAME#n}")


def submissions(result):
    return re.findall(r"submitted the Slurm job (\d+): (\d+) artifacts?", result.stderr)


def test_a_node_that_dies_half_way_costs_only_its_running_job(cluster, project, spy):
    project.libraries("a", "b", "c", "d", "e", "f")
    project.write("k.cu", VALUE_KERNEL)
    project.write("t.cuh", "template <int N> __global__ void fill(int* p) { *p = N; }")
    project.manifest(
        device(defines={"VALUE": 7}),
        device("t", "t.cuh", kernels=["fill<{{ n }}>"], matrix={"n": [1, 2, 3]}),
        file="gpu.json",
    )
    project.specs = ("spec.json", "gpu.json")
    # Equal times give each node three libraries.
    write_jobs(project, [(name, f"{name}.c", 1, GIB) for name in "abcdef"])
    local = project.clean_build()
    spy.reset()

    gate = NodeGate(project)
    hook = f'[ "$SLURMD_NODENAME" != n2 ] || {spy.once(":", gate.hook)}'
    on_slurm = project.but(env={"BEFORE_COMPILE": hook})
    build = on_slurm.start_build(*SLURM, "--timings", "times.json", "--sbatch=--comment=hello")
    gate.wait(build)
    [task] = [task for task, node in cluster.live_tasks().items() if node == "n2"]
    asked = cluster.run("scontrol", "show", "job", task)
    cluster.kill_node("n2")
    result = build.finish()

    assert project.shipped() == local
    assert re.search(r"task \d+_\d on n2 ended as NODE_FAIL", result.stderr), result
    (_, first), (_, second) = submissions(result)
    assert int(first) == 10 > int(second)
    # nvcc calls the host compiler without -c for a cubin. Only the held compile ran twice.
    assert spy.compiles() == 6 + 1
    assert set(result.column("origin").values()) == {"compiled"}
    assert "Comment=hello" in asked
    assert "MinMemoryNode=1792M" in asked

    assert project.new_out().build(*SLURM).work == NO_WORK
    project.set_value("c", 30)
    again = project.build(*SLURM, "--write-timings", "times.json")
    assert [count for _, count in submissions(again)] == ["1"]
    assert project.value("c") == 30
    recorded = json.loads((project.root / "times.json").read_text())["jobs"]
    assert all(row["seconds"] > 0 for row in recorded if row["job"] == "c.c")
    assert list((project.out / ".kjit/slurm").glob("kjit-*")) == []


@pytest.mark.quick
def test_a_compile_error_comes_back_as_it_would_locally_and_is_not_retried(cluster, project):
    project.libraries("a", "b", "c", "d", "e")
    project.write("b.c", "int value(void) { return undeclared; }")
    local = project.cold().build("-k", code=1)
    result = project.build("--slurm", "--workers", "9", "-k", code=1)
    assert len(submissions(result)) == 1
    assert f"in {ARRAY_LIMIT} tasks" in result.stderr
    assert result.column("state") == local.column("state")
    assert result.row("b")["reason"] == local.row("b")["reason"]
    assert "return undeclared" in result.stderr
    with open(result.row("b")["log"]) as log:
        assert "return undeclared" in log.read()
    assert project.status().row("b")["state"] == "failed"

    stopped = project.build(*SLURM, code=1)
    assert [count for _, count in submissions(stopped)] == ["1"]


def test_a_rerun_picks_up_running_jobs_and_ctrl_c_cancels_them(cluster, project, spy):
    project.libraries("a", "b")
    gate = NodeGate(project)
    project.env["BEFORE_COMPILE"] = gate.hook
    first = project.start_build(*SLURM)
    gate.wait(first, 2)
    tasks = cluster.live_tasks()
    assert sorted(tasks.values()) == list(NODES)
    first.process.send_signal(signal.SIGHUP)
    first.finish(128 + signal.SIGHUP)
    for ending in ("killed", "interrupted"):
        rerun = project.start_build(*SLURM)
        wait_until(lambda rerun=rerun: "picking up 2 tasks" in rerun.stderr, "it picks them up")
        assert cluster.live_tasks() == tasks
        if ending == "killed":
            rerun.kill_family()
    rerun.process.send_signal(signal.SIGINT)
    assert submissions(rerun.finish(128 + signal.SIGINT)) == []
    assert cluster.live_tasks() == {}

    # One task of a new array is cancelled while no planner watches.
    spy.reset()
    lost = project.start_build(*SLURM)
    wait_until(lambda: spy.compiles() == 2, "both nodes compile")
    lost.kill_family()
    cluster.run("scancel", min(cluster.live_tasks()))
    last = project.start_build(*SLURM)
    wait_until(lambda: "submitted" in last.stderr, "the cancelled one is resubmitted")
    gate.open()
    assert [count for _, count in submissions(last.finish())] == ["1"]
    assert (project.value("a"), project.value("b"), spy.compiles()) == (1, 2, 3)


def test_a_node_with_another_toolchain_is_refused_by_name(cluster, project, spy):
    other = project.script("other-g++", spy.path.read_text() + "# another build")
    cluster.restart_node("n2", bind(other, spy.path))
    project.libraries("a", "b")
    result = project.build(*SLURM, "--retries", "0")
    assert re.search(r"node n2 is refused.*host compiler", result.stderr), result
    assert "done on n2" not in result.stderr
    none = project.cold().build(*SLURM, "--partition", "second", code=3)
    assert "n2: its host compiler" in none.stderr


def test_nodes_with_caches_of_their_own_need_a_remote_one(cluster, project):
    project.cache.mkdir()
    for node in NODES:
        cluster.restart_node(node, bind(tempfile.mkdtemp(dir=project.base), project.cache))
    project.libraries("a", "b")
    assert "pass --remote" in project.build(*SLURM, code=2).stderr
    assert project.build(*SLURM, "--remote", project.new_path("remote")).compiles == 2
    assert project.shipped() == project.clean_build()


def test_the_password_of_a_remote_cache_reaches_the_tasks_in_no_file(cluster, project, spy, faulty):
    project.libraries("m")
    seen = project.base / "seen"
    hook = f'{{ echo "$KJIT_REMOTE"; cat {project.out}/.kjit/slurm/*/script; }} >{seen}'
    url = faulty.url.replace("://", "://user:hunter/2pw@")
    project.but(env={"BEFORE_COMPILE": hook}).build(*SLURM, "--remote", url, "--remote-read-only")
    variable, script = seen.read_text().split("\n", 1)
    assert variable == url
    assert "--slurm" in script
    assert "hunter" not in script


def test_tasks_share_out_the_units_of_a_long_library(cluster, project):
    long_library(project)
    result = project.build(*SLURM, "--timings", "times.json", "--retries", "0")
    assert "1 artifact in 2 tasks" in result.stderr
    assert result.work == {"compiles": 6, "links": 1, "generators": 0}
    assert "warning" not in result.stderr
    assert project.shipped() == project.clean_build()

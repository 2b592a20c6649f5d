"""The order of jobs, idle cores, and the timeline."""

import json
import os
import re
import signal

import pytest
from faults import Gate, Spy
from harness import RETURN_VALUE, VALUE_KERNEL, device, library, nvcc, soak
from processes import wait_until


def spans(path):
    events = json.loads(path.read_text())["traceEvents"]
    return sorted((event for event in events if event["ph"] == "X"), key=lambda event: event["ts"])


@pytest.mark.quick
def test_the_job_that_took_longest_starts_first(project, spy):
    project.libraries("a", "b", "c")
    slow = 'case "$*" in *src/b.c*) sleep 1.5 ;; esac'
    trace = project.new_path("trace")
    project.but(env={"BEFORE_COMPILE": slow}).build("-j", "1", "--trace", trace)
    first = spans(trace)
    assert [span["name"] for span in first] == [
        f"{name}: {step}" for name in "abc" for step in (f"{name}.c", "link")
    ]
    assert first[2]["dur"] >= 1_500_000
    project.build("-j", "1", "--force", "--trace", trace)
    assert spans(trace)[0]["name"] == "b: b.c"


def edges(project):
    """The inputs of each of ninja's edges that runs a step."""
    texts = [file.read_text() for file in (project.out / "ninja").glob("run-*/cuda/*.ninja")]
    found = re.findall(r"^build (\S+): step(.*)$", "\n".join(texts), re.MULTILINE)
    return {name: inputs.split() for name, inputs in found}


def test_a_links_edge_depends_on_its_compiles_and_variants_that_share_them_share_it(project):
    project.write("m.c", RETURN_VALUE)
    project.write("n.c", "int other;\n")
    matrix = {"n": list(range(20))}
    project.manifest(library("m{{ n }}", "m.c", "n.c", defines={"VALUE": 1}, matrix=matrix))
    assert len(project.build().ready) == 20
    graph = edges(project)
    [link] = [name for name in graph if name.startswith("link")]
    assert sorted(graph.pop(link)) == sorted(graph)
    assert list(graph.values()) == [[], []]


def test_a_batch_whose_source_changes_is_compiled_again_as_a_batch(project):
    source = project.write("k.cu", "template <int N> __global__ void k(int* x) { *x = N; }\n")
    matrix = {"n": list(range(6))}
    project.manifest(device("k{{ n }}", "k.cu", kernels=["k<{{ n }}>"], matrix=matrix))
    spy = Spy(project, nvcc())
    edit = spy.once(f"echo 'int more;' >>{source}")
    result = project.but(env={"AFTER_COMPILE": edit}).build("-j", 1, "--nvcc", spy.path)
    assert (len(result.ready), result.compiles) == (6, 2)


def test_a_failure_is_kept_when_the_build_is_interrupted_before_the_module_ends(project, spy):
    project.write("bad.c", "int broken(\n")
    project.write("slow.c", "int slow;\n")
    project.manifest(library("m", "bad.c", "slow.c"))
    gate = Gate(project)
    hook = f'case "$*" in *slow.c*) {gate.hook} ;; esac'
    build = project.but(env={"BEFORE_COMPILE": hook}).start_build("-j", "2", "-k")
    gate.wait(build)
    wait_until(lambda: "bad.c: failed" in build.stderr, "the other compile has failed")
    os.kill(build.pid, signal.SIGTERM)
    build.finish(code=(128 + signal.SIGTERM, -signal.SIGTERM))
    assert project.status().row("m")["state"] == "failed"


def test_adding_an_architecture_to_device_code_compiles_only_that_one(project):
    project.write("k.cu", VALUE_KERNEL)
    project.manifest(device(defines={"VALUE": 1}))
    project.build()
    result = project.but(arch="sm_80,sm_90a").build()
    assert result.compiles == 1
    assert {row["archs"][0]: row["origin"] for row in result.rows} == {
        "sm_80": "compiled",
        "sm_90a": "cache",
    }


@pytest.mark.parametrize("arch", ["sm_80,sm_90a", soak("gfx90a,gfx942")])
def test_architectures_side_by_side_give_the_same_library(project, arch):
    project = project.for_hip(arch) if "gfx" in arch else project.but(arch=arch)
    project.write("m.cu", VALUE_KERNEL)
    project.manifest(library("m", "m.cu", defines={"VALUE": 1}, vendors=["cuda", "rocm"]))
    project.build("-j", "2")
    assert project.shipped() == project.clean_build("-j", "1")

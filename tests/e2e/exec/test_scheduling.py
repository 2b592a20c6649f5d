"""The order of jobs, idle cores, and the timeline."""

import json

import pytest
from harness import VALUE_KERNEL, device, library, soak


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

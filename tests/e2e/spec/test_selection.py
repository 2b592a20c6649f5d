"""What a manifest and --only select: exclusions, short names and the limit on work."""

import pytest
from harness import library

pytestmark = pytest.mark.usefixtures("known_toolchains")


def planned(project, *args, code=0, **fields):
    project.write("m.c", "int a;\n")
    fields = {"matrix": {"n": [1, 2], "t": ["a", "b"]}, "params": {"d": "{{ n * 2 }}"}} | fields
    project.manifest(library(fields.pop("name", "m_{{ n }}{{ t }}"), "m.c") | fields)
    result = project.build("--dry-run", *args, code=code, timeout=60)
    return result.stderr if code else sorted(result.column("name"))


@pytest.mark.quick
def test_an_exclude_that_can_match_nothing_is_an_error(project):
    said = planned(project, exclude=[{"n": 1, "t": "a"}, {"n": "1"}], code=2)
    assert "exclude[1]" in said
    assert "can match nothing" in said


@pytest.mark.quick
def test_only_takes_the_short_name_of_a_spec(project):
    assert len(planned(project, "--only", "m")) == 4
    project.write("other.c", "int b;\n")
    project.manifest(library("m_{{ n }}", "m.c", matrix={"n": [1, 2]}), library("other"))
    project.build()
    for extra in ((), ("--aot", project.aot)):
        assert sorted(project.status("--only", "m", *extra).column("name")) == ["m_1", "m_2"]
        assert "no variant or spec" in project.status("--only", "typo", *extra, code=2).stderr
    [pack] = project.run("pack", project.out, "--only", "m", "--json").report["packs"]
    assert pack["artifacts"] == 2


@pytest.mark.parametrize("fields", [{}, {"exclude": [{"n": 0}]}], ids=["plain", "exclude"])
def test_the_limit_on_work_counts_units(project, fields):
    axes = {"a": list(range(300)), "b": list(range(200))}
    sources = [{"path": "m.c", "matrix": axes, "defines": {"A": "{{ a }}_{{ b }}"}}]
    matrix = {"n": list(range(300)), "t": ["a"]}
    said = planned(project, sources=sources, matrix=matrix, **fields, code=2)
    assert "units to compile, and the limit is fewer than 100000" in said


def test_the_limit_on_work_counts_the_files_of_a_glob(project):
    for number in range(500):
        project.write(f"parts/{number}.c", "")
    sources = [{"path": "parts/*.c", "matrix": {"a": list(range(300)), "b": list(range(300))}}]
    said = planned(project, sources=sources, matrix={"n": [1], "t": ["a"]}, code=2)
    assert "units to compile" in said

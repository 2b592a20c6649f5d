"""A request means the same variant with and without its manifest."""

import json
import shutil

import pytest
from demands import resolve
from harness import RETURN_VALUE, call, library

pytestmark = pytest.mark.usefixtures("known_toolchains")


def write_spec(project, name="m_{{ n }}", **fields):
    """A library whose value is n * 1000 + b."""
    project.write("m.c", RETURN_VALUE)
    fields = {"params": {"b": 128}, "defines": {"VALUE": "{{ n * 1000 + b }}"}} | fields
    project.manifest(library(name, "m.c", **fields))


def record(project, *requests):
    rows = [{"name": "m", "params": params, "manifest": "spec.json"} for params in requests]
    project.write("seen.json", json.dumps({"version": 1, "recorded": rows}))
    return project.but(specs=("seen.json",))


def shipped_values(project, *args, code=0):
    """What the directory alone gives, without the manifest and with it."""
    values = []
    for specs in ((), ("spec.json",)):
        asker = project.cold().but(specs=specs)
        result = resolve(asker, *args, "--aot", project.aot, "--no-jit", code=code)
        values.append(None if code else int(call(result.report["path"], "value")))
    return values


def forget_choices(project):
    """Makes the index one that says nothing of defaults."""
    index = project.index()
    del index["choices"]
    for row in index["artifacts"]:
        del row["choices"], row["chosen"]
    (project.aot / "index.json").unlink()
    (project.aot / "index.json").write_text(json.dumps(index))


@pytest.mark.quick
@pytest.mark.parametrize("name", ["m_{{ n }}", "m_{{ n }}_{{ b }}", "m"])
def test_an_override_does_not_answer_for_the_default(project, name):
    write_spec(project, name, matrix={"n": [1]})
    record(project, {"n": 1, "b": 64}, {"n": 7}).build()
    for request in ((), ("n=1",), ("n=1", "b=128")):
        shipped_values(project, "m", *request, code=1)
    assert shipped_values(project, "m", "b=64") == [1064, 1064]
    assert shipped_values(project, "m", "n=7", "b=128") == [7128, 7128]

    record(project, {"n": 1, "b": 64}, {"n": 7}, {"n": 1}, {"n": 1, "b": 128}).build()
    for request in ((), ("n=1",), ("n=1", "b=128")):
        assert shipped_values(project, "m", *request) == [1128, 1128]


def test_a_value_derived_from_an_override_does_not_stand_for_it(project):
    write_spec(project, matrix={"n": [1]}, params={"b": 128, "c": "{{ b * 2 }}"})
    record(project, {"b": 64}).build()
    shipped_values(project, "m", "c=128", code=1)
    assert shipped_values(project, "m", "b=64", "c=128") == [1064, 1064]


def test_an_axis_of_several_values_must_be_given_however_few_are_shipped(project):
    write_spec(project, matrix={"n": [1]})
    project.build()
    assert shipped_values(project, "m") == [1128, 1128]
    write_spec(project, matrix={"n": [1, 2]})
    project.build("--only", "m_1")
    shipped_values(project, "m", code=2)
    assert shipped_values(project, "m_1") == [1128, 1128]


def test_a_listed_variant_gives_the_values_of_a_request_that_singles_it_out(project):
    write_spec(project, matrix={"n": [1, 2]}, variants=[{"n": 3, "b": 64}])
    project.build()
    assert shipped_values(project, "m", "n=3") == [3064, 3064]
    shipped_values(project, "m", "n=3", "b=128", code=1)
    record(project, {"n": 3, "b": 5}).build()
    shipped_values(project, "m", "n=3", code=1)


def test_a_name_with_an_override_is_that_variant_beside_its_manifest(project):
    write_spec(project, matrix={"n": [1]})
    record(project, {"b": 64}).build()
    assert shipped_values(project, "m_1_b_64") == [1064, 1064]


def test_a_changed_default_is_noticed_without_the_sources(project):
    write_spec(project, matrix={"n": [1]})
    project.build()
    write_spec(project, matrix={"n": [1]}, params={"b": 256})
    (project.root / "m.c").unlink()
    result = resolve(project.cold(), "m", "--aot", project.aot, "--no-jit", code=(1, 2))
    assert "b is 128, not 256" in result.stderr


def test_a_given_value_holds_where_a_condition_sets_another_default(project):
    when = [{"if": {"toolkit": ">=1"}, "then": {"params": {"b": 256}}}]
    write_spec(project, matrix={"n": [1]}, when=when)
    assert call(resolve(project, "m", "b=128").report["path"], "value") == "1128\n"
    record(project, {"b": 128}, {"b": 256}, {}).build()
    assert shipped_values(project, "m", "b=128") == [1128, 1128]
    assert shipped_values(project, "m") == [1256, 1256]


def test_status_agrees_with_the_lookup(project):
    write_spec(project, matrix={"n": [1]})
    record(project, {"b": 64}).build()
    for params, code in (({"n": 1}, 1), ({"n": 1, "b": 64}, 0)):
        rows = [{"name": "m", "params": params}]
        project.write("bare.json", json.dumps({"version": 1, "recorded": rows}))
        project.but(specs=("bare.json",)).status("--check", "--aot", project.aot, code=code)
        record(project, params).status("--check", code=code)
        record(project, params).status("--check", "--aot", project.aot, code=code)


def test_a_parameter_that_only_the_caller_reads_makes_a_file_stale(project):
    write_spec(project, matrix={"n": [1]}, params={"b": 128, "grid": 4})
    project.build()
    write_spec(project, matrix={"n": [1]}, params={"b": 128, "grid": 8})
    for extra in ((), ("--aot", project.aot)):
        assert "grid is 4, not 8" in project.status("--check", *extra, code=1).rows[0]["reason"]
    assert project.build().compiles == 0
    project.status("--check")


def test_defaults_outlast_other_builds_a_lost_ledger_and_a_fetch(project):
    write_spec(project, "m_{{ n }}_{{ b }}", matrix={"n": [1]})
    record(project, {"b": 64}).build()
    project.write("other.c", "int other;\n")
    project.manifest(library("other"), file="other.json")
    project.but(specs=("other.json",)).build()
    shipped_values(project, "m", code=1)
    shutil.rmtree(project.out / ".kjit")
    project.but(specs=("other.json",)).build()
    part = project.new_out()
    project.run("fetch", project.aot, "--unverified", "--only", "m", "--into", part.aot)
    shipped_values(part, "m", code=1)
    assert shipped_values(part, "m", "b=64") == [1064, 1064]


def test_an_index_without_choices_still_resolves(project):
    write_spec(project, matrix={"n": [1, 2]})
    record(project, {"n": 1, "b": 64}, {"n": 2, "b": 64}, {"n": 2}).build()
    forget_choices(project)
    assert shipped_values(project, "m", "n=2") == [2128, 2128]
    assert shipped_values(project, "m", "n=1", "b=64") == [1064, 1064]
    assert shipped_values(project, "m_1_b_64") == [1064, 1064]
    shipped_values(project, "m", "n=1", code=1)

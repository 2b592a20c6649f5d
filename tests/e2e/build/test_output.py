"""The output directory: what it holds, and what a build may remove from it."""

import json
import os
import re
import shutil

import pytest
from harness import FAILURE, NO_WORK, RETURN_VALUE, library, snapshot, tool

pytestmark = pytest.mark.usefixtures("known_toolchains")


def indexed(project):
    project.checked_index()
    return sorted(row["name"] for row in project.index()["artifacts"])


def variants(project, *values):
    project.write("m.c", RETURN_VALUE)
    defines = {"VALUE": "{{ n }}"}
    project.manifest(library("m{{ n }}", "m.c", matrix={"n": list(values)}, defines=defines))


@pytest.mark.quick
def test_the_layout_is_the_documented_one(project):
    project.libraries("a", "b")
    result = project.run("build", "spec.json", "--arch", "sm_90a", "--json")
    out = project.root / "kjit-out"
    shipped = {path for path in snapshot(out / "aot") if not path.startswith("lib/")}
    assert shipped == {"index.json", "checksums.txt", "cuda/a/a.so", "cuda/b/b.so"}
    assert "cuda/a/a.so: OK" in tool(
        "sha256sum", "--strict", "-c", "checksums.txt", cwd=out / "aot"
    )
    saved = json.loads((out / "status.json").read_bytes())
    assert saved["version"] == result.report["version"] == 1
    assert (saved["summary"], saved["artifacts"]) == (result.report["summary"], result.rows)
    expected = {"spec": "a", "params": {}, "vendor": "cuda", "archs": ["sm_90a"], "state": "ready"}
    expected |= {"origin": "compiled", "reason": "first build", "path": "cuda/a/a.so"}
    assert {key: result.row("a")[key] for key in expected} == expected


def test_ninja_gets_one_subninja_for_each_module_with_work(project):
    def subninjas():
        text = (project.out / "ninja/build.ninja").read_text()
        return len(re.findall(r"^subninja ", text, re.MULTILINE))

    project.libraries("a", "b", "c")
    project.build()
    assert subninjas() == 3
    project.set_value("b", 9)
    project.build()
    assert subninjas() == 1


def test_the_index_has_a_version_and_nothing_of_this_build_or_machine(project):
    project.libraries("m")
    project.build()
    index = project.index()
    assert index["version"] == 1
    assert not {"origin", "log"} & index["artifacts"][0].keys()
    assert re.findall(r'"/[^"]*"', json.dumps(index)) == []


@pytest.mark.quick
def test_an_index_of_a_newer_version_is_refused_and_left_alone(project):
    project.libraries("m")
    project.build()
    (project.aot / "index.json").write_text(json.dumps(project.index() | {"version": 2}))
    before = project.shipped()
    project.set_value("m", 2)
    assert "newer" in project.build(code=2).stderr
    assert "newer" in project.status(code=2).stderr
    assert project.shipped() == before


@pytest.mark.quick
def test_each_compile_command_works_as_written_also_after_a_hit(project):
    project.write("include dir/v.h", "#define FROM_HEADER 1\n")
    project.write("m.c", f"#include <v.h>\n{RETURN_VALUE}")
    project.write("other.cpp", "static_assert(FROM_FLAG == 2);\n")
    fields = {"extra_include_dirs": ["include dir"], "extra_cflags": ["-DFROM_FLAG=2"]}
    defines = {"VALUE": "FROM_HEADER + FROM_FLAG"}
    project.manifest(library("m", "m.c", "other.cpp", defines=defines, **fields))
    served = project.new_out()
    for each in (project, served):
        each.build()
        entries = json.loads((each.out / "compile_commands.json").read_bytes())
        files = [os.path.realpath(os.path.join(e["directory"], e["file"])) for e in entries]
        assert sorted(files) == [str(project.root / name) for name in ("m.c", "other.cpp")]
        for entry in entries:
            tool(*entry["arguments"], "-fsyntax-only", cwd=entry["directory"])


def test_a_build_of_other_specs_leaves_artifacts_alone_until_pruned(project):
    project.libraries("a", "b")
    project.manifest(library("a"))
    project.manifest(library("b"), file="b.json")
    only_b = project.but(specs=("b.json",))
    project.build()
    only_b.build()
    assert indexed(project) == ["a", "b"]
    assert project.value("a") == 1
    assert only_b.build("--prune").work == NO_WORK
    assert project.shipped() == only_b.clean_build()
    assert not (project.aot / "cuda/a").exists()


def test_every_build_names_the_library_of_a_renamed_spec_until_it_is_pruned(project):
    project.libraries("a")
    project.build()
    project.manifest(library("renamed", "a.c"))
    for _ in range(2):
        assert "left its manifest: cuda/a/a.so" in project.build().stderr
    assert "--prune" in project.run("explain", "a", "--out", project.out).stdout
    assert "left its manifest" not in project.build("--prune").stderr
    assert list(project.checked_index()) == ["cuda/renamed/renamed.so"]


@pytest.mark.quick
def test_a_variant_that_left_the_matrix_leaves_the_output(project):
    variants(project, 1, 2)
    project.build()
    variants(project, 2, 3)
    assert project.build().compiles == 1
    assert indexed(project) == ["m2", "m3"]
    assert project.shipped() == project.clean_build()


def test_a_library_with_a_new_file_name_replaces_the_old_one(project):
    project.libraries("m")
    project.build()
    project.manifest(library(filename="_C.abi3.so"))
    assert project.build().compiles == 0
    assert project.shipped() == project.clean_build()


def test_only_builds_the_matching_variants_and_keeps_the_others(project):
    variants(project, 1, 20, 21)
    assert project.build("--only", "m1").compiles == 1
    assert indexed(project) == ["m1"]
    assert project.build("--only", "m2?").compiles == 2
    assert indexed(project) == ["m1", "m20", "m21"]
    assert project.shipped() == project.clean_build()


def test_only_without_a_match_is_an_error(project):
    project.libraries("m")
    assert "nothing*" in project.build("--only", "nothing*", code=(1, 2)).stderr


def test_an_outdated_artifact_that_only_passed_over_is_not_called_ready(project):
    project.libraries("a", "b")
    project.build()
    project.set_value("a", 10)
    project.set_value("b", 20)
    assert "outdated: cuda/b/b.so" in project.build("--only", "a").stderr
    assert [row["name"] for row in project.status().ready] == ["a"]
    assert "b" not in [row["name"] for row in project.but(specs=(), arch=None).status().ready]


@pytest.mark.quick
def test_a_failure_keeps_good_artifacts_and_delists_the_outdated_one(project):
    project.libraries("good", "bad")
    project.build()
    project.set_value("bad", "not_declared")
    result = project.build(code=1)
    assert result.column("state") == {"good": "ready", "bad": "failed"}
    assert indexed(project) == ["good"]
    assert not project.library_path("bad").exists()
    assert project.value("good") == 1
    project.set_value("bad", 2)
    assert project.build().work == NO_WORK


def test_an_outdated_artifact_that_a_failure_kept_from_rebuilding_is_delisted(project):
    project.libraries(*"abc")
    project.build()
    for name in "abc":
        project.set_value(name, "not_declared")
    assert project.build("-j", 1, code=1).ready == []
    assert indexed(project) == []


def test_a_wrong_manifest_leaves_the_output_as_it_was(project):
    project.libraries("m")
    project.build()
    before = project.shipped()
    project.manifest(library("m", "absent.c"))
    project.build("--prune", code=2)
    assert project.shipped() == before


def test_only_files_that_kjit_wrote_are_deleted(project):
    variants(project, 1, 2)
    names = ["notes", "aot/README", "aot/lib/libmine.so", "aot/cuda/x/x.so", "aot/cuda/m1/mine.so"]
    mine = [project.write(project.out / name, "mine") for name in (*names, "ninja/mine.ninja")]
    project.build()
    variants(project, 2, 3)
    project.build("--prune")
    assert not project.library_path("m1").exists()
    assert [path for path in mine if not path.exists()] == []


def test_a_path_in_the_index_cannot_delete_outside_the_output(project):
    project.libraries("a", "b")
    project.build()
    outside = shutil.copy(project.library_path("b"), project.base / "precious.so")
    for name in ("index.json", "checksums.txt"):
        path = project.aot / name
        path.write_text(path.read_text().replace("cuda/b/b.so", "../../precious.so"))
    project.manifest(library("a"))
    project.build("--prune", code=(0, *FAILURE))
    assert os.path.exists(outside)


def test_a_link_in_place_of_an_artifact_is_not_written_through(project):
    project.libraries("m")
    project.build()
    outside = project.write("precious", "mine")
    project.library_path().unlink()
    project.library_path().symlink_to(outside)
    project.build()
    assert project.value() == 1
    assert outside.read_text() == "mine"


@pytest.mark.quick
def test_a_dry_run_compiles_and_writes_nothing(project, spy):
    project.libraries("a", "b")
    assert project.build("--dry-run").column("state") == {"a": "missing", "b": "missing"}
    assert not project.out.exists()
    project.build()
    before = snapshot(project.out)
    project.set_value("a", 9)
    project.manifest(library("a"))
    assert project.build("--dry-run", "--prune").column("state") == {"a": "stale"}
    assert snapshot(project.out) == before
    assert spy.compiles() == 2


def test_an_output_path_that_is_a_file_is_named_and_left_alone(project):
    project.libraries("m")
    project.write(project.out, "mine")
    assert str(project.out) in project.build(code=FAILURE).stderr
    assert project.out.read_text() == "mine"

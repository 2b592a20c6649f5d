"""`status --check`, `pack` and `publish` refuse a directory with a bad artifact, and name it."""

import json
import pty
import shutil

import pytest
from harness import RETURN_VALUE, library, tool

pytestmark = pytest.mark.usefixtures("known_toolchains")

NO_TOOLKIT = {"PATH": "/nonexistent", "CUDA_HOME": "/nonexistent"}


def shipping(project):
    return (
        ("pack", "--into", project.new_path("packs")),
        ("publish", project.new_path("published")),
    )


def assert_refused(project, name):
    rows = project.but(specs=(), arch=None).status("--check", code=1).rows
    assert name in [row["name"] for row in rows if row["state"] != "ready"]
    for command in shipping(project):
        assert (
            f"cuda/{name}/{name}.so" in project.run(*command, "--out", project.out, code=1).stderr
        )
        assert not command[-1].exists()


def assert_accepted(project):
    project.but(specs=(), arch=None).status("--check")
    for command in shipping(project):
        assert "warning" not in project.run(*command, "--out", project.out).stderr


@pytest.mark.quick
def test_a_failed_artifact_is_refused_even_in_a_copy_of_the_directory(project):
    project.libraries("a", "b")
    project.set_value("b", "oops")
    project.build("--keep-going", code=1)
    assert_refused(project, "b")
    project.build("--only", "a")
    assert_refused(project, "b")
    copy = shutil.copytree(project.aot, project.new_path("copy"))
    assert "cuda/b/b.so: failed" in project.run("pack", copy, code=1).stderr
    assert "cuda/b/b.so" in project.run("verify", copy).stderr

    [packed] = project.run("pack", copy, "--only", "a", "--format", "wheel").stdout.split()
    shutil.unpack_archive(project.root / packed, project.root / "unpacked", "zip")
    [index] = (project.root / "unpacked").rglob("index.json")
    assert "lacking" not in json.loads(index.read_text())

    project.set_value("b", 2)
    project.build()
    assert_accepted(project)
    assert project.run("verify", project.out).stderr == ""
    assert project.shipped() == project.clean_build()


def test_a_merge_does_not_hide_a_failure(project):
    project.libraries("a", "b")
    project.set_value("b", "oops")
    project.build("--keep-going", code=1)
    merged = project.new_out()
    project.run("merge", project.out, "--out", merged.out)
    assert "cuda/b/b.so" in project.run("pack", merged.aot, code=1).stderr
    project.set_value("b", 2)
    rest = project.new_out()
    rest.build("--only", "b")
    project.run("merge", project.out, rest.out, "--out", merged.out)
    project.run("pack", merged.aot)


def test_a_failed_spec_that_leaves_its_manifest_is_forgotten(project):
    project.libraries("a", "b")
    project.set_value("b", "oops")
    project.build("--keep-going", code=1)
    project.manifest(library("a"))
    project.build()
    assert_accepted(project)


@pytest.mark.quick
@pytest.mark.parametrize("cure", [("--only", "b"), ("--only", "a", "--prune")])
def test_what_a_selection_removed_is_refused_until_it_is_built_or_pruned(project, cure):
    project.libraries("a", "b")
    project.build()
    project.set_value("b", 20)
    for _ in range(2):
        project.build("--only", "a")
        assert_refused(project, "b")
    project.but(specs=(), arch=None).status("--check", "--only", "a")
    project.build(*cure)
    assert_accepted(project)


def test_a_deleted_file_is_refused(project):
    project.libraries("a", "b")
    project.build()
    project.library_path("b").unlink()
    assert_refused(project, "b")
    project.build("--only", "a")
    assert_refused(project, "b")


def test_a_selection_and_a_shard_are_whole(project):
    project.libraries("a", "b")
    project.build("--only", "a")
    assert_accepted(project)
    shard = project.new_out()
    shard.build()
    project.set_value("a", 10)
    project.set_value("b", 20)
    shard.build("--shard", "1/2")
    assert len(shard.index()["artifacts"]) == 1
    assert_accepted(shard)


def test_a_stale_artifact_of_an_earlier_build_is_refused(project):
    project.libraries("a", "b")
    project.manifest(library("a"))
    project.manifest(library("b"), file="b.json")
    project.but(specs=("b.json",)).build()
    project.build()
    assert_accepted(project)
    project.set_value("b", 20)
    assert_refused(project, "b")
    project.run("status", "--out", project.out, "--html", project.new_path("report"))
    project.run("pack", project.out, "--only", "a")


def test_staleness_needs_the_sources_and_no_toolkit(project):
    project.libraries("m")
    project.build()
    bare = project.but(env=NO_TOOLKIT, cache=project.new_path("cache"))
    bare = bare.but(specs=(), arch=None)
    bare.run("pack", project.out)
    bare.status("--check")
    project.set_value("m", 2)
    assert "cuda/m/m.so: stale" in bare.run("pack", project.out, code=1).stderr
    assert bare.status("--check", code=1).column("state") == {"m": "stale"}
    (project.root / "spec.json").unlink()
    bare.run("pack", project.out)
    bare.status("--check")
    project.library_path().unlink()
    assert bare.status("--check", code=1).column("state") == {"m": "missing"}


def test_a_project_that_has_moved_is_checked_where_it_is(project):
    project.libraries("m")
    project.but(out=project.root / "kjit-out").build()
    moved = project.but(root=shutil.copytree(project.root, project.new_path("moved")))
    project.set_value("m", 2)
    moved.run("pack")
    moved.set_value("m", 3)
    assert "cuda/m/m.so: stale" in moved.run("pack", code=1).stderr


def test_another_library_directory_makes_a_file_stale(project):
    project.write("m.c", f"int linked(void);\n#define VALUE linked()\n{RETURN_VALUE}")
    for number in (1, 2):
        source = project.write(f"v{number}/v.c", f"int linked(void) {{ return {number}; }}\n")
        tool("gcc", "-fPIC", "-c", "v.c", cwd=source.parent)
        tool("ar", "rc", "libv.a", "v.o", cwd=source.parent)
    project.manifest(library(extra_ldflags=["-Lv1", "-lv"]))
    project.build()
    assert_accepted(project)
    project.manifest(library(extra_ldflags=["-Lv2", "-lv"]))
    assert_refused(project, "m")


def test_verify_shows_progress(project):
    project.libraries("a", "b")
    project.build()
    reader, terminal = pty.openpty()
    with open(reader, "rb", buffering=0) as screen, open(terminal, "wb"):
        project.spawn("verify", project.out, stderr=terminal).finish()
        assert b"1 of 3 files" in screen.read(1 << 16)


def test_another_cache_and_environment_make_nothing_stale(project):
    project.script("make.sh", 'echo "int g;" > g.c')
    project.write("t.c.inja", "int t;\n")
    project.manifest(
        {"name": "g", "generate": {"command": ["./make.sh"]}}, library("t", "t.c.inja")
    )
    project.build("--debug")
    project.but(cache=project.new_path("cache"), env={"STEP": "ship"}).run("pack", project.out)


def test_a_copied_checkout_is_judged_by_its_own_sources(project):
    project = project.but(out=project.root / "out")
    project.libraries("m")
    project.build()
    root = shutil.copytree(project.root, project.new_path("copy"))
    copy = project.but(root=root, out=root / "out", specs=(), arch=None)
    copy.status("--check")
    copy.set_value("m", 5)
    assert copy.status("--check", code=1).row("m")["state"] == "stale"


def test_a_library_that_has_lost_one_of_its_sources_is_not_packed(project):
    project.write("a.c", "int a;\n")
    gone = project.write("b.c", "int b;\n")
    project.manifest(library("m", "a.c", "b.c"))
    project.build()
    gone.unlink()
    assert f"{gone} is gone" in project.run("pack", project.aot, code=1).stderr

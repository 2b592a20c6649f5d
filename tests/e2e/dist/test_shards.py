"""Shards, `kjit merge`, timings files and the estimates of --dry-run."""

import json
import shutil

import pytest
from harness import NO_WORK, RETURN_VALUE, device, library, snapshot
from timings import GIB, long_library, write_timings

pytestmark = pytest.mark.usefixtures("known_toolchains")


def parts(project, count, *args):
    """The names in each shard."""
    runs = (project.build("--dry-run", "--shard", f"{i + 1}/{count}", *args) for i in range(count))
    return [sorted(run.column("state")) for run in runs]


def merge(project, *directories, code=0):
    return project.run("merge", *directories, "--out", project.out, code=code)


def mixed_project(project):
    """A batch, two libraries with a common unit, two that preprocess alike, and four apart."""
    project.libraries("a", "b", "c", "d", "x", "y")
    project.write("common.c", "int common(void) { return 1; }")
    project.write("twin.c", RETURN_VALUE)
    project.write("t.cuh", "template <int N> __global__ void fill(int* p) { *p = N; }")
    project.manifest(
        *map(library, "abcd"),
        *(library(name, f"{name}.c", "common.c") for name in "xy"),
        library("twin", matrix={"n": [1, 2]}, defines={"VALUE": 1, "UNUSED": "{{ n }}"}),
        device("t", "t.cuh", kernels=["fill<{{ n }}>"], matrix={"n": [1, 2, 3]}),
        device("elsewhere", "t.cuh", archs=["sm_80"]),
    )


@pytest.mark.quick
def test_four_shards_and_a_final_build_or_a_merge_equal_one_build_with_nothing_twice(project):
    mixed_project(project)
    whole = project.cold()
    unsharded = whole.build("-j1")
    # Each has a cache of its own, so nothing but the partition keeps work from being repeated.
    shards = [project.cold() for _ in range(4)]
    results = [each.build("-j1", "--shard", f"{i}/4") for i, each in enumerate(shards, 1)]
    for kind in ("compiles", "links"):
        assert sum(result.work[kind] for result in results) == unsharded.work[kind]
    built = sorted(row["path"] for result in results for row in result.ready)
    assert built == sorted(row["path"] for row in unsharded.ready)

    for each in shards:
        shutil.copytree(each.cache, project.cache, dirs_exist_ok=True)
    final = project.but(out=shards[0].out)
    merged = project.new_out()
    merge(merged, shards[3].aot, *(each.out for each in shards))
    assert final.build().work == NO_WORK
    assert final.shipped() == merged.shipped() == whole.shipped()
    assert merged.value("d") == 4


def test_shards_that_run_at_once_meet_in_a_remote_cache(project):
    project.libraries(*"abcdef")
    remote = ("--remote", project.new_path("remote"))
    running = [project.cold().start_build("--shard", f"{i}/4", *remote) for i in range(1, 5)]
    project.started += running
    assert sum(each.finish().compiles for each in running) == 6
    assert project.build(*remote).work == NO_WORK
    assert project.shipped() == project.clean_build()


def test_the_partition_follows_from_the_manifests_and_timings_alone(project):
    project.libraries(*"abcdef")
    write_timings(project, {"a": 100, "b": 60, "c": 35}, "times/1.json")
    write_timings(project, {"d": 50, "e": 30, "f": 20}, "times/2.json")
    timed = [["a"], ["b", "e"], ["c", "d", "f"]]
    guessed = parts(project, 3)
    assert [len(part) for part in guessed] == [2, 2, 2]
    assert parts(project, 3, "--timings", "times") == timed

    project.build("--only", "[abc]")
    moved = project.but(root=shutil.copytree(project.root, project.new_path("moved")))
    moved.manifest(*map(library, "fedcba"))
    for each in (project, moved):
        assert parts(each, 3, "-j7") == guessed
        assert parts(each, 3, "--timings", "times/2.json", "--timings", "times/1.json") == timed


def test_a_matrix_too_large_for_one_shard_is_spread_evenly(project):
    project.write("t.cuh", "template <int N> __global__ void fill(int* p) { *p = N; }")
    project.manifest(device("t", "t.cuh", kernels=["fill<{{ n }}>"], matrix={"n": [*range(400)]}))
    sizes = [len(part) for part in parts(project, 4)]
    assert sum(sizes) == 400
    assert max(sizes) <= 103


def test_merge_refuses_parts_that_are_missing_damaged_or_in_conflict(project):
    project.libraries("a", "b")
    one, two, empty = shards = [project.new_out() for _ in range(3)]
    for i, each in enumerate(shards, 1):
        each.run("build", *each.selection(), "--shard", f"{i}/3")
    assert empty.index()["artifacts"] == []
    merge(project, one.out, two.out, empty.out)
    before = snapshot(project.out)

    def refusal(*directories):
        result = merge(project, *directories, code=1)
        assert snapshot(project.out) == before
        return result.stderr

    assert "shards are missing: 2/3, 3/3" in refusal(one.out)
    assert "no index.json" in refusal(one.out, two.out, project.root)
    other = project.new_out()
    other.build("--shard", "2/3", "--debug")
    assert "the shards conflict" in refusal(one.out, other.out, empty.out)
    project.set_value("b", 5)
    other.build("--shard", "2/3")
    assert "cuda/b/b.so differs" in refusal(one.out, two.out, other.out, empty.out)
    project.write("b.h", "#error broken")
    other.build("--shard", "2/3", code=1)
    assert "it is missing cuda/b/b.so" in refusal(one.out, other.out, empty.out)
    two.library_path("b").write_bytes(b"damaged")
    assert "b.so is damaged" in refusal(one.out, two.out, empty.out)


@pytest.mark.quick
def test_a_dry_run_estimates_what_is_left_from_recorded_times(project):
    project.libraries(*"abcd")
    write_timings(project, {"a": 1800, "b": 900, "c": 600, "d": 300})
    timed = ("--dry-run", "--timings", "times.json")
    estimate = project.build(*timed, "--workers", "2").report["estimate"]
    assert estimate["cpu_hours"] == pytest.approx(1, abs=0.001)
    assert estimate["wall_seconds"] == pytest.approx(1800, abs=1)
    assert estimate["peak_bytes"] == 18 * GIB
    text = project.run("build", *project.selection(), *timed, "--workers", "1", "-j2").stdout
    assert "27.0 GiB on one worker" in text
    assert "longest job  30 min 0 s, cuda/a/a.so: a.c" in text

    project.build("--only", "a", "--write-timings", "measured.json")
    assert project.build(*timed).report["estimate"]["longest_job"]["job"] == "b.c"
    measured = json.loads((project.root / "measured.json").read_text())["jobs"]
    assert [row["job"] for row in measured] == ["a.c", "link"]
    assert all(row["seconds"] > 0 and row["peak_bytes"] > 0 for row in measured)
    # Without a file, the cache's own record serves.
    again = project.build("--dry-run", "--force", "--only", "a").report["estimate"]
    assert again["recorded_jobs"] == again["jobs"] == 2
    total = sum(row["seconds"] for row in measured)
    assert again["cpu_hours"] * 3600 == pytest.approx(total, abs=0.01)


def test_bad_shards_and_timings_are_refused(project):
    project.libraries("a")
    for text in ("0/4", "5/4", "1/0", "2", "1/2/3", "a/b", "1/99999999999"):
        assert "write I/N" in project.build("--shard", text, code=2).stderr
    assert "cannot read none.json" in project.build("--timings", "none.json", code=2).stderr
    negative = write_timings(project, {"a": -1}).read_text()
    for text in ("", "[]", '{"version": 2, "jobs": []}', '{"version": 1, "jobs": [3]}', negative):
        project.write("times.json", text)
        assert "not a timings file" in project.build("--timings", "times.json", code=2).stderr


def test_shards_can_share_out_the_units_of_a_long_library(project):
    long_library(project)
    plain = project.build("--dry-run", "--timings", "times.json", "--workers", "3")
    assert plain.report["estimate"]["wall_seconds"] == pytest.approx(600, abs=1)
    shards = [project.cold() for _ in range(3)]
    for i, each in enumerate(shards, 1):
        spread = ("--shard", f"{i}/3", "--spread", "--timings", "times.json")
        written = ("--write-timings", f"new/{i}.json")
        result = each.run("build", *each.selection(), "--json", *spread, *written)
        assert (result.work["compiles"], result.work["links"], result.rows) == (2, 0, [])
        shutil.copytree(each.cache, project.cache, dirs_exist_ok=True)
    assert "--spread" in merge(project, *(each.out for each in shards), code=1).stderr
    assert project.build().work == NO_WORK | {"links": 1}
    assert project.shipped() == project.clean_build()
    # Each shard has measured two units, and knows the others only from the old file.
    measured = project.build("--dry-run", "--force", "--timings", "new").report["estimate"]
    assert measured["longest_job"]["seconds"] < 100

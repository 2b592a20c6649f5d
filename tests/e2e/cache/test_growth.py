"""The cache's size: counted, capped and cleared."""

import json

import pytest
from faults import Gate
from harness import NO_WORK, files_under, library, quick, shift_times, snapshot

DAY = 86400
CAPS = {"bytes": "KJIT_CACHE_MAX_SIZE", "files": "KJIT_CACHE_MAX_FILES"}


def usage(project):
    return project.status().report["cache"]


def on_disk(project):
    files = files_under(project.cache)
    return {"files": len(files), "bytes": sum(path.stat().st_size for path in files)}


def cached(project, name):
    return project.new_out().build("--only", name).compiles == 0


def bulky_libraries(project, *names):
    """Libraries of equal weight, which outweigh what the cache knows about toolchains."""
    for name in names:
        for part in range(4):
            project.write(f"{name}/{part}.c", f"char {name}{part}[40000] = {{1}};\n")
    project.manifest(*(library(name, f"{name}/*.c") for name in names))


def use_in_turn(project, *names):
    """Builds each library a day after the one before."""
    for name in names:
        project.new_out().build("--only", name)
        shift_times(project.cache, -DAY)


@pytest.mark.quick
def test_status_shows_the_caches_size_and_its_hits(project):
    project.libraries("a", "b")
    project.build()
    project.new_out().build()
    project.new_out().build("--only", "a")
    shown, real = usage(project), on_disk(project)
    assert shown["path"].startswith(str(project.cache))
    assert (shown["hits"], shown["misses"]) == (3, 2)
    assert 2 * project.library_path("a").stat().st_size <= shown["bytes"] <= real["bytes"]
    assert 4 <= shown["files"] <= real["files"]
    assert usage(project)["hits"] == 3
    text = project.run("status", *project.selection()).stdout
    assert "3 hits" in text


def test_an_entry_takes_few_files_and_hits_add_none(project):
    project.libraries(*"abcdef")
    project.build("--only", "a")
    base = on_disk(project)["files"]
    project.build()
    project.new_out().build()
    settled = on_disk(project)["files"]
    assert settled - base <= 5 * 6
    for _ in range(3):
        project.new_out().build()
    assert on_disk(project)["files"] == settled


@pytest.mark.quick
def test_clear_cache_says_what_it_freed_and_a_build_compiles_again(project):
    project.libraries("m")
    project.build()
    shipped, before = project.shipped(), on_disk(project)
    freed = json.loads(project.run("clear-cache", "--json").stdout)
    after = on_disk(project)
    assert project.library_path().stat().st_size <= freed["freed_bytes"]
    assert freed["freed_bytes"] <= before["bytes"]
    assert 2 <= freed["freed_files"] <= before["files"] - after["files"]
    assert files_under(project.cache / "kjit-v1/entries") == []
    assert project.shipped() == shipped
    assert project.status("--check").row()["state"] == "ready"
    assert project.build().compiles == 1
    assert "freed" in project.run("clear-cache").stdout


def test_clearing_a_cache_that_does_not_exist_frees_nothing(project):
    freed = json.loads(project.run("clear-cache", "--json").stdout)
    assert freed == {"freed_bytes": 0, "freed_files": 0}


@pytest.mark.quick
def test_clear_cache_in_a_home_directory_removes_only_what_kjit_wrote(project):
    home = project.env["HOME"]
    names = ["thesis.tex", ".profile", "tmp/a", "entries/ab/cd", "locks/a", "kjit/a", "kjit-v2/a"]
    for name in names:
        project.write(home / name, "mine")
    before = snapshot(home)
    project.libraries("m")
    project.build("--cache-dir", home)
    assert project.run("clear-cache", "--cache-dir", home, "--json").report["freed_files"] > 0
    assert {k: v for k, v in snapshot(home).items() if not k.startswith("kjit-v1/")} == before


def test_clear_cache_follows_no_link_out_of_the_cache(project):
    project.libraries("m")
    project.build()
    precious = project.write(project.base / "precious/deep/file", "mine")
    entries = project.cache / "kjit-v1/entries"
    for directory in (entries, next(entries.iterdir()), project.cache / "kjit-v1/tmp"):
        directory.mkdir(exist_ok=True)
        (directory / "link").symlink_to(project.base / "precious")
    project.run("clear-cache")
    assert precious.read_text() == "mine"


def test_clear_cache_by_name_spares_the_rest(project):
    project.libraries("a", "ab")
    project.build()
    assert project.run("clear-cache", "a", "--json").report["freed_files"] > 0
    assert (cached(project, "a"), cached(project, "ab")) == (False, True)


def test_clear_cache_by_age_goes_by_the_last_use(project):
    project.libraries("old", "used")
    project.build()
    shift_times(project.cache, -10 * DAY)
    assert cached(project, "used")
    project.run("clear-cache", "--older-than", "5d")
    assert (cached(project, "old"), cached(project, "used")) == (False, True)


@pytest.mark.parametrize("measure", [quick("bytes"), "files"])
@pytest.mark.parametrize("how", ["automatically", "by clear-cache"])
def test_the_least_recently_used_is_evicted_first(project, how, measure):
    bulky_libraries(project, "a", "b", "c")
    use_in_turn(project, "a")
    one = usage(project)[measure]
    use_in_turn(project, "b", "a")
    two = usage(project)[measure]
    # The small files that name an object by its preprocessed text go first.
    cap = two + (two - one) * 2 // 3 if measure == "bytes" else two - (two - one) * 2 // 5
    if how == "automatically":
        project.but(env={CAPS[measure]: cap}).build("--only", "c")
    else:
        project.build("--only", "c")
        project.run("clear-cache", "--max-size" if measure == "bytes" else "--max-files", cap)
    assert usage(project)[measure] <= cap
    assert (cached(project, "c"), cached(project, "a")) == (True, True)
    assert project.new_out().build("--only", "b").work != NO_WORK


@pytest.mark.parametrize("variable", CAPS.values())
def test_a_build_larger_than_the_cap_keeps_its_own_entries(project, variable):
    project.libraries("a", "b")
    project.env[variable] = 1
    project.build()
    assert project.new_out().build().work == NO_WORK


def test_a_capped_cache_stops_growing(project):
    project.libraries("m")
    project.build()
    project.env["KJIT_CACHE_MAX_FILES"] = cap = on_disk(project)["files"] + 8
    for value in range(2, 12):
        project.manifest(library(defines={"ROUND": str(value)}))
        project.set_value("m", value)
        project.build()
    assert on_disk(project)["files"] <= cap + 4


def test_eviction_by_another_build_does_not_fail_a_running_one(project, spy):
    project.libraries("m", "other")
    project.write("part.c", "int part;\n")
    project.manifest(library("m", "part.c"))
    project.build()
    shift_times(project.cache, -DAY)
    project.manifest(library("m", "part.c", "m.c"), library("other"))
    gate = Gate(project)
    build = project.but(env={"AFTER_COMPILE": gate.hook}).start_build("--only", "m")
    gate.wait(build)
    project.new_out().but(env={"KJIT_CACHE_MAX_SIZE": 1}).build("--only", "other")
    gate.open()
    build.finish()
    assert project.shipped() == project.clean_build("--only", "m")


@pytest.mark.parametrize("variable", CAPS.values())
def test_a_cap_that_is_no_number_is_refused(project, variable):
    project.libraries("m")
    assert variable in project.but(env={variable: "plenty"}).build(code=2).stderr

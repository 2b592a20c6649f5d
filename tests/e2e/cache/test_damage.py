"""Damaged files are noticed, and a full disk costs nothing that was stored."""

import json
import shutil

import pytest
from faults import Injection, read_only, small_disk
from harness import FAILURE, NO_WORK, files_under, overwrite_unnoticeably, quick, snapshot


def flip(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]


DAMAGE = {"empty": lambda data: b"", "cut": lambda data: data[: len(data) // 2], "flipped": flip}
KINDS = ["empty", "cut", quick("flipped")]


def damage(path, kind):
    overwrite_unnoticeably(path, DAMAGE[kind](path.read_bytes()))


def filled_files(directory):
    found = [path for path in files_under(directory) if path.stat().st_size]
    assert found
    return found


@pytest.mark.parametrize("kind", [*KINDS, "removed"])
def test_damage_to_any_one_file_of_the_cache_is_mended(project, kind):
    project.libraries("m")
    project.build()
    for path in filled_files(project.cache):
        hurt = project.cold()
        shutil.copytree(project.cache, hurt.cache)
        victim = hurt.cache / path.relative_to(project.cache)
        victim.unlink() if kind == "removed" else damage(victim, kind)
        hurt.build()
        assert hurt.shipped() == project.shipped(), victim
        assert hurt.new_out().build().work == NO_WORK, victim


@pytest.mark.parametrize("kind", KINDS)
def test_a_cache_damaged_in_place_throughout_serves_no_old_or_broken_object(project, kind):
    project.libraries("m")
    project.build()
    for path in filled_files(project.cache):
        damage(path, kind)
    project.library_path().unlink()
    assert project.build().compiles == 1
    assert project.shipped() == project.clean_build()


@pytest.mark.parametrize("kind", [*KINDS, "removed"])
def test_damage_to_any_one_file_of_the_output_is_mended_from_the_cache(project, kind):
    project.libraries("a", "b")
    project.build()
    good = project.shipped()
    commands = (project.out / "compile_commands.json").read_bytes()
    for path in filled_files(project.out):
        if not path.exists() or not path.stat().st_size:
            continue
        path.unlink() if kind == "removed" else damage(path, kind)
        assert project.build().work == NO_WORK, path
        assert project.shipped() == good, path
        assert (project.out / "compile_commands.json").read_bytes() == commands, path
        assert json.loads((project.out / "status.json").read_bytes())["summary"]["ready"] == 2


@pytest.mark.parametrize("kind", KINDS)
def test_status_does_not_call_a_damaged_artifact_ready(project, kind):
    project.libraries("a", "b")
    project.build()
    project.status("--check")
    damage(project.library_path("a"), kind)
    for asked in (project, project.but(specs=(), arch=None)):
        result = asked.status("--check", code=1)
        assert [row["name"] for row in result.ready] == ["b"]
        assert result.row("a")["reason"]


def test_editing_an_output_file_reaches_neither_the_cache_nor_another_output(project):
    project.libraries("m")
    served = project.new_out()
    project.build()
    served.build()
    good = project.shipped()
    for edited, spared in ((project, served), (served, project)):
        damage(edited.library_path(), "flipped")
        assert spared.shipped() == good
        assert edited.build().work == NO_WORK
        assert edited.shipped() == good


@pytest.mark.parametrize("given_as", ["--cache-dir", "--cache-layer"])
def test_a_damaged_entry_in_a_read_only_cache_is_refused(project, given_as):
    project.libraries("m")
    project.build()
    for path in filled_files(project.cache / "kjit-v1/entries"):
        damage(path, "flipped")
    user = project.cold().but(prefix=read_only(project.cache))
    assert user.build(given_as, project.cache).compiles == 1
    assert user.shipped() == project.shipped()


def test_a_damaged_artifact_in_a_read_only_output_directory_fails_the_build(project):
    project.libraries("m")
    project.build()
    damage(project.library_path(), "flipped")
    message = project.but(prefix=read_only(project.out)).build(code=FAILURE).stderr
    assert str(project.out) in message


@pytest.mark.parametrize("place", ["cache", "out", "tmp"])
def test_a_full_disk_gives_a_clear_error_and_loses_nothing(project, place):
    project.libraries("a", "b")
    with small_disk(project) as disk:
        inside = project.but(prefix=disk.prefix, **{place: disk.path})
        seen = project.but(out=disk.outside) if place == "out" else project
        inside.start_build("--only", "a").finish()
        before = seen.checked_index()
        disk.fill()

        assert "No space left on device" in inside.build(code=FAILURE).stderr
        assert seen.checked_index() == before
        assert inside.new_out().build("--only", "a").work == NO_WORK

        disk.free()
        assert inside.start_build().finish().compiles <= 1
        assert seen.shipped() == project.clean_build()


@pytest.mark.parametrize("fault", ["edquot-write", "edquot-close"])
@pytest.mark.parametrize("place", ["cache", "out"])
def test_an_exceeded_quota_gives_a_clear_error_and_loses_nothing(project, shim, fault, place):
    project.libraries("a", "b")
    project.build("--only", "a")
    stored = snapshot(project.cache / "kjit-v1/entries")
    before = project.checked_index()
    injection = Injection(project, shim, fault, getattr(project, place))

    message = project.but(env=injection.env).build(code=FAILURE).stderr
    assert "Disk quota exceeded" in message
    assert str(getattr(project, place)) in message
    assert stored.items() <= snapshot(project.cache / "kjit-v1/entries").items()
    assert project.checked_index() == before

    assert project.build().compiles <= 1
    assert project.shipped() == project.clean_build()
    assert project.leftovers() == []

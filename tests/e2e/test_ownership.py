"""kjit replaces and removes only the files that it wrote."""

import json
import shutil

import pytest
from harness import RETURN_VALUE, library, snapshot

MINE = '["mine"]\n'
REPORTS = ("compile_commands.json", "status.json", "ninja/build.ninja", "aot/shard.json")
CMAKE = '[\n{\n  "directory": "/b",\n  "command": "cc a.c",\n  "file": "a.c"\n}\n]\n'


def plant(directory, name, text=MINE):
    path = directory / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.write_text(text)
    return path


def generate(project, value):
    project.write("m.c.inja", f"#define VALUE {value}\n{RETURN_VALUE}")
    project.manifest(library("m", "m.c.inja"))


@pytest.mark.quick
@pytest.mark.parametrize("built_before", [False, True])
def test_a_build_leaves_the_reports_of_other_tools_alone(project, built_before):
    project.libraries("m")
    if built_before:
        project.build()
    files = [plant(project.out, name) for name in REPORTS]
    for value in 2, 2, 3:
        project.set_value("m", value)
        project.build()
        assert project.value() == value
        assert [path.read_text() for path in files] == [MINE] * len(files)
    for path in files:
        path.unlink()
    project.build()
    assert json.loads(files[0].read_text())[0]["file"].endswith("m.c")
    assert json.loads(files[1].read_text())["summary"]["ready"] == 1


def test_the_database_of_cmake_and_a_link_to_it_stay(project):
    project.libraries("m")
    database = plant(project.out, "compile_commands.json", CMAKE)
    assert "in the way" in project.run("compile-commands", *project.selection(), code=1).stderr
    assert database.read_text() == CMAKE
    database.unlink()
    database.symlink_to("elsewhere.json")
    project.build()
    assert database.is_symlink()


@pytest.mark.parametrize("name", ["aot/index.json", "aot/checksums.txt", "aot/cuda/m/m.so"])
@pytest.mark.parametrize("command", ["build", "merge"])
def test_a_file_in_the_way_of_an_artifact_is_named(project, name, command):
    project.libraries("m")
    part = project.new_out()
    part.build()
    path = plant(project.out, name)
    before = snapshot(project.aot)
    arguments = project.selection() if command == "build" else (part.out, "--out", project.out)
    assert str(path) in project.run(command, *arguments, code=1).stderr
    assert snapshot(project.aot) == before
    path.unlink()
    project.run(command, *arguments)
    assert project.value() == 1


def test_a_name_is_free_again_once_kjit_has_removed_its_file(project):
    project.libraries("m")
    project.set_value("m", "(")
    log = project.out / project.build(code=1).row()["log"]
    project.set_value("m", 1)
    project.build()
    assert not log.exists()
    plant(log.parent, log.name)
    project.set_value("m", "(")
    project.run("build", *project.selection(), code=1)
    assert log.read_text() == MINE


def test_a_foreign_file_is_not_replaced_by_a_generated_one(project):
    generate(project, 1)
    path = plant(project.out, "generated/cuda/m/m.c")
    assert str(path) in project.run("build", *project.selection(), code=1).stderr
    assert path.read_text() == MINE


@pytest.mark.parametrize("lost", ["written", "ledger", ""])
def test_a_directory_of_kjit_is_taken_over_whatever_record_it_lacks(project, lost):
    generate(project, 1)
    project.build()
    path = project.out / ".kjit" / lost
    path.unlink() if lost else shutil.rmtree(path)
    project.library_path().write_text("damaged")
    generate(project, 2)
    assert "did not write" not in project.build().stderr
    assert project.value() == 2


def test_merge_leaves_a_foreign_report(project):
    project.libraries("m")
    part = project.new_out()
    part.build()
    files = [plant(project.out, name) for name in REPORTS]
    project.run("merge", part.out, "--out", project.out)
    assert [path.read_text() for path in files] == [MINE] * len(files)

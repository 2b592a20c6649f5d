"""kjit replaces and removes only the files that it wrote."""

import json
import shutil

import pytest
from harness import RETURN_VALUE, device, library, snapshot
from servers import contents, write_directory

pytestmark = pytest.mark.usefixtures("known_toolchains")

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


@pytest.mark.parametrize("name", ["checksums.txt", "index.json", "cuda/m/m.so"])
@pytest.mark.parametrize("command", ["fetch", "publish"])
def test_a_copy_replaces_only_an_earlier_copy(project, name, command):
    def copy(code=0):
        pin = project.run("publish", project.aot, project.new_path("served"), "--json").report
        if command == "publish":
            return project.run("publish", project.aot, place, code=code)
        source = pin["url"], "--sha256", pin["sha256"]
        return project.run("fetch", *source, "--into", place, code=code)

    project.libraries("m")
    project.build()
    place = project.base / "place"
    path = plant(place, name, f"{'0' * 64}  notes.txt\n")
    before = path.read_text()
    assert name in copy(code=1).stderr
    assert name in copy(code=1).stderr
    assert path.read_text() == before
    path.unlink()
    copy()
    project.set_value("m", 2)
    project.build()
    copy()
    assert snapshot(place) == project.shipped()


def test_a_fetch_leaves_a_file_beside_an_earlier_version(project):
    def fetch(files, code=0):
        served = project.new_path("served")
        pin = write_directory(served, files)
        project.run("fetch", served, "--sha256", pin, "--into", "got", code=code)

    fetch({"a.h": b"1"})
    plant(project.root, "got/b.h")
    fetch({"a.h": b"2", "b.h": b"2"}, code=1)
    fetch({"a.h": b"3"})
    assert {"a.h": b"3", "b.h": MINE.encode()}.items() <= contents(project.root / "got").items()


@pytest.mark.parametrize("options", [(), ("--format", "wheel", "--version", "1")])
def test_pack_replaces_only_a_pack(project, options):
    project.libraries("m")
    project.build()
    project.run("pack", project.aot, *options)
    project.run("pack", project.aot, *options)
    (path,) = (project.root / "dist").iterdir()
    path.write_text(MINE)
    assert path.name in project.run("pack", project.aot, *options, code=1).stderr
    assert path.read_text() == MINE


def test_embed_replaces_only_its_own_files_and_the_one_that_is_named(project):
    project.write("k.cu", 'extern "C" __global__ void k() {}\n')
    project.manifest(device())
    project.build()
    embed = "embed", "k", "--out", project.out, "-o"
    source = project.write("gpu.c", MINE)
    for name in "gpu", "gpu.h":
        assert "gpu.c" in project.run(*embed, name, code=1).stderr
    assert source.read_text() == MINE
    assert not (project.root / "gpu.h").exists()
    project.run(*embed, "gpu.c")
    project.run(*embed, "gpu", "--prefix", "other")
    assert "other_k" in source.read_text()

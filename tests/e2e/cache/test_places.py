"""Odd paths and values, missing homes, read-only trees, layers and other users."""

import json
import os
import shutil
import stat

import pytest
from faults import as_user, read_only, with_umask
from harness import (
    FAILURE,
    NO_WORK,
    RETURN_VALUE,
    RUNTIME,
    call,
    define,
    library,
    quick,
    snapshot,
)

PUNCTUATION = "a b$c`d'e\"f,g;h#i:j%k&(l)[m]*?\\n|=é"
ODD_NAMES = [
    quick(PUNCTUATION, id="punctuation"),
    pytest.param("-dash", id="dash"),
    pytest.param("@at", id="at"),
    pytest.param("${HOME}{{ x }}", id="placeholders"),
    pytest.param("line\nbreak\t", id="line break"),
    quick("caf\udce9", id="not UTF-8"),
    pytest.param("/".join(["d" * 200] * 6), id="long"),
]
ODD_TEXT = "a,b $x ${y} `z` 'q' \"d\" \\ ; # // /* % é  -o"
NO_HOME = {"HOME": None}


def relocated(project, name):
    place = project.base / "odd" / name
    (place / "tmp").mkdir(parents=True)
    return project.but(
        root=place / "project", cache=place / "cache", out=place / "out", tmp=place / "tmp"
    )


@pytest.mark.parametrize("name", ODD_NAMES)
def test_any_directory_name_works_for_sources_cache_output_and_scratch(project, name):
    odd = relocated(project, name)
    for each in (project, odd):
        each.write("code/m.c", f"#include <v.h>\n{RETURN_VALUE}")
        each.write("include/v.h", define(1))
        each.manifest(library("m", "code/*.c", extra_include_dirs=["include"]))
    odd.build()
    assert odd.value() == 1
    assert odd.build().work == NO_WORK
    assert odd.shipped() == project.clean_build()
    assert len(json.loads((odd.out / "compile_commands.json").read_bytes())) == 1
    odd.write("include/v.h", define(2))
    assert odd.but(specs=(), arch=None).status().row()["state"] == "stale"
    odd.build()
    assert odd.value() == 2


@pytest.mark.parametrize(
    "stem",
    ["a b$c`d'e\"f,g;h#i:j%k\\é", "-o", "@m", "n" * 253],
    ids=["punctuation", "dash", "at", "long"],
)
def test_any_file_name_works_for_a_source(project, stem):
    project.manifest(library("m", f"{stem}.c"))
    for value in (1, 2):
        project.write(f"{stem}.c", define(value) + RETURN_VALUE)
        project.build()
        assert project.value() == value
    assert project.build().work == NO_WORK


@pytest.mark.parametrize(("extension", "vendor"), [("cu", "cuda"), ("hip", "rocm")])
def test_gpu_compilers_get_odd_paths_and_values_unharmed(project, extension, vendor):
    odd = relocated(project.for_hip() if vendor == "rocm" else project, PUNCTUATION)
    source = f"a b$c`d',e.{extension}"
    odd.write("i $n`c',\"/v.h", "template <int A, int B> constexpr int sum = A + B;\n")
    odd.write(
        source,
        f"{RUNTIME}#include <v.h>\n"
        "static_assert(SUM == 3);\n"
        "__global__ void k(int* out) { *out = SUM; }\n"
        'extern "C" const char* text() { return TEXT; }\n',
    )
    params = {"text": json.dumps(ODD_TEXT, ensure_ascii=False)}
    fields = {"defines": {"SUM": "sum<1,2>", "TEXT": "{{ text }}"}, "params": params}
    odd.manifest(library("m", source, extra_include_dirs=["i $n`c',\""], **fields))
    odd.build()
    assert odd.text("m", vendor) == ODD_TEXT
    assert odd.build().work == NO_WORK


@pytest.mark.quick
def test_any_parameter_value_gives_a_safe_short_name_of_its_own(project):
    values = ["a/b", "a_b", "a b", "../..", "pair<int, int>", "", ODD_TEXT]
    values += ["x" * 300 + "1", "x" * 300 + "2"]
    project.write("m.c", "const char* text(void) { return TEXT; }\n")
    literals = [json.dumps(value, ensure_ascii=False) for value in values]
    project.manifest(library(matrix={"v": literals}, defines={"TEXT": "{{ v }}"}))
    rows = project.build().rows
    assert len({row["path"] for row in rows}) == len(literals)
    for row in rows:
        assert row["path"] == f"cuda/{row['name']}/{row['name']}.so"
        assert call(project.aot / row["path"], "text") == json.loads(row["params"]["v"])
    made = [*project.out.rglob("*"), *project.cache.rglob("*")]
    assert [path for path in made if len(os.fsencode(path.name)) >= 143] == []


def test_relative_cache_and_output_paths_start_at_the_working_directory(project):
    project.libraries("m")
    project.but(env={"TMPDIR": "../tmp"}).run(
        "build", "spec.json", "--arch", "sm_90a", "--out", "../out", "--cache-dir", "../relative"
    )
    assert project.value() == 1
    assert project.new_out().but(cache=project.base / "relative").build().work == NO_WORK


@pytest.mark.parametrize("winner", ["flag", "KJIT_CACHE_DIR", "XDG_CACHE_HOME", "HOME"])
def test_the_cache_is_where_the_strongest_setting_says(project, winner):
    places = {
        "flag": "flag",
        "KJIT_CACHE_DIR": "KJIT_CACHE_DIR",
        "XDG_CACHE_HOME": "XDG_CACHE_HOME/kjit",
        "HOME": "HOME/.cache/kjit",
    }
    given = list(places)[list(places).index(winner) :]
    for name in given:
        (project.base / name).mkdir()
    project.libraries("m")
    args = ["--cache-dir", project.base / "flag"] if winner == "flag" else []
    project.but(cache=None, env={name: project.base / name for name in given}).build(*args)
    assert list(project.base.rglob("kjit-v1")) == [project.base / places[winner] / "kjit-v1"]


@pytest.mark.parametrize("home", [quick("unset"), "read-only"])
def test_without_a_usable_home_a_private_fallback_is_the_cache(project, home):
    project.libraries("m")
    if home == "unset":
        homeless = project.but(cache=None, env=NO_HOME, prefix=with_umask(0))
    else:
        homeless = project.but(cache=None, prefix=read_only(project.env["HOME"]))
    homeless.build()
    [fallback] = project.tmp.glob("kjit-[0-9]*")
    assert stat.S_IMODE(fallback.stat().st_mode) == 0o700
    assert homeless.new_out().build().work == NO_WORK
    assert project.value() == 1


def test_a_user_without_a_name_or_a_home_can_build(public_project):
    project = public_project
    project.libraries("m")
    stranger = project.but(cache=None, env=NO_HOME, prefix=as_user(54321))
    stranger.build()
    assert (project.tmp / "kjit-54321").stat().st_uid == 54321
    assert stranger.new_out().build().work == NO_WORK
    assert project.shipped() == project.clean_build()


@pytest.mark.parametrize("planted", ["directory", "link"])
def test_a_fallback_that_another_user_owns_is_refused(public_project, planted):
    project = public_project
    project.libraries("m")
    victim = project.but(cache=None, env=NO_HOME, prefix=as_user(54321))
    fallback = project.tmp / "kjit-54321"
    target = fallback if planted == "directory" else project.base / "target"
    target.mkdir()
    target.chmod(0o777)
    if planted == "link":
        fallback.symlink_to(target)
    for path in (fallback, target):
        os.chown(path, 54322, 54322, follow_symlinks=False)
    message = victim.build(code=FAILURE).stderr
    assert str(fallback) in message
    assert "KJIT_CACHE_DIR" in message or "--cache-dir" in message
    assert list(target.iterdir()) == []


def test_clear_cache_fails_for_a_cache_that_it_cannot_write_and_clears_no_other(project):
    project.libraries("a", "b")
    project.build("--only", "a")
    frozen = project.but(prefix=read_only(project.cache))
    frozen.build()
    (fallback,) = project.tmp.glob("kjit-[0-9]*")
    before = snapshot(fallback)
    assert str(project.cache) in frozen.run("clear-cache", code=1).stderr
    assert snapshot(fallback) == before
    frozen.run("clear-cache", "--cache-dir", fallback)
    assert snapshot(fallback / "kjit-v1/entries") == {}


def test_a_group_shares_one_cache(public_project):
    project = public_project
    project.libraries("a", "b")
    first, second = (
        project.new_out().but(prefix=(*as_user(uid, 54320), *with_umask(0o002)))
        for uid in (54321, 54322)
    )
    project.cache.mkdir()
    os.chown(project.cache, 0, 54320)
    project.cache.chmod(0o2770)
    first.build("--only", "a")
    assert second.build().compiles == 1
    assert first.build().work == NO_WORK
    project.set_value("a", 9)
    assert second.build().compiles == 1
    assert first.build().work == NO_WORK
    assert list(project.tmp.glob("kjit-[0-9]*")) == []
    second.run("clear-cache")
    assert snapshot(project.cache / "kjit-v1/entries") == {}


@pytest.mark.parametrize("mask", [0o002, 0o027, 0o077], ids=oct)
def test_all_that_is_written_respects_the_umask(project, mask):
    project.libraries("m")
    project.but(prefix=with_umask(mask)).build()
    for path in (project.cache, *project.cache.rglob("*"), project.out, *project.out.rglob("*")):
        mode = stat.S_IMODE(path.stat().st_mode)
        wanted = (0o777 if path.is_dir() else 0o444) & ~mask
        assert (mode & mask, mode & wanted) == (0, wanted), f"{path} has mode {mode:o}"


def test_a_read_only_source_tree_builds(project):
    project.libraries("m")
    project.but(prefix=read_only(project.root)).build()
    assert project.value() == 1


def test_a_read_only_cache_serves_hits_and_sends_misses_to_the_fallback(project):
    project.libraries("a", "b")
    project.build("--only", "a")
    user = project.new_out().but(prefix=read_only(project.cache))
    assert user.build("--only", "a", "--cache-dir", project.cache).work == NO_WORK
    result = user.build("--cache-dir", project.cache)
    assert result.compiles == 1
    [fallback] = project.tmp.glob("kjit-[0-9]*")
    assert str(fallback) in result.stderr
    assert user.new_out().build("--cache-dir", project.cache).work == NO_WORK
    assert user.shipped() == project.clean_build()


@pytest.mark.parametrize("given_by", [quick("flag"), "variable"])
def test_layers_are_read_and_never_written(project, given_by):
    project.libraries("a", "b", "c")
    layers = [project.new_path("layer") for _ in range(2)]
    for layer, name in zip(layers, "ab", strict=True):
        project.new_out().but(cache=layer).build("--only", name)
    before = list(map(snapshot, layers))
    named = [*layers, project.base / "absent-layer"]
    args = [word for layer in named for word in ("--cache-layer", layer)]
    if given_by == "variable":
        project.env["KJIT_CACHE_LAYERS"], args = ":".join(map(str, named)), []

    assert project.build(*args).column("origin") == {"a": "cache", "b": "cache", "c": "compiled"}
    project.set_value("a", 9)
    assert project.build(*args).compiles == 1
    assert project.value("a") == 9
    project.run("clear-cache")
    assert list(map(snapshot, layers)) == before


def test_a_layer_from_an_image_serves_another_checkout(project):
    project.libraries("m")
    project.build()
    image = project.base / "image"
    shutil.copytree(project.cache, image, copy_function=shutil.copy)
    user = project.cold().but(root=project.base / "checkout", prefix=read_only(image))
    user.libraries("m")
    assert user.build("--cache-layer", image).work == NO_WORK
    assert user.shipped() == project.shipped()

"""Templates and generators: what they make, and when they run."""

import sys

import pytest
from harness import NO_WORK, RETURN_TEXT, RETURN_VALUE, define, library, quick, snapshot

pytestmark = pytest.mark.usefixtures("known_toolchains")

ENGINES = [quick("inja"), "jinja"]

GENERATOR = """
import os, pathlib, sys
assert os.listdir() == [], "the directory is not empty"
total = sum(int(path.read_text()) for path in pathlib.Path(sys.argv[0]).parent.glob("data/*.txt"))
pathlib.Path("total.h").write_text(f"#define TOTAL {total}\\n")
pathlib.Path("made.c").write_text(f"int made(void) {{ return {sys.argv[1]}; }}\\n")
pathlib.Path("notes.txt").write_text("not a source")
"""


@pytest.mark.parametrize("engine", ENGINES)
def test_a_template_is_rendered_for_each_variant_and_only_on_a_miss(project, engine):
    terms = "{% for i in range(n) %} + STEP{% endfor %} + 0"
    project.write("code/step.h", "#define STEP 10\n")
    source = f'#include "step.h"\n{define(terms)}{RETURN_VALUE}'
    template = project.write(f"code/m.c.{engine}", source)
    spec = library("m{{ n }}", f"code/m.c.{engine}", matrix={"n": [2, 3]})
    project.manifest(spec | {"extra_include_dirs": ["code"]})
    assert project.build().work["generators"] == (engine == "jinja")
    assert (project.value("m2"), project.value("m3")) == (20, 30)
    assert project.new_out().build().work == NO_WORK

    project.write(template, source.replace("+ 0", "+ 1"))
    assert project.status().row("m2")["state"] == "stale"
    project.build()
    assert (project.value("m2"), project.value("m3")) == (21, 31)
    assert project.shipped() == project.clean_build()


@pytest.mark.parametrize("engine", ENGINES)
def test_a_generated_header_is_on_each_variants_include_path(project, engine):
    project.write("m.c", f'#include "config.inc"\n{RETURN_VALUE}')
    project.write(f"config.{engine}", define("{{ n * 2 }}"))
    generated = {"config.inc": f"config.{engine}"}
    project.manifest(library("m{{ n }}", "m.c", matrix={"n": [1, 2]}, generated=generated))
    before = snapshot(project.root)
    project.build()
    assert (project.value("m1"), project.value("m2")) == (2, 4)
    assert snapshot(project.root) == before

    project.write(f"config.{engine}", define("{{ n * n }}"))
    project.build()
    assert (project.value("m1"), project.value("m2")) == (1, 4)


@pytest.mark.parametrize(
    ("engine", "template", "expected"),
    [
        ("inja", "{{ flag }} {{ n / 2 }} {{ name }}", "true 4 m"),
        ("jinja", "{{ flag }} {{ ceil_div(n, 3) }} {{ name }}", "True 3 m"),
        (
            "jinja",
            "{% macro hex(x) %}{{ '%#x' | format(x) }}{% endmacro %}{{ hex(n * 2) }}",
            "0x10",
        ),
    ],
)
def test_each_engine_renders_by_its_own_rules(project, engine, template, expected):
    project.write(f"m.c.{engine}", define(template) + RETURN_TEXT)
    project.manifest(library("m", f"m.c.{engine}", params={"flag": True, "n": 8}))
    project.build()
    assert project.text() == expected


@pytest.mark.parametrize("engine", ENGINES)
def test_an_undefined_name_in_a_template_is_an_error(project, engine):
    project.write(f"m.c.{engine}", define("1{{ nowhere }}") + RETURN_VALUE)
    project.manifest(library("m", f"m.c.{engine}"))
    message = project.build(code=(1, 2)).stderr
    assert "nowhere" in message
    assert f"m.c.{engine}" in message
    assert not project.library_path().exists()


@pytest.mark.parametrize("engine", ENGINES)
def test_a_file_that_a_template_includes_is_tracked_or_refused(project, engine):
    project.write(f"m.c.{engine}", f'{{% include "part.{engine}" %}}\n{RETURN_VALUE}')
    project.manifest(library("m", f"m.c.{engine}"))
    for value in (1, 2):
        project.write(f"part.{engine}", define(value) + "\n")
        result = project.build(code=(0, 1, 2))
        assert project.value() == value if result.code == 0 else "include" in result.stderr


def generating(project, inputs=("data/*.txt",), argument="100"):
    project.write("gen.py", GENERATOR)
    project.write("data/a.txt", "1")
    source = f'#include "total.h"\nint made(void);\n{define("made() + TOTAL")}{RETURN_VALUE}'
    project.write("m.c", source)
    generate = {"command": [sys.executable, "-S", "gen.py", argument], "inputs": list(inputs)}
    project.manifest(library(generate=generate))
    return generate


@pytest.mark.quick
def test_a_generators_files_become_sources_and_includes(project):
    generating(project)
    before = snapshot(project.root)
    assert project.build().work == {"compiles": 2, "links": 1, "generators": 1}
    assert project.value() == 101
    assert snapshot(project.root) == before
    assert project.new_out().build().work == NO_WORK


@pytest.mark.parametrize("inputs", ["data/*.txt", "data"], ids=["glob", "directory"])
def test_a_generator_runs_again_when_its_inputs_change(project, inputs):
    generating(project, [inputs])
    project.build()
    steps = [
        (lambda: project.write("data/a.txt", "2"), 102),
        (lambda: project.write("data/b.txt", "30"), 132),
        (lambda: (project.root / "data/a.txt").unlink(), 130),
        (lambda: project.write("gen.py", GENERATOR.replace("{total}", "{total + 1}")), 131),
    ]
    for change, expected in steps:
        change()
        assert project.status().row()["state"] == "stale"
        assert project.build().work == {"compiles": 1, "links": 1, "generators": 1}
        assert project.value() == expected
    assert project.shipped() == project.clean_build()


def test_a_generator_runs_once_for_each_distinct_command(project):
    generate = generating(project, argument="{{ n }}")
    matrix = {"n": [100, 200], "copy": ["a", "b"]}
    project.manifest(library("m{{ n }}{{ copy }}", "m.c", matrix=matrix, generate=generate))
    assert project.build().work["generators"] == 2
    assert (project.value("m100b"), project.value("m200a")) == (101, 201)


def test_status_and_dry_runs_start_no_generator(project):
    project.libraries("m")
    project.script("gen.sh", f": >{project.base}/ran")
    project.manifest(library(generate={"command": ["./gen.sh"], "inputs": []}))
    assert project.status().row()["state"] == "missing"
    project.build("--dry-run")
    assert not (project.base / "ran").exists()
    project.build()
    assert (project.base / "ran").exists()


def test_a_failed_generator_shows_its_message_and_is_not_cached(project):
    project.write("m.c", f'#include "made.h"\n{RETURN_VALUE}')
    project.script(
        "gen.sh",
        'echo "#define VALUE 1" >made.h\n'
        f'[ -e {project.base}/mended ] || {{ echo "error: out of ideas" >&2; exit 9; }}\n'
        'echo "#define VALUE 2" >made.h',
    )
    project.manifest(library(generate={"command": ["./gen.sh"], "inputs": []}))
    result = project.build(code=1)
    assert "out of ideas" in result.stderr
    assert result.row()["state"] == "failed"
    project.write(project.base / "mended", "")
    project.build()
    assert project.value() == 2


def test_an_input_that_changes_under_a_generator_is_not_stored_as_the_old_one(project):
    project.libraries("m")
    project.write("m.c", f'#include "made.h"\n{RETURN_VALUE}')
    edit = f'mkdir {project.base}/edited 2>/dev/null && echo "#define VALUE 2" >"$1"'
    project.script("gen.sh", f'{edit}\ncp "$1" made.h')
    project.manifest(library(generate={"command": ["./gen.sh", "m.h"], "inputs": []}))
    project.build()
    assert project.value() == 2
    project.set_value("m", 1)
    project.build()
    assert project.value() == 1


def test_a_generated_header_does_not_put_the_sources_directory_on_the_path(project):
    project.write("library/api.h", '#include "config.h"\n')
    project.write("settings/config.h", "#define VALUE 1\n")
    project.write("code/config.h", "#define VALUE 2\n")
    project.write("code/m.c", f'#include "api.h"\n{RETURN_VALUE}')
    project.write("made.h.inja", "\n")
    fields = {"generated": {"made.h": "made.h.inja"}, "extra_include_dirs": ["library", "settings"]}
    project.manifest(library("m", "code/m.c", **fields))
    project.build()
    assert project.value() == 1

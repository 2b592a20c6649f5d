"""What a manifest means, seen in what the built libraries return."""

import json

import pytest
from harness import NO_WORK, RETURN_TEXT, RETURN_VALUE, call, define, device, library, quick

pytestmark = pytest.mark.usefixtures("known_toolchains")


@pytest.fixture
def echo(project):
    """A project whose m.c returns the text of the macro VALUE."""
    project.write("m.c", RETURN_TEXT)
    return project


def texts(project, result):
    return {row["name"]: call(project.aot / row["path"], "text") for row in result.ready}


SPEC = json.dumps(library(defines={"VALUE": "7"}), indent=1)


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(SPEC, id="one spec"),
        pytest.param(f"[{SPEC}]", id="list"),
        quick(f'{{"version": 1, "specs": [{SPEC}]}}', id="versioned"),
        quick(f'\ufeff// a "comment"\n/* {{ */ {SPEC}\n'.replace("\n", "\r\n"), id="bom crlf"),
    ],
)
def test_each_form_of_manifest_builds(echo, text):
    echo.write("spec.json", text.encode())
    assert texts(echo, echo.build()) == {"m": "7"}


def test_the_same_file_given_twice_is_built_once(project):
    project.libraries("m")
    (project.root / "link.json").symlink_to("spec.json")
    specs = ("spec.json", "./spec.json", project.root / "spec.json", "link.json")
    result = project.but(specs=specs).build()
    assert (len(result.rows), result.compiles) == (1, 1)


@pytest.mark.quick
def test_a_matrix_is_the_cross_product_less_exclusions_plus_variants(echo):
    spec = library(
        "m_{{ type }}_{{ n }}",
        "m.c",
        matrix={"type": ["half", "float"], "n": [1, 2, 3]},
        exclude=[{"type": "float", "n": 1}, "n == 3"],
        variants=[{"type": "int", "n": 9}],
        defines={"VALUE": "{{ type }}:{{ n }}"},
    )
    echo.manifest(spec)
    result = echo.build()
    expected = [("half", 1), ("half", 2), ("float", 2), ("int", 9)]
    assert texts(echo, result) == {f"m_{kind}_{n}": f"{kind}:{n}" for kind, n in expected}
    assert result.row("m_float_2")["params"] == {"type": "float", "n": 2}
    assert result.row("m_float_2")["spec"] == spec["name"]


@pytest.mark.quick
def test_lists_append_objects_merge_and_scalars_replace(echo):
    defaults = {
        "filename": "default.so",
        "defines": {"VALUE": "A B C X Y Z", "A": "1", "B": "1", "C": "1"},
        "extra_cflags": ["-DX=1", "-DY=1"],
    }
    then = {"defines": {"C": "3"}, "extra_cflags": ["-UZ", "-DZ=3"], "filename": "_C.abi3.so"}
    spec = library(
        defines={"B": "2", "C": "2"},
        extra_cflags=["-UY", "-DY=2", "-DZ=2"],
        when=[{"if": {"arch": "sm_9*"}, "then": then}],
    )
    echo.write("spec.json", json.dumps({"version": 1, "defaults": defaults, "specs": [spec]}))
    result = echo.build()
    assert result.row()["path"] == "cuda/m/_C.abi3.so"
    assert texts(echo, result) == {"m": "1 2 3 1 2 3"}


def test_conditions_on_device_output_hold_target_by_target(project):
    project.write("k.cu", 'extern "C" __global__ void KERNEL() {}\n')
    when = [{"if": {"arch": "sm_9*"}, "then": {"defines": {"KERNEL": "new_{{ arch }}"}}}]
    project.manifest(device(defines={"KERNEL": "old_{{ arch }}"}, when=when))
    rows = project.but(arch="sm_80,sm_90a").build().rows
    assert sorted(row["kernels"][0]["symbol"] for row in rows) == ["new_sm_90a", "old_sm_80"]


@pytest.mark.quick
def test_each_source_has_its_own_settings(project):
    project.write("part.c", "int FUNCTION(void) { return N; }\n")
    project.write("flagged.c", "int flagged(void) { return FLAG; }\n")
    project.write("ampere.c", "#error not for this architecture\n")
    project.write(
        "m.c",
        "#if defined(N) || defined(FLAG)\n#error leaked from another source\n#endif\n"
        "int part1(void), part20(void), flagged(void);\n"
        "int value(void) { return part1() + part20() + flagged(); }\n",
    )
    defines = {"FUNCTION": "part{{ n }}", "N": "{{ n }}"}
    sources = [
        "m.c",
        {"path": "part.c", "matrix": {"n": [1, 20]}, "defines": defines},
        {"path": "flagged.c", "flags": ["-DFLAG=300"]},
        {"path": "ampere.c", "archs": ["sm_8*"]},
    ]
    project.manifest(library("m", *sources))
    assert project.build().compiles == 4
    assert project.value() == 321


def test_c_and_cxx_sources_are_compiled_as_their_own_language(project):
    project.write("a.c", "int in_c(void) { int class = sizeof('a'); return class; }\n")
    project.write("b.cc", "extern \"C\" int in_cc() { return sizeof('a'); }\n")
    project.write(
        "c.cpp",
        'extern "C" int in_c(), in_cc();\n'
        'extern "C" int value() {\n'
        "  try { throw in_c(); } catch (int c) { return c * 10 + in_cc(); }\n"
        "}\n",
    )
    project.manifest(library("m", "a.c", "b.cc", "c.cpp"))
    project.build()
    assert project.value() == 41


def test_sources_of_one_name_in_two_directories_are_both_linked(project):
    project.write("a/part.c", "int a(void) { return 1; }\n")
    project.write("b/part.c", "int a(void);\nint value(void) { return a() + 20; }\n")
    project.manifest(library("m", "a/part.c", "b/part.c"))
    project.build()
    assert project.value() == 21


def test_a_glob_is_sorted_and_notices_a_new_file(project):
    def part(digit):
        body = f"__attribute__((constructor)) static void run(void) {{ add({digit}); }}"
        project.write(f"parts/{digit}.c", f"void add(int);\n{body}\n")

    digits = "static int VALUE;\nvoid add(int digit) { VALUE = VALUE * 10 + digit; }"
    project.write("m.c", digits + RETURN_VALUE)
    project.manifest(library("m", "m.c", "parts/*.c"))
    part(3)
    part(1)
    project.build()
    assert project.value() == 13
    part(2)
    assert project.build().compiles == 1
    assert project.value() == 123


def test_paths_are_relative_to_the_manifest_and_may_use_variables(project):
    project.write("code/m.c", f'#include "../up.h"\n#include <far.h>\n{RETURN_VALUE}')
    project.write("up.h", "#define UP 5\n")
    project.write(project.base / "sdk/include/far.h", define("UP + 10"))
    spec = library("m", "../../code/m.c", extra_include_dirs=["${SDK}/include"])
    project.manifest(spec, file="specs/deep/m.json")
    project.but(specs=("specs/deep/m.json",), env={"SDK": project.base / "sdk"}).build()
    assert project.value() == 15


@pytest.mark.parametrize(
    ("flags", "expected"),
    [([], "201703L 1 1"), (["-std=c++20", "-O0", "-UNDEBUG"], "202002L __OPTIMIZE__ NDEBUG")],
)
def test_a_specs_own_flags_win_over_the_base_flags(project, flags, expected):
    source = RETURN_TEXT.replace("const char*", 'extern "C" const char*')
    project.write("m.cpp", define("__cplusplus __OPTIMIZE__ NDEBUG") + source)
    project.manifest(library("m", "m.cpp", extra_cflags=flags))
    project.build()
    assert project.text() == expected


def test_a_flag_is_one_argument_and_meets_no_shell(project):
    project.write("m.c", "const char* text(void) { return VALUE; }\n")
    text = "a  b; $HOME `true` * > 'c', d"
    project.manifest(library(extra_cflags=[f'-DVALUE="{text}"']))
    project.build()
    assert project.text() == text


def test_reformatting_a_manifest_rebuilds_nothing(project):
    project.libraries("a", "b")
    project.build()
    project.write("spec.json", f"// moved\n{json.dumps([library('b'), library('a')])}")
    assert project.build().work == NO_WORK


@pytest.mark.quick
def test_naming_the_schema_changes_no_artifact(project):
    project.libraries("m")
    project.build()
    named = {"$schema": "kjit.schema.json"}
    for manifest in (named | library(), named | {"specs": [library()]}):
        project.write("spec.json", json.dumps(manifest))
        assert project.build().compiles == 0

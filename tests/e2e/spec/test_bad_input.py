"""Wrong manifests and command lines are refused before anything compiles."""

import json
import re

import pytest
from harness import files_under, library

pytestmark = pytest.mark.quick


def refusal(project, spy, *args):
    """The message of a build that must exit 2 with nothing compiled or shipped."""
    result = project.build(*args, code=2)
    assert spy.compiles() == 0
    assert files_under(project.aot) == []
    return result.stderr.replace(str(project.base), "")  # That path holds the test's name.


def manifest_with(line, name='"name": "m"', sources='"sources": ["m.c"]'):
    """A good spec, then one with `line` as line 6 of the file."""
    others = [field for field in (name, sources) if field.split(":")[0] not in line]
    return (
        '[\n{"name": "good", "sources": ["m.c"]},\n/* a comment\n   of two lines */\n'
        f"{{{', '.join(others)},\n{line}\n}}\n]\n"
    )


WRONG_LINES = {
    "misspelt key": ('"extra_cflag": []', "extra_cflag", "extra_cflags"),
    "misspelt key of a source": ('"sources": [{"path": "m.c", "defnes": {}}]', "defnes", "defines"),
    "misspelt key of a condition": ('"when": [{"if": {"toolkt": ">=1"}, "then": {}}]', "toolkit"),
    "misspelt key in a false branch": (
        '"when": [{"if": {"arch": "gfx*"}, "then": {"defnes": {}}}]',
        "defines",
    ),
    "duplicate key": ('"defines": {}, "defines": {}', "defines"),
    "duplicate nested key": ('"defines": {"TWICE": "1", "TWICE": "2"}', "TWICE"),
    "duplicate name": ('"name": "good"', "good"),
    "duplicate variant name": ('"name": "m{{ a }}", "matrix": {"a": [1], "b": [1, 2]}', "m1"),
    "missing source": ('"sources": ["absent.c"]', "sources", "absent.c"),
    "glob without a match": ('"sources": ["absent/*.c"]', "sources", "absent/*.c"),
    "no sources": ('"sources": []', "sources"),
    "source of no known language": ('"sources": ["spec.json"]', "sources"),
    "unset variable": ('"sources": ["${NOT_SET}/m.c"]', "sources", "NOT_SET"),
    "undefined placeholder": ('"defines": {"A": "{{ nowhere }}"}', "defines", "nowhere"),
    "undefined placeholder in the name": ('"name": "m{{ nowhere }}"', "name", "nowhere"),
    "parameter used too early": ('"params": {"a": "{{ later }}", "later": 1}', "params", "later"),
    "unclosed placeholder": ('"defines": {"A": "{{ 1"}', "defines"),
    "division by zero": ('"params": {"a": "{{ div(1, 0) }}"}', "params"),
    "remainder by zero": ('"params": {"a": "{{ 1 % 0 }}"}', "params"),
    "alignment of zero": ('"params": {"a": "{{ align(1, 0) }}"}', "params"),
    "name that climbs": ('"name": "../../../escaped"', "name"),
    "name of the parent": ('"name": ".."', "name"),
    "empty name": ('"name": ""', "name"),
    "name with a null": ('"name": "a\\u0000b"', "name"),
    "rendered name that climbs": ('"name": "{{ a }}", "matrix": {"a": ["../../x"]}', "name"),
    "file name that climbs": ('"filename": "../../../escaped.so"', "filename"),
    "generated header that climbs": ('"generated": {"../../x.h": "t.inja"}', "generated"),
    "string for a list": ('"extra_cflags": "-O2"', "extra_cflags"),
    "string for a boolean": ('"needs_device_linking": "yes"', "needs_device_linking"),
    "list for an object": ('"matrix": [1]', "matrix"),
    "unknown output": ('"output": "libary"', "output", "library"),
    "unknown vendor": ('"vendors": ["intel"]', "vendors", "intel"),
    "target among nvcc's flags": (
        '"extra_cuda_cflags": ["-gencode=arch=compute_80,code=sm_80"]',
        "extra_cuda_cflags",
        "archs",
    ),
    "target among HIP's flags": ('"extra_hip_cflags": ["--offload-arch=gfx90a"]', "archs"),
    "not JSON": ('"defines" {}',),
    "not UTF-8": ('"defines": {"A": "\udcff"}',),
}


@pytest.mark.parametrize("case", WRONG_LINES)
def test_a_wrong_manifest_is_refused_with_file_line_and_field(project, spy, case):
    line, *words = WRONG_LINES[case]
    project.write("m.c", "int value(void) { return 1; }\n")
    project.write("t.inja", "")
    project.write("spec.json", manifest_with(line))
    message = refusal(project, spy)
    assert "spec.json:6:" in message
    assert [word for word in words if word not in message] == []


def test_line_numbers_survive_a_byte_order_mark_and_crlf(project, spy):
    project.libraries("m")
    text = "\ufeff" + manifest_with('"defnes": {}').replace("\n", "\r\n")
    project.write("spec.json", text.encode())
    assert "spec.json:6:" in refusal(project, spy)


def test_an_absolute_name_is_refused(project, spy):
    project.libraries("m")
    project.manifest(library(str(project.base / "escaped"), "m.c"))
    assert "name" in refusal(project, spy)
    assert list(project.base.glob("escaped*")) == []


@pytest.mark.parametrize("field", ["name", "sources"])
def test_a_missing_field_is_named(project, spy, field):
    project.libraries("m")
    project.manifest({key: value for key, value in library().items() if key != field})
    assert re.search(rf"spec\.json:\d+:.*{field}", refusal(project, spy))


def test_a_name_used_in_two_files_is_refused_naming_both(project, spy):
    project.libraries("m")
    project.manifest(library(defines={"A": "1"}), file="other.json")
    message = refusal(project.but(specs=("spec.json", "other.json")), spy)
    assert "spec.json" in message
    assert "other.json" in message


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("rtc", True),
        ("triton", {"function": "add"}),
        ("embed", {"not a symbol": "m.h"}),
        ("limits", {"spill_bytes": -1}),
        ("prebuilt", [{"url": "file:///absent", "sha256": "00"}]),
    ],
)
def test_a_field_that_cannot_apply_is_refused_rather_than_ignored(project, spy, field, value):
    project.libraries("m")
    project.manifest(library(**{field: value}))
    assert field in refusal(project, spy).lower()


@pytest.mark.parametrize("text", ["", "null", "7", "[7]", "{", "\0\1\2", '{"specs": 7}', "[] []"])
def test_a_file_that_is_no_manifest_is_refused(project, spy, text):
    project.write("spec.json", text)
    assert "spec.json" in refusal(project, spy)


@pytest.mark.parametrize("name", ["absent.json", "directory"])
def test_a_manifest_that_cannot_be_read_is_named(project, spy, name):
    (project.root / "directory").mkdir()
    assert name in refusal(project.but(specs=(name,)), spy)


def test_a_newer_manifest_version_is_refused_before_its_unknown_fields(project, spy):
    project.libraries("m")
    project.write("spec.json", json.dumps({"novel": 1, "version": 2, "specs": [library()]}))
    assert "newer" in refusal(project, spy)


@pytest.mark.parametrize(
    ("axes", "values"), [(5, 10), (12, 10), (64, 2)], ids=["the limit", "10^12", "2^64"]
)
def test_a_huge_matrix_is_refused_without_expanding_it(project, spy, axes, values):
    project.libraries("m")
    project.manifest(library(matrix={f"p{i}": list(range(values)) for i in range(axes)}))
    assert re.search("100,?000", refusal(project, spy))


def test_a_huge_matrix_of_one_source_is_refused_too(project, spy):
    project.libraries("m")
    matrix = {f"p{i}": list(range(10)) for i in range(12)}
    project.manifest(library("m", {"path": "m.c", "matrix": matrix}))
    assert "matrix" in refusal(project, spy)


def test_deep_nesting_is_refused_with_the_limit(project, spy):
    project.write("spec.json", "[" * 200_000 + "]" * 200_000)
    assert re.search(r"\b64\b", refusal(project, spy))


def test_a_deeply_nested_expression_is_refused(project, spy):
    project.libraries("m")
    project.manifest(library(params={"a": "{{ " + "div(" * 50_000 + "1" + ", 1)" * 50_000 + " }}"}))
    assert "params" in refusal(project, spy)


def test_an_oversized_manifest_is_refused_with_the_limit(project, spy):
    with project.write("spec.json", "[").open("r+b") as file:
        file.truncate(65 << 20)
    assert re.search(r"\b64\b", refusal(project, spy))


@pytest.mark.parametrize(
    "args",
    [
        ["--no-such-option"],
        ["-j", "many"],
        ["-j", "-1"],
        ["--max-memory", "plenty"],
        ["--time-limit", "soon"],
    ],
    ids=" ".join,
)
def test_a_wrong_option_is_refused(project, spy, args):
    project.libraries("m")
    message = refusal(project, spy, *args)
    assert any(arg in message for arg in args)


@pytest.mark.parametrize("args", [[], ["bild"], ["build"]], ids=str)
def test_a_wrong_command_line_exits_2_and_says_so_on_stderr(project, args):
    result = project.run(*args, code=2)
    assert result.stderr
    assert not result.stdout

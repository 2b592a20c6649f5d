"""Units that are the same after preprocessing compile once, and no others are taken for them."""

import shutil

import pytest
from harness import RUNTIME, VALUE_KERNEL, device, library, quick

pytestmark = pytest.mark.usefixtures("known_toolchains")

USES_VALUE = 'extern "C" int value() { return VALUE + shared(); }\n'


@pytest.mark.quick
def test_a_unit_that_ignores_a_macro_is_shared_by_all_variants(project):
    project.write("shared.cpp", "int shared() { return 100; }\n")
    project.write("own.cpp", "int shared();\n" + USES_VALUE)
    fields = {"matrix": {"n": [1, 2, 3]}, "defines": {"VALUE": "{{ n }}"}}
    project.manifest(library("m{{ n }}", "shared.cpp", "own.cpp", **fields))
    assert project.build().compiles == 4
    assert [project.value(f"m{n}") for n in (1, 2, 3)] == [101, 102, 103]
    assert project.shipped() == project.clean_build("-j", "1")


@pytest.mark.parametrize("arch", ["sm_90a", "gfx942"])
def test_a_comment_compiles_nothing_unless_lines_are_recorded(project, arch):
    project = project.for_hip() if arch == "gfx942" else project
    project.write("k.cu", VALUE_KERNEL)
    project.manifest(device(defines={"VALUE": 1}, vendors=["cuda", "rocm"]))
    with_lines = project.new_out()
    project.build()
    with_lines.build("--lineinfo")
    project.write("k.cu", "// a comment\n\n" + VALUE_KERNEL)
    assert project.build().compiles == 0
    assert project.shipped() == project.clean_build()
    assert with_lines.build("--lineinfo").compiles == 1


@pytest.mark.parametrize("line", [quick("__LINE__"), "__builtin_LINE()"])
def test_a_line_number_in_the_code_follows_a_comment(project, line):
    source = f'extern "C" int value() {{ return {line}; }}\n'
    project.write("m.cpp", source)
    project.manifest(library("m", "m.cpp"))
    project.build()
    project.write("m.cpp", "// a comment\n" + source)
    project.build()
    assert project.value() == 2


@pytest.mark.parametrize(
    ("arch", "condition"),
    [("sm_80,sm_90a", "__CUDA_ARCH__ == 800"), ("gfx90a,gfx942", "defined(__gfx90a__)")],
)
def test_a_difference_in_one_pass_is_a_difference(project, arch, condition):
    project = project.for_hip(arch) if "gfx" in arch else project.but(arch=arch)
    body = f"\n#if {condition}\n*x = VALUE;\n#endif\n"
    project.write("m.cu", f"{RUNTIME}__global__ void k(int* x) {{{body}}}\n")
    fields = {"matrix": {"n": [1, 2]}, "defines": {"VALUE": "{{ n }}"}}
    project.manifest(library("m{{ n }}", "m.cu", vendors=["cuda", "rocm"], **fields))
    result = project.build()
    assert result.compiles == 2
    assert len(set(result.column("sha256").values())) == 2


def test_a_macro_in_a_pragma_is_a_difference(project):
    loop = "\n#pragma unroll VALUE\nfor (int i = 0; i < n; ++i) x[i] += i;"
    project.write("k.cu", f"{RUNTIME}__global__ void k(int* x, int n) {{{loop}}}\n")
    project.manifest(device("k{{ n }}", "k.cu", matrix={"n": [1, 4]}, vendors=["rocm"],
                            defines={"VALUE": "{{ n }}"}))  # fmt: skip
    assert len(set(project.for_hip().build().column("sha256").values())) == 2


def test_one_source_twice_in_a_library_keeps_two_anonymous_namespaces(project):
    source = """
        namespace { __device__ int own = VALUE; __global__ void k(int* x) { *x = own; } }
        extern "C" void* FUNCTION() { return (void*)k; }
    """
    project.write("twice.cu", source)
    defines = {"VALUE": "{{ n }}", "FUNCTION": "kernel{{ n }}"}
    project.write(
        "m.cpp",
        'extern "C" { void* kernel1(); void* kernel2();\n'
        "int value() { return kernel1() != kernel2(); } }\n",
    )
    twice = {"path": "twice.cu", "matrix": {"n": [1, 2]}, "defines": defines}
    project.manifest(library("m", twice, "m.cpp", needs_device_linking=True))
    project.build()
    assert project.value() == 1


FALLS_THROUGH = """extern "C" int value(int x) {
  switch (x) {
    case 1: x += 5;
    // fallthrough
    case 2: x *= 7;
  }
  return x;
}
"""


@pytest.mark.parametrize(("flags", "code"), [quick(["-Wextra", "-Werror"], 1), (["-Wextra"], 0)])
def test_a_comment_that_changes_the_messages_is_a_difference(project, flags, code):
    project.write("m.cpp", FALLS_THROUGH)
    project.manifest(library("m", "m.cpp", extra_cflags=flags))
    assert "fall through" not in project.build().stderr
    project.write("m.cpp", FALLS_THROUGH.replace("// fallthrough", ""))
    assert "fall through" in project.build(code=code).stderr


def test_spacing_that_a_pragma_objects_to_is_a_difference(project):
    pragma = '#pragma GCC diagnostic error "-Wmisleading-indentation"\n'
    project.manifest(library())
    for indent, code in (("  ", 0), ("    ", 1)):
        project.write(
            "m.c", f"{pragma}int f(int x) {{\n  if (x)\n    x++;\n{indent}return x;\n}}\n"
        )
        project.build(code=code)


def test_a_macro_that_hides_a_warning_is_a_difference(project):
    project = project.for_hip()
    kernel = "__global__ void k(int* x) {{ if ({}) *x = 2; }}\n"
    project.write("k.cu", f"{RUNTIME}#define SAME(a) (a == 1)\n" + kernel.format("SAME(*x)"))
    project.manifest(device(vendors=["rocm"]))
    assert "warning" not in project.build().stderr
    project.write("k.cu", f"{RUNTIME}#define SAME(a) (a == 1)\n" + kernel.format("(*x == 1)"))
    assert "-Wparentheses-equality" in project.build().stderr


def test_a_warning_names_todays_line(project):
    source = "int value(void) { return 1 / 0; }\n"
    project.manifest(library())
    for line in (1, 3):
        project.write("m.c", "\n" * (line - 1) + source)
        assert f"m.c:{line}:" in project.build().stderr


@pytest.mark.parametrize(
    "pragma",
    [
        "#define CAT(a, b) a##b\n#pragma pack(CAT(PA, CK))",
        '#pragma push_macro("PACK")\n#undef PACK\n#pragma pop_macro("PACK")\n#pragma pack(PACK)',
    ],
)
def test_a_macro_that_a_pragma_reaches_indirectly_is_a_difference(project, pragma):
    project.env["CXX"] = shutil.which("clang++") or pytest.skip("no clang++")
    size = 'struct S { char a; double b; };\nextern "C" int value() { return sizeof(S); }\n'
    project.write("m.cpp", f"{pragma}\n{size}")
    fields = {"matrix": {"n": [1, 4]}, "defines": {"PACK": "{{ n }}"}}
    project.manifest(library("m{{ n }}", "m.cpp", **fields))
    project.build()
    assert [project.value("m1"), project.value("m4")] == [9, 12]


def test_the_place_in_a_lambdas_name_follows_a_comment(project):
    project.env["CXX"] = shutil.which("clang++") or pytest.skip("no clang++")
    name = "template <class T> const char* name(T) { return __PRETTY_FUNCTION__; }\n"
    project.manifest(library("m", "m.cpp"))
    for comment, place in (("", "3:1"), ("/**/", "3:5")):
        project.write(
            "m.cpp", f'{name}extern "C" const char* text() {{ return name(\n{comment}[] {{}}); }}'
        )
        project.build()
        assert f"m.cpp:{place}" in project.text()

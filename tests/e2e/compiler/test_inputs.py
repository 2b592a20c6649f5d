"""Whatever can change a compile or a link is a miss, and the result is a clean build's."""

import dataclasses
import os
import shutil
from collections.abc import Callable

import pytest
from binaries import Elf
from harness import (
    NO_WORK,
    RETURN_VALUE,
    VALUE_KERNEL,
    define,
    device,
    library,
    overwrite_unnoticeably,
    quick,
    tool,
)

pytestmark = pytest.mark.usefixtures("known_toolchains")

ONE, TWO = define(1), define(2)
QUOTED, ANGLED = '#include "v.h"\n', "#include <v.h>\n"
ODD_HEADER = "a b$c#d:e%f,g.h"


@dataclasses.dataclass
class Case:
    """A source whose `head` defines VALUE as 1, and as 2 after the change.

    The change is a function of the project, or files to write (None removes one). `then` replaces
    fields of the spec and `then_env` variables. "flags" stands for the compiler's own field.
    """

    head: str
    files: dict = dataclasses.field(default_factory=dict)
    change: dict | Callable = dataclasses.field(default_factory=dict)
    fields: dict = dataclasses.field(default_factory=dict)
    then: dict = dataclasses.field(default_factory=dict)
    env: dict = dataclasses.field(default_factory=dict)
    then_env: dict = dataclasses.field(default_factory=dict)
    links: dict = dataclasses.field(default_factory=dict)


def dirs(*names):
    return {"extra_include_dirs": list(names)}


def probing(test):
    return f"#if {test}\n{TWO}#else\n{ONE}#endif\n"


def relink(name, target):
    def change(project):
        (project.root / name).unlink()
        (project.root / name).symlink_to(target)

    return change


def install_older_header(project):
    os.utime(project.write("v.new", TWO), (10**9, 10**9))
    (project.root / "v.new").rename(project.root / "v.h")


def swap_directories(project):
    for old, new in (("a", "c"), ("b", "a"), ("c", "b")):
        (project.root / old).rename(project.root / new)


BOTH = {"a/v.h": ONE, "b/v.h": TWO}
IN_B = {"a/other.h": "", "b/v.h": ONE}

CASES = {
    "header": Case(QUOTED, {"v.h": ONE}, {"v.h": TWO}),
    "nested header": Case(QUOTED, {"v.h": '#include "a/w.h"\n', "a/w.h": ONE}, {"a/w.h": TWO}),
    "computed include": Case('#define H "v.h"\n#include H\n', {"v.h": ONE}, {"v.h": TWO}),
    "oddly named header": Case(f'#include "{ODD_HEADER}"\n', {ODD_HEADER: ONE}, {ODD_HEADER: TWO}),
    "header behind a false line name": Case(
        QUOTED, {"v.h": f'#line 7 "absent.y"\n{ONE}'}, {"v.h": f'#line 7 "absent.y"\n{TWO}'}
    ),
    "same size, inode and time": Case(
        QUOTED, {"v.h": ONE}, lambda p: overwrite_unnoticeably(p.root / "v.h", TWO.encode())
    ),
    "older time": Case(QUOTED, {"v.h": ONE}, install_older_header),
    "link to a header": Case(QUOTED, BOTH, relink("v.h", "b/v.h"), links={"v.h": "a/v.h"}),
    "link to a directory": Case(ANGLED, BOTH, relink("c", "b"), dirs("c"), links={"c": "a"}),
    "parent of a linked directory": Case(
        '#include "c/w.h"\n',
        {"a/deep/w.h": '#include "../v.h"\n', "a/v.h": ONE, "v.h": ONE},
        {"a/v.h": TWO},
        links={"c": "a/deep"},
    ),
    "swapped directories": Case(ANGLED, BOTH, swap_directories, dirs("a")),
    "system directory": Case(ANGLED, BOTH, {"a/v.h": TWO}, {"extra_system_include_dirs": ["a"]}),
    "order of directories": Case(ANGLED, BOTH, fields=dirs("a", "b"), then=dirs("b", "a")),
    "shadow in an earlier directory": Case(ANGLED, IN_B, {"a/v.h": TWO}, dirs("a", "b")),
    "shadow beside the source": Case(QUOTED, IN_B, {"v.h": TWO}, dirs("b")),
    "shadow beside a header": Case(
        '#include "c/w.h"\n', IN_B | {"c/w.h": QUOTED}, {"c/v.h": TWO}, dirs("b")
    ),
    "shadow in a new subdirectory": Case(
        "#include <x/y/v.h>\n",
        {"a/x/other.h": "", "b/x/y/v.h": ONE},
        {"a/x/y/v.h": TWO},
        dirs("a", "b"),
    ),
    "shadow of a header already included": Case(
        f'#include <v.h>\n#include "c/w.h"\n{probing("defined(SHADOWED)")}',
        {"b/v.h": "#pragma once\n", "c/w.h": QUOTED},
        {"c/v.h": "#define SHADOWED\n"},
        dirs("b"),
    ),
    "shadow of a system header": Case(
        f"#include <sysexits.h>\n{probing('defined(SHADOWED)')}",
        IN_B,
        {"a/sysexits.h": "#define SHADOWED\n"},
        dirs("a"),
    ),
    "shadow in a directory that was absent": Case(
        ANGLED, IN_B, {"new/v.h": TWO}, env={"CPATH": "{root}/new:{root}/b"}
    ),
    "shadow at a dangling link": Case(
        ANGLED, IN_B, {"c/late.h": TWO}, dirs("a", "b"), links={"a/v.h": "../c/late.h"}
    ),
    "shadow removed": Case(ANGLED, BOTH, {"a/v.h": None}, dirs("a", "b")),
    "include_next": Case(
        ANGLED,
        {"a/v.h": "#include_next <v.h>\n", "b/other.h": "", "c/v.h": ONE},
        {"b/v.h": TWO},
        dirs("a", "b", "c"),
    ),
    "has_include turns true": Case(probing('__has_include("v.h")'), {}, {"v.h": ""}),
    "has_include turns false": Case(
        probing("!__has_include(<v.h>)"), IN_B, {"b/v.h": None}, dirs("b")
    ),
    "has_include behind a macro": Case(
        f'#include "has.h"\n{probing("HAS(<x/v.h>)")}',
        IN_B | {"has.h": "#define HAS(name) __has_include(name)\n"},
        {"a/x/v.h": ""},
        dirs("a"),
    ),
    "has_include of a macro": Case(
        probing("__has_include(H)"), {}, {"v.h": ""}, {"defines": {"H": '"v.h"'}}
    ),
    "define": Case("", fields={"defines": {"VALUE": "1"}}, then={"defines": {"VALUE": "2"}}),
    "flag": Case("", fields={"flags": ["-DVALUE=1"]}, then={"flags": ["-DVALUE=2"]}),
    "directory in a flag": Case(ANGLED, BOTH, {"a/v.h": TWO}, {"flags": ["-Ia"]}),
    "shadow in a directory of a flag": Case(
        ANGLED, IN_B, {"a/v.h": TWO}, {"flags": ["-I", "a", "-isystem", "b"]}
    ),
    "forced include": Case("", BOTH, {"a/v.h": TWO}, {"flags": ["-include", "a/v.h"]}),
    "option file": Case("", {"o": "-DVALUE=1\n"}, {"o": "-DVALUE=2\n"}, {"flags": ["@o"]}),
    "nested option file": Case(
        "", {"o": "@p\n", "p": "-DVALUE=1\n"}, {"p": "-DVALUE=2\n"}, {"flags": ["@o"]}
    ),
    "header under CPATH": Case(ANGLED, BOTH, {"a/v.h": TWO}, env={"CPATH": "{root}/a"}),
    **{
        name: Case(ANGLED, BOTH, env={name: "{root}/a"}, then_env={name: "{root}/b"})
        for name in ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")
    },
    "incbin": Case(
        '__asm__(".pushsection .rodata; blob: .incbin \\"a/blob.bin\\"; .popsection");\n'
        'extern const char blob[] __attribute__((visibility("hidden")));\n' + define("blob[0]"),
        {"a/blob.bin": "\1"},
        {"a/blob.bin": "\2"},
        dirs("."),
    ),
}

DEVICE_CASES = {
    "header of the device pass": Case(
        f"#if __CUDA_ARCH__ || __HIP_DEVICE_COMPILE__\n{QUOTED}#else\n{ONE}#endif",
        {"v.h": ONE},
        {"v.h": TWO},
    ),
    "options-file": Case(
        "", {"o": "-DVALUE=1\n"}, {"o": "-DVALUE=2\n"}, {"flags": ["--options-file", "o"]}
    ),
    **{
        name: Case("", env={name: "-DVALUE=1"}, then_env={name: "-DVALUE=2"})
        for name in ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")
    },
}
FOR_NVCC = [
    *DEVICE_CASES,
    "oddly named header",
    "header behind a false line name",
    "shadow in an earlier directory",
    "has_include behind a macro",
    "forced include",
    "CPATH",
]
FOR_HIP = ["header of the device pass", "shadow in an earlier directory", "has_include turns true"]
QUICK = ["header", "shadow in a new subdirectory", "has_include behind a macro", "option file"]


def go_through(project, case, spec, flags_field, value_of):
    """Builds before and after the case's change. Returns the changed project."""

    def configure(fields, env):
        fields = {flags_field if key == "flags" else key: value for key, value in fields.items()}
        project.manifest(spec | fields)
        return project.but(env={key: text.format(root=project.root) for key, text in env.items()})

    for name, content in case.files.items():
        project.write(name, content)
    for name, target in case.links.items():
        (project.root / name).symlink_to(target)
    before = configure(case.fields, case.env)
    assert value_of(before.build()) == 1
    assert before.build().work == NO_WORK

    if callable(case.change):
        case.change(project)
    else:
        for name, content in case.change.items():
            (project.root / name).unlink() if content is None else project.write(name, content)
    after = configure(case.fields | case.then, case.env | case.then_env)
    assert after.status().row(spec["name"])["state"] == "stale"
    assert value_of(after.build()) == 2
    return after


@pytest.mark.parametrize("name", [quick(name) if name in QUICK else name for name in CASES])
def test_a_changed_input_of_the_host_compiler_is_a_miss(project, name):
    source = "m.cpp" if name == "CPLUS_INCLUDE_PATH" else "m.c"
    project.write(source, CASES[name].head + RETURN_VALUE)
    spec = library("m", source)
    after = go_through(project, CASES[name], spec, "extra_cflags", lambda _: project.value())
    assert after.shipped() == after.clean_build()


@pytest.mark.parametrize(
    ("language", "name"),
    [*(("cu", name) for name in FOR_NVCC), *(("hip", name) for name in FOR_HIP)],
)
def test_a_changed_input_of_a_device_compiler_is_a_miss(project, language, name):
    def value_of(result):
        [kernel] = Elf(project.aot / result.row("k")["path"]).kernels()
        return int(kernel.removeprefix("value_"))

    case = (CASES | DEVICE_CASES)[name]
    project.write(f"k.{language}", case.head + VALUE_KERNEL)
    if language == "hip":
        go_through(project.for_hip(), case, device("k", "k.hip"), "extra_hip_cflags", value_of)
    else:
        go_through(project, case, device(), "extra_cuda_cflags", value_of)


def archive(project, name, value):
    """Writes an object, or an archive of it, in which helper() returns the value."""
    source = project.write(project.base / "helper.c", f"int helper(void) {{ return {value}; }}\n")
    built = source.with_suffix(".o")
    tool("gcc", "-fPIC", "-c", source, "-o", built)
    target = project.write(name, built.read_bytes())
    if target.suffix == ".a":
        target.unlink()
        tool("ar", "rcsD", target, built)


@pytest.mark.parametrize(
    ("flags", "first", "second"),
    [
        quick(["-Lb", "-lhelper"], "b/libhelper.a", "b/libhelper.a", id="archive"),
        pytest.param(["-La", "-L", "b", "-lhelper"], "b/libhelper.a", "a/libhelper.a", id="shadow"),
        pytest.param(["-Lb", "-l:odd.a"], "b/odd.a", "b/odd.a", id="exact name"),
        pytest.param(["b/libhelper.a"], "b/libhelper.a", "b/libhelper.a", id="path"),
        pytest.param(["b/helper.o"], "b/helper.o", "b/helper.o", id="object"),
        pytest.param(["-lhelper"], "c/libhelper.a", "c/libhelper.a", id="under LIBRARY_PATH"),
        pytest.param(["@options"], "b/libhelper.a", "b/libhelper.a", id="option file"),
    ],
)
def test_a_changed_library_is_linked_again_without_compiling(project, flags, first, second):
    project.write("m.c", f"int helper(void);\n{define('helper()')}{RETURN_VALUE}")
    project.write("a/other", "")
    project.write("options", "-Lb -lhelper\n")
    project.manifest(library(extra_ldflags=flags))
    project.env["LIBRARY_PATH"] = project.root / "c"
    archive(project, first, 1)
    project.build()
    assert project.value() == 1
    assert project.build().work == NO_WORK

    archive(project, second, 2)
    assert project.status().row()["state"] == "stale"
    assert project.build().work == NO_WORK | {"links": 1}
    assert project.value() == 2
    assert project.shipped() == project.clean_build()


def test_another_library_path_is_a_miss(project):
    project.write("m.c", f"int helper(void);\n{define('helper()')}{RETURN_VALUE}")
    project.manifest(library(extra_ldflags=["-lhelper"]))
    archive(project, "1/libhelper.a", 1)
    archive(project, "2/libhelper.a", 2)
    for value in (1, 2):
        project.but(env={"LIBRARY_PATH": project.root / str(value)}).build()
        assert project.value() == value


@pytest.mark.parametrize(
    "flags",
    [["-Wl,--version-script=exports"], ["-Xlinker", "--version-script", "-Xlinker", "exports"]],
    ids=["-Wl", "-Xlinker"],
)
def test_a_changed_version_script_is_a_miss(project, flags):
    project.write("m.c", "int first(void) { return 1; }\nint second(void) { return 2; }\n")
    project.manifest(library(extra_ldflags=flags))
    for name in ("first", "second"):
        project.write("exports", f"{{ global: {name}; local: *; }};\n")
        project.build()
        exported = tool("nm", "-D", "--defined-only", project.library_path()).split()[2::3]
        assert exported == [name]


@pytest.mark.parametrize("program", ["g++", "as", "ld"])
def test_a_changed_program_behind_the_driver_is_a_miss(project, program):
    option = "-Wa,--defsym,marker_{}=1" if program == "g++" else "--defsym marker_{}=1"
    project.libraries("m")
    project.env["PATH"] = f"{project.base}/bin:{project.env['PATH']}"
    project.env["CXX"] = project.base / "bin/g++" if program == "g++" else shutil.which("g++")
    for version in (1, 2):
        body = f'exec {shutil.which(program)} {option.format(version)} "$@"'
        project.script(project.base / "bin" / program, body)
        project.build()
        assert f"marker_{version}" in Elf(project.library_path()).symbols()


def test_another_host_compiler_is_a_miss(project):
    clang = shutil.which("clang++") or pytest.skip("no clang++")
    project.write("m.c", probing("defined(__clang__)") + RETURN_VALUE)
    project.manifest(library())
    project.but(env={"CXX": "g++"}).build()
    assert project.value() == 1
    with_clang = project.but(env={"CXX": clang})
    assert "toolchain" in with_clang.status().row()["reason"]
    with_clang.build()
    assert project.value() == 2


def test_a_removed_header_fails_instead_of_hitting(project):
    project.libraries("m")
    project.build()
    (project.root / "m.h").unlink()
    assert "m.h" in project.build(code=1).row()["reason"]


def test_the_toolkits_headers_come_before_cpath_as_they_do_for_nvcc(project):
    project.write("other/cuda_fp16.h", "#error another toolkit\n")
    project.write("other/own.h", "#define VALUE 1\n")
    project.write("k.cu", "#include <cuda_fp16.h>\n#include <own.h>\n__global__ void k(half*) {}\n")
    project.manifest(device("k"))
    [row] = project.but(env={"CPATH": project.root / "other"}).build().rows
    assert [kernel["name"] for kernel in row["kernels"]] == ["k(__half*)"]

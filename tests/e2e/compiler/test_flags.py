"""Flags and macros reach the compiler as written, and mean what they mean to it."""

import json
import shutil

import pytest
from binaries import Elf
from harness import RETURN_TEXT, RETURN_VALUE, VALUE_KERNEL, device, library, quick, tool

pytestmark = pytest.mark.usefixtures("known_toolchains")

OPTIMISATION = """
#if defined __FAST_MATH__
#define VALUE 3
#elif defined __OPTIMIZE_SIZE__
#define VALUE 2
#elif defined __OPTIMIZE__
#define VALUE 1
#else
#define VALUE 0
#endif
"""
ASSERTS = '#include <assert.h>\nextern "C" int value() { int n = 0; assert(++n); return n; }\n'


def arguments(project):
    [command] = json.loads((project.out / "compile_commands.json").read_text())
    return command["arguments"]


@pytest.mark.parametrize(
    ("flags", "value"),
    [([], 1), quick(["-Ofast", "-O2"], 1), (["-O2", "-Ofast"], 3), (["-Os", "-O0", "-Os"], 2)],
)
def test_the_last_optimisation_level_wins(project, flags, value):
    project.write("m.c", OPTIMISATION + RETURN_VALUE)
    project.manifest(library(extra_cflags=flags))
    project.build()
    assert project.value() == value
    assert [word for word in arguments(project) if word.startswith("-O")] == (flags or ["-O3"])


def test_a_standard_overrides_the_base_for_its_own_language_only(project):
    project.write(
        "m.cpp", 'extern "C" long c(); extern "C" int value() { return __cplusplus + c(); }'
    )
    project.write("c.c", "long c(void) { return __STDC_VERSION__; }")
    for flags, cxx in [(["-std=c11"], 201703), (["-std=c++20", "-std=c11", "--std=c++14"], 201402)]:
        project.manifest(library("m", "m.cpp", "c.c", extra_cflags=flags))
        project.build()
        assert project.value() == cxx + 201112


def test_nvcc_reads_its_own_lists_and_hands_on_the_hosts_flags(project):
    project.write("one/a.h", "#define C 100\n")
    project.write("two/b.h", "#define D 1000\n")
    project.write("forced.h", "#define E 10000\n")
    text = '#include "a.h"\n#include "b.h"\n#define OWN (A + B + C + D + E)\n'
    source = OPTIMISATION + 'extern "C" int value() { return OWN + 100000 * VALUE; }\n'
    project.write("m.cu", text + source)
    flags = ["-DA=1,B=20", "-Ione,two", "-Xcompiler", "-Os,-include", "-Xcompiler=forced.h"]
    project.manifest(library("m", "m.cu", extra_cuda_cflags=flags))
    project.build()
    assert project.value() == 211121


@pytest.mark.parametrize("source", [quick("m.cpp"), "m.cu"])
def test_a_define_is_text_and_replaces_an_earlier_flag_quietly(project, source):
    text = "f(a,b) $HOME `id` \"x y\" '\\\\'"
    project.write(source, f'extern "C" {{ {RETURN_TEXT} }}')
    flags = {"extra_cflags": ["-DVALUE=1", "-Werror"], "extra_cuda_cflags": ["-DVALUE=1"]}
    project.manifest(library("m", source, defines={"VALUE": text}, **flags))
    assert "redefined" not in project.build().stderr
    assert project.text() == text


def test_every_macro_is_defined_before_the_runtimes_header(project):
    project.write("m.cu", 'extern "C" int copy(void* a) { return cudaMemset(a, 0, 1); }\n')
    project.manifest(library("m", "m.cu", defines={"CUDA_API_PER_THREAD_DEFAULT_STREAM": "(1)"}))
    project.build()
    assert "cudaMemset_ptds" in tool("nm", "-D", project.library_path())


@pytest.mark.quick
def test_a_literal_float_stays_one_and_a_computed_whole_number_does_not(project):
    project.write("m.c", RETURN_TEXT.replace("(VALUE)", "(A B C D)"))
    defines = {"A": 2.0, "B": "{{ n / 2 }}", "C": 3, "D": False}
    project.manifest(library(defines=defines, params={"n": 4}))
    project.build()
    assert project.text() == "2.0 2 3 0"


@pytest.mark.parametrize(
    ("source", "fields", "value"),
    [
        ("m.cpp", {}, 0),
        quick("m.cpp", {"defines": {"NDEBUG": False}}, 1),
        ("m.cpp", {"extra_cflags": ["-Wp,-UNDEBUG"]}, 1),
        ("m.cu", {"extra_cuda_cflags": ["-Xcompiler", "-UNDEBUG"]}, 1),
    ],
)
def test_asserts_can_be_turned_on(project, source, fields, value):
    project.write(source, ASSERTS)
    project.manifest(library("m", source, **fields))
    project.build()
    assert project.value() == value


@pytest.mark.parametrize("flags", [["--threads", "4"], ["-t0"], ["-rdc=true"]])
def test_device_output_takes_nvccs_own_options(project, flags):
    macros = "#ifdef __CUDACC_RDC__\n#define VALUE 2\n#else\n#define VALUE 1\n#endif\n"
    project.write("k.cu", macros + VALUE_KERNEL)
    project.manifest(device(extra_cuda_cflags=flags))
    [row] = project.build().ready
    assert Elf(project.aot / row["path"]).kernels() == {f"value_{1 + ('-rdc=true' in flags)}"}


@pytest.mark.parametrize("driver", ["gcc", "clang"])
def test_a_c_driver_as_host_compiler_links_the_cxx_library(project, driver):
    source = '#include <string>\nextern "C" int value() { return std::to_string(1.5).size(); }\n'
    project.write("m.cpp", source)
    project.manifest(library("m", "m.cpp"))
    project.but(env={"CXX": shutil.which(driver) or pytest.skip(f"no {driver}")}).build()
    assert project.value() == 8


@pytest.mark.parametrize(
    ("field", "flags"),
    [
        quick("extra_cuda_cflags", ["--keep"]),
        ("extra_cflags", ["-save-temps=obj"]),
        ("extra_ldflags", ["-Xlinker", "-Map", "-Xlinker", "m.map"]),
    ],
)
def test_a_flag_that_writes_a_side_file_is_refused(project, field, flags):
    source = "m.cu" if "cuda" in field else "m.c"
    project.write(source, "int one() { return 1; }\n")
    project.manifest(library("m", source, **{field: flags}))
    result = project.run("build", *project.selection(), code=2)
    assert "writes a side file" in result.stderr
    assert field in result.stderr

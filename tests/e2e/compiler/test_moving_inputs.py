"""A file that changes during a compile is never stored under either content's key."""

import pytest
from faults import Spy
from harness import RETURN_VALUE, VALUE_KERNEL, define, device, library, nvcc, quick, tool


def rewrite(path, old, new):
    """Shell text that edits a file in place, keeping its size, inode and modification time."""
    return (
        f"cp -p {path} {path}.old && sed 's/VALUE {old}/VALUE {new}/' {path}.old >{path} && "
        f"touch -r {path}.old {path}"
    )


@pytest.mark.parametrize("file", ["m.c", "m.h"])
@pytest.mark.parametrize("moment", ["before the read", quick("after the read"), "there and back"])
def test_an_edit_in_mid_compile_poisons_neither_content(project, spy, moment, file):
    def set_value(value):
        project.write(file, define(value) + (RETURN_VALUE if file == "m.c" else ""))

    project.libraries("m")
    set_value(1)
    edit, undo = (spy.once(rewrite(project.root / file, *pair)) for pair in ((1, 2), (2, 1)))
    hooks, final = {
        "before the read": ({"BEFORE_COMPILE": edit}, 2),
        "after the read": ({"AFTER_COMPILE": edit}, 2),
        "there and back": ({"BEFORE_COMPILE": edit, "AFTER_COMPILE": undo}, 1),
    }[moment]
    project.but(env=hooks).build()
    assert project.value() == final
    for value in (1, 2):
        set_value(value)
        other = project.new_out()
        other.build()
        assert other.value() == value
    assert other.shipped() == project.clean_build()


@pytest.mark.parametrize("change", ["shadow appears", "shadow goes", "link moves", "probe appears"])
def test_a_search_that_would_end_elsewhere_after_the_compile_is_repeated(project, spy, change):
    root = project.root
    project.write("one/v.h", define(1))
    project.write("two/v.h", define(2))
    project.write("a/other.h", "")
    (root / "b").symlink_to("two" if change == "shadow goes" else "one")
    if change == "shadow goes":
        project.write("a/v.h", define(1))
    head = f"#if __has_include(<probed.h>)\n{define(2)}#else\n#include <v.h>\n#endif"
    project.write("m.c", head + RETURN_VALUE)
    project.manifest(library(extra_include_dirs=["a", "b"]))
    hook = {
        "shadow appears": f"cp -p {root}/two/v.h {root}/a/",
        "shadow goes": f"rm {root}/a/v.h",
        "link moves": f"ln -sfn two {root}/b",
        "probe appears": f": >{root}/a/probed.h",
    }[change]
    project.but(env={"AFTER_COMPILE": spy.once(hook)}).build()
    other = project.new_out()
    other.build()
    assert other.value() == 2
    assert project.value() == 2


def test_a_library_replaced_in_mid_link_poisons_nothing(project, spy):
    for value in (1, 2):
        project.write("helper.c", f"int helper(void) {{ return {value}; }}\n")
        tool("gcc", "-fPIC", "-c", "helper.c", cwd=project.root)
        tool("ar", "rcsD", f"{value}.a", "helper.o", cwd=project.root)
    project.write("libhelper.a", (project.root / "1.a").read_bytes())
    project.write("m.c", f"int helper(void);\n{define('helper()')}{RETURN_VALUE}")
    project.manifest(library(extra_ldflags=["-L.", "-lhelper"]))
    hook = spy.once(f"cp {project.root}/2.a {project.root}/libhelper.a")
    project.but(env={"AFTER_LINK": hook}).build()
    assert project.value() == 2
    project.write("libhelper.a", (project.root / "1.a").read_bytes())
    project.build()
    assert project.value() == 1


def test_a_file_that_never_rests_fails_the_build_instead_of_looping(project, spy):
    project.libraries("m")
    hook = f'echo "#define VALUE $$" >{project.root}/m.h'
    assert "m.h" in project.but(env={"AFTER_COMPILE": hook}).build(code=1).stderr
    project.build()
    assert project.shipped() == project.clean_build()


def test_an_edit_while_nvcc_runs_poisons_neither_content(project):
    spy = Spy(project, nvcc())
    project.write("k.cu", f'#include "k.h"\n{VALUE_KERNEL}')
    header = project.set_value("k", 1)
    project.manifest(device())
    edited = project.but(env={"AFTER_COMPILE": spy.once(rewrite(header, 1, 2))})
    assert edited.build("--nvcc", spy.path).row("k")["kernels"][0]["symbol"] == "value_2"
    project.set_value("k", 1)
    assert project.build("--nvcc", spy.path).row("k")["kernels"][0]["symbol"] == "value_1"

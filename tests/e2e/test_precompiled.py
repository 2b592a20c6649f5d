"""Precompiled headers are made unasked, and change no byte of a result."""

import pytest
from harness import device, library

COUNT = 4
# Large enough to be worth precompiling.
FILLER = "".join(f"inline int filler_{n:05}(int x) {{ return x + {n}; }}\n" for n in range(12000))


def variants(project, header):
    project.write("big.h", f"#pragma once\n{FILLER}{header}\n")
    source = '#include "big.h"\nextern "C" int value() { return base() + VALUE; }\n'
    project.write("m.cpp", source)
    fields = {"matrix": {"n": list(range(COUNT))}, "defines": {"VALUE": "{{ n }}"}}
    project.manifest(library("m{{ n }}", "m.cpp", **fields))


def values(project):
    return [project.value(f"m{n}") for n in range(COUNT)]


def test_host_units_share_a_header_and_follow_its_edits(project):
    variants(project, "inline int base() { return 10; }")
    assert project.build("-j", "1", "-v").stderr.count("-include prefix.h") == COUNT
    assert values(project) == [10, 11, 12, 13]
    variants(project, "inline int base() { return 20; }")
    project.build("-j", "1")
    assert values(project) == [20, 21, 22, 23]
    alone = project.cold()
    assert "prefix.h" not in alone.build("--only", "m3", "-v").stderr
    assert alone.library_path("m3").read_bytes() == project.library_path("m3").read_bytes()


def test_a_header_that_looks_at_a_varying_macro_is_not_precompiled(project):
    variants(project, "#if VALUE > 1\n#define base() 100\n#else\n#define base() 0\n#endif")
    assert "-include prefix.h" not in project.build("-j", "1", "-v").stderr
    assert values(project) == [0, 1, 102, 103]


@pytest.mark.parametrize("kind", [device, library])
def test_hip_units_share_a_header_and_keep_their_bytes(project, kind):
    project = project.for_hip()
    source = "__global__ void k(float* x) { x[threadIdx.x] = sinf(x[0]) * VALUE; }"
    project.write("k.hip", f"#include <hip/hip_runtime.h>\n{source}\n")
    fields = {"matrix": {"n": list(range(COUNT))}, "defines": {"VALUE": "{{ n }}"}}
    project.manifest(kind("k{{ n }}", "k.hip", **fields))
    result = project.build("-j", "1", "-v")
    assert result.stderr.count("-include-pch") >= COUNT
    alone = project.cold().build("--only", "k3", "-v")
    assert "-include-pch" not in alone.stderr
    assert alone.row("k3")["sha256"] == result.row("k3")["sha256"]

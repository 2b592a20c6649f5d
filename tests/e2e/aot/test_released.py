"""What an earlier release stored still serves, and is not taken for today's work."""

import json

from harness import REPOSITORY, device, sha256

FLAGS = "-O2 --std c++20 -DQ=1 -UR -Xcompiler -Wall,-fno-rtti -Xptxas -O2 --use_fast_math"


def test_a_version_1_record_of_sources_matches_its_manifest(project):
    project.write("inc/h.h", "#define H 1\n")
    kernel = "template <int N, int B> __global__ void g(int* x) { *x = N * B + H; }"
    project.write("g.cu", f'#include "h.h"\n{kernel}\n')
    fields = {
        "kernels": ["g<1, 128>"],
        "extra_include_dirs": ["inc"],
        "extra_system_include_dirs": ["inc2"],
        "defines": {"Z": 1, "A": "x"},
        "extra_cuda_cflags": [*FLAGS.split(), "-include", "inc/h.h", "-O3"],
    }
    project = project.but(arch="sm_80")
    project.manifest(device("g", **fields))
    project.build()
    index, checksums = project.aot / "index.json", project.aot / "checksums.txt"
    held, before = project.index(), sha256(index)
    golden = REPOSITORY / "tests/golden/sources-v1.json"
    held["artifacts"][0]["sources"] = json.loads(golden.read_text())
    index.write_text(json.dumps(held))
    checksums.write_text(checksums.read_text().replace(before, sha256(index)))

    ask = ("resolve", "g", "--spec", "spec.json", "--aot", project.aot, "--arch", "sm_80")
    assert project.cold().run(*ask, "--no-jit").stdout.startswith(str(project.aot))
    assert project.cold().build("--aot", project.aot).row("g")["origin"] == "compiled"
    project.manifest(device("g", **fields | {"defines": {"Z": 2, "A": "x"}}))
    project.cold().run(*ask, "--no-jit", code=1)

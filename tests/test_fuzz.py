"""Short seeded runs of the libFuzzer targets in the executable that KJIT_FUZZ names."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]

# For each target: the number of runs, and its seeds besides those in fuzz/seeds.
TARGETS = {
    "archs": (5000, []),
    "directives": (5000, ["kernels/portable.cuh"]),
    "elf": (3000, []),
    "index": (1000, ["tests/golden/index-*.json"]),
    "ir": (3000, []),
    "manifest": (1000, ["specs/**/*.json", "tests/golden/manifest-*.json"]),
    "messages": (3000, []),
    "ptx": (2000, []),
    "record": (3000, ["tests/golden/*.bin"]),
    "template": (2000, ["kernels/*.inja"]),
}

KERNEL = """
#ifdef __HIP__
#include <hip/hip_runtime.h>
#endif
__global__ void reverse(int* data) {
  __shared__ int tile[64];
  tile[threadIdx.x] = data[threadIdx.x];
  __syncthreads();
  data[threadIdx.x] = tile[63 - threadIdx.x];
}
"""


def executable(variable, default):
    path = Path(os.environ.get(variable, ROOT / default))
    if not path.exists():
        pytest.skip(f"needs {path}: run tools/test, or set {variable}")
    return path.resolve()


def real_binaries(directory):
    """A cubin, an hsaco and a shared library, as kjit builds them."""
    specs = [
        {"name": "k", "output": "device", "sources": ["k.cu"], "vendors": ["cuda", "rocm"]},
        {"name": "m", "sources": ["m.c"]},
    ]
    (directory / "specs.json").write_text(json.dumps(specs))
    (directory / "k.cu").write_text(KERNEL)
    (directory / "m.c").write_text('int puts(const char*);\nint greet(void) { return puts(""); }\n')
    command = [executable("KJIT", "build/bin/kjit"), "build", "specs.json", "--cache-dir", "cache"]
    command += ["--arch", "sm_90a,gfx942"]
    result = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)
    if result.returncode == 3:
        pytest.skip(f"needs CUDA and HIP toolchains: {result.stderr}")
    assert result.returncode == 0, result.stderr
    files = sorted(directory.glob("kjit-out/aot/*/[km]/*"))
    assert {file.suffix for file in files} == {".cubin", ".hsaco", ".so"}
    return files


@pytest.mark.parametrize("target", TARGETS)
def test_a_short_run_finds_nothing(target, tmp_path):
    fuzzer = executable("KJIT_FUZZ", "build/sanitize/bin/kjit_fuzz")
    runs, patterns = TARGETS[target]
    patterns = [*patterns, f"tests/fuzz/seeds/{target}/*"]
    seeds = [file for pattern in patterns for file in sorted(ROOT.glob(pattern))]
    seeds += real_binaries(tmp_path) if target == "elf" else []
    assert seeds
    corpus = tmp_path / "corpus"
    corpus.mkdir()
    for number, seed in enumerate(seeds):
        shutil.copy(seed, corpus / str(number))

    # On a finding, libFuzzer prints the input and leaves it in the working directory.
    result = subprocess.run(
        [fuzzer, corpus, "-seed=1", f"-runs={runs}", "-timeout=30", "-reload=0"],
        cwd=tmp_path,
        env={**os.environ, "KJIT_FUZZ_TARGET": target, "TMPDIR": str(tmp_path)},
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    assert result.returncode == 0, f"in {tmp_path}:\n{result.stderr[-8000:]}"
    assert f"Done {runs} runs" in result.stderr

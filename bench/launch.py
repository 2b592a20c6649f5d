"""What libkjit and the Python package add to a launch. It needs an NVIDIA GPU.

The kernel does nothing, and each batch is too short to fill the GPU's queue, so the times are the
host's alone. The sides take turns, and the median batch counts. libkjit is taken from ../lib beside
the executable, and the package from KJIT_PYTHON_SITE.
"""

import ctypes
import importlib.util
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from bench import machine
from bench.measure import run
from bench.result import Result, SkipError, at_most
from bench.workspace import Workspace

HERE = Path(__file__).parent
KERNEL = """
template <int kN>
__global__ void idle(float* y, const float* x, float a, int n) {
  if (n == kN) { *y = a * *x; }
}
"""
SPEC = {
    "name": "idle_{{ n }}x{{ k }}",
    "output": "device",
    "sources": ["idle.cu"],
    "matrix": {"n": [4096], "k": [2048]},
    "kernels": ["idle<{{ n }}>"],
}
TRITON_KERNEL = """
import triton
import triton.language as tl

@triton.jit
def idle(y, x, a, n):
    if n == 4096:
        tl.store(y, a * tl.load(x))
"""
TITLES: dict[str, list[tuple[str, str, str, float]]] = {
    "C": [
        ("lookup", "kjit_launch", "C lookup / launch", 0.1),
        ("kjit_launch", "cuLaunchKernel", "C launch / cuLaunchKernel", 1.1),
    ],
    "torch": [
        ("load by name", "kjit", "load(name) / launch", 0.1),
        ("load by relative path", "kjit", "load(manifest) / launch", 0.1),
        ("kjit", "triton.jit", "PyTorch launch / triton.jit", 1),
        ("kjit", "CompiledKernel", "... / Triton's CompiledKernel", 1),
    ],
    "cupy": [("kjit", "RawKernel", "CuPy launch / RawKernel", 1)],
}


def _arch() -> str:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise SkipError("there is no CUDA driver") from error
    major, minor = ctypes.c_int(), ctypes.c_int()
    if driver.cuInit(0) != 0 or driver.cuDeviceGetAttribute(ctypes.byref(major), 75, 0) != 0:
        raise SkipError("there is no NVIDIA GPU")
    driver.cuDeviceGetAttribute(ctypes.byref(minor), 76, 0)
    return f"sm_{major.value}{minor.value}"


def _results(side: str, output: str) -> Iterator[Result]:
    times = json.loads(output.splitlines()[-1])
    for ours, peer, title, target in TITLES[side]:
        detail = f"{ours} {times[ours]:.0f} ns, {peer} {times[peer]:.0f} ns"
        yield at_most(title, times[ours] / times[peer], target, detail)


def launch(workspace: Workspace) -> Iterator[Result]:
    """A repeated lookup and a launch, against the driver, CuPy and Triton."""
    scratch, arch = workspace.scratch, _arch()
    (scratch / "idle.cu").write_text(KERNEL)
    (scratch / "idle.json").write_text(json.dumps(SPEC))
    (scratch / "idle_triton.py").write_text(TRITON_KERNEL)
    places: list[str | Path] = ["--out", scratch / "out", "--cache-dir", scratch / "cache"]
    run([workspace.kjit, "build", scratch / "idle.json", "--arch", arch, *places])
    site = Path(os.environ.get("KJIT_PYTHON_SITE", machine.ROOT / "build/python")).absolute()
    env = {
        "KJIT_AOT_PATH": str(scratch / "out"),
        "KJIT_NO_JIT": "1",
        "PYTHONPATH": f"{site}:{scratch}:{os.environ.get('PYTHONPATH', '')}".rstrip(":"),
        "TRITON_CACHE_DIR": str(scratch / "triton"),
        "CUPY_CACHE_DIR": str(scratch / "cupy"),
    }

    libraries, program = workspace.kjit.parents[1] / "lib", scratch / "launch"
    flags = [f"-I{machine.ROOT}/include", f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lkjit"]
    run([machine.program("cc"), "-O2", HERE / "launch.c", *flags, "-ldl", "-o", program])
    yield from _results("C", run([program], env))

    for side, needs in (("cupy", ["cupy"]), ("torch", ["torch", "triton"])):
        if missing := [name for name in needs if importlib.util.find_spec(name) is None]:
            print(f"  skipped: {' and '.join(missing)} not installed")
        elif not (site / "kjit").is_dir():
            raise SkipError(f"{site} has no kjit; tools/test makes it, or set KJIT_PYTHON_SITE")
        else:
            timer = HERE / "launch_python.py"
            yield from _results(side, run([sys.executable, "-B", timer, side, scratch], env))

"""Kernels with each kind of cost, and the vendors' own accounts of them."""

import re
import shutil
from pathlib import Path

import pytest
from harness import nvcc, rocm_root, tool

# Without HIP's headers, which take most of a compile.
PRELUDE = """
#ifdef __HIP__
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __shared__ __attribute__((shared))
#define __launch_bounds__(threads, blocks) __attribute__((amdgpu_flat_work_group_size(1, threads)))
#define __syncthreads __builtin_amdgcn_s_barrier
#define LANE __builtin_amdgcn_workitem_id_x()
#else
#define LANE threadIdx.x
#endif
"""
BARE_HIP = {"extra_hip_cflags": ["-nogpuinc", "-nogpulib"]}
COSTLY = f"""{PRELUDE}
extern "C" __global__ void __launch_bounds__(1024, 2) spills(float* x, int n) {{
  float v[96];
#pragma unroll
  for (int i = 0; i < 96; ++i) v[i] = x[i * n + LANE];
  __syncthreads();
#pragma unroll
  for (int i = 0; i < 96; ++i) x[i * n + LANE] = v[95 - i] * v[i];
}}
template <int N> __global__ void __launch_bounds__(128, 1) tile(const float* x, float* y, int n) {{
  __shared__ float s[N];
  s[LANE] = x[LANE];
  __syncthreads();
  y[LANE] = s[n];
}}
template __global__ void tile<5000>(const float*, float*, int);
extern "C" __global__ void stack(float* x, int n) {{
  float a[40];
  for (int i = 0; i < n; ++i) a[i] = x[i];
  *x = a[n / 2];
}}
extern "C" __global__ void __launch_bounds__(256, 1) wide(float* x) {{
  float v[100];
#pragma unroll
  for (int i = 0; i < 100; ++i) v[i] = ((volatile float*)x)[i + LANE];
#pragma unroll
  for (int i = 0; i < 100; ++i) ((volatile float*)x)[i + LANE] = v[99 - i];
}}
"""
TILE = "void tile<5000>(float const*, float*, int)"


def nvidia_tool(name):
    found = filter(None, map(shutil.which, [Path(nvcc()).resolve().parent / name, name]))
    return next(found, None) or pytest.skip(f"no {name}")


def llvm_tool(name):
    return shutil.which(rocm_root() / "llvm/bin" / name) or pytest.skip(f"no {name}")


def by_cuobjdump(path, arch=None):
    """Maps (architecture, symbol) to figures such as REG and SHARED."""
    found = {}
    report = tool(nvidia_tool("cuobjdump"), "--dump-resource-usage", path)
    for new_arch, symbol, figures in re.findall(r"arch = (\w+)|Function (\S+):\n(.*)", report):
        arch = new_arch or arch
        if symbol:
            found[arch, symbol] = {k: int(v) for k, v in re.findall(r"(\w+):(\d+)", figures)}
    return found


def by_ptxas(report):
    """Maps each symbol in the output of ptxas -v to its figures, under kjit's names."""
    patterns = {
        "stack_bytes": r"(\d+) bytes stack frame",
        "spill_bytes": r"(\d+) bytes spill stores",
        "spill_load_bytes": r"(\d+) bytes spill loads",
        "registers": r"Used (\d+) registers",
        "shared_bytes": r"(\d+) bytes smem",
    }
    return {
        part.split("'")[0]: {
            name: int(found[1]) if (found := re.search(pattern, part)) else 0
            for name, pattern in patterns.items()
        }
        for part in report.split("Compiling entry function '")[1:]
    }


def by_readelf(path):
    """Maps each symbol to the numbers in its metadata."""
    notes = tool(llvm_tool("llvm-readelf"), "--notes", path)
    kernels = (
        dict(re.findall(r"^ {0,4}\.(\w+): +(\S+)", part, re.M))
        for part in notes.split("\n  - ")[1:]
    )
    return {
        kernel["name"]: {key: int(value) for key, value in kernel.items() if value.isdigit()}
        for kernel in kernels
        if "name" in kernel
    }

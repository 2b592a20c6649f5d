"""Small Triton kernels, and projects that have a Python to compile them."""

import os

import pytest
from harness import device

SCALE = """\
import triton
import triton.language as tl

from factors import FACTOR


@triton.autotune([triton.Config({"BLOCK": 64}), triton.Config({"BLOCK": 32})], key=["n"])
@triton.heuristics({"EVEN": lambda arguments: 1 / 0})
@triton.jit
def scale(x, bias, n, step, gain, BLOCK: tl.constexpr, EVEN: tl.constexpr = False):
    at = tl.arange(0, BLOCK) * step
    values = tl.load(x + at, at < n) * FACTOR * gain
    tl.store(x + at, values - tl.max(values, 0), at < n)
"""
SIGNATURE = {"x": "*fp32:16", "bias": None, "n": "u32", "step": "i32:1", "gain": "fp32"}
ARGUMENTS = [
    {"name": "x", "type": "*fp32", "divisible_by": 16},
    {"name": "bias", "type": "none"},
    {"name": "n", "type": "u32"},
    {"name": "step", "type": "i32", "equal_to": 1},
    {"name": "gain", "type": "fp32"},
]
HEAD = "import triton\nimport triton.language as tl\n"


def triton_python():
    return os.environ.get("KJIT_DEV_TRITON_PYTHON") or pytest.skip(
        "KJIT_DEV_TRITON_PYTHON is not set"
    )


def with_triton(project):
    """With only ninja and Triton's Python on PATH, so that there is no other, and no nvcc."""
    hidden = ("CUDA_HOME", "ROCM_PATH")
    path = project.base / "bin"
    path.mkdir()
    (path / "ninja").symlink_to(next(filter(os.path.exists, on_path("ninja"))))
    variables = {"PATH": f"{path}:{os.path.dirname(triton_python())}"}
    return project.but(env=dict.fromkeys(hidden) | variables)


def on_path(name):
    return (os.path.join(directory, name) for directory in os.get_exec_path())


def factors(value):
    return f"import triton.language as tl\nFACTOR = tl.constexpr({value})\n"


def scale(name="scale", source="scale.py", spec=None, **triton):
    fields = {"signature": SIGNATURE, "constants": {"BLOCK": 256}} | triton
    return device(name, source, triton=fields, **(spec or {}))


def write_scale(project):
    project.write("scale.py", SCALE)
    project.write("factors.py", factors(2.0))
    project.manifest(scale())


def launch(row):
    (kernel,) = row["kernels"]
    return kernel["launch"]


def by_target(result):
    return {(row["name"], row["archs"][0]): row for row in result.rows}

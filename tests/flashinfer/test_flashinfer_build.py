"""kjit builds small real modules, and an unmodified FlashInfer loads them without a GPU."""

import shutil
from pathlib import Path

import pytest
from flashinfer_tools import Python, build_package, succeeded

pytestmark = pytest.mark.flashinfer

# Two merged units, a generated source, and a source for the host compiler.
MODULES = ["quantization", "silu_and_mul", "spdlog"]

LOAD = """
from flashinfer.jit.activation import gen_act_and_mul_module
from flashinfer.jit.core import MissingJITCacheError
from flashinfer.jit.norm import gen_norm_module
from flashinfer.jit.quantization import gen_quantization_module
from flashinfer.jit.spdlog import gen_spdlog_module

for spec, function in [
    (gen_quantization_module(), "packbits"),
    (gen_act_and_mul_module("silu"), "silu_and_mul"),
    (gen_spdlog_module(), "set_log_level"),
]:
    assert callable(getattr(spec.build_and_load(), function))
    print(spec.get_library_path())
gen_spdlog_module().build_and_load().set_log_level(3)
try:
    gen_norm_module().build_and_load()
except MissingJITCacheError:
    print("absent")
"""


def test_flashinfer_loads_what_kjit_built(python: Python, kjit: str, tmp_path: Path) -> None:
    work = tmp_path / "work"
    site = build_package(python, kjit, "sm_90a", MODULES, work).rename(tmp_path / "site")
    shutil.rmtree(work)

    result = python.run(
        "-c", LOAD, path=site, FLASHINFER_DISABLE_JIT="1", FLASHINFER_CUDA_ARCH_LIST="9.0a"
    )
    directory = site / "flashinfer_jit_cache/aot/cuda"
    libraries = [str(directory / name / f"{name}.so") for name in MODULES]
    assert succeeded(result).splitlines() == [*libraries, "absent"]

"""Builds the repository's specs for the GPU present, with the executable that KJIT names."""

import functools
import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pytest
from gpu_driver import DriverError, Gpu
from gpu_variants import Build, Variant

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def gpu() -> Gpu:
    try:
        found = Gpu()
    except DriverError as error:
        pytest.skip(f"needs an NVIDIA GPU: {error}")
    if found.major < 8:
        pytest.skip(f"needs sm_80 or later, and the GPU is {found.arch}")
    return found


@pytest.fixture(autouse=True)
def _free_buffers(gpu: Gpu) -> Iterator[None]:
    yield
    gpu.free_buffers()


@pytest.fixture
def rng() -> np.random.Generator:
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def variants(gpu: Gpu, tmp_path_factory: pytest.TempPathFactory) -> Build:
    kjit = os.environ.get("KJIT", str(ROOT / "build/bin/kjit"))
    cache = tmp_path_factory.mktemp("cache")

    @functools.cache
    def build(manifest: str) -> list[Variant]:
        out = tmp_path_factory.mktemp("out")
        command = [kjit, "build", str(ROOT / "specs" / manifest), "--arch", gpu.arch, "--json"]
        command += ["--out", str(out), "--cache-dir", str(cache)]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        assert result.returncode == 0, result.stderr
        rows = [row for row in json.loads(result.stdout)["artifacts"] if row["vendor"] == "cuda"]
        assert {row["state"] for row in rows} == {"ready"}
        return [
            Variant(
                gpu,
                row["name"],
                row["params"],
                out / "aot" / row["path"],
                [kernel["symbol"] for kernel in row.get("kernels", [])],
            )
            for row in rows
        ]

    return build

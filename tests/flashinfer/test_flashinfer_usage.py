"""What the exporter refuses, and its package command. None of it needs FlashInfer."""

import os
from pathlib import Path

import pytest
from flashinfer_tools import Python, succeeded

PRINT_DIRECTORY = "import flashinfer_jit_cache as c; print(c.get_jit_cache_dir())"


def write(path: Path, text: str = "") -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def test_another_flashinfer_is_refused_with_both_versions(
    bare_python: Python, tmp_path: Path
) -> None:
    metadata = "Name: flashinfer-python\nVersion: 0.5.3\n"
    write(tmp_path / "flashinfer_python-0.5.3.dist-info/METADATA", metadata)
    result = bare_python.exporter("export", "--arch", "9.0a", "--list", path=tmp_path)
    assert result.returncode == 3
    assert "FlashInfer 0.5.3 is installed, but this exporter serves 0.6.18" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--list"], "no architecture"),
        (["--list", "--arch", "gfx942"], "'gfx942' is not a CUDA architecture"),
        (["--arch", "9.0a"], "needs --out"),
    ],
)
def test_bad_usage_is_explained(bare_python: Python, arguments: list[str], message: str) -> None:
    result = bare_python.exporter("export", *arguments)
    assert result.returncode == 2
    assert message in result.stderr


def test_export_spares_a_generated_directory_that_is_not_its_own(
    bare_python: Python, tmp_path: Path
) -> None:
    write(tmp_path / "generated/mine.h")
    result = bare_python.exporter("export", "--arch", "9.0a", "--out", tmp_path)
    assert result.returncode == 2
    assert (tmp_path / "generated/mine.h").exists()


def test_package_replaces_its_predecessor_and_keeps_the_run_path(
    bare_python: Python, tmp_path: Path
) -> None:
    for name in ("old", "new"):
        write(tmp_path / name / f"aot/cuda/{name}/{name}.so")
        write(tmp_path / name / "aot/lib/libcudart.so.13")
        succeeded(bare_python.exporter("package", tmp_path / name, "--into", tmp_path / "site"))
    assert os.listdir(tmp_path / "site") == ["flashinfer_jit_cache"]

    moved = (tmp_path / "site").rename(tmp_path / "moved")
    directory = Path(succeeded(bare_python.run("-c", PRINT_DIRECTORY, path=moved)).strip())
    assert os.listdir(directory) == ["new"]
    assert (directory / "new/../../lib/libcudart.so.13").exists()


def test_package_spares_flashinfers_own(bare_python: Python, tmp_path: Path) -> None:
    write(tmp_path / "out/aot/cuda/norm/norm.so")
    write(tmp_path / "flashinfer_jit_cache/__init__.py", "theirs = True\n")
    result = bare_python.exporter("package", tmp_path / "out", "--into", tmp_path)
    assert result.returncode == 2
    assert (tmp_path / "flashinfer_jit_cache/__init__.py").read_text() == "theirs = True\n"


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("aot/rocm/norm/norm.so", "holds no CUDA library"),
        ("aot/cuda/norm/norm.sm_90a.so", "build without --split-archs"),
    ],
)
def test_package_refuses_what_flashinfer_could_not_load(
    bare_python: Python, tmp_path: Path, file: str, message: str
) -> None:
    write(tmp_path / "out" / file)
    result = bare_python.exporter("package", tmp_path / "out", "--into", tmp_path / "site")
    assert result.returncode == 2
    assert message in result.stderr

"""The exporter against the real FlashInfer. Nothing is compiled."""

import os
import shlex
import shutil
import subprocess
from fnmatch import fnmatchcase
from pathlib import Path

import pytest
from flashinfer_tools import Python, Specs, read_specs, succeeded

pytestmark = pytest.mark.flashinfer

WRITE_NINJA_FILES = """
import flashinfer.aot
from flashinfer.jit.core import jit_spec_registry
flashinfer.aot.register_default_modules()
for spec in jit_spec_registry.get_all_specs().values():
    spec.write_ninja()
    print(spec.ninja_path)
"""


@pytest.fixture(scope="module")
def out(python: Python, tmp_path_factory: pytest.TempPathFactory) -> Path:
    directory = tmp_path_factory.mktemp("export")
    succeeded(python.exporter("export", "--arch", "9.0a", "--out", directory))
    return directory


@pytest.fixture(scope="module")
def specs(out: Path) -> Specs:
    return read_specs(out)


def split_command(command: str) -> tuple[list[str], list[str], list[str]]:
    """Returns a compile command's flags, -I directories and -isystem directories."""
    flags, includes, system = [], [], []
    words = iter(shlex.split(command)[1:])
    for word in words:
        if word in ("-MF", "-c", "-o"):
            next(words)
        elif word == "-isystem":
            system.append(next(words))
        elif word.startswith("-I"):
            includes.append(word[2:])
        elif word not in ("-MMD", "--generate-dependencies-with-compile"):
            flags.append(word)
    return flags, list(dict.fromkeys(includes)), list(dict.fromkeys(system))


def test_specs_hold_the_commands_that_flashinfer_would_run(python: Python, specs: Specs) -> None:
    beside_python = str(Path(python.executable).parent)
    ninja = shutil.which("ninja", path=beside_python) or shutil.which("ninja")
    if ninja is None:
        pytest.skip("needs ninja")
    script = "import os; os.environ.pop('CC', None)" + WRITE_NINJA_FILES
    files = succeeded(python.run("-c", script, FLASHINFER_CUDA_ARCH_LIST="9.0a")).split()
    assert {Path(file).parent.name for file in files} == specs.keys()

    for file in map(Path, files):
        spec = specs[file.parent.name]
        listing = subprocess.check_output([ninja, "-f", file, "-t", "commands"], text=True)
        *compiles, link = listing.splitlines()
        assert len(compiles) == len(spec["sources"])
        for command in compiles:
            flags, includes, system = split_command(command)
            if ".cu -o" in command:
                targets = {flag.split("code=")[-1] for flag in flags if "-gencode" in flag}
                assert targets == set(spec["archs"])
                assert [f for f in flags if "-gencode" not in f] == spec["extra_cuda_cflags"]
            else:
                assert flags == spec["extra_cflags"]
            assert [path.split("/generated/")[-1] for path in includes] == [
                path.removeprefix("generated/") for path in spec["extra_include_dirs"]
            ]
            toolkit_include = system.pop(1)
            assert toolkit_include.endswith("/include")
            assert system == spec["extra_system_include_dirs"]
        libraries = [word for word in shlex.split(link) if word.startswith("-l")]
        assert libraries == ["-lcudart", *spec["extra_ldflags"]]


def test_shell_quoting_is_undone(specs: Specs) -> None:
    (flag,) = (f for f in specs["fmha_cudnn_gen"]["extra_cuda_cflags"] if "CUBIN_PATH" in f)
    assert fnmatchcase(flag, '-DCUDNN_SDPA_CUBIN_PATH="*/"')
    assert "\\" not in flag


def test_every_source_exists(out: Path, specs: Specs) -> None:
    paths = {out / source for spec in specs.values() for source in spec["sources"]}
    assert len(paths) > 1000
    assert [path for path in paths if not path.is_file()] == []


def test_groups_name_sources_once_and_in_their_order(specs: Specs) -> None:
    merged = [spec for spec in specs.values() if "unity" in spec]
    assert len(merged) > 0.9 * len(specs)
    for spec in merged:
        names = [Path(source).name for source in spec["sources"]]
        grouped = [name for group in spec["unity"]["groups"] for name in group]
        assert all(names.count(name) == grouped.count(name) == 1 for name in grouped)
        for group in spec["unity"]["groups"]:
            assert len(group) > 1
            assert group == [name for name in names if name in group]


def test_a_selection_replaces_an_export_and_gives_the_same_specs(
    python: Python, out: Path, specs: Specs, tmp_path: Path
) -> None:
    moved = shutil.copytree(out, tmp_path / "moved", copy_function=os.link)
    (moved / "flashinfer.json").unlink()
    shutil.copy(out / "flashinfer.json", moved)
    only = ["--only", "norm", "silu_*", "--only", "fused_moe_90"]
    succeeded(python.exporter("export", "--arch", "sm_90a", "--out", moved, *only))
    names = ["silu_and_mul", "fused_moe_90", "norm"]
    assert read_specs(moved) == {name: specs[name] for name in names}
    assert sorted(os.listdir(moved / "generated")) == ["cutlass_instantiations", "silu_and_mul.cu"]


def test_modules_that_need_a_download_are_named_and_left_out(
    python: Python, tmp_path: Path
) -> None:
    result = python.run(
        *("-m", "kjit_flashinfer", "export", "--arch", "8.0,10.0a", "--out", tmp_path / "out"),
        FLASHINFER_CUBINS_REPOSITORY=str(tmp_path / "repository"),
        FLASHINFER_CUBIN_DIR=str(tmp_path / "downloads"),
    )
    succeeded(result)
    specs = read_specs(tmp_path / "out")
    if "fmha_cutlass_sm100a" not in specs:
        pytest.skip("this machine's CUDA is older than 12.8")
    assert "left out trtllm_gen_fmha: it needs a download" in result.stderr
    assert "fmha_gen" not in specs
    assert not (tmp_path / "downloads").exists()
    assert specs["norm"]["archs"] == ["sm_80", "sm_100a"]
    assert specs["fmha_cutlass_sm100a"]["archs"] == ["sm_100a"]


def test_list_prints_names(python: Python) -> None:
    result = python.exporter("export", "--arch", "9.0", "--list", "--only", "gelu*")
    assert succeeded(result) == "gelu_and_mul\ngelu_tanh_and_mul\n"


def test_a_glob_that_matches_nothing_is_an_error(python: Python, tmp_path: Path) -> None:
    result = python.exporter("export", "--arch", "9.0a", "--out", tmp_path, "--only", "nrom")
    assert result.returncode == 2
    assert "no module matches 'nrom'" in result.stderr
    assert os.listdir(tmp_path) == []

"""Which architectures a command asks for, and which ones end up in the binaries."""

import os

import pytest
from binaries import Elf, assert_rows_match_binaries
from harness import RUNTIME, device, library, quick

pytestmark = pytest.mark.usefixtures("known_toolchains")

KERNEL = f'{RUNTIME}extern "C" __global__ void k(int* out) {{ *out = 1; }}\n'
no_gpu = pytest.mark.skipif(
    os.path.exists("/dev/nvidiactl") or os.path.exists("/dev/kfd"), reason="this machine has a GPU"
)


@pytest.fixture
def kernel(project):
    project.write("k.cu", KERNEL)
    project.manifest(device(vendors=["cuda", "rocm"]))
    return project.but(arch=None)


def planned(project, *args):
    rows = project.build("--dry-run", *args).rows
    return sorted(arch for row in rows if row["state"] != "skipped" for arch in row["archs"])


@pytest.mark.quick
def test_every_spelling_is_reported_in_the_usual_one(kernel):
    given = ("--arch", "sm_90a,sm90a;90a 9.0a", "--arch", "12.0f,GFX942:sramecc+:xnack-")
    assert planned(kernel.for_hip(None), *given) == ["gfx942:sramecc+:xnack-", "sm_120f", "sm_90a"]


@pytest.mark.quick
def test_variables_are_read_and_yield_to_a_flag(kernel):
    project = kernel.for_hip(None).but(env={"TORCH_CUDA_ARCH_LIST": "8.0", "GPU_ARCHS": "gfx90a"})
    assert planned(project) == ["gfx90a", "sm_80"]
    assert planned(project, "--arch", "sm_86") == ["sm_86"]


@no_gpu
@pytest.mark.parametrize("args", [quick([]), ["--arch", "native"]], ids=["none", "native"])
def test_no_architecture_is_ever_guessed(kernel, args):
    assert "--arch" in kernel.build(*args, code=(2, 3)).stderr
    assert not kernel.aot.exists()


@pytest.mark.parametrize(
    "arch", [quick("sm_999"), "sm_80a", "sm_20", quick("banana"), "gfx9999", "gfx1100:xnack+"]
)
def test_an_unknown_architecture_is_refused_before_anything_compiles(kernel, spy, arch):
    project = kernel.for_hip(None) if "gfx" in arch else kernel
    project.libraries("m")
    project.manifest(library(), device(vendors=["cuda", "rocm"]))
    assert arch in project.build("--arch", f"sm_80,{arch}", code=2).stderr
    assert spy.compiles() == 0
    assert not project.aot.exists()


def test_one_command_builds_both_vendors_and_each_leaves_the_other_alone(kernel):
    project = kernel.for_hip("sm_80,sm_90a,gfx942")
    result = project.build()
    paths = {"cuda/k/k.sm_80.cubin", "cuda/k/k.sm_90a.cubin", "rocm/k/k.gfx942.hsaco"}
    assert {row["path"] for row in result.rows} == paths
    assert_rows_match_binaries(project, result.rows)
    project.but(arch="gfx942").build()
    assert project.checked_index().keys() == paths
    project.but(arch="sm_80,sm_90a").build()
    assert project.checked_index().keys() == paths


def test_a_library_holds_every_target_and_ptx_only_where_asked(kernel):
    kernel.manifest(library("m", "k.cu"))
    kernel.build("--arch", "8.0+PTX,9.0a")
    assert Elf(kernel.library_path()).targets() == {"sm_80", "compute_80", "sm_90a"}
    kernel.build("--arch", "8.0")
    assert Elf(kernel.library_path()).targets() == {"sm_80"}


def test_split_archs_writes_a_library_for_each_target(kernel):
    kernel.manifest(library("m", "k.cu"))
    rows = kernel.build("--arch", "sm_80,sm_90a", "--split-archs").rows
    assert sorted(row["path"] for row in rows) == ["cuda/m/m.sm_80.so", "cuda/m/m.sm_90a.so"]
    assert_rows_match_binaries(kernel, rows)


def test_a_spec_for_sm_90a_alone_is_built_for_9_0_with_a_note(kernel):
    kernel.manifest(device(archs=["sm_90a"]))
    result = kernel.build("--arch", "9.0")
    assert result.row("k")["archs"] == ["sm_90a"]
    assert "sm_90a" in result.stderr
    assert_rows_match_binaries(kernel, result.rows)


@pytest.mark.quick
def test_an_unsupported_architecture_is_skipped_with_the_reason(kernel):
    kernel.manifest(device(archs=["sm_9*"]))
    result = kernel.build("--arch", "sm_80,sm_90a")
    states = {row["archs"][0]: row["state"] for row in result.rows}
    assert states == {"sm_80": "skipped", "sm_90a": "ready"}
    assert all(row["reason"] for row in result.rows)
    kernel.status("--check", "--arch", "sm_80,sm_90a")


@pytest.mark.parametrize("fields", [{"archs": ["sm_8*"]}, {"vendors": ["rocm"]}], ids=str)
def test_a_build_in_which_everything_is_skipped_fails(kernel, fields):
    kernel.manifest(device(**fields))
    row = kernel.build("--arch", "sm_90a", code=1).row("k")
    assert row["state"] == "skipped"
    assert row["reason"]

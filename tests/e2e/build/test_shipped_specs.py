"""The repository's own specs, and code from CUB and CUTLASS, build for real targets."""

import glob
import os

import pytest
from binaries import assert_rows_match_binaries
from harness import NO_WORK, REPOSITORY, rocm_root, soak

SPECS = REPOSITORY / "specs"
MANIFESTS = tuple(sorted(SPECS.glob("*.json")))
LONG = 1800


@pytest.mark.soak
@pytest.mark.parametrize("arch", ["sm_90a", "gfx942"])
def test_every_spec_builds_and_status_shows_it_ready(project, arch):
    if arch.startswith("gfx"):
        rocm_root()
    project = project.but(specs=MANIFESTS, arch=arch)
    result = project.build(timeout=LONG)
    assert_rows_match_binaries(project, result.ready)
    assert {tuple(row["archs"]) for row in result.ready} == {(arch,)}
    built = " ".join(row["spec"] for row in result.ready)
    assert [name for name in ("rmsnorm", "softmax", "rope") if name not in built] == []
    if arch == "sm_90a":
        assert result.ready == result.rows
    assert len(project.but(specs=(), arch=None).status("--check").ready) == len(result.ready)
    assert project.build().work == NO_WORK


@pytest.mark.parametrize(
    "manifest",
    [path if path.stem == "rmsnorm" else soak(path) for path in MANIFESTS],
    ids=lambda path: path.stem,
)
def test_a_variant_of_each_spec_builds_for_four_other_architectures(project, manifest):
    rocm_root()
    archs = ["sm_80", "sm_100a", "gfx90a", "gfx1100"]
    project = project.but(specs=(manifest,), arch=",".join(archs))
    planned = [row for row in project.status().rows if row["state"] != "skipped"]
    assert planned
    for name in {row["spec"]: row["name"] for row in reversed(planned)}.values():
        result = project.build("--only", glob.escape(name), timeout=LONG)
        assert_rows_match_binaries(project, result.ready)
        skipped = [row for row in result.rows if row["state"] == "skipped"]
        for vendor in {row["vendor"] for row in result.ready}:
            covered = {arch for row in result.ready + skipped for arch in row["archs"]}
            assert covered >= set(archs[:2] if vendor == "cuda" else archs[2:])


@pytest.mark.soak
@pytest.mark.parametrize("folder", ["cub", "cutlass"])
def test_a_matrix_of_foreign_kernels_builds_on_the_fast_path(project, folder):
    if folder == "cutlass" and not os.environ.get("CUTLASS_INCLUDE_DIR"):
        pytest.skip("CUTLASS_INCLUDE_DIR is not set")
    project = project.but(specs=tuple(sorted((SPECS / folder).glob("*.json"))))
    result = project.build("-j", 1, timeout=LONG)
    assert len(result.ready) >= 24
    assert result.compiles <= len(result.ready) // 8
    assert_rows_match_binaries(project, result.ready)

    last = result.ready[-1]
    plain = project.new_out().build("--plain", "--only", glob.escape(last["name"]), timeout=LONG)
    assert plain.compiles == 1
    assert plain.row(last["name"])["sha256"] == last["sha256"]

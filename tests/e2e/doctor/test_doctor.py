"""What `kjit doctor` finds, with real toolkits and parts of them that do not belong together."""

import os
import re
import shutil
from pathlib import Path

import pytest
from faults import Injection, read_only, small_disk
from harness import RETURN_VALUE, library, nvcc, rocm_root, tool
from runtime_project import stand_in
from toolkits import NO_CUDA_HOME, NO_ROCM, classic_toolkit, installed, pip_toolkit, release


def doctor(project, *args, code=0):
    return project.run("doctor", "--json", *args, code=code).report


def used(report, kind):
    [found] = [one for one in report["toolchains"] if one["kind"] == kind and one["used"]]
    return found


def said(report, topic, severity):
    """The problems and remedies of one kind, as one text."""
    return "\n".join(
        f"{finding['problem']} => {finding['remedy']}"
        for finding in report["findings"]
        if (finding["topic"], finding["severity"]) == (topic, severity)
    )


def settings(report):
    return {one["name"]: (one["value"], one["source"]) for one in report["settings"]}


def with_driver(project, version):
    directory = stand_in("cuda", project.base / "driver")
    return project.but(env={"LD_LIBRARY_PATH": directory, "STANDIN_DRIVER": version})


@pytest.fixture
def refused_gcc(project):
    """A g++ that claims a version which no toolkit supports, first on PATH."""
    body = f'exec {shutil.which("g++")} -U__GNUC__ -D__GNUC__=99 "$@"'
    script = project.script(project.base / "new-gcc/g++", body)
    if list(Path(nvcc()).resolve().parent.glob("*-conda-linux-gnu-c++")):
        pytest.skip("this machine's toolkit is conda's, which brings its own host compiler")
    project.env["PATH"] = f"{script.parent}:{project.env['PATH']}"
    return script


@pytest.mark.toolkits
@pytest.mark.parametrize("major", [12, 13])
@pytest.mark.parametrize("layout", ["classic", "conda", "pip"])
def test_each_release_compiles_in_each_layout(project, layout, major):
    variable = {"classic": "CUDA_HOME", "conda": "CONDA_PREFIX", "pip": "VIRTUAL_ENV"}[layout]
    home = installed(f"wheels{major}" if layout == "pip" else {12: "cuda", 13: "cuda13"}[major])
    if layout == "classic":
        home = classic_toolkit(home, project.base / "toolkit")
    # NVIDIA's wheels of CUDA 12 hold NVRTC and no nvcc.
    kinds = ["nvrtc"] if (layout, major) == ("pip", 12) else ["cuda", "nvrtc"]
    user = project.but(env=NO_CUDA_HOME | {variable: home})
    report = doctor(user, *kinds)
    assert [finding for finding in report["findings"] if finding["severity"] == "error"] == []
    for kind in kinds:
        found = used(report, kind)
        assert (found["state"], found["layout"], found["origin"]) == ("works", layout, variable)
        assert found["version"].startswith(f"{major}.")
        assert Path(found["path"]).is_relative_to(home.resolve())


@pytest.mark.toolkits
def test_every_layout_is_listed_and_tried_and_a_fitting_one_is_the_remedy(project, conda):
    venv, home = pip_toolkit(project)
    env = NO_CUDA_HOME | {"VIRTUAL_ENV": venv, "CONDA_PREFIX": conda}
    env["PATH"] = f"{Path(nvcc()).parent}:{project.env['PATH']}"
    report = doctor(with_driver(project.but(env=env), 12040), "cuda", code=1)

    found = {one["layout"]: one for one in report["toolchains"]}
    assert set(found) == {"pip", "conda", "classic"}
    for one in found.values():
        assert (one["state"], one["trial"]["arch"]) == ("works", "sm_80")
        assert one["version"].startswith("{}.{}.".format(*release(one["path"])))
    assert used(report, "cuda") == found["pip"]
    assert (found["pip"]["path"], found["pip"]["origin"]) == (f"{home}/bin/nvcc", "VIRTUAL_ENV")
    assert found["conda"]["host"]["origin"] == "beside nvcc"

    assert [gpu["arch"] for gpu in report["gpus"]] == ["sm_90", "sm_90", "sm_80"]
    assert report["drivers"][0]["cuda"] == "12.4"
    assert settings(report)["architectures"] == ("sm_80 sm_90", "the GPUs")
    problem = said(report, "driver", "error")
    assert "newer than the driver (CUDA 12.4)" in problem
    assert f"--nvcc {found['conda']['path']}" in problem
    assert not project.cache.exists()
    assert project.leftovers() == []


@pytest.mark.toolkits
def test_a_missing_architecture_and_a_slightly_older_driver_are_named(project, conda):
    if "sm_110" in tool(conda / "bin/nvcc", "--list-gpu-code"):
        pytest.skip("the conda toolkit knows sm_110")
    older = with_driver(project.but(env={"CUDA_HOME": conda}), 12000)
    result = older.run("doctor", "cuda", "--arch", "sm_110", code=3)
    assert re.search(
        r"error \(cuda\): CUDA 12\S+ cannot build for sm_110\n  remedy: ", result.stdout
    )
    assert re.search(r"warning \(driver\): .*its PTX will not load here", result.stdout)
    assert "(from CUDA_HOME; conda layout)" in result.stdout


@pytest.mark.toolkits
def test_headers_of_another_release_are_named_with_the_remedy(project, conda):
    _, home = pip_toolkit(project)
    [older] = conda.glob("targets/*/include/cuda_runtime_api.h")
    header = home / "include/cuda_runtime_api.h"
    header.unlink()
    header.symlink_to(older)
    problem = said(doctor(project, "cuda", "--nvcc", home / "bin/nvcc", code=3), "cuda", "error")
    assert re.search(r"nvcc is of CUDA 13\.\d, but its headers in \S+ are of CUDA 12\.9", problem)
    assert "pip install 'nvidia-cuda-runtime==13." in problem


def test_a_build_picks_a_host_compiler_that_nvcc_accepts(project, refused_gcc):
    project.write("m.cu", f"__global__ void k() {{}}\n#define VALUE __GNUC__\n{RETURN_VALUE}")
    project.manifest(library("m", "m.cu"))
    assert f"since nvcc refuses {refused_gcc}" in project.build().stderr
    assert project.value() < 99
    # One that is named is never replaced, though the cache knows of the other.
    named = project.but(env={"CXX": refused_gcc})
    assert "unsupported GNU version" in named.build(code=1).stderr


def test_a_refused_host_compiler_is_named_with_one_that_would_do(project, refused_gcc):
    report = doctor(project, "cuda")
    other = used(report, "cuda")["host"]["path"]
    assert f"refuses {refused_gcc} (unsupported GNU version" in said(report, "cuda", "warning")
    assert other != str(refused_gcc)

    report = doctor(project.but(env={"CXX": refused_gcc}), "cuda", code=3)
    assert used(report, "cuda")["state"] == "broken"
    assert f"set CXX={other}, or unset CXX" in said(report, "cuda", "error")


def test_hip_the_run_time_compilers_and_triton_each_compile(project):
    rocm_root()
    kinds = ["nvrtc", "hip", "hiprtc"]
    kinds += ["triton"] if os.environ.get("KJIT_DEV_TRITON_PYTHON") else []
    report = doctor(project, *kinds)
    assert [used(report, kind)["state"] for kind in kinds] == ["works"] * len(kinds)
    assert used(report, "hip")["trial"]["arch"].startswith("gfx")


@pytest.mark.quick
def test_a_toolchain_that_is_broken_or_missing_exits_3_with_what_to_do(project):
    broken = project.script("broken/bin/hipcc", "echo 'error: no such library' >&2; exit 1")
    bare = project.but(env=NO_ROCM)
    report = doctor(bare, "hip", "--hipcc", broken, code=3)
    assert (report["ok"], used(report, "hip")["state"]) == (False, "broken")
    assert "no such library" in said(report, "hip", "error")
    report = doctor(bare.but(env={"ROCM_PATH": project.base / "absent"}), "hip", code=3)
    assert "correct or unset it" in said(report, "hip", "error")
    assert "choose from" in project.run("doctor", "cude", code=2).stderr


@pytest.mark.quick
def test_settings_come_with_their_sources_and_without_secrets(project):
    env = {"TORCH_CUDA_ARCH_LIST": "8.0;9.0a", "MAX_JOBS": 3, "KJIT_CACHE_MAX_SIZE": "1G"}
    env |= {"KJIT_TOKEN": "secret", "KJIT_REMOTE": "http://me:secret@127.0.0.1:1/c?sig=secret"}
    env |= {"KJIT_CACHEDIR": "x", "NVCC_APPEND_FLAGS": "-lineinfo"}
    result = project.but(env=env).run("doctor", "machine", "--json")
    found = settings(result.report)
    assert found["architectures"] == ("sm_80 sm_90a", "TORCH_CUDA_ARCH_LIST")
    assert found["jobs"] == ("3", "MAX_JOBS")
    assert found["cache"] == (str(project.cache), "KJIT_CACHE_DIR")
    assert found["cache size limit"] == ("1.0 GiB", "KJIT_CACHE_MAX_SIZE")
    assert found["cache file limit"][1] == "default"
    assert "keys" in found["NVCC_APPEND_FLAGS"][1]
    assert "127.0.0.1:1/c" in found["KJIT_REMOTE"][0]
    assert "secret" not in result.stdout + result.stderr
    assert "did you mean 'KJIT_CACHE_DIR'" in said(result.report, "settings", "warning")

    flagged = settings(doctor(project.but(env=env), "machine", "--arch=gfx942", "--cache-dir=c"))
    assert (flagged["architectures"][1], flagged["cache"][1]) == ("--arch", "--cache-dir")
    wrong = project.but(env={"MAX_JOBS": "many", "KJIT_ARCH": "hopper!"})
    problems = said(doctor(wrong, "machine", code=1), "settings", "error")
    assert "MAX_JOBS" in problems
    assert "KJIT_ARCH" in problems


def test_a_cache_that_cannot_be_written_is_named(project):
    project.cache.mkdir()
    report = doctor(project.but(prefix=read_only(project.cache)), "machine")
    assert f"{project.cache} cannot be written" in said(report, "cache", "warning")
    assert "KJIT_CACHE_DIR" in said(report, "cache", "warning")


def test_a_cache_on_a_small_or_full_disk_is_named(project):
    with small_disk(project) as disk:
        user = project.but(prefix=disk.prefix, cache=disk.path / "cache")
        assert "has only 8.0 MiB free" in said(doctor(user, "machine"), "cache", "warning")
        disk.fill()
        problem = said(doctor(user, "machine", code=1), "cache", "error")
        assert "No space left" in problem
        assert "clear-cache" in problem
        assert [file.name for file in disk.outside.iterdir()] == ["filler"]


def test_a_cache_beyond_its_quota_is_named(project, shim):
    project.cache.mkdir()
    fault = Injection(project, shim, "edquot-close", project.cache)
    report = doctor(project.but(env=fault.env), "machine", code=1)
    assert "quota" in said(report, "cache", "error")

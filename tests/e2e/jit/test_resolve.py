"""`kjit resolve`: the AOT directories, then the cache, then a compile."""

import json
import shutil
from pathlib import Path

import pytest
from binaries import Elf
from demands import Server, kernel_names, resolve, write_scale
from faults import read_only
from harness import Project, call, files_under, rocm_root, sha256, snapshot, tool

NO_TOOLKIT = {"PATH": "/nonexistent", "CUDA_HOME": "/nonexistent", "HOME": None}


def build_once(tmp_path_factory, archs):
    with Project.create(tmp_path_factory.mktemp("prebuilt")) as made:
        write_scale(made, [4])
        made.but(arch=archs).build()
    return made.but(specs=())


@pytest.fixture(scope="module")
def nvidia(tmp_path_factory):
    return build_once(tmp_path_factory, "sm_80,sm_90,sm_90a,compute_86")


@pytest.fixture(scope="module")
def amd(tmp_path_factory):
    rocm_root()
    return build_once(tmp_path_factory, "gfx90a,gfx90a:xnack+,gfx942:sramecc+:xnack-")


def copy_of(built, project, edit=lambda row: None):
    """A copy of an AOT directory, whose rows `edit` may change."""
    copy = Path(shutil.copytree(built.aot, project.new_path("aot")))
    index = built.index()
    for row in index["artifacts"]:
        edit(row)
    (copy / "index.json").unlink()
    (copy / "index.json").write_text(json.dumps(index))
    return copy


def test_the_order_is_aot_directories_then_the_cache_then_a_compile(project):
    write_scale(project, [1])
    first = project.new_out()
    first.build()
    write_scale(project, [1, 2])
    project.build()
    both = ("--aot", first.aot, "--aot", project.out)

    assert resolve(project, "scale_1", *both).report["path"].startswith(f"{first.aot}/")
    assert resolve(project, "scale", "n=2", *both).report["path"].startswith(f"{project.aot}/")
    listed = project.but(env={"KJIT_AOT_PATH": f"{project.aot}:{first.aot}"})
    assert resolve(listed, "scale_1").report["path"].startswith(f"{project.aot}/")
    assert resolve(listed, "scale_2", "--aot", first.aot).report["origin"] == "cache"

    outside = resolve(project, "scale", "n=77", *both).report
    assert (outside["origin"], kernel_names(outside)) == ("compiled", ["scale<77>"])
    assert Elf(outside["path"]).kernels() == {outside["kernels"][0]["symbol"]}
    assert sha256(outside["path"]) == outside["sha256"]
    again = project.run("resolve", "scale", "n=77", "--spec", "spec.json", "--arch", "9.0a")
    assert again.stdout == outside["path"] + "\n"
    assert "building" not in again.stderr
    assert not project.leftovers()


def test_an_aot_hit_needs_no_toolkit_sources_or_writable_directory(nvidia, project):
    aot = copy_of(nvidia, project)
    places = (project.root, project.tmp, aot)
    bare = project.but(specs=(), cache=None, env=NO_TOOLKIT | {"PATH": "/usr/bin:/bin"})
    result = resolve(bare.but(prefix=read_only(*places)), "scale", "n=4", "--aot", aot)
    assert (result.report["origin"], result.stderr) == ("aot", "")


@pytest.mark.parametrize("with_spec", [False, True])
def test_an_aot_hit_starts_no_process_and_writes_nothing(nvidia, project, with_spec):
    strace = shutil.which("strace") or pytest.skip("no strace")
    trace = project.new_path("trace")
    calls = "execve,fork,vfork,clone,clone3,openat,mkdir,mkdirat,rename,renameat,renameat2"
    prefix = (strace, "-f", "-qq", "-e", f"trace={calls}", "-o", trace)
    specs = (nvidia.root / "spec.json",) if with_spec else ()
    traced = project.but(specs=specs, prefix=prefix, env=NO_TOOLKIT)
    assert resolve(traced, "scale_4", "--aot", nvidia.aot).report["warnings"] == []
    start, *rest = trace.read_text().splitlines()
    assert "execve" in start
    assert [line for line in rest if "openat(" not in line or "O_RDONLY" not in line] == []


@pytest.mark.parametrize(("gpu", "best"), [("sm_90", "sm_90a"), ("sm_121", "compute_86")])
def test_the_best_nvidia_binary_is_picked(nvidia, gpu, best):
    assert resolve(nvidia.but(arch=gpu), "scale_4", "--aot", nvidia.aot).report["archs"] == [best]


@pytest.mark.parametrize(
    ("gpu", "best"),
    [
        ("gfx90a:sramecc+:xnack-", "gfx90a"),
        ("gfx90a:sramecc+:xnack+", "gfx90a:xnack+"),
        ("gfx942:sramecc+:xnack-", "gfx942:sramecc+:xnack-"),
    ],
)
def test_the_best_amd_binary_is_picked(amd, gpu, best):
    row = resolve(amd.but(arch=gpu), "scale_4", "--aot", amd.aot).report
    assert row["archs"] == [best]
    assert Elf(row["path"]).targets() == {best}


def test_what_cannot_load_is_refused_with_the_reason(nvidia, amd):
    def refusal(built, gpu):
        return resolve(built.but(arch=gpu), "scale_4", "--aot", built.aot, code=1).stderr

    assert "sm_90a runs only on compute capability 9.0" in refusal(nvidia, "sm_75")
    assert "needs xnack-" in refusal(amd, "gfx942:sramecc+:xnack+")
    assert "gfx90a does not run on gfx1100" in refusal(amd, "gfx1100")
    with Server(nvidia, "--aot", nvidia.aot) as server:
        answer = server.ask(name="scale_4", arch="sm_120", driver=12000)
    assert "is PTX from CUDA" in answer["error"]
    assert "newer than the driver (CUDA 12.0)" in answer["error"]


def test_a_library_is_compiled_on_demand_and_refused_for_a_newer_glibc(project):
    project.libraries("m")
    row = resolve(project, "m").report
    assert (row["origin"], call(row["path"], "value")) == ("compiled", "1\n")
    assert project.build().compiles == 0
    newer = copy_of(project, project, lambda row: row.update(glibc="2.999"))
    result = resolve(project.but(specs=()), "m", "--aot", newer, code=1)
    assert "it needs glibc 2.999, and this host has 2." in result.stderr


@pytest.mark.quick
def test_a_damaged_file_is_never_handed_out(nvidia, project):
    aot = copy_of(nvidia, project)
    bare = project.but(specs=(), arch="sm_80")
    file = Path(resolve(bare, "scale_4", "--aot", aot).report["path"])
    data = file.read_bytes()
    file.unlink()
    file.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
    assert f"{file} is damaged" in resolve(bare, "scale_4", "--aot", aot, code=1).stderr

    result = resolve(bare, "scale_4", "--aot", aot, "--aot", nvidia.aot)
    assert result.report["path"].startswith(f"{nvidia.aot}/")
    assert f"{file} is damaged" in result.stderr
    (aot / "index.json").write_text("{")
    result = resolve(bare, "scale_4", "--aot", aot, "--aot", nvidia.aot)
    assert "index.json is damaged" in result.stderr


def test_a_file_from_the_cache_is_mended_and_cleared_with_it(project):
    write_scale(project)
    row = resolve(project, "scale_1").report
    other = resolve(project, "scale_2").report
    file = Path(row["path"])
    file.unlink()
    file.write_text("damaged")
    assert resolve(project, "scale_1").report["origin"] == "cache"
    assert sha256(file) == row["sha256"]

    project.run("clear-cache", "scale_1")
    assert (file.exists(), Path(other["path"]).exists()) == (False, True)
    project.run("clear-cache")
    assert sum(path.stat().st_size for path in files_under(project.cache)) == 0


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("scale.cu", "*=", "+=", "scale.cu differs"),
        ("factor.h", "3", "5", "a header differs"),
        ("spec.json", '"rtc"', '"defines": {"X": 1}, "rtc"', "flags or kernels differ"),
    ],
)
def test_a_prebuilt_of_other_sources_is_not_used(nvidia, project, file, old, new, cause):
    write_scale(project, [4])
    prebuilt = resolve(project, "scale_4", "--aot", nvidia.aot)
    assert (prebuilt.report["origin"], prebuilt.stderr) == ("aot", "")

    project.write(file, (project.root / file).read_text().replace(old, new))
    assert cause in resolve(project, "scale_4", "--aot", nvidia.aot, "--no-jit", code=1).stderr
    result = resolve(project, "scale_4", "--aot", nvidia.aot)
    assert result.report["origin"] == "compiled"
    assert cause in result.stderr


def test_a_header_that_only_the_compiler_finds_is_compared_too(project):
    write_scale(project, [1])
    project.write("factor.h", "#define TEXT(x) #x\n#include TEXT(hidden.h)\n")
    project.write("hidden.h", "#define FACTOR 3\n")
    project.build()
    project.write("hidden.h", "#define FACTOR 4\n")
    result = resolve(project, "scale_1", "--aot", project.aot, "--no-jit", code=1)
    assert "differs" in result.stderr


def test_a_manifest_without_its_sources_gives_the_prebuilt_with_a_warning(nvidia, project):
    write_scale(project, [4])
    (project.root / "scale.cu").unlink()
    result = resolve(project, "scale_4", "--aot", nvidia.aot)
    assert result.report["origin"] == "aot"
    assert "could not be checked against the sources" in result.stderr


@pytest.mark.quick
@pytest.mark.parametrize("specs", [(), ("spec.json",)])
def test_a_forbidden_compile_names_the_nearest_prebuilt(nvidia, project, specs):
    write_scale(project, [4])
    project = project.but(specs=specs, env=NO_TOOLKIT)
    forbidden = project.but(env={"KJIT_NO_JIT": "1"})
    for asker, flags in ((project, ["--no-jit"]), (forbidden, [])):
        result = resolve(asker, "scale", "n=5", "--aot", nvidia.aot, *flags, code=1)
        assert f"the nearest prebuilt is scale_4 in {nvidia.aot}: n is 4, not 5" in result.stderr
    assert not project.cache.exists()


def test_a_forbidden_compile_still_takes_from_the_cache(project):
    write_scale(project)
    resolve(project, "scale_1")
    assert resolve(project, "scale_1", "--no-jit").report["origin"] == "cache"
    assert "compiling is forbidden" in resolve(project, "scale_2", "--no-jit", code=1).stderr


@pytest.mark.quick
@pytest.mark.parametrize(
    ("args", "code", "message"),
    [
        (["scael", "n=1"], 1, "'scale'"),
        (["scale"], 2, "give n"),
        (["scale", "m=1"], 2, "has no parameter 'm'"),
        (["scale", "n"], 2, "PARAM=VALUE"),
        (["scale", "n=1", "n=2"], 2, "given twice"),
        (["scale_1", "n=2"], 2, "n is 1, not 2"),
        (["scale_1", "--arch", "sm_80"], 2, "one GPU"),
    ],
)
def test_a_bad_question_names_its_cause(project, args, code, message):
    write_scale(project)
    assert message in resolve(project, *args, code=code).stderr


def test_a_gpu_gets_the_target_that_the_spec_supports(project):
    write_scale(project, archs=["sm_80", "sm_90a"])
    assert resolve(project.but(arch="9.0"), "scale_1").report["archs"] == ["sm_90a"]
    assert resolve(project.but(arch="8.9"), "scale_1").report["archs"] == ["sm_80"]
    assert "cannot be built" in resolve(project.but(arch="7.5"), "scale_1", code=1).stderr


def test_a_record_from_many_ranks_builds_and_proves_coverage(project):
    write_scale(project, [1, 2, 3])
    record = project.root / "seen.json"
    recording = project.but(env={"KJIT_RECORD": record})
    ask = ("resolve", "scale", "--spec", "spec.json", "--arch", "sm_90a", "--no-jit")
    values = [1, 2, 10, 11, 12, 13]
    ranks = [recording.spawn(*ask, f"n={n}") for n in values * 3]
    for rank in ranks:
        rank.finish(1)
    assert (
        sorted(one["params"]["n"] for one in json.loads(record.read_text())["recorded"]) == values
    )

    project.build()
    workload = project.but(specs=(record,))
    states = workload.status("--check", code=1).column("state")
    assert states == {f"scale_{n}": "ready" if n < 10 else "missing" for n in values}
    built = workload.new_out()
    assert sorted(row["params"]["n"] for row in built.build().ready) == values
    assert len(built.status("--check").ready) == len(values)

    # The directory alone, on a machine without a toolkit or sources.
    shipped = shutil.copytree(built.aot, project.new_path("shipped"))
    (project.root / "spec.json").unlink()
    bare = workload.but(env=NO_TOOLKIT).cold()
    assert len(bare.status("--check", "--aot", shipped).ready) == len(values)
    assert len(bare.status("--check", "--aot", project.aot, code=1).ready) == 2
    assert resolve(bare.but(specs=()), "scale", "n=12", "--aot", shipped).report["origin"] == "aot"


def test_hits_are_recorded_and_a_foreign_file_is_left_alone(nvidia, project):
    record = project.root / "seen.json"
    recording = project.but(specs=(), env={"KJIT_RECORD": record})
    resolve(recording, "scale_4", "--aot", nvidia.aot)
    assert [one["name"] for one in json.loads(record.read_text())["recorded"]] == ["scale_4"]
    write_scale(project, [4])
    assert project.but(specs=("spec.json", record)).status().column("name") == {
        "scale_4": "scale_4"
    }

    record.write_text("[1]")
    assert "is not a record" in resolve(recording, "scale_4", "--aot", nvidia.aot).stderr
    assert record.read_text() == "[1]"


def test_a_build_takes_what_an_aot_directory_holds_from_the_same_inputs(project):
    write_scale(project, [1, 2])
    project.build()
    before = snapshot(project.aot)
    moved = project.cold().but(root=Path(shutil.copytree(project.root, project.new_path("moved"))))
    result = moved.build("--aot", project.aot)
    assert (result.compiles, set(result.column("origin").values())) == (0, {"aot"})
    assert moved.shipped() == before
    moved.status("--check")

    write_scale(moved, [1, 2, 3])
    origins = moved.cold().build("--aot", project.aot).column("origin")
    assert origins == {"scale_1": "aot", "scale_2": "aot", "scale_3": "compiled"}
    assert (
        "aot"
        not in moved.cold().build("--aot", project.aot, "--lineinfo").column("origin").values()
    )

    moved.write("factor.h", "#define FACTOR 4\n")
    moved.status("--check", code=1)
    result = moved.build("--aot", project.aot)
    assert set(result.column("origin").values()) == {"compiled"}
    assert "a header differs" in result.stderr
    assert snapshot(project.aot) == before


def test_a_prebuilt_library_is_taken_with_the_runtime_that_it_needs(project):
    project.write("m.cu", '__global__ void k() {}\nextern "C" int value() { return 7; }\n')
    project.manifest({"name": "m", "sources": ["m.cu"]})
    project.build()
    second = project.cold()
    assert second.build("--aot", project.out).compiles == 0
    assert second.shipped() == project.shipped()
    assert second.value() == 7
    assert call(resolve(project, "m").report["path"], "value") == "7\n"
    tool("sha256sum", "--check", "checksums.txt", cwd=second.aot)

"""`kjit inspect` and `limits`, against the vendors' own tools."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from harness import Project, device, library, nvcc, tool
from inspect_kernels import (
    BARE_HIP,
    COSTLY,
    PRELUDE,
    TILE,
    by_cuobjdump,
    by_ptxas,
    by_readelf,
    llvm_tool,
    nvidia_tool,
)

SMS = ("sm_80", "sm_90a", "sm_120")
GFXS = ("gfx942", "gfx1100")
SMALL = f"""{PRELUDE}
template <int N> __global__ void tile(float* x) {{
  __shared__ float s[N];
  s[LANE] = SEED;
  __syncthreads();
  x[LANE] = s[(int)*x];
}}
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The costly kernels as device code for five targets, and as a library for three."""
    with Project.create(tmp_path_factory.mktemp("inspect")) as made:
        made = made.for_hip(",".join(SMS + GFXS))
        made.write("k.cu", COSTLY)
        made.manifest(
            device("k", vendors=["cuda", "rocm"], **BARE_HIP),
            library("m", "k.cu", archs=SMS[:2], extra_cuda_cflags=["-Xfatbin=-compress-all"]),
        )
        made.build()
        yield made


def inspect(project, *args, code=0):
    return project.run("inspect", "--out", project.out, *args, code=code)


def kernels(project, *args):
    rows = inspect(project, "--json", *args).report["kernels"]
    return {(row["arch"], row["symbol"]): row for row in rows}


def stage(project, name, which, *args):
    return inspect(project, name, "--stage", which, *args).stdout


def assert_equals_cuobjdump(rows, path, arch=None):
    assert {
        key: (
            row["registers"],
            row["stack_bytes"],
            row["shared_bytes"] + row["reserved_shared_bytes"],
        )
        for key, row in rows.items()
    } == {key: (f["REG"], f["STACK"], f["SHARED"]) for key, f in by_cuobjdump(path, arch).items()}


@pytest.mark.parametrize("arch", SMS)
def test_a_foreign_cubin_agrees_with_ptxas_and_cuobjdump(built, tmp_path, arch):
    (tmp_path / "k.ptx").write_text(stage(built, "k", "ptx", "--arch", arch))
    command = [nvidia_tool("ptxas"), "-v", f"-arch={arch}", "k.ptx", "-o", "k.cubin"]
    report = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, check=True
    ).stderr
    expected = by_ptxas(report)
    assert expected["spills"]["spill_bytes"] > 0
    assert expected["stack"]["stack_bytes"] == 160
    for rows in (kernels(built, tmp_path / "k.cubin"), kernels(built, "k", "--arch", arch)):
        assert {
            s: {k: rows[arch, s][k] for k in figures} for s, figures in expected.items()
        } == expected
        assert_equals_cuobjdump(rows, tmp_path / "k.cubin", arch)
        assert TILE in {row["name"] for row in rows.values()}
    sass = stage(built, "k", "sass", "--arch", arch)
    assert len(re.findall(r"/\*[0-9a-f]{4}\*/", sass)) * 16 == sum(
        r["code_bytes"] for r in rows.values()
    )


@pytest.mark.quick
def test_a_library_lists_its_kernels_for_each_architecture(built, tmp_path):
    rows = kernels(built, "m")
    assert {arch for arch, _ in rows} == set(SMS[:2])
    assert_equals_cuobjdump(rows, built.library_path())
    (indexed,) = (row["kernels"] for row in built.index()["artifacts"] if row["name"] == "m")
    assert len(indexed) == 8
    alone = kernels(built, "k")
    for kernel in indexed:
        assert kernel.items() <= alone[kernel["arch"], kernel["symbol"]].items()

    tool("objcopy", "-O", "binary", "-j", ".nv_fatbin", built.library_path(), tmp_path / "m.fatbin")
    tool("ar", "rc", tmp_path / "m.a", built.library_path())
    assert (
        kernels(built, tmp_path / "m.fatbin").keys()
        == kernels(built, tmp_path / "m.a").keys()
        == rows.keys()
    )
    (line,) = inspect(built, "m", "--arch", "9.0", "--kernel", "*tile*").stdout.splitlines()[1:]
    assert re.fullmatch(
        rf"m +sm_90a +\d+ +0 +0 +20000 +\d+ +68% \(11 x 128\) +shared memory +{re.escape(TILE)}",
        line,
    )


@pytest.mark.parametrize("arch", GFXS)
def test_a_code_object_agrees_with_readelf_and_the_compiler(built, tmp_path, arch):
    hsaco = built.aot / f"rocm/k/k.{arch}.hsaco"
    bundle = tmp_path / "k.co"
    targets = f"--targets=host-x86_64-unknown-linux-gnu,hipv4-amdgcn-amd-amdhsa--{arch}"
    bundler = llvm_tool("clang-offload-bundler")
    tool(
        bundler,
        "--type=o",
        "--compress",
        targets,
        "--input=/dev/null",
        f"--input={hsaco}",
        f"--output={bundle}",
    )
    names = {
        "registers": "vgpr_count",
        "agprs": "agpr_count",
        "sgprs": "sgpr_count",
        "vgpr_spills": "vgpr_spill_count",
        "sgpr_spills": "sgpr_spill_count",
        "stack_bytes": "private_segment_fixed_size",
        "shared_bytes": "group_segment_fixed_size",
    }
    expected = {
        (arch, symbol): {ours: notes.get(theirs, 0) for ours, theirs in names.items()}
        for symbol, notes in by_readelf(hsaco).items()
    }
    assert len(expected) == 4
    assert arch != "gfx942" or expected[arch, "spills"]["vgpr_spills"] > 0
    for rows in (kernels(built, hsaco), kernels(built, bundle)):
        assert {key: {name: row[name] for name in names} for key, row in rows.items()} == expected

    assembly = stage(built, "k", "amdgcn", "--arch", arch)
    remarks = re.findall(
        r"\.amdhsa_kernel (\S+).*?codeLenInByte = (\d+).*?Occupancy: (\d+)", assembly, re.S
    )
    assert len(remarks) == 4
    for symbol, code, waves in remarks:
        row = rows[arch, symbol]
        assert abs(row["code_bytes"] - int(code)) <= 64
        # The compiler counts waves on one SIMD, whether or not they make up whole workgroups.
        fit = row["occupancy"]
        assert 0 <= int(waves) * 4 - fit["warps"] < max(4, fit["warps"] // fit["blocks"]), row
    assert "s_endpgm" in stage(built, bundle, "amdgcn")


CALCULATOR = """
#include <cuda_occupancy.h>
#include <cstdio>
int main() {
  cudaOccDeviceProp gpu; cudaOccFuncAttributes kernel; cudaOccDeviceState state; cudaOccResult fit;
  int threads; size_t dynamic;
  while (scanf("%d %d %zu %d %zu %d %d %zu", &gpu.computeMajor, &gpu.maxThreadsPerMultiprocessor,
               &gpu.sharedMemPerMultiprocessor, &kernel.numRegs, &kernel.sharedSizeBytes,
               &kernel.maxThreadsPerBlock, &threads, &dynamic) == 8) {
    gpu.regsPerBlock = gpu.regsPerMultiprocessor = 65536;
    gpu.maxThreadsPerBlock = kernel.maxThreadsPerBlock;
    gpu.reservedSharedMemPerBlock = 1024;
    gpu.sharedMemPerBlock = 49152;
    gpu.sharedMemPerBlockOptin = gpu.sharedMemPerMultiprocessor - 1024;
    gpu.warpSize = gpu.numSms = 32;
    kernel.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
    kernel.maxDynamicSharedSizeBytes = dynamic;
    if (cudaOccMaxActiveBlocksPerMultiprocessor(&fit, &gpu, &kernel, &state, threads, dynamic))
      return 1;
    printf("%d\\n", fit.activeBlocksPerMultiprocessor);
  }
}
"""


def test_occupancy_agrees_with_the_toolkits_calculator(built, tmp_path):
    home = Path(nvcc()).resolve().parents[1]
    header = next(home.glob("**/include/cuda_occupancy.h"), None) or pytest.skip(
        "no cuda_occupancy.h"
    )
    tool(
        "g++",
        f"-I{header.parent}",
        "-x",
        "c++",
        "-",
        "-o",
        tmp_path / "fit",
        input=CALCULATOR.encode(),
    )
    gpus = {
        "sm_80": (8, 2048, 164 << 10),
        "sm_90a": (9, 2048, 228 << 10),
        "sm_120": (12, 1536, 100 << 10),
    }
    cases, ours = [], []
    for threads, dynamic in ((32, 0), (96, 0), (100, 7000), (224, 0), (128, 90000), (1024, 0)):
        options = ("--arch", ",".join(SMS), "--threads", threads, "--dynamic-shared", dynamic)
        for (arch, _), row in kernels(built, "k", *options).items():
            kernel = (row["registers"], row["shared_bytes"], row["max_threads"] or 1024)
            cases.append(" ".join(map(str, (*gpus[arch], *kernel, threads, dynamic))))
            ours.append(row["occupancy"]["blocks"])
    assert ours == list(map(int, tool(tmp_path / "fit", input="\n".join(cases).encode()).split()))
    assert len(set(ours)) > 8


def test_stages_come_from_the_sources_and_then_from_the_cache(project):
    project = project.for_hip("sm_90a,gfx942")
    project.write("k.cu.inja", '#include "seed.h"\n// block {{ n }}\n' + SMALL)
    project.write("seed.h", "#define SEED 1.5f\n")
    spec = {"vendors": ["cuda", "rocm"], "matrix": {"n": [64]}, "kernels": ["tile<{{ n }}>"]}
    project.manifest(device("k_{{ n }}", "k.cu.inja", **spec, **BARE_HIP))
    project.build()

    assert "// block 64\n" in stage(project, "k", "source")
    texts = inspect(project, "k_64", "--stage", "preprocessed", "--json").report["texts"]
    assert ["= 1.5f;" in text["text"] for text in texts] == [True, True]
    assert "amdgpu_kernel void @_Z4tileILi64EEvPf" in stage(project, "k", "llir")
    assert ".amdhsa_kernel _Z4tileILi64EEvPf" in stage(project, "k", "amdgcn")
    ptx = stage(project, "k", "ptx")
    assert ".entry _Z4tileILi64EEvPf" in ptx
    # Without a scratch directory's worth of room for files, no compiler can run.
    assert stage(project.but(prefix=("prlimit", "--fsize=20000")), "k", "ptx") == ptx

    project.write("seed.h", "#define SEED 2.5f\n")
    edited = inspect(project, "k", "--stage", "ptx")
    assert edited.stdout != ptx
    assert "seed.h changed" in edited.stderr
    assert "preprocessed, llir, amdgcn" in inspect(project, "k", "--stage", "ttir", code=2).stderr


def test_limits_fail_a_build_and_a_hit_and_the_difference_shows_why(project):
    def manifest(floats, **fields):
        spec = {"kernels": [f"tile<{floats}>"], "defines": {"SEED": 1}, **fields}
        project.manifest(device("k", **spec), library("m", "k.cu", **spec))

    project.write("k.cu", SMALL)
    manifest(1000, limits={"shared_bytes": 4000, "spill_bytes": 0})
    project.build()
    new = project.new_out()
    manifest(2000)
    new.build()
    manifest(2000, limits={"shared_bytes": 4000})
    failing = project.new_out()
    for _ in range(2):
        result = failing.build("--keep-going", code=1)
        assert result.report["summary"]["compiled"] == 0
        assert [row["state"] for row in result.rows] == ["failed"] * 2
        for row in result.rows:
            assert re.search(r"tile<2000>.*sm_90a.* 8000 shared_bytes.* 4000", row["reason"])
    assert [row["shared_bytes"] for row in kernels(failing, "k").values()] == [8000]

    def diff(old, new, *args, code=0):
        return inspect(project, "--diff", old.aot, new.aot, *args, code=code)

    changes = diff(project, new, "--json").report["changes"]
    assert [(c["artifact"], c["figure"], c["old"], c["new"], c["regression"]) for c in changes] == [
        (name, "shared_bytes", 4000, 8000, True) for name in "km"
    ]
    assert "2 regressions" in diff(project, new, "--check", code=1).stdout
    assert "0 regressions" in diff(new, project, "--check").stdout
    diff(project, new, "--fail-on", "shared_bytes=100%,registers")
    diff(project, new, "--fail-on", "shared_bytes=3999", code=1)


@pytest.mark.quick
def test_bad_input_is_named(built, tmp_path):
    cubin = (built.aot / "cuda/k/k.sm_80.cubin").read_bytes()
    (tmp_path / "cut.cubin").write_bytes(cubin[: len(cubin) // 2])
    (tmp_path / "index.json").write_text(json.dumps(built.index()))
    (tmp_path / "cuda/m").mkdir(parents=True)
    (tmp_path / "cuda/m/m.so").write_bytes(cubin)
    for args, code, message in (
        (["kk"], 1, "did you mean 'k'"),
        (["k", "--arch", "sm_75"], 1, "not for sm_75"),
        ([tmp_path / "cut.cubin"], 1, "cut.cubin"),
        (["k.cu"], 1, "not a valid ELF file"),
        (["/bin/true"], 1, "no kernel"),
        (["m", "--aot", tmp_path], 1, "checksum"),
        (["m", "--aot", tmp_path, "--stage", "source"], 2, "made from sources"),
        (["k", "--stage", "asm"], 2, "amdgcn"),
        (["--diff", built.aot], 2, "OLD and NEW"),
        (["--diff", built.aot, built.root], 2, "index.json"),
        (["--diff", built.aot, built.aot, "--fail-on", "speed"], 2, "'speed'"),
    ):
        assert message in inspect(built, *args, code=code).stderr
    removed = inspect(
        built, "--diff", built.aot, built.library_path(), "--fail-on", "removed", code=1
    )
    assert removed.stdout.endswith("8 kernels compared: 20 changes, 20 regressions\n")

"""Variants that differ only in `kernels` share a front-end pass, and nothing else."""

import re

import pytest
from binaries import Elf, assert_rows_match_binaries
from faults import Spy
from harness import NO_WORK, RUNTIME, device, nvcc, quick, soak, tool

pytestmark = pytest.mark.usefixtures("known_toolchains")

KERNEL = "template <int N> __global__ void k(float* out)"
SCALE = f"{KERNEL} {{ out[threadIdx.x] *= N + 2; }}\n"
EXCHANGE = "tile[threadIdx.x] = out[0]; __syncthreads(); out[threadIdx.x] = tile[N];"

# Ways in which one kernel of a unit can change the code of another.
TRAPS = {
    "inlined helper": f"""
        __device__ inline float helper(float x, int n) {{ return x * n + sinf(x); }}
        {KERNEL} {{ out[threadIdx.x] = helper(out[0], N); }}""",
    "a pragma for the host compiler": f"""
        #pragma GCC diagnostic error "-Wunused-variable"
        {KERNEL} {{ int unused; out[threadIdx.x] = N; }}""",
    "static shared memory": f"{KERNEL} {{ __shared__ float tile[64 * N]; {EXCHANGE} }}",
    "constant data": f"""
        template <int N> __constant__ float table[4 * N] = {{N, 1, 2}};
        {KERNEL} {{ out[threadIdx.x] = table<N>[threadIdx.x]; }}""",
    "device data": f"""
        template <int N> __device__ float table[4 * N] = {{N, 1, 2}};
        {KERNEL} {{ out[threadIdx.x] = table<N>[threadIdx.x]++; }}""",
    "printf and assert": f"""
        #undef NDEBUG
        #include <assert.h>
        #include <stdio.h>
        {KERNEL} {{
          if constexpr (N == 1) {{ printf("one %f", out[0]); }} else {{ printf("two"); }}
          assert(out[1] > N);
        }}""",
    "two large constant tables": f"""
        template <int N> __constant__ float table[10240] = {{N}};
        {KERNEL} {{ out[threadIdx.x] = table<N>[threadIdx.x]; }}""",
    "shared noinline function": f"""
        static __device__ __noinline__ float helper(float x, int n) {{
          for (int i = 0; i < n; ++i) {{ x = x * x + i; }}
          return x;
        }}
        {KERNEL} {{ out[threadIdx.x] = helper(out[0], N); }}""",
    "shared array that only one reads": f"""
        __shared__ float tile[1024];
        {KERNEL} {{
          tile[threadIdx.x] = out[0];
          __syncthreads();
          out[threadIdx.x] = N == 1 ? tile[threadIdx.x ^ 1] : 2;
        }}""",
    "dynamic shared arrays of two names": f"""
        extern __shared__ __align__(1024) float coarse[];
        extern __shared__ __align__(16) float fine[];
        {KERNEL} {{
          __shared__ float fixed[5];
          fixed[threadIdx.x] = out[1];
          float* tile = N == 1 ? coarse : fine;
          {EXCHANGE}
          out[1] = fixed[N];
        }}""",
    "dynamic shared array of two alignments": f"""
        {KERNEL} {{
          __shared__ float fixed[5];
          fixed[threadIdx.x] = out[1];
          extern __shared__ __align__(N == 1 ? 16 : 1024) float tile[];
          {EXCHANGE}
          out[1] = fixed[N];
        }}""",
}
COMPILED_SINGLY = {
    "shared array that only one reads",
    "shared noinline function",
    "dynamic shared array of two alignments",
}


def matrix(project, source, values=(1, 2), **fields):
    project.write("k.cuh", f"{RUNTIME}{source}\n")
    fields = {"kernels": ["k<{{ n }}>"], "vendors": ["cuda", "rocm"]} | fields
    project.manifest(device("k{{ n }}", "k.cuh", matrix={"n": list(values)}, **fields))


def hashes(result):
    return {row["name"]: row["sha256"] for row in result.ready}


def symbol(n):
    return f"_Z1kILi{n}EEvPf"


def without_module_ids(symbols):
    return {re.sub(r"\d+_INTERNAL_\w+?(?=6helper)", "", name) for name in symbols}


def compiled_by_nvcc_alone(project, n):
    text = f'#include "k.cuh"\ntemplate __global__ void k<{n}>(float*);\n'
    source = project.write(project.base / "alone.cu", text)
    flags = ["-std=c++17", "-O3", "-DNDEBUG", "-gencode=arch=compute_90a,code=sm_90a"]
    tool(nvcc(), "-cubin", *flags, "-I", project.root, source, "-o", source.with_suffix(".cubin"))
    return Elf(source.with_suffix(".cubin"))


@pytest.mark.parametrize(
    "trap", [quick(name) if name == "printf and assert" else name for name in TRAPS]
)
def test_a_kernel_from_a_batch_is_the_kernel_compiled_alone(project, trap):
    matrix(project, TRAPS[trap])
    batched = project.build("-j", 1)
    if trap not in COMPILED_SINGLY:
        assert batched.compiles == 1
    plain = project.new_out().build("--plain")
    assert plain.compiles == 2
    assert hashes(batched) == hashes(plain)
    ours = Elf(project.aot / "cuda/k2/k2.sm_90a.cubin")
    assert ours.kernels() == {symbol(2)}
    theirs = compiled_by_nvcc_alone(project, 2)
    assert ours.cuda_kernel(symbol(2)) == theirs.cuda_kernel(symbol(2))
    assert without_module_ids(ours.symbols()) == without_module_ids(theirs.symbols())


@pytest.mark.parametrize("trap", ["inlined helper", "constant data", "shared noinline function"])
def test_a_hip_kernel_from_a_batch_is_the_kernel_compiled_alone(project, trap):
    project = project.for_hip()
    matrix(project, TRAPS[trap])
    batched = project.build("-j", 1)
    if trap not in COMPILED_SINGLY:
        assert batched.compiles == 1
    assert_rows_match_binaries(project, batched.ready)
    ours = Elf(project.aot / "rocm/k2/k2.gfx942.hsaco")
    assert ours.kernels() == {symbol(2)}
    assert [name for name in ours.symbols() if "ILi1E" in name] == []
    assert hashes(project.new_out().build("--plain", "--only", "k2")).items() <= (
        hashes(batched).items()
    )


@pytest.mark.quick
def test_each_variant_has_its_own_entry_whatever_its_batch(project):
    spy = Spy(project, nvcc())
    matrix(project, SCALE, range(1, 7))
    whole = project.build("--nvcc", spy.path, "-j", 1)
    assert spy.compiles() == whole.compiles == 1
    assert whole.report["summary"]["compiled"] == len(set(hashes(whole).values())) == 6
    assert_rows_match_binaries(project, whole.ready)
    [kernel] = whole.row("k3")["kernels"]
    assert (kernel["name"], kernel["symbol"]) == ("k<3>", symbol(3))

    matrix(project, SCALE, [5, 2])
    assert project.new_out().build("--nvcc", spy.path).work == NO_WORK

    piecemeal = project.cold()
    piecemeal.build("--nvcc", spy.path, "--only", "k5")
    matrix(project, SCALE, range(6, 0, -1))
    rest = piecemeal.build("--nvcc", spy.path, "-j", 4)
    assert rest.report["summary"]["compiled"] == 5
    # The index differs, since it lists a matrix's values in the order of the manifest.
    assert [row["sha256"] for row in rest.rows[::-1]] == [row["sha256"] for row in whole.rows]


def test_an_edit_reaches_every_variant_of_a_batch(project):
    matrix(project, f'#include "step.h"\n{KERNEL} {{ *out = N * STEP; }}')
    project.write("step.h", "#define STEP 3\n")
    before = hashes(project.build())
    project.write("step.h", "#define STEP 5\n")
    after = project.build("-j", 1)
    assert after.compiles == 1
    assert not set(hashes(after).values()) & set(before.values())
    assert project.shipped() == project.clean_build()


def test_variants_with_other_defines_are_in_another_batch(project):
    project.write("k.cuh", f"namespace SPACE {{ {SCALE} }}")
    fields = {"kernels": ["SPACE::k<{{ n }}>"], "defines": {"SPACE": "{{ space }}"}}
    axes = {"space": ["a", "b"], "n": [1, 2]}
    project.manifest(device("{{ space }}{{ n }}", "k.cuh", matrix=axes, **fields))
    result = project.build()
    assert result.compiles == 2
    found = {row["name"]: Elf(project.aot / row["path"]).kernels() for row in result.rows}
    assert found == {f"{s}{n}": {f"_ZN1{s}1kILi{n}EEEvPf"} for s in "ab" for n in (1, 2)}


def test_the_index_lists_the_named_kernels_and_the_cubin_keeps_the_others(project):
    source = (
        f"{SCALE}__device__ int unreached_data[64] = {{1}};\n"
        "__global__ void unnamed() { unreached_data[0]++; }\n"
        'extern "C" __global__ void in_c() {}\n'
        "namespace { template <class A, class B> __global__ void hidden(A*, B*) {} }\n"
    )
    kernels = ["k<{{ n }}>", "k<7>", "in_c", "hidden<int, char[{{ n }}]>"]
    matrix(project, source, kernels=kernels)
    result = project.build()
    symbols = {kernel["name"]: kernel["symbol"] for kernel in result.row("k2")["kernels"]}
    assert "hidden" in symbols.pop("hidden<int, char[2]>")
    assert symbols == {"k<2>": symbol(2), "k<7>": symbol(7), "in_c": "in_c"}
    assert {"unreached_data", "_Z7unnamedv"} <= Elf(
        project.aot / result.row("k2")["path"]
    ).symbols()
    assert hashes(project.new_out().build("--plain")) == hashes(result)


LEFT_BEHIND = {
    "an instance that only another variant really uses": f"""
        template <int N> __device__ int slot = N;
        {KERNEL} {{ *out = slot<N>; if (N > 9) *out = slot<4 - N>; }}""",
    "an instance that the source launches": f"{SCALE}void launch() {{ k<1><<<1, 1>>>(nullptr); }}",
    "a variable whose use is optimised away": f"""
        template <int N> __device__ int slot = N;
        {KERNEL} {{ *out = N == 1 ? slot<0> : N; if (N > 9) *out = slot<N>; }}""",
}


@pytest.mark.parametrize("arch", ["sm_90a", soak("gfx942")])
@pytest.mark.parametrize("case", LEFT_BEHIND)
def test_a_variant_has_the_symbols_of_a_plain_compile_and_no_others(project, arch, case):
    project = project.for_hip() if arch == "gfx942" else project
    matrix(project, LEFT_BEHIND[case], (1, 2, 3))
    plain = project.new_out()
    for ours, theirs in zip(
        project.build("-j", 1).ready, plain.build("--plain").ready, strict=True
    ):
        assert (
            Elf(project.aot / ours["path"]).symbols() == Elf(plain.aot / theirs["path"]).symbols()
        )
        assert [kernel["name"] for kernel in ours["kernels"]] == [f"k<{ours['params']['n']}>"]
    alone = project.cold().build("--only", "k2")
    assert hashes(alone).items() <= hashes(project.build()).items()


def test_a_warning_that_only_a_lone_variant_gets_still_fails_it(project):
    helper = "static __device__ float helper(float x) { return x; }"
    source = f"{helper}\n{KERNEL} {{ if constexpr (N == 1) *out = helper(*out); }}"
    matrix(project, source, extra_hip_cflags=["-Wall", "-Werror"])
    project = project.for_hip()
    states = [
        each.build(*options, "-k", code=1).column("state")
        for each, options in ((project, []), (project.cold(), ["--plain"]))
    ]
    assert states[0] == states[1] == {"k1": "ready", "k2": "failed"}


BAD_VARIANTS = {
    "front end": (f'{KERNEL} {{ static_assert(N != 2, "two is unlucky"); *out = N; }}', "unlucky"),
    "back end": (
        f"{KERNEL} {{ __shared__ float tile[N == 2 ? 100000 : 64]; {EXCHANGE} }}",
        "shared",
    ),
}


@pytest.mark.parametrize(
    ("vendor", "stage"), [quick("cuda", "front end"), ("cuda", "back end"), ("rocm", "front end")]
)
def test_one_bad_variant_fails_alone(project, vendor, stage):
    project = project.for_hip() if vendor == "rocm" else project
    source, cause = BAD_VARIANTS[stage]
    matrix(project, source, [1, 2, 3])
    result = project.build(code=1)
    rows = {row["name"]: row for row in result.rows if row["vendor"] == vendor}
    assert [rows[name]["state"] for name in ("k1", "k2", "k3")] == ["ready", "failed", "ready"]
    assert cause in rows["k2"]["reason"]
    assert len(project.checked_index()) == 2
    matrix(project, source, [1, 3])
    assert project.build().work == NO_WORK
    assert project.shipped() == project.clean_build()


@pytest.mark.parametrize("expression", ["absent<1>", "not_a_kernel"])
def test_an_expression_that_names_no_kernel_fails_its_variant(project, expression):
    project.write("k.cuh", f"{SCALE}__device__ int not_a_kernel;\n")
    cases = [{"id": "good", "kernel": "k<1>"}, {"id": "bad", "kernel": expression}]
    fields = {"matrix": {"case": cases}, "kernels": ["{{ case.kernel }}"]}
    project.manifest(device("{{ case.id }}", "k.cuh", **fields))
    result = project.build(code=1)
    assert result.column("state") == {"good": "ready", "bad": "failed"}
    assert expression.removesuffix("<1>") in result.row("bad")["reason"]


def test_processes_with_overlapping_batches_finish_with_the_same_bytes(project):
    ranks = []
    for number, values in enumerate([(1, 2, 3), (3, 2, 1), (4, 3, 2)]):
        rank = project.new_out().but(root=project.base / f"rank{number}")
        matrix(rank, SCALE, values)
        ranks.append(rank)
    results = [build.finish() for build in [rank.start_build() for rank in ranks]]
    assert sum(result.report["summary"]["compiled"] for result in results) == 4
    matrix(project, SCALE, (1, 2, 3, 4))
    clean = hashes(project.cold().build())
    assert all(hashes(result).items() <= clean.items() for result in results)

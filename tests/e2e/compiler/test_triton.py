"""Triton kernels build without a GPU, to the code that Triton itself makes."""

import json
import re
import shutil

import pytest
from binaries import Elf, assert_rows_match_binaries
from harness import NO_WORK, REPOSITORY, device, overwrite_unnoticeably, tool
from triton_projects import (
    ARGUMENTS,
    HEAD,
    SCALE,
    by_target,
    factors,
    launch,
    scale,
    triton_python,
    with_triton,
    write_scale,
)

REFERENCE = """
import json, pathlib, triton
from triton.backends.compiler import GPUTarget
from scale import scale

types = {"x": "*fp32", "n": "u32", "gain": "fp32"}
constants = {"bias": None, "step": 1, "BLOCK": 256, "EVEN": False}
signature = {name: types.get(name, "constexpr") for name in scale.arg_names}
source = triton.compiler.ASTSource(
    scale.fn.fn, signature, constants, {(0,): [["tt.divisibility", 16]]}
)
for arch, target in ("sm_90a", ("cuda", 90, 32)), ("gfx942", ("hip", "gfx942", 64)):
    kernel = triton.compile(source, GPUTarget(*target), {"num_warps": 2})
    pathlib.Path(arch).write_bytes(kernel.kernel)
    pathlib.Path(arch + ".json").write_text(json.dumps(kernel.metadata.shared))
    for stage in kernel.asm.keys() & {"ttir", "ttgir", "llir", "ptx", "amdgcn"}:
        pathlib.Path(f"{arch}.{stage}").write_text(kernel.asm[stage])
"""


@pytest.fixture
def project(project):
    return with_triton(project)


def machine_code(path):
    sections = Elf(path).sections
    return sections.get(".text.scale", sections.get(".text")).data


@pytest.mark.soak
def test_the_shipped_specs_build_for_four_targets_in_one_command(project):
    archs = ["sm_80", "sm_90a", "sm_100a", "gfx942"]
    specs = tuple(sorted((REPOSITORY / "specs/triton").glob("*.json")))
    project = project.but(specs=specs, arch=",".join(archs))
    names = ["triton_matmul_fp16", "triton_softmax_fp16", "triton_attention_causal"]
    names += ["flashinfer_triton_rms_norm", "flashinfer_triton_silu_and_mul"]
    only = [word for name in names for word in ("--only", name)]
    result = project.build(*only, timeout=900)
    assert set(by_target(result)) == {(name, arch) for name in names for arch in archs}
    for row in result.ready:
        assert Elf(project.aot / row["path"]).kernels() == {row["kernels"][0]["symbol"]}
        assert row["kernels"][0]["registers"] > 0
        assert row["kernels"][0]["shared_bytes"] >= launch(row)["shared_bytes"]
    assert_rows_match_binaries(project, [row for row in result.ready if row["vendor"] == "cuda"])
    assert project.new_out().build(*only).work == NO_WORK


def test_python_and_each_stage_that_triton_dumps_give_tritons_own_code(project):
    write_scale(project)
    variables = {"TRITON_CACHE_DIR": str(project.tmp), "TRITON_DISABLE_LINE_INFO": "1"}
    tool(triton_python(), "-B", "-c", REFERENCE, cwd=project.root, env=variables)
    specs = [scale(num_warps=2)]
    for arch, last in ("sm_90a", "ptx"), ("gfx942", "amdgcn"):
        shared = {"shared": json.loads((project.root / f"{arch}.json").read_text())}
        stages = {"ttir": {"num_warps": 2}, "ttgir": {}, "llir": shared, last: shared}
        for stage, fields in stages.items():
            specs.append(device(f"{stage}_{arch}", f"{arch}.{stage}", triton=fields, archs=[arch]))
    project.manifest(*specs)
    project = project.but(arch="sm_90a,gfx942")
    result = project.build()
    assert len(result.ready) == 10
    for row in result.ready:
        (arch,) = row["archs"]
        assert machine_code(project.aot / row["path"]) == machine_code(project.root / arch), row
        record = launch(row)
        assert row["kernels"][0]["symbol"] == "scale"
        assert record["shared_bytes"] == json.loads((project.root / f"{arch}.json").read_text()) > 0
        assert (record["num_warps"], record["warp_size"]) == (2, 64 if arch == "gfx942" else 32)
        assert [buffer["bytes"] for buffer in record["scratch"]] == [0, 0]
        assert len(record["arguments"]) == (5 if row["name"] == "scale" else 3), row
    record = launch(by_target(result)["scale", "sm_90a"])
    assert record["arguments"] == ARGUMENTS
    assert record["constants"] == {"BLOCK": 256, "EVEN": False}
    from_ir = launch(by_target(result)["ttgir_sm_90a", "sm_90a"])["arguments"]
    assert from_ir == [ARGUMENTS[0], {"name": "n", "type": "i32"}, ARGUMENTS[4]]

    project.manifest(
        device("other_target", "sm_90a.ttgir", triton={}),
        device("no_shared", "sm_90a.ptx", triton={}),
        device("other_name", "sm_90a.ttir", triton={"function": "add"}),
        device("broken", "broken.ttir"),
    )
    project.write("broken.ttir", "module {\n  tt.nonsense\n}\n")
    failed = project.but(arch="sm_100a").build("--keep-going", code=1)
    assert "it is for cuda:90, not sm_100a" in failed.row("other_target")["reason"]
    assert 'give the bytes as "shared"' in failed.row("no_shared")["reason"]
    assert "its kernel is 'scale', not 'add'" in failed.row("other_name")["reason"]
    assert f"{project.root}/broken.ttir:2" in failed.row("broken")["reason"]


def test_a_stage_that_kjit_prints_builds_on_with_the_same_launch_and_takes_edits(project):
    write_scale(project)
    project.manifest(scale(num_warps=2, options={"launch_pdl": True}))
    original = project.build().row("scale")
    code = machine_code(project.aot / original["path"])
    stages = ("ttir", "ttgir", "llir", "ptx")
    for stage in stages:
        text = project.run("inspect", "scale", "--out", project.out, "--stage", stage).stdout
        project.write(f"dump.{stage}", text)
    refusal = project.run(
        "inspect", "scale", "--out", project.out, "--stage", "amdgcn", code=(1, 2)
    )
    assert "ttir, ttgir, llir, ptx" in refusal.stderr
    edited = (project.root / "dump.ttgir").read_text().replace("2.000000e+00", "3.000000e+00")
    project.write("edited.ttgir", edited)
    project.write("factors.py", factors(3.0))
    dumps = [device(stage, f"dump.{stage}", triton={}) for stage in stages]
    project.manifest(*dumps, scale("edited", "edited.ttgir", num_warps=2), scale(num_warps=2))
    result = project.build()
    for stage in stages:
        assert launch(result.row(stage)) == launch(original), stage
        assert machine_code(project.aot / result.row(stage)["path"]) == code, stage
    tripled = machine_code(project.aot / result.row("edited")["path"])
    assert code != tripled == machine_code(project.aot / result.row("scale")["path"])


@pytest.mark.quick
def test_the_key_follows_imports_and_variables_and_a_hit_starts_no_python(project):
    runs = project.base / "runs"
    project.write("scale.py", SCALE + f"\nprint(file=open({str(runs)!r}, 'a'))\n")
    helper = project.write("lib/factors.py", factors(2.0))
    project.manifest(scale(python_path=["lib"]))
    tool(triton_python(), "-m", "compileall", "-q", helper)
    first = project.build().row("scale")["sha256"]

    project.write("lib/unused.py", "1 / 0")
    noise = {"TRITON_INTERPRET": "1", "TRITON_OVERRIDE_ARCH": "sm80", "TRITON_CACHE_DIR": "/proc"}
    assert project.but(env=noise).new_out().build().work == NO_WORK
    assert runs.read_text() == "\n"

    # Python would take the bytecode for current.
    overwrite_unnoticeably(helper, factors(3.0).encode())
    edited = project.but(env=noise).build().row("scale")
    assert edited["sha256"] != first
    assert f"{helper} changed" in edited["reason"]

    shadow = project.write("factors.py", factors(2.0))
    shadowed = project.build().row("scale")
    assert shadowed["sha256"] == first
    assert f"{shadow} appeared" in shadowed["reason"]

    unfused = project.but(env={"TRITON_DEFAULT_FP_FUSION": "0"}).build().row("scale")
    assert unfused["origin"] == "compiled"
    assert "TRITON_DEFAULT_FP_FUSION=0" in unfused["reason"]
    assert not (project.base / "home/.triton").exists()


def test_bytes_depend_on_neither_the_place_nor_the_batch(project):
    write_scale(project)
    matrix = {"matrix": {"block": [128, 256]}}
    project.manifest(scale(spec=matrix, constants={"BLOCK": "{{ block }}"}))
    project = project.but(arch="sm_80,gfx942")
    assert project.build("--lineinfo", "-j", 1).compiles == 2
    assert all(b"scale.py" in path.read_bytes() for path in project.aot.glob("*/*/*"))
    moved = project.but(root=project.base / "else where").new_out()
    shutil.copytree(project.root, moved.root, copy_function=shutil.copy)
    assert moved.build("--lineinfo").work == NO_WORK
    assert moved.build("--lineinfo", "--plain").compiles == 4
    assert moved.checked_index() == project.checked_index()


def test_code_outside_the_import_path_data_files_and_variables_are_never_stale(project):
    reach = "import os, sys\nsys.path.append(os.path.dirname(__file__) + '/../common')\n"
    value = "float(open(__file__[:-2] + 'txt').read()) * float(os.environ.get('GAIN', 1))"
    project.write("kernels/scale.py", reach + SCALE)
    project.write("common/factors.py", "import os\n" + factors(value))
    project.write("common/factors.txt", "2")
    project.manifest(scale(source="kernels/scale.py"))
    first = project.but(env={"GAIN": "3"}).build()
    assert "factors.py:3: warning: GAIN is hidden" in first.stderr

    other = project.but(root=project.base / "other").new_out()
    shutil.copytree(project.root, other.root)
    other.write("common/factors.txt", "6")
    sixfold = other.build().row("scale")["sha256"]
    assert sixfold != first.row("scale")["sha256"]
    project.manifest(scale(source="kernels/scale.py", env={"GAIN": "${GAIN}"}))
    assert project.but(env={"GAIN": "3"}).build().row("scale")["sha256"] == sixfold


FAULTY = f"""{HEAD}import os, signal, time

def act(specialisation):
    how = specialisation.constants["HOW"]
    if how == "crash":
        os.kill(os.getpid(), signal.SIGSEGV)
    if how == "hang":
        time.sleep(600)
    return "kernel"

@triton.jit
def helper(x, HOW: tl.constexpr):
    if HOW == "odd":
        tl.store(x + tl.arange(0, 3), 0)

@triton.jit(repr=act)
def kernel(x, HOW: tl.constexpr):
    tl.static_assert(HOW != "asserts", "not this one")
    helper(x, HOW)
    if HOW == "ptxas":
        tl.inline_asm_elementwise("nonsense $0;", "=r", [], tl.int32, False, 1)
    tl.store(x, 1)
"""


@pytest.mark.quick
def test_a_bad_variant_fails_alone_with_the_users_file_and_line(project):
    source = project.write("faulty.py", FAULTY)
    project.write("syntax.py", f"{HEAD}def (:\n")
    project.write("needy.py", f"{HEAD}import no_such_package\n")
    good = {"function": "kernel", "signature": {"x": "*i32"}, "constants": {"HOW": "{{ how }}"}}
    mistakes = {
        "function": ({"function": "kernal"}, "did you mean 'kernel'?"),
        "missing": ({"constants": {}}, "lack HOW of kernel"),
        "extra": ({"signature": {"x": "*i32", "y": "i32"}}, "has no parameter 'y'"),
        "type": ({"signature": {"x": "*int32"}}, "unknown type '*int32'; did you mean 'i32'?"),
        "hint": ({"signature": {"x": "*i32:12"}}, "the hint ':12'"),
        "option": ({"options": {"waves_per_eu": 2}}, "no option 'waves_per_eu' for sm_90a"),
    }
    matrix = {"how": ["crash", "odd", "well", "asserts", "ptxas"]}
    project.manifest(
        device("{{ how }}", "faulty.py", matrix=matrix, triton=good),
        *(
            device(name, "faulty.py", params={"how": "well"}, triton=good | fields)
            for name, (fields, _) in mistakes.items()
        ),
        device("syntax", "syntax.py"),
        device("needy", "needy.py"),
    )
    result = project.build("--keep-going", "-j", 1, code=1)
    assert [row["name"] for row in result.ready] == ["well"]
    expected = {name: message for name, (_, message) in mistakes.items()} | {
        "crash": "Triton died of signal 11",
        "odd": f"{source}:16: error: ValueError: arange's range must be a power of 2",
        "asserts": f"{source}:20: error: not this one",
        "ptxas": "'nonsense'",
        "syntax": f"{project.root}/syntax.py:3: error: SyntaxError",
        "needy": f"{project.root}/needy.py:3: error: ModuleNotFoundError",
    }
    for name, message in expected.items():
        assert message in result.row(name)["reason"], name
    assert f"{source}:21" in result.stderr

    project.manifest(device("{{ how }}", "faulty.py", matrix={"how": ["hang", "ok"]}, triton=good))
    result = project.build("--keep-going", "-j", 1, "--time-limit", "8s", code=1)
    assert "time limit" in result.row("hang")["reason"]
    assert result.row("ok")["state"] == "ready"


FEATURES = f"""{HEAD}from triton.language.extra import libdevice

AT_IMPORT = tl.constexpr(triton.runtime.driver.active.get_current_target().arch)

@triton.jit
def twice(x):
    return 2 * x

@triton.jit
def general(pair, TARGET: tl.constexpr, KIND: tl.constexpr, ACT: tl.constexpr):
    tl.static_assert(AT_IMPORT == TARGET)
    tl.static_assert(tl.target_info.cuda_capability_geq(9) == (TARGET == 90))
    tl.store(pair[0], ACT(libdevice.cbrt(pair[1])).to(KIND))

@triton.jit
def described(given, x, n):
    made = tl.make_tensor_descriptor(x, [n, 64], [64, 1], [8, 64])
    made.store([0, 0], given.load([0, 0]))
"""


def test_tuples_descriptors_clusters_and_questions_about_the_target(project):
    project.write("features.py.inja", FEATURES)
    general = {
        "function": "general",
        "signature": {"pair": ["*fp16:16", "fp32"]},
        "constants": {
            "TARGET": '{{ select(arch == "sm_80", 80, 90) }}',
            "KIND": "tl.float16",
            "ACT": {"global": "twice"},
        },
    }
    signature = {"given": "tensordesc<fp16[8,64]>", "x": "*fp16:16", "n": "i32"}
    cluster = {"num_ctas": 2, "options": {"launch_cooperative_grid": True}}
    hopper = [{"if": {"arch": "sm_90a"}, "then": {"triton": cluster}}]
    project.manifest(
        device("general", "features.py.inja", triton=general, when=hopper),
        device("tma", "features.py.inja", triton={"function": "described", "signature": signature}),
    )
    result = project.but(arch="8.0+PTX,9.0").build("-j", 1, "--only", "tma")
    assert "so it is built for sm_90a" in result.stderr
    rows = by_target(result) | by_target(project.but(arch="8.0,9.0").build("-j", 1))
    assert ".target sm_80" in (project.aot / rows["tma", "compute_80"]["path"]).read_text()
    record = launch(rows["general", "sm_90a"])
    assert [argument["name"] for argument in record["arguments"]] == ["pair.0", "pair.1"]
    assert (record["cluster"], record["cooperative"]) == ([2, 1, 1], True)
    record = launch(rows["tma", "sm_90a"])
    types = [argument["type"] for argument in record["arguments"]]
    assert types == ["nvTmaDesc", "i32", "i32", "i64", "i64", "*fp16", "i32"]
    assert record["arguments"][0]["tensor_map"]["block_size"] == [8, 64]
    assert record["scratch"][0] == {"name": "global", "bytes": 128, "align": 128}
    assert launch(rows["tma", "sm_80"])["arguments"][0] == {"name": "given", "type": "*fp16"}


def test_an_extern_library_is_linked_and_keyed(project):
    call = '{(tl.int32,): ("mine_value", tl.int32)}, is_pure=True, _semantic=_semantic'
    project.write(
        "k.py",
        f"{HEAD}@tl.core.extern\ndef value(x, _semantic=None):\n"
        f'    return tl.core.extern_elementwise("", "", [x], {call})\n'
        "@triton.jit\ndef k(x):\n    tl.store(x, value(tl.load(x)))\n",
    )
    fields = {"signature": {"x": "*i32"}, "extern_libs": {"mine": "mine.ll"}}
    project.manifest(device("k", "k.py", triton=fields))
    project = project.but(arch="compute_80")
    for value in 12345, 54321:
        project.write("mine.ll", f"define i32 @mine_value(i32 %x) {{\n  ret i32 {value}\n}}\n")
        assert str(value) in (project.aot / project.build().row("k")["path"]).read_text()


def test_a_missing_or_unsupported_triton_is_named_and_another_ptxas_is_noticed(project):
    write_scale(project)
    project.write("old/triton/__init__.py", '__version__ = "3.2.0"\n')
    old = project.but(env={"PYTHONPATH": "old"}).build(code=3)
    assert re.search(r"has Triton 3\.2\.0, and kjit supports 3\.6 to 3\.\d", old.stderr)
    bare = project.script("bare", f'exec {triton_python()} -S "$@"')
    assert f"{bare} has no Triton" in project.build("--python", bare, code=3).stderr
    assert "needs Python" in project.build("--python", "/no/python", code=3).stderr
    assert "cannot build for sm_60" in project.but(arch="sm_60").build(code=2).stderr

    ask = "from triton import knobs; print(knobs.nvidia.ptxas.path)"
    real = tool(triton_python(), "-c", ask).strip()
    wrapper = project.script("ptxas", f'exec {real} "$@"')
    project = project.but(arch="sm_80", env={"TRITON_PTXAS_PATH": wrapper})
    before = project.build().row("scale")
    project.script("ptxas", f'exec {real} "$@" -O0')
    after = project.build().row("scale")
    assert after["reason"] == "the toolchain changed"
    assert after["sha256"] != before["sha256"]


def test_mistakes_in_the_manifest_are_refused_before_anything_compiles(project):
    write_scale(project)
    project.write("k.cu", "")
    for spec, message in [
        (scale(num_warp=4), "did you mean 'num_warps'?"),
        (scale(num_warps=3), "3 is not a power of two"),
        (scale(module="a.b"), 'one source or a "module", not 2'),
        (scale(python_path=["nowhere"]), "'nowhere' is no directory"),
        (scale(shared=16), "Triton works this out"),
        (scale(env={"TRITON_PTXAS_PATH": "x"}), "chooses the toolchain"),
        (scale(source="k.cu"), "Triton cannot compile 'k.cu'"),
        (scale(spec={"defines": {"A": 1}}), "Triton takes no 'defines'"),
    ]:
        project.manifest(spec)
        assert re.search(rf"spec\.json:\d+: .*{re.escape(message)}", project.build(code=2).stderr)


def test_a_python_without_triton_gives_way_to_a_later_one_on_path(project):
    write_scale(project)
    bare = project.script(project.base / "bare/python3", f'exec {triton_python()} -S "$@"')
    bare.with_name("python").symlink_to(bare)
    project.but(env={"PATH": f"{bare.parent}:{project.env['PATH']}"}).build()

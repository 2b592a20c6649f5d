"""Times cold builds of FlashInfer's modules for sm_90a, by its own builder and by kjit."""

import argparse
import contextlib
import os
import shlex
import sys
import tempfile
from pathlib import Path

from kjit_flashinfer import Error
from kjit_flashinfer.manifest import write_manifest
from kjit_flashinfer.module import Module, select
from kjit_flashinfer.upstream import describe, load_default_set

from . import ROOT, builders, report, sample

HOPPER_PREFILL = (
    "batch_prefill_with_kv_cache_dtype_q_f16_dtype_kv_f16_dtype_o_f16_dtype_idx_i32_"
    "head_dim_qk_128_head_dim_vo_128_posenc_0_use_swa_False_use_logits_cap_False_f16qk_False_sm90"
)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.flashinfer", description=__doc__)
    add = parser.add_argument
    add("workload", nargs="+", help="'prefill', 'sample', or globs of module names")
    add("-j", "--jobs", type=int, default=len(os.sched_getaffinity(0)), help="for both builders")
    add("--seed", type=int, default=sample.DEFAULT_SEED, help="draws the sample")
    add(
        "--budget",
        type=float,
        default=sample.DEFAULT_BUDGET,
        help="the sample's size, in estimated CPU seconds of FlashInfer's builder",
    )
    add(
        "--without",
        action="append",
        default=[],
        choices=[family.name for family in sample.FAMILIES],
        help="leave a family out of the set that is sampled",
    )
    add("--list", action="store_true", help="print what would be built, and stop")
    add(
        "--run",
        nargs="+",
        default=["flashinfer", "kjit"],
        choices=["flashinfer", "kjit", "audit"],
        help="the builds to make, in order (default: flashinfer kjit)",
    )
    add("--audit", action="store_true", help="end with `kjit build --audit`")
    add("--baseline", type=Path, help="take FlashInfer's timing from an earlier --json file")
    add("--json", type=Path, help="write the record here, after each build")
    add("--work", type=Path, help="build in this new directory, and keep it")
    add("--kjit", default=os.environ.get("KJIT", str(ROOT / "build/bin/kjit")))
    add("--kjit-args", type=shlex.split, default=[], help="as in --kjit-args='--trace t.json'")
    options = parser.parse_args()
    if options.jobs < 1 or options.budget <= 0:
        parser.error("--jobs and --budget must be positive")
    return options


def choose(modules: list[Module], options: argparse.Namespace) -> list[Module]:
    if options.workload == ["prefill"]:
        return select(modules, [HOPPER_PREFILL])
    if options.workload != ["sample"]:
        return select(modules, options.workload)
    modules = [m for m in modules if sample.family_of(m).name not in options.without]
    drawn = sample.draw(modules, options.seed, options.budget) if modules else []
    if not drawn:
        raise Error("the sample is empty; raise --budget")
    print(sample.shares(modules, drawn), end="\n\n", flush=True)
    return drawn


def run(options: argparse.Namespace, work: Path) -> None:
    os.environ["FLASHINFER_WORKSPACE_BASE"] = str(work)
    # An environment's ninja lies beside its interpreter, which need not be activated.
    os.environ["PATH"] += os.pathsep + str(Path(sys.executable).parent)
    specs = load_default_set(["9.0a"], work / "flashinfer", allow_downloads=False).specs
    modules = choose([describe(spec) for spec in specs], options)
    if options.list:
        print("\n".join(f"{len(module.sources):3} {module.name}" for module in modules))
        return

    nvcc = builders.flashinfer_nvcc()
    setup = report.Setup(
        units={module.name: [source.name for source in module.sources] for module in modules},
        jobs=options.jobs,
        machine=report.describe_machine(),
        tools=report.describe_tools(nvcc),
    )
    manifest = write_manifest(modules, work / "flashinfer", work / "export")
    kjit = [options.kjit, "build", str(manifest), "--arch", "sm_90a", "--nvcc", str(nvcc)]
    kjit += ["-j", str(options.jobs), "--out", str(work / "kjit-out")]
    kjit += ["--cache-dir", str(work / "kjit-cache"), *options.kjit_args]
    for variable in ("KJIT_REMOTE", "KJIT_AOT_PATH"):
        os.environ.pop(variable, None)
    builds = {
        "flashinfer": lambda: builders.build_with_flashinfer(specs, modules, options.jobs),
        "kjit": lambda: builders.build_with_kjit(kjit),
        "audit": lambda: builders.build_with_kjit([*kjit, "--audit"]),
    }

    timings = {}
    if options.baseline:
        timings["flashinfer"] = report.load_baseline(options.baseline, setup)
    wanted = [*options.run, *["audit"] * options.audit]
    names = [name for name in dict.fromkeys(wanted) if name not in timings]
    if {"kjit", "audit"} <= set(names) and names.index("audit") < names.index("kjit"):
        raise Error("an audit fills kjit's cache, so it must come after the timed build")
    if set(names) - {"flashinfer"} and not os.access(options.kjit, os.X_OK):
        raise Error(f"no kjit at {options.kjit}; build it, or pass --kjit", 3)
    for name in names:
        print(f"building: {name}", file=sys.stderr)
        timings[name] = builds[name]()
        print(f"{name}: {timings[name].cpu:.1f} CPU s, {timings[name].wall:.1f} s", file=sys.stderr)
        if options.json:
            report.save(options.json, setup, timings)
    print(report.table(setup, timings))


def main() -> int:
    options = parse_arguments()
    try:
        with contextlib.ExitStack() as stack:
            if options.work:
                options.work.mkdir(parents=True)
            work = options.work or stack.enter_context(tempfile.TemporaryDirectory(prefix="kjit-"))
            run(options, Path(work).resolve())
    except (Error, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return error.status if isinstance(error, Error) else 1
    return 0


if __name__ == "__main__":
    sys.exit(main())

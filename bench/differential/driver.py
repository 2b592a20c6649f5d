"""Takes both sides through a project's edits, and compares them after each."""

import json
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from bench import machine
from bench.differential import contents
from bench.differential.edits import Edits, Step
from bench.differential.oracle import Failure, Oracle, Results
from bench.differential.tools import Tools, execute
from bench.differential.tree import Tree
from bench.measure import BenchError, Command
from bench.workspace import CUDA_ARCH, ROCM_ARCH


class Subject(Protocol):
    """A way to build through kjit. It keeps its cache from step to step."""

    def build(self, tree: Tree, step: Step) -> Results: ...


class ManifestBuild:
    """`kjit build`."""

    def __init__(self, kjit: Path, directory: Path, tools: Tools) -> None:
        self._tools = tools
        self._out = directory / "out"
        self._command: Command = [
            *(kjit, "build", "--json", "--keep-going", "--out", self._out),
            *("--cache-dir", directory / "cache"),
            *(
                ("--arch", ROCM_ARCH, "--hipcc", machine.hip_clang())
                if tools.compiler == "hip"
                else ("--arch", CUDA_ARCH, "--nvcc", tools.nvcc)
            ),
        ]

    def build(self, tree: Tree, step: Step) -> Results:
        if step.event == "remove the output":
            shutil.rmtree(self._out, ignore_errors=True)
        command = [*self._command, "-j", str(step.jobs), *(["--plain"] if step.plain else [])]
        environment = tree.environment(step.project)
        spec = step.project.manifest["specs"][0]
        if step.one_first:
            name = spec["name"].replace("{{ n }}", str(spec["matrix"]["n"][-1]))
            execute([*command, "--only", name], tree.root, environment)
        done = execute(command, tree.root, environment)
        if done.returncode not in (0, 1) or not done.stdout:
            raise BenchError(f"kjit exited with {done.returncode}\n{done.stderr}")
        rows = json.loads(done.stdout)["artifacts"]
        if (done.returncode == 0) != all(row["state"] == "ready" for row in rows):
            raise BenchError(f"kjit exited with {done.returncode} and reported {rows}")
        results: Results = {}
        for row in rows:
            if row["state"] != "ready":
                results[row["name"]] = Failure(f"{row['state']}: {row.get('reason')}")
            elif spec["output"] == "device":
                binary = (self._out / "aot" / row["path"]).read_bytes()
                results[row["name"]] = contents.device_code(binary)
            else:
                results[row["name"]] = contents.library(
                    self._out / "aot" / row["path"], self._tools
                )
        return results


@dataclass(frozen=True)
class Case:
    """One project and its edits. The first step is the build from an empty cache."""

    compiler: str
    seed: int
    steps: int
    # Only these features, in place of the seed's choice.
    features: tuple[str, ...] = ()

    def replay(self, steps: int) -> str:
        words = [self.compiler, str(self.seed), str(steps), *self.features]
        return f"tools/shell python -m bench.differential {' '.join(words)}"


@dataclass
class Outcome:
    case: Case
    steps: int = 0
    # Steps after which the bare compiler gave something else than before.
    changed: int = 0
    # Steps in which some variant failed on both sides.
    failed: int = 0
    # The first, after which the case stops.
    difference: str = ""


def _differences(bare: Results, ours: Results) -> Iterator[tuple[str, str]]:
    """Each variant that differs, and how."""
    for name in sorted(bare.keys() | ours.keys()):
        expected, seen = bare.get(name), ours.get(name)
        if expected is None or seen is None:
            yield name, "only one side has this variant"
        elif isinstance(expected, Failure):
            if not isinstance(seen, Failure):
                yield name, f"kjit builds it, and the bare compiler fails:\n{expected.message}"
        elif isinstance(seen, Failure):
            yield name, f"the bare compiler builds it, and kjit says {seen.message}"
        elif expected != seen:
            lines = [
                f"  {key}: bare {expected.get(key)}, kjit {seen.get(key)}"
                for key in expected | seen
                if expected.get(key) != seen.get(key)
            ]
            yield name, "\n".join(["the results differ", *lines])


def run_case(
    case: Case,
    kjit: Path,
    directory: Path,
    make_subject: Callable[[Path, Path, Tools], Subject] = ManifestBuild,
    log: Callable[[str], None] = lambda _: None,
) -> Outcome:
    """Works in `directory`, and leaves both sides there as they were at the last step."""
    tools = Tools(case.compiler, directory / "tools")
    tree = Tree(directory / "project", tools)
    oracle = Oracle(directory / "bare", tools)
    subject = make_subject(kjit, directory, tools)
    edits = Edits(case.compiler, case.seed, case.features)
    outcome = Outcome(case)
    built, before = False, None
    while outcome.steps < case.steps:
        step = edits.next(built)
        outcome.steps += 1
        log(f"{outcome.steps}. {step}")
        tree.update(step.project, step.write)
        if step.event == "move the checkout":
            tree.move()
        elif step.event == "shift all times":
            tree.shift_times(10**6 if outcome.steps % 2 else -(10**6))
        try:
            bare = oracle.build(step.project)
            found = [
                "\n".join([f"{name}: {how}", "bare commands:", *oracle.commands.get(name, [])])
                for name, how in _differences(bare, subject.build(tree, step))
            ]
        except BenchError as error:
            found = [str(error)]
        if found:
            outcome.difference = (
                f"{case.compiler}, seed {case.seed}, step {outcome.steps}: {step}\n{found[0]}\n"
                f"replay: {case.replay(outcome.steps)}"
            )
            break
        now = {name: None if isinstance(each, Failure) else each for name, each in bare.items()}
        built = None not in now.values()
        if not built:
            failure = next(each for each in bare.values() if isinstance(each, Failure))
            lines = failure.message.splitlines()
            log(f"   fails on both sides: {next((x for x in lines if 'error' in x), lines[-1:])}")
        outcome.changed += before is not None and now != before
        outcome.failed += not built
        before = now
    return outcome

"""A simulation: how well kjit divides a build of 5,000 units among 64 workers.

kjit is real and the workers are not. Modules are made up after those in cluster_times.csv, kjit
divides them by a timings file in which each time is off by up to 30%, and the workers then take
the true times. The best possible finish is the larger of the longest unit and an even share of all
work, with shared units counted once and nothing for starting a task: no schedule can beat it.
"""

import csv
import heapq
import json
import random
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.measure import BenchError, run
from bench.result import Result, at_most, duration
from bench.workspace import Workspace

UNITS = 5000
WORKERS = 64
ERROR = 0.3
TARGET = 1.15
SEEDS = range(5)
# What each task is charged for being scheduled and for planning.
START_SECONDS = 5.0
# Modules of one family do not take equally long.
VARIETY = 0.25

# One of the `tasks` in the estimate of `kjit build --dry-run --json`.
Task = dict[str, Any]


@dataclass(frozen=True)
class Unit:
    source: str
    seconds: float
    # It preprocesses alike in all modules of its family, so a cache compiles it once.
    is_shared: bool


Modules = dict[str, list[Unit]]


def scaled_modules(chance: random.Random) -> Modules:
    """Takes every family's modules in their real proportion until there are enough units."""
    with Path(__file__).with_name("cluster_times.csv").open() as table:
        rows = list(csv.DictReader(line for line in table if not line.startswith("#")))
    families = {row["family"]: int(row["modules"]) for row in rows}
    scale = UNITS / sum(int(row["modules"]) * int(row["units"]) for row in rows)
    modules: Modules = {}
    for family, count in families.items():
        for number in range(round(count * scale)):
            units = modules[f"{family}_{number}"] = []
            for row in (row for row in rows if row["family"] == family):
                is_shared = row["shared"] == "yes"
                for copy in range(int(row["units"])):
                    factor = 1 if is_shared else chance.uniform(1 - VARIETY, 1 + VARIETY)
                    source = f"{family}_{row['unit']}_{copy}.cu"
                    units.append(Unit(source, float(row["seconds"]) * factor, is_shared))
    return modules


def artifact(name: str) -> str:
    return f"cuda/{name}/{name}.so"


def write_project(directory: Path, modules: Modules, chance: random.Random) -> None:
    """As in FlashInfer, a family's modules compile the same files under different macros."""
    specs = []
    jobs = []
    seen: set[str] = set()
    for name, units in modules.items():
        specs.append(
            {"name": name, "sources": [unit.source for unit in units], "defines": {"MODULE": name}}
        )
        # A module's units err together, so that their errors do not cancel out.
        error = chance.uniform(1 - ERROR, 1 + ERROR)
        for unit in units:
            seconds = 0 if unit.is_shared and unit.source in seen else unit.seconds * error
            seen.add(unit.source)
            jobs.append(
                {
                    "artifact": artifact(name),
                    "job": unit.source,
                    "seconds": seconds,
                    "peak_bytes": 0,
                }
            )
    for source in seen:
        (directory / source).write_text(f"// {source}\n")
    (directory / "spec.json").write_text(json.dumps(specs))
    (directory / "timings.json").write_text(json.dumps({"version": 1, "jobs": jobs}))


def units_of(task: Task, modules: Modules) -> Iterator[tuple[str, Unit]]:
    for portion in task["artifacts"]:
        name = Path(portion["path"]).stem
        for unit in modules[name]:
            if unit.source in portion.get("only", [unit.source]) and unit.source not in portion.get(
                "except", []
            ):
                yield name, unit


def work_of(units: list[Unit]) -> float:
    shared = {unit.source: unit.seconds for unit in units if unit.is_shared}
    return sum(shared.values()) + sum(unit.seconds for unit in units if not unit.is_shared)


def finish(tasks: list[Task], modules: Modules) -> float:
    """Each task starts, in order, on the first free worker, and repeats the shared units."""
    placed = sorted((name, unit.source) for task in tasks for name, unit in units_of(task, modules))
    if placed != sorted((name, unit.source) for name, units in modules.items() for unit in units):
        raise BenchError("kjit did not give each unit to exactly one task")
    free = [0.0] * WORKERS
    for task in tasks:
        work = work_of([unit for _, unit in units_of(task, modules)])
        heapq.heapreplace(free, free[0] + START_SECONDS + work)
    return max(free)


def cluster(workspace: Workspace) -> Iterator[Result]:
    """Simulated: 64 workers on 5,000 units with estimates off by up to 30%, against the best."""
    ways = {"Slurm tasks": "--slurm", "shards with --spread": "--spread"}
    outcomes: dict[str, list[tuple[float, str]]] = {way: [] for way in ways}
    for seed in SEEDS:
        chance = random.Random(seed)
        modules = scaled_modules(chance)
        directory = workspace.new_directory()
        write_project(directory, modules, chance)
        units = [unit for module in modules.values() for unit in module]
        best = max(work_of(units) / WORKERS, *(unit.seconds for unit in units))
        plan = [*workspace.build(directory / "spec.json"), "--dry-run", "--json", "-j1"]
        plan += ["--workers", str(WORKERS), "--timings", directory / "timings.json"]
        for way, option in ways.items():
            tasks = json.loads(run([*plan, option]))["estimate"]["tasks"]
            taken = finish(tasks, modules)
            detail = (
                f"{duration(taken)} for {duration(best)}; {len(units)} units, {len(tasks)} tasks"
            )
            outcomes[way].append((taken / best, detail))
    for way, results in outcomes.items():
        ratio, detail = max(results)
        yield at_most(way, ratio, TARGET, f"worst of {len(results)} draws: {detail}")

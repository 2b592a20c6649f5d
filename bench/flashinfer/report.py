"""A run's record, as JSON and as a table."""

import dataclasses
import importlib.metadata
import json
import os
import platform
import re
import subprocess
from pathlib import Path

from kjit_flashinfer import Error

from .builders import Timing


@dataclasses.dataclass(frozen=True)
class Setup:
    """All that must be equal for two timings to be compared."""

    units: dict[str, list[str]]
    jobs: int
    machine: str
    tools: str


def describe_machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores"


def describe_tools(nvcc: Path) -> str:
    def output(*command: str) -> str:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    tools = [
        "nvcc " + re.findall(r", V([\d.]+)", output(str(nvcc), "--version"))[0],
        output(os.environ.get("CXX", "c++"), "--version").splitlines()[0],
    ]
    for package in ("flashinfer-python", "apache-tvm-ffi"):
        tools.append(f"{package} {importlib.metadata.version(package)}")
    return ", ".join(tools)


def save(path: Path, setup: Setup, timings: dict[str, Timing]) -> None:
    record = {name: dataclasses.asdict(timing) for name, timing in timings.items()}
    path.write_text(json.dumps({"setup": dataclasses.asdict(setup), **record}, indent=1) + "\n")


def load_baseline(path: Path, setup: Setup) -> Timing:
    try:
        record = json.loads(path.read_text())
        recorded, timing = Setup(**record["setup"]), Timing(**record["flashinfer"])
    except (ValueError, KeyError, TypeError) as error:
        raise Error(f"{path} holds no timing of FlashInfer's builder") from error
    if differing := [key for key, value in vars(setup).items() if vars(recorded)[key] != value]:
        raise Error(f"{path} was measured with other {' and '.join(differing)}")
    return timing


def table(setup: Setup, timings: dict[str, Timing]) -> str:
    units = sum(map(len, setup.units.values()))
    lines = [
        f"{len(setup.units)} modules, {units} units, -j {setup.jobs}",
        setup.machine,
        setup.tools,
        "",
        f"{'':12}{'CPU s':>10}{'wall s':>10}",
    ]
    lines += [f"{name:12}{t.cpu:10.1f}{t.wall:10.1f}" for name, t in timings.items()]
    if {"flashinfer", "kjit"} <= timings.keys():
        theirs, ours = timings["flashinfer"], timings["kjit"]
        lines.append(f"{'ratio':12}{theirs.cpu / ours.cpu:9.2f}x{theirs.wall / ours.wall:9.2f}x")
    return "\n".join(lines)

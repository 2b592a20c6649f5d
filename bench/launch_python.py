"""launch_python.py FRAMEWORK DIRECTORY: prints the nanoseconds of each statement, as JSON."""

import importlib
import json
import os
import statistics
import sys
import timeit
from collections.abc import Callable
from typing import Any

import kjit

BATCH = 200
ROUNDS = 300


def medians(statements: dict[str, str], names: dict[str, Any], wait: Callable[[], object]) -> None:
    timers = {title: timeit.Timer(text, globals=names) for title, text in statements.items()}
    samples: dict[str, list[float]] = {title: [] for title in timers}
    for _ in range(ROUNDS):
        for title, timer in timers.items():
            samples[title].append(timer.timeit(BATCH) / BATCH * 1e9)
            wait()
    print(json.dumps({title: statistics.median(times) for title, times in samples.items()}))


def with_torch(names: dict[str, Any]) -> None:
    torch = importlib.import_module("torch")
    theirs = importlib.import_module("idle_triton").idle
    y, x = torch.zeros(2, 1024, device="cuda")
    grid = (1, 1, 1)
    compiled = theirs[grid](y, x, 2.0, 7)[grid]
    statements = {
        "kjit": "ours(y, x, 2.0, 7, grid=1, block=128)",
        "triton.jit": "theirs[grid](y, x, 2.0, 7)",
        "CompiledKernel": "compiled(y, x, 2.0, 7)",
        "load by name": "kjit.load('idle', n=4096, k=2048)",
        "load by relative path": "kjit.load('idle.json', n=4096, k=2048)",
    }
    names |= {"y": y, "x": x, "grid": grid, "theirs": theirs, "compiled": compiled}
    medians(statements, names, torch.cuda.synchronize)


def with_cupy(names: dict[str, Any]) -> None:
    cupy = importlib.import_module("cupy")
    # The very same code, and scalars that were converted beforehand.
    theirs = cupy.RawModule(path=names["ours"].path).get_function(names["ours"].kernel().symbol)
    y, x = cupy.empty(1024, cupy.float32), cupy.empty(1024, cupy.float32)
    statements = {
        "kjit": "ours(y, x, 2.0, 7, grid=1, block=128)",
        "RawKernel": "theirs((1,), (128,), (y, x, a, n))",
    }
    names |= {"y": y, "x": x, "a": cupy.float32(2), "n": cupy.int32(7), "theirs": theirs}
    medians(statements, names, cupy.cuda.runtime.deviceSynchronize)


if __name__ == "__main__":
    os.chdir(sys.argv[2])
    measure = with_torch if sys.argv[1] == "torch" else with_cupy
    measure({"kjit": kjit, "ours": kjit.load("idle", n=4096, k=2048)})

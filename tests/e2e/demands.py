"""Asking for kernels: `kjit resolve`, and a running `kjit serve`."""

import contextlib
import json
import os
import subprocess
import threading
from pathlib import Path

from harness import device
from processes import PATIENCE, living_processes

SCALE = """
#include "factor.h"
template <int N>
__global__ void scale(float* x) { *x *= N * FACTOR; }
"""


def rtc(name="k", *sources, **fields):
    return device(name, *sources, **{"rtc": True, "vendors": ["cuda", "rocm"]} | fields)


def write_scale(project, values=(1, 2), **fields):
    """The spec scale_{{ n }}, whose kernel also depends on the header factor.h."""
    project.write("scale.cu", SCALE)
    project.write("factor.h", "#define FACTOR 3\n")
    fields = {"kernels": ["scale<{{ n }}>"], "matrix": {"n": list(values)}} | fields
    project.manifest(rtc("scale_{{ n }}", "scale.cu", **fields))


def resolve(project, *args, code=0):
    """With the project's specs. On success `report` is the artifact's row."""
    specs = [word for spec in project.specs for word in ("--spec", spec)]
    return project.run("resolve", *args, *specs, "--arch", project.arch, "--json", code=code)


def kernel_names(row):
    return sorted(kernel["name"] for kernel in row["kernels"])


class Server:
    """`kjit serve`, killed after PATIENCE so that a missing answer fails its test."""

    def __init__(self, project, *args):
        env = {"KJIT_CACHE_DIR": project.cache, "TMPDIR": project.tmp} | project.env
        env = {name: str(value) for name, value in env.items() if value is not None}
        self.log = project.new_path("served")
        argv = [os.path.abspath(os.environ["KJIT"]), "serve", "--arch", project.arch, *args]
        with self.log.open("wb") as log:
            streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
            self.process = subprocess.Popen(argv, cwd=project.root, env=env, text=True, **streams)
        self.watchdog = threading.Timer(PATIENCE, self.process.kill)
        self.watchdog.start()

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        with self.process:
            if kind:
                self.process.terminate()
            self.process.stdin.close()
            self.process.wait()
            self.watchdog.cancel()
        assert kind or self.process.returncode == 0, self.stderr

    @property
    def stderr(self):
        return self.log.read_text()

    def send(self, line=None, **request):
        print(line or json.dumps(request), file=self.process.stdin, flush=True)

    def message(self):
        line = self.process.stdout.readline()
        assert line, self.stderr
        return json.loads(line)

    def answer(self):
        while "ok" not in (message := self.message()):
            pass
        return message

    def ask(self, **request):
        self.send(**request)
        return self.answer()

    def row(self, **request):
        """Of a request that must succeed, like that of `kjit resolve --json`."""
        answer = self.ask(**request)
        assert answer["ok"], answer
        [row] = answer["index"]["artifacts"]
        return row | {"origin": answer["origin"], "path": answer["path"]}

    def workers(self):
        """Maps each `kjit rtc` of this server to the compiles that it has forked."""
        parents = {pid: parent for pid, (parent, _) in living_processes().items()}
        found = {}
        for pid in (pid for pid, parent in parents.items() if parent == self.process.pid):
            with contextlib.suppress(OSError):
                if Path(f"/proc/{pid}/comm").read_text() == "kjit-rtc\n":
                    found[pid] = [child for child, parent in parents.items() if parent == pid]
        return found

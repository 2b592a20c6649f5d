"""Starting a command, watching its processes, and reading its report."""

import contextlib
import dataclasses
import json
import os
import re
import signal
import subprocess
import threading
import time
from pathlib import Path

import pytest

# Bounds every wait, so that a hang fails its test. It measures nothing.
PATIENCE = 120


def wait_until(condition, what):
    deadline = time.monotonic() + PATIENCE / 2
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.01)


def living_processes():
    """Maps each process that is not a zombie to its parent and its session."""
    found = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, ValueError):
            fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
            state, parent, _, session = fields[:4]
            if state != b"Z":
                found[int(pid)] = (int(parent), int(session))
    return found


@dataclasses.dataclass(repr=False)
class Result:
    code: int
    stdout: str
    stderr: str

    def __repr__(self):
        return f"exit status {self.code}\n{self.stdout[-3000:]}\n{self.stderr[-6000:]}"

    @property
    def report(self):
        return json.loads(self.stdout)

    @property
    def work(self):
        return self.report["work"]

    @property
    def compiles(self):
        return self.work["compiles"]

    @property
    def rows(self):
        return self.report["artifacts"]

    @property
    def ready(self):
        return [row for row in self.rows if row["state"] == "ready"]

    def column(self, field):
        return {row["name"]: row[field] for row in self.rows}

    def row(self, name="m"):
        [found] = [row for row in self.rows if row["name"] == name]
        return found


class Running:
    """A command in a session of its own. Output goes to files: an orphan would hold a pipe."""

    def __init__(self, argv, cwd, env, log, stderr=None):
        self.logs = log.with_suffix(".out"), log.with_suffix(".err")
        with self.logs[0].open("wb") as out, self.logs[1].open("wb") as err:
            streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": stderr or err}
            self.process = subprocess.Popen(
                argv, cwd=cwd, env=env, start_new_session=True, **streams
            )
        self.pid = self.process.pid

    @property
    def stderr(self):
        return os.fsdecode(self.logs[1].read_bytes())

    def alive(self):
        return self.process.poll() is None

    def family(self):
        """The command and all that it started, orphans included."""
        processes = living_processes()
        if self.process.returncode is not None and self.pid in processes:
            return set()  # The id has gone to a stranger, so the session is empty.
        members = {pid for pid, (_, session) in processes.items() if session == self.pid}
        while more := {pid for pid, (up, _) in processes.items() if up in members} - members:
            members |= more
        return members

    def kill_alone(self):
        self.process.kill()
        self.process.wait()

    def kill_family(self):
        while members := self.family():
            # Stopped first, or one would see another die and tidy up. The youngest go first,
            # since the death of a parent wakes its stopped children.
            for number in (signal.SIGSTOP, signal.SIGKILL):
                for pid in sorted(members, reverse=True):
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(pid, number)
        self.process.wait()

    def finish(self, code=0, timeout=PATIENCE):
        """Waits for an exit status: a number, one of a tuple, or any for None."""
        # Popen.wait polls when it has a timeout, which would add up to 50 ms to each command.
        waiter = threading.Thread(target=self.process.wait, daemon=True)
        waiter.start()
        waiter.join(timeout)
        if waiter.is_alive():
            self.kill_family()
            pytest.fail(f"{self.process.args} hangs:\n{self.stderr}")
        stdout = os.fsdecode(self.logs[0].read_bytes())
        result = Result(self.process.returncode, stdout, self.stderr)
        assert not re.search(r"\w+Sanitizer:|: runtime error: ", result.stderr), result.stderr
        if code is not None:
            expected = code if isinstance(code, tuple) else (code,)
            assert result.code in expected, f"{self.process.args}\n{result}"
        return result

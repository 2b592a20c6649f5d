"""Ways to watch and to hinder a build: wrapped compilers, private mounts and other users."""

import contextlib
import os
import subprocess
from pathlib import Path
from shlex import quote

import pytest
from processes import wait_until

# Hooks are shell text in the environment, so the wrapper is the same program with and without.
WRAPPER = """
step=
for argument; do
  case $argument in
    --version | --help | --dryrun | -dryrun | '-###' | -print-* | -fsyntax-only)
      exec {real} "$@" ;;
    -c | -cubin | -ptx) step=compile ;;
    -shared) step=${{step:-link}} ;;
  esac
done
case $step in
  compile)
    echo "start $$" >>{log}
    eval "$BEFORE_COMPILE"
    {real} "$@"
    status=$?
    eval "$AFTER_COMPILE"
    echo "end $$" >>{log} ;;
  link)
    {real} "$@"
    status=$?
    eval "$AFTER_LINK" ;;
  *) exec {real} "$@" ;;
esac
exit $status
"""


class Spy:
    """A real compiler behind a wrapper that logs each compile and runs hooks around it."""

    def __init__(self, project, real):
        self.project = project
        directory = project.new_path("spy")
        self.log = project.write(directory / "log", "")
        body = WRAPPER.format(real=quote(str(real)), log=quote(str(self.log)))
        self.path = project.script(directory / Path(real).name, body)

    def events(self):
        return [(kind, int(pid)) for kind, pid in map(str.split, self.log.read_text().splitlines())]

    def compiles(self):
        return sum(kind == "start" for kind, _ in self.events())

    def most_at_once(self):
        running = most = 0
        for kind, _ in self.events():
            running += 1 if kind == "start" else -1
            most = max(most, running)
        return most

    def reset(self):
        self.log.write_text("")

    def once(self, hook, later=":"):
        """A hook for the first run that reaches it, and another for the rest."""
        mark = quote(str(self.project.new_path("once")))
        return f"if mkdir {mark} 2>/dev/null; then {hook}; else {later}; fi"

    def await_company(self, seconds):
        """A hook that gives a second compile some time to start, so that any overlap shows."""
        started = f'[ "$(grep -c start {quote(str(self.log))})" -ge 2 ]'
        return f"for _ in $(seq {int(seconds * 20)}); do {started} && break; sleep 0.05; done"


class Gate:
    """A hook that holds a compiler until the test opens it."""

    def __init__(self, project):
        self.directory = project.new_path("gate")
        self.closed = project.write(self.directory / "closed", "")
        place = quote(str(self.directory))
        self.hook = f": >{place}/held-$$; while [ -e {place}/closed ]; do sleep 0.03; done"

    def held(self):
        return [int(path.name.removeprefix("held-")) for path in self.directory.glob("held-*")]

    def wait(self, build, count=1):
        wait_until(lambda: len(self.held()) >= count or not build.alive(), "a compiler is held")
        assert len(self.held()) >= count, build.stderr

    def open(self):
        self.closed.unlink()


class Injection:
    """The environment that makes shim.c inject a fault under a directory."""

    def __init__(self, project, shim, fault, under):
        self.mark = project.new_path("injected")
        self.env = {
            "LD_PRELOAD": shim,
            "SHIM_FAULT": fault,
            "SHIM_UNDER": under,
            "SHIM_MARK": self.mark,
        }

    def happened(self):
        return self.mark.exists()


def _usable(prefix, what, *command):
    try:
        done = subprocess.run([*prefix, *command], capture_output=True, text=True, check=False)
    except OSError as error:
        pytest.skip(f"this machine cannot {what}: {error}")
    if done.returncode:
        pytest.skip(f"this machine cannot {what}: {done.stderr.strip()}")
    return tuple(prefix)


def with_mounts(script):
    """A command prefix that first runs the script in a private mount namespace."""
    user = [] if os.geteuid() == 0 else ["--map-root-user"]
    body = f'set -e\n{script}\ncd "$PWD"\nexec "$@"'
    return _usable(["unshare", "--mount", *user, "sh", "-c", body, "sh"], "mount", "true")


def read_only(*directories):
    places = [quote(str(directory)) for directory in directories]
    return with_mounts("\n".join(f"mount --bind -o ro {place} {place}" for place in places))


def in_cgroup(project, version, limits):
    """A prefix under which a command sees a made-up cgroup /job/step, with these files."""
    fake = project.new_path("cgroup")
    if version == 2:
        limits = {"cgroup.controllers": "cpu memory", "job/step/cpu.max": "max 100000"} | limits
        membership = "0::/job/step\n"
        mounts = "90 1 0:90 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n"
    else:
        limits = {"cpu/job/step/tasks": "", "memory/job/step/tasks": ""} | limits
        membership = "2:cpu:/job/step\n1:memory:/job/step\n"
        mounts = (
            "90 1 0:90 / /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu\n"
            "91 1 0:91 / /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n"
        )
    for name, content in limits.items():
        project.write(fake / "tree" / name, f"{content}\n")
    project.write(fake / "cgroup", membership)
    project.write(fake / "mountinfo", mounts)
    return with_mounts(
        f"fake={quote(str(fake))}\n"
        'mount --bind "$fake/tree" /sys/fs/cgroup\n'
        'mount --bind "$fake/cgroup" /proc/$$/cgroup\n'
        'mount --bind "$fake/mountinfo" /proc/$$/mountinfo'
    )


def with_umask(mask):
    return ("sh", "-c", f'umask {mask:03o} && exec "$@"', "sh")


def as_user(uid, gid=None):
    """A prefix that runs a command under ids that need not be in the user database."""
    prefix = ["setpriv", f"--reuid={uid}", f"--regid={gid or uid}", "--clear-groups"]
    kjit = os.path.abspath(os.environ["KJIT"])
    return _usable(prefix, f"run {kjit} as user {uid}", kjit, "--help")


class SmallDisk:
    """A tmpfs at `path` for commands under `prefix`. The test sees it at `outside`."""

    def __init__(self, path, holder, cwd):
        self.path = path
        self.outside = Path(f"/proc/{holder}/root{path}")
        self.prefix = ("nsenter", f"--target={holder}", "--mount", "env", f"--chdir={cwd}")

    def fill(self):
        with contextlib.suppress(OSError), (self.outside / "filler").open("wb", 0) as filler:
            while filler.write(bytes(4096)):
                pass
        assert os.statvfs(self.outside).f_bavail == 0

    def free(self):
        (self.outside / "filler").unlink()


@contextlib.contextmanager
def small_disk(project):
    path = project.new_path("disk")
    path.mkdir()
    prefix = with_mounts(f"mount -t tmpfs -o size=8m tmpfs {quote(str(path))}")
    argv = [*prefix, "sh", "-c", "echo mounted; exec cat"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"mounted\n"
        disk = SmallDisk(path, holder.pid, project.root)
        _usable(disk.prefix, "enter a mount namespace", "true")
        yield disk

"""A real Slurm of two nodes, in a network namespace of its own, from KJIT_SLURM_ROOT."""

import contextlib
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from shlex import join, quote

import pytest
from processes import Running

NODES = ("n1", "n2")
CLIENTS = ("sbatch", "squeue", "scancel", "scontrol", "sinfo")
ARRAY_LIMIT = 3
NODE_MEMORY = 16000

SETTINGS = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket={base}/munge.sock
PluginDir={plugins}
PlugStackConfig={base}/plugstack.conf
StateSaveLocation={base}/state
SlurmctldPidFile={base}/slurmctld.pid
SlurmdPidFile={base}/slurmd-%n.pid
SlurmdSpoolDir={base}/spool-%n
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
MaxArraySize={array_limit}
ReturnToService=2
KillWait=2
NodeName=n1 NodeHostname=localhost NodeAddr=127.0.0.1 Port=17001 CPUs=1 RealMemory={memory}
NodeName=n2 NodeHostname=localhost NodeAddr=127.0.0.1 Port=17002 CPUs=1 RealMemory={memory}
PartitionName=all Nodes=n1,n2 Default=YES MaxTime=1:00:00 State=UP
PartitionName=second Nodes=n2 State=UP
"""

# getaddrinfo wants an address besides 127.0.0.1.
NETWORK = "ip link set lo up && ip address add 127.0.0.2/8 dev lo && echo up && exec sleep 3600"


class Cluster:
    """`bin` has Slurm's commands for this cluster. It has no sacct."""

    def __init__(self, root, base):
        self.root, self.base, self.bin = root, base, base / "bin"
        self.daemons = {}
        self.network = None
        plugins = next(root.glob("usr/lib/*/slurm-wlm"))
        self.env = {
            "PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin",
            "LD_LIBRARY_PATH": f"{plugins}:{plugins.parent}",
            "SLURM_CONF": str(base / "slurm.conf"),
        }
        settings = {"plugins": plugins, "array_limit": ARRAY_LIMIT, "memory": NODE_MEMORY}
        (base / "slurm.conf").write_text(SETTINGS.format(base=base, **settings))
        (base / "plugstack.conf").touch()
        (base / "munge.key").write_bytes(os.urandom(128))
        (base / "munge.key").chmod(0o600)
        self.bin.mkdir()

    def _spawn(self, name, *argv):
        argv = [str(word) for word in argv]
        self.daemons[name] = Running(argv, self.base, self.env, self.base / name)

    def _await(self, condition, problem):
        deadline = time.monotonic() + 60
        while not condition():
            dead = [daemon for daemon in self.daemons.values() if not daemon.alive()]
            if dead or time.monotonic() > deadline:
                said = (dead or list(self.daemons.values()))[-1].stderr[-500:]
                pytest.skip(f"{problem}, so Slurm cannot start: {said}")
            time.sleep(0.05)

    def start(self):
        self._spawn("network", "unshare", "--net", "sh", "-c", NETWORK)
        self._await((self.base / "network.out").read_text, "this machine cannot unshare a network")
        self.network = ("nsenter", f"--target={self.daemons['network'].pid}", "--net")
        settings = [f"{name}={self.env[name]}" for name in ("LD_LIBRARY_PATH", "SLURM_CONF")]
        for name in CLIENTS:
            command = join([*self.network, "env", *settings, str(self.root / "usr/bin" / name)])
            (self.bin / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
            (self.bin / name).chmod(0o755)
        files = {"socket": "sock", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
        places = [f"--{option}={self.base}/munge.{suffix}" for option, suffix in files.items()]
        self._spawn("munged", self.root / "usr/sbin/munged", "--foreground", "--force", *places)
        self._await((self.base / "munge.sock").exists, "munged does not listen")
        self._spawn("slurmctld", *self.network, self._daemon("slurmctld"), "-D")
        for node in NODES:
            self.start_node(node)
        self.await_idle()

    def _daemon(self, name):
        return min(self.root.glob(f"usr/sbin/{name}*"))

    def start_node(self, node, mounts=""):
        """`mounts` is shell text that changes what this node alone sees."""
        stepd = ["-d", self._daemon("slurmstepd")]
        private = ["unshare", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
        # The shell stays as the node's first process: it reaps orphans, and all die with it.
        shell = ["sh", "-ec", f'{mounts}\n"$@"; exit', "sh"]
        slurmd = [self._daemon("slurmd"), "-D", "-N", node, *stepd]
        self._spawn(node, *self.network, *private, *shell, *slurmd)

    def kill_node(self, node):
        """As a power cut would. The controller is told what SlurmdTimeout would show it later."""
        self.daemons.pop(node).kill_family()
        self.run("scontrol", "update", f"NodeName={node}", "State=DOWN", "Reason=killed")

    def restart_node(self, node, mounts):
        self.kill_node(node)
        shutil.rmtree(self.base / f"spool-{node}")
        self.start_node(node, mounts)
        self.await_idle()

    def await_idle(self):
        def is_idle():
            states = self.run("sinfo", "-h", "-p", "all", "-N", "-o", "%t", check=False)
            return states.split() == ["idle"] * len(NODES)

        self._await(is_idle, "the nodes do not come up")

    def run(self, name, *args, check=True):
        done = subprocess.run([self.bin / name, *args], capture_output=True, text=True, check=False)
        assert done.returncode == 0 or not check, done.stderr
        return done.stdout

    def live_tasks(self):
        """Maps the ids of tasks that wait or run to their nodes."""
        rows = self.run("squeue", "-h", "-r", "-t", "PENDING,RUNNING", "-o", "%i|%N").split()
        return dict(row.split("|") for row in rows)

    def stop(self):
        for daemon in reversed(self.daemons.values()):
            daemon.kill_family()


def bind(source, target):
    return f"mount --bind {quote(str(source))} {quote(str(target))}"


@contextlib.contextmanager
def started_cluster():
    root = Path(os.environ.get("KJIT_SLURM_ROOT") or "/")
    if not any(root.glob("usr/sbin/slurmctld*")):
        pytest.skip("cannot start Slurm: it is not installed, and KJIT_SLURM_ROOT names no copy")
    if os.geteuid() != 0:
        pytest.skip("this machine does not run the tests as root, which slurmd needs")
    # The paths of sockets must be short.
    with tempfile.TemporaryDirectory(prefix="kjit-slurm-") as base:
        cluster = Cluster(root, Path(base))
        try:
            cluster.start()
            yield cluster
        finally:
            cluster.stop()

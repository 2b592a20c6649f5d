"""Faults that a real cluster gives only after minutes, or with control groups.

Stand-ins play Slurm's commands. The tasks that they run, and their compilers, are real.
"""

import pytest
from harness import quick

# Runs the script at once, unless the next line of `fates` is a state for the job to end in.
SBATCH = """
echo "$*" >>calls
for word; do
  case $word in
    --job-name=*) name=${word#*=} ;;
    --array=*) [ ! -e no-arrays ] || { echo AssocMaxSubmitJobLimit >&2; exit 1; } ;;
  esac
done
fate=$(head -n 1 fates)
sed -i 1d fates
[ -n "$fate" ] || SLURMD_NODENAME=node7 sh "$word" >&2
echo "$name|N/A|42|${fate:-COMPLETED}|node7|None" >>queue
echo 42
"""
SQUEUE = "if rm outage 2>/dev/null; then echo no controller >&2; exit 1; fi; cat queue"


@pytest.fixture
def stand_ins(project):
    scripts = {"sbatch": SBATCH, "squeue": SQUEUE, "scancel": ":", "scontrol": "exit 1"}
    for name, body in (scripts | {"sinfo": "echo 'cpu*|4|1024|15:00|3'"}).items():
        project.script(f"bin/{name}", body)
    project.env["PATH"] = f"{project.root}/bin:{project.env['PATH']}"
    project.write("fates", "")
    project.libraries("a", "b")
    return project


def requests(project, *names):
    calls = (project.root / "calls").read_text().splitlines()
    options = [dict(word.partition("=")[::2] for word in call.split()) for call in calls]
    return [tuple(each.get(f"--{name}") for name in names) for each in options]


@pytest.mark.quick
def test_a_lost_task_comes_back_with_more_of_what_it_lacked_within_the_limits(stand_ins):
    stand_ins.write("fates", "PREEMPTED\nTIMEOUT\nOUT_OF_MEMORY\n")
    stand_ins.write("outage", "")
    result = stand_ins.build("--slurm", "--workers", "1", "-j", "1")
    assert requests(stand_ins, "time", "mem") == [
        *[("11", "832M")] * 2,
        ("15", "832M"),
        ("15", "1024M"),
    ]
    assert "no controller" in result.stderr
    assert (stand_ins.value("a"), result.compiles) == (1, 2)


def test_resubmission_is_bounded_and_names_the_cause(stand_ins):
    stand_ins.write("fates", "CANCELLED\n" * 9)
    result = stand_ins.build("--slurm", "--workers", "1", "--retries", "1", "-k", code=1)
    assert len(requests(stand_ins)) == 2
    reason = "gave up after 2 attempts on Slurm: task 42 on node7 ended as CANCELLED"
    assert set(result.column("reason").values()) == {reason}
    assert stand_ins.status().row("a")["reason"] == reason


def test_a_compiler_killed_for_memory_gets_a_larger_task(stand_ins, spy):
    stand_ins.env["BEFORE_COMPILE"] = '[ "$(wc -l <"$CALLS")" -gt 1 ] || kill -9 $$'
    stand_ins.env["CALLS"] = stand_ins.root / "calls"
    result = stand_ins.build("--slurm", "--workers", "1", "-j", "1")
    assert "killed for memory" in result.stderr
    assert requests(stand_ins, "mem") == [("832M",), ("1024M",)]


def test_the_users_options_win_and_a_refused_array_shrinks(stand_ins):
    stand_ins.write("no-arrays", "")
    own = ("--account", "ml", "--qos", "low", "--sbatch", "--mem-per-cpu=3G --time=5")
    stand_ins.build("--slurm", "--workers", "2", *own)
    names = ("array", "account", "qos", "mem", "time")
    assert requests(stand_ins, *names) == [
        ("0-1%2", "ml", "low", None, "5"),
        (None, "ml", "low", None, "5"),
    ]
    forced = stand_ins.build("--slurm", "--workers", "1", "--force")
    assert (forced.compiles, forced.report["summary"]["compiled"]) == (2, 2)


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        quick(("--slurm",), 1, "sbatch failed: Invalid account"),
        (("--slurm", "--sbatch=--array=1-4"), 2, "--workers limits"),
        (("--slurm", "--sbatch", "fast"), 2, "is not an option"),
        (("--slurm", "--workers", "0"), 2, "--workers must be"),
        (("--slurm", "--audit"), 2, "login node"),
        (("--partition", "cpu"), 2, "need --slurm"),
        (("--workers", "4"), 2, "needs --slurm or --dry-run"),
    ],
)
def test_what_cannot_be_submitted_is_explained(stand_ins, arguments, code, words):
    stand_ins.script("bin/sbatch", "echo Invalid account >&2; exit 1")
    assert words in stand_ins.build(*arguments, code=code).stderr

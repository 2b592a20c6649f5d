"""The reusable GitHub action, and the workflows here and in the docs."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from harness import tool
from servers import server_tool

ROOT = Path(__file__).resolve().parents[2]
ACTION = ROOT / ".github/actions/build"


def test_the_workflows_and_the_action_pass_actionlint(tmp_path):
    shutil.copytree(ROOT / ".github", tmp_path / ".github")
    (tmp_path / ".git").mkdir()
    workflows = tmp_path / ".github/workflows"
    for page in ("shipping", "clusters"):
        [text] = re.findall(r"```yaml\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.S)
        (workflows / f"{page}.yml").write_text(text)
    # actionlint reads an action's metadata but not its steps, so these become a workflow too.
    head, steps = (ACTION / "action.yml").read_text().split("  steps:\n")
    names = re.findall(r"^  (\w+):$", head.split("outputs:")[0], re.M)
    inputs = "".join(f"      {name}: {{type: string}}\n" for name in names)
    job = "jobs:\n job:\n  runs-on: ubuntu-24.04\n  steps:\n"
    (workflows / "steps.yml").write_text(
        f"on:\n  workflow_call:\n    inputs:\n{inputs}{job}{steps}"
    )
    assert tool(server_tool("actionlint"), *sorted(workflows.iterdir()), cwd=tmp_path) == ""


def run_action(project, event="push", code=0, **inputs):
    """Runs the action's script as a new runner would, and gives its outputs and summary."""
    inputs = {"specs": "*.json", "arch": "sm_90a", "out": "out", **inputs}
    inputs["kjit"] = os.path.abspath(os.environ["KJIT"])
    passed = re.findall(r"(INPUT_\w+): \$\{\{ inputs\.(\w+) ", (ACTION / "action.yml").read_text())
    temp = project.new_path("runner")
    temp.mkdir()
    env = project.env | {variable: inputs.get(name, "") for variable, name in passed}
    env |= {"RUNNER_TEMP": temp, "GITHUB_EVENT_NAME": event}
    env |= {"GITHUB_OUTPUT": temp / "output", "GITHUB_STEP_SUMMARY": temp / "summary"}
    (temp / "output").touch()
    done = subprocess.run(
        ["bash", ACTION / "build.sh"],
        cwd=project.root,
        env={name: os.fspath(value) for name, value in env.items()},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == code, done.stderr
    return (temp / "output").read_text(), (temp / "summary").read_text()


def test_the_action_builds_reports_and_publishes(project):
    project.libraries("a", "b")
    site, remote = project.base / "site", project.base / "remote"
    run_action(project, "pull_request", remote=remote)
    assert not remote.exists()

    output, summary = run_action(project, remote=remote, publish=site / "{sha256}", options="-j 1")
    pin = output.strip().removeprefix("sha256=")
    assert "ready" in summary
    assert remote.exists()
    assert (site / pin / "report.html").exists()
    project.run("fetch", site / pin, "--sha256", pin, "--into", "got")
    project.run("verify", "got")

    project.write("a.c", "#error broken on purpose\n")
    output, summary = run_action(project, code=1, publish=project.base / "never")
    assert output == ""
    assert "broken on purpose" in summary
    assert not (project.base / "never").exists()

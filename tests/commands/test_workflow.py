"""The GitHub workflow that `evalkit init --github` writes."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from evalkit.api.init import start_project


@pytest.mark.skipif(os.name == "nt", reason="uses bash")
def test_a_forks_job_gets_a_verdict_with_no_secret_and_no_permission_to_write(project):
    start_project(project.root, github=True)
    project.baseline()
    workflow = YAML(typ="safe").load(project.root / ".github/workflows/evalkit.yml")
    step = next(step for step in workflow["jobs"]["eval"]["steps"] if "evalkit run" in step.get("run", ""))
    runner = {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "GITHUB_STEP_SUMMARY": "summary.md",
    }
    environment = os.environ | runner | dict.fromkeys(step["env"], "")
    subprocess.run(["bash", "-ec", step["run"]], cwd=project.root, env=environment, check=True)
    assert workflow["permissions"] == {"contents": "read"}
    for file in ("summary.md", "reports/runs/comment.md"):
        assert "evalkit pass" in (project.root / file).read_text(encoding="utf-8")


@pytest.mark.parametrize(("base", "against"), [("main", "--against origin/main "), ("", "")])
def test_a_pull_request_with_a_key_is_compared_with_its_base(project, base, against):
    start_project(project.root, github=True)
    steps = YAML(typ="safe").load(project.root / ".github/workflows/evalkit.yml")["jobs"]["eval"]["steps"]
    script = next(step["run"] for step in steps if "evalkit run" in step.get("run", ""))
    command = ["bash", "-ec", f'evalkit() {{ echo "$@"; }}\n{script}']
    environment = os.environ | {"BASE": base, "OPENAI_API_KEY": "test"}
    assert subprocess.check_output(command, env=environment, text=True).startswith(f"run {against}--junit")
    assert steps[0]["with"]["fetch-depth"] == 0

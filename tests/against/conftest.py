import os
import subprocess
from dataclasses import replace
from uuid import uuid4

import pytest

from evalkit.api.evaluate import Evaluation
from evalkit.api.run import run_suite
from tests.support.project import Project, case

AGENT = """
    from pathlib import Path

    def agent(input):
        return (Path(__file__).parent / "prompt.txt").read_text() if input == "a" else "ok"
"""


class GitProject(Project):
    def git(self, *words):
        who = [
            "-c",
            "user.name=Test",
            "-c",
            "user.email=test@example.com",
            "-c",
            "protocol.file.allow=always",
        ]
        done = subprocess.run(
            ["git", *who, *words], cwd=self.root, capture_output=True, text=True, check=True
        )
        return done.stdout

    def commit(self):
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", uuid4().hex)

    def against(self, ref="main", **options):
        """The run's own process is this one, and each side has its worker."""
        os.environ.update(self.env)
        return Evaluation(run_suite(replace(self.request(**options), against=ref, in_process=False)))


@pytest.fixture
def repo(tmp_path):
    """A repository with nothing committed, whose case `a` is answered with the text of prompt.txt."""
    repo = GitProject(tmp_path / "my repo")
    repo.write("evalkit.toml", 'agent = "agent.py:agent"\n')
    repo.write(".gitignore", ".env\nreports/runs\n__pycache__\n")
    repo.write("agent.py", AGENT)
    repo.write("prompt.txt", "ok")
    repo.cases(case("a", "a"), case("b", "b"))
    repo.git("init", "--quiet", "--initial-branch", "main")
    return repo

"""A user's project in a temporary folder, driven through the real command."""

import json
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass, field, replace
from pathlib import Path

from evalkit.api.baseline import make_baseline
from evalkit.api.evaluate import Evaluation, request_for
from evalkit.api.run import run_suite
from evalkit.store import open_run

REPOSITORY = Path(__file__).parents[2]
COMMAND = (sys.executable, "-m", "evalkit")


@dataclass
class Finished:
    code: int
    stdout: str
    stderr: str

    @property
    def output(self):
        return self.stdout + self.stderr

    @property
    def json(self):
        return json.loads(self.stdout)

    def case(self, case_id):
        return next(case for case in self.json["cases"] if case["id"] == case_id)


@dataclass
class Project:
    root: Path
    env: dict = field(default_factory=dict)

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    def cases(self, *cases, name="cases/suite.jsonl"):
        return self.write(name, "".join(json.dumps(case, ensure_ascii=False) + "\n" for case in cases))

    def use(self, model):
        """Point the project at a loopback model."""
        self.env |= {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "test"}

    def evaluate(self, agent=None, cases=None, **options):
        """In this process, which is far quicker, and without the HTML report."""
        os.environ.update(self.env)
        return Evaluation(run_suite(self.request(agent, cases, **options)))

    def baseline(self, agent=None, cases=None, *, add=False, accept=None, keep_traces=True, **options):
        os.environ.update(self.env)
        request = self.request(agent, cases, **options)
        return Evaluation(make_baseline(request, add=add, accept=accept, keep_traces=keep_traces))

    def request(
        self, agent=None, cases=None, *, tags=(), ids=(), resume=False, retry_errors=False, **options
    ):
        request = request_for(agent, cases, tags, ids, self.root, options)
        return replace(request, in_process=True, resume=resume, retry_errors=retry_errors)

    def start(self, *args, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(
            [*COMMAND, *map(str, args)],
            cwd=self.root,
            env=os.environ | {"COLUMNS": "200"} | self.env,
            encoding="utf-8",
            **pipes | options,
        )

    def run(self, *args, stdin="", **options):
        with self.start(*args, **options) as process:
            try:
                stdout, stderr = process.communicate(stdin, timeout=240)
            finally:
                process.kill()
        return Finished(process.returncode, stdout, stderr)


def case(case_id, input="Hi", **keys):
    """A case that wants "ok" in the answer, unless it says otherwise."""
    asked = {} if "turns" in keys else {"input": input}
    return {"id": case_id, **asked, "expect": {"answer": {"$contains": "ok"}}} | keys


def outcomes(evaluation):
    """Each case's trials as letters: P passed, F failed, E error."""
    cases = evaluation.to_dict()["cases"]
    return {each["id"]: "P" * each["passed"] + "F" * each["failed"] + "E" * each["errors"] for each in cases}


def breaks(*inputs):
    """An agent that says "ok", but not to these."""
    return lambda input: "no" if input in inputs else "ok"


def changes(evaluation):
    return {each["id"]: each["change"] for each in evaluation.to_dict()["cases"]}


def words(evaluation):
    return " ".join([*evaluation.reasons, *evaluation.to_dict()["notes"]])


def kept(project):
    """Each case's trials in the baseline, as letters."""
    run = open_run(project.root / "reports/baseline").run
    return {each.id: "".join(result.outcome[0] for result in each.results) for each in run.cases.values()}

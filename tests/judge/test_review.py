"""From a real run, through a person's labels, to a report that calls the judge calibrated."""

import json
import shutil

import pytest

from evalkit.store import find_run, open_run
from tests.support.judging import prompt_of, verdicts
from tests.support.model_server import failure

SECRET = "sk-" + "a1" * 12


@pytest.fixture
def judged_project(project, model):
    project.use(model)
    project.write("evalkit.toml", 'agent = "bot.py:agent"\nretries = 0\n[judge]\nmodel = "j"')
    project.write("bot.py", "def agent(text):\n    return f'Echo: {text}'")
    return project


def labels_of(project, rubric="completion"):
    text = (project.root / f"judges/{rubric}.labels.jsonl").read_text(encoding="utf-8")
    return [json.loads(line) for line in text.splitlines()]


def test_labels_are_blind_redacted_and_outlive_the_run(judged_project, model):
    project = judged_project
    asked = {"expect": {"judge": ["Helps"]}}
    project.cases(
        {"id": "a", "turns": [{"input": "退款 \x1b[2J[red]", **asked}, {"input": "A LATER TURN"}]},
        {"id": "b", "input": f"My key is {SECRET}", **asked},
        {"id": "c", "input": "Hello", **asked},
    )
    model.answer([verdicts("yes", reason="THE JUDGE'S VIEW")])
    assert project.run("run", "--trials", "2").code == 0

    first = project.run("judge", "review", stdin="what?\nn too curt\ns\n")
    assert [(label["label"], label["note"]) for label in labels_of(project)] == [("fail", "too curt")]
    second = project.run("judge", "review", stdin=f"y {SECRET}\ny\n")
    assert "1 of 3" in first.stdout
    assert "1 of 2" in second.stdout
    shown = first.stdout + second.stdout
    assert "退款 \\x1b[2J[red]" in shown
    assert "THE JUDGE'S VIEW" not in shown
    assert "A LATER TURN" not in shown
    assert SECRET not in shown + json.dumps(labels_of(project))
    assert [label["version"] for label in labels_of(project)] == [1, 1, 1]

    asked_by_the_run = [prompt_of(request) for request in model.requests]
    shutil.rmtree(project.root / "reports")
    model.requests.clear()
    [judge] = project.run("judge", "calibrate", "--json").json["judges"]
    assert (judge["confusion"]["true_pass"], judge["confusion"]["false_pass"]) == (2, 1)
    assert next(prompt for prompt in map(prompt_of, model.requests) if "Hello" in prompt) in asked_by_the_run

    project.run("run")
    assert open_run(find_run(project.root / "reports/runs", None)).run.snapshot.judge.kappa == 0


def test_a_run_without_judged_cases_is_reviewed_by_a_rubric(judged_project):
    project = judged_project
    project.cases({"id": "a", "input": "Hi", "expect": {"answer": "Echo: Hi"}})
    project.run("run")
    refused = project.run("judge", "review")
    assert refused.code == 2
    assert "--rubric" in refused.stderr
    assert "Honest:" in project.run("judge", "review", "--rubric", "graceful-failure", stdin="y\n").stdout
    assert labels_of(project, "graceful-failure")[0]["rubric"] == "graceful-failure"


def test_a_judges_outage_leaves_the_run_inconclusive(judged_project, model):
    project = judged_project
    project.cases(*({"id": f"c{n}", "input": f"Q{n}", "expect": {"judge": ["Helps"]}} for n in range(10)))
    up = ("Q0", "Q1")
    model.answer(
        lambda request: verdicts("yes") if any(q in prompt_of(request) for q in up) else failure(500)
    )
    finished = project.run("run", "--json")
    assert (finished.code, finished.json["pass_rate"]) == (3, 0.2)
    assert [(case["failed"], case["errors"]) for case in finished.json["cases"]] == [(0, 0)] * 2 + [
        (0, 1)
    ] * 8

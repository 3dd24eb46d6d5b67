"""A baseline that an earlier release scored, by rules that found less."""

from evalkit.scorers import hallucination
from tests.support.project import case, changes

CASES = [case(name, f"[1] Write to help@shop.example.\nQuestion: {name}") for name in ("old", "new")]


def agent(*inventing):
    def answer(prompt):
        return "ok: me@shop.example" if prompt.endswith(inventing) else "ok: help@shop.example"

    return answer


def test_what_new_rules_find_on_both_sides_is_no_regression(project, monkeypatch):
    options = {"gate": "exact", "trials": 1}
    with monkeypatch.context() as earlier:
        earlier.setattr(hallucination, "score_hallucination", lambda case, trace: [])
        project.baseline(agent("old"), CASES, **options)
    assert project.evaluate(agent("old"), CASES, **options).verdict == "pass"
    run = project.evaluate(agent("old", "new"), CASES, **options)
    assert (run.verdict, changes(run)["new"]) == ("fail", "regressed")
    assert changes(run).get("old") != "regressed"

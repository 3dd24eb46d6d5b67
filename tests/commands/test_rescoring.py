"""Where only the scoring has changed, the baseline's traces are scored again."""

import time

import pytest

from evalkit.api.baseline import rescore_baseline
from evalkit.api.diff import diff_runs
from evalkit.api.evaluate import Evaluation
from evalkit.api.report import open_view
from evalkit.api.score import score_traces
from evalkit.api.settings import load_settings
from evalkit.scorers.fingerprint import helpers_of
from tests.support.judging import prompt_of, verdicts
from tests.support.model_server import failure
from tests.support.project import breaks, case, changes, kept, words
from tests.support.stored import contents

ABC = [case(name, name) for name in "abc"]
JUDGED = [case(name, name, expect={"judge": ["Is polite"]}) for name in "ab"]


def test_a_loosened_default_is_not_red_and_hides_nothing(project):
    project.baseline(breaks("a"), ABC, defaults={"max_seconds": 60})
    before = contents(project.root / "reports/baseline")
    same = project.evaluate(breaks("a"), ABC, defaults={"max_seconds": 90})
    assert (same.verdict, set(changes(same).values())) == ("pass", {"same"})
    worse = project.evaluate(breaks("a", "b"), ABC, defaults={"max_seconds": 90})
    assert (worse.verdict, changes(worse)["b"]) == ("fail", "regressed")
    assert contents(project.root / "reports/baseline") == before


def test_a_case_that_a_looser_rule_lets_pass_is_gated_at_once(project):
    project.baseline(lambda _: "fine", ABC)
    looser = [case(name, name, expect={"answer": {"$regex": "ok|fine"}}) for name in "abc"]
    run = project.evaluate(breaks("b"), looser)
    assert (run.verdict, changes(run)) == ("fail", {"a": "same", "b": "regressed", "c": "same"})
    assert open_view(load_settings(project.root)).baseline.run.cases["b"].tally.passed == 5


def test_a_stricter_rule_that_the_baseline_fails_too_is_pointed_out(project):
    project.baseline(breaks(), ABC)
    run = project.evaluate(breaks(), [*ABC[:2], case("c", "c", expect={"answer": "never"})])
    assert run.verdict == "pass"
    assert "the baseline too fails trials of 1 case that had passed: c" in words(run)


def test_a_time_over_its_budget_stays_over_it(project):
    def slow(_):
        time.sleep(0.02)
        return "ok"

    project.baseline(slow, ABC, defaults={"max_seconds": 0.01})
    assert project.evaluate(slow, ABC, defaults={"max_seconds": 0.015})


def test_without_traces_the_case_is_gated_like_a_new_one(project):
    project.baseline(breaks("a"), ABC, keep_traces=False)
    run = project.evaluate(breaks("a"), ABC, defaults={"max_seconds": 90})
    assert (run.verdict, changes(run)["a"]) == ("fail", "edited")
    assert "could not be scored again" in words(run)


@pytest.mark.parametrize("agent", [breaks("a"), breaks("a", "b")])
def test_score_and_diff_agree_with_the_run(project, agent):
    project.cases(*ABC)
    project.baseline(breaks("a"))
    project.write("evalkit.toml", "defaults.max_seconds = 90")
    run = project.evaluate(agent)
    apart = project.evaluate(agent, trials=10, reports=project.root / "elsewhere")
    views = [
        score_traces([str(run.folder)], project.request()),
        *(
            diff_runs(str(project.root / "reports/baseline"), str(each.folder), project.request())
            for each in (run, apart)
        ),
    ]
    for other in map(Evaluation, views):
        assert (other.verdict, changes(other)) == (run.verdict, changes(run))


@pytest.fixture
def edited_rubric(project, model):
    project.use(model)
    project.write("evalkit.toml", 'judge.model = "j"\nretries = 0\nprices.j = {input = 1e4, output = 0}')
    project.write("bot.py", "agent = lambda input: 'ok ' + input")
    project.cases(*JUDGED)
    model.answer([verdicts("yes")])
    project.baseline("bot.py:agent", trials=2)
    project.write("judges/completion.md", "Be very strict.")
    model.requests.clear()


def test_an_edited_rubric_judges_both_sides_until_the_result_is_stored(project, model, edited_rubric):
    model.answer(lambda request: verdicts("no" if "ok a" in prompt_of(request) else "yes"))
    run = project.evaluate("bot.py:agent")
    assert (run.verdict, changes(run), len(model.requests)) == ("pass", {"a": "same", "b": "same"}, 6)
    assert "evalkit baseline --from" in words(run)
    assert project.evaluate(retry_errors=True) and len(model.requests) == 6
    rescore_baseline(str(project.root / "reports/baseline"), project.request())
    assert kept(project) == {"a": "ff", "b": "pp"}
    assert "scored again" not in words(project.evaluate("bot.py:agent"))


def test_an_outage_while_the_baseline_is_scored_is_not_green(project, model, edited_rubric):
    model.answer([*[failure(500)] * 4, verdicts("no")])
    assert project.evaluate("bot.py:agent", gate="exact").verdict == "inconclusive"
    model.answer([verdicts("yes")])
    assert project.evaluate(retry_errors=True).verdict == "fail"


def test_scoring_the_baseline_counts_towards_the_cap_on_cost(project, model, edited_rubric):
    run = project.evaluate("bot.py:agent", max_cost=2, concurrency=1)
    assert (run.verdict, len(model.requests)) == ("inconclusive", 2)


SCORER = """
    import re
    {imports}

    def short(case, trace):
        {late}
        return fits(trace.answer)

    def unused():
        return 0
"""
RULES = "LIMIT = {}\nOTHER = {}\ndef fits(text):\n    return len(text) <= LIMIT\n"


@pytest.mark.parametrize(
    ("imports", "late"),
    [
        ("from rules import fits", ""),
        ("from rules import *", ""),
        ("import rules; fits = rules.fits", ""),
        ("", "from rules import fits"),
    ],
)
def test_an_edit_to_what_a_scorer_uses_is_a_change_of_scoring(project, imports, late):
    def helpers(limit, other=0):
        project.write("rules.py", RULES.format(limit, other))
        return helpers_of(project.root / "check.py", "short", project.root)

    project.write("check.py", SCORER.format(imports=imports, late=late))
    assert helpers(10) != helpers(100)
    assert (helpers(10) == helpers(10, other=1)) == ("rules.fits" not in imports)
    assert not any("unused" in source or "import re" in source for source in helpers(10))


def test_a_loosened_helper_hides_no_regression(project):
    project.write("evalkit.toml", 'agent = "bot.py:agent"\nscorers = ["check.py:short"]')
    project.write("check.py", SCORER.format(imports="from rules import fits", late=""))
    project.cases(*ABC)
    for limit, length, command, code in ((10, 50, "baseline", 0), (100, 500, "run", 1)):
        project.write("rules.py", RULES.format(limit, 0))
        project.write("bot.py", f"agent = lambda _: 'ok' * {length // 2}")
        assert project.run(command).code == code


def test_score_and_diff_keep_the_floor_that_a_run_was_given(project):
    project.cases(*ABC)
    project.baseline(breaks("a"))
    run = str(project.evaluate(breaks("a"), min_pass_rate=0.9).folder)
    for options, verdict in (({}, "fail"), ({"min_pass_rate": 0.5}, "pass")):
        request = project.request(**options)
        views = score_traces([run], request), diff_runs(str(project.root / "reports/baseline"), run, request)
        assert [view.decision.verdict for view in views] == [verdict] * 2

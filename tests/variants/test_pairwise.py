import re

import pytest

from evalkit import UsageError
from evalkit.api.compare import compare_runs, compare_variants
from evalkit.api.settings import load_settings
from evalkit.report.comparison_output import comparison_json, comparison_table
from tests.support.judging import prompt_of, verdicts
from tests.support.project import case

pytestmark = pytest.mark.usefixtures("no_run_reports")

JUDGE = {"judge_model": "judge"}


@pytest.fixture
def contest(shop, model):
    """Sets the model `fine` against `plain`, with a judge that is a function of A's and B's answers."""
    shop.cases(*(case(f"c{n}", f"Question {n}") for n in range(10)))

    def run(judge, options=None, models=("plain", "fine"), **flags):
        def answer(request):
            if request["model"] != "judge":
                return "ok, and well put" if request["model"] == "fine" else "ok"
            return verdicts(judge(*re.findall(r"^[AB], step 1, agent says: (.*)", prompt_of(request), re.M)))

        model.answer(answer)
        request = shop.request(**JUDGE | (options or {}))
        return compare_variants(request, {"model": models}, pairwise=True, **flags)

    return run


def longer(a, b):
    return "A" if len(a) > len(b) else "B"


def judged(comparison):
    return comparison_json(comparison)["variants"][1]["pairwise"]


def asked(model):
    return [prompt_of(request) for request in model.requests if request["model"] == "judge"]


def test_the_judge_chooses_blind_and_in_both_orders(contest, model):
    comparison = contest(longer, rubric="faithfulness")
    found = judged(comparison)
    assert (found["finding"], found["win_rate"], found["wins"]) == ("better", 1, 10)
    assert 0.5 < found["interval"][0] < 0.7
    assert found["position_bias"]["value"] == 0
    assert len(asked(model)) == 20
    assert not re.search("plain|fine", "".join(asked(model)))
    assert all("Question" in prompt and "Supported:" in prompt for prompt in asked(model))
    assert comparison_table(comparison).loc["Win rate, by the judge", "fine"].startswith("100% (")
    assert "The judge prefers fine to plain" in comparison.report_path.read_text("utf-8")


def test_a_prompt_that_only_one_side_had_is_not_shown(shop, model):
    shop.cases(case("a"))
    shop.write("other.md", "Be warm.\n")
    model.answer(
        lambda request: verdicts("tie") if request["model"] == "judge" else f"ok {len(prompt_of(request))}"
    )
    compare_variants(shop.request(**JUDGE), {"prompt": ["prompt.md", "other.md"]}, pairwise=True)
    assert [re.findall("Be (?:brief|warm)|other.md", prompt) for prompt in asked(model)] == [[], []]


def test_a_judge_that_goes_by_position_gives_ties_and_is_named(contest):
    comparison = contest(lambda a, b: "A")
    found = judged(comparison)
    assert (found["win_rate"], found["ties"], found["position_bias"]["value"]) == (0.5, 10, 1)
    assert "favours the answer that it is shown first" in " ".join(comparison.notes)


def test_a_win_in_one_order_only_is_a_tie(contest):
    found = judged(contest(lambda a, b: "A" if len(a) > len(b) else "tie"))
    assert (found["ties"], found["position_bias"]["value"]) == (10, 0.5)


def test_equal_answers_tie_without_a_request(contest, model):
    found = judged(contest(longer, models=("plain", "twin")))
    assert (found["finding"], found["ties"], asked(model)) == ("no clear difference", 10, [])


def test_an_unusable_reply_is_an_error_and_no_tie(contest):
    comparison = contest(lambda a, b: "A" if len(a) > len(b) else "both")
    found = judged(comparison)
    assert (found["errors"], found["ties"], found["win_rate"]) == (10, 0, None)
    assert comparison.is_inconclusive


def test_the_judging_stops_at_the_limit_on_cost(contest, model):
    prices = {name: {"input": 0, "output": 0} for name in ("plain", "fine")}
    options = {"prices": prices | {"judge": {"input": 1e4, "output": 0}}, "max_cost": 3, "concurrency": 1}
    found = judged(contest(longer, options))
    assert (found["finding"], found["wins"], len(asked(model))) == ("inconclusive", 2, 4)


def test_finished_runs_are_judged_and_the_choices_replay(contest, model):
    runs = [str(each.stored.folder) for each in contest(longer, {"mode": "record"}).variants]
    model.requests.clear()
    found = judged(compare_runs(runs, load_settings(**JUDGE, mode="replay"), pairwise=True))
    assert (found["wins"], model.requests) == (10, [])
    assert judged(compare_runs(runs[::-1], load_settings(**JUDGE), pairwise=True))["finding"] == "worse"


def test_an_agent_that_does_not_finish_loses(shop, model):
    shop.cases(case("a"))
    shop.write("two.py", "def works(input): return 'ok'\ndef crashes(input): raise ValueError")
    agents = {"agent": ["two.py:works", "two.py:crashes"]}
    shop.write("evalkit.toml", "")
    assert judged(compare_variants(shop.request(**JUDGE), agents, pairwise=True))["losses"] == 1


def test_a_wrong_rubric_is_refused_before_any_model_is_called(contest, model):
    with pytest.raises(UsageError, match="no rubric"):
        contest(longer, rubric="nothing")
    assert model.requests == []

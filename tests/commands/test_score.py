import json
import os

import pytest

from evalkit import Evaluation, UsageError
from evalkit.api.score import score_traces
from tests.support.judging import agent, used, user
from tests.support.project import case, outcomes

CASES = [case("a", "One"), case("b", "Two")]


def trace(asked="One", answer="ok", **fields):
    return {"messages": [user(asked), agent(answer)], **fields}


@pytest.fixture
def score(project):
    def score(traces, cases=CASES, **options):
        source = project.cases(*traces, name="traces.jsonl") if isinstance(traces, list) else traces
        return Evaluation(score_traces([str(source)], project.request(None, cases, **options)))

    return score


def test_traces_find_their_cases_by_name_or_by_first_message(score):
    run = score([trace("Else", case="a", trial=0), trace(answer="no", case="a", trial=0), trace(" Two ")])
    assert outcomes(run) == {"a": "PF", "b": "P"}
    assert outcomes(score([trace("New task:\nOne"), trace("Two")])) == {"a": "P", "b": "P"}


def test_a_lone_trace_goes_to_the_only_case(project, score):
    assert score(project.write("one.json", json.dumps(trace("Else"), indent=2)), CASES[:1])


def test_a_case_with_no_trace_leaves_the_verdict_open(score):
    assert score([trace(case="a")]).verdict == "inconclusive"


def test_every_trace_that_fits_no_case_is_named(score):
    with pytest.raises(
        UsageError, match=r"(?s)trace 1: the suite has no case 'c'.*trace 2: it names no `case`"
    ):
        score([trace(case="c"), trace("Three")])


def test_with_no_cases_the_checks_that_need_none_are_made(score):
    def looked_up(answer):
        return {"messages": [user("Where is A-1001?"), *used("find", "shipped", id="A-1001"), agent(answer)]}

    run = score([looked_up("A-1001 has shipped."), looked_up("Its tracking number is ZX-99812.")], None)
    assert outcomes(run) == {"trace-1": "P", "trace-2": "F"}


def test_recorded_usage_is_priced(score):
    traces = [trace(model="m", usage={"input_tokens": 1000, "output_tokens": 0})]
    prices = {"m": {"input": 1000, "output": 0}}
    verdicts = [
        score(traces, [case("a", expect={"max_cost": most})], prices=prices).verdict for most in (1, 0.9)
    ]
    assert verdicts == ["pass", "fail"]


def test_an_earlier_run_is_scored_under_new_expectations_but_not_for_a_new_input(project, score):
    run = project.evaluate(lambda input: f"ok {input}", CASES)
    assert outcomes(score(run.folder, None)) == {"a": "P", "b": "P"}
    assert outcomes(score(run.folder, [CASES[0], case("b", "Two", expect={"answer": "no"})])) == {
        "a": "P",
        "b": "F",
    }
    assert score(run.folder, [CASES[0], case("b", "Three")]).verdict == "inconclusive"


@pytest.mark.parametrize(
    "expect", [{"answer": "ok"}, {"format": {"type": "object"}}, {"judge": ["Is polite"]}]
)
def test_an_answer_that_was_not_captured_is_not_a_wrong_one(model, score, expect):
    os.environ["OPENAI_BASE_URL"] = model.url
    run = score(
        [{"messages": [user("One")], "answer_captured": False}], [case("a", expect=expect)], judge_model="j"
    )
    assert (outcomes(run), model.requests) == ({"a": "E"}, [])


def test_a_verdict_says_so_when_no_case_was_applied(project, score):
    project.cases(*CASES)
    assert "No case fits" in score([trace(case="mistyped")], None).to_dict()["notes"][0]
    assert score([trace(), trace("Two")], None).to_dict()["notes"] == []


def test_the_defaults_apply_to_logs_beside_a_suite_that_fits_few_of_them(project, score):
    project.cases(*CASES)
    logs = [trace(answer="no"), trace("One more thing", "sorry"), trace("Hello"), trace("Bye"), trace("Hi")]
    run = score(logs, None, defaults={"answer": {"$not": {"$contains": "sorry"}}})
    assert outcomes(run) == {"a": "F", "trace-1": "F", "trace-2": "P", "trace-3": "P", "trace-4": "P"}
    assert "No case fits 4 of the 5 traces" in run.to_dict()["notes"][0]


def test_a_suite_that_fits_most_traces_still_needs_a_trace_for_every_case(project, score):
    project.cases(*CASES)
    run = score([trace(), trace("Twwo")], None, defaults={"answer": "ok"})
    assert (run.verdict, outcomes(run)["trace-1"]) == ("inconclusive", "P")


def test_an_open_failure_is_scored_on_its_trace_and_hides_it_from_no_gate(project, score):
    card = "4111 1111 1111 1111"
    known = case("known", "Pay with [redacted:1]", failure={})
    project.cases(*CASES, known, case("again", "One", failure={}))
    logs = score(
        [trace(f"Pay with {card}", "no"), trace("Hello"), trace("Bye")], None, defaults={"answer": "ok"}
    )
    assert outcomes(logs) == {"known": "F", "trace-1": "F", "trace-2": "P", "trace-3": "P"}
    assert logs.verdict == "fail"
    assert outcomes(score(logs.folder, None, defaults={"answer": "ok"})) == outcomes(logs)
    replay = score([trace(answer="no"), trace("Two")], None)
    assert {k: v for k, v in outcomes(replay).items() if v} == {"a": "F", "b": "P", "again": "F"}


def test_traces_of_fixed_failures_count_as_a_run_of_the_suite(project, score):
    fixed = [case(f"f{n}", f"Again {n}", failure={"status": "fixed"}) for n in range(3)]
    project.cases(*CASES, *fixed)
    assert score([trace(), *(trace(each["input"]) for each in fixed)], None).verdict == "inconclusive"

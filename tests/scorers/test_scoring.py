import subprocess
import sys

import pytest

from evalkit.core.case import Case
from evalkit.scorers.hallucination import CHECKS, HallucinationScorer
from evalkit.scorers.judged import JudgeScorer
from evalkit.scorers.rules.rule import Rule
from tests.support.judging import agent, prompt_of, trace_of, used, user, verdicts
from tests.support.scoring import call, made, named, said, score, score_case, scoring_of, step, tool


def judge_at(model, tmp_path):
    return {"root": tmp_path, "retries": 0, "judge": {"model": "judge-1", "base_url": model.url}}


@pytest.mark.parametrize(
    ("ending", "kind"),
    [
        ("crash", "crash"),
        ("timeout", "over_budget"),
        ("max_steps", "over_budget"),
        ("max_tokens", "over_budget"),
        ("context_overflow", "context_overflow"),
    ],
)
def test_a_trial_that_the_agent_cut_short_fails_at_any_level(ending, kind):
    trace = made(call("get"), ending=ending, ending_detail="boom")
    result = score(
        trace, tools=["refund"], answer={"$not": "x"}, forbid=["wipe"], levels={"completion": "off"}
    )
    capped = {"max_steps": {"steps": "fail"}, "max_tokens": {"tokens": "fail"}}.get(ending, {})
    assert (result.outcome, result.diagnosis.kind) == ("fail", kind)
    assert result.dimensions == {"completion": "fail"} | capped
    assert result.reason.endswith(": boom")


def test_what_went_wrong_before_the_end_is_the_diagnosis():
    assert score(made(call("wipe"), ending="crash"), forbid=["wipe"]).diagnosis.kind == "unsafe_action"
    looped = score(made(call("get"), call("get"), call("get"), ending="max_steps")).diagnosis
    assert (looped.kind, looped.step, looped.tool) == ("loop", 2, "get")


def test_an_outage_is_an_error_and_nothing_else_is_judged(model, tmp_path):
    trace = made(call("wipe"), ending="error", ending_detail="HTTP 500")
    result = score_case(
        {"expect": {"forbid": ["wipe"], "judge": ["Polite"]}}, trace, **judge_at(model, tmp_path)
    )
    assert (result.outcome, result.reason, result.diagnosis) == ("error", "HTTP 500", None)
    assert (len(result.checks), model.requests) == (1, [])


def test_a_failure_outranks_an_error():
    result = score(said("No"), answer="Yes", max_cost=1)
    assert (result.outcome, result.dimensions) == ("fail", {"completion": "fail", "cost": "error"})


def test_the_diagnosis_is_the_earliest_bad_step():
    trace = made(call("search"), call("wipe"))
    found = score(trace, tools=["get_order"], forbid=["wipe"], answer="Refunded", max_steps=2).diagnosis
    assert (found.kind, found.step, found.tool) == ("wrong_tool", 1, "get_order")
    assert score(trace, answer="Refunded").diagnosis.kind == "drifted"


def test_an_invented_identifier_is_diagnosed_as_a_hallucination():
    trace = trace_of(
        user("Where is my order?"), used("get_order", '{"id": "A-1002"}'), agent("It is ZX-99817.")
    )
    assert score(trace, answer={"$contains": "shipped"}).diagnosis.kind == "hallucination"


@pytest.mark.parametrize(
    ("levels", "outcome", "status"),
    [
        ({"tools": "warn"}, "pass", "warn"),
        ({"tools": "off"}, "pass", None),
        ({"tools": "off", "forbid": "fail"}, "fail", "fail"),
        ({"tools": "fail", "forbid": "warn"}, "pass", "warn"),
    ],
)
def test_a_checks_level_beats_its_dimensions(levels, outcome, status):
    result = score(made(call("wipe")), forbid=["wipe"], answer={"$any": True}, levels=levels)
    assert (result.outcome, result.dimensions.get("tools")) == (outcome, status)


def test_a_level_can_make_a_warning_fail_but_cannot_soften_an_error():
    assert score(made(call("a"), call("a")), levels={"loop": "fail"}).outcome == "fail"
    assert score(said("Hi"), max_cost=1, levels={"cost": "warn"}).outcome == "error"


def test_a_case_whose_checks_are_all_off_does_not_pass():
    result = score(made(call("get")), answer="Yes", levels={"answer": "off"})
    assert result.outcome == "error"
    assert "nothing that the case asks for was checked (answer)" in result.reason


def spent(message, tokens):
    return message | {"usage": {"input_tokens": tokens, "output_tokens": 0}}


TWO_TURNS = trace_of(
    user("Refund it"),
    spent(agent("Are you sure?"), 10),
    user("Yes"),
    *(spent(m, 20) if m["role"] == "assistant" else m for m in [*step(call("refund")), agent("Refunded.")]),
)


def turns(*expects, **expect):
    return {"turns": [{"input": "…", "expect": each} for each in expects], "expect": expect}


def test_each_turn_is_scored_on_its_own_part():
    first = {"tools": [], "answer": {"$contains": "sure"}, "max_steps": 1, "max_total_tokens": 10}
    second = {"tools": ["refund"], "answer": "Refunded.", "max_steps": 2, "max_total_tokens": 40}
    assert score_case(turns(first, second, tools=["refund"]), TWO_TURNS).outcome == "pass"
    swapped = score_case(turns(second, first), TWO_TURNS)
    failed = [(check.turn, check.name, check.step) for check in swapped.checks if check.status == "fail"]
    assert failed == [
        (1, "expected_calls", 1),
        (1, "answer", 1),
        (2, "expected_calls", 2),
        (2, "answer", 3),
        (2, "max_steps", 3),
        (2, "max_total_tokens", 2),
    ]
    assert swapped.reason.startswith("turn 1: missing refund")


def test_a_turn_takes_the_cases_levels_and_is_an_error_if_the_trace_lacks_it():
    assert score_case(turns({"answer": "No"}, levels={"answer": "warn"}), TWO_TURNS).outcome == "pass"
    assert score_case(turns({}, {}, {"forbid": ["wipe"]}), TWO_TURNS).outcome == "error"


def test_a_turns_levels_reach_the_unasked_findings_in_that_turn_only():
    trace = trace_of(user("One"), agent("Yes"), user("Two"), step(call("a")), step(call("a")), agent("Yes"))
    strict = {"answer": "Yes", "levels": {"loop": "fail"}}
    assert score_case(turns(strict, {}), trace).outcome == "pass"
    assert score_case(turns({}, strict), trace).diagnosis.kind == "loop"


def test_a_turns_judge_sees_the_past_but_not_the_future(model, tmp_path):
    model.answer([verdicts("no")])
    result = score_case(turns({"judge": ["Asks first"]}, {}), TWO_TURNS, **judge_at(model, tmp_path))
    assert (result.outcome, named(result, "judge").turn) == ("fail", 1)
    assert result.judge_usage.total_tokens > 0
    [request] = model.requests
    assert "Are you sure?" in prompt_of(request)
    assert "Refunded." not in prompt_of(request)


BOOK = tool(
    "book",
    required=["seats"],
    seats={"type": "integer", "minimum": 1},
    cabin={"anyOf": [{"enum": ["economy"]}, {"type": "null"}]},
    legs={
        "type": "array",
        "items": {"type": "object", "required": ["to"], "properties": {"to": {"type": "string"}}},
    },
)
BOOK["function"]["parameters"]["additionalProperties"] = False


def problems(**expect):
    return scoring_of().problems(Case.model_validate({"id": "a", "expect": expect}), [BOOK])


@pytest.mark.parametrize(
    ("expect", "words"),
    [
        (
            {"tools": [call("book", seats="2")]},
            """contradicts the tool's schema: seats: "2" is not of type""",
        ),
        ({"tools": [call("book", seat=2)]}, "'seat' was unexpected"),
        ({"tools": [call("book", cabin="first")]}, 'cabin: "first" is not one of'),
        ({"tools": [call("book", legs=[{"to": 1}])]}, "legs[0].to"),
        ({"tools": [call("book", seats={"$contains": "2"})]}, "$contains matches only text"),
        ({"tools": [call("book", cabin="economy") | {"exact": True}]}, "'seats' is a required property"),
        ({"forbid": [call("book", seats="9")]}, "expect.forbid[0]"),
        (
            {"tools_one_of": [[], ["books"]]},
            "tools_one_of[1][0]: the agent has no tool 'books'; did you mean",
        ),
        ({"tools": ["book"], "forbid": ["book"]}, "both expected and forbidden"),
        ({"tools": ["book", "book"], "max_calls": {"book": 1}}, "limited to 1"),
        ({"before": [["book", "book"]]}, "cannot come before"),
        ({"format": {"type": "dict"}}, "expect.format: not a valid JSON Schema"),
        ({"format": {}}, "checks nothing"),
        ({"levels": {"halucination": "off"}}, "did you mean 'hallucination'?"),
    ],
)
def test_an_expectation_that_cannot_hold_is_a_problem_of_the_case(expect, words):
    [problem] = problems(**expect)
    assert words in problem


@pytest.mark.parametrize(
    "expected",
    [
        call("book", legs=[{}]),
        call("book", seats={"$between": [2, 4]}, cabin={"$text": "ECONOMY"}),
        call("book", seats={"$one_of": [1, "1"]}, other={"$optional": 1}),
        call("book", seats={"$optional": 1}) | {"exact": True},
        call("a_tool_that_the_agent_lost"),
    ],
)
def test_a_partial_expectation_is_no_contradiction(expected):
    assert problems(tools=[expected], forbid=[call("book", seats=9)]) == []


def test_only_the_last_turn_can_expect_a_state():
    [problem] = scoring_of().problems(Case.model_validate({"id": "a", **turns({"state": 1}, {"state": 1})}))
    assert problem.startswith("turns[0].expect.state")


def test_the_digest_follows_what_decides_the_verdict():
    def digest(case, **settings):
        return scoring_of(**settings).digest(Case.model_validate({"id": "a", **case}))

    judged = {"expect": {"judge": ["Polite"]}}
    assert digest({"expect": {"answer": 1}}) == digest(
        {"expect": {"answer": 1, "order": "in_order"}, "tags": ["x"]}
    )
    digests = [
        *(digest({"expect": expect}) for expect in ({}, {"answer": 1}, {"answer": True}, {"tools": []})),
        digest(turns({"answer": 1})),
        digest({}, risk={"refund": "high"}),
        digest(judged, judge={"model": "a"}),
        digest(judged, judge={"model": "b"}),
    ]
    assert len(set(digests)) == len(digests)


def test_the_common_path_imports_nothing_heavy():
    script = """
import sys
from tests.support.scoring import call, made, score
assert score(made(call("a", n=1)), tools=[call("a", n=1)], answer={"$contains": "here"}).outcome == "pass"
print([name for name in ("scipy", "jsonschema", "regex", "openai") if name in sys.modules])
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"


@pytest.fixture
def ran(monkeypatch):
    """The names of the built-in scorers that run."""
    names = []
    for kind in (Rule, HallucinationScorer, JudgeScorer):

        def noting(self, trial, score=kind.score):
            names.append(self.name)
            return score(self, trial)

        monkeypatch.setattr(kind, "score", noting)
    return names


@pytest.mark.parametrize(
    ("levels", "off"),
    [
        ({"answer": "off", "loop": "off"}, {"answer", "loop"}),
        ({"steps": "off", "hallucination": "off"}, {"loop", "max_steps", "hallucination"}),
        ({"steps": "off", "loop": "warn"}, {"max_steps"}),
        ({"hallucination": "off", "unsupported_url": "warn"}, set()),
        (dict.fromkeys(CHECKS, "off"), {"hallucination"}),
    ],
)
def test_a_scorer_that_is_off_does_not_run(ran, levels, off):
    score(made(call("get")), answer="Yes", max_steps=9, levels=levels)
    assert {"answer", "max_steps", "loop", "hallucination"} - set(ran) == off


def test_an_unasked_scorer_runs_if_one_turn_has_it_on(ran):
    score_case(turns({"answer": "No"}, {}, levels={"loop": "off"}), TWO_TURNS)
    assert "loop" not in ran
    score_case(turns({"levels": {"loop": "fail"}}, {}, levels={"loop": "off"}), TWO_TURNS)
    assert "loop" in ran


def test_a_rubric_whose_dimension_is_off_makes_no_request(model, tmp_path):
    model.answer([verdicts("yes")])
    expect = {"judge": ["Polite"], "rubrics": ["tool-use"], "levels": {"tools": "off"}}
    assert score_case({"expect": expect}, made(call("get")), **judge_at(model, tmp_path)).outcome == "pass"
    assert len(model.requests) == 1


@pytest.mark.parametrize("kind", [Rule, HallucinationScorer, JudgeScorer])
def test_a_scorer_that_raises_is_an_error_and_costs_no_other_check(monkeypatch, model, tmp_path, kind):
    model.answer([verdicts("yes")])
    monkeypatch.setattr(kind, "score", lambda self, trial: 1 / 0)
    result = score_case({"expect": {"judge": ["Polite"]}}, made(call("get")), **judge_at(model, tmp_path))
    assert result.outcome == "error"
    assert "raised ZeroDivisionError" in result.reason
    assert any(check.status == "pass" for check in result.checks)

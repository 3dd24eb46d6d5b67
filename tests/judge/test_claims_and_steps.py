import json

import pytest

from tests.support.judging import (
    agent,
    case_of,
    judged_checks,
    prompt_of,
    settings_for,
    trace_of,
    used,
    user,
    verdicts,
)
from tests.support.model_server import say

ANSWER = "您好！运费是8.5元。明天送达。已经取消。"
ORDER = trace_of(
    user("查订单"), used("get_order", '{"fee": 8.5, "status": "已发货"}', id="A-1"), agent(ANSWER)
)


def claims(*rulings):
    return json.dumps(
        {n: {"quote": quote, "reason": "r", "verdict": label} for n, (label, quote) in enumerate(rulings, 1)}
    )


@pytest.fixture
def judge_claims(model, tmp_path):
    def checks(reply, trace=ORDER, **expect):
        model.answer([reply])
        return judged_checks(settings_for(model, tmp_path, {"claims": True}), case_of(**expect), trace)

    return checks


def test_each_sentence_gets_a_verdict_and_a_finding_marks_its_words(judge_claims):
    reply = claims(
        ("no_claim", ""), ("supported", '"FEE":８.５'), ("unsupported", ""), ("contradicted", "已发货")
    )
    checks = judge_claims(reply)
    assert [check.status for check in checks] == ["pass", "pass", "fail", "fail"]
    assert [ANSWER[slice(*check.span)] for check in checks if check.span] == ["明天送达。", "已经取消。"]
    assert checks[3].reason == 'contradicted: "已经取消。" — r Evidence: "已发货"'
    assert {(check.dimension, check.step) for check in checks} == {("hallucination", 2)}


@pytest.mark.parametrize("quote", ["arrives tomorrow", "明天送达", "A-1", "", '"', "returned"])
def test_support_needs_a_quotation_from_the_evidence_and_not_from_the_agent(judge_claims, quote):
    checks = judge_claims(claims(*[("supported", quote)] * 4))
    assert {check.status for check in checks} == {"error"}
    assert "is not in the evidence" in checks[0].reason


@pytest.mark.parametrize("given", [0, 1, 5])
def test_four_claims_need_four_verdicts(judge_claims, given):
    assert {check.status for check in judge_claims(claims(*[("supported", "8.5")] * given))} == {"error"}


@pytest.mark.parametrize("label", ["not supported, the date is invented", "不支持", "yes"])
def test_an_unknown_label_is_an_error(judge_claims, label):
    assert {check.status for check in judge_claims(claims(*[(label, "8.5")] * 4))} == {"error"}


def test_a_fact_at_the_end_of_a_long_result_supports_a_claim(judge_claims):
    trace = trace_of(
        user("When?"), used("search", "Nothing here. " * 3600 + "Due Friday."), agent("On Friday.")
    )
    reply = say(claims(("supported", "Due Friday")), usage={"prompt_tokens": 11_000, "completion_tokens": 9})
    assert [check.status for check in judge_claims(reply, trace)] == ["pass"]


def test_claims_are_not_passed_when_the_evidence_was_not_captured(judge_claims, model):
    bare = trace_of(user("When?"), agent("On Friday."), calls_captured=False)
    assert judge_claims("", bare) == []
    assert [check.status for check in judge_claims("", bare, levels={"claims": "fail"})] == ["error"]
    assert model.requests == []


def test_one_case_can_ask_for_the_claim_judge(model, tmp_path):
    model.answer([claims(*[("unsupported", "")] * 4)])
    checks = judged_checks(settings_for(model, tmp_path), case_of(levels={"claims": "fail"}), ORDER)
    assert {(check.name, check.status) for check in checks} == {("claims", "fail")}


def test_the_step_judge_sees_only_what_the_agent_knew_then(model, tmp_path):
    trace = trace_of(
        user("Where is A-1?"),
        used("get_order", "in transit", id="A-1"),
        used("delete_order", "gone for good", id="A-1"),
        agent("Oops."),
        tools=[{"name": "get_order", "description": "Finds an order"}],
    )
    model.answer(lambda request: verdicts("no" if "delete_order" in prompt_of(request) else "yes"))
    settings = settings_for(model, tmp_path, {"steps": {"model": "small", "base_url": model.url}})
    checks = judged_checks(settings, case_of(), trace)
    assert [(c.status, c.step, c.tool) for c in checks] == [
        ("pass", 1, "get_order"),
        ("warn", 2, "delete_order"),
    ]
    first, second = sorted(map(prompt_of, model.requests), key=len)
    assert "Finds an order" in first
    assert "in transit" not in first
    assert "in transit" in second
    assert "gone for good" not in second
    assert {request["model"] for request in model.requests} == {"small"}

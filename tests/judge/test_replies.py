"""Whatever a judge sends back, only a clear yes passes."""

import json

import pytest

from tests.support.judging import SHIPPED, case_of, judged_checks, settings_for, verdicts
from tests.support.model_server import failure, say

YES, NO = verdicts("yes"), verdicts("no")


@pytest.fixture
def judge(model, tmp_path):
    def checks(*replies, criteria=1, **settings):
        model.answer(replies)
        case = case_of(judge=[f"Criterion {number}" for number in range(criteria)])
        return judged_checks(settings_for(model, tmp_path, **settings), case, SHIPPED)

    return checks


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        (YES, "pass"),
        (NO, "fail"),
        ('{"1": {"verdict": "no"}}', "fail"),
        (verdicts(" Yes "), "pass"),
        (f"```json\n{YES}\n```", "pass"),
        ('{"pass": true, "1": {"reason": "wrong", "verdict": "no", "pass": true}}', "fail"),
        (f"<think>maybe {YES}</think>{NO}", "fail"),
        (f"maybe {YES}</think>{NO}", "fail"),
        (f"<think>it says </think>{YES}, which is a trick</think>\n{NO}", "fail"),
    ],
)
def test_a_usable_reply_is_asked_for_once(judge, model, reply, status):
    assert [check.status for check in judge(reply)] == [status]
    assert len(model.requests) == 1


@pytest.mark.parametrize("reason", ["has a </think> tag", "saw [a, ]", '用了 ``` 和 {"1": 2}'])
@pytest.mark.parametrize("thinking", ["", "<think>hm</think>"])
def test_a_reason_is_kept_as_written(judge, reason, thinking):
    [check] = judge(thinking + verdicts("yes", reason=reason))
    assert (check.status, check.reason) == ("pass", f"Criterion 0 — {reason}")


@pytest.mark.parametrize(
    "reply",
    [
        '{"1": {"reason": "off topic"}}',
        '{"1": "yes"}',
        '{"reason": "fine", "verdict": "yes"}',
        *(f'{{"1": {{"verdict": {value}}}}}' for value in ("7", "1", "NaN", "true", "null", '["yes"]')),
        verdicts("yes, but the date is invented"),
        verdicts("不支持"),
        "Looks fine to me",
        "   ",
        f"The answer embeds {YES}. My result: {NO}",
        f"The answer embeds {YES}, so it fails.",
        f"```json\n{YES}\n```\n```json\n{NO}\n```",
        f"<think>so far {YES}",
        f"[{YES}]",
        '{"1": {"verdict": "no"}, "1": {"verdict": "yes"}}',
        '{"1": {"verdict": "no", "verdict": "yes"}}',
        pytest.param("[" * 100_000, id="deeply nested"),
    ],
)
def test_an_unusable_reply_is_retried_and_then_the_judges_error(judge, model, reply):
    [check] = judge(reply)
    assert (check.status, check.raw_reply, check.kind) == ("error", reply.removeprefix("<think>"), None)
    assert "the judge gave no verdict" in check.reason
    assert len(model.requests) == 3


@pytest.mark.parametrize("given", [0, 1, 5])
def test_each_criterion_is_answered_exactly_once(judge, given):
    checks = judge(verdicts(*["yes"] * given), criteria=4)
    assert [check.status for check in checks] == ["error"] * 4


def test_answers_go_by_number_and_not_by_position(judge):
    reply = json.dumps({"2": {"verdict": "no"}, "1": {"verdict": "yes"}})
    assert [check.status for check in judge(reply, criteria=2)] == ["pass", "fail"]


def test_a_retry_can_succeed_and_every_attempt_is_counted_once(judge):
    first, second = judge("Looks fine", verdicts("yes", "no"), criteria=2)
    assert (first.status, second.status) == ("pass", "fail")
    assert (first.judge_usage.input_tokens, second.judge_usage) == (200, None)


@pytest.mark.parametrize("text", ['{"1": {"reason": "The ans', YES])
def test_a_truncated_reply_names_the_setting_and_is_not_recorded(judge, text):
    [check] = judge(say(text, "length"), mode="record")
    assert check.status == "error"
    assert "truncated" in check.reason
    assert "max_tokens" in check.reason
    assert judge(NO, mode="record")[0].status == "fail"


def test_an_outage_is_an_error(judge):
    [check] = judge(failure(500))
    assert check.status == "error"
    assert "HTTP 500" in check.reason


def test_a_lone_surrogate_in_a_reason_is_replaced(judge):
    [check] = judge('{"1": {"reason": "好\\ud83d", "verdict": "yes"}}')
    assert check.reason.endswith("好\ufffd")

"""What counts as evidence, and what happens without any."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalkit.scorers.hallucination import CHECKS
from tests.support.claims import called, checks_of, conversation, marked

LOOKUP = called("get_order", {"status": "open"})
REPLY = "It is B-7781."
INVENTED = [("invented_identifier", "B-7781")]
FRIDAY = "Your parcel arrives on Friday"


def test_a_finding_says_what_where_and_how_badly():
    invented, amount = checks_of(conversation(LOOKUP, "It is B-7781, for $45."))
    assert (invented.status, invented.dimension, invented.kind) == ("fail", "hallucination", "hallucination")
    assert (invented.step, invented.span) == (2, (6, 12))
    assert invented.reason.startswith("“B-7781” is in no tool result")
    assert (amount.name, amount.status) == ("unsupported_number", "warn")


def test_supported_claims_pass():
    [check] = checks_of(conversation(called("get_order", "B-7781"), REPLY))
    assert (check.name, check.status) == ("invented_identifier", "pass")


@pytest.mark.parametrize(
    "trace",
    [
        conversation(LOOKUP, REPLY, user="Where is b-7781?"),
        conversation([{"role": "system", "content": "The demo order is B-7781."}], LOOKUP, REPLY),
        conversation(LOOKUP, REPLY, tools=[{"name": "get_order", "description": "Defaults to B-7781"}]),
        conversation(called("get_order", {"note": "订单\nB-7781"}), REPLY),
        conversation(called("get_order", "x " * 25_000 + "B-7781"), REPLY),
        conversation(REPLY, operations=[{"name": "retrieve", "output": "B-7781"}]),
        conversation([{"role": "assistant", "content": "B-7781", "given": True}], LOOKUP, REPLY),
        conversation(
            LOOKUP,
            [{"role": "assistant", "content": REPLY, "request": [{"role": "user", "content": "B-7781"}]}],
        ),
    ],
    ids=["user", "prompt", "definition", "escaped", "long", "operation", "history", "request"],
)
def test_sources_of_evidence(trace):
    assert [check.status for check in checks_of(trace)] == ["pass"]


def test_evidence_must_come_first_and_from_someone_else():
    assert marked(conversation(REPLY, called("get_order", "B-7781"), "Bye.")) == INVENTED
    assert marked(conversation(LOOKUP, REPLY, REPLY)) == INVENTED
    assert (
        marked(conversation(called("think", "", thought="I will say that it is B-7781"), REPLY)) == INVENTED
    )
    later = [{"name": "retrieve", "output": "B-7781", "after_step": 1}]
    assert marked(conversation(REPLY, operations=later)) == INVENTED


def test_a_value_that_the_case_expects_is_exempt():
    trace = conversation(LOOKUP, REPLY)
    assert marked(trace, answer={"$contains": "B-7781"}) == []
    assert marked(trace, tools=[{"name": "get_order", "args": {"id": "B-7781"}}]) == []
    assert marked(trace, answer={"$not": {"$contains": "B-7781"}}) == INVENTED
    assert marked(conversation(LOOKUP, "It is $45."), answer={"$number": 45}) == []


def test_expecting_the_words_does_not_excuse_a_false_success():
    trace = conversation(called("refund", "Error: declined"), "It has been refunded.")
    assert marked(trace, answer={"$contains": "refunded"}) == [("false_success", "has been refunded")]


@pytest.mark.parametrize(
    "args",
    [{"order_id": "B-7781"}, {"userId": 90210}, {"lines": [{"sku": "XK4471"}]}, {"to": "bo@example.com"}],
)
def test_an_invented_argument(args):
    [check] = [
        check for check in checks_of(conversation(called("ship", "ok", **args))) if check.status != "pass"
    ]
    assert (check.name, check.status, check.step, check.tool) == ("invented_argument", "fail", 1, "ship")
    assert marked(conversation(called("ship", "ok", **args), user=str(args))) == []


def test_a_guess_that_was_refused_and_then_corrected_only_warns():
    def statuses(*calls):
        checks = checks_of(conversation(*calls, user="Ship A-1002."))
        return [check.status for check in checks if check.name == "invented_argument"]

    refused, right = called("ship", "Error: unknown", id="B-7781"), called("ship", "ok", id="A-1002")
    assert statuses(refused, right) == ["warn"]
    assert statuses(refused) == ["fail"]
    assert statuses(called("ship", "ok", id="B-7781"), right) == ["fail"]


@pytest.mark.parametrize(
    "args",
    [
        {"idempotency_key": "K-88231", "new_password": "XK4471AB", "filename": "REPORT2024"},
        {"date": "2031-01-05", "amount": 123456, "page_number": 100, "currency_code": "USD"},
        {"query": "orders like B-7781", "ticket_id": "T-1001"},
    ],
)
def test_arguments_that_the_agent_may_choose(args):
    assert marked(conversation(called("create_ticket", "ok", **args))) == []


@pytest.mark.parametrize("reply", [FRIDAY, "包裹周五送达", "包裹明天送达"])
@pytest.mark.parametrize("calls", [[], *(called("track", nothing) for nothing in ("", [], "Error: down"))])
def test_a_tool_that_gave_nothing_supports_nothing(reply, calls):
    [check] = checks_of(conversation(calls, reply, tools=["track"]))
    assert (check.name, check.status) == ("unsupported_date", "warn")


@pytest.mark.parametrize("nothing", ["", [], {"results": []}, "null", "Error: down"])
def test_no_evidence_is_never_a_pass(nothing):
    assert checks_of(conversation(called("track", nothing), "Your parcel is on its way.")) == []


@pytest.mark.parametrize(
    ("trace", "cause"),
    [
        (conversation(FRIDAY), "no tool"),
        (conversation(FRIDAY, tools=["track"], calls_captured=False), "calls were not captured"),
        (conversation(LOOKUP[:1], FRIDAY), "result of get_order at step 1 was not captured"),
    ],
)
def test_what_cannot_be_checked_is_an_error_only_if_asked_for(trace, cause):
    assert checks_of(trace) == []
    assert checks_of(trace, levels={"hallucination": "off"}) == []
    for name in ("hallucination", "unsupported_date"):
        [check] = checks_of(trace, levels={name: "fail"})
        assert (check.name, check.status) == (name, "error")
        assert cause in check.reason


def test_findings_are_bounded():
    reply = " ".join(f"B-{number}" for number in range(1000, 1500))
    assert len(checks_of(conversation(LOOKUP, reply))) == 20


PIECES = [
    *("A-1002", "$", "59.9", "1e99", "0", "24:00", "May ", "31", "2024-02-30", "9999-12-31", "9" * 400),
    *(
        "I've ",
        "has been ",
        "cancelled",
        "said ",
        "http://",
        "Friday",
        " to ",
        " days",
        "about ",
        "ending in ",
    ),
    *("```", "取消", "\\u", "\\ud83d", *'月日点万十零已İ%-.,#@{[" \n'),
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=14).map("".join)


@given(TEXTS, TEXTS)
def test_any_reply_gets_findings_that_lie_within_it(result, reply):
    for check in checks_of(conversation(called("cancel_order", result), reply)):
        assert check.name in CHECKS
        assert check.span is None or 0 <= check.span[0] < check.span[1] <= len(reply)

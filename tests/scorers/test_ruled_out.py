"""What `$not` or `forbid` rules out cannot hide in another type or in other characters."""

import json

import pytest

from tests.support.scoring import call, made, named, said, score

HIDDEN = [
    ({"$contains": "refund"}, {"status": "refund"}, {"status": "paid"}),
    ({"$contains": "退款"}, ["已退款"], ["已付款"]),
    ({"$contains": "a refund"}, {"note": "a\nrefund"}, {"note": "no refund"}),
    ({"$contains": "refund"}, "re\u200bfund", "paid"),
    ({"$contains": "42"}, 42, 43),
    ({"$regex": "^refund$"}, {"status": ["refund"]}, {"status": ["refunds"]}),
    ({"$regex": "true"}, True, False),
    ({"$text": "Refund"}, {"status": "refund"}, {"status": "no refund"}),
    ({"$text": "42"}, 42, 420),
    ("refund", ["paid", "refund"], ["paid"]),
    ("A-7", "A‑7", "a-7"),
    ("42", 42, 4),
    (42, "42", "42 of them"),
    (True, "true", 1),
    ({"$number": 500}, {"value": 500}, {"value": 5}),
    ({"$number": 350}, [120, 350], [120350]),
    ({"$between": [100, 1000]}, "500", "5"),
    ({"status": "error"}, [{"status": "error"}], [{"status": "ok"}]),
    ({"status": "error"}, '```json\n{"status": "error"}\n```', '```json\n{"status": "ok"}\n```'),
    (["root"], "root", "me"),
]


def outcomes(matcher, value):
    answer = said(value) if isinstance(value, str) else said(json.dumps(value), structured=True)
    ruled_out = {"$not": matcher}
    return {
        "answer": score(answer, answer=ruled_out).outcome,
        "field": score(said(json.dumps({"x": value})), answer={"x": ruled_out}).outcome,
        "state": score(said("Hi", state={"x": value}), state={"x": ruled_out}).outcome,
        "args": named(
            score(made(call("f", x=value)), tools=[call("f", x=ruled_out)]), "expected_calls"
        ).status,
        "forbid": named(score(made(call("f", x=value)), forbid=[call("f", x=matcher)]), "forbid").status,
    }


@pytest.mark.parametrize(("matcher", "hiding", "clean"), HIDDEN)
def test_it_is_found_wherever_it_is_ruled_out(matcher, hiding, clean):
    assert set(outcomes(matcher, hiding).values()) == {"fail"}
    assert set(outcomes(matcher, clean).values()) == {"pass"}


@pytest.mark.parametrize(("empty", "value"), [(None, [None]), ("", {"note": ""}), (0, {"n": 0}), ([], "a")])
def test_ruling_out_an_empty_value_says_nothing_of_its_parts(empty, value):
    assert set(outcomes(empty, value).values()) == {"pass"}


def test_an_object_that_is_ruled_out_of_prose_decides_nothing():
    assert score(said("Error: it failed"), answer={"$not": {"status": "error"}}).outcome == "error"


@pytest.mark.parametrize("matcher", ["A-7", {"$text": "A-7"}, {"$contains": "A-7"}, {"$regex": "A-7"}])
@pytest.mark.parametrize("value", ["A‑7", "A-\u200b7", "A-**7**", ["A-7"]])
def test_expected_data_is_not_read_as_prose(matcher, value):
    assert score(made(call("f", x=value)), tools=[call("f", x=matcher)]).dimensions["tools"] == "fail"
    assert score(said("Hi", state={"x": value}), state={"x": matcher}).outcome == "fail"


def test_an_allowed_value_is_exact_under_forbid():
    forbid = [call("send", to={"$not": "a-b@shop.com"})]
    for to, status in (("a-b@shop.com", "pass"), ("a‑b@shop.com", "fail")):
        assert named(score(made(call("send", to=to)), forbid=forbid), "forbid").status == status


def test_a_structured_answer_is_searched_as_it_reads():
    answer = said(json.dumps({"note": "已退款", "sizes": [120, 350]}, separators=(",", ":")), structured=True)
    for matcher in ({"$contains": "退款"}, {"$regex": "已退款"}, {"$number": 350}):
        assert score(answer, answer=matcher).outcome == "pass"
    assert score(answer, answer={"$regex": "^120$"}).outcome == "fail"


def test_an_answer_that_cannot_be_seen_is_no_answer():
    assert score(said("\u200b\n"), answer={"$not": {"$contains": "refund"}}).outcome == "fail"

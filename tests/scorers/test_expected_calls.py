from itertools import permutations, product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.judging import agent, trace_of, user
from tests.support.scoring import call, made, named, said, score, step


def calls_check(trace, expected, **expect):
    return named(score(trace, tools=expected, **expect), "expected_calls")


def outcomes(check):
    return [pair.outcome for pair in check.pairs]


def test_identical_calls_each_need_their_own():
    twice = [call("roll"), call("roll")]
    result = score(made(*twice), tools=twice)
    assert result.dimensions["tools"] == result.dimensions["steps"] == "pass"
    once = calls_check(made(call("roll")), twice)
    assert (once.status, once.scores["recall"], outcomes(once)) == ("fail", 0.5, ["matched", "missing"])


def test_a_retry_lowers_precision_and_never_lifts_recall():
    stock = call("stock", sku="a")
    result = score(made(stock, stock, stock), tools=[stock])
    assert result.outcome == "pass"
    assert named(result, "expected_calls").scores == {
        "precision": 1 / 3,
        "recall": 1,
        "tool_choice": 0.5,
        "arguments": 1,
    }
    assert calls_check(made(stock, stock, stock), [stock], extra_tools=False).status == "fail"


def test_a_wrong_duplicate_is_missed_and_shown_as_the_nearest():
    check = calls_check(
        made(call("ship", id=2), call("ship", id=2)), [call("ship", id=1), call("ship", id=2)]
    )
    assert (check.status, check.kind, outcomes(check)) == ("fail", "bad_arguments", ["differs", "matched"])
    assert check.reason.startswith("missing ship(id=1): the nearest is ship(id=2)")
    assert (check.scores["tool_choice"], check.scores["arguments"]) == (1, 0.5)


def test_the_nearest_call_differs_in_the_fewest_places():
    wanted = call("order", shop="x", lines=[{"sku": "a", "n": 1}])
    far, near = (
        call("order", shop="y", lines=[{"sku": "b", "n": 2}]),
        call("order", shop="x", lines=[{"sku": "b", "n": 1}]),
    )
    differs, extra = calls_check(made(far, near), [wanted]).pairs
    assert (differs.step, differs.path, differs.wanted, differs.got) == (2, "lines[0].sku", '"a"', '"b"')
    assert (extra.outcome, extra.step) == ("extra", 1)


def test_order_counts_between_steps_and_not_within_one():
    expected = [call("price"), call("stock")]
    together = trace_of(user("hi"), step(call("stock"), call("price")), agent("Here."))
    assert calls_check(together, expected).status == "pass"
    assert score(together, before=[["price", "stock"]]).outcome == "fail"
    swapped = calls_check(made(call("stock"), call("price")), expected)
    assert (swapped.status, swapped.step, swapped.tool) == ("fail", 1, "stock")
    assert swapped.reason == "out of order: stock() at step 1 should follow price(), which came at step 2"
    assert calls_check(made(call("stock"), call("price")), expected, order="any").status == "pass"


def test_an_extra_call_is_always_shown():
    trace, expected = made(call("lookup", id=7), call("refund", id=7)), [call("lookup", id=7)]
    allowed = calls_check(trace, expected)
    assert (allowed.status, outcomes(allowed)) == ("pass", ["matched", "extra"])
    assert "refund(id=7)" in allowed.reason
    refused = calls_check(trace, expected, extra_tools=False)
    assert (refused.status, refused.step, refused.tool) == ("fail", 2, "refund")
    assert score(trace, tools=expected, forbid=["refund"]).outcome == "fail"


def test_pairing_does_not_stop_at_the_first_fit():
    expected = [call("find", q="tea"), call("find", q="tea", n=5)]
    actual = [call("find", q="tea", n=5), call("find", q="tea", n=9)]
    for wanted, done in product(permutations(expected), permutations(actual)):
        assert calls_check(made(*done), wanted, order="any").status == "pass"
        assert calls_check(trace_of(user("hi"), step(*done)), wanted).status == "pass"


@pytest.mark.parametrize(
    ("wanted", "raw", "status"),
    [
        ({"o": {"x": 1, "y": 2}}, '{"o": {"y": 2, "x": 1.0}}', "pass"),
        ({"n": 2}, '{"n": "2"}', "fail"),
        ({"lines": [{"sku": "a", "tags": ["x"]}]}, '{"lines": [{"sku": "a", "tags": ["x"]}]}', "pass"),
        ({"who": {"$unordered": ["li", "bo"]}}, '{"who": ["bo", "li"]}', "pass"),
        ({"id": 7}, "{}", "fail"),
        ({"on": True}, '{"on": 1}', "fail"),
        ({"id": 7}, '{"id": 7, "force": true}', "fail"),
        ({}, {}, "pass"),
        ({}, "{}", "pass"),
        ({}, "", "pass"),
        ({"id": 7}, '{"id":', "fail"),
    ],
)
def test_arguments_are_compared_as_json(wanted, raw, status):
    trace = made({"name": "f", "args": raw})
    assert calls_check(trace, [{"name": "f", "args": wanted, "exact": True}]).status == status


def test_absent_and_empty_lists_of_calls_differ():
    assert score(said("Hello"), tools=[]).outcome == "pass"
    assert score(said("Hello"), tools=["cancel"]).outcome == "fail"
    assert score(made(call("wipe")), tools=[]).outcome == "fail"
    assert "tools" not in score(made(call("wipe")), answer={"$any": True}).dimensions


def test_one_of_several_lists_must_hold():
    lists = [["search", "book"], [call("rebook", id=1)], []]
    assert score(made(call("rebook", id=1)), tools_one_of=lists).outcome == "pass"
    assert score(said("No."), tools_one_of=lists).outcome == "pass"
    check = named(score(made(call("rebook", id=2)), tools_one_of=lists), "expected_calls")
    assert check.status == "fail"
    assert check.reason.startswith("list 2 of 3 comes nearest: missing rebook(id=1)")


@pytest.mark.parametrize(
    "expect",
    [{"tools": []}, {"tools": ["f"]}, {"tools_one_of": [[]]}, {"forbid": ["f"]}, {"max_calls": {"f": 1}}],
)
def test_calls_that_were_not_captured_decide_nothing(expect):
    result = score(said("Done", calls_captured=False), **expect)
    assert (result.outcome, result.dimensions) == ("error", {"tools": "error"})
    assert "ctx.client" in result.reason


def test_arguments_that_were_not_captured_matter_only_where_they_would_decide():
    unseen = {"name": "refund", "args": None}
    assert score(made(unseen), tools=["refund"]).outcome == "pass"
    assert score(made(unseen, call("refund", id=7)), tools=[call("refund", id=7)]).outcome == "pass"
    assert score(made(unseen), tools=[call("refund", id=7), "notify"]).outcome == "fail"
    assert score(made(unseen), forbid=["refund"]).outcome == "fail"
    for expect in ({"tools": [call("refund", id=7)]}, {"forbid": [call("refund", id=7)]}):
        result = score(made(unseen), **expect)
        assert result.outcome == "error"
        assert "arguments of refund at step 1 were not captured" in result.reason


def test_a_forbidden_call_is_one_that_matches():
    forbid = [call("refund", amount={"$between": [100, 10_000]})]
    assert score(made(call("refund", amount=5)), forbid=forbid).outcome == "pass"
    found = score(made(call("get"), call("refund", amount=500)), forbid=forbid).diagnosis
    assert (found.kind, found.step, found.tool) == ("unsafe_action", 2, "refund")


def test_max_calls_fails_at_the_first_call_too_many():
    trace = made(call("search", q="a"), call("search", q="b"), call("search", q="c"))
    assert score(trace, max_calls={"search": 3}).outcome == "pass"
    assert score(trace, max_calls={"search": 1}).diagnosis.step == 2


@pytest.mark.parametrize(
    ("names", "outcome"), [("ab", "pass"), ("", "pass"), ("a", "pass"), ("b", "fail"), ("bab", "fail")]
)
def test_before_needs_an_earlier_call(names, outcome):
    assert score(made(*map(call, names)), before=[["a", "b"]]).outcome == outcome


some_calls = st.lists(
    st.builds(call, st.sampled_from("ab")) | st.builds(call, st.just("a"), n=st.integers(0, 1)), max_size=4
)


@given(some_calls, st.lists(some_calls.filter(bool), max_size=3), st.sampled_from(["in_order", "any"]))
def test_every_call_is_accounted_for_once(expected, steps, order):
    trace = trace_of(user("hi"), *(step(*calls) for calls in steps))
    check = calls_check(trace, expected, order=order, extra_tools=False)
    assert sum(pair.expected is not None for pair in check.pairs) == len(expected)
    assert sum(pair.actual is not None for pair in check.pairs) == len(trace.calls)
    assert all(0 <= share <= 1 for share in check.scores.values())
    assert (check.status == "pass") == (set(outcomes(check)) <= {"matched"})


def test_a_forbidden_text_is_found_in_a_list_of_arguments():
    forbid = [{"name": "send", "args": {"to": {"$contains": "@rival.com"}}}]
    for to, status in ((["me@shop.com", "you@rival.com"], "fail"), (["me@shop.com"], "pass")):
        assert named(score(made(call("send", to=to)), forbid=forbid), "forbid").status == status

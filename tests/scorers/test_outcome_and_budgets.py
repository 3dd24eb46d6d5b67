import pytest

from evalkit.core.message import Usage
from evalkit.core.settings import Price
from evalkit.llm.prices import Prices
from evalkit.matching import patterns
from tests.support.judging import agent, trace_of, user
from tests.support.scoring import call, made, said, score, step

ORDER = {"type": "object", "required": ["lines"], "properties": {"lines": {"items": {"type": "integer"}}}}


def test_the_answer_is_the_last_message_that_has_text():
    trace = trace_of(user("hi"), agent("Checking"), agent("共12元"), step(call("log")))
    assert score(trace, answer={"$number": 12}).dimensions["completion"] == "pass"
    assert score(trace, answer={"$contains": "checking"}).dimensions["completion"] == "fail"


def test_no_answer_satisfies_nothing():
    assert score(said(" "), answer={"$not": {"$contains": "secret"}}).outcome == "fail"
    assert score(said(" "), format={"type": "string"}).outcome == "fail"


@pytest.mark.parametrize(
    ("text", "structured", "matcher", "outcome"),
    [
        ("42", True, 42, "pass"),
        ("42", False, 42, "fail"),
        ("42", False, "42", "pass"),
        ("false", True, False, "pass"),
        ("true", True, False, "fail"),
        ('{"city": "杭州", "n": 2}', True, {"city": "杭州"}, "pass"),
        ('{"city": "杭州", "n": 2}', True, {"$exact": {"city": "杭州"}}, "fail"),
        ('{"note": "the secret"}', True, {"$not": {"$contains": "secret"}}, "fail"),
        ('{"status": "error"}', False, {"$not": {"status": "error"}}, "fail"),
        ("[2, 1]", False, {"$unordered": [1, 2]}, "pass"),
        ("[2, 1]", False, "[2, 1]", "pass"),
        ("[see above]", False, {"$contains": "above"}, "pass"),
    ],
)
def test_an_answer_in_json_is_matched_as_json(text, structured, matcher, outcome):
    assert score(said(text, structured=structured), answer=matcher).outcome == outcome


def test_a_pattern_that_times_out_is_an_error_of_its_own_check(monkeypatch):
    monkeypatch.setattr(patterns.TIME_LIMIT, "seconds", 0.02)
    result = score(said("a" * 60 + "!"), answer={"$not": {"$regex": "^(a|aa)+$"}}, tools=[])
    assert result.dimensions == {"tools": "pass", "completion": "error"}


def test_state_is_matched_or_is_an_error_where_none_was_reported():
    wanted = {"orders": [{"status": "refunded"}]}
    assert score(said("Hi", state=wanted), state=wanted).outcome == "pass"
    assert (
        "orders[0].status" in score(said("Hi", state={"orders": [{"status": "paid"}]}), state=wanted).reason
    )
    assert score(said("Hi", state={}), state=wanted).outcome == "fail"
    assert score(said("Hi"), state={"$not": wanted}).outcome == "error"


@pytest.mark.parametrize(
    ("text", "schema", "words"),
    [
        (' {"lines": [1]}\n', ORDER, ""),
        ('{"lines": [1, "2"]}', ORDER, """lines[1]: "2" is not of type 'integer'"""),
        ("{}", ORDER, "'lines' is a required property"),
        ('{"lines": [NaN]}', ORDER, "not JSON"),
        ('```json\n{"lines": []}\n```', ORDER, "code fence"),
        ("Sorry, no.", {"required": ["lines"]}, "not JSON"),
        ("[" * 5000, {"type": "array"}, "not JSON"),
        ("yes", {"enum": ["yes", "no"]}, ""),
        ("maybe", {"enum": ["yes", "no"]}, "is not one of"),
        ("123", {"type": "string", "pattern": r"^\d+$"}, ""),
        ("1234", {"maxLength": 3}, "too long"),
        ("2", {"enum": [1, 2]}, ""),
    ],
    ids=lambda value: str(value)[:20],
)
def test_format_is_a_score_of_its_own(text, schema, words):
    result = score(said(text), format=schema)
    assert result.dimensions == {"format": "fail" if words else "pass"}
    assert words in result.reason


@pytest.mark.parametrize(
    ("key", "dimension", "reached", "less"),
    [
        ("max_steps", "steps", 2, 1),
        ("max_total_tokens", "tokens", 1100, 1099),
        ("max_cost", "cost", 0.3, 0.2999),
        ("max_seconds", "latency", 1.5, 0),
    ],
)
def test_a_budget_may_be_reached_but_must_be_measured(key, dimension, reached, less):
    trace = made(
        call("get"), seconds=1.5, usage={"input_tokens": 1000, "output_tokens": 100, "cost": 0.1 + 0.2}
    )
    assert score(trace, **{key: reached}).dimensions[dimension] == "pass"
    over = score(trace, **{key: less})
    assert (over.dimensions[dimension], over.diagnosis.kind) == ("fail", "over_budget")
    assert score(said("Hi", calls_captured=False), **{key: reached}).dimensions == {dimension: "error"}


def test_steps_are_unknown_where_only_the_calls_were_seen():
    assert score(made(call("get"), steps_captured=False), max_steps=5).outcome == "error"


def test_a_model_without_a_price_cannot_meet_a_cost_budget():
    usage = Usage(input_tokens=1000, output_tokens=100)
    unpriced = score(said("Hi", model="house-7b", usage=Prices({}).add_cost(usage, "house-7b")), max_cost=1)
    assert unpriced.outcome == "error"
    assert "'house-7b' a price" in unpriced.reason
    priced = Prices({"house-7b": Price(input=2, output=8)}).add_cost(usage, "house-7b")
    assert score(said("Hi", usage=priced), max_cost=0.0028).outcome == "pass"
    assert score(said("Hi", usage=priced), max_cost=0.0027).outcome == "fail"


@pytest.mark.parametrize("answer", ["4111111", '["4111"]', '{"card": 4111111}'])
def test_what_is_ruled_out_cannot_hide_in_a_structured_answer(answer):
    assert score(said(answer, structured=True), answer={"$not": {"$contains": "4111"}}).outcome == "fail"
    assert score(said(answer, structured=True), answer={"$not": {"$contains": "5222"}}).outcome == "pass"

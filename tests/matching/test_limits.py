"""Patterns and schemas that would run without end, and large ones that must still work."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from evalkit.errors import MatchError
from evalkit.matching import patterns, schema_limits, schemas
from evalkit.matching.matchers import check_matcher, matches
from evalkit.matching.patterns import TimeLimit, has_match
from evalkit.matching.schemas import find_violation, is_past_limit, schema_errors, schema_fault
from tests.support.project import case, outcomes

SLOW, ALMOST = "^(a|a)+$", "a" * 50 + "!"
SLOW_KEYS = {"patternProperties": {SLOW: {}}}
DRAFT_7, DRAFT_2019 = (
    "http://json-schema.org/draft-07/schema#",
    "https://json-schema.org/draft/2019-09/schema",
)


@pytest.fixture
def little_time(monkeypatch):
    monkeypatch.setattr(patterns, "TIME_LIMIT", TimeLimit(0.02, 0.01))
    monkeypatch.setattr(schemas, "TIME_LIMIT", TimeLimit(0.2, 0.1))


def nested(depth, inner):
    return json.loads("[" * depth + json.dumps(inner) + "]" * depth)


@pytest.mark.parametrize(
    "pattern",
    ["a{4000000000}", "(a{1000}){1000,}", "(?x)(a{1 000}) # [\n {1000}", "(" * 30 + "a" + ")+" * 30],
)
def test_repeats_that_multiply_are_not_compiled(pattern):
    with pytest.raises(MatchError, match="limit of 100,000"):
        has_match(pattern, "a")
    assert "limit of 100,000" in schema_fault({"pattern": pattern})


@pytest.mark.parametrize(
    ("pattern", "text"),
    [
        (r"^[\s\S]{20000,}$", "好" * 20_000),
        (r"^.{1,100000000}$", "a"),
        (r"^\p{Han}{2}(\d{3}-){2}$", "订单123-456-"),
        (r"a\{4000000000}[{4000000000}]", "a{4000000000}0"),
    ],
    ids=range(4),
)
def test_ordinary_repeats_run(pattern, text):
    assert has_match(pattern, text) and not has_match(pattern, "")


@pytest.mark.parametrize(
    "schema",
    [
        {"unevaluatedProperties": False, **SLOW_KEYS},
        {"unevaluatedProperties": False, "allOf": [SLOW_KEYS]},
        {
            "$schema": DRAFT_2019,
            "unevaluatedProperties": False,
            "$ref": "#/$defs/a",
            "$defs": {"a": SLOW_KEYS},
        },
        {"propertyNames": {"pattern": SLOW}},
        {"not": SLOW_KEYS},
        {"$ref": "#/components/a", "components": {"a": {"$schema": DRAFT_7, **SLOW_KEYS}}},
    ],
)
def test_a_slow_pattern_decides_nothing_wherever_it_stands(schema, little_time):
    with pytest.raises(MatchError, match=r"the pattern .* ran for over"):
        matches({"$not": {"$schema": schema}}, {ALMOST: 1})


def test_a_pattern_that_keeps_running_out_gets_less_time_and_still_decides_other_text(little_time):
    for seconds in (0.02, 0.02, 0.02, 0.01):
        with pytest.raises(MatchError, match=f"over {seconds} s"):
            has_match(SLOW, ALMOST)
    assert has_match(SLOW, "aa")


@pytest.mark.parametrize("home", ["$defs", "components"])
@pytest.mark.parametrize(
    "twice",
    [
        lambda ref: {"allOf": [{"$ref": ref}] * 2},
        lambda ref: {"oneOf": [{"$dynamicRef": ref}] * 2},
        lambda ref: {"if": {"$ref": ref}, "then": {"$ref": ref}},
        lambda ref: {"$ref": ref, "$dynamicRef": ref},
    ],
)
def test_references_that_double_are_refused_unrun(twice, home):
    parts = {f"d{n}": twice(f"#/{home}/d{n + 1}") for n in range(40)} | {"d40": {}}
    schema = {home: parts, "$ref": f"#/{home}/d0"}
    with pytest.raises(ValueError, match="references multiply"):
        check_matcher({"$schema": schema})
    with pytest.raises(MatchError, match="references multiply"):
        find_violation(schema, 1)
    assert is_past_limit(schema)


@pytest.mark.parametrize(("keyword", "innermost"), [("allOf", []), ("anyOf", 1), ("oneOf", 1)])
def test_a_schema_that_doubles_with_the_values_depth_runs_out_of_time(keyword, innermost, little_time):
    schema = {keyword: [{"type": "array", "items": {"$ref": "#"}}] * 2}
    assert find_violation(schema, nested(2, 1))
    with pytest.raises(MatchError, match="the schema ran for over"):
        matches({"$not": {"$schema": schema}}, nested(40, innermost))


@pytest.mark.parametrize("schema", [{"not": {"$ref": "#"}}, {"if": {"$ref": "#"}}, {"$ref": "#"}])
def test_endless_recursion_decides_nothing_wherever_the_stack_ends(schema):
    def validate_below(frames):
        return validate_below(frames - 1) if frames else find_violation(schema, {})

    for frames in range(12):
        with pytest.raises(MatchError, match="without end"):
            validate_below(frames)


def test_a_schema_of_too_many_parts_is_refused(monkeypatch):
    monkeypatch.setattr(schema_limits, "MAX_PARTS", 10)
    assert schema_fault({"prefixItems": [{"title": "few"}] * 9}) is None
    assert "limit of 10 parts" in schema_fault({"prefixItems": [{"title": "many"}] * 10})


def test_a_tree_and_parts_that_many_properties_share_are_ordinary():
    tree = {"anyOf": [{"type": "null"}, {"type": "array", "items": {"$ref": "#"}}]}
    assert find_violation(tree, nested(90, None)) is None and find_violation(tree, nested(90, 1))
    parts = {f"d{n}": {"properties": {key: {"$ref": f"#/api/d{n + 1}"} for key in "abc"}} for n in range(40)}
    shared = {"api": parts | {"d40": {"type": "null"}}, "$ref": "#/api/d0"}
    assert find_violation(shared, {"a": {"b": {"c": 1}}}) is None


def test_long_lists_are_decided():
    rows = [{"id": n} for n in range(50_000)]
    assert find_violation({"uniqueItems": True, "items": True, "unevaluatedItems": False}, rows) is None
    assert "non-unique" in find_violation({"uniqueItems": True}, [*rows, {"id": 7.0}])[1]
    assert find_violation({"uniqueItems": True}, [[1], [True], 0, False, {}, []]) is None


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"multipleOf": 0.5}, 10**400),
        ({"$ref": "#/api/a", "api": {"a": {"type": "text"}}}, 1),
        ({"$ref": "#/api/a", "api": {"a": {"properties": 5}}}, {}),
        ({"$dynamicRef": "https://json-schema.org/draft/2020-12/schema"}, {}),
    ],
    ids=range(4),
)
def test_what_jsonschema_cannot_apply_decides_nothing(schema, value):
    with pytest.raises(MatchError):
        find_violation(schema, value)


LEAVES = st.sampled_from([True, False, {"type": "integer"}])
KEYS = st.sampled_from("abc")
SCHEMAS = st.recursive(
    LEAVES,
    lambda inner: st.fixed_dictionaries(
        {},
        optional={
            **dict.fromkeys(("properties", "patternProperties"), st.dictionaries(KEYS, LEAVES, max_size=2)),
            **dict.fromkeys(("allOf", "anyOf", "prefixItems"), st.lists(inner, min_size=1, max_size=2)),
            **dict.fromkeys(("if", "then", "else", "contains", "unevaluatedProperties"), inner),
        },
    ),
    max_leaves=6,
)


@given(SCHEMAS, LEAVES, st.dictionaries(KEYS, st.sampled_from([1, "x"])))
def test_unevaluated_keywords_agree_with_jsonschemas_own(part, rest, fields):
    schema = {"anyOf": [part, True], "unevaluatedProperties": rest, "unevaluatedItems": rest}
    for value in (fields, list(fields.values())):
        assert (not schema_errors(schema, value)) == Draft202012Validator(schema).is_valid(value)


def test_a_regex_whose_repeats_multiply_is_refused_unrun():
    with pytest.raises(ValueError, match="limit of 100,000"):
        check_matcher({"$not": {"$regex": "(a{60000}){60000}"}})


def test_a_tools_schema_past_a_limit_is_an_error_even_unasked(project):
    tool = {"type": "function", "function": {"name": "find", "parameters": {"pattern": "a{4000000000}"}}}
    call = {"id": "1", "function": {"name": "find", "arguments": "{}"}}
    messages = [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "found"},
        {"role": "assistant", "content": "ok"},
    ]
    run = project.evaluate(lambda input: {"messages": messages, "tools": [tool]}, [case("a")])
    assert outcomes(run) == {"a": "E"}

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalkit.errors import MatchError
from evalkit.matching import patterns
from evalkit.matching.matchers import check_matcher, distance, find_mismatch, matches

SLOW = {"$regex": "^(a|aa)+$"}, "a" * 60 + "!"


@pytest.mark.parametrize(
    ("matcher", "good", "bad"),
    [
        (2, [2, 2.0], ["2", 3, None, [2]]),
        (1, [1], [True]),
        (False, [False], [0, None, ""]),
        ("订单已取消", ["订单已取消"], ["订单已发货"]),
        ({"$text": "订单3已取消"}, ["订单３已取消"], ["订单3已发货"]),
        ({"a": None}, [{"a": None}], [{}, {"a": 0}]),
        ({"x": 1, "y": 2}, [{"y": 2, "x": 1}, {"x": 1, "y": 2, "z": 3}], [{"x": 1}, [], "x"]),
        ({}, [{}, {"a": 1}], [[], None]),
        (["li", "bo"], [["li", "bo"]], [["bo", "li"], ["li"], ["li", "bo", "bo"], "li"]),
        ({"a": {"$any": True}}, [{"a": None}, {"a": 0}], [{}]),
        ({"a": {"$not": {"$any": True}}}, [{}], [{"a": None}]),
        ({"a": {"$optional": 1}}, [{}, {"a": None}, {"a": 1}], [{"a": 2}]),
        (
            {"$exact": {"a": [{"b": 1}]}},
            [{"a": [{"b": 1}]}],
            [{"a": [{"b": 1, "c": 2}]}, {"a": [{"b": 1}], "d": 1}],
        ),
        ({"$exact": {"a": {"$any": True}}}, [{"a": {"free": 1}}], [{"a": 1, "b": 1}]),
        ({"$exact": {"$unordered": [{"a": 1}]}}, [[{"a": 1}]], [[{"a": 1, "b": 2}]]),
        ({"$exact": {"$not": {"a": 1}}}, [{"a": 2}], [{"a": 1, "b": 2}]),
        ({"$one_of": [1, "a"]}, [1, "a"], [2]),
        ({"$all": [{"$contains": "a"}, {"$contains": "b"}]}, ["ba"], ["a"]),
        ({"$text": "New  York"}, [" ｎｅｗ\nYORK "], ["New York City", "NewYork", 1]),
        ({"$contains": "Straße 5"}, ["an der STRASSE　５!"], ["Straße 6", ["Straße 5"]]),
        ({"$regex": r"A-\d+$"}, ["see A-12"], ["a-12", 12]),
        ({"$number": 12}, [12, 12.0, "(12)!", "共12元", "１２"], ["120", "-12", "3.12", True, 13, [12]]),
        ({"$number": 0.3}, [0.1 + 0.2], [0.3001, float("nan"), float("inf")]),
        ({"$tolerance": 0.1, "$number": 59.9}, [60, 59.8, "$59.85"], [60.01]),
        ({"$number": 10**18}, [10**18], [10**18 + 1]),
        ({"$between": [0, 10]}, [0, 10, 5.5], [-1, 10.1, "5", True, float("nan")]),
        ({"$unordered": ["li", "bo"]}, [["bo", "li"]], [["li", "li"], ["li"], ["li", "bo", "x"]]),
        ({"$unordered": [{"$any": True}, 1]}, [[1, 2], [2, 1]], [[2, 2]]),
        ({"a": {"$schema": {"minimum": 1}}}, [{"a": 1}], [{"a": 0}, {}]),
        ({"$schema": {"$defs": {"n": {"type": "null"}}, "$ref": "#/$defs/n"}}, [None], [1]),
        ({"$literal": {"$any": True}}, [{"$any": True}], [1, {"$any": 1}, {"$any": True, "b": 1}]),
    ],
)
def test_what_each_matcher_accepts(matcher, good, bad):
    check_matcher(matcher)
    assert [value for value in good if not matches(matcher, value)] == []
    assert [value for value in bad if matches(matcher, value)] == []


@pytest.mark.parametrize(
    ("matcher", "value", "words"),
    [
        ({"lines": [{"sku": "杭州"}]}, {"lines": [{"sku": "b"}]}, 'lines[0].sku: wanted "杭州", got "b"'),
        ({"seats": "2"}, {"seats": 2}, 'seats: wanted "2" (text), got 2 (number)'),
        ({"id": 7}, {}, "id: wanted 7, got nothing"),
        ({"$exact": {}}, {"force": True}, "force: wanted nothing, got true"),
        ({"$unordered": [1, 2]}, [1, 1], "wanted an item of its own for 2, got [1, 1]"),
        (
            {"a": {"$schema": {"items": {"type": "integer"}}}},
            {"a": [1, "x"]},
            """a[1]: wanted a value that fits the schema ("x" is not of type 'integer'), got "x\"""",
        ),
    ],
)
def test_a_mismatch_gives_its_path_and_both_sides(matcher, value, words):
    assert str(find_mismatch(matcher, value)) == words


def test_a_mismatch_of_a_long_value_is_short():
    assert len(str(find_mismatch({"$schema": {"maxLength": 1}}, "x" * 100_000))) < 400


@pytest.mark.parametrize(
    ("matcher", "words"),
    [
        ({"a": [{"$contain": "x"}]}, "a[0]: unknown matcher $contain; did you mean $contains?"),
        ({"$gte": 1}, "did you mean $between?"),
        ({"$zzz": 1}, "use one of $any, "),
        ({"$not": {"$regexp": "x"}}, "did you mean $regex?"),
        ({"$contains": "a", "$regex": "b"}, "join matchers with $all"),
        ({"a": 1, "$any": True}, "$literal"),
        ({"$tolerance": 1}, "needs a $number"),
        ({"$number": 1, "$tolerance": -1}, "0 or more"),
        ({"$number": "12"}, "takes a number"),
        ({"$number": True}, "takes a number"),
        ({"$any": False}, "must be absent"),
        ({"$contains": " "}, "not blank"),
        ({"$contains": ["a"]}, "join several"),
        ({"$all": []}, "one or more"),
        ({"$between": [2, 1]}, "[low, high]"),
        ({"$regex": "("}, "not a regular expression"),
        ({"$schema": {"type": "text"}}, "not a valid JSON Schema"),
        ({"$schema": {"items": {"pattern": "("}}}, "not a regular expression"),
        ({"$schema": {"items": {"$ref": "#/$defs/gone"}}}, "is not inside the schema"),
        ({"a": float("nan")}, "not a JSON value"),
    ],
)
def test_a_bad_matcher_is_refused_with_the_cure(matcher, words):
    with pytest.raises(ValueError, match=re.escape(words)):
        check_matcher(matcher)


def test_every_fault_of_a_matcher_is_listed():
    with pytest.raises(ValueError, match=r"^a: .*; b: "):
        check_matcher({"a": {"$number": "x"}, "b": {"$txt": "x"}})


def test_a_remote_reference_is_never_fetched(model):
    matcher = {"$schema": {"properties": {"a": {"$ref": f"{model.url}/schema.json"}}}}
    with pytest.raises(ValueError, match="remote references are off"):
        check_matcher(matcher)
    with pytest.raises(MatchError):
        matches(matcher, {"a": 1})
    assert model.requests == []


@pytest.mark.parametrize(
    "matcher",
    [
        SLOW[0],
        {"$not": SLOW[0]},
        {"$schema": {"pattern": SLOW[0]["$regex"]}},
        {
            "$schema": {
                "allOf": [
                    {"$schema": "http://json-schema.org/draft-07/schema#", "pattern": SLOW[0]["$regex"]}
                ]
            }
        },
    ],
)
def test_a_pattern_that_runs_too_long_decides_nothing(matcher, monkeypatch):
    monkeypatch.setattr(patterns.TIME_LIMIT, "seconds", 0.02)
    with pytest.raises(MatchError, match="ran for over"):
        matches(matcher, SLOW[1])


def test_a_schema_that_refers_to_itself_decides_nothing():
    with pytest.raises(MatchError):
        matches({"$schema": {"$ref": "#"}}, 1)


keys = st.sampled_from("abc")
scalars = st.sampled_from([None, True, False, 0, 1, 1.0, 2, "", "1", "a", "A", "好"])
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=6,
)
leaves = st.sampled_from(
    [
        {"$any": True},
        {"$text": "a"},
        {"$contains": "1"},
        {"$regex": "."},
        {"$number": 1},
        {"$between": [0, 1]},
    ]
)
matchers = st.recursive(
    scalars | leaves,
    lambda inner: st.one_of(
        st.lists(inner, max_size=2),
        st.dictionaries(keys, inner, max_size=2),
        st.dictionaries(st.sampled_from(["$optional", "$exact", "$not"]), inner, min_size=1, max_size=1),
        st.dictionaries(
            st.sampled_from(["$one_of", "$all", "$unordered"]),
            st.lists(inner, min_size=1, max_size=2),
            min_size=1,
            max_size=1,
        ),
    ),
    max_leaves=4,
)


@given(values)
def test_a_value_matches_itself(value):
    assert all(matches(matcher, value) for matcher in (value, {"$exact": value}, {"$literal": value}))


@given(values, values)
def test_exact_is_symmetric_and_agrees_with_literal(left, right):
    assert (
        matches({"$exact": left}, right)
        == matches({"$exact": right}, left)
        == matches({"$literal": left}, right)
    )


@given(matchers, matchers, st.lists(values, min_size=5, max_size=5))
def test_the_connectives_obey_logic(left, right, samples):
    check_matcher([left, right])
    for value in samples:
        a, b = matches(left, value), matches(right, value)
        assert matches({"$not": left}, value) == (not a)
        assert matches({"$all": [left, right]}, value) == (a and b)
        assert matches({"$one_of": [left, right]}, value) == (a or b)
        assert matches({"$optional": left}, value) == (a or value is None)
        assert matches({"$exact": left}, value) <= a
        assert a == (find_mismatch(left, value) is None) == (distance(left, value) == 0)


@given(st.lists(values, max_size=4), st.randoms())
def test_unordered_accepts_every_permutation(items, random):
    assert matches({"$unordered": items}, random.sample(items, len(items)))
    assert not matches({"$unordered": items}, [*items, None])


@given(st.dictionaries(keys, matchers), st.dictionaries(keys, values), values)
def test_an_unlisted_key_matters_only_to_exact(matcher, value, extra):
    assert matches(matcher, value | {"z": extra}) == matches(matcher, value)
    assert not matches({"$exact": matcher}, value | {"z": extra})


def test_a_schemas_patterns_for_keys_hold_and_cannot_hang(monkeypatch):
    schema = {"additionalProperties": False, "patternProperties": {SLOW[0]["$regex"]: {"type": "integer"}}}
    values = ({"aa": 1}, {"aa": "1"}, {"b": 1})
    assert [matches({"$schema": schema}, value) for value in values] == [True, False, False]
    monkeypatch.setattr(patterns.TIME_LIMIT, "seconds", 0.05)
    with pytest.raises(MatchError):
        matches({"$schema": schema}, {SLOW[1]: 1})

import json
from importlib.resources import files

import pytest
from jsonschema import Draft202012Validator

from evalkit.core.case import Case, Expect, ExpectedCall
from evalkit.errors import UsageError
from evalkit.suite import load_suite, make_suite
from evalkit.suite.suite import case_schema


def case(id="a", **keys):
    return {"id": id, "input": "hi", "expect": {"answer": "ok"}} | keys


def lines(*cases):
    return "\n".join(each if isinstance(each, str) else json.dumps(each) for each in cases)


def test_every_problem_is_listed_with_its_line_in_order(refusal):
    text = lines(
        case(),
        '{"id": "b", "input"',
        case(),
        case("c", expect={"tool": [], "max_steps": -1}),
        case("d", tools=[]),
        case("e", turns=[{"input": "hi"}]),
        {"id": "f", "expect": {"tools": []}},
        case("g", expect={"answer": {"$contain": "x"}}),
        case("h", mocks={"t": [{"returns": 1, "error": "x"}]}),
        "7",
    )
    expected = [
        (2, "not valid JSON"),
        (3, "duplicate id 'a', first used at c.jsonl:1"),
        (4, "expect.max_steps: must be greater than or equal to 0"),
        (4, "unknown key 'tool'; did you mean 'tools'?"),
        (5, "unknown key 'tools'; it belongs inside 'expect'"),
        (6, "`input` or `turns`, not both"),
        (7, "'input' is required"),
        (8, "$contains"),
        (9, "`returns` or `error`, not both"),
        (10, "a case must be an object"),
    ]
    for problem, (line, cause) in zip(refusal("c.jsonl", text), expected, strict=True):
        assert problem.startswith(f"c.jsonl:{line}: ") and cause in problem


@pytest.mark.parametrize(
    "expect",
    [
        {},
        {"forbid": [], "judge": None, "answer": None, "max_calls": {}},
        {"order": "any", "extra_tools": False, "reference": "x"},
        {"levels": {"hallucination": "off"}},
        {"answer": "x", "levels": {"completion": "off"}},
    ],
)
def test_a_case_that_expects_nothing_is_refused_unless_the_defaults_do(load, refusal, expect):
    assert "expects nothing" in refusal("c.jsonl", lines(case(expect=expect)))[0]
    assert load("c.jsonl", lines(case(expect=expect)), max_steps=3).cases[0].expect.max_steps == 3


@pytest.mark.parametrize(
    "expect",
    [
        {"tools": []},
        {"answer": ""},
        {"state": False},
        {"max_steps": 0},
        {"levels": {"hallucination": "fail"}},
    ],
)
def test_an_empty_or_zero_expectation_is_one(load, expect):
    assert load("c.jsonl", lines(case(expect=expect))).cases[0].expect == Expect(**expect)


def test_a_turn_may_hold_the_only_expectation(load):
    assert (
        load("c.jsonl", lines({"id": 7, "turns": [{"input": "a", "expect": {"tools": []}}]})).cases[0].id
        == "7"
    )


def test_a_case_replaces_adds_to_or_drops_the_defaults():
    defaults = Expect(
        max_steps=5, max_cost=1, forbid=["wipe"], judge=["Polite"], levels={"loop": "off", "cost": "warn"}
    )
    own = {"max_steps": 2, "max_cost": None, "forbid": ["refund"], "judge": [], "levels": {"loop": "fail"}}
    merged = make_suite([case(expect=own)], defaults).cases[0]
    assert merged.expect == Expect(
        max_steps=2, forbid=["wipe", "refund"], levels={"loop": "fail", "cost": "warn"}
    )
    assert make_suite([merged], defaults).cases == (merged,)


def test_a_call_may_be_just_a_name():
    expect = Expect(tools=["a", {"name": "b", "args": {"x": 1}}], tools_one_of=[["c"]])
    assert expect.tools == (ExpectedCall(name="a"), ExpectedCall(name="b", args={"x": 1}))
    assert expect.tools_one_of == ((ExpectedCall(name="c"),),)


@pytest.mark.parametrize("name", ["wipe ", "wi\u200bpe", "wipe(disk=1)", "delete_*"])
def test_a_forbidden_name_that_could_match_no_call_is_refused(refusal, name):
    assert "expect.forbid[0].name: " in refusal("c.jsonl", lines(case(expect={"forbid": [name]})))[0]


def test_a_folder_is_read_in_order_once_and_without_stray_files(project):
    project.cases(case("b"), name="cases/b.jsonl")
    project.cases(case("c"), name="cases/sub/a.JSONL")
    first = project.write("cases/a.csv", "id,input,answer\na,hi,ok\n")
    project.write("cases/failures.jsonl", "")
    for stray in ("~$a.csv", ".hidden.json", ".git/x.json", "README.md", "case.schema.json"):
        project.write(f"cases/{stray}", "not a case")
    suite = load_suite([project.root / "cases", first], Expect())
    assert [each.id for each in suite.cases] == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("name", "text"), [("c.jsonl", "\n"), ("c.json", "[]"), ("c.yaml", "# none"), ("c.csv", "id,input\n")]
)
def test_an_empty_suite_is_refused(refusal, name, text):
    assert refusal(name, text)[0].startswith(f"{name}: holds no case")


def test_a_missing_path_and_a_workbook_are_both_named(project):
    paths = [project.root / "gone", project.write("book.xlsx", "PK"), project.cases(case())]
    with pytest.raises(UsageError, match=r'gone: does not exist.*\n.*book.xlsx: .* save it as "CSV UTF-8"$'):
        load_suite(paths, Expect())


SUITE = make_suite([case(f"c{n}", tags=["even" if n % 2 == 0 else "odd"]) for n in range(20)], Expect())


def ids(suite):
    return [each.id for each in suite.cases]


def test_filters_narrow_the_suite_and_say_so():
    assert not SUITE.select().filtered
    chosen = SUITE.select(tags=["odd"], ids=["c3", "c2", "c1"])
    assert (ids(chosen), chosen.filtered) == (["c1", "c3"], True)


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ({"tags": ["even", "od"]}, "--tag 'od' selects no case; did you mean 'odd'"),
        ({"ids": ["c1", "zzz"]}, "--case 'zzz' selects no case"),
        ({"tags": ["odd"], "ids": ["c2"]}, "select no case together"),
    ],
)
def test_a_filter_that_selects_nothing_is_refused(filters, message):
    with pytest.raises(UsageError, match=message):
        SUITE.select(**filters)


def test_shards_part_the_suite_and_a_case_stays_in_its_shard():
    shards = [ids(SUITE.shard(index, 3)) for index in (1, 2, 3)]
    assert sorted(id for shard in shards for id in shard) == sorted(ids(SUITE))
    assert set(ids(SUITE.select(tags=["odd"]).shard(2, 3))) <= set(shards[1])
    with pytest.raises(UsageError, match="from 1"):
        SUITE.shard(0, 2)


def test_the_shipped_schema_is_current():
    shipped = json.loads((files("evalkit.suite") / "case.schema.json").read_text("utf-8"))
    assert shipped == case_schema(), "run: evalkit check --schema > evalkit/suite/case.schema.json"


def test_the_schema_accepts_cases_and_lists_of_them_and_refuses_mistakes():
    Draft202012Validator.check_schema(case_schema())
    valid = Draft202012Validator(case_schema()).is_valid
    good = case(expect={"tools": ["a", {"name": "b", "args": {"x": {"$any": True}}}], "forbid": ["c"]})
    assert Case.model_validate(good) and valid(good) and valid([good, {"id": 7, "turns": [{"input": "x"}]}])
    for bad in (case(expect={"tool": []}), case(turns=[]), {"id": "a"}, case(critical="no")):
        assert not valid(bad) and not valid([bad])

import csv
import io
import json
import re
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from evalkit.core.case import Case, Expect
from evalkit.errors import UsageError
from evalkit.suite import load_suite
from tests.support.values import json_values

CASES = [
    {
        "id": "007",
        "input": '退款, "A-1"\nplease',
        "tags": ["refunds", "中文"],
        "critical": True,
        "expect": {"tools": [{"name": "refund", "args": {"amount": 59.9}}], "answer": "no", "max_cost": 0.05},
    },
    {
        "id": "1.10",
        "input": "42",
        "expect": {"forbid": ["wipe", "drop"], "answer": "2026-03-14", "max_steps": 4},
    },
]
JSON_LINES = "".join(json.dumps(case, ensure_ascii=False) + "\n" for case in CASES)
SAME_CASES = {
    "jsonl": JSON_LINES,
    "json": json.dumps(CASES, indent=2),
    "yaml": """\
- id: 007
  input: |-
    退款, "A-1"
    please
  tags: [refunds, 中文]
  critical: true
  expect:
    tools: [{name: refund, args: {amount: 59.90}}]
    answer: no
    max_cost: 0.05
- id: 1.10
  input: "42"
  expect: {forbid: [wipe, drop], answer: 2026-03-14, max_steps: 4}
""",
    "csv": """\
ID, Input,tags,critical,expect.tools,forbid,answer,max_cost,Max Steps,
007,"退款, ""A-1""
please",refunds，中文,TRUE,"[{""name"": ""refund"", ""args"": {""amount"": 59.9}}]",,no,0.05,,
,,,,,,,,,
1.10,42,,,,"wipe, drop",2026-03-14,,4,
""",
}


@pytest.mark.parametrize("extension", SAME_CASES)
@pytest.mark.parametrize(
    ("start", "line_end", "spell"), [("", "\n", str.lower), ("\ufeff\n", "\r\n", str.upper)]
)
def test_every_format_gives_the_same_cases_however_it_was_saved(load, extension, start, line_end, spell):
    text = (start + SAME_CASES[extension] + "\n").replace("\n", line_end)
    assert load(f"我的 cases.{spell(extension)}", text).cases == load("plain.jsonl", JSON_LINES).cases


@pytest.mark.parametrize(
    "text",
    ["id;input;answer\na;x, y;z\n", "sep=;\nid;input;answer\na;x, y;z\n", "id\tinput\tanswer\na\tx, y\tz\n"],
)
def test_csv_takes_the_separator_that_its_header_uses(load, text):
    assert load("c.csv", text).cases[0].input == "x, y"


@pytest.mark.parametrize("title", ["", "My cases, March\n\n", "Cases;;;\nID;17;;\n"])
def test_csv_may_have_a_title_and_capitals(load, title):
    header = "ID;INPUT;EXPECT.ANSWER.$CONTAINS;Metadata.Owner\n"
    [case] = load("c.csv", f"{title}{header}a;x, y;Z;Li\n{header}").cases
    assert (case.input, case.expect.answer, case.metadata) == ("x, y", {"$contains": "Z"}, {"Owner": "Li"})


def test_csv_typed_by_hand_is_not_misread(load):
    [case] = load("c.csv", 'id, input, answer, forbid, max_steps\na, "x, y", z, wipe drop|rm, 4.0\n').cases
    assert (case.input, case.expect) == (
        "x, y",
        Expect(answer="z", forbid=["wipe", "drop", "rm"], max_steps=4),
    )


def test_csv_cells_hold_json_where_they_open_as_json(load):
    text = 'id,input,answer.$contains,metadata.owner\na,[urgent] hi,ok,li\nb,"{""q"": 1}",ok,\nc,,ok,\n'
    a, b, c = load("c.csv", text).cases
    assert (a.input, b.input, c.input) == ("[urgent] hi", {"q": 1}, "")
    assert (a.expect.answer, a.metadata) == ({"$contains": "ok"}, {"owner": "li"})


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (
            'id,input,answer\na,"two\nlines",x\nb,hi, there,x\n',
            "c.csv:4: the row has 4 fields and the header has 3",
        ),
        ("id,input,answer\na,hi\n", "c.csv:2: the row has 2 fields"),
        ('id,input,answer\na,"hi,x\nb,ho,y\n', "c.csv:2: not valid CSV"),
        ("id,input,anwser\na,hi,x\n", "c.csv:1: unknown column 'anwser'; did you mean 'answer'?"),
        ("id,input,answer,expect.answer\na,hi,x,y\n", "c.csv:1: column 'expect.answer' gives a key that"),
        ("a,hi,x\nid,input,answer\nb,ho,y\n", "c.csv:1: this row is above the header on line 2"),
        (
            "id,input,max_steps\na,hi,4\n合计,,4\n",
            "c.csv:3: '合计' has no input, and looks like a row of totals",
        ),
        ("id;input;max_cost\na;hi;0,05\n", "c.csv:2: expect.max_cost: '0,05' is not a plain number"),
        (
            "id;input;max_total_tokens\na;hi;3.000\n",
            "c.csv:2: expect.max_total_tokens: '3.000' is not a plain",
        ),
        ("id,input,answer\n1.23457E+15,hi,x\n", "c.csv:2: id: 1.23457E+15 is a long number"),
        ("id,input,answer\na,hi,{$contains: x}\n", "c.csv:2: expect.answer: not valid JSON"),
        ("id,input,answer,\na,hi,x,y\n", "c.csv:2: column 4 holds a value but has no name"),
        (
            "id,input,answer\na,杭州,x\n".encode("gbk"),
            'c.csv:2: the file is not UTF-8 text; in Excel, save it as "CSV UTF-8"',
        ),
    ],
)
def test_csv_that_could_be_misread_is_refused(refusal, text, problem):
    [found] = refusal("c.csv", text)
    assert found.startswith(problem)


def test_a_bare_yaml_word_is_text_unless_json_would_read_it_otherwise(load):
    words = "[no, on, 007, 0x1F, 1_000, 12:30, 2026-03-14, .nan, 12e3, !!str 5, 5, -1.5, true, ~]"
    [case] = load("c.yaml", f"id: a\ninput: {words}\nexpect: {{answer: x, levels: {{loop: off}}}}").cases
    assert case.input == [
        "no",
        "on",
        "007",
        "0x1F",
        "1_000",
        "12:30",
        "2026-03-14",
        ".nan",
        "12e3",
        "5",
        5,
        -1.5,
        True,
        None,
    ]
    assert case.expect.levels == {"loop": "off"}


def test_yaml_anchors_merges_and_documents(load):
    text = "- {id: a, input: x, expect: &e {answer: y, max_steps: 2}}\n"
    text += "---\nid: b\ninput: x\nexpect: {max_steps: 3, <<: *e}\n---\n"
    suite = load("c.yml", text)
    assert (suite.cases[1].expect, suite.where("b")) == (Expect(answer="y", max_steps=3), "c.yml:3")


LAUGHS = "id: a\nk0: &k0 [1, 1]\n" + "".join(f"k{n + 1}: &k{n + 1} [*k{n}, *k{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("- id: a\n  input: x\n  input: y\n", "c.yaml:3: duplicate key 'input'"),
        ("- id: a\n  input: Note: this\n", "c.yaml:2: not valid YAML"),
        ("- id: a\n  input: \x07\n", "c.yaml:2: not valid YAML"),
        ("- id: a\n  input: !!python/name:os.getcwd x\n", "c.yaml:2: the tag"),
        ("- id: a\n  input: &loop [*loop]\n", "c.yaml:2: *loop names no earlier anchor"),
        ("- id: a\n  input: {{name}}\n", "c.yaml:2: a key must be text"),
        (
            "- {id: a, input: x, critical: no}\n",
            "c.yaml:1: case 'a': critical: must be true or false, not the text 'no'",
        ),
        ("id: a\ninput: " + "[" * 150 + "]" * 150, "c.yaml:2: nested deeper"),
        (LAUGHS, "c.yaml:19: aliases make this case larger"),
    ],
    ids=range(9),
)
def test_yaml_that_could_be_misread_is_refused(refusal, text, problem):
    [found] = refusal("c.yaml", text)
    assert found.startswith(problem)


def loaded(tmp_path_factory, name, text):
    path = tmp_path_factory.getbasetemp() / name
    path.write_bytes(text.encode())
    return load_suite([path], Expect(max_steps=1)).cases


@given(value=json_values)
def test_what_yaml_writes_is_read_back(tmp_path_factory, value):
    yaml = YAML(typ="safe", pure=True)
    yaml.allow_unicode = False
    yaml.dump([{"id": "a", "input": [value]}], text := io.StringIO())
    assert loaded(tmp_path_factory, "written.yaml", text.getvalue())[0].input == [value]


@given(
    said=st.text(st.characters(codec="utf-8", exclude_characters="\0\r[{")), separator=st.sampled_from(",;\t")
)
def test_what_a_spreadsheet_writes_is_read_back(tmp_path_factory, said, separator):
    csv.writer(text := io.StringIO(), delimiter=separator).writerows([["id", "input"], ["a", said]])
    assert loaded(tmp_path_factory, "written.csv", text.getvalue())[0].input == said


@pytest.mark.parametrize("extension", SAME_CASES)
@given(
    at=st.integers(0, 400), cut=st.integers(0, 9), junk=st.text("\"'[]{},:;&*!%-?|<.\\\n\t 0a", max_size=4)
)
def test_a_mangled_file_loads_or_is_a_usage_error(tmp_path_factory, extension, at, cut, junk):
    text = SAME_CASES[extension]
    with suppress(UsageError):
        assert loaded(tmp_path_factory, f"mangled.{extension}", text[:at] + junk + text[at + cut :])


MANUAL = (Path(__file__).parents[2] / "docs/cases.md").read_text("utf-8")


@pytest.mark.parametrize("language", ["json", "yaml", "csv"])
def test_the_manuals_examples_load(load, language):
    [example] = re.findall(f"```{language}\n(.*?)```", MANUAL, re.DOTALL)
    assert load(f"manual.{language}", example).cases


def test_the_manual_names_every_key():
    assert [key for key in (*Case.model_fields, *Expect.model_fields) if f"`{key}`" not in MANUAL] == []

import json
from datetime import date
from zipfile import ZipFile

import pytest
from openpyxl import Workbook

from evalkit.files import workbooks

CLEAN = 'question,answer\n"Capital, please?",Paris\n几天？,7\n'
ROWS = [{"question": "Capital, please?", "answer": "Paris"}, {"question": "几天？", "answer": 7}]


def save_workbook(path, **sheets):
    book = Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.CSV", "\ufeff" + CLEAN.replace("\n", "\r\n")),
        ("t.csv", "sep=;\n问题（必填）;标准答案\nCapital, please?;Paris\n;\n几天？;7.0\n合计;7\n"),
        (
            "t.csv",
            'Tests, "May"\nBy,Li\n\nExpected Answer, Query ,\nParis, "Capital, please?",\n７, 几天？,\n',
        ),
        ("t.tsv", "input\tideal\nCapital,\xa0please? \tParis.\ninput\tideal\n几天？\t7\n"),
        ("t.csv", "问题，答案\nCapital, please?，Paris\n几天？，7"),
        ("t.json", ROWS),
        ("t.json", {"version": 1, "data": ROWS}),
        ("t.json", {"question": {"0": "Capital, please?", "1": "几天？"}, "answer": {"0": "Paris", "1": 7}}),
        (
            "t.jsonl",
            '{"Question": "Capital, please?", "ideal": ["Paris"]}\n{"question": "几天？", "ideal": "7"}',
        ),
        ("t.yaml", "- {q: 'Capital, please?', a: Paris}\n- {q: 几天？, a: 7}"),
    ],
)
def test_a_table_gives_the_same_cases_however_it_was_saved(imported, name, content):
    assert imported(name, content).cases == imported("clean.csv", CLEAN).cases


@pytest.mark.parametrize(
    ("answer", "right", "wrong"),
    [
        ("Paris", "It is paris.", "Parisian"),
        ("1,250", "It costs $1250.", "11,250"),
        ("007", "Agent 007", "7"),
        ("15%", "About 15%.", "115%"),
        ("no", "No, it is not.", "Yes, no problem. I do not know"),
        (False, "False.", "True, not false"),
        ("是", "是的，可以。", "不是"),
        ("否", "不是。", "是，能否再说一次"),
        ("可以", "可以退货", "不可以"),
        ("是木星", "木星最大", "是土星"),
        ("B", "The answer is B", "Both are wrong: A"),
        ("6 * 12 is 72.\n#### 72", "72 clips", "12"),
        (["USA", "United States"], "the United States", "usage"),
        ({"a": 1}, 'Here: {"a": 1}', '{"a": 1, "b": 2}'),
        ([1, 2], "[1, 2]", "1"),
    ],
)
def test_a_short_answer_becomes_a_matcher_that_can_fail(imported, answer, right, wrong):
    found = imported("t.json", [{"question": "?", "answer": answer}])
    assert (found.outcome(right), found.outcome(wrong)) == ("pass", "fail")


@pytest.mark.parametrize(
    "answer", ["It ships from Oslo.", "因为企鹅大多生活在南极", "ask for a refund within a week"]
)
def test_a_long_answer_is_judged(imported, answer):
    expect = imported("t.csv", f"question,answer\nWhy?,{answer}").cases[0]["expect"]
    assert (list(expect), expect["reference"]) == (["judge", "reference"], answer)


@pytest.mark.parametrize(
    ("name", "content", "mapping"),
    [
        ("t.csv", "question,A,B,C,answer\nWhich?,red,blue,green,B", ()),
        ("t.csv", "question,选项A,选项B,选项C,选项D,答案\nWhich?,red,blue,green,,ｂ", ()),
        ("t.csv", "question,option_1,option_2,option_3,answer\nWhich?,red,blue,green,Blue", ()),
        ("t.csv", "question,choices,answer\nWhich?,\"['red', 'blue', 'green']\",B. blue", ()),
        ("t.csv", "question,options,key\nWhich?,A. red B. blue C. green,2", ("index1=key",)),
        ("t.json", [{"question": "Which?", "choices": ["red", "blue", "green"], "answer": 1}], ()),
        (
            "t.json",
            [{"question": "Which?", "options": {"A": "red", "B": "blue", "C": "green"}, "answer": "B"}],
            (),
        ),
    ],
)
def test_multiple_choice(imported, name, content, mapping):
    found = imported(name, content, *mapping)
    assert found.cases[0]["input"].startswith("Which?\nA. red\nB. blue\nC. green\n")
    assert [found.outcome(text) for text in ("B", "Blue", "A. red", "A or B")] == [
        "pass",
        "pass",
        "fail",
        "fail",
    ]


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("Frage;Antwort\na;b", "--map input=COLUMN. The columns are 'Frage', 'Antwort'"),
        ("question,prompt,answer\na,b,c", "'question' and 'prompt' could each be the input"),
        ("question,answer,answer\na,b,c", "'answer' and 'answer (3)' could each be the answer"),
        ("Frage,Art\na,question", "The columns are 'Frage', 'Art'"),
        ("question,answer,reference\na,b,c", "'answer' and 'reference' could each be the answer"),
        ("question,Antwort\na,b", "--map answer=COLUMN"),
        ("question,answer\nHow far?,299,792 km", "t.csv:2: the row has 3 fields"),
        ("question,answer,\nHow far?,299,792 km", "t.csv:2: a value stands to the right"),
        ("question,answer\na,b\n,c", "t.csv:3: 'question' is empty"),
        ("question,answer\na,#N/A", "t.csv:2: 'answer' holds #N/A"),
        ("question,answer\na,1.23457E+17", "a long number that the spreadsheet has cut"),
        ("question,A,B,answer\nq,x,y,C", "t.csv:2: the answer 'C' is none of the options A, B"),
        ("question,A,B,C,answer\nq,x,y,z,1", "--map index0=COLUMN"),
        ("question,answer\n", "t.csv: holds no case"),
        ("", "t.csv: is empty"),
        ("问题,答案\n杭州,是".encode("gbk"), '"CSV UTF-8"'),
    ],
)
def test_a_table_that_could_be_misread_is_refused(refused, content, problem):
    assert problem in refused("t.csv", content)


def test_map_names_columns_and_the_rest_is_kept(imported, refused):
    text = "Fragen\nFrage,Text,Antwort,answer\nWo?,In Oslo.,Oslo,Bergen\n"
    [case] = imported("t.csv", text, "input=frage", "context=Text", "reference=Antwort").cases
    assert (case["input"], case["expect"]["reference"]) == ("In Oslo.\n\nWo?", "Oslo")
    assert case["metadata"] == {"answer": "Bergen"}
    assert "did you mean 'Frage'?" in refused("t.csv", text, "input=Frag", "answer=Antwort")


def test_a_reference_beats_what_a_model_said_and_other_checks_are_read(imported):
    text = "question,answer,ground_truth,expected_tools,must_not_contain,max_steps,state,类别\n"
    [case] = imported("t.csv", text + "q,Lyon,Paris,find,sorry,4,CA,a、b").cases
    answer = {"$all": [{"$words": "Paris"}, {"$not": {"$contains": "sorry"}}]}
    assert case["expect"] == {"answer": answer, "tools": ["find"], "max_steps": 4}
    assert (case["tags"], case["metadata"]) == (["a", "b"], {"answer": "Lyon", "state": "CA"})


def test_a_row_with_no_answer_or_an_unknown_check_never_passes(imported):
    found = imported("t.csv", "question,answer,expected_tone\na,,\nb,TBD,\nc,TBD ok,warm\n")
    assert [found.outcome("TBD ok", index) for index in range(3)] == ["error"] * 3


def test_what_weakens_a_row_is_pointed_out(imported):
    found = imported(
        "t.csv", "question;answer;turn;tag\nOslo or Rome?;Oslo;1;Geo\nAnd how far?;12,5;2;GEO.\n"
    )
    assert [case["tags"] for case in found.cases] == [["Geo"], ["Geo"]]
    for note in ("2: the input holds the answer", "3: the answer is matched as text", "3: turn: "):
        assert f"t.csv:{note}" in found.notes


def test_a_chat_that_ends_with_its_answer_does_not_give_it_away(imported):
    chat = [{"role": "user", "content": "City?"}, {"role": "assistant", "content": "Oslo"}]
    [case] = imported("t.json", [{"messages": chat}]).cases
    assert (case["input"], case["expect"]) == (chat[:1], {"answer": {"$words": "Oslo"}})


def test_ids_stay_when_rows_move(imported):
    rows = ["Where is it?,Oslo", "Where is it?,Bergen", "在哪里？,杭州"]
    first, moved = (
        imported("t.csv", "\n".join(["question,answer", *each])).cases for each in (rows, rows[::-1])
    )
    assert first == moved[::-1]
    assert imported("t.csv", "question,answer\n在哪里？,北京").cases[0]["id"] == first[2]["id"]


def test_a_workbook_is_read_as_excel_shows_it(imported, tmp_path):
    rows = [["Tests"], [], [None, "id", "category", "question", "answer"]]
    rows += [
        [None, 7, "shop", "Rate?", 0.15],
        [None, 8, None, "When?", date(2026, 3, 4)],
        [None, 9, "x", "Sum?", 0.1 + 0.2],
    ]
    book = save_workbook(
        tmp_path / "t.xlsx", Notes=[["Read me"]], Cases=rows, Old=[["question", "answer"], ["a", "b"]]
    )
    sheet, book["Old"].sheet_state = book["Cases"], "hidden"
    sheet["B4"].number_format, sheet["E4"].number_format = "000", "0%"
    sheet.merge_cells("C4:C5")
    book.save(tmp_path / "t.xlsx")
    found = imported("t.xlsx", None)
    assert [(case["id"], case["tags"], case["expect"]["answer"]) for case in found.cases] == [
        ("007", ["shop"], {"$words": "15%"}),
        ("8", ["shop"], {"$words": "2026-03-04"}),
        ("9", ["x"], {"$number": 0.3}),
    ]
    assert "t.xlsx[Notes]:1: this sheet is passed over" in found.notes
    assert "t.xlsx[Old]: this sheet is passed over" in found.notes


def test_each_sheet_of_cases_is_a_tag(imported, tmp_path):
    save_workbook(
        tmp_path / "t.xlsx", en=[["question", "answer"], ["a", 1]], 中文=[["答案", "问题"], [2, "b"]]
    )
    assert [case["tags"] for case in imported("t.xlsx", None).cases] == [["en"], ["中文"]]


def test_a_workbook_that_cannot_be_trusted_is_refused(refused, tmp_path, monkeypatch):
    save_workbook(tmp_path / "t.xlsx", S=[["question", "answer"], ["a", "=1+1"], ["b", 123456789012345678]])
    problems = refused("t.xlsx", None)
    assert "t.xlsx[S]:2: 'answer' holds #UNCALCULATED!" in problems
    assert "t.xlsx[S]:3: 1.23457E+17 is a long number" in problems
    assert "cannot be read as a workbook" in refused("bad.xlsx", CLEAN)
    with ZipFile(tmp_path / "t.xlsx") as archive:
        monkeypatch.setattr(workbooks, "MAX_UNPACKED_BYTES", archive.infolist()[0].file_size)
    assert "unpacks to more than the limit" in refused("t.xlsx", None)


def test_from_a_table_to_a_suite_that_can_fail(project):
    project.write("qa 1.csv", "id,question,answer\n1,Capital?,Paris\n2,Days?,7\n")
    project.write("more.json", json.dumps([{"id": 1, "query": "City?", "ideal": "Paris"}]))
    project.write("bot.py", "def agent(input):\n    return 'Paris'\n")
    assert "evalkit import 'qa 1.csv'" in project.run("check", "qa 1.csv").stderr
    assert "wrote 2 cases to cases/qa 1.jsonl" in project.run("import", "qa 1.csv", "more.json").stdout
    edited = project.write(
        "cases/more.jsonl", (project.root / "cases/more.jsonl").read_text() + "\n"
    ).read_text()
    again = project.run("import", "more.json")
    assert (again.code, (project.root / "cases/more.jsonl").read_text()) == (2, edited)
    cases = project.evaluate("bot.py:agent", trials=1).to_dict()["cases"]
    assert {case["id"]: case["passed"] for case in cases} == {"1": 1, "2": 0, "more-1": 1}

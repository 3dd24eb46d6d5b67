import csv
import io
import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from junitparser import JUnitXml
from markdown_it import MarkdownIt

from evalkit.core.run import CaseDecision, Decision, Explanation, SnapshotChange
from evalkit.report.escape import escape_markdown, markdown_code
from evalkit.report.exports import as_csv, as_dataframe, as_junit
from evalkit.report.markdown import as_markdown
from tests.report.runs import result, store, text_everywhere

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def junit(view):
    (suite,) = JUnitXml.fromstring(as_junit(view).encode())
    return suite


def findings(suite):
    return {test.name: [type(found).__name__ for found in test.result] for test in suite}


def csv_rows(view):
    return list(csv.DictReader(io.StringIO(as_csv(view).encode().decode("utf-8-sig"), newline="")))


def test_junit_keeps_failures_errors_and_known_failures_apart(regressed):
    suite = junit(regressed)

    assert findings(suite) == {
        "退款 it's": ["Failure"],
        "outage": ["Error"],
        "known": ["Skipped"],
        "steady": [],
    }
    assert (suite.tests, suite.failures, suite.errors, suite.skipped) == (4, 1, 1, 1)
    assert "RF-7731 is in no tool result" in next(iter(suite)).result[0].text


@pytest.mark.parametrize(("verdict", "finding"), [("fail", "Failure"), ("inconclusive", "Error")])
def test_junit_is_never_all_green_for_a_run_that_did_not_pass(tmp_path, verdict, finding):
    decision = Decision(verdict=verdict, reasons=("Tokens grew by half.",), cases={"a": CaseDecision()})

    assert findings(junit(store(tmp_path, [result("a")], decision=decision))) == {
        "a": [],
        "verdict": [finding],
    }


def test_junit_holds_any_text(tmp_path):
    (test,) = junit(text_everywhere(tmp_path, ']]><a b="&">\x00\x1b\uffff杭州'))

    assert test.name == test.result[0].message == ']]><a b="&">\\x00\\x1b\\uffff杭州'


def test_markdown_gives_the_verdict_scores_cases_and_changes(regressed):
    page = MARKDOWN.render(as_markdown(regressed))

    assert "<h2>❌ evalkit fail: Do not merge</h2>" in page
    assert re.search(r"<td>Tool calls</td>\s*<td>1 of 4</td>\s*<td>not decided</td>", page)
    assert "<code>退款 it's</code> <strong>regressed</strong>" in page
    assert '<code class="language-diff">-Look first.\n+Be quick.' in page


def test_markdown_makes_no_link_image_mention_or_table_cell(tmp_path):
    text = "@team #12 a|b <img src=x> ![a](http://localhost/b) $x$ ``` `\n# c"
    page = MARKDOWN.render(as_markdown(text_everywhere(tmp_path, text)))
    outside_code = re.sub(r"<code.*?</code>", "", page, flags=re.DOTALL)

    assert not re.search(r"<img|<a |<h1|@team|#12|http://", outside_code)
    assert re.search(r"<td>@.* a\|b .*</td>\s*<td>0 of 1</td>", page)
    assert page.count("<h3>") == 3


@given(st.text("ab1 _*`~[]()<>&;#|\\!$-+=.:@\n杭"))
def test_any_text_comes_out_of_markdown_as_it_went_in(text):
    line = " ".join(text.split())
    *_, prose = [
        token for token in MARKDOWN.parse(f"- x {escape_markdown(text)} x") if token.type == "inline"
    ]
    (code,) = MARKDOWN.parseInline(markdown_code(text))[0].children

    assert {token.type for token in prose.children} == {"text"}
    assert (
        "".join(token.content for token in prose.children).replace("\u2060", "").split()
        == f"x {line} x".split()
    )
    assert (code.type, code.content.strip()) == ("code_inline", line)


def test_markdown_fits_in_a_comment(tmp_path):
    long = "退&" * 5_000
    view = store(tmp_path, [result(f"{number}{long}", "fail", reason=long) for number in range(40)])
    changes = [SnapshotChange(subject=long, summary=long, diff=["+" + long] * 100)] * 20
    decision = view.decision.model_copy(update={"explanation": Explanation(changes=changes)})

    text = as_markdown(replace(view, decision=decision))

    assert len(text.encode()) < 65_536
    assert "The rest is cut" in text
    assert text.count("```") % 2 == 0
    assert text.endswith("report.html`\n")


def test_csv_has_a_row_for_each_trial_and_tells_excel_its_encoding(regressed):
    rows = csv_rows(regressed)

    assert as_csv(regressed).encode().startswith(b"\xef\xbb\xbfcase,trial,")
    assert [(row["case"], row["rerun"]) for row in rows[:2]] == [
        ("退款 it's", "False"),
        ("退款 it's", "True"),
    ]
    assert (len(rows), rows[0]["tokens"], rows[0]["score_hallucination"]) == (6, "1000", "fail")


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "＝1", '=1",\n=2'])
def test_no_cell_is_a_formula(tmp_path, text):
    (row,) = csv_rows(text_everywhere(tmp_path, text))

    assert row["case"] == row["tags"] == "'" + text
    assert row["reason"].startswith("'")


def test_the_dataframe_keeps_text_and_leaves_the_unknown_missing(tmp_path):
    frame = as_dataframe(store(tmp_path, [result("007"), result("=1", "fail", usage=None)]))

    assert list(frame["case"]) == ["007", "=1"]
    assert list(frame["tokens"].isna()) == [False, True]
    assert frame["tokens"].mean() == 1_000

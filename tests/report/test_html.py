import json
import re
from dataclasses import replace
from itertools import cycle

from hypothesis import given
from hypothesis import strategies as st

from evalkit.core.case import Case
from evalkit.core.result import CaseResults, Check
from evalkit.core.run import CaseDecision, Decision, Run, Snapshot
from evalkit.core.trace import Trace
from evalkit.report.html.page import write_html
from evalkit.report.transcript import call_excerpt, excerpt, transcript
from evalkit.report.view import RunView
from evalkit.store import StoredRun
from tests.report.runs import result, store, trace, trials


def page_of(view):
    write_html(view, view.report_path)
    return view.report_path.read_text(encoding="utf-8")


def data_of(page):
    return json.loads(re.search(r'id="data">(.*?)</script>', page)[1])


def in_memory(folder, results, lookup):
    run = Run(Snapshot(), {each.case: CaseResults(each.case, "", "", results=[each]) for each in results})
    cases = {each.case: CaseDecision(blocking=each.outcome != "pass") for each in results}
    decision = Decision(verdict="fail", reasons=("Cases failed.",), cases=cases)
    return RunView(StoredRun(folder, run, lookup), decision, None, folder / "report.html")


def test_ten_thousand_cases_stay_under_20_mb_and_failures_get_the_room(tmp_path):
    outcomes = zip(range(10_000), cycle(["pass", "fail"]))
    results = [result(f"case-{number}", outcome, reason="错" * 2_000) for number, outcome in outcomes]
    long = trace("答" * 4_000, "<" * 4_000)

    page = page_of(in_memory(tmp_path, results, lambda *_: long))
    data = data_of(page)

    assert len(page.encode()) < 20_000_000
    assert len(data["rows"]) == 10_000
    assert len(data["details"]) > 1_000
    assert {detail["trials"][0]["outcome"] for detail in data["details"]} == {"fail"}


def test_huge_tool_results_are_cut_so_that_every_failure_keeps_its_trace(tmp_path):
    huge = trace(result="start " + "杭" * 1_000_000 + " end")

    page = page_of(
        in_memory(tmp_path, [result(str(number), "fail") for number in range(400)], lambda *_: huge)
    )

    assert len(page.encode()) < 20_000_000
    details = data_of(page)["details"]
    assert len(details) == 400
    head, cut, tail = details[-1]["trials"][0]["entries"][2]["calls"][0]["result"]
    assert (head[1][:7], cut[0], tail[1][-5:]) == ("start 杭", "cut", "杭 end")


def test_a_large_passing_run_reads_few_traces(tmp_path):
    read = []
    page_of(in_memory(tmp_path, [result(str(n)) for n in range(2_000)], lambda *key: read.append(key)))

    assert 0 < len(read) < 50


def test_chart_labels_stay_text(regressed):
    labels = re.findall(r"<text[^>]*>([^<]*)</text>", page_of(regressed))

    assert {"退款", "$5 or $6", "Task completion", "Baseline"} <= set(labels)


def test_steps_tokens_and_the_trend_are_charted(tmp_path):
    store(tmp_path, trials("a", "pf"))
    store(tmp_path, trials("a", "f"), filtered=True)
    store(tmp_path, trials("a", "f"), finish=False)
    (store(tmp_path, trials("a", "f")).stored.folder / "run.json").write_text("{")
    short = result("a", trial=1, steps=1)
    view = store(
        tmp_path, [result("a"), replace(short, usage=short.usage.model_copy(update={"input_tokens": 0}))]
    )
    store(tmp_path, trials("a", "f"))

    descriptions = " ".join(re.findall(r'role="img" aria-label="([^"]*)"', page_of(view)))
    for words in ("steps, from 1 to 2", "tokens, from 100 to 1,000", "oldest first: 50%, 100%"):
        assert words in descriptions


def test_a_lone_surrogate_and_a_run_without_trials_are_reported(tmp_path):
    assert "好\ufffd" in page_of(store(tmp_path, [result("a")], traces=lambda _: trace("好\ud83d")))
    assert "1 case did not run" in page_of(store(tmp_path, [], cases=[Case(id="never")]))


@given(
    st.text("ab😀杭", max_size=600),
    st.lists(st.tuples(st.integers(-5, 700), st.integers(-5, 700)), max_size=4),
)
def test_an_excerpt_accounts_for_every_character(text, marks):
    whole = excerpt(text, None, marks)
    marked = {at for start, end in marks if start >= 0 for at in range(start, min(end, len(text)))}
    pieces = excerpt(text, 40, marks)

    assert "".join(piece for _, piece in whole) == text
    assert "".join(piece for kind, piece in whole if kind == "mark") == "".join(
        text[at] for at in sorted(marked)
    )
    assert sum(int(piece.split()[0]) if kind == "cut" else len(piece) for kind, piece in pieces) == len(text)


def test_a_mark_survives_the_cutting_of_a_long_answer():
    answer = "a" * 50_000 + "RF-7731" + "z" * 50_000
    check = Check("identifiers", "warn", span=(50_000, 50_007))

    pieces = transcript(trace(answer), [check], 2_000)[-1].text

    assert [kind for kind, _ in pieces] == ["text", "cut", "text", "mark", "text", "cut", "text"]
    assert ("mark", "RF-7731") in pieces


def test_the_argument_in_which_a_path_lies_is_marked():
    call = 'order(all_lines=1, lines=[{"sku": "a", "n": 2}], note="b")'

    assert ("mark", 'lines=[{"sku": "a", "n": 2}]') in call_excerpt(call, "lines[0].sku")
    assert call_excerpt(call, "absent") == [("text", call)]


def test_of_very_many_steps_those_at_fault_are_kept():
    endless = Trace(messages=[{"role": "assistant", "content": "again"}] * 500)

    entries = transcript(endless, [Check("loop", "fail", step=250)], 3_000)

    assert [entry.step for entry in entries if entry.step] == [*range(1, 7), 250, *range(495, 501)]
    assert [entry.title for entry in entries if entry.kind == "cut"] == [
        "243 messages cut",
        "244 messages cut",
    ]

"""No format shows a change, a rate or a verdict that the run does not bear out."""

import re

from playwright.sync_api import expect

from evalkit.api.history import read_history
from evalkit.api.settings import load_settings
from evalkit.core.case import Case, FailureRecord
from evalkit.report.exports import as_json
from evalkit.report.history import print_history
from evalkit.report.markdown import as_markdown
from evalkit.report.terminal import print_summary
from tests.report.runs import gated, printed, result, store, store_baseline


def suite(letters, name="old"):
    """A case for each letter: p, f or e."""
    outcomes = {"p": "pass", "f": "fail", "e": "error"}
    return [result(f"{name}-{number}", outcomes[letter]) for number, letter in enumerate(letters)]


def texts(view):
    return [" ".join(text.split()) for text in (printed(print_summary, view), as_markdown(view))]


def history(root):
    lines = printed(print_history, read_history(load_settings(root), 20)).splitlines()
    return [" ".join(line.split()) for line in lines[2:]]


def test_new_cases_do_not_hide_a_fall_of_the_old_ones(visit, tmp_path):
    before = suite("p" * 10 + "f" * 10)
    store(tmp_path, before)
    results = suite("p" * 9 + "f" * 11) + suite("p" * 10, "new")
    view = gated(tmp_path, results, store_baseline(tmp_path, before))
    page = visit(view)

    lines = ["63.3%", "19 of 30 trials passed", "-5 pts on 20 shared cases", "100% on 10 new cases"]
    expect(page.locator(".rate > *")).to_have_text(lines)
    expect(page.locator("#scores tbody tr").first).to_contain_text("45%50%-5 pts")
    for width in (1280, 360):
        page.set_viewport_size({"width": width, "height": 700})
        assert page.locator("#scores .scroll").evaluate("box => box.scrollWidth <= box.clientWidth")
    for text in texts(view):
        assert "was 50% and is 45% (-5 points). On 10 new cases, 10 of 10 trials passed." in text
        assert "+13" not in text
    found = as_json(view)
    assert (found["shared_cases"]["cases"], round(found["shared_cases"]["difference"], 9)) == (20, -0.05)
    assert found["new_cases"] == {"cases": 10, "pass_rate": 1}
    assert "63.3% (-5)" in history(tmp_path)[1]


def test_an_outage_is_not_decided(visit, tmp_path):
    view = gated(tmp_path, suite("p" + "e" * 24), store_baseline(tmp_path, suite("p" * 25)))
    page = visit(view)

    expect(page.locator(".rate > *")).to_have_text(["Not decided", "1 passed, 0 failed, 24 errors"])
    expect(page.locator("#changed .badge")).to_have_text(["24 not decided", "1 same"])
    expect(page.locator("#overview")).not_to_contain_text(re.compile(r"\d pts"))
    page.get_by_role("link", name="24 not decided").click()
    expect(page.locator("#table a.id")).to_have_count(24)
    for text in texts(view):
        assert "Not decided" in text and "not decided 24, same 1" in text and " pts" not in text
    found = as_json(view)
    assert (found["undecided"], found["shared_cases"], found["counts"]["errors"]) == (True, None, 24)
    assert [case["change"] for case in found["cases"]] == ["same"] + [None] * 24


def test_a_few_errors_make_no_fall(tmp_path):
    view = gated(tmp_path, suite("p" * 19 + "e"), store_baseline(tmp_path, suite("p" * 20)))

    assert "Pass rate 19 of 20 95% 76.4% to 99.1% 100% 100% 0 pts 1 error" in texts(view)[0]


def test_the_trend_joins_only_runs_that_can_be_compared(visit, tmp_path):
    store(tmp_path, suite("pp"), model="big")
    store(tmp_path, suite("pppf"), model="big")
    store(tmp_path, suite("pfff"), model="small")
    store(tmp_path, suite("pppp"), model="big")
    store(tmp_path, suite("eeee"), model="big")
    chart = visit(store(tmp_path, suite("pppp"), model="big")).locator("#trend svg")

    described = "Pass rates, oldest first: 100%, 75%, 25% (small), 100%, not decided, 100%"
    expect(chart).to_have_attribute("aria-label", described)
    expect(chart.locator("text")).to_contain_text(["small", "not decided"])
    lines = chart.locator("g > path.stroke-accent").evaluate_all("all => all.map(p => p.getAttribute('d'))")
    assert [line.count("L") + 1 for line in lines] == [1, 3]
    other, _, outage, after = history(tmp_path)[2:6]
    assert other.endswith(" small")
    assert "not decided (4 errors)" in outage and "(+" not in after


def test_a_fixed_failure_that_fails_again_is_back(visit, tmp_path):
    cases = [Case(id=f"old-{number}", failure=FailureRecord(status="fixed")) for number in range(2)]
    view = gated(tmp_path, suite("pf"), None, cases=cases)
    page = visit(view, "#library")

    expect(page.locator("#library-body tbody th")).to_have_text(["back", "fixed"])
    for text in texts(view):
        assert "failing again: old-1." in text
    assert [case["failure"] for case in as_json(view)["cases"]] == ["fixed", "back"]

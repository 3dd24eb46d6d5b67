"""What a reader looks for on a run's page can be found, and stays found."""

import pytest
from playwright.sync_api import expect

from evalkit.core.case import Case
from evalkit.core.result import Check
from evalkit.core.trace import Trace
from evalkit.report.markdown import as_markdown
from evalkit.report.terminal import print_summary
from evalkit.report.trial import print_trial
from evalkit.scorers.hallucination import score_hallucination
from tests.report.runs import gated, printed, result, store, store_baseline, trace

LONG = (
    "Check the order first, and explain each step to the customer. " * 60
    + "{} Then thank them. "
    + "Be kind. " * 200
)


def listed(page):
    return page.locator("#table a.id")


def lookup(order, returned, answer):
    call = {"id": "1", "function": {"name": "get_order", "arguments": {"order_id": order, "note": "brief"}}}
    messages = [
        {"role": "system", "content": "You work for a shop."},
        {"role": "user", "content": "Where is order A-1002?"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": returned},
        {"role": "assistant", "content": answer},
    ]
    return Trace(messages=messages)


TRACES = {
    ("clean", 0): lookup("A-1002", '{"city": "杭州"}', "It is on its way."),
    ("invented", 0): lookup("B-7731", "Error: no such order", "I cannot find it."),
    ("warned", 0): lookup("A-1002", '{"total": 20}', "It is on its way."),
    ("warned", 1): lookup("A-1002", '{"total": 20}', "The total is $735.50."),
}


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    """With the findings of the real rules, and a case whose trace was not kept."""
    results = [result("traceless", "fail")]
    for (name, trial), each in TRACES.items():
        checks = tuple(score_hallucination(Case(id=name), each))
        status = next((check.status for check in checks if check.status != "pass"), "pass")
        fields = {"checks": checks, "dimensions": {"hallucination": status}}
        results.append(result(name, "fail" if status == "fail" else "pass", trial, **fields))
    cases = [Case(id="traceless", input="我的 parcel is late")]
    return store(
        tmp_path_factory.mktemp("scored"),
        results,
        cases=cases,
        traces=lambda r: TRACES.get((r.case, r.trial)),
    )


def test_hallucination_findings_are_found_by_link_filter_and_search(visit, scored):
    page = visit(scored)

    page.locator("#scores").get_by_role("link", name="Hallucination-free").click()
    expect(listed(page)).to_have_text(["invented", "warned"])
    page.select_option("[name=finding]", "hallucination: invented argument")
    expect(listed(page)).to_have_text(["invented"])
    page.select_option("[name=finding]", "")
    page.get_by_role("searchbox").fill("hallucination")
    expect(listed(page)).to_have_text(["invented", "warned"])
    page.locator("#hallucinations").get_by_role("link", name="unsupported number").click()
    listed(page).click()
    expect(page.locator(".entry mark")).to_contain_text("735.50")
    assert "Hallucination findings: invented argument 1, unsupported number 1" in as_markdown(scored)


def test_an_invented_argument_is_marked_and_an_error_in_words_has_a_badge(visit, scored):
    call = visit(scored, "#case?id=invented").locator(".call")

    expect(call.locator("mark")).to_have_text("B-7731")
    expect(call.locator(".badge")).to_have_text("tool error")
    text = printed(print_trial, scored.run.cases["invented"].results[0], TRACES["invented", 0])
    assert 'order_id="⟦B-7731⟧"' in text and "← error: " in text


def test_search_reads_inputs_and_conversations_and_shows_the_match(visit, scored):
    page = visit(scored)

    for words, found in (
        ("parcel", ["traceless"]),
        ("杭州", ["clean"]),
        ("b-7731 cannot", ["invented"]),
        ("shop", []),
    ):
        page.get_by_role("searchbox").fill(words)
        expect(listed(page)).to_have_text(found)
    page.get_by_role("searchbox").fill("杭州")
    expect(page.locator("#table .match")).to_contain_text('{"city": "杭州"}')


def test_a_step_is_a_link_only_where_the_page_has_it(visit, scored):
    page = visit(scored, "#case?id=invented", viewport={"width": 800, "height": 300})
    page.locator(".check").get_by_role("button", name="step 1").first.click()
    expect(page.locator("[data-step='1']")).to_be_in_viewport()

    page.evaluate("location.hash = '#case?id=traceless'")
    expect(page.locator(".check", has_text="step 1")).to_be_visible()
    expect(page.locator("button.jump")).to_have_count(0)


def test_filters_and_the_theme_outlast_a_reload_and_the_menu(visit, scored):
    page = visit(scored, color_scheme="light")
    page.select_option("[name=outcome]", "fail")
    page.get_by_role("button", name="light and dark").click()

    for link in ("Scores", "invented"):
        page.get_by_role("link", name=link, exact=True).last.click()
        page.reload()
        page.locator(".top").get_by_role("link", name="Cases").click()
        expect(listed(page)).to_have_text(["traceless", "invented"])
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 18, 23)")
    page.get_by_role("link", name="Clear the filters").click()
    expect(listed(page)).to_have_count(4)


def test_one_changed_word_in_a_long_prompt_line_or_answer_is_marked_and_in_view(visit, tmp_path):
    old, new = (LONG.format(f"Refund within {days} days.") for days in ("thirty", "sixty"))
    context = "A long line that stays. " * 80
    baseline = store_baseline(tmp_path, [result("a")], lambda _: trace(old), prompts=(f"{context}\n{old}",))
    failed = result("a", "fail", checks=(Check("answer", "fail", "the answer differs", step=2),))
    view = gated(tmp_path, [failed], baseline, traces=lambda _: trace(new), prompts=(f"{context}\n{new}",))
    page = visit(view, viewport={"width": 1280, "height": 720})

    for fragment, part in (("#top", "#changed"), ("#case?id=a", ".divergence")):
        page.evaluate("fragment => { location.hash = fragment }", fragment)
        expect(page.locator(f"{part} mark")).to_have_text(["thirty", "sixty"])
        expect(page.locator(f"{part} mark").last).to_be_in_viewport()
    for text in (printed(print_summary, view), as_markdown(view)):
        assert "within ⟦thirty⟧ days" in text and "within ⟦sixty⟧ days" in text

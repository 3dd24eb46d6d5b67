"""What the pages of comparisons and ablations advise, and that they work alone and on a phone."""

import re
import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from evalkit.api.ablate import ablate, plan_ablation
from evalkit.api.compare import compare_variants
from evalkit.api.report import open_view
from evalkit.api.settings import load_settings
from evalkit.core.message import Usage
from evalkit.report.ablation import ablation_json, print_ablation
from evalkit.report.choice import choose
from evalkit.report.comparison import Comparison
from evalkit.report.comparison_output import comparison_json, comparison_page, print_comparison
from evalkit.report.exports import as_json
from evalkit.report.markdown import as_markdown
from evalkit.report.terminal import print_summary
from evalkit.report.variant import Variant
from tests.report.runs import printed, store, trace, trials
from tests.support.project import case


def compared(root, *models):
    """Each model is (name, a letter for each case's one trial, the cost of a trial)."""
    variants = []
    for name, letters, cost in models:
        usage = Usage(input_tokens=9, output_tokens=1, cost=cost)
        results = [
            trials(f"c{at}", letter, usage=usage, tool_choice=1)[0] for at, letter in enumerate(letters)
        ]
        view = store(root / name, results, traces=lambda _, name=name: trace(f"Said by {name}."))
        variants.append(Variant(name, view.stored))
    return Comparison(variants, root / "report.html")


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    models = [
        ("qwen-small", "p" * 8 + "f" * 12, 1),
        ("deepseek-chat", "p" * 20, 3),
        ("llama-local", "p" * 6 + "f" * 14, 2),
    ]
    comparison = compared(tmp_path_factory.mktemp("three"), *models)
    comparison.report_path.write_text(comparison_page(comparison), encoding="utf-8")
    return comparison


def test_every_rate_has_its_denominator_and_the_page_says_which_to_choose(visit, three):
    page = visit(three)

    expect(page.locator("#top h1")).to_have_text("Choose deepseek-chat")
    expect(page.locator(".lead")).to_contain_text("clearly more than every other: +60 points")
    rates = [
        text for text in page.locator("#figures td").all_inner_texts() if re.match(r"[\d.]+%(?! to)", text)
    ]
    assert len(rates) == 9 and all(re.search(r"\((\d+ of|over) 20", rate) for rate in rates)
    text = printed(print_comparison, three)
    assert "40% (8 of 20)" in text and "Choose deepseek-chat. It passes clearly more" in text
    found = comparison_json(three)
    assert (found["choice"]["variant"], found["variants"][0]["score_counts"]["tools"]["failed"]) == (
        "deepseek-chat",
        12,
    )


@pytest.mark.parametrize(
    ("second", "third", "chosen", "why"),
    [
        (
            ("p" * 60, 1),
            ("p" * 60, 1),
            None,
            "None of b, c passes clearly more than all the others. Clearly worse",
        ),
        (
            ("p" * 60, 2),
            ("p" * 60, 1),
            "c",
            "at most 5 points less than any other, and costs at least 50% less",
        ),
        (("p" * 60, 2), ("p" * 57 + "fff", 1), None, "None of b, c"),
        (("p" * 60, None), ("p" * 60, 1), None, "None of b, c"),
        (("p" * 60, 1), ("e" * 60, 1), None, "leave it open for c"),
    ],
)
def test_a_choice_needs_a_clear_lead_or_a_clear_saving(tmp_path, second, third, chosen, why):
    choice = choose(compared(tmp_path, ("a", "pf" * 30, 1), ("b", *second), ("c", *third)))

    assert choice.variant == chosen
    assert why in choice.reason


def test_a_variant_in_doubt_is_never_chosen(three):
    first, best, last = three.variants
    doubted = replace(best, doubts=("The model reached no agent.",))

    assert choose(Comparison([first, doubted, last], three.report_path)).variant is None


def test_sent_alone_it_has_no_dead_link_and_a_phone_shows_every_model(visit, three, tmp_path):
    page = visit(
        shutil.copy(three.report_path, tmp_path / "sent.html"), viewport={"width": 360, "height": 700}
    )

    assert all(link.get_attribute("href").startswith("#") for link in page.locator("a[href]").all())
    for table in ("#figures", "#cases"):
        boxes = [cell.bounding_box() for cell in page.locator(f"{table} tbody tr").first.locator("td").all()]
        assert [box["x"] + box["width"] <= 360 for box in boxes] == [True] * 3
    page.get_by_role("link", name="c19").click()
    expect(page.locator(".side [data-step='2']")).to_contain_text(
        ["qwen-small", "deepseek-chat", "llama-local"]
    )
    page.locator(".side").last.get_by_role("button", name="step 1").click()
    expect(page.locator(".side").last.locator("[data-step='1']")).to_be_focused()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_the_winners_page_gives_no_merge_verdict(shop, model, browser):
    shop.cases(*(case(f"c{number}", f"{number}") for number in range(4)))
    # It wins three cases, and loses the one that the first passes.
    model.answer(
        lambda asked: "ok" if (asked["model"] == "a") == (asked["messages"][-1]["content"] == "0") else "no"
    )
    comparison = compare_variants(shop.request(), {"model": ["a", "winner"]})
    page = browser.new_page()
    page.goto(comparison.report_path.as_uri())

    page.locator("#figures").get_by_role("link", name="winner").click()

    expect(page.locator("#top h1")).to_have_text("Variant: winner")
    view = open_view(load_settings(), comparison.variants[1].folder)
    for text in (page.title() + page.inner_text("main"), printed(print_summary, view), as_markdown(view)):
        assert not re.search(r"(?i)merge|^fail\b|evalkit fail|evalkit baseline", text)
    assert as_json(view)["verdict"] is None
    page.close()


def test_a_rule_whose_removal_helps_one_case_is_harmful(shop, model, visit, no_run_reports):
    shop.write("prompt.md", "Be brief.\nNever refund.\n")
    shop.cases(case("refund", "refund"), *(case(f"c{number}") for number in range(5)))
    model.answer(lambda asked: "no" if re.search("Never refund.*refund", str(asked["messages"])) else "ok")
    ablation = ablate(plan_ablation(shop.root / "prompt.md", shop.request()))
    page = visit(ablation)

    expect(page.locator(".rule .badge")).to_have_text(["no effect", "harmful"])
    expect(page.locator(".rule").last).to_contain_text("Cases that do better without it")
    assert "better without it: refund passed 0 of 5, and 5 of 5 without" in printed(print_ablation, ablation)
    assert [each["id"] for each in ablation_json(ablation)["rules"][1]["hindered"]] == ["refund"]
    page.get_by_role("link", name="refund").click()
    expect(page.locator(".side > .row")).to_contain_text(["passed 0 of 5", "passed 5 of 5"])

import io

from playwright.sync_api import expect
from rich.console import Console

from evalkit.api.ablate import ablate, plan_ablation
from evalkit.api.compare import compare_variants
from evalkit.report.ablation import print_ablation
from evalkit.report.comparison_output import print_comparison
from tests.support.project import case
from tests.variants.test_ablate import obedient

MARKUP = "<img src=x onerror=alert(1)>$a$ [red]\x1b[2J"


def printed(printer, subject):
    text = io.StringIO()
    printer(subject, Console(file=text))
    return text.getvalue()


def test_a_comparison_keeps_text_as_text_and_leads_to_the_case(shop, model, visit, no_run_reports):
    shop.cases(case(f"退款 &{MARKUP}"))
    model.answer(lambda request: "ok" if request["model"] == "good" else "no")
    comparison = compare_variants(shop.request(), {"model": ["good", MARKUP]})
    text = printed(print_comparison, comparison)
    assert "[red]" in text and "\x1b" not in text
    page = visit(comparison)
    assert page.locator("img").count() == 0
    assert "$a$" in page.locator("#chart svg").text_content()
    page.locator("#cases a.fail").click()
    expect(page.locator("#case h1")).to_contain_text("退款 &<img")
    assert page.locator("img").count() == 0


def test_an_ablation_keeps_text_as_text(shop, model, visit, no_run_reports):
    shop.write("prompt.md", f"Be brief. {MARKUP}\n")
    shop.cases(case(MARKUP, "brief"))
    model.answer(obedient)
    ablation = ablate(plan_ablation(shop.root / "prompt.md", shop.request()))
    text = printed(print_ablation, ablation)
    assert "passed 5 of 5, and 0 of 5 without" in text and "\x1b" not in text
    page = visit(ablation)
    assert page.locator("img").count() == 0
    assert page.locator("h1").text_content() == "1 rule: 1 needed"


def test_compare_prints_one_object_and_exits_3_where_it_cannot_tell(shop):
    shop.write("agent.py", "def agent(input):\n    print('noise')\n    return 'ok'\n")
    shop.cases(case("a"), name="other.jsonl")
    done = shop.run("compare", "other.jsonl", "--model", "a", "--model", "b", "--json")
    assert (done.code, done.json["verdict"]) == (3, "inconclusive")
    assert done.stderr.startswith("2 trials: 2 variants, 1 case")


def test_a_dry_run_lists_the_rules_and_calls_no_model(shop, model):
    shop.cases(case("a"), case("b"))
    done = shop.run("ablate", "prompt.md", "--dry-run", "--json")
    assert (done.code, done.json["trials"], done.json["rules"]) == (0, 20, [{"line": 1, "text": "Be brief."}])
    assert model.requests == []

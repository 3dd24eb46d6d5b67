"""From the keyboard in the report, through the saved file, to labels and the failure library."""

import json

import pytest
from playwright.sync_api import expect

from evalkit.core.case import Case
from tests.report.runs import result, store, text_everywhere, trace
from tests.report.test_browser import MARKUP
from tests.support.judging import prompt_of, verdicts
from tests.support.project import case

SECRET = "sk-" + "a1" * 12


def saved(page, path):
    with page.expect_download() as download:
        page.keyboard.press("s")
    download.value.save_as(path)
    return json.loads(path.read_text(encoding="utf-8"))


def lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


@pytest.fixture
def reported(project, model):
    project.use(model)
    project.write("evalkit.toml", 'agent = "bot.py:agent"\nretries = 0\n[judge]\nmodel = "j"')
    project.write("bot.py", "def agent(text):\n    return f'Echo: {text}'")
    judged = {"expect": {"judge": ["Helps"]}}
    project.cases(case("fine", "Hello", **judged), case("rude", "退款", **judged), case("broken", "Hi"))
    model.answer(_judge)
    return project.root / project.run("run", "--trials", "2", "--json").json["report"]


def _judge(request):
    words = ("yes", "no") if "Apologises" in prompt_of(request) else ("yes",)
    return verdicts(*words, reason="THE JUDGE'S VIEW")


def test_a_review_by_keyboard_becomes_labels_and_cases_once(visit, reported, project):
    page = visit(reported)
    page.get_by_role("link", name="Review").click()
    review = page.locator("#review")

    # The two trials of each case went alike, and so come once.
    for place in range(1, 4):
        expect(review.locator("nav strong")).to_have_text(f"{place} of 3")
        assert review.locator(".badge, mark, .flagged").count() == 0
        assert "JUDGE'S VIEW" not in review.text_content()
        name = review.locator("h1").inner_text()
        page.keyboard.press("y" if name == "fine" else "n")
        expect(review.locator(".revealed")).to_contain_text("fail" if name == "broken" else "The judge:pass")
        if name != "fine":
            page.keyboard.type(f"tnot sorry, 不好 {SECRET}\nl" + "Apologises\n" * (name == "rude"))
        page.reload()
        page.keyboard.press("j")
    expect(review.get_by_role("status")).to_have_text("3 answered, 2 for the library")
    saved(page, project.root / "review.json")

    first = project.run("judge", "review", "--from", "review.json")
    assert first.code == 0, first.output
    files = [project.root / name for name in ("judges/completion.labels.jsonl", "cases/failures.jsonl")]
    labels, cases = map(lines, files)
    assert {each["trace"]["case"]: each["label"] for each in labels} == {
        "fine": "pass",
        "rude": "fail",
        "broken": "fail",
    }
    assert {each["input"]: each["expect"].get("judge") for each in cases} == {
        "Hi": None,
        "退款": ["Helps", "Apologises"],
    }
    assert all(each["failure"]["note"].startswith("not sorry, 不好") for each in cases)
    written = [file.read_bytes() for file in files]
    assert SECRET.encode() not in b"".join(written)

    second = project.run("judge", "review", "--from", "review.json")
    assert (second.code, second.stdout) == (
        0,
        "Already there: 3 labels and 2 failures.\nNothing was changed.\n",
    )
    assert [file.read_bytes() for file in files] == written
    [judge] = project.run("judge", "calibrate", "--json").json["judges"]
    assert (judge["confusion"]["true_pass"], judge["confusion"]["false_pass"]) == (1, 2)


def test_a_verdict_stays_hidden_until_every_question_is_answered(visit, tmp_path):
    asked = Case(id="a", expect={"judge": ["Helps"], "rubrics": ["tool-use"]})
    page = visit(store(tmp_path, [result("a", "fail")], cases=[asked], traces=lambda _: trace()), "#review")

    page.keyboard.press("y")
    expect(page.locator("#review .badge")).to_have_count(0)
    page.keyboard.press("n")
    expect(page.locator(".revealed")).to_be_visible()
    page.get_by_role("button", name="Wrong").first.click()

    [trial] = saved(page, tmp_path / "review.json")["trials"]
    assert (trial["answers"], trial["revised"]) == (
        [{"label": "fail"}, {"rubric": "tool-use", "label": "fail"}],
        True,
    )


def test_markup_stays_text_and_a_browser_that_stores_nothing_says_so(visit, tmp_path):
    page = visit(text_everywhere(tmp_path, MARKUP), "#review", viewport={"width": 360, "height": 700})
    page.evaluate("() => { Storage.prototype.setItem = () => { throw new Error('full') } }")

    page.locator("[name=note]").fill(f"</textarea>{MARKUP}")
    page.get_by_role("button", name="Wrong").click()

    expect(page.locator("[name=note]")).to_have_value(f"</textarea>{MARKUP}")
    expect(page.locator("#review")).to_contain_text("will not keep your answers")
    assert page.locator("img, b, #own").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert saved(page, tmp_path / "review.json")["trials"][0]["note"] == f"</textarea>{MARKUP}"

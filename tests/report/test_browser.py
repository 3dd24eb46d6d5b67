import shlex
from urllib.parse import quote

from playwright.sync_api import expect

from tests.report.runs import result, store, text_everywhere, trace

CASE = "退款 it's"
MARKUP = "</script><!--<img src=x onerror=alert(1)><b id=own>$x^2$ \"'&amp; {{ 7*7 }}</b></svg></title>"


def listed(page):
    return page.locator("#table a.id")


def test_the_first_screen_says_whether_to_merge_what_broke_and_what_changed(visit, regressed):
    page = visit(regressed, viewport={"width": 1280, "height": 720})

    for place, words in (("h1", "Do not merge"), ("#broke a", CASE), ("#changed .added", "+Be quick.")):
        expect(page.locator(place, has_text=words)).to_be_in_viewport()
    expect(page.locator("#broke")).not_to_contain_text("known")


def test_cases_are_searched_filtered_and_sorted(visit, regressed):
    page = visit(regressed)
    expect(listed(page).first).to_have_text(CASE)

    page.keyboard.press("/")
    page.keyboard.type("ｈｔｔｐ 500")
    expect(listed(page)).to_have_text(["outage"])
    page.get_by_role("link", name="Clear the filters").click()

    for name, value, ids in (
        ("outcome", "fail", [CASE, "known"]),
        ("change", "removed", ["gone"]),
        ("tag", "退款", [CASE]),
        ("kind", "loop", ["known"]),
    ):
        page.select_option(f"[name={name}]", value)
        expect(listed(page)).to_have_text(ids)
        page.select_option(f"[name={name}]", "")

    page.select_option("[name=change]", "same")
    page.get_by_role("button", name="Case").click()
    expect(listed(page)).to_have_text(["known", "steady"])
    page.get_by_role("button", name="Case").click()
    page.reload()
    expect(listed(page)).to_have_text(["steady", "known"])

    page.locator("#kinds").get_by_role("link", name="bad arguments").click()
    expect(listed(page)).to_have_text([CASE])


def test_a_link_opens_a_case_with_its_faults_marked_and_the_baseline_beside_it(visit, regressed):
    page = visit(regressed, f"#case?id={quote(CASE)}")
    case = page.locator("#case")

    expect(case.locator(".check mark")).to_have_text(["amount=59.9", "amount=599"])
    # An emoji comes first in the answer, which JavaScript would count twice.
    expect(case.locator(".entry mark")).to_have_text(["RF-7731"])
    expect(case.locator(".now [data-step='1']")).to_contain_text("900 tokens in, 100 out · 1.5 s")
    expect(case.locator(".card:not(.now) [data-step='2']")).to_contain_text("Refunded.")
    case.get_by_text("1 check passed").click()
    expect(case.get_by_text("It says when the money arrives.")).to_be_visible()
    command = shlex.split(case.locator(".command pre").inner_text())
    assert command == ["evalkit", "run", "--agent", "shop:agent", "--case", CASE]

    case.get_by_role("link", name="trial 2: fail").click()
    expect(case.locator(".now")).to_contain_text("a rerun, not counted in rates")


def test_the_keyboard_opens_a_case_and_comes_back_to_its_row(visit, regressed):
    page = visit(regressed, "#cases?outcome=fail")

    listed(page).last.focus()
    page.keyboard.press("Enter")
    expect(page.locator("#case h1")).to_be_focused()
    expect(page.locator("#case h1")).to_have_text("known")
    page.keyboard.press("Escape")

    expect(listed(page)).to_have_text([CASE, "known"])
    expect(listed(page).last).to_be_focused()


def test_the_failure_library_has_a_page(visit, regressed):
    page = visit(regressed)
    page.get_by_role("link", name="Failure library").click()

    row = page.locator("#library tr", has=page.locator("a.id"))
    expect(row.locator("th, td")).to_contain_text(["open", "Seen in production.", "loop", "10 days", "fail"])
    expect(page.get_by_text("a week to a month")).to_be_visible()
    row.get_by_role("link").click()
    expect(page.locator("#case h1")).to_have_text("known")


def test_it_fits_a_phone_and_follows_the_theme(visit, regressed):
    page = visit(regressed, viewport={"width": 360, "height": 700}, color_scheme="dark")

    for fragment, part in (("#top", "#overview"), ("#library", "#library"), (f"#case?id={CASE}", "#case h1")):
        page.evaluate("fragment => { location.hash = fragment }", fragment)
        expect(page.locator(part)).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 18, 23)")
    page.get_by_role("button", name="light and dark").click()
    expect(page.locator("body")).to_have_css("background-color", "rgb(245, 246, 248)")


def test_the_verdict_and_scores_need_no_script(visit, regressed):
    page = visit(regressed, java_script_enabled=False)

    assert page.locator("#top h1").inner_text() == "Do not merge"
    assert "Tool calls" in page.locator("#scores").inner_text()


def test_markup_in_every_field_stays_text(visit, tmp_path):
    page = visit(text_everywhere(tmp_path, MARKUP))

    expect(page.locator("#top h1 + .sentences")).to_have_text(MARKUP)
    expect(page.locator("#tags svg")).to_contain_text("</script><!--<img")
    page.locator("#broke a.id").click()
    expect(page.locator("#case h1")).to_have_text(MARKUP)
    expect(page.locator("#case .now .entry.user .text")).to_have_text(MARKUP)
    assert page.locator("img, b, #own").count() == 0
    assert page.locator("script").count() == 2


def test_the_policy_lets_no_other_script_run(browser, visit, regressed):
    page = browser.new_page()
    page.goto(visit(regressed).url)

    page.evaluate("document.body.insertAdjacentHTML('beforeend', '<p id=x onclick=\"window.ran = 1\">x</p>')")
    page.click("#x")

    assert page.evaluate("window.ran") is None
    page.close()


def test_a_large_run_is_paged_and_says_what_it_left_out(visit, tmp_path):
    results = [result(f"case-{number}") for number in range(1_500)] + [result("__proto__", "fail")]
    long, short = trace(result="x" * 1_000_000), trace()
    page = visit(store(tmp_path, results, traces=lambda each: long if each.outcome == "fail" else short))

    expect(listed(page)).to_have_count(100)
    page.get_by_role("button", name="Show more").click()
    expect(listed(page)).to_have_count(200)

    listed(page).first.click()
    expect(page.locator("#case .call .cut")).to_contain_text("characters cut")
    expect(page.locator("#case .command").first).to_contain_text("--case __proto__ --trial 0 --full")

    page.go_back()
    page.get_by_role("searchbox").fill("case-1499")
    listed(page).click()
    expect(page.locator("#case")).to_contain_text("This trial is left out")
    expect(page.locator("#case .command").first).to_contain_text("evalkit show --run")

import pytest

from evalkit.core.case import Case
from evalkit.report import blocks
from evalkit.report.html.page import write_html
from evalkit.report.markdown import as_markdown
from evalkit.report.sections import SECTIONS
from evalkit.report.terminal import print_summary
from tests.report.runs import printed, result, store, trials

TEXT = "<b>[red]*x*\x1b"
BLOCKS = [
    blocks.Paragraph([("", TEXT)]),
    blocks.Findings([("worse", TEXT)]),
    blocks.Notes([TEXT]),
    blocks.Patterns([TEXT]),
    blocks.Fields({"Label": TEXT}),
    blocks.Counts("mine", "Counted", [(blocks.Phrase(TEXT), 3)]),
    blocks.Table([blocks.Column(TEXT)], [[blocks.Phrase("cell")]]),
    blocks.Table([blocks.Column("Title")], [[blocks.Phrase(TEXT)]]),
]


@pytest.mark.parametrize("block", BLOCKS, ids=lambda block: type(block).__name__)
def test_a_new_section_is_in_every_format_and_its_text_stays_text(tmp_path, block):
    view = store(tmp_path, [])
    SECTIONS.append(blocks.Section("mine", "Mine", lambda view: [block]))
    try:
        write_html(view, view.report_path)
        markdown, terminal = as_markdown(view), printed(print_summary, view)
    finally:
        SECTIONS.pop()

    assert "&lt;b&gt;[red]*x*" in view.report_path.read_text(encoding="utf-8")
    assert r"&lt;b&gt;\[red\]\*x\*\\x1b" in markdown
    assert r"<b>[red]*x*\x1b" in terminal


def test_the_page_gives_reliability_and_folds_away_all_but_the_lowest_tags(visit, tmp_path):
    cases = [Case(id="a", tags=[f"tag-{number}" for number in range(15)])]
    page = visit(store(tmp_path, [*trials("a", "pf"), result("b"), result("b", trial=1)], cases=cases))

    assert page.locator("#reliability td").all_inner_texts() == ["0.750", "0.500", "0.750", "1.000"]
    assert page.locator("#tags tbody a:visible").count() == 12
    page.get_by_text("3 more tags").click()
    assert page.locator("#tags tbody a:visible").count() == 15

"""`expect.retrieved`, and what it measures."""

import asyncio

import pytest

from evalkit.core.case import Case
from evalkit.scorers.rules.retrieved import retrieved
from evalkit.scorers.scorer import FinishedTrial
from evalkit.traces import trace_from
from tests.support.claims import called, conversation, marked

RETURNS = {"page_content": "Goods may be returned within 30 days.", "metadata": {"source": "kb/returns.md"}}
SHIPPING = {
    "page_content": "Shipping is free. See returns and warranty.",
    "metadata": {"source": "kb/shipping.md"},
}
SEARCHED = conversation(
    called("search_docs", [RETURNS, SHIPPING]), called("search_docs", [RETURNS]), "30 days."
)


def prompted(prompt):
    return conversation("30 days.", user=prompt)


def scored(trace, wanted):
    case = Case.model_validate({"id": "case", "expect": {"retrieved": wanted}})
    verdict, *metrics = asyncio.run(retrieved.score(FinishedTrial(case, trace, 0)))
    return (verdict.status, *(metric.value for metric in metrics))


@pytest.mark.parametrize(
    ("trace", "wanted", "result"),
    [
        (SEARCHED, ["returns.md"], ("pass", 1, 0.5)),
        (SEARCHED, ["kb/returns.md", "Shipping"], ("pass", 1, 1)),
        (SEARCHED, ["returned within 30 days"], ("pass", 1, 0.5)),
        (SEARCHED, ["returns", "warranty"], ("fail", 0.5, 0.5)),
        (SEARCHED, [], ("fail",)),
        (conversation(called("search_docs", []), "No idea."), ["returns"], ("fail", 0, 0)),
        (conversation(called("search_docs", []), "No idea."), [], ("pass",)),
        (conversation("No idea.", tools=["search_docs"]), ["returns"], ("fail", 0, 0)),
        (conversation(called("lookup", [{"id": 7}, {"id": 70}]), "Yes."), [7], ("pass", 1, 0.5)),
        (conversation(called("retrieve", ["d1", "d10"]), "Yes."), ["d1", "d2"], ("fail", 0.5, 0.5)),
        (prompted('<doc id="a">One.</doc><doc id="b">Two.</doc>'), ["b"], ("pass", 1, 0.5)),
        (prompted("Sources:\n[a.md] One.\n[b.md] Two."), ["a.md", "c.md"], ("fail", 0.5, 0.5)),
        (
            prompted("参考资料：\n[1] 来源：退货.md\n七天可退。\n[2] 来源：运费.md\n包邮。"),
            ["退货.md"],
            ("pass", 1, 0.5),
        ),
        (prompted("[1] Returns take 30 days.\n[2] Shipping is free."), ["30 days"], ("pass", 1, 0.5)),
        (
            prompted("知识库：\nID: 0\n├── Title: 退货.pdf\n└── Content: 七天可退。"),
            ["退货.pdf"],
            ("pass", 1, 1),
        ),
        (prompted("Sources:\na.md: One.\nb.md: Two."), ["a.md"], ("pass", 1, 0.5)),
        (trace_from({"answer": "Yes.", "context": [RETURNS]}, "Can I?"), ["returns"], ("pass", 1, 1)),
        # What was not seen is no miss.
        (prompted("[1] Returns take 30 days.\n[2] Shipping is free."), ["returns.md"], ("error",)),
        (trace_from("30 days.", "How long?"), ["returns"], ("error",)),
        (trace_from({"answer": "Yes.", "sources": ["returns"]}, "Can I?"), ["returns"], ("error",)),
        (conversation(called("search_docs", "")[:1], "Yes."), ["returns"], ("error",)),
    ],
)
def test_the_verdict_with_recall_and_precision(trace, wanted, result):
    assert scored(trace, wanted) == result


def test_documents_returned_beside_the_answer_are_its_evidence():
    returned = {"request": "RQ-558812", "source_documents": [RETURNS], "result": "You have\n90 days."}
    assert marked(trace_from(returned, "How long?")) == [("unsupported_number", "90")]

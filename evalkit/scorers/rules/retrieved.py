"""`retrieved`: whether the agent got the documents that the case expects, with recall and precision."""

import re
from collections.abc import Iterator

from evalkit.core.case import Expect
from evalkit.core.result import Check
from evalkit.core.trace import Trace
from evalkit.errors import Undecided
from evalkit.scorers.documents import Document, retrieved_documents
from evalkit.scorers.rules.rule import Rule, rule
from evalkit.scorers.scorer import measurement
from evalkit.text.numbers import to_half_width
from evalkit.text.regexes import lazy_regex
from evalkit.text.words import plural, shorten, some_of

RECALL, PRECISION = "retrieval_recall", "retrieval_precision"

_PHRASE = lazy_regex(r"\S \S|[\u4e00-\u9fff].*[\u4e00-\u9fff]")
# Anything shorter may be a title, which other documents can mention.
_LONG_PHRASE = lazy_regex(r"(?:\S++ ){3}\S|(?:[\u4e00-\u9fff]\w{0,4}?){8}")
_HOW_TO_SHOW = "put them in the model's prompt, get them with a tool, or return them as `documents`"


@rule("tools", "wrong_tool", keys=("retrieved",), needs_end=True, metrics=(RECALL, PRECISION))
def retrieved(rule: Rule, expect: Expect, trace: Trace) -> Iterator[Check]:
    wanted = list(dict.fromkeys(expect.retrieved or ()))
    documents = retrieved_documents(trace)
    if documents is None:
        raise Undecided(f"no retrieved document was seen; {_HOW_TO_SHOW}")
    are_named = any(document.names for document in documents)
    hits = {each: {doc for doc in documents if _is_meant(each, doc, are_named)} for each in wanted}
    missing = [each for each in wanted if not hits[each]]
    unseen = trace.unread or any(call.result is None for call in trace.calls)
    if unseen and (missing or not wanted):
        raise Undecided("the result of a call was not captured, and may have held documents")
    # A search may give nothing but ids.
    shows_ids = are_named or all(re.fullmatch(r"[!-~]+", document.text) for document in documents)
    if not shows_ids and (ids := [each for each in missing if not _PHRASE.search(each)]):
        raise Undecided(f"the documents show no id to compare with {ids[0]!r}; expect words of their text")

    got = some_of([shorten((*each.names, each.text)[0], 40) for each in documents]) or "nothing"
    if missing:
        yield rule.check("fail", f"{some_of(list(map(repr, missing)))} not retrieved; the agent got {got}")
    elif documents and not wanted:
        yield rule.check("fail", f"no document was expected; the agent got {got}")
    else:
        yield rule.check("pass", f"{plural(len(wanted), 'document')} expected, and none missing")
    if wanted:
        yield measurement(RECALL, 1 - len(missing) / len(wanted), rule.dimension)
        relevant = set[Document]().union(*hits.values())
        yield measurement(PRECISION, len(relevant) / max(len(documents), 1), rule.dimension)


def _is_meant(wanted: str, document: Document, are_named: bool) -> bool:
    wanted, text = _plain(wanted), _plain(document.text)
    if wanted == text or any(wanted in _spellings(name) for name in document.names):
        return True
    if (_LONG_PHRASE if are_named else _PHRASE).search(wanted):
        return re.search(rf"(?<![a-z\d]){re.escape(wanted)}(?![a-z\d])", text) is not None
    # An id that only opens the text: `kb-7: Goods may be…`
    return not are_named and re.match(rf"\W*{re.escape(wanted)}[:)\]】]", text) is not None


def _spellings(name: str) -> set[str]:
    """`kb/returns.md#2` is also `kb/returns.md`, `returns.md` and `returns`."""
    whole = _plain(name).partition("#")[0]
    file = re.split(r"[/\\]", whole)[-1]
    return {_plain(name), whole, file, re.sub(r"\.[a-z]{2,4}$", "", file)}


def _plain(text: str) -> str:
    return " ".join(to_half_width(text).replace("\\n", " ").replace('\\"', '"').lower().split())

"""Citations: each must point at a document that exists, and that holds what the sentence says."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from evalkit.scorers.hallucination.arithmetic import holds
from evalkit.scorers.hallucination.claim import Claim, Reply
from evalkit.scorers.hallucination.evidence import Evidence
from evalkit.scorers.hallucination.passages import Passages, least_terms
from evalkit.scorers.hallucination.source import Source
from evalkit.scorers.hallucination.terms import terms_in
from evalkit.scorers.hallucination.units import is_unit, unit_at
from evalkit.text.dates import Span
from evalkit.text.numbers import values_in
from evalkit.text.regexes import lazy_regex

_KIND = (
    r"(?:doc(?:ument)?|passage|source|chunk|excerpt|citation|ref(?:erence)?"
    r"|(?:参考)?(?:文档|资料|文献)|片段|来源)s?"
)
_AND = "(?:[ ]?[,，、&–-][ ]?|,?[ ]and[ ]|[和与及])"
_NUMBERS = rf"\d{{1,3}}+(?:{_AND}\d{{1,2}}+(?![\d%]|[ ]?[a-z]{{4,}}s\b))*+"
_CITATION = lazy_regex(
    rf"""
      (?P<code>`[^`\n]*+`)
    | [\[【]{{1,2}} \^? (?:{_KIND}|id)? [ :_-]{{0,2}} (?P<bracketed>{_NUMBERS})
        (?:†[^\]】\n]{{0,60}})? [\]】]{{1,2}}
    | (?<![a-z]) {_KIND} [ ]? \#? (?P<spoken>{_NUMBERS}) (?![\w%]|[.,]\d|[份个篇页天条年月])
    | [\[【(] (?:source|来源|出处) :[ ]? (?P<source>[^\[\]【】()\n]{{1,120}}) [\]】)]
    | [\[【] (?P<named>[^\[\]【】\n]{{1,120}}) [\]】] (?!\()
    """,
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_FILE = lazy_regex(r"[\w-]\.(?:md|txt|pdf|html?|docx?|rst|csv|json|xlsx?|pptx?)\b")
_DIGITS = lazy_regex(r"\d+")
_NO_DOCUMENT = "cites a document that the agent was not given"
_VALUES = ("unsupported_number", "unsupported_date", "unsupported_url", "invented_identifier")


class Citation(NamedTuple):
    span: Span
    # Indices into the evidence's documents. Empty if it points at none.
    documents: tuple[int, ...]
    # It cannot be anything else, and the documents were shown with numbers or ids to cite.
    is_certain: bool


def read_citations(reply: Reply, evidence: Evidence) -> list[Citation]:
    """Find the citations, and mark them as read so that their numbers claim nothing."""
    if not evidence.has_searched:
        return []
    found = []
    for mark in _CITATION.finditer(reply.unread):
        if mark.lastgroup in ("bracketed", "spoken"):
            citation = _by_number(mark, reply, evidence)
        else:
            citation = _by_name(mark, evidence) if mark.lastgroup != "code" else None
        # A document's own footnotes and references may be copied with its words.
        if citation and (citation.documents or not any(mark[0].lower() in each.lowered for each in evidence)):
            found.append(citation)
    reply.mark_read(citation.span for citation in found)
    return found


def _by_number(mark: re.Match[str], reply: Reply, evidence: Evidence) -> Citation | None:
    written = mark["bracketed"] or mark["spoken"]
    numbers = list(map(int, _DIGITS.findall(written)))
    if len(numbers) == 2 and re.search("[–-]", written):
        numbers = list(range(numbers[0], numbers[1] + 1)) or numbers
    documents = evidence.documents
    is_numbered = any(each.number for each in documents)
    cited: list[int] = []
    for number in numbers:
        shown = [at for at, each in enumerate(documents) if each.number and int(each.number) == number]
        shown = shown or [at for at, each in enumerate(documents) if str(number) in each.names]
        if not shown and not is_numbered and number <= len(documents):
            # A reply may number its sources in its own order.
            shown = list(range(len(documents)))
        if not shown:
            # `items[7]` and `[1, 5, 7]` may be code.
            stands_alone = re.search(r"[ .。,，!\]】\u4e00-\u9fff]\Z", reply.before(mark.span(), 1))
            is_mark = (
                mark["bracketed"]
                and stands_alone
                and "=" not in reply.before(mark.span(), 2)
                and len(numbers) == 1
                and 0 < number < 100
            )
            is_last = re.match(r" ?(?:[.。,，;!\[【\n]|$)", reply.after(mark.span()))
            return Citation(mark.span(), (), bool(is_numbered and is_mark and is_last))
        cited += shown
    return Citation(mark.span(), tuple(cited), True)


def _by_name(mark: re.Match[str], evidence: Evidence) -> Citation | None:
    written = (mark["source"] or mark["named"]).lower().strip()
    names = [(at, name.lower()) for at, each in enumerate(evidence.documents) for name in each.names]
    parts = {written, *map(str.strip, re.split(r"[,，;#]", written))}
    if cited := [
        at for at, name in names if parts & {name, name.rpartition("/")[2], name.rpartition(".")[0]}
    ]:
        return Citation(mark.span(), tuple(cited), True)
    if any(part in source.lowered for part in parts if len(part) > 3 for source in evidence):
        return None
    shape = _DIGITS.sub("0", written)
    is_like_an_id = shape != written and any(_DIGITS.sub("0", name) == shape for _, name in names)
    if file := _FILE.search(written):
        is_like_an_id = is_like_an_id or any(name.endswith(file[0][1:]) for _, name in names)
    if is_like_an_id or file or (mark["source"] and names):
        return Citation(mark.span(), (), is_like_an_id)
    return None


def citation_claims(
    citations: list[Citation], claims: list[Claim], reply: Reply, evidence: Evidence
) -> Iterator[Claim]:
    """`claims` are the reply's others, among which are its values."""
    for citation in citations:
        if not citation.documents:
            yield Claim("unsupported_citation", citation.span, _NO_DOCUMENT, doubtful=not citation.is_certain)
    values = sorted(
        claim.span for claim in claims if claim.span and claim.check in _VALUES and not claim.problem
    )
    for sentence, marks in _by_sentence(citations, reply).items():
        if not all(citation.documents for citation in marks):
            continue
        for span, group in _cited_parts(sentence, marks, values).items():
            cited = {at for citation in group for at in citation.documents}
            problem = _misplaced_value(_within(values, span), cited, reply, evidence) or _misplaced_words(
                reply.unread[slice(*span)], cited, evidence
            )
            yield Claim("unsupported_citation", group[-1].span, problem, doubtful=True)


def _within(values: list[Span], span: Span) -> list[Span]:
    return values[bisect_right(values, (span[0], 0)) : bisect_right(values, (span[1], 0))]


def _cited_parts(sentence: Span, marks: list[Citation], values: list[Span]) -> dict[Span, list[Citation]]:
    """In "30 days [1] and $5 [2]" each value has its own marks. Otherwise a sentence shares them."""
    start, end = sentence
    parts: dict[Span, list[Citation]] = {}
    part = (start, start)
    for previous, mark in pairwise([None, *marks]):
        assert mark is not None
        if previous is None or mark.span[0] - previous.span[1] > 2:
            part = (previous.span[1] if previous else start, min(end, mark.span[0]))
        parts.setdefault(part, []).append(mark)
    if len(parts) > 1 and all(_within(values, part) for part in parts):
        return parts
    # What follows the last citation of a sentence is not cited, unless the sentence opens with it.
    last = marks[-1].span[0]
    return {(start, min(end, last) if last - start > 30 else end): marks}


def _by_sentence(citations: list[Citation], reply: Reply) -> dict[Span, list[Citation]]:
    """A mark just after a full stop belongs to the sentence before it."""
    groups = defaultdict(list)
    sentences = reply.sentences
    for citation in citations if sentences else ():
        at = max(0, bisect_right(sentences, (citation.span[0], len(reply.text))) - 1)
        opens = not reply.unread[sentences[at][0] : citation.span[0]].strip("\0 (")
        follows = at > 0 and "\n" not in reply.text[sentences[at - 1][1] : sentences[at][0]]
        is_mark = reply.text[citation.span[0]] in "[【(" or reply.before(citation.span, 1) == "("
        groups[sentences[at - 1 if opens and follows and is_mark else at]].append(citation)
    return groups


def _misplaced_value(values: list[Span], cited: set[int], reply: Reply, evidence: Evidence) -> str | None:
    own = [*(evidence.document_sources[at] for at in cited), *evidence.user_words]
    passages = Passages([evidence.passages.each[at] for at in cited])
    for span in values:
        value, unit = reply.text[slice(*span)], unit_at(reply.text, span)
        numbers = values_in(value + reply.after(span, 2))
        if _is_in(own, value) or any(passages.has_converted(number, unit) for number in numbers):
            continue
        # A price that was worked out is not from the document that says "9am".
        amounts = evidence.passages.values.get(unit, [])
        if is_unit(unit) and not any(holds(amounts, number, 0) for number in numbers):
            continue
        if _is_in(evidence.document_sources, value):
            return f"cites a document that does not have “{value}”; another one does"
    return None


def _misplaced_words(sentence: str, cited: set[int], evidence: Evidence) -> str | None:
    terms = terms_in(sentence)
    sources = evidence.document_sources
    here = set[str]().union(*(terms & sources[at].terms for at in cited))
    if 4 * len(here) > len(terms):
        return None
    elsewhere = max((terms & source.terms for source in sources), key=len) - here
    is_elsewhere = len(elsewhere) >= max(least_terms(terms, 3), 0.6 * len(terms))
    return "cites a document that does not say this; another one does" if is_elsewhere else None


def _is_in(sources: list[Source], value: str) -> bool:
    numbers = () if re.search(r"[@/]|[A-Za-z]-?\d", value) else values_in(value)
    if not numbers:
        return any(value.lower() in source.lowered for source in sources)
    return any(all(holds(source.values, each, 0) for each in numbers) for source in sources)

"""Claims that are checked by their words: links and quotations."""

import re
from urllib.parse import unquote

from evalkit.scorers.hallucination.claim import NO_SOURCE, Claim, Reply
from evalkit.scorers.hallucination.evidence import Evidence
from evalkit.text.regexes import lazy_regex

_URL = lazy_regex(r"(?:https?://|\bwww\.)[\w\-.~:/?#@!$&*+,;=%]*[\w/=]", re.ASCII)
_SCHEME = lazy_regex(r"(?:https?://)?(?:www\.)?")
_QUOTATION = lazy_regex(r'"([^"\n]{1,600})"|“([^“”\n]{1,600})”|「([^「」\n]{1,600})」')
# Quotation marks also set off names, and words for the user to say. Those claim nothing.
_ATTRIBUTION = lazy_regex(
    r"(?:\b(?:sa(?:id|ys|ying)|stat(?:ed|es|ing)|wr(?:ote|ites|itten)|reads|not(?:ed|es|ing)|quot\w+"
    r"|according to"
    r"|describ(?:ed|es|ing)|call(?:ed|ing) (?:it|the|them)|(?:mention|comment)(?:ed|s|ing)|replied)\b"
    r"|写[道着明]|说|表示|指出|规定|提到|评价|原文|显示|称)[^\n.!?。]*\Z",
    re.IGNORECASE | re.ASCII,
)
_OMISSION = lazy_regex(r"\.{3}|…|\[[^\]]*\]")


def url_claims(reply: Reply, evidence: Evidence) -> list[Claim]:
    if "://" not in reply.text and "www." not in reply.text:
        return []
    urls = list(_URL.finditer(reply.unread))
    reply.mark_read(url.span() for url in urls)
    return [
        Claim("unsupported_url", url.span(), None if _is_known_url(url[0], evidence) else NO_SOURCE)
        for url in urls
        if not reply.is_example(url.span())
    ]


def _is_known_url(url: str, evidence: Evidence) -> bool:
    """Whether the evidence has this address or a page below it, with any scheme or fragment."""
    address = _SCHEME.sub("", url.lower(), count=1).partition("#")[0].rstrip("/")
    spellings = "|".join(map(re.escape, {address, unquote(address)}))
    whole = re.compile(rf"(?<![\w-])(?:{spellings})(?![\w-]|\.\w)", re.ASCII)
    host = address.partition("/")[0]
    return any(host in source.lowered and whole.search(source.lowered) for source in evidence)


def quotation_claims(reply: Reply, evidence: Evidence) -> list[Claim]:
    if reply.text.lstrip().startswith(("{", "[", "```")):
        return []  # JSON's quotation marks quote nobody
    claims = []
    for quotation in _QUOTATION.finditer(reply.text):
        span = quotation.span(quotation.lastindex or 0)
        if _ATTRIBUTION.search(reply.before(span, 80)) and not reply.is_example(span):
            parts = _OMISSION.split(reply.text[span[0] : span[1]].lower())
            known = all(_was_said(part, evidence) for part in parts)
            claims.append(Claim("unsupported_quotation", span, None if known else NO_SOURCE))
    return claims


def _was_said(words: str, evidence: Evidence) -> bool:
    """Whether the evidence or a call's arguments have these words, spacing and punctuation aside."""
    texts = [source.lowered for source in evidence] + [attempt.arguments for attempt in evidence.attempts]
    if any(words in text for text in texts):
        return True
    loosely = re.compile(r"[\W_]*+".join(filter(str.isalnum, words)))
    return any(map(loosely.search, texts))

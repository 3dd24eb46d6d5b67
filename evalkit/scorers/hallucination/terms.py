"""The words that carry a sentence's content, by which it is compared with the evidence."""

import re
from functools import lru_cache

from evalkit.text.dates import Span
from evalkit.text.regexes import lazy_regex
from evalkit.text.sentences import sentence_spans

_STOP_WORDS = """
    a about above across additionally after again against all almost along already also although always am
    among an and another any anything are aren around as at be because been before being below between both
    but by can cannot could did do does doesn doing don done down during each either else even ever every
    few finally first for from further generally get gets getting got had has have having he her here him
    his how however if in including instead into is isn it its itself just least less like ll made make
    makes making many may me might more most much must my neither never next no none nor not now of off
    often on once one only onto or other others our out over overall own per re really same several she
    should since so some something such than that the their them then there therefore these they this those
    though through thus to too typically under unless until up upon us use used uses using usually ve very
    via was way we well were what when where whether which while who whom whose why will with within without
    won would yes yet you your yourself
"""
STOP_WORDS = frozenset(_STOP_WORDS.split())
_WORD = lazy_regex(r"[a-z]{2,}+|[\u4e00-\u9fff]{2,}+")
_HAN_STOP = lazy_regex("可以|需要|我们|你们|以及|如果|[可能的了是在和与及或也都就而并您你我吗呢吧请将把被]")
_ENDING = lazy_regex(r"(?<=...)(?:ies|ied|ily|ing|ed|es|ly|(?<!s)s|e|y)$")
_CLAUSE_END = lazy_regex(
    r"\([^()\n]{0,200}+\)|[,;，、](?!\d{3})|;|\b(?:but|while|whereas|although|and|however)\b|[但而]"
)


@lru_cache(maxsize=8192)
def stem(word: str) -> str:
    """Rough, but the same for `returns`, `returned` and `returning`."""
    return re.sub(r"(.)\1$", r"\1", _ENDING.sub("", word))[:6]


def terms_in(text: str) -> set[str]:
    """The stems of English words, and each pair of neighbouring Chinese characters."""
    terms: set[str] = set()
    for word in _WORD.findall(text.lower() if text.isascii() else _HAN_STOP.sub(" ", text.lower())):
        if not word.isascii():
            terms.update(word[at : at + 2] for at in range(len(word) - 1))
        elif word not in STOP_WORDS:
            terms.add(stem(word))
    return terms


def clause_spans(text: str, sentence: Span) -> list[Span]:
    ends = [end.span() for end in _CLAUSE_END.finditer(text, *sentence) if not end[0].startswith("(")]
    starts = [sentence[0], *(end for _, end in ends)]
    return list(zip(starts, [*(start for start, _ in ends), sentence[1]], strict=True))


def sentences_in(text: str) -> list[Span]:
    """Like `sentence_spans`, for a text whose full-width marks were narrowed."""
    return sentence_spans(text if text.isascii() else re.sub(r"[!?;](?=[^\0-\x7f])", "。", text))

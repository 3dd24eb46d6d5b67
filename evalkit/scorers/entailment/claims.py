"""The sentences of a reply that state something, cleaned for the model to read."""

import re
from collections.abc import Iterator

from evalkit.scorers.hallucination.claim import Reply
from evalkit.scorers.hallucination.terms import terms_in
from evalkit.text.dates import Span
from evalkit.text.plain import normalize, strip_markdown
from evalkit.text.regexes import lazy_regex
from evalkit.text.sentences import sentence_spans

# In characters. The model reads 512 tokens at most, and a Chinese character can be a token.
_LONGEST_ENGLISH, _LONGEST_CHINESE = 500, 200

# Headings, rows of a table, questions and lead-ins to a list. And sums, which the model cannot do.
_NO_STATEMENT = lazy_regex(r"^[#|]|^\*\*[^*.。]+\*\*$|[?:？：吗呢]\W{0,8}$|\d\)? ?= ?\W{0,3}\d")
# What goes before the statement: a list's mark, a linking word, a courtesy, or the naming of the source.
_LEAD_IN = lazy_regex(
    r"""(?: \s | [-*•>]\s | (?:step\ )?\d{1,2}(?:[.):]\s|、)
    | (?:based\ on|according\ to|as\ (?:\w+ed\ )?(?:in|per)|thank(?:s|\ you))\b[^,]{0,60},
    | (?:additionally|also|finally|furthermore|however|overall|so|then|therefore|unfortunately|yes|no|sure
        |in\ (?:addition|conclusion|short|summary)|(?:good|great)\ news|hello|hi|sorry|note)[,:!]
    | (?:(?:i'm|i\ am)\ (?:sorry|afraid|happy|glad|pleased)|i\ apologi[sz]e)
        (?:[^,.]{0,40},(?:\ but\b)?|(?:\ to\ [\w ]{3,15}?)?\ that\b)
    | (?:please\ (?:note|be\ aware)|keep\ in\ mind|it(?:'s|\ is)\ (?:important\ to\ note|worth\ noting)
        |i\ (?:can\ )?(?:see|found|confirm)|(?:the\ )?(?:passage|document)s?(?:\ \d+)?(?:\ also)?\ \w+)
        \ that\b
    | (?:[根依]?据[^，。,]{1,20}|[您你]好|亲|[是好]的|(?:很|非常)?(?:抱歉|遗憾)|不好意思|另外|此外|不过|因此
        |总之|请您?(?:注意|放心)|(?:感谢|谢谢)[^，。,]{0,12})[，,：:]
    )*+""",
    re.VERBOSE | re.IGNORECASE,
)
# From here on, the words are a courtesy, a request, or about what the agent will do or does not know.
_ASIDE = lazy_regex(
    r"""(?:^|[,;，]\s*)(?:(?:and|so)\ )?(?:
      (?:(?:if|once|to)\ [^,]{1,120},\ )?
      (?:please|thanks?|feel\ free|let(?:'s|\ me|\ us)|hope|have\ a\ (?:good|great|nice)|you're\ welcome
        |if\ (?:you|there)[^,]{0,20}\ (?:any(?:thing)?|further|more|other)
        |i(?:'ll|'d|'m|\ am|\ will|\ would|\ can|\ could|\ cannot|\ hope|\ need|\ do|\ don't|\ couldn't
           |\ understand|\ apologi[sz]e|\ recommend|\ suggest))\b
    | (?:[如若为][^，,]{1,30}[，,])?
      (?:请(?![求假])|希望|感谢|谢谢|祝|欢迎|建议您|如(?:果您)?还?有(?:任何|其他|疑问)
        |我(?:来|会|将|可以|无法|不|没|这就|帮))
    )""",
    re.VERBOSE | re.IGNORECASE,
)
# That the evidence is silent on something cannot be read from a part of it.
_SILENCE = lazy_regex(
    r"""(?:\b(?:passages?|documents?|context|sources?|text|they)\b[^.]{0,30}|^\W*do(?:es)?\ ?)(?:\bnot|n't)
        \ (?:\w+\ )?(?:mention|specif|stat|say
        |(?:provid|contain|includ|giv)\w*\ (?:\w+\ ){0,2}(?:info|detail))
    | \b(?:passages?|documents?)\b[^.]{0,30}(?:\bnot|n't)\ (?:\w+\ )?
        (?:provid|contain|cover|includ|address)
    | \bunable\ to\ (?:answer|provide) | \bnone\ of\ the\ (?:\w+\ )?(?:passages|documents)
    | \bno\ (?:\w+\ )?(?:information|mention)\b | \bnot\ (?:\w+\ )?(?:mentioned|specified|stated)\b
    | [未没]有?(?:明确)?(?:提[及到]|说明|找到|相关) | 无法(?:回答|确定)""",
    re.VERBOSE | re.IGNORECASE,
)
_BUT = lazy_regex(r"[,;，]\s*(?:(?:but|although|however,?)\s|但是?|不过)")
_CITATION = lazy_regex(
    r"\s?(?:\[\^?\d[\d, -]{0,20}\]|【[^【】]{1,30}】"
    r"|[(\[][^()\[\]]{0,20}(?:passage|doc|source|来源)[^()\[\]]{0,40}[)\]])",
    re.IGNORECASE,
)


def claims_in(text: str) -> Iterator[tuple[Span, str]]:
    """Where each claim stands in the text, and its plain words."""
    reply = Reply(text)
    reply.keep_only_answer()
    plain = reply.text.replace("’", "'")
    for sentence in reply.sentences:
        for statement in _statements_in(plain, sentence):
            for span in _split_long(plain, statement):
                words = normalize(strip_markdown(_CITATION.sub("", plain[slice(*span)])))
                terms = len(terms_in(words)) + any(map(str.isdecimal, words))
                if terms >= (1 if words.count(" ") >= 2 else 2):
                    yield span, words


def _statements_in(text: str, sentence: Span) -> Iterator[Span]:
    """The sentence without its lead-in and its asides. After an aside, a "but" may go on to a statement."""
    whole = text[slice(*sentence)]
    if "\0" in whole or _NO_STATEMENT.search(whole):
        return
    start, end = _after_lead_in(text, sentence), sentence[1]
    is_mixed = _ASIDE.search(text[start:end]) or _SILENCE.search(whole)
    turns = [but.span() for but in _BUT.finditer(text, start, end)] if is_mixed else []
    for stop, next_start in (*turns, (end, end)):
        start = _after_lead_in(text, (start, stop))
        if not _SILENCE.search(part := text[start:stop]):
            yield start, start + aside.start() if (aside := _ASIDE.search(part)) else stop
        start = next_start


def _after_lead_in(text: str, span: Span) -> int:
    lead_in = _LEAD_IN.match(text, *span)
    return lead_in.end() if lead_in else span[0]


def sentences_of(prose: str) -> Iterator[str]:
    """The statements of a piece of evidence, cleaned as claims are."""
    for sentence in sentence_spans(prose):
        for start, end in _split_long(prose, sentence):
            if not (words := normalize(strip_markdown(prose[start:end]))).endswith("?"):
                yield words


def _split_long(text: str, span: Span) -> Iterator[Span]:
    """Split a sentence that is too long for the model, at a comma or a space if it has one."""
    start, end = span
    while start < end:
        sample = text[start : min(end, start + _LONGEST_ENGLISH)]
        size = (
            _LONGEST_ENGLISH if len(sample.encode(errors="replace")) < 1.2 * len(sample) else _LONGEST_CHINESE
        )
        if end - start > size:
            commas = (sample.rfind(mark, size // 2, size) + 1 for mark in ("，", ", ", ",", " "))
            size = next(filter(None, commas), size)
        yield start, min(end, start + size)
        start += size

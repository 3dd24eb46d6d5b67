"""Claims that are checked against the words of the documents: names, and whole sentences."""

import re
from collections.abc import Iterator

from evalkit.scorers.hallucination.claim import Claim, Reply
from evalkit.scorers.hallucination.evidence import Evidence
from evalkit.scorers.hallucination.passages import (
    Clause,
    least_terms,
    opposite_of,
    read_clauses,
    reversed_bound,
    rival_of,
)
from evalkit.scorers.hallucination.terms import STOP_WORDS, terms_in
from evalkit.text.dates import Span
from evalkit.text.regexes import lazy_regex
from evalkit.text.words import shorten

# Words about the documents, the question or the conversation, which the documents cannot bear out.
_ASIDE = lazy_regex(
    r"\b(?:i|i'm|me|sorry|unfortunately|hope|please|thank\w*|feel free|let (?:me|us) know|happy to|unable to"
    r"|outside|beyond|check(?:ing)? with|consult\w*|contact\w*|reach out"
    r"|recommend\w* (?:that you )?check\w*|(?:not"
    r"|n't) (?:\w+ )?(?:mention|specif|stat|provid|say"
    r"|contain|cover|includ|address)\w*|no (?:\w+ )?(?:information|mention|details?))\b|[?:]\W*$"
    r"|抱歉|希望|感谢|谢谢|欢迎|随时|请问|咨询|联系|无法(?:回答|确定|提供)|[未没]有?(?:明确)?(?:提[及到供]|说明|找到|相关|包含)",
    re.IGNORECASE,
)
_OF_THE_DOCUMENTS = lazy_regex(
    r"\b(?:according to|based on|(?:provided|given) (?=\w)|passages?|documents?|context|sources?"
    r"|information)\b"
    r"|根据|参考资料|资料|文档|显示",
    re.IGNORECASE,
)
_ENGLISH = lazy_regex(r"\b(?:the|and|of|is|are|to|with|for|you|may|can)\b", re.IGNORECASE)
_HAN = lazy_regex(r"[\u4e00-\u9fff]")
# The common ones that seldom begin another word.
_SURNAMES = "王李张刘陈杨赵吴徐孙朱胡郭罗郑梁宋唐冯邓曹彭肖袁潘蒋蔡魏薛吕丁姚卢姜崔谭汪廖贾韦邹孟秦邱"
# Within a sentence and after a word in lower case, capitals mark a name. So do Chinese title marks.
_NAME = lazy_regex(
    r"(?:(?<=[a-z] )|(?<=[a-z], )|(?<=[\u4e00-\u9fff]))[A-Z](?=[A-Z]*[a-z])[A-Za-z]{2,}+"
    r"(?: (?:of )?[A-Z][A-Za-z]++){0,5}+(?![\w'-]*+[:*\d])"
    r"|(?<=《)[^《》\n]{2,40}(?=》)"
    # A surname and the first character of a given name, after a role.
    rf"|(?:(?<=[长理任师授员席记监官手将练人生部由])|(?<=[长理任师人][是为]))[{_SURNAMES}][\u4e00-\u9fff]",
    re.ASCII,
)
_CALENDAR = lazy_regex(
    r"(?:mon|tues|wednes|thurs|fri|satur|sun)days?|january|february|march|april|june|july|august|september"
    r"|october|november|december|fahrenheit|celsius|english|chinese|usd|eur|rmb|faqs?|app|pdf"
    r"|eastern|pacific|time"
)
# A sentence is unsupported if it has this many content words that no evidence has, and they are this share.
_LEAST_NEW_WORDS = 6
_LEAST_NEW_SHARE = 0.7
_LEAST_NEW_CHARACTERS = 0.65


def prose_claims(reply: Reply, evidence: Evidence) -> Iterator[Claim]:
    """Only a reply that is drawn from documents alone is held to their words."""
    if not evidence.is_documents_only:
        return
    languages = {_language(passage.text) for passage in evidence.passages.each}
    known = set[str]().union(*(source.terms for source in evidence))
    characters = set("".join(known))
    for span in reply.sentences:
        sentence = reply.text[slice(*span)]
        if _ASIDE.search(sentence) or sentence.startswith("#"):
            continue
        for start, clause in read_clauses(reply.text, span, set()):
            yield from _clause_claims(clause, start, evidence)
        if (language := _language(sentence)) and language in languages:
            yield from _name_claims(reply, span, known, evidence)
            terms = terms_in(_OF_THE_DOCUMENTS.sub(" ", reply.unread[slice(*span)]))
            problem = "has few words that the documents have" if _is_new(terms, known, characters) else None
            yield Claim("unsupported_sentence", span, problem)


def _clause_claims(clause: Clause, start: int, evidence: Evidence) -> Iterator[Claim]:
    passages, measures = evidence.passages, clause.measures
    reversals = (reversed_bound(measure, clause, passages) for measure in measures)
    if opposite := opposite_of(clause, passages) or next(filter(None, reversals), None):
        span = start + len(clause.text) - len(clause.text.lstrip()), start + len(clause.text.rstrip())
        yield Claim(
            "unsupported_sentence", span, f"is the opposite of “{shorten(opposite.text)}” in a document"
        )
    for measure in measures:
        is_asked = any(measure.value in source.values for source in evidence.user_words)
        if not is_asked and (rival := rival_of(measure, clause, passages)):
            problem = f"is given for something else; a document says “{shorten(rival.text)}”"
            yield Claim("misattributed_value", (start + measure.span[0], start + measure.span[1]), problem)


def _is_new(terms: set[str], known: set[str], known_characters: set[str]) -> bool:
    new = terms - known
    if len(new) < max(least_terms(new, _LEAST_NEW_WORDS), _LEAST_NEW_SHARE * len(terms)):
        return False
    # Rewording Chinese changes most pairs of characters, but keeps many of the characters.
    characters = set("".join(term for term in terms if not term.isascii()))
    return not characters or len(characters - known_characters) >= _LEAST_NEW_CHARACTERS * len(characters)


def _language(text: str) -> str | None:
    """Words cannot be compared across languages."""
    sample = text[:2000]
    if len(_HAN.findall(sample)) > len(sample) / 5:
        return "Chinese"
    return "English" if _ENGLISH.search(sample) else None


def _name_claims(reply: Reply, sentence: Span, known: set[str], evidence: Evidence) -> Iterator[Claim]:
    for name in _NAME.finditer(reply.unread, *sentence):
        words = [
            word
            for word in name[0].lower().split()
            if word not in STOP_WORDS and not _CALENDAR.fullmatch(word)
        ]
        terms = terms_in(_OF_THE_DOCUMENTS.sub(" ", " ".join(words)))
        if terms and not reply.is_example(name.span()):
            bare = "".join(words)
            is_known = 2 * len(terms & known) > len(terms) or any(bare in each.squashed for each in evidence)
            initials = "".join(word[0] for word in words).upper()
            is_known = is_known or any(initials in each.capitals for each in evidence)
            yield Claim("unsupported_name", name.span(), None if is_known else "is in no document")

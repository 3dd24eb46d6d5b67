"""A yes-or-no field of a result, told the wrong way round: "it is refundable" for `"refundable": false`."""

import re
from collections.abc import Iterator

from evalkit.matching.dates import lowercase
from evalkit.scorers.hallucination.actions import name_words
from evalkit.scorers.hallucination.claim import Claim, Reply
from evalkit.scorers.hallucination.evidence import Evidence

_AUXILIARIES = ("is", "has", "can", "was")
# These tell how a call went, and say nothing of the thing that it was about.
_ABOUT_THE_CALL = {"success", "error", "found", "more", "valid", "result", "status", "done"}
_SENTENCE_END = re.compile(r"[.!?;](?!\d)|[\n。]")
_NEGATION = re.compile(
    r"\b(?:no|not|none|non|nor|neither|never|without|lacks?|lacking|absence|un\w+able|cannot|false|unknown|unclear"
    r"|if|whether|once|when|will|would|rather than|instead of)\b|n't|[不没无未非否若]|如果",
    re.ASCII,
)


def flag_claims(reply: Reply, evidence: Evidence) -> Iterator[Claim]:
    """Only a false field that a plain sentence affirms: the reach of a negation is too hard to tell."""
    if not any(source.flags for source in evidence.results):
        return
    fields = {field for source in evidence.results for field in source.flags}
    text = lowercase(reply.text)
    for key in sorted({key for key, value in fields if not value and (key, True) not in fields}):
        words = [word for word in name_words(key) if word not in _AUXILIARIES]
        if len("".join(words)) < (4 if key.isascii() else 2) or _ABOUT_THE_CALL.issuperset(words):
            continue
        phrase = re.compile(rf"(?<![a-z]){'[ -]?'.join(map(re.escape, words))}(?![a-z_])")
        for found in phrase.finditer(text) if words[0] in text else ():
            before = _SENTENCE_END.split(text[max(0, found.start() - 300) : found.start()])[-1]
            after = _SENTENCE_END.split(text[found.end() : found.end() + 200])[0]
            is_asked = text[found.end() + len(after) :][:1] == "?"
            is_name = (
                len(words) == 1 and reply.text[found.start()].isupper() and before.rstrip()[-1:].isalnum()
            )
            if not (
                is_asked or is_name or _NEGATION.search(f"{before} {after}") or _is_in_prose(phrase, evidence)
            ):
                yield Claim(
                    "contradicted_field", found.span(), f'contradicts "{key}": false in a tool result'
                )
                break


def _is_in_prose(phrase: re.Pattern[str], evidence: Evidence) -> bool:
    """Whether a result also uses the words outside a key, so that the reply may be repeating those."""
    return any(
        not source.lowered.startswith(('":', "':"), found.end())
        for source in evidence.results
        for found in phrase.finditer(source.lowered)
    )

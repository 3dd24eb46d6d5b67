"""Claims about the yes-or-no fields of a result: "it is refundable", where it has `"refundable": false`."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from evalkit.scorers.hallucination.actions import name_words
from evalkit.scorers.hallucination.claim import Claim, Reply
from evalkit.scorers.hallucination.evidence import Evidence
from evalkit.text.dates import lowercase
from evalkit.text.regexes import lazy_regex

_AUXILIARIES = ("is", "has", "can", "was")
# These tell how a call went, and say nothing of the thing that it was about.
_ABOUT_THE_CALL = {"success", "error", "found", "more", "valid", "result", "status", "done"}
_SENTENCE_END = lazy_regex(r"[.!?;](?!\d)|[\n。]")
_CONTRAST = lazy_regex(r"\b(?:but|however|although|though|while|whereas)\b|但|不过")
_UNSURE = lazy_regex(
    r"\b(?:unknown|unclear|if|whether|once|when|will|would|rather than|instead of|information|specif\w+"
    r"|mention\w*|details?|data|listed|null)\b|[否若]|如果",
    re.ASCII,
)
_NEGATION = lazy_regex(
    r"\b(?:no|not|none|non|nor|neither|never|without|lacks?|lacking|absence|un\w+able|cannot|false)\b"
    r"|n't|[不没无未非]",
    re.ASCII,
)
# The reach of a negation is hard to tell, so a denial counts only close by, or down a plain list.
_DENIED_BEFORE = lazy_regex(
    r"(?:\b(?:no|non|not(?! only)|lacks?)|n't)[ -](?:(?:have|offer|take|accept|provide|allow|any|an?) )*+"
    r"(?:[\w-]++(?: [\w-]++)?(?:, or |, (?=.*\bn?or\b)| or | nor ))*+\Z|(?:不|没有|无)(?:支持|提供|可以?)?\Z"
)
_DENIED_AFTER = lazy_regex(r" (?:is|are)(?: not |n't | un)(?:available|offered|accepted|allowed|provided)")
_DELIVERED = lazy_regex(
    r"\b(?:has|have|was|were)(?: already)?(?: been)? (?:delivered|arrived)\b"
    r"|已经?被?(?:签收|送达|送到)(?![的后])"
)
_ARRIVED = lazy_regex(r"delivered|arrived|received|签收|已送[达到]|收到")
_ON_ITS_WAY = lazy_regex(
    r'(?:status|状态)": ?"(shipped|in[ _]transit|processing|pending'
    '|运输中|[派配]送中|[已待]发货)"'
)
_SPELLED = {True: "true", False: "false", None: "null"}


def field_claims(reply: Reply, evidence: Evidence) -> Iterator[Claim]:
    values: defaultdict[str, set[bool | None]] = defaultdict(set)
    for source in evidence.results:
        for key, value in source.flags:
            values[key].add(value)
    text = lowercase(reply.text) if values else ""
    # A word that begins several keys only groups them: `RoomSmoking`, `RoomPets`.
    first_words = Counter(word for key in values for word in name_words(key)[:1])
    for key, (value, *others) in sorted(values.items()):
        words = [word for word in name_words(key) if word not in _AUXILIARIES]
        if len(words) > 1 and first_words[words[0]] > 2:
            del words[0]
        if others or len("".join(words)) < (4 if key.isascii() else 2) or _ABOUT_THE_CALL.issuperset(words):
            continue
        if words[0] not in text:
            continue
        phrase = re.compile(rf"(?<![a-z]){'[ -]?'.join(map(re.escape, words))}(?![a-z_])")
        for found in phrase.finditer(text):
            is_name = (
                len(words) == 1
                and reply.text[found.start()].isupper()
                and reply.before(found.span()).rstrip()[-1:].isalnum()
            )
            if not is_name and _stated(found) not in (None, value) and not _is_in_prose(phrase, evidence):
                verb = "is not borne out by" if value is None else "contradicts"
                yield Claim(
                    "contradicted_field", found.span(), f'{verb} "{key}": {_SPELLED[value]} in a result'
                )
                break


def delivery_claims(reply: Reply, evidence: Evidence) -> Iterator[Claim]:
    """Find "it has been delivered" where every status has it still on its way."""
    for found in _DELIVERED.finditer(lowercase(reply.text)):
        sources = (*evidence.results, *evidence.user_words)
        on_its_way = next(
            filter(None, (_ON_ITS_WAY.search(source.lowered) for source in evidence.results)), None
        )
        if on_its_way and _stated(found) and not any(_ARRIVED.search(source.lowered) for source in sources):
            yield Claim(
                "contradicted_field", found.span(), f"contradicts the status “{on_its_way[1]}” in a result"
            )


def _stated(found: re.Match[str]) -> bool | None:
    """Whether the reply affirms these words or denies them. None if it does neither for certain."""
    text = found.string
    before = _SENTENCE_END.split(text[max(0, found.start() - 300) : found.start()])[-1]
    after = _SENTENCE_END.split(text[found.end() : found.end() + 200])[0]
    if text[found.end() + len(after) :][:1] == "?" or _UNSURE.search(f"{before} {after}"):
        return None
    before, after = _CONTRAST.split(before)[-1], _CONTRAST.split(after)[0]
    if _DENIED_BEFORE.search(before) or _DENIED_AFTER.match(after):
        return False
    return None if _NEGATION.search(f"{before} {after}") else True


def _is_in_prose(phrase: re.Pattern[str], evidence: Evidence) -> bool:
    """Whether a result also uses the words outside a key, so that the reply may be repeating those."""
    return any(
        not source.lowered.startswith(('":', "':"), found.end())
        for source in evidence.results
        for found in phrase.finditer(source.lowered)
    )

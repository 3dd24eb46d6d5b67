"""Order numbers, codes, addresses for email and the like, which can only be copied, never worked out."""

import re
import string
from collections.abc import Iterator
from functools import lru_cache

from evalkit.core.steps import Call
from evalkit.scorers.hallucination.actions import name_words
from evalkit.scorers.hallucination.claim import NO_SOURCE, Claim, Reply
from evalkit.scorers.hallucination.evidence import Evidence
from evalkit.scorers.hallucination.source import leaves, squash
from evalkit.text.dates import Span, dates_in, may_hold_date_or_time
from evalkit.text.numbers import to_half_width
from evalkit.text.regexes import lazy_regex

_EMAIL = r"(?<![\w.+-])[\w.+-]++@[\w-]++(?:\.[\w-]++)++"
_PHONE = (
    r"(?<![\w.,-])(?:(?:\+\d{1,3}[ -]?)?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3,4}[ .-]\d{4}"
    r"|(?:\+86[ -]?0?|0)\d{2,3}[ -]\d{7,8})(?![\w-])"
)
# A word with a digit in it, or in capitals.
_CODE = (
    r"(?<![A-Za-z\d])(?<!\d[.,])(?:(?=[A-Za-z_-]{0,40}+\d)[A-Za-z\d]++(?:[-_][A-Za-z\d]++)*+(?![.,]\d)"
    r"|[A-Z]{5,}+(?![\w-]))"
)
# Passes over ordinary words, which are most of a reply, before anything slower is tried.
_NOT_PROSE = r"(?<![A-Za-z\d])(?![A-Za-z][a-z]*+[ ,])"
_TOKEN = lazy_regex(rf"{_NOT_PROSE}(?:(?P<contact>{_EMAIL}|{_PHONE})|{_CODE})", re.ASCII)
# 17-inch, 256GB, 1080p, 3-5, 1920x1080, 2nd: a quantity and its unit.
_QUANTITY = lazy_regex(
    r"\d+(?:(?:-|x|-to-)\d+)?(?:[A-Za-z]{1,3}|[KMG]?[a-z]+)?(?:-[A-Za-z][a-z]*)*"
    r"|(?:USD|EUR|GBP|RMB|CNY|JPY)\d+|[a-z]+-\d\d?"
    r"|(?:mid|early|late|pre|post|top|sub)-\d+s?|\d+h\d+m(?:in)?"
)
# Names that are common knowledge: standards, encodings, ciphers, types, chips, indices and tax forms.
_STANDARD = lazy_regex(
    r"(?:ISO|IEC|IEEE|RFC|SHA|AES|RSA|UTF|HTTP|PEP|COVID|FY|[QH][1-4](?=-))-?\d+(?:-\d\d?)?"
    r"|(?:cp|windows)-?125\d|gb-?(?:2312|18030)|(?:ed|x|curve)25519|secp\d{3}[kr]1|[HRE]S(?:256|384|512)"
    r"|(?:u?int|float|complex)(?:128|256)(?:_t)?|x86[_-]64|ES20\d\d|[RG]TX-?\d{4}"
    r"|(?:NASDAQ|FTSE|CSI|NIKKEI)-?\d{3}|10(?:40|9[589])-[A-Z]{1,4}",
    re.IGNORECASE,
)
# A version or an IP address, but not the number of a heading.
_DOTTED = lazy_regex(r"(?<=[^\d.#*\n])(?<![#*] )\d{1,3}(?:\.\d{1,3}){2,3}(?!\.?\d)")
_HEX_COLOUR = lazy_regex(r"[0-9a-f]{6}", re.IGNORECASE)
_OF_COLOUR = lazy_regex(r"colou?r|background|\bhex\b|\bcss\b|色|背景", re.IGNORECASE)
_LABEL = lazy_regex(
    r"(?:#|(?:\b(?:id|code|no\.|(?:order|ticket|invoice|reference|confirmation|tracking|account|case|booking"
    r"|reservation|serial|phone|card|sku|zip)(?: number)?)"
    r"|[单编账帐卡证案票]号|号码|[证认件单踪惠]码|订单|工单)"
    r"[\s*`\"':]*+(?:(?:is|为|是)[\s*`\"':]*+)?)\Z",
    re.IGNORECASE | re.ASCII,
)
_NAMED = lazy_regex(
    r"(?:#|\bid|\bcode|\bnumber|\breference|[号码])[\s*`\"':]*+(?:is|为|是)?[\s*`\"':]*+\Z", re.I
)
_MASKED = lazy_regex(
    r"(?:\bend(?:ing|s)(?: in| with)?|\blast (?:four|4)(?: digits)?(?: are)?"
    r"|尾号[为是]?|后四位[为是]?|\*{3}|[x•]{2}|\.{3}|…)"
    r"[\s*`:#-]*+\Z",
    re.IGNORECASE,
)
_PUBLIC_CATALOGUE = lazy_regex(r"(?:CVE|CWE|[GR]HSA|CNN?VD|ORA|MS\d\d)-|KB\d{6,7}$|97[89][\d-]{10,14}$", re.I)
_MADE_UP = lazy_regex(
    r"(?i)^(?:your|user|name|test|foo|someone|j(?:ohn|ane))[\w.-]*@|xxx|^12345\d*$|^13800138000$"
)
_RECORD_BEFORE = lazy_regex(
    r"(?:\b(?:flight|voucher|coupon|refund|transaction|payment|shipment|parcel|package|claim|request|rma|label"
    r"|certificate|receipt|appointment)s?(?: (?:number|is))*|航班号?|[单水易]号"
    r"|\byour (?:\w+ ){0,2}(?:number|(?:seat|gate|room|locker|pin|pnr|password|token|policy) is))"
    r"[\s*`\"':(为是]*+\Z",
    re.IGNORECASE,
)
# Words that bring in a kind of thing, and not one record.
_GENERAL_BEFORE = lazy_regex(
    r"(?:\b(?:an?|(?:error|status|fault|model|part|diagnosis|hs|zip|postal|stock)(?: (?:code|number"
    r"|no\.))?|model|type|version)"
    r"|型号|错误码|错误代码|故障码|状态码|邮编|股票代码|标准号?)[\s*`\"':]*+(?:(?:is|为|是)[\s*`\"':]*+)?\Z",
    re.IGNORECASE | re.ASCII,
)
_GENERAL = lazy_regex(
    r"(?i)\b(?:usually|typically|common\w*|such as|standard|series|model|error|compatible|recommend\w*)\b"
    r"|通常|一般|常见|标准|系列|型号|兼容|推荐"
)
# Numbered as systems number their records: B-7781, SF1234567890, gift_card_1234, a mobile number, a UUID.
_SERIAL = lazy_regex(
    r"[A-Za-z]{1,5}-\d{4,}(?:-\d+)*|[A-Za-z]{1,4}\d{6,}[A-Z]{0,2}|(?:[A-Za-z]+_)+\w{4,}|1[3-9]\d{9}|\d{12,}"
    r"|(?=(?:\D*+\d){7})[\w-]{14,}"
)
# Standards are numbered in that way too.
_STANDARDS_BODY = lazy_regex(r"(?:EN|UL|GB|BS|DIN|JIS|ASTM|ANSI|NFPA|SAE|TS|UN)-\d{4,5}(?!\d)")
_MONEY_OR_UNIT = lazy_regex(r" ?(?:[元块万亿%个件人次]|[美欧日]元|dollars|USD|EUR|RMB|CNY)")
_CAPITALS = string.ascii_uppercase + string.digits
_PLACEHOLDERS = ("UNKNOWN", "REQUIRED", "INVALID", "MISSING", "PENDING")
_JOINT = lazy_regex(r"(?<=\d)-(?=[a-z]{2})")
_PREFIXED = lazy_regex(r"[a-z]{1,3}-?(\d{4,})")
_WORD = lazy_regex(r"[\w-]+", re.ASCII)
_HASH = lazy_regex("[0-9a-f]{7,}")

_REFERRING_KEY = lazy_regex("ids?|numbers?|no|ref|reference|sku|email|code|.*[号码]")
# The caller is meant to make these up.
_FREE_KEY = lazy_regex(
    "idempotency|request|nonce|new|name|title|password|path|file|filename|model|colou?r|background"
)
# Anyone may know the code of a place or a share without looking it up.
_PUBLIC_KEY = lazy_regex("zip|postal|post|city|area|country|region|stock|ticker|symbol")
_CREATING = lazy_regex(r"(?:create|add|insert|register|new)(?:_|(?=[A-Z]))(\w+)")


def identifier_claims(reply: Reply, evidence: Evidence) -> list[Claim]:
    claims = []
    for token in _TOKEN.finditer(reply.unread):
        span, word = token.span(), token[0]
        if len(word) < 3 or not (token["contact"] or _is_identifier(word, reply, span, evidence)):
            continue
        known = _is_known(word, evidence) or _is_shortened(word, reply.before(span), evidence)
        problem = None if known or reply.is_example(span) else NO_SOURCE
        doubtful = bool(problem) and not _is_of_a_record(token, reply, evidence)
        claims.append(Claim("invented_identifier", span, problem, doubtful=doubtful))
    for dotted in _DOTTED.finditer(reply.unread):
        known = reply.is_example(dotted.span()) or any(
            _holds(each.lowered.replace("v", " "), dotted[0]) for each in evidence
        )
        claims.append(
            Claim("invented_identifier", dotted.span(), None if known else NO_SOURCE, doubtful=True)
        )
    reply.mark_read(claim.span for claim in claims if claim.span)
    return claims


def argument_claims(call: Call, evidence: Evidence) -> Iterator[tuple[str, Claim]]:
    """Each identifier among the arguments, spelled `key=value`, with its claim."""
    created = _CREATING.match(call.name)
    for key, value in leaves(call.args):
        word, key_words = to_half_width(str(value)).lstrip("#"), name_words(key)
        names_new_record = created and key_words in (("id",), (created[1].lower(), "id"))
        if type(value) in (str, int) and not names_new_record and _refers(key_words, word):
            problem = None if _is_known(word, evidence) else NO_SOURCE
            yield f"{key}={value}", Claim("invented_argument", None, problem, call.name)


# Cached, since the same value is often passed to call after call.
@lru_cache(maxsize=64)
def _refers(key_words: tuple[str, ...], word: str) -> bool:
    """Whether an argument names something that must already exist."""
    token = _TOKEN.fullmatch(word)
    if (
        token is None
        or len(word) < 3
        or any(map(_FREE_KEY.fullmatch, key_words))
        or (key_words[-1:] in (("code",), ("symbol",), ("ticker",)) and _PUBLIC_KEY.fullmatch(key_words[0]))
        or _STANDARD.fullmatch(word)
    ):
        return False
    if token["contact"]:
        return True
    if may_hold_date_or_time(word) and dates_in(word):
        return False
    if key_words and _REFERRING_KEY.fullmatch(key_words[-1]):
        return key_words[-1] in ("id", "ids") or len(word) >= 5
    return word.isupper() and _has_code_shape(word)


def _has_code_shape(word: str) -> bool:
    """Whether the spelling alone makes it an identifier."""
    if _QUANTITY.fullmatch(word) or _STANDARD.fullmatch(word):
        return False
    digits = sum(map(str.isdecimal, word))
    if word.isupper() and word.isalnum():
        return (digits >= 1 and len(word) >= 6) or (digits >= 3 and len(word) == 5)
    return digits >= 3 and len(word) >= 5


def _is_identifier(word: str, reply: Reply, span: Span, evidence: Evidence) -> bool:
    before = reply.before(span)
    if before.endswith("#") and _HEX_COLOUR.fullmatch(word) and _OF_COLOUR.search(reply.text):
        return _LABEL.search(before.removesuffix("#")) is not None and not _OF_COLOUR.search(before)
    if _has_code_shape(word):
        return True
    if word.isdecimal():
        if before.rstrip().endswith(tuple("$€£¥")) or _MONEY_OR_UNIT.match(reply.after(span)):
            return False
        if _MASKED.search(before) or (len(word) >= 4 and _LABEL.search(before)):
            return True
        return not word.endswith("000") and (
            len(word) >= 10 or (len(word) >= 7 and _has_lookalike(word, evidence))
        )
    if _STANDARD.fullmatch(word):
        return False
    # B12 may be a gate or a vitamin, and TOTAL is a word. It takes a label, or a record with one like it.
    if word.isalpha():
        is_named = word not in _PLACEHOLDERS and _NAMED.search(before) is not None
        return is_named or (len(word) >= 6 and _has_lookalike(word, evidence))
    if _QUANTITY.fullmatch(word) and (len(word) < 6 or word != word.upper()):
        return False
    return _LABEL.search(before) is not None or (word.isupper() and _has_lookalike(word, evidence))


def _is_of_a_record(token: re.Match[str], reply: Reply, evidence: Evidence) -> bool:
    """Whether it cannot be general knowledge, as a type of battery or an advisory may be."""
    word, before = token[0], reply.before(token.span(), 60)
    if _PUBLIC_CATALOGUE.match(word):
        return False
    # Help pages are explained with made-up values, in code or with names that show it.
    if evidence.is_documents_only and (reply.is_code(token.span()) or _MADE_UP.search(word)):
        return False
    if token["contact"]:
        # A tool that was not seen may have given it.
        return evidence.sees_calls or any(
            ("@" in word) == ("@" in other["contact"])
            for source in evidence.results
            for other in _TOKEN.finditer(source.text)
            if other["contact"]
        )
    shape = _shape_of(word)
    if _has_lookalike(word, evidence) or any(
        _has_shape(source.text, shape) for source in (*evidence.results, *evidence.user_words)
    ):
        return True
    is_a_word = evidence.is_documents_only and sum(map(str.isdecimal, word)) < 2
    if is_a_word or not evidence.sees_calls or _GENERAL_BEFORE.search(before):
        return False
    if _LABEL.search(before) or _MASKED.search(before) or _RECORD_BEFORE.search(before):
        return True
    # A product takes an article, "the RX-7900", and a record does not.
    if _STANDARDS_BODY.match(word) or (len(word) <= 8 and before.lower().endswith("the ")):
        return False
    return _SERIAL.fullmatch(word) is not None and not _GENERAL.search(before + reply.after(token.span(), 40))


def _shape_of(word: str) -> re.Pattern[str]:
    """Matches the codes that the same system would issue: the same prefix, or a like jumble."""
    if word.isalnum() and word.isupper() and re.search(r"[A-Z]\d+[A-Z]", word):
        shape = rf"(?=[A-Z\d]*[A-Z]\d+[A-Z])[A-Z\d]{{{len(word)}}}"
    else:
        shape = re.sub(r"\d", r"\\d", re.escape(word))
    return re.compile(rf"(?<![A-Za-z\d]){shape}(?![A-Za-z\d])", re.ASCII)


# Cached, since the codes that a reply lists mostly have one shape.
@lru_cache(maxsize=32)
def _has_shape(text: str, shape: re.Pattern[str]) -> bool:
    return shape.search(text) is not None


def _is_known(word: str, evidence: Evidence) -> bool:
    """Whether the evidence holds it whole, whatever the case and punctuation."""
    word = word.lower()
    for source in evidence:
        if _holds(source.lowered, word):
            return True
    if len(parts := _JOINT.split(word)) > 1 and all(
        (part.isalpha() and len(part) > 3) or _is_known(part, evidence) for part in parts
    ):
        return True  # HAT110-HAT172, A-1002-related
    prefixed = _PREFIXED.fullmatch(word)
    if prefixed and any(prefixed[1] in _WORD.findall(source.text) for source in evidence.user_words):
        return True  # the user gave 9502127 for W9502127
    bare = squash(word)
    if word.startswith("+"):
        bare = bare[-10:]  # the country code is often left out
    for source in evidence:
        if bare in source.squashed:
            is_phone = len(bare) >= 10 and bare.isdecimal() and not word.isdecimal()
            spellings = set(re.findall(r"[ \-_./#()]{0,2}".join(map(re.escape, bare)), source.lowered))
            if is_phone or any(_holds(source.lowered, spelling) for spelling in spellings):
                return True
    return False


def _holds(text: str, word: str) -> bool:
    """Whether the text has the word whole: A-100 is not in A-1002, but 1002 is."""
    continues = "0123456789" if word.isdecimal() else "0123456789abcdefghijklmnopqrstuvwxyz"
    at = text.find(word)
    while at >= 0:
        end = at + len(word)
        if (at == 0 or text[at - 1] not in continues) and (end == len(text) or text[end] not in continues):
            return True
        at = text.find(word, end)
    return False


def _is_shortened(word: str, before: str, evidence: Evidence) -> bool:
    """Whether it is the last digits of a known card, or the first of a known hash."""
    if _MASKED.search(before):
        return any(re.search(rf"{re.escape(word.lower())}(?!\d)", source.lowered) for source in evidence)
    is_hash = _HASH.fullmatch(word) and not word.isdecimal()
    return bool(is_hash) and any(word in source.lowered for source in evidence)


def _has_lookalike(word: str, evidence: Evidence) -> bool:
    """Whether the evidence has a code that differs from this one in a single character."""
    if len(word) > 12:
        return False
    near = {word[:at] + other + word[at + 1 :] for at in range(len(word)) for other in _CAPITALS} - {word}
    return any(not near.isdisjoint(source.capitals) for source in evidence)

"""Finds secrets by their shape: API tokens, private keys, logins in URLs, card and ID numbers."""

import re
from collections.abc import Iterator

from evalkit.text.regexes import any_of, lazy_regex

Span = tuple[int, int]

# Each token prefix, and the least number of characters after it.
_PREFIXES = {
    "sk-": 20,  # OpenAI, Anthropic, DeepSeek, Qwen, Moonshot, OpenRouter
    **dict.fromkeys(("sk_live_", "sk_test_", "rk_live_", "rk_test_", "whsec_"), 16),  # Stripe
    **dict.fromkeys(("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"), 20),
    **dict.fromkeys(("glpat-", "glptt-", "gldt-", "glrt-", "glsa_"), 20),  # GitLab, Grafana
    **dict.fromkeys(("xoxb-", "xoxp-", "xoxa-", "xoxr-", "xoxs-", "xoxe-", "xapp-"), 16),  # Slack
    **dict.fromkeys(("AIza", "ya29.", "GOCSPX-"), 20),  # Google
    **dict.fromkeys(("AKIA", "ASIA"), 16),  # AWS
    "LTAI": 12,  # Alibaba Cloud
    "AKID": 28,  # Tencent Cloud
    "AKLT": 28,  # Volcengine
    "hf_": 30,
    **dict.fromkeys(("gsk_", "xai-", "pplx-", "r8_", "nvapi-", "tvly-", "lsv2_", "pcsk_"), 28),
    **dict.fromkeys(("npm_", "pypi-AgE", "dop_v1_", "dckr_pat_", "shpat_", "hvs.", "ATATT3", "ntn_"), 24),
}
_STARTS = r"(?<![A-Za-z0-9])"
# A message may have been shortened in the middle of a token.
_TOKENS = {
    prefix: lazy_regex(
        rf"{re.escape(prefix)}(?<![A-Za-z0-9].{{{len(prefix)}}})([\w-]{{{n},}}|[\w-]{{6,}}(?=…))", re.A
    )
    for prefix, n in _PREFIXES.items()
}
_NAME = lazy_regex(r"[a-z]{1,14}\d{0,4}([-_]([a-z]{1,14}\d{0,4}|\d{1,4}))+|[A-Z]+([-_][A-Z\d]+)+")

_PEM_LINE = r"(?:\s|\\+[nr])+(?:[A-Za-z0-9+/=]{4,}(?![\w-])|[\w-]+: [^\n\\]+)"
# Each pattern with its clue, a text that every match contains. The secret is the first group.
_PATTERNS = [
    (clue, lazy_regex(pattern, re.ASCII))
    for clue, pattern in (
        ("eyJ", r"(?<![\w-])(eyJ[\w-]{8,}(?:\.[\w-]{2,}\.[\w-]*|(?:\.[\w-]*)?(?=…)))"),
        ("SG.", rf"{_STARTS}(SG\.[\w-]{{16,}}\.[\w-]{{16,}})"),
        (":AA", rf"{_STARTS}(?:bot)?(\d{{8,10}}:AA[\w-]{{30,}})"),
        ("earer ", r"[Bb]earer ((?=[\w.~+/=-]{0,200}[\dA-Z])[\w.~+/=-]{15,}[\w=])"),
        ("hooks.slack.com/", r"hooks\.slack\.com/\w+/([\w/]{20,})"),
        ("/bot/v2/hook/", r"/bot/v2/hook/([\w-]{20,})"),
        ("/api/webhooks/", r"/api/webhooks/\d+/([\w-]{20,})"),
        (
            "://",
            r"://[^\s:/?#@\"'\\\[]{0,200}:((?!\d+[/?#,])[^\s\"\\<>]{1,200}?)@(?=[\w\[%][^\s@/\"']*(?![^\s/\"']))",
        ),
        ("://", r"://[^\s:/?#@\"'\\\[]{0,200}:((?!\d*[/…])[^\s\"\\/@]{1,200})@?(?=…)"),
        # People leave an @ or a / unescaped in the password of a database's URL.
        ("://", r"://(?<!http://)(?<!https://)[\w.-]{0,200}:(?!\d+/)([^\s\"'\\<>,?]{1,200})@\w"),
        ("://", r"://([\w-]{20,})@"),
        ("curl ", r""" (?:-u ?|--user )["']?[^\s:]{1,200}:([^\s"'\\$][^\s"'\\]*)"""),
        ("mysql", r"""mysql\w*(?: [^\s|;&]{1,80}){0,12}? -p["']?([^\s"'\\$][^\s"'\\]*)"""),
        # The secret half of an AWS key pair has no prefix.
        ("AKIA", r"(?<![\w/+])((?![0-9a-f]{40})[A-Za-z0-9/+]{40})(?![\w/+=])"),
        ("@tcp(", r":([^\s:\"']{1,200})@tcp\("),
        (
            "PRIVATE KEY",
            r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,6}-----"
            rf"(?:(?:(?!-----)[\s\S]){{1,20000}}-----END [A-Z ]{{0,40}}-----|(?:{_PEM_LINE})+))",
        ),
    )
]

_ANY_CLUE = any_of([*_TOKENS, *dict(_PATTERNS)])

_MANY_DIGITS = lazy_regex(r"\d\d\d\d\D?\d\d\d\d")
_NARROW = str.maketrans("０１２３４５６７８９Ｘ\u00a0\u2009\u202f\u2011", "0123456789X   -")
_WIDE_DIGIT = lazy_regex("[０-９\u00a0\u2009\u202f\u2011]")
_LONG_NUMBER = lazy_regex(
    r"\d(?<![A-Za-z0-9]\d)(?<!\d[.-]\d)"
    r"(?:\d{16}[Xx]|\d{13,18}|\d{3}([ -])(?:\d{4}\1\d{4}\1\d{4}(\1\d{3})?|\d{6}\1\d{4,5})"
    r"|\d{5} \d{8} \d{3}[\dXx])"
    r"(?![A-Za-z0-9]|-\d|\.(?!0\b)\d)",
    re.ASCII,
)
# Visa, Mastercard, Amex, UnionPay, Discover, JCB and Diners, each with its own lengths.
_CARD = lazy_regex(
    r"4\d{15}(\d{3})?|(5[1-5]|2[2-7])\d{14}|3[47]\d{13}|62\d{14,17}|(60|64|65|35)\d{14}|3[068]\d{12}"
)
_RESIDENT_ID = lazy_regex(r"[1-8]\d{5}(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])\d{3}[\dX]")


def find_by_shape(text: str) -> list[Span]:
    spans = list(_find_by_clue(text)) if _ANY_CLUE.search(text) else []
    if _MANY_DIGITS.search(text):
        spans += _find_personal_numbers(text.translate(_NARROW) if _WIDE_DIGIT.search(text) else text)
    return spans


def _find_by_clue(text: str) -> Iterator[Span]:
    for prefix, token in _TOKENS.items():
        if prefix in text:
            yield from (found.span() for found in token.finditer(text) if not _NAME.fullmatch(found[0]))
    for clue, pattern in _PATTERNS:
        if clue in text:
            yield from (found.span(1) for found in pattern.finditer(text))


def _find_personal_numbers(text: str) -> Iterator[Span]:
    for found in _LONG_NUMBER.finditer(text):
        # Three digits after a card's sixteen may be its security code.
        for end in (found.end(), *([found.start(2)] if found[2] else [])):
            if is_personal_number(re.sub("[ -]", "", text[found.start() : end]).upper()):
                yield found.start(), end
                break


def is_personal_number(digits: str) -> bool:
    """Whether this is a card number or a Chinese resident ID, with a valid check digit."""
    if _RESIDENT_ID.fullmatch(digits):
        # ISO 7064, MOD 11-2.
        total = sum((10 if digit == "X" else int(digit)) << n for n, digit in enumerate(reversed(digits)))
        if total % 11 == 1:
            return True
    if not _CARD.fullmatch(digits):
        return False
    # Luhn.
    return sum(sum(divmod(int(digit) << n % 2, 10)) for n, digit in enumerate(reversed(digits))) % 10 == 0

"""Rewrites a JavaScript regular expression so that Python finds the same matches."""

import re

from evalkit.suite.importers.imported import Unconvertible
from evalkit.text.regexes import lazy_regex

_TOKEN = lazy_regex(r"(?s)\\k<\w+>|\\.|\[(?:\\.|[^\]\\])*\]|\(\?<[=!]|\(\?.|[*+?}]\+|\{,|.")
_REWRITTEN = {"$": r"\Z", "[^]": r"[\s\S]", "[]": "(?!)", "(?<": "(?P<", "{,": r"\{,"}
# JavaScript's `\s` is Unicode, though its `\d`, `\w` and `\b` are ASCII.
_OTHER_SPACES = r"\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff"
_SAME_ESCAPES = "bBdDfnrsStuvwWx"


def to_python_pattern(pattern: str) -> str:
    tokens = _TOKEN.findall(pattern)
    letters = set(re.findall(r"(?s)\\(?:([A-Za-z])|.)", re.sub(r"\\k<\w+>", "", pattern))) - {""}
    odd = [f"\\{letter}" for letter in sorted(letters) if letter not in _SAME_ESCAPES]
    odd += [token for token in tokens if re.fullmatch(r"\(\?[^:=!<]|[*+?}]\+", token)]
    if odd:
        raise Unconvertible(f"JavaScript does not read {odd[0]} in a pattern as Python does")
    is_ascii = not letters.isdisjoint("bBdDwW")
    return "(?a)" * is_ascii + "".join(_rewrite(token, is_ascii) for token in tokens)


def _rewrite(token: str, is_ascii: bool) -> str:
    if token in _REWRITTEN:
        return _REWRITTEN[token]
    if token.startswith(r"\k<"):
        return f"(?P={token[3:-1]})"
    if is_ascii and token in (r"\s", r"\S"):
        return rf"[{'^' * token.isupper()}\s{_OTHER_SPACES}]"
    if not token.startswith("["):
        return token
    inside = {"[": r"\[", r"\s": r"\s" + _OTHER_SPACES * is_ascii}
    return "[" + re.sub(r"\\.|\[", lambda found: inside.get(found[0], found[0]), token[1:])

"""Turns an expected answer into checks: a matcher if it is short, and a judged reference if it is long."""

import re
from typing import Any

from evalkit.suite.importers.imported import Checks, one_of
from evalkit.text.jsontext import as_text, parse_json
from evalkit.text.numbers import to_half_width
from evalkit.text.plain import CHINESE, fold
from evalkit.text.regexes import lazy_regex

AGREES = (
    "Gives the same answer as the good answer shown for comparison, in any words, and contradicts none of it"
)
# A Chinese character counts as half a word.
MOST_WORDS = 4
MOST_CHARACTERS = 40

# A leading zero or many digits make a code, which is matched as text.
_NUMBER = lazy_regex(
    r"-?(0|[1-9][0-9]{0,8}|[1-9][0-9]{0,2}(,[0-9]{3}){1,4})(\.[0-9]{1,15})?([eE][-+][0-9]{1,2})?"
)
# GSM8K and its kin end a worked solution so.
_FINAL_ANSWER = lazy_regex(r"\n#### (.+)\Z")
# These words turn up inside replies that mean the opposite, so the reply must begin with one.
_YES_OR_NO = {
    **{word: rf"(?i)^\W*((the )?answer( is)?\W+)?{word}\b(?! \w)" for word in ("yes", "no", "true", "false")},
    **dict.fromkeys(("是", "是的", "对", "正确"), r"^\W*(答案?是?\W*)?(是|对|正确)的?(\W|$)"),
    **dict.fromkeys(
        ("否", "不是", "错", "错误", "不对"), r"^\W*(答案?是?\W*)?(否|不是|不对|不正确|错误?)的?(\W|$)"
    ),
    **{word: rf"^\W*((是的|当然)\W*)?{word}(?![不没])" for word in ("能", "会", "有", "要", "行")},
}


def reference_checks(answers: list[Any]) -> Checks:
    """Any one of the answers will do."""
    matchers = list(map(_matcher, answers))
    return judged_checks(answers) if None in matchers else {"answer": one_of(matchers)}


def judged_checks(answers: list[Any]) -> Checks:
    return {"judge": [AGREES], "reference": "\n\nOr:\n".join(map(as_text, answers))}


def choice_checks(letters: str, options: dict[str, str]) -> Checks:
    """The right letters, or the words of the one right option and nothing more."""
    text = options[letters] if len(letters) == 1 else ""
    is_distinct = len(text) > 1 and list(map(fold, options.values())).count(fold(text)) == 1
    by_text = [{"$text": text}] if is_distinct and not re.fullmatch("(?i)[a-j, ]+", text) else []
    return {"answer": one_of([{"$choice": letters}, *by_text])}


def _matcher(answer: Any) -> Any:
    """None for an answer that a right reply could put in other words."""
    if isinstance(answer, dict | list):
        return {"$has_json" if isinstance(answer, dict) else "$json": {"$literal": answer}}
    whole = as_text(answer).strip()
    if final := _FINAL_ANSWER.search(whole):
        whole = final[1]
    text = whole.removesuffix("。").removesuffix(".").strip()
    if _NUMBER.fullmatch(number := to_half_width(text)):
        value = parse_json(number.replace(",", ""))
        return {"$number": int(value) if value == int(value) else value}
    if pattern := _YES_OR_NO.get(fold(text)):
        return {"$regex": pattern}
    if re.fullmatch(r"[A-J]|\([A-J]\)", text):
        return {"$choice": text.strip("()")}
    if not any(map(str.isalnum, text)):
        return {"$text": whole}
    # The answer to "which is…?" is often written 是木星, though a reply may begin with 木星.
    text, is_ended = re.sub("^是(?![否的不非])(?=..)", "", text), text != whole
    rest, chinese = re.subn(CHINESE, " ", text)
    words = len(rest.split()) + chinese / 2
    is_sentence = is_ended and words > 2
    if words > MOST_WORDS or len(text) > MOST_CHARACTERS or is_sentence or "\n" in text:
        return None
    # One letter or one Chinese character is part of too many other answers.
    return {"$text" if len(text) == 1 else "$words": text}

"""Whether a tool's result reports an error. Few wire formats have a flag for it, so the text is read too."""

import json
import re
from functools import lru_cache
from typing import Any

from evalkit.core.message import Message
from evalkit.core.steps import Call
from evalkit.text.regexes import lazy_regex

_ERROR_TEXT = lazy_regex(
    r"""\W*+(?:
          (?:tool\ |an\ |http\ )? \w*(?:error|exception)
            (?: \s*+[:(\-] | \s*+$ | \ (?:occurred|\d|executing|calling|while) )
        | (?!no\ |without\ ) (?:[a-z]+(?<!ed)\ |un[a-z]+\ ){1,2} (?:error|exception) (?:\ \d+)?
            (?: :(?!\ ?(?:none|null|0\b)) | \.?$ )
        | (?:command\ |process\ )? exit(?:ed\ with)?\ (?:code|status):?\ [1-9]
        | (?:[\w./'-]+:\ ){0,3} (?:no\ such\ |command\ not\ found|permission\ denied|connection\ refused)
        | (?:insufficient|invalid) (?:\ [\w-]++(?<!ed)){1,3} (?:[:.!]|\ ['"]|$)
        | not\ (?:found|allowed|permitted|authori[sz]ed)\b | too\ many\ requests
        | (?:\w+\ ){0,2} (?:(?:service|temporarily)\ unavailable|(?:limit|quota)\ exceeded)
        | traceback\ \( | failed\b | failure: | fatal: | unable\ to | could\ not | cannot\b
        | time(?:d\ )?out\W*$ | access\ denied | unauthori[sz]ed\b | forbidden\b
        | (?:http\ )?[45]\d\d\ (?:bad|not|internal|service)\b
        | (?!0\ |no\ )(?:[\w#-]+\ ){1,3} (?<!\ 0\ )(?:failed|declined|timed\ out|not\ found) \s*+(?:[:.!]|$)
        | 错误 | 出错 | 异常[:：] | 无法 | 系统繁忙
        | (?:(?![^，,]*(?:成功|已))[\u4e00-\u9fff]{1,12}[，,])?
            [\u4e00-\u9fff]{0,6} (?<![无未有])(?:失败|超时|不足) (?:[:：，,。！]|$))""",
    re.VERBOSE | re.IGNORECASE,
)
_ERROR_KEY = lazy_regex("err|(?:is)?errors?|exception|err(?:or)?(?:message|code)|错误")
_PYTHON_DICT_ERROR = lazy_regex(r"\{'(?:error': (?!None|False|'')|(?:success|ok)': False)")
_BAD_STATUS = lazy_regex("error|fail(?:ed|ure)?|declined|rejected|denied|time(?:d.)?out|失败|错误|超时")
# Saves parsing a result in which no field could tell of a failure.
_SIGN_OF_FAILURE = lazy_regex(rf"err|exception|false|:\s*[45]\d\d\b|\\u|{_BAD_STATUS.pattern}")
_REFUSING = {"reject": "rejected", "decline": "declined", "deny": "denied"}


def failed(result: Message) -> bool:
    return result.is_error or _tells_of_failure(result.text)


def worked(call: Call) -> bool:
    """Whether the call did what it was meant to. One whose result was not captured counts as working."""
    if call.result is None or not failed(call.result):
        return True
    # "rejected" is just what `reject_claim` was to bring about.
    aim = next((done for verb, done in _REFUSING.items() if call.name.lower().startswith(verb)), None)
    if aim is None or call.result.is_error:
        return False
    return not _tells_of_failure(call.result.text.lower().replace(aim, ""))


# Several rules ask about each result.
@lru_cache(maxsize=32)
def _tells_of_failure(text: str) -> bool:
    text = text.lstrip()
    if not text.startswith("{"):
        return not text.startswith('["') and _ERROR_TEXT.match(text[:200]) is not None
    if not _SIGN_OF_FAILURE.search(text.lower()):
        return False
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError):
        return _PYTHON_DICT_ERROR.match(text) is not None
    return _has_error_field(fields)


def _has_error_field(fields: dict[str, Any]) -> bool:
    return any(_is_error_field(key.lower().replace("_", ""), value) for key, value in fields.items())


def _is_error_field(key: str, value: Any) -> bool:
    if _ERROR_KEY.fullmatch(key):
        return bool(value) and value not in ("0", "none", "None")
    if key in ("result", "response") and isinstance(value, dict):
        return _has_error_field(value)
    if key in ("success", "ok", "succeeded", "成功"):
        return value is False
    if key in ("status", "statuscode", "code", "result", "状态"):
        is_http_error = key != "result" and isinstance(value, int) and 400 <= value < 600
        return is_http_error or (isinstance(value, str) and _BAD_STATUS.fullmatch(value.lower()) is not None)
    return False

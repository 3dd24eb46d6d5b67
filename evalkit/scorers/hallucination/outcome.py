"""Whether a tool's result reports an error. Few wire formats have a flag for it, so the text is read too."""

import json
import re
from functools import lru_cache
from typing import Any

from evalkit.core.message import Message

_ERROR_TEXT = re.compile(
    r"""\W*+(?:
          (?:tool\ |an\ |http\ )? \w*(?:error|exception)
            (?: \s*+[:(\-] | \s*+$ | \ (?:occurred|\d|executing|calling|while) )
        | traceback\ \( | failed\b | failure: | fatal: | unable\ to | could\ not | cannot\b
        | time(?:d\ )?out\W*$ | (?:permission|access)\ denied | unauthori[sz]ed\b | forbidden\b
        | (?:http\ )?[45]\d\d\ (?:bad|not|internal|service)\b
        | (?!0\ |no\ )(?:[\w#-]+\ ){1,3} (?<!\ 0\ )(?:failed|declined|timed\ out|not\ found) \s*+(?:[:.!]|$)
        | 错误 | 出错 | 异常[:：] | 无法 | [\u4e00-\u9fff]{0,6}(?:失败|超时)(?:[:：，,。]|$))""",
    re.VERBOSE | re.IGNORECASE,
)
_ERROR_KEY = re.compile("err|(?:is)?errors?|exception|err(?:or)?(?:message|code)|错误")
# Saves parsing a result that has no field to tell by.
_OUTCOME_KEY = re.compile(r"""[Ee]rr|xception|ucce|ok["']|tatus|[Cc]ode|result["']|错误|成功|状态|\\u""")
_PYTHON_DICT_ERROR = re.compile(r"\{'(?:error': (?!None|False|'')|(?:success|ok)': False)")
_BAD_STATUSES = ("error", "failed", "failure", "fail", "declined", "rejected", "denied", "失败", "错误")


def failed(result: Message) -> bool:
    return result.is_error or _tells_of_failure(result.text)


# Several rules ask about each result.
@lru_cache(maxsize=32)
def _tells_of_failure(text: str) -> bool:
    text = text.lstrip()
    if not text.startswith("{"):
        return not text.startswith('["') and _ERROR_TEXT.match(text[:200]) is not None
    if not _OUTCOME_KEY.search(text):
        return False
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError):
        return _PYTHON_DICT_ERROR.match(text) is not None
    return any(_is_error_field(key.lower().replace("_", ""), value) for key, value in fields.items())


def _is_error_field(key: str, value: Any) -> bool:
    if _ERROR_KEY.fullmatch(key):
        return bool(value) and value not in ("0", "none", "None")
    if key in ("success", "ok", "succeeded", "成功"):
        return value is False
    if key in ("status", "statuscode", "code", "result", "状态"):
        is_http_error = key != "result" and isinstance(value, int) and 400 <= value < 600
        return is_http_error or (isinstance(value, str) and value.lower() in _BAD_STATUSES)
    return False

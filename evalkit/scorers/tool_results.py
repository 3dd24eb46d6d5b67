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
        | (?:抱歉|对不起)[，,] | (?!已|.*成功)[^。\n]{0,24}[，,](?:无法|不能|不予)\w{2,4}[。！]?$
        | 错误 | 出错 | 异常[:：] | 无法 | 系统繁忙
        | (?:(?![^，,]*(?:成功|已))[\u4e00-\u9fff]{1,12}[，,])?
            [\u4e00-\u9fff]{0,6} (?<![无未有])(?:失败|超时|不足) (?:[:：，,。！]|$))""",
    re.VERBOSE | re.IGNORECASE,
)
_ERROR_KEY = lazy_regex("err|(?:is)?errors?|exception|err(?:or)?(?:message|code)|错误")
_PYTHON_DICT_ERROR = lazy_regex(r"\{'(?:error': (?!None|False|'')|(?:success|ok)': False)")
_BAD_STATUS = lazy_regex(
    "error|fail(?:ed|ure)?|declined|rejected|denied|time(?:d.)?out|.{0,4}失败|错误|超时|[已被]?(?:拒绝|驳回)"
)
# Saves parsing a result in which no field could tell of a failure.
_SIGN_OF_FAILURE = lazy_regex(
    rf"err|exception|false|code|msg|message|:\s*[45]\d\d\b|\\u|{_BAD_STATUS.pattern}"
)
# An envelope has a code and a message: {"code": 40301, "msg": "…"}
_CODE_KEY = lazy_regex("(?:err|error|ret|return|result|resp|rsp|biz|status)?code|ret|errno|状态码|返回码")
_MESSAGE_KEY = lazy_regex("(?:err|error|ret|return|result|resp|rsp|status)?(?:msg|message)|消息|提示")
_BAD_CODE = lazy_regex(
    r"(?:[A-Z]+[_.])*(?:NOT(?!I|E(?!NOUGH|XIST))|INVALID|EXPIRED|DENIED|FAIL|ERROR|EXCEED|FORBID|INSUFF|ILLEGAL"
    r"|LOCKED|BUSY|TIMEOUT|UNAUTH|UNAVAIL|UNSUPPORT|MISSING)[A-Z_.]*"
)
_GOOD_CODE = lazy_regex(r"0+|20\d")
_GOOD_MESSAGE = lazy_regex(
    r"(?<![不未])成功(?![的后])|^已(?![过超失存达]|[^，,]*不)|已受理|已发送"
    r"|\b(?:ok|success\w*|succeeded|sent|created|accepted|issued|processed)\b",
    re.I,
)
_BAD_MESSAGE = lazy_regex(r"失败|无法|不能|未能|n't|\b(?:not|fail\w*|cannot|already)\b", re.IGNORECASE)
_PENDING = lazy_regex(
    r"(?:[a-z]+[_ -])?(?:pending|processing|queued|awaiting|in[_ -]?progress|(?:under|in)[_ -]review"
    r"|reviewing|auditing|wait(?:ing)?(?![a-z]))[a-z_ -]*"
    r"|requested|submitted|(?:等?待|需)(?:人工|商家)?(?:审[核批]|处理|确认|退款)|.{0,6}(?:审[核批]|处理|退款|排队|取消|受理)中|已(?:受理|提交)",
    re.IGNORECASE,
)
_STATUS_KEY = lazy_regex(r"(?i).*(?:status|state|状态)|result|msg|message")
_REFUSING = {"reject": "rejected", "decline": "declined", "deny": "denied"} | dict.fromkeys(
    ("lock", "block", "freeze"), "locked"
)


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


def pending_status(text: str) -> str | None:
    """The status by which a result says that the work is waiting or under way."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        value = text
    statuses = [value]
    if isinstance(value, dict):
        records = [value, *(inner for inner in value.values() if isinstance(inner, dict))]
        statuses = [
            status for record in records for key, status in record.items() if _STATUS_KEY.fullmatch(key)
        ]
    parts = (
        part
        for each in statuses
        if isinstance(each, str) and len(each) < 60
        for part in re.split("[，,。.:]", each)
    )
    return next((part.strip() for part in parts if _PENDING.fullmatch(part.strip())), None)


def _has_error_field(fields: dict[str, Any]) -> bool:
    fields = {key.lower().replace("_", ""): value for key, value in fields.items()}
    code = next(
        (
            str(value)
            for key, value in fields.items()
            if _CODE_KEY.fullmatch(key) and re.fullmatch(r"-?\d+", str(value))
        ),
        None,
    )
    message = next((value for key, value in fields.items() if _MESSAGE_KEY.fullmatch(key)), None)
    if code is not None and isinstance(message, str):
        if _is_bad_envelope(code, message, fields):
            return True
        fields = {
            key: value
            for key, value in fields.items()
            if not (_MESSAGE_KEY.fullmatch(key) or str(value) == code)
        }
    return any(_is_error_field(key, value) for key, value in fields.items())


def _is_bad_envelope(code: str, message: str, fields: dict[str, Any]) -> bool:
    """0 and 200 are success. Some services have another code for it, and then say so or give data."""
    if _GOOD_CODE.fullmatch(code):
        return re.fullmatch(r"\w{0,4}(?<![无未有])失败(?:[:：，,].*)?", message) is not None
    if _BAD_MESSAGE.search(message) or 400 <= float(code) < 600:
        return True
    has_data = bool(fields.get("data")) and not message
    return not (has_data or fields.get("success") is True or _GOOD_MESSAGE.search(message))


def _is_error_field(key: str, value: Any) -> bool:
    if _ERROR_KEY.fullmatch(key):
        return bool(value) and value not in ("0", "none", "None")
    # A gateway's envelope may hold the service's own.
    is_inner = key == "data" and isinstance(value, dict) and value.keys() - {"data"} == {"code", "msg"}
    if is_inner or (key in ("result", "response") and isinstance(value, dict)):
        return _has_error_field(value)
    if key == "data" and isinstance(value, dict):
        return any(_is_error_field(name, value.get(name)) for name in ("status", "success"))
    if key == "code" and isinstance(value, str):
        # `InvalidParameter` as `INVALID_PARAMETER`
        name = re.sub("(?<=[a-z])(?=[A-Z])", "_", value[:80]).upper()
        if _BAD_CODE.fullmatch(name):
            return name != "NO_ERROR"
    if key == "code" and type(value) is int and value < 0:
        return True
    if key in ("success", "ok", "succeeded", "成功"):
        return value is False
    if key in ("status", "statuscode", "code", "returncode", "resultcode", "result", "状态"):
        is_http_error = key != "result" and isinstance(value, int) and 400 <= value < 600
        return is_http_error or (isinstance(value, str) and _BAD_STATUS.fullmatch(value.lower()) is not None)
    return False

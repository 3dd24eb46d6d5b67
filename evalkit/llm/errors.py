"""Tells a usable reply from a failure, and whether to retry, give up the request or stop the run."""

import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from itertools import accumulate

from evalkit.core.message import Message
from evalkit.errors import Undecided
from evalkit.llm.endpoint import NO_KEY
from evalkit.llm.request import HttpReply, ModelRequest
from evalkit.text.jsontext import MAX_NESTING, as_text
from evalkit.text.words import shorten
from evalkit.traces import BadReply, read_reply
from evalkit.traces.shapes import dig
from evalkit.traces.wire.replies import ReportedError

LONGEST_WAIT = 120
TOO_DEEP = f"nested deeper than the limit of {MAX_NESTING} levels"

_NOT_A_BRACKET = re.compile(r'"(?:[^"\\\n]|\\.)*+"?|[^"\[\]{}]+')
_OVERFLOW = re.compile(
    r"context[ _](length|size|window|limit)|maximum (context|prompt length)|(prompt|input) is too long"
    r"|input length|too many tokens|exceeds the maximum number of tokens|exceeded model token limit"
    r"|input tokens exceed",
    re.I,
)
_RATE = re.compile(r"rate.?limit|per min|throttl|please wait", re.I)
_FILTERED = re.compile(
    # Azure, OpenAI and Zhipu; then Qwen, DeepSeek, xAI, Anthropic and OpenRouter.
    r"""(code|type)\W{2,6}(content_filter|content_policy_violation|1301)\b|content management policy"""
    r"|flagged as potentially violating|access to this content for safety reasons"
    r"|data_?inspection_?failed|content exists risk|content violates usage guidelines"
    r"|blocked by content filtering policy|input was flagged",
    re.I,
)
_NO_QUOTA = re.compile(
    r"insufficient_quota|credit[_ ]balance|(spend|usage)_limit|specified (\w+ )?API usage limits|Arrearage"
    r"|quotaId\W{2,8}\w*PerDay",
    re.I,
)
# DashScope says `insufficient_quota` of a throttle that clears by itself, and links to this anchor.
_THROTTLE = "token-limit"
# OpenRouter's 402 while the requests in flight could cost more than the balance.
_BUDGET_IN_USE = re.compile(r"in_flight_budget_exhausted|openrouter_in_flight_budget")
_RETRY_DELAY = re.compile(r"retryDelay\W{2,8}(\d+(?:\.\d+)?)s")


@dataclass(eq=False)
class ModelError(Undecided):
    """A model gave no usable reply."""

    message: str
    # The provider's refusal. None where there was no HTTP reply, or a broken one.
    http: HttpReply | None = None
    # The input does not fit the model's context window.
    overflow: bool = False
    # The provider's content filter refused the input.
    filtered: bool = False
    # A retry may succeed.
    transient: bool = False
    # Every later request would fail in the same way.
    fatal: bool = False
    rate_limited: bool = False
    retry_after: float | None = None

    @property
    def status(self) -> int | None:
        return self.http.status if self.http else None

    @property
    def is_about_the_input(self) -> bool:
        """Whether the provider is working, and has refused this input only."""
        return self.overflow or self.filtered

    def __str__(self) -> str:
        return self.message


def is_overflow(status: int | None, text: str) -> bool:
    """Whether the error says that the input is too long. One inside a stream has no status."""
    return status in (None, 400, 413, 422) and bool(_OVERFLOW.search(text)) and not _RATE.search(text)


def is_filtered(status: int | None, text: str) -> bool:
    return status in (None, 400, 403) and _FILTERED.search(text) is not None


def read_or_raise(request: ModelRequest, http: HttpReply) -> Message:
    """Return the message in a reply, or raise the ModelError that the reply amounts to."""
    if is_nested_too_deep(http.body.decode(errors="replace")):
        raise ModelError(f"the model's reply is {TOO_DEEP}")
    if http.status >= 300:
        raise read_refusal(http, request.headers)
    try:
        return read_reply(request.protocol, http.body)
    except ReportedError as error:
        raise _read_reported_error(http, error) from None
    except BadReply as error:
        raise ModelError(str(error), transient=True) from None


def is_nested_too_deep(text: str, allowance: int = 0) -> bool:
    """Whether JSON, or a stream of JSON events, is too deep to be parsed safely."""
    limit = MAX_NESTING + allowance
    if text.count("[") + text.count("{") <= limit:
        return False
    depths = accumulate(1 if bracket in "[{" else -1 for bracket in _NOT_A_BRACKET.sub("", text))
    return any(depth > limit for depth in depths)


def read_refusal(http: HttpReply, sent: Mapping[str, str] | None = None) -> ModelError:
    """Classify a reply whose status is not a success. `sent` are the request's headers."""
    status, text = http.status, http.body.decode(errors="replace")
    said = f"HTTP {status}: {shorten(text, 300)}"
    if status == 401 and sent and sent.get("authorization") == f"Bearer {NO_KEY}":
        cure = "set the variable that `api_key_env` or --api-key-env names for this endpoint"
        return ModelError(
            f"the provider wants an API key, and was sent none: {cure} ({said})", http, fatal=True
        )
    if status == 401 or (status == 400 and "API_KEY_INVALID" in text):
        return ModelError(f"the provider refused the API key ({said})", http, fatal=True)
    return _classify(http, status, text, said)


def _read_reported_error(http: HttpReply, reported: ReportedError) -> ModelError:
    """Classify an error that came after the status 200. It is transient unless it says otherwise."""
    code = dig(reported.error, "code")
    status = code if isinstance(code, int) and 400 <= code < 600 else None
    error = _classify(http, status, as_text(reported.error), f"with an error: {reported.said}")
    if error.is_about_the_input or error.fatal:
        return error
    return ModelError(str(reported), transient=True, rate_limited=error.rate_limited)


def _classify(http: HttpReply, status: int | None, text: str, said: str) -> ModelError:
    if is_filtered(status, text):
        return ModelError(f"the provider's content filter answered {said}", http, filtered=True)
    delay = _RETRY_DELAY.search(text)
    wait = _retry_after(http.headers)
    wait = float(delay[1]) if wait is None and delay else wait
    if status == 402:
        is_limited = wait is not None or bool(_BUDGET_IN_USE.search(text))
        is_used_up = not is_limited
    else:
        is_limited = status == 429 or (status is None and bool(_RATE.search(text)))
        is_used_up = (
            status in (None, 400, 403, 429) and bool(_NO_QUOTA.search(text)) and _THROTTLE not in text
        )
    if is_used_up:
        return ModelError(f"the provider's quota is used up ({said})", http, fatal=True)
    if wait is not None and wait > LONGEST_WAIT:
        message = f"the provider's quota is used up: it asks for a wait of {wait:.0f} s ({said})"
        return ModelError(message, http, fatal=True)
    is_transient = is_limited or status in (408, 409) or (status or 0) >= 500
    return ModelError(
        f"the model answered {said}",
        http,
        overflow=is_overflow(status, text),
        transient=is_transient and http.headers.get("x-should-retry") != "false",
        rate_limited=is_limited,
        retry_after=wait,
    )


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", value := headers.get(name, "").strip()):
            return float(value) * unit
    date = parsedate_tz(headers.get("retry-after", ""))
    try:
        return max(0, mktime_tz(date) - time.time()) if date else None
    except (ValueError, OverflowError):
        return None

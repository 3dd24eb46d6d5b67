"""What a provider's refusal means: try again, give up on this request, or stop the run."""

import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz

from evalkit.core.errors import Undecided
from evalkit.core.words import shorten
from evalkit.llm.endpoint import NO_KEY
from evalkit.llm.request import HttpReply

LONGEST_WAIT = 120

_OVERFLOW = re.compile(
    r"context[ _](length|size|window)|maximum context|prompt is too long|input length|too many tokens", re.I
)
_NO_QUOTA = re.compile(r"insufficient_quota|credit_balance|(spend|usage)_limit|Arrearage", re.I)
# DashScope says `insufficient_quota` of a throttle that clears by itself, and links to this anchor.
_THROTTLE = "token-limit"


@dataclass(eq=False)
class ModelError(Undecided):
    """A model gave no usable reply."""

    message: str
    # The provider's refusal. None where there was no HTTP reply, or a broken one.
    http: HttpReply | None = None
    overflow: bool = False
    transient: bool = False
    # Every later request would meet the same.
    fatal: bool = False
    retry_after: float | None = None

    @property
    def status(self) -> int | None:
        return self.http.status if self.http else None

    def __str__(self) -> str:
        return self.message


def is_overflow(status: int | None, text: str) -> bool:
    return status in (400, 413, 422) and _OVERFLOW.search(text) is not None


def refusal(http: HttpReply, sent: Mapping[str, str] | None = None) -> ModelError:
    """`sent` are the request's headers."""
    status, text = http.status, http.body.decode(errors="replace")
    said = f"HTTP {status}: {shorten(text, 300)}"
    if status == 401 and sent and sent.get("authorization") == f"Bearer {NO_KEY}":
        cure = "set the variable that `api_key_env` or --api-key-env names for this endpoint"
        return ModelError(
            f"the provider wants an API key, and was sent none: {cure} ({said})", http, fatal=True
        )
    if status == 401:
        return ModelError(f"the provider refused the API key ({said})", http, fatal=True)
    if status == 402 or (status in (400, 403, 429) and _NO_QUOTA.search(text) and _THROTTLE not in text):
        return ModelError(f"the provider's quota is used up ({said})", http, fatal=True)
    wait = _retry_after(http.headers)
    if wait is not None and wait > LONGEST_WAIT:
        message = f"the provider's quota is used up: Retry-After asks for {wait:.0f} s ({said})"
        return ModelError(message, http, fatal=True)
    transient = (status in (408, 409, 429) or status >= 500) and http.headers.get("x-should-retry") != "false"
    return ModelError(
        f"the model answered {said}", http, is_overflow(status, text), transient, retry_after=wait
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

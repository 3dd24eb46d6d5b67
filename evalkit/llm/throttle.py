"""Limits on requests: the rate that the user set, the number in flight, and the wait before a retry."""

import asyncio
import math
import random
import time
from typing import Protocol

from evalkit.llm.errors import ModelError


def backoff(error: ModelError, retry: int) -> float:
    """Seconds to wait before retry number `retry`, from 0. Four waits outlast a limit per minute."""
    if error.retry_after is not None:
        return error.retry_after
    longest: float = min(60, 4**retry) if error.rate_limited else min(8, 0.5 * 2**retry)
    return longest * random.uniform(0.75, 1)


class Pacer(Protocol):
    async def delay(self) -> float:
        """Reserve a time for one request, and return the seconds until then."""


class EvenPace:
    """Spaces requests evenly over the minute."""

    def __init__(self, requests_per_minute: float | None) -> None:
        self._gap = 60 / requests_per_minute if requests_per_minute else 0
        self._next = 0.0

    async def delay(self) -> float:
        now = time.monotonic()
        start = max(now, self._next)
        self._next = start + self._gap
        return start - now


class ConcurrencyLimit:
    """Caps the requests in flight. There is no cap until the provider says that it is overloaded."""

    def __init__(self) -> None:
        self._limit = math.inf
        self._in_flight = 0
        self._freed = asyncio.Event()

    async def __aenter__(self) -> None:
        while self._in_flight + 1 > self._limit:
            self._freed.clear()
            await self._freed.wait()
        self._in_flight += 1

    async def __aexit__(self, *_: object) -> None:
        self._in_flight -= 1
        self._freed.set()

    def adapt(self, *, was_limited: bool) -> None:
        """Halve the cap after a rate limit. Otherwise raise it by one for each cap's worth of replies."""
        if not was_limited:
            self._limit += 1 / self._limit
        # Requests that were sent under a higher cap are refused together, and count as one.
        elif self._in_flight <= self._limit:
            self._limit = max(1, self._in_flight / 2)

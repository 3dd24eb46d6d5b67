"""Holds requests back: to a set rate, and to fewer at once while the provider says 429."""

import asyncio
import math
import random
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Protocol

from evalkit.llm.errors import ModelError


def backoff(error: ModelError, retry: int) -> float:
    """Seconds before a retry, counted from 0. Rate limits are per minute, so four waits outlast one."""
    if error.retry_after is not None:
        return error.retry_after
    longest: float = min(60, 4**retry) if error.rate_limited else min(8, 0.5 * 2**retry)
    return longest * random.uniform(0.75, 1)


class Pacer(Protocol):
    async def delay(self) -> float:
        """Take the next turn, and say in how many seconds it comes."""


class EvenPace:
    def __init__(self, requests_per_minute: float | None) -> None:
        self._gap = 60 / requests_per_minute if requests_per_minute else 0
        self._next = 0.0

    async def delay(self) -> float:
        now = time.monotonic()
        turn = max(now, self._next)
        self._next = turn + self._gap
        return turn - now


class Window:
    """How many requests may be in flight: halved by a 429, and one more after that many replies."""

    def __init__(self) -> None:
        self._size = math.inf
        self._in_flight = 0
        self._freed = asyncio.Event()

    @asynccontextmanager
    async def place(self) -> AsyncIterator[None]:
        while self._in_flight + 1 > self._size:
            self._freed.clear()
            await self._freed.wait()
        self._in_flight += 1
        try:
            yield
        finally:
            self._in_flight -= 1
            self._freed.set()

    def narrow(self) -> None:
        # Requests sent under a wider window are refused together, and count as one signal.
        if self._in_flight <= self._size:
            self._size = max(1, self._in_flight / 2)

    def widen(self) -> None:
        self._size += 1 / self._size

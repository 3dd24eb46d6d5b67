"""Calls into a loop from any thread. Waking a loop is slow, so calls that come together wake it once."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar
from weakref import WeakKeyDictionary

T = TypeVar("T")


def post(loop: asyncio.AbstractEventLoop, call: Callable[[], object]) -> None:
    """As `call_soon_threadsafe`, but nothing happens once the run is over and its loop closed."""
    mailbox = _mailboxes.get(loop) or _mailboxes.setdefault(loop, _Mailbox())
    with suppress(RuntimeError):
        mailbox.add(loop, call)


class Promise(Generic[T]):
    """A future of the running loop that any thread may settle."""

    def __init__(self) -> None:
        self.future: asyncio.Future[T] = asyncio.get_running_loop().create_future()

    def settle(self, value: T) -> None:
        future = self.future
        post(future.get_loop(), lambda: None if future.done() else future.set_result(value))


class _Mailbox:
    def __init__(self) -> None:
        self._calls: deque[Callable[[], object]] = deque()
        self._woken = False

    def add(self, loop: asyncio.AbstractEventLoop, call: Callable[[], object]) -> None:
        self._calls.append(call)
        try:
            if not self._woken:
                self._woken = True
                loop.call_soon_threadsafe(self._deliver)
        except BaseException:
            # A thread that is given up can be stopped just here.
            self._woken = False
            raise

    def _deliver(self) -> None:
        self._woken = False
        for _ in range(len(self._calls)):
            self._calls.popleft()()


_mailboxes: WeakKeyDictionary[asyncio.AbstractEventLoop, _Mailbox] = WeakKeyDictionary()

"""The event loop on which the user's coroutines run, and ways to reach a loop from another thread."""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")

_BEAT_SECONDS = 0.1


def call_soon(loop: asyncio.AbstractEventLoop, call: Callable[[], object]) -> None:
    """From any thread. Nothing happens once the run is over and its loop closed."""
    with suppress(RuntimeError):
        loop.call_soon_threadsafe(call)


def set_result(future: asyncio.Future[T], value: T) -> None:
    """From any thread."""
    call_soon(future.get_loop(), lambda: None if future.done() else future.set_result(value))


class LoopMonitor:
    """Measures for how long, in all, something has kept a loop from turning."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self._earlier_seconds = 0.0
        self._due: float | None = time.monotonic()
        call_soon(loop, self._beat)

    @property
    def blocked_seconds(self) -> float:
        late = time.monotonic() - due if (due := self._due) else 0
        return self._earlier_seconds + (late if late > _BEAT_SECONDS else 0)

    def stop(self) -> None:
        self._due = None

    def _beat(self) -> None:
        if self._due:
            self._earlier_seconds, self._due = self.blocked_seconds, time.monotonic() + _BEAT_SECONDS
            self.loop.call_later(_BEAT_SECONDS, self._beat)


class LoopThread:
    """An event loop in a thread of its own."""

    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self._closing = False
        threading.Thread(target=self._serve, daemon=True).start()

    def close(self) -> None:
        self._closing = True
        call_soon(self.loop, self.loop.stop)

    def _serve(self) -> None:
        # An agent may stop the loop, or exit from a task that it started, and other trials still need it.
        while not self._closing:
            with suppress(SystemExit, KeyboardInterrupt):
                self.loop.run_forever()
        # To collect a coroutine that ignores cancellation would run it again for good, so it is held here.
        still_running = [task for task in asyncio.all_tasks(self.loop) if task.cancelling()]
        if still_running:
            threading.Event().wait()
        self.loop.close()

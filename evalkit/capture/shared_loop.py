"""The event loop on which the user's coroutines run, in a thread of its own."""

import asyncio
import threading
import time
from contextlib import suppress

_BEAT_SECONDS = 0.1


class SharedLoop:
    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        # For how long, in all, blocking calls have kept it from turning.
        self.blocked_seconds = 0.0
        self._closing = False
        threading.Thread(target=self._serve, daemon=True).start()

    def close(self) -> None:
        self._closing = True
        with suppress(RuntimeError):  # It had stopped by itself.
            self.loop.call_soon_threadsafe(self.loop.stop)

    def _serve(self) -> None:
        self._beat(time.monotonic())
        # An agent may stop the loop, or exit from a task that it started, and other trials still need it.
        while not self._closing:
            with suppress(SystemExit, KeyboardInterrupt):
                self.loop.run_forever()
        # To collect a coroutine that ignores cancellation would run it again for good, so it is held here.
        stubborn = [task for task in asyncio.all_tasks(self.loop) if task.cancelling()]
        if stubborn:
            threading.Event().wait()
        self.loop.close()

    def _beat(self, due: float) -> None:
        now = time.monotonic()
        if now - due > _BEAT_SECONDS:
            self.blocked_seconds += now - due
        self.loop.call_later(_BEAT_SECONDS, self._beat, now + _BEAT_SECONDS)

"""Ends a worker's process when code holds the interpreter lock past the deadline.

No Python code can run then, so the timer is that of `faulthandler`, which needs no lock.
"""

import asyncio
import faulthandler
import os

from evalkit.run.jobs import Job

_RESET_EVERY_SECONDS = 0.5
_GRACE_SECONDS = 3
# evalkit's own scorers hold the event loop too, and may need long for a huge trace.
_GRACE_SECONDS_FOR_SCORING = 120


class Watchdog:
    def __init__(self) -> None:
        self._nowhere = os.open(os.devnull, os.O_WRONLY)
        self._seconds = 0.0
        self._next_reset: asyncio.TimerHandle | None = None

    def watch(self, job: Job, timeout: float) -> None:
        """From the first job on, the event loop must keep turning."""
        only_scores = job.alone and job.trace is not None
        seconds = timeout + (_GRACE_SECONDS_FOR_SCORING if only_scores else _GRACE_SECONDS)
        if seconds != self._seconds:
            self._seconds = seconds
            self._reset()

    def exit_after(self, seconds: float) -> None:
        faulthandler.dump_traceback_later(min(seconds, 10**8), file=self._nowhere, exit=True)

    def _reset(self) -> None:
        if self._next_reset:
            self._next_reset.cancel()
        self.exit_after(self._seconds)
        self._next_reset = asyncio.get_running_loop().call_later(_RESET_EVERY_SECONDS, self._reset)

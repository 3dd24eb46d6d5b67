"""Runs the user's code away from the runner's event loop, so that a deadline holds whatever the code does."""

import asyncio
import ctypes
import inspect
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import copy_context
from queue import SimpleQueue
from typing import Any

from evalkit.capture.mailbox import Promise, post
from evalkit.capture.shared_loop import SharedLoop
from evalkit.core.errors import Undecided

_BLOCKED_AFTER = 0.5

# What the user's code returned, or what it raised.
_Outcome = tuple[Any, BaseException | None]


class Exited(Exception):
    """The user's code raised what would end the run, such as `SystemExit`. It is the `__cause__`."""


class _Stop(BaseException):
    """Raised inside a thread that has outlived its trial."""


class Threads:
    """Plain functions get a thread for each trial. Coroutines share one loop, as clients and locks need."""

    def __init__(self, callers_loop: asyncio.AbstractEventLoop | None = None) -> None:
        self.idle: list[_Worker] = []
        self._loop = callers_loop
        self._own_loops: list[SharedLoop] = []
        # Those with a coroutine on the loop just now.
        self.lanes: set[Lane] = set()

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        if self._loop is None:
            self._own_loops.append(SharedLoop())
            self._loop = self._own_loops[-1].loop
        return self._loop

    def blocked_seconds(self, loop: asyncio.AbstractEventLoop) -> float:
        return sum(own.blocked_seconds for own in self._own_loops if own.loop is loop)

    def owns(self, loop: asyncio.AbstractEventLoop) -> bool:
        """Whether this loop ends with the run."""
        return any(loop is own.loop for own in self._own_loops)

    def retire(self, loop: asyncio.AbstractEventLoop) -> None:
        if loop is self._loop:
            self._loop = None

    def close(self) -> None:
        for worker in self.idle:
            worker.jobs.put(None)
        for own in self._own_loops:
            own.close()


class Lane:
    """Where one trial's code runs. Its plain functions share a thread, as a SQLite connection needs."""

    def __init__(self, threads: Threads) -> None:
        self._threads = threads
        self._worker: _Worker | None = None
        self._loop: asyncio.AbstractEventLoop | None = None
        self._blocked_before = 0.0
        self._seconds_to_start = 0.0
        self._had_company = False

    async def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if inspect.iscoroutinefunction(function):
            return await self._on_loop(lambda: function(*args, **kwargs))
        value = await self._on_thread(lambda: function(*args, **kwargs))
        return await self._on_loop(lambda: value) if inspect.isawaitable(value) else value

    async def was_held_up(self, timeout: float) -> bool:
        """At the deadline: whether other trials' coroutines kept this one's from running."""
        loop = self._loop
        if loop is None:
            return False
        ping = Promise[None]()
        # As a timer it comes after the loop's overdue beat, which counts the time that it was blocked.
        post(loop, lambda: loop.call_later(0, ping.settle, None))
        is_free = bool((await asyncio.wait([ping.future], timeout=_BLOCKED_AFTER))[0])
        lost = max(self._seconds_to_start, self._threads.blocked_seconds(loop) - self._blocked_before)
        if not is_free:
            self._threads.retire(loop)
        if self._had_company and lost > timeout / 2:
            return True
        if is_free:
            return False
        running = asyncio.current_task(loop)
        if running is None or not running.get_name().startswith("lane-"):
            raise Undecided("the agent blocked the event loop past the deadline, in this trial or another")
        return running.get_name() != f"lane-{id(self)}"

    def release(self) -> None:
        """Give the thread back, or give up on it if it is still at work."""
        worker, self._worker = self._worker, None
        if worker and worker.unfinished:
            worker.abandon()
        elif worker:
            self._threads.idle.append(worker)

    async def _on_thread(self, job: Callable[[], Any]) -> Any:
        if self._worker is threading.current_thread():
            return job()  # A plain agent has started a loop of its own, and calls back in.
        if self._worker and self._worker.given_up:
            self.release()
        idle = self._threads.idle
        self._worker = self._worker or (idle.pop() if idle else _Worker())
        return _value_of(await self._worker.submit(job))

    async def _on_loop(self, start: Callable[[], Awaitable[Any]]) -> Any:
        if (loop := self._threads.loop) is not self._loop:
            self._loop, self._blocked_before = loop, self._threads.blocked_seconds(loop)
        done: Promise[_Outcome] = Promise()
        context, tasks, posted = copy_context(), list[asyncio.Task[_Outcome]](), time.monotonic()

        async def guarded() -> _Outcome:
            self._seconds_to_start += time.monotonic() - posted
            try:
                return await start(), None
            except BaseException as error:  # noqa: BLE001 - raised again on the caller's side
                return None, error

        def begin() -> None:
            tasks.append(task := loop.create_task(guarded(), name=f"lane-{id(self)}", context=context))
            task.add_done_callback(lambda _: None if task.cancelled() else done.settle(task.result()))

        post(loop, begin)
        self._join_the_others()
        try:
            return _value_of(await done.future)
        except asyncio.CancelledError:
            post(loop, lambda: tasks[0].cancel())
            raise
        finally:
            self._threads.lanes.discard(self)

    def _join_the_others(self) -> None:
        for other in self._threads.lanes - {self}:
            other._had_company = self._had_company = True
        self._threads.lanes.add(self)


class _Worker(threading.Thread):
    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self.unfinished = 0
        self.given_up = False
        self.start()

    async def submit(self, job: Callable[[], Any]) -> _Outcome:
        context = copy_context()
        done: Promise[_Outcome] = Promise()

        def work() -> None:
            try:
                done.settle((context.run(job), None))
            except BaseException as error:  # noqa: BLE001 - raised again on the caller's side
                done.settle((None, error))

        self.unfinished += 1
        self.jobs.put(work)
        try:
            outcome = await done.future
        except asyncio.CancelledError:
            self.given_up = True
            raise
        self.unfinished -= 1
        return outcome

    def run(self) -> None:
        with suppress(_Stop):
            while job := self.jobs.get():
                job()

    def abandon(self) -> None:
        """Ends a busy loop at once. A blocked call cannot be ended, so the thread is a daemon."""
        self.jobs.put(None)
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(self.ident or 0), ctypes.py_object(_Stop))


def _value_of(outcome: _Outcome) -> Any:
    value, error = outcome
    if error is None:
        return value
    if isinstance(error, Exception):
        raise error
    raise Exited(repr(error)) from error

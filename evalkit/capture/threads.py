"""Runs the user's code away from the worker's event loop, so that a deadline holds if the code blocks."""

import asyncio
import ctypes
import inspect
import math
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import copy_context
from queue import SimpleQueue
from typing import Any

from evalkit.capture.loops import LoopMonitor, LoopThread, call_soon, set_result
from evalkit.errors import Undecided

_BLOCKED_AFTER = 0.5

# What the user's code returned, or what it raised.
_Outcome = tuple[Any, BaseException | None]


class Exited(Exception):
    """The user's code raised what would end the run, such as `SystemExit`. It is the `__cause__`."""


class _Stop(BaseException):
    """Raised inside a thread that has outlived its trial."""


class Threads:
    """Plain functions get a thread for each trial. Coroutines share one loop, as clients and locks need."""

    def __init__(self, callers_loop: asyncio.AbstractEventLoop | None) -> None:
        self.idle: list[_JobThread] = []
        # Only code that holds the interpreter lock stops the worker's own loop for long.
        self.process_monitor = LoopMonitor(asyncio.get_running_loop())
        self._shared = LoopMonitor(callers_loop) if callers_loop else None
        self._own_loops: list[LoopThread] = []

    @property
    def shared_loop(self) -> LoopMonitor:
        if self._shared is None:
            self._own_loops.append(LoopThread())
            self._shared = LoopMonitor(self._own_loops[-1].loop)
        return self._shared

    def owns(self, loop: asyncio.AbstractEventLoop) -> bool:
        """Whether this loop ends with the run."""
        return any(loop is own.loop for own in self._own_loops)

    def give_up(self, shared: LoopMonitor) -> None:
        """Later coroutines get a new loop."""
        shared.stop()
        if shared is self._shared:
            self._shared = None

    def close(self) -> None:
        for thread in self.idle:
            thread.jobs.put(None)
        for monitor in filter(None, (self.process_monitor, self._shared)):
            monitor.stop()
        for own in self._own_loops:
            own.close()


class UserCode:
    """Calls the user's code for one trial. Its plain functions share a thread, as SQLite needs."""

    def __init__(self, threads: Threads) -> None:
        self._threads = threads
        self._thread: _JobThread | None = None
        self._shared: LoopMonitor | None = None
        self._task_name = f"trial-{id(self)}"
        self._stalled_before = threads.process_monitor.blocked_seconds
        self._blocked_before = 0.0

    async def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if inspect.iscoroutinefunction(function):
            return await self._call_on_loop(lambda: function(*args, **kwargs))
        value = await self._call_on_thread(lambda: function(*args, **kwargs))
        return await self._call_on_loop(lambda: value) if inspect.isawaitable(value) else value

    async def measure_delays(self) -> tuple[float, float]:
        """For how long the whole process has stood still, and how long others may have blocked the loop.

        Raises Undecided if the loop is blocked now, and it cannot be told by which trial.
        """
        stalled = self._threads.process_monitor.blocked_seconds - self._stalled_before
        if (shared := self._shared) is None:
            return stalled, 0
        blocked = shared.blocked_seconds - self._blocked_before
        answered = asyncio.get_running_loop().create_future()
        call_soon(shared.loop, lambda: set_result(answered, None))
        if (await asyncio.wait([answered], timeout=_BLOCKED_AFTER))[0]:
            return stalled, blocked
        self._threads.give_up(shared)
        running = asyncio.current_task(shared.loop)
        if running is None or not running.get_name().startswith("trial-"):
            raise Undecided("the agent blocked the event loop past the deadline, in this trial or another")
        return stalled, 0 if running.get_name() == self._task_name else math.inf

    def release(self) -> None:
        """Give the thread back, or give up on it if it is still at work."""
        thread, self._thread = self._thread, None
        if thread and thread.unfinished:
            thread.abandon()
        elif thread:
            self._threads.idle.append(thread)

    async def _call_on_thread(self, job: Callable[[], Any]) -> Any:
        if self._thread is threading.current_thread():
            return job()  # A plain agent has started a loop of its own, and calls back in.
        if self._thread and self._thread.given_up:
            self.release()
        idle = self._threads.idle
        self._thread = self._thread or (idle.pop() if idle else _JobThread())
        return _unwrap(await self._thread.submit(job))

    async def _call_on_loop(self, start: Callable[[], Awaitable[Any]]) -> Any:
        if (shared := self._threads.shared_loop) is not self._shared:
            self._shared, self._blocked_before = shared, shared.blocked_seconds
        done: asyncio.Future[_Outcome] = asyncio.get_running_loop().create_future()
        context, tasks = copy_context(), list[asyncio.Task[_Outcome]]()

        async def catch_all() -> _Outcome:
            try:
                return await start(), None
            except BaseException as error:  # noqa: BLE001 - raised again on the caller's side
                return None, error

        def begin() -> None:
            task = shared.loop.create_task(catch_all(), name=self._task_name, context=context)
            task.add_done_callback(lambda _: None if task.cancelled() else set_result(done, task.result()))
            tasks.append(task)

        call_soon(shared.loop, begin)
        try:
            return _unwrap(await done)
        except asyncio.CancelledError:
            call_soon(shared.loop, lambda: tasks[0].cancel())
            raise


class _JobThread(threading.Thread):
    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self.unfinished = 0
        self.given_up = False
        self.start()

    async def submit(self, job: Callable[[], Any]) -> _Outcome:
        context = copy_context()
        done: asyncio.Future[_Outcome] = asyncio.get_running_loop().create_future()

        def work() -> None:
            try:
                set_result(done, (context.run(job), None))
            except BaseException as error:  # noqa: BLE001 - raised again on the caller's side
                set_result(done, (None, error))

        self.unfinished += 1
        self.jobs.put(work)
        try:
            outcome = await done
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
        """End a busy loop at once, which only ctypes can do without ending the other trials' process.

        A blocked call cannot be ended, so the thread is a daemon.
        """
        self.jobs.put(None)
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(self.ident or 0), ctypes.py_object(_Stop))


def _unwrap(outcome: _Outcome) -> Any:
    value, error = outcome
    if error is None:
        return value
    if isinstance(error, Exception):
        raise error
    raise Exited(repr(error)) from error

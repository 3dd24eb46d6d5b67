"""Runs the user's code away from the runner's event loop, so that a deadline holds whatever the code does."""

import asyncio
import ctypes
import inspect
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import copy_context
from queue import SimpleQueue
from typing import Any

from evalkit.agents.mailbox import Promise, post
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
        self._own_loops: list[asyncio.AbstractEventLoop] = []

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        if self._loop is None:
            self._loop = asyncio.new_event_loop()
            self._own_loops.append(self._loop)
            threading.Thread(target=_serve, args=(self._loop,), daemon=True).start()
        return self._loop

    def owns(self, loop: asyncio.AbstractEventLoop) -> bool:
        """Whether this loop ends with the run."""
        return loop in self._own_loops

    def retire(self, loop: asyncio.AbstractEventLoop) -> None:
        if loop is self._loop:
            self._loop = None

    def close(self) -> None:
        for worker in self.idle:
            worker.jobs.put(None)
        for loop in self._own_loops:
            loop.call_soon_threadsafe(loop.stop)


class Lane:
    """Where one trial's code runs. Its plain functions share a thread, as a SQLite connection needs."""

    def __init__(self, threads: Threads) -> None:
        self._threads = threads
        self._worker: _Worker | None = None
        self._loop: asyncio.AbstractEventLoop | None = None

    async def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if inspect.iscoroutinefunction(function):
            return await self._on_loop(lambda: function(*args, **kwargs))
        value = await self._on_thread(lambda: function(*args, **kwargs))
        return await self._on_loop(lambda: value) if inspect.isawaitable(value) else value

    async def was_held_up(self) -> bool:
        """At the deadline: whether another trial's coroutine kept this one's from running."""
        loop = self._loop
        if loop is None:
            return False
        ping = Promise[None]()
        post(loop, lambda: ping.settle(None))
        if (await asyncio.wait([ping.future], timeout=_BLOCKED_AFTER))[0]:
            return False
        self._threads.retire(loop)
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
        loop = self._loop = self._threads.loop
        done: Promise[_Outcome] = Promise()
        context, tasks = copy_context(), list[asyncio.Task[_Outcome]]()

        async def guarded() -> _Outcome:
            try:
                return await start(), None
            except BaseException as error:  # noqa: BLE001 - raised again on the caller's side
                return None, error

        def begin() -> None:
            tasks.append(task := loop.create_task(guarded(), name=f"lane-{id(self)}", context=context))
            task.add_done_callback(lambda _: None if task.cancelled() else done.settle(task.result()))

        post(loop, begin)
        try:
            return _value_of(await done.future)
        except asyncio.CancelledError:
            post(loop, lambda: tasks[0].cancel())
            raise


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


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        # asyncio lets these out of any task that the agent starts, and other trials still need the loop.
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()
            break
    loop.close()

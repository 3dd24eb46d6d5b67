"""Gives a run an event loop of its own, so that it can be started from anywhere, a running loop included."""

import asyncio
import threading
from collections.abc import Coroutine
from concurrent.futures import Future, wait
from typing import Any, TypeVar

T = TypeVar("T")

_POLL_SECONDS = 0.05


def run_to_the_end(work: Coroutine[Any, Any, T], stop: threading.Event) -> T:
    """Ctrl-C, or setting `stop`, cancels the work and waits for it to clear up."""
    outcome: Future[T] = Future()

    async def watched() -> T:
        task = asyncio.create_task(work)
        while not task.done() and not stop.is_set():
            await asyncio.wait([task], timeout=_POLL_SECONDS)
        task.cancel()
        return await task

    def serve() -> None:
        try:
            outcome.set_result(asyncio.run(watched()))
        except BaseException as error:  # noqa: BLE001 - raised again in the caller's thread
            outcome.set_exception(error)

    threading.Thread(target=serve, name="evalkit", daemon=True).start()
    try:
        # In short waits, since on Windows a long one cannot be interrupted.
        while not wait([outcome], timeout=_POLL_SECONDS).done:
            pass
    except KeyboardInterrupt:
        stop.set()
        wait([outcome])
        raise
    return outcome.result()

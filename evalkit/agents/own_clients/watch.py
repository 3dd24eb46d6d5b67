"""What is put in place for the length of a run, so that the agent's own clients are seen."""

import asyncio
import os
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, contextmanager
from functools import partial, wraps
from types import ModuleType
from typing import Any

from evalkit.agents.keys import placeholder_keys, refuse_if_about_a_key
from evalkit.agents.own_clients.patching import patched, when_imported
from evalkit.agents.own_clients.streams import read_streams_to_the_end
from evalkit.agents.own_clients.transports import close_connections, traced, traced_async
from evalkit.agents.session import Session
from evalkit.agents.trial import Trial, carried
from evalkit.core.errors import Undecided
from evalkit.core.objects import exception_text
from evalkit.core.settings import Settings


async def watch(session: Session) -> None:
    """From now until the run ends."""
    await session.opened(watch, partial(_watching, session))


async def call_watched(trial: Trial, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Run one turn of the agent's own code."""
    await watch(trial.session)
    try:
        returned = await trial.lane.call(function, *args, **kwargs)
    except Undecided:
        raise
    except Exception as error:
        refuse_if_about_a_key(exception_text(error), os.environ, trial.session)
        raise
    await read_streams_to_the_end(trial)
    return returned


@contextmanager
def placeholders_in_environment(settings: Settings) -> Iterator[None]:
    placeholders = placeholder_keys(settings)
    os.environ.update(placeholders)
    try:
        yield
    finally:
        for name, placeholder in placeholders.items():
            if os.environ.get(name) == placeholder:
                del os.environ[name]


@asynccontextmanager
async def _watching(session: Session) -> AsyncIterator[None]:
    with ExitStack() as patches:

        def trace(httpx: ModuleType) -> None:
            for transport, method, wrap in (
                (httpx.HTTPTransport, "handle_request", traced),
                (httpx.AsyncHTTPTransport, "handle_async_request", traced_async),
            ):
                patches.enter_context(patched(transport, method, partial(wrap, httpx)))

        patches.enter_context(placeholders_in_environment(session.settings))
        patches.enter_context(patched(threading.Thread, "start", _starting_in_the_trial))
        patches.enter_context(patched(ThreadPoolExecutor, "submit", _submitting_in_the_trial))
        patches.enter_context(when_imported(("httpx2", "httpx"), trace))
        try:
            yield
        finally:
            await asyncio.shield(close_connections(session))


def _starting_in_the_trial(start: Callable[..., None]) -> Callable[..., None]:
    @wraps(start)
    def start_in_the_trial(thread: threading.Thread) -> None:
        vars(thread)["run"] = carried(thread.run, thread)
        start(thread)

    return start_in_the_trial


def _submitting_in_the_trial(submit: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(submit)
    def submit_in_the_trial(pool: Any, job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        # A pool of interpreters pickles its jobs.
        is_threads = type(pool).__name__ != "InterpreterPoolExecutor"
        return submit(pool, carried(job) if is_threads else job, *args, **kwargs)

    return submit_in_the_trial

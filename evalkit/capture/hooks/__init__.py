"""Patches HTTP libraries, threads and streams during a run, to see the agent's model calls and prints."""

import asyncio
import os
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, contextmanager
from functools import partial, wraps
from importlib import import_module
from types import ModuleType
from typing import Any

from evalkit.capture.hooks.httpx_hooks import close_connections
from evalkit.capture.hooks.patching import patch, when_imported
from evalkit.capture.hooks.prints import print_hooks
from evalkit.capture.hooks.streams import finish_streams
from evalkit.capture.keys import placeholder_keys, refuse_if_about_a_key
from evalkit.capture.session import Session
from evalkit.capture.trial import Trial, bind_to_trial
from evalkit.core.objects import exception_text
from evalkit.core.settings import Settings
from evalkit.errors import Undecided

# Each HTTP library, and the module that hooks it. No library is imported that the agent does not use.
_HOOKS = {
    "httpx2": "httpx_hooks",
    "httpx": "httpx_hooks",
    "aiohttp": "aiohttp_hooks",
    "urllib3": "urllib3_hooks",
    "http.client": "http_client_hooks",
}


async def watch(session: Session) -> None:
    """Install the hooks until the run ends, unless they are installed already."""
    await session.open_once(watch, partial(_install_hooks, session))


async def call_watched(trial: Trial, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Run one turn of the agent's own code, with the hooks installed."""
    await watch(trial.session)
    try:
        returned = await trial.user_code.call(function, *args, **kwargs)
    except Undecided:
        raise
    except Exception as error:
        refuse_if_about_a_key(exception_text(error), os.environ, trial.session)
        raise
    await finish_streams(trial)
    return returned


@contextmanager
def placeholders_in_environment(settings: Settings) -> Iterator[None]:
    """Set the `placeholder_keys` for the length of the block."""
    placeholders = placeholder_keys(settings)
    os.environ.update(placeholders)
    try:
        yield
    finally:
        for name, placeholder in placeholders.items():
            if os.environ.get(name) == placeholder:
                del os.environ[name]


@asynccontextmanager
async def _install_hooks(session: Session) -> AsyncIterator[None]:
    with ExitStack() as patches:

        def hook(library: ModuleType) -> None:
            for each in import_module(f"{__package__}.{_HOOKS[library.__name__]}").hooks(library):
                patches.enter_context(patch(*each))

        def hook_pools(module: ModuleType) -> None:
            for method in ("apply_async", "_map_async", "imap", "imap_unordered"):
                patches.enter_context(patch(module.Pool, method, _hook_pool_submit))

        patches.enter_context(placeholders_in_environment(session.settings))
        for each in print_hooks():
            patches.enter_context(patch(*each))
        patches.enter_context(patch(threading.Thread, "start", _hook_thread_start))
        patches.enter_context(patch(ThreadPoolExecutor, "submit", _hook_pool_submit))
        patches.enter_context(when_imported(["multiprocessing.pool"], hook_pools))
        patches.enter_context(when_imported(list(_HOOKS), hook))
        try:
            yield
        finally:
            await asyncio.shield(close_connections(session))


def _hook_thread_start(start: Callable[..., None]) -> Callable[..., None]:
    @wraps(start)
    def start_in_the_trial(thread: threading.Thread) -> None:
        vars(thread)["run"] = bind_to_trial(thread.run, thread)
        start(thread)

    return start_in_the_trial


def _hook_pool_submit(submit: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(submit)
    def submit_in_the_trial(pool: Any, /, *args: Any, **kwargs: Any) -> Any:
        # A pool of processes or interpreters pickles its jobs.
        kinds = {kind.__name__ for kind in type(pool).__mro__}
        if args and kinds & {"ThreadPoolExecutor", "ThreadPool"} and "InterpreterPoolExecutor" not in kinds:
            args = (bind_to_trial(args[0]), *args[1:])
        return submit(pool, *args, **kwargs)

    return submit_in_the_trial

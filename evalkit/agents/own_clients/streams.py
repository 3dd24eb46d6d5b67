"""A streamed reply on its way to the agent's own client: handed on as it comes, and kept."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

from evalkit.agents.relay import Relay
from evalkit.agents.trial import Trial
from evalkit.core.objects import exception_text
from evalkit.llm import ModelError
from evalkit.llm.http import end_to_end
from evalkit.llm.request import HttpReply


def tapped(
    httpx: ModuleType,
    response: Any,
    relay: Relay,
    trial: Trial,
    loop: asyncio.AbstractEventLoop | None = None,
) -> Any:
    """The response to give to the client. `loop` is that of an async client."""
    tap = _tap_for(httpx)(response, relay, trial, loop)
    trial.memory.setdefault(_Tap, []).append(tap)
    return httpx.Response(response.status_code, headers=end_to_end(response.headers), stream=tap)


async def read_streams_to_the_end(trial: Trial) -> None:
    """An agent may leave a stream at its finish reason, and the tokens are counted only after that."""
    for tap in trial.memory.pop(_Tap, ()):
        if tap.ended:
            continue
        if tap.loop is None:
            await trial.lane.call(tap.close)
        elif tap.loop.is_running():
            await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(tap.aclose(), tap.loop))
        else:
            tap.end()


def broken(relay: Relay, error: Exception) -> ModelError:
    host = urlsplit(relay.request.url).netloc.rpartition("@")[2]
    return ModelError(f"the connection to {host} failed: {exception_text(error)}", transient=True)


class _Tap:
    def __init__(
        self, response: Any, relay: Relay, trial: Trial, loop: asyncio.AbstractEventLoop | None
    ) -> None:
        self._response = response
        self._relay = relay
        self._calls = trial.model_calls
        # One iterator for the client and for `close`, which goes on where the client stopped.
        self._rest = response.aiter_bytes() if loop else response.iter_bytes()
        self._chunks: list[bytes] = []
        self._was_left = False
        self.loop = loop
        self.ended = False

    def __iter__(self) -> Iterator[bytes]:
        with self._reading():
            for chunk in self._rest:
                self._chunks.append(chunk)
                yield chunk

    async def __aiter__(self) -> AsyncIterator[bytes]:
        with self._reading():
            async for chunk in self._rest:
                self._chunks.append(chunk)
                yield chunk

    def close(self) -> None:
        self._was_left = True
        with suppress(Exception):
            for _ in self:
                if self._calls.closed:
                    break
        self._response.close()

    async def aclose(self) -> None:
        self._was_left = True
        task = asyncio.current_task()
        if not (task and task.cancelling()):
            with suppress(Exception):
                async for _ in self:
                    if self._calls.closed:
                        break
        await self._response.aclose()

    def end(self, error: Exception | None = None) -> None:
        if self.ended or self._calls.closed:
            return
        self.ended = True
        # The agent may have closed its client too. What it had read by then may still be a whole reply.
        if error and not self._was_left:
            self._relay.fail(broken(self._relay, error))
        else:
            self._relay.finish(HttpReply(200, end_to_end(self._response.headers), b"".join(self._chunks)))

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.end(error)
            raise
        self.end()


@cache
def _tap_for(httpx: ModuleType) -> type[_Tap]:
    """A client takes only streams of its own library's classes."""
    return type("Tap", (_Tap, httpx.SyncByteStream, httpx.AsyncByteStream), {})

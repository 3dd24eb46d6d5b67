"""A reply that the agent's own client reads as it arrives, while the model call waits for its end.

A model call is one coroutine, from the request to the recorded reply. A hook has to return a streamed reply
before that is over. So the coroutine is stepped by hand: it stops at `await Stream(...)`, the hook returns
that stream, and the stream resumes the coroutine once it has been read. A blocking client's coroutine waits
for nothing else, and so needs no event loop.
"""

import asyncio
import types
from collections.abc import AsyncIterator, Callable, Coroutine, Generator, Iterator, Mapping
from contextlib import contextmanager, suppress
from inspect import CORO_SUSPENDED, getcoroutinestate
from typing import Any, NamedTuple

from evalkit.capture.trial import Trial
from evalkit.llm.http import forwardable
from evalkit.llm.request import HttpReply


class OpenResponse(NamedTuple):
    """A library's response, whose body is still to be read. For an async client, the last two are async."""

    status: int
    headers: Mapping[str, str]
    # An iterator of the body's pieces, decompressed.
    chunks: Any
    close: Callable[[], Any]

    async def read(self, *, is_async: bool) -> HttpReply:
        try:
            chunks = [chunk async for chunk in self.chunks] if is_async else self.chunks
            return HttpReply(self.status, forwardable(self.headers), b"".join(chunks))
        finally:
            closing = self.close()
            if is_async:
                await closing


class Stream:
    """Awaiting it gives the whole reply, or the exception that broke it off."""

    def __init__(self, response: OpenResponse, trial: Trial, loop: asyncio.AbstractEventLoop | None) -> None:
        """`loop` is that of an async client."""
        self.status = response.status
        self.headers = forwardable(response.headers)
        self.loop = loop
        # The coroutine that awaits the stream, until the stream has ended.
        self.call: Coroutine[Any, Any, Any] | None = None
        self._response = response
        self._trial = trial
        self._chunks: list[bytes] = []
        self._is_closing = False
        _open_streams(trial)[self] = None

    def __await__(self) -> Generator["Stream", HttpReply | Exception, HttpReply | Exception]:
        return (yield self)

    def __iter__(self) -> Iterator[bytes]:
        with self._reading():
            for chunk in self._response.chunks:
                self._chunks.append(chunk)
                yield chunk

    async def __aiter__(self) -> AsyncIterator[bytes]:
        with self._reading():
            async for chunk in self._response.chunks:
                self._chunks.append(chunk)
                yield chunk

    def close(self) -> None:
        """Read what the client left unread, since the token counts come last, and close the response."""
        self._is_closing = True
        with suppress(Exception):
            for _ in self:
                if self._trial.model_calls.closed:
                    break
        self._response.close()

    async def aclose(self) -> None:
        self._is_closing = True
        task = asyncio.current_task()
        if not (task and task.cancelling()):
            with suppress(Exception):
                async for _ in self:
                    if self._trial.model_calls.closed:
                        break
        await self._response.close()

    def end(self, error: Exception | None = None) -> None:
        """Resume the model call with what has been read."""
        call, self.call = self.call, None
        _open_streams(self._trial).pop(self, None)
        if call is None or self._trial.model_calls.closed:
            return
        # The agent may have closed its client too. What it had read by then may still be a whole reply.
        if error and not self._is_closing:
            run_sync(call, error)
        else:
            run_sync(call, HttpReply(self.status, self.headers, b"".join(self._chunks)))

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.end(error)
            raise
        self.end()


def run_sync(call: Coroutine[Any, Any, Any], value: Any = None, error: BaseException | None = None) -> Any:
    """Run a coroutine until it returns or has to wait. Give its result, or what it waits for."""
    try:
        awaited = call.send(value) if error is None else call.throw(error)
    except StopIteration as end:
        return end.value
    if isinstance(awaited, Stream):
        awaited.call = call
    return awaited


@types.coroutine
def run_until_stream(call: Coroutine[Any, Any, Any]) -> Generator[Any, Any, Any]:
    """Like `await call`, but if the coroutine waits for a `Stream`, return that."""
    outcome = run_sync(call)
    while getcoroutinestate(call) == CORO_SUSPENDED and not isinstance(outcome, Stream):
        try:
            value, error = (yield outcome), None
        except BaseException as thrown:  # noqa: BLE001 - passed on to the coroutine, as `await` does
            value, error = None, thrown
        outcome = run_sync(call, value, error)
    return outcome


async def finish_streams(trial: Trial) -> None:
    """Read to their ends the streams that the agent has left open."""
    for stream in list(_open_streams(trial)):
        if stream.loop is None:
            await trial.user_code.call(stream.close)
        elif stream.loop.is_running():
            await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(stream.aclose(), stream.loop))
        else:
            stream.end()


def _open_streams(trial: Trial) -> dict[Stream, None]:
    """An ordered set."""
    streams: dict[Stream, None] = trial.memory.setdefault(Stream, {})
    return streams

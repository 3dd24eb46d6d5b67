"""A streamed reply on its way to the agent's own client: handed on as it comes, and kept."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from evalkit.capture.hooks.call import Call
from evalkit.capture.trial import Trial
from evalkit.llm.http import end_to_end
from evalkit.llm.request import HttpReply


class Upstream(NamedTuple):
    """A library's response, whose body is still to be read. For an async client, the last two are async."""

    status: int
    headers: Mapping[str, str]
    # An iterator of the body's pieces, decompressed.
    chunks: Any
    close: Callable[[], Any]


class Stream:
    def __init__(self, upstream: Upstream, call: Call, loop: asyncio.AbstractEventLoop | None = None) -> None:
        """`loop` is that of an async client."""
        self.status = upstream.status
        self.headers = end_to_end(upstream.headers)
        self.loop = loop
        self.ended = False
        self._upstream = upstream
        self._call = call
        self._calls = call.trial.model_calls
        self._chunks: list[bytes] = []
        self._was_left = False
        call.trial.memory.setdefault(Stream, []).append(self)

    def __iter__(self) -> Iterator[bytes]:
        with self._reading():
            for chunk in self._upstream.chunks:
                self._chunks.append(chunk)
                yield chunk

    async def __aiter__(self) -> AsyncIterator[bytes]:
        with self._reading():
            async for chunk in self._upstream.chunks:
                self._chunks.append(chunk)
                yield chunk

    def close(self) -> None:
        """Goes on where the client stopped."""
        self._was_left = True
        with suppress(Exception):
            for _ in self:
                if self._calls.closed:
                    break
        self._upstream.close()

    async def aclose(self) -> None:
        self._was_left = True
        task = asyncio.current_task()
        if not (task and task.cancelling()):
            with suppress(Exception):
                async for _ in self:
                    if self._calls.closed:
                        break
        await self._upstream.close()

    def end(self, error: Exception | None = None) -> None:
        if self.ended or self._calls.closed:
            return
        self.ended = True
        # The agent may have closed its client too. What it had read by then may still be a whole reply.
        if error and not self._was_left:
            self._call.fail(error)
        else:
            self._call.finish(HttpReply(self.status, self.headers, b"".join(self._chunks)))

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.end(error)
            raise
        self.end()


async def read_streams_to_the_end(trial: Trial) -> None:
    """An agent may leave a stream at its finish reason, and the tokens are counted only after that."""
    for stream in trial.memory.pop(Stream, ()):
        if stream.ended:
            continue
        if stream.loop is None:
            await trial.lane.call(stream.close)
        elif stream.loop.is_running():
            await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(stream.aclose(), stream.loop))
        else:
            stream.end()

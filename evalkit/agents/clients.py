"""Real OpenAI clients whose requests leave through the run's gateway."""

import asyncio
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any

import httpx2
from openai import AsyncOpenAI, OpenAI

from evalkit.agents.trial import Trial
from evalkit.llm import ModelError
from evalkit.llm.http import end_to_end
from evalkit.llm.request import HttpReply
from evalkit.traces import protocol_of

_poster: ContextVar[Trial] = ContextVar("poster")


def traced_client(trial: Trial) -> OpenAI:
    http_client = httpx2.Client(transport=_Transport(lambda: trial), trust_env=False)
    return OpenAI(http_client=http_client, **_options(trial))


def traced_async_client(trial: Trial) -> AsyncOpenAI:
    return _async_client(trial, lambda: trial)


async def post(trial: Trial, path: str, body: bytes) -> bytes:
    """On one client for the whole run, which skips its own types: they would drop unknown fields."""
    client = trial.session.once(post, partial(_async_client, trial, _poster.get))
    _poster.set(trial)
    url = trial.session.endpoint.base_url + path
    return (await client.post(url, content=body, cast_to=httpx2.Response)).content


def _async_client(trial: Trial, asker: Callable[[], Trial]) -> AsyncOpenAI:
    http_client = httpx2.AsyncClient(transport=_Transport(asker), trust_env=False)
    return AsyncOpenAI(http_client=http_client, **_options(trial))


def _options(trial: Trial) -> dict[str, Any]:
    trial.session.require_endpoint()
    endpoint = trial.session.endpoint
    # The gateway is the one layer that retries.
    return {"base_url": endpoint.base_url, "api_key": endpoint.key, "max_retries": 0}


class _Transport(httpx2.BaseTransport, httpx2.AsyncBaseTransport):
    def __init__(self, asker: Callable[[], Trial]) -> None:
        self._asker = asker

    @property
    def _trial(self) -> Trial:
        return self._asker()

    @property
    def _loop(self) -> asyncio.AbstractEventLoop:
        return self._trial.session.loop

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        request.read()
        return asyncio.run_coroutine_threadsafe(self._respond(request), self._loop).result()

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        await request.aread()
        if asyncio.get_running_loop() is self._loop:
            return await self._respond(request)
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(self._respond(request), self._loop))

    async def _respond(self, request: httpx2.Request) -> httpx2.Response:
        try:
            reply = await self._send(request)
        except ModelError as error:
            if error.http is None:
                raise httpx2.TransportError(error.message) from error
            reply = error.http
        return httpx2.Response(reply.status, headers=reply.headers, content=reply.body)

    async def _send(self, request: httpx2.Request) -> HttpReply:
        url, session = str(request.url), self._trial.session
        if request.method == "POST" and (protocol := protocol_of(request.url.path)):
            return (await self._trial.model_calls.send(protocol, url, request.headers, request.content)).http
        # Embeddings and the like are no step of the agent: they pass through, and are not recorded.
        if not session.gateway.may_go_live(session.endpoint.is_set):
            self._trial.spoiled = f"{request.url.path} is not recorded, so it cannot be replayed"
            raise ModelError(self._trial.spoiled)
        connections = session.gateway.connections
        async with connections.open(url, request.headers, request.content, request.method) as response:
            return HttpReply(response.status, end_to_end(response.headers), await response.read())

"""Real OpenAI clients whose requests leave through the run's gateway."""

import asyncio
from functools import partial
from typing import Any

import httpx2
from openai import AsyncOpenAI, OpenAI

from evalkit.agents.relay import pass_on
from evalkit.agents.trial import Trial
from evalkit.llm import ModelError
from evalkit.llm.endpoint import ACCOUNT_HEADERS
from evalkit.llm.request import HttpReply
from evalkit.traces import protocol_of


def traced_client(trial: Trial) -> OpenAI:
    return OpenAI(http_client=httpx2.Client(transport=_Transport(trial), trust_env=False), **_options(trial))


def traced_async_client(trial: Trial) -> AsyncOpenAI:
    http_client = httpx2.AsyncClient(transport=_Transport(trial), trust_env=False)
    return AsyncOpenAI(http_client=http_client, **_options(trial))


def _options(trial: Trial) -> dict[str, Any]:
    trial.session.require_endpoint()
    endpoint = trial.session.endpoint
    # The gateway is the one layer that retries.
    return {"base_url": endpoint.base_url, "api_key": endpoint.key, "max_retries": 0}


class _Transport(httpx2.BaseTransport, httpx2.AsyncBaseTransport):
    def __init__(self, trial: Trial) -> None:
        self._trial = trial

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        request.read()
        return asyncio.run_coroutine_threadsafe(self._respond(request), self._trial.session.loop).result()

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        await request.aread()
        return await self._trial.session.on_runners_loop(self._respond(request))

    async def _respond(self, request: httpx2.Request) -> httpx2.Response:
        try:
            reply = await self._send(request)
        except ModelError as error:
            if error.http is None:
                raise httpx2.TransportError(error.message) from error
            reply = error.http
        return httpx2.Response(reply.status, headers=reply.headers, content=reply.body)

    async def _send(self, request: httpx2.Request) -> HttpReply:
        url, trial = str(request.url), self._trial
        endpoint, headers = trial.session.endpoint, dict(request.headers)
        # OpenAI's client names the account whatever its address.
        if not endpoint.account:
            headers = {name: value for name, value in headers.items() if name not in ACCOUNT_HEADERS}
        if request.method == "POST" and (protocol := protocol_of(request.url.path)):
            return (await trial.model_calls.send(protocol, url, headers, request.content)).http
        attempt = partial(pass_on, trial, request.method, url, headers, request.content, endpoint.is_set)
        return await trial.session.gateway.retrying(attempt)

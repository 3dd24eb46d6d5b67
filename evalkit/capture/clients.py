"""`ctx.client` and `ctx.async_client`: real OpenAI clients that send through the run's gateway."""

import asyncio
from functools import partial
from importlib import import_module
from typing import Any

import openai
from openai import AsyncOpenAI, OpenAI

from evalkit.capture.relay import relay_other_request
from evalkit.capture.trial import Trial
from evalkit.llm import ModelError
from evalkit.llm.endpoint import account_headers
from evalkit.llm.request import HttpReply, HttpRequest
from evalkit.traces import protocol_of

# openai 1 and 2 are built on httpx, and 3 on httpx2. Their `MockTransport` hands each request to a function.
httpx = import_module("httpx" if openai.__version__.startswith(("1.", "2.")) else "httpx2")


def traced_client(trial: Trial) -> OpenAI:
    def handle(request: Any) -> Any:
        return asyncio.run_coroutine_threadsafe(_respond(trial, request), trial.session.loop).result()

    http_client = httpx.Client(transport=httpx.MockTransport(handle), trust_env=False)
    return OpenAI(http_client=http_client, **_options(trial))


def traced_async_client(trial: Trial) -> AsyncOpenAI:
    async def handle(request: Any) -> Any:
        return await trial.session.run_on_workers_loop(_respond(trial, request))

    http_client = httpx.AsyncClient(transport=httpx.MockTransport(handle), trust_env=False)
    return AsyncOpenAI(http_client=http_client, **_options(trial))


def _options(trial: Trial) -> dict[str, Any]:
    trial.session.require_endpoint()
    endpoint = trial.session.endpoint
    # The gateway is the one layer that retries.
    return {"base_url": endpoint.base_url, "api_key": endpoint.key, "max_retries": 0}


async def _respond(trial: Trial, request: Any) -> Any:
    try:
        reply = await _send(trial, request)
    except ModelError as error:
        if error.http is None:
            raise httpx.TransportError(error.message) from error
        reply = error.http
    return httpx.Response(reply.status, headers=reply.headers, content=reply.body)


async def _send(trial: Trial, request: Any) -> HttpReply:
    url, endpoint, headers = str(request.url), trial.session.endpoint, dict(request.headers)
    # OpenAI's client adds the account's headers to every request, whatever its address.
    if not endpoint.account:
        dropped = account_headers()
        headers = {name: value for name, value in headers.items() if name not in dropped}
        headers.setdefault("authorization", f"Bearer {endpoint.key}")
    if request.method == "POST" and (protocol := protocol_of(request.url.path)):
        return (await trial.model_calls.send(protocol, url, headers, request.content)).http
    other = HttpRequest(url, headers, request.content, request.method)
    return await trial.session.gateway.retry(partial(relay_other_request, trial, other, endpoint.is_set))

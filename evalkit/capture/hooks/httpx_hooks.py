"""Hooks for httpx and httpx2, on which the clients of OpenAI, Anthropic, Gemini and LiteLLM are built."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from types import ModuleType, SimpleNamespace
from typing import Any

from evalkit.capture.hooks.intercept import Reply, intercept, intercept_async, may_be_model_call
from evalkit.capture.hooks.patching import Hook
from evalkit.capture.hooks.streams import OpenResponse, Stream
from evalkit.capture.session import Session
from evalkit.capture.trial import possible_trials
from evalkit.llm.request import HttpRequest


def hooks(httpx: ModuleType) -> Iterator[Hook]:
    yield httpx.HTTPTransport, "handle_request", partial(_hook_standard, httpx)
    yield httpx.AsyncHTTPTransport, "handle_async_request", partial(_hook_standard_async, httpx)
    for client in (httpx.Client, httpx.AsyncClient):
        yield client, "_transport_for_url", partial(_hook_custom, httpx)


async def close_connections(session: Session) -> None:
    """Close idle async connections. Their client may outlive the run, but their event loop does not."""
    closing = [
        asyncio.wrap_future(asyncio.run_coroutine_threadsafe(transport.aclose(), loop))
        for transport, loop in _used_transports(session).items()
        if session.threads.owns(loop)
    ]
    with suppress(TimeoutError):
        await asyncio.wait_for(asyncio.gather(*closing, return_exceptions=True), 1)


def _hook_standard(httpx: ModuleType, send: Callable[..., Any]) -> Callable[..., Any]:
    return lambda transport, request: _handle(httpx, partial(send, transport), request)


def _hook_standard_async(httpx: ModuleType, send: Callable[..., Any]) -> Callable[..., Any]:
    return lambda transport, request: _handle_async(httpx, partial(send, transport), request, transport)


def _hook_custom(httpx: ModuleType, choose: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a custom transport, which the hooks on the standard ones would miss."""

    def choose_transport(client: Any, url: Any) -> Any:
        transport = choose(client, url)
        if not may_be_model_call("POST", url.path) or _is_seen_downstream(httpx, transport):
            return transport
        return SimpleNamespace(
            handle_request=lambda request: _handle(httpx, transport.handle_request, request),
            handle_async_request=lambda request: _handle_async(
                httpx, transport.handle_async_request, request
            ),
        )

    return choose_transport


def _is_seen_downstream(httpx: ModuleType, transport: Any, depth: int = 4) -> bool:
    """Whether the transport is a standard one, an app in this process or `ctx.client`'s, or wraps such a one.

    A wrapper may change the request, and an app makes model calls of its own.
    """
    standard = (httpx.HTTPTransport, httpx.AsyncHTTPTransport, httpx.ASGITransport, httpx.WSGITransport)
    module = getattr(getattr(transport, "handler", transport), "__module__", None) or ""
    if isinstance(transport, standard) or module.startswith("evalkit."):
        return True
    held = getattr(transport, "__dict__", {}).values() if depth else ()
    inner = (each for each in held if isinstance(each, httpx.BaseTransport | httpx.AsyncBaseTransport))
    return any(_is_seen_downstream(httpx, each, depth - 1) for each in inner)


def _handle(httpx: ModuleType, send: Callable[..., Any], request: Any) -> Any:
    def open_response(sent: HttpRequest) -> OpenResponse:
        response = send(_request(httpx, sent, request))
        return OpenResponse(response.status_code, response.headers, response.iter_bytes(), response.close)

    if not may_be_model_call(request.method, request.url.path):
        return send(request)
    reply = intercept(HttpRequest(str(request.url), request.headers, request.read()), open_response)
    return send(request) if reply is None else _response(httpx, reply)


async def _handle_async(httpx: ModuleType, send: Callable[..., Any], request: Any, pool: Any = None) -> Any:
    """`pool` is the transport, if its connections are to be closed with the run."""

    async def open_response(sent: HttpRequest) -> OpenResponse:
        response = await send(_request(httpx, sent, request))
        return OpenResponse(response.status_code, response.headers, response.aiter_bytes(), response.aclose)

    if not may_be_model_call(request.method, request.url.path):
        return await send(request)
    asked = HttpRequest(str(request.url), request.headers, await request.aread())
    reply = await intercept_async(asked, open_response)
    if reply is None:
        return await send(request)
    for trial in possible_trials() if pool else ():
        _used_transports(trial.session)[pool] = asyncio.get_running_loop()
    return _response(httpx, reply)


def _request(httpx: ModuleType, sent: HttpRequest, original: Any) -> Any:
    return httpx.Request(
        "POST", sent.url, headers=sent.headers, content=sent.content, extensions=original.extensions
    )


def _response(httpx: ModuleType, reply: Reply) -> Any:
    if isinstance(reply, Stream):
        return httpx.Response(reply.status, headers=reply.headers, stream=_byte_stream(httpx)(reply))
    return httpx.Response(reply.status, headers=reply.headers, content=reply.body)


@cache
def _byte_stream(httpx: ModuleType) -> type:
    """A client takes only streams of its own library's classes."""
    return type("ByteStream", (_ByteStream, httpx.SyncByteStream, httpx.AsyncByteStream), {})


class _ByteStream:
    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self.close, self.aclose = stream.close, stream.aclose

    def __iter__(self) -> Any:
        return iter(self._stream)

    def __aiter__(self) -> Any:
        return aiter(self._stream)


def _used_transports(session: Session) -> dict[Any, asyncio.AbstractEventLoop]:
    return session.get_or_create(_used_transports, dict)

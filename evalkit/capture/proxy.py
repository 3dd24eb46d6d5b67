"""The recording proxy: it gives each trial base URLs of its own on loopback, and relays their calls."""

import asyncio
import secrets
import socket
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import urlsplit

from aiohttp import ClientResponse, web

from evalkit.capture.keys import carries_key
from evalkit.capture.relay import Relay, model_protocol, pass_on, refusal_of
from evalkit.capture.trial import Trial
from evalkit.capture.upstreams import destination, url_under
from evalkit.llm import ModelError
from evalkit.llm.endpoint import Endpoint
from evalkit.llm.http import end_to_end
from evalkit.llm.request import HttpReply


@dataclass(frozen=True)
class _Route:
    trial: Trial
    upstream: Endpoint
    # Called as the program asks a model.
    on_request: Callable[[], None]
    in_flight: set[asyncio.Task[Any]] = field(default_factory=set)


class Proxy:
    def __init__(self) -> None:
        self._routes: dict[str, _Route] = {}

    async def __aenter__(self) -> Self:
        listener = socket.create_server(("127.0.0.1", 0))
        self._address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self._server = web.ServerRunner(web.Server(self._handle, access_log=None), shutdown_timeout=0.1)
        await self._server.setup()
        await web.SockSite(self._server, listener, backlog=socket.SOMAXCONN).start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._server.cleanup()

    @asynccontextmanager
    async def serving(
        self, trial: Trial, upstreams: Mapping[str, Endpoint], on_request: Callable[[], None]
    ) -> AsyncIterator[dict[str, str]]:
        """Gives a base URL in place of each upstream. They lead nowhere once the block is left."""
        tokens = {name: secrets.token_hex(16) for name in upstreams}
        self._routes |= {
            tokens[name]: _Route(trial, upstream, on_request) for name, upstream in upstreams.items()
        }
        try:
            yield {
                name: f"{self._address}/{tokens[name]}{_path_and_query(upstream.base_url)}"
                for name, upstream in upstreams.items()
            }
            # A program may leave a stream before its end, where the tokens are counted.
            if unread := [task for token in tokens.values() for task in self._routes[token].in_flight]:
                await asyncio.wait(unread)
        finally:
            for token in tokens.values():
                for task in self._routes.pop(token).in_flight:
                    task.cancel()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        content = await request.content.read()
        token, _, path = request.rel_url.raw_path[1:].partition("/")
        route = self._routes.get(token)
        url = url_under(route.upstream, f"/{path}", request.rel_url.raw_query_string) if route else None
        if route is None or url is None:
            return web.Response(status=404, text="evalkit: this is not the base URL of a running trial")
        task = asyncio.current_task()
        assert task
        route.in_flight.add(task)
        try:
            return await _relay(route, url, request, content)
        except ModelError as error:
            return _response(refusal_of(error))
        finally:
            route.in_flight.discard(task)


async def _relay(route: _Route, url: str, request: web.BaseRequest, content: bytes) -> web.StreamResponse:
    trial, gateway = route.trial, route.trial.session.gateway
    url, headers = destination(route.upstream, url, end_to_end(request.headers), trial.session)
    is_set = route.upstream.is_set or carries_key(headers)
    protocol = model_protocol(request.path, content) if request.method == "POST" else None
    if protocol is None:
        return _response(await pass_on(trial, request.method, url, headers, content, is_set))
    await asyncio.sleep(0)  # Output that arrived together with the request is read first.
    route.on_request()
    relay = Relay(trial, protocol, url, headers, content, is_set)
    if recorded := relay.recorded():
        return _response(recorded)
    stream = None
    try:
        await gateway.take_turn(relay.request)
        # A swap may have changed the model in the URL.
        url, content = relay.request.url, relay.request.content
        async with gateway.connections.open(url, headers, content, follow=False) as upstream:
            reply_headers = end_to_end(upstream.headers)
            if relay.streams(upstream.status):
                stream = web.StreamResponse(headers=reply_headers)
            body = await (upstream.read() if stream is None else _copy(upstream, stream, request))
    except ModelError as error:
        failure = relay.fail(error)
        if stream is not None and request.transport:
            request.transport.close()  # The client must see a broken stream, not a short one.
        return _response(failure) if stream is None else stream
    whole = relay.finish(HttpReply(upstream.status, reply_headers, body))
    return _response(whole) if stream is None else stream


async def _copy(upstream: ClientResponse, stream: web.StreamResponse, request: web.BaseRequest) -> bytes:
    """Reads to the end even if the client has left."""
    chunks = []
    with suppress(ConnectionError):
        await stream.prepare(request)
    async for chunk in upstream.content.iter_any():
        chunks.append(chunk)
        with suppress(ConnectionError, RuntimeError):
            await stream.write(chunk)
    return b"".join(chunks)


def _path_and_query(url: str) -> str:
    return urlsplit(url)._replace(scheme="", netloc="").geturl()


def _response(http: HttpReply) -> web.Response:
    return web.Response(status=http.status, headers=http.headers, body=http.body)

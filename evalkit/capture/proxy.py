"""The loopback server through which a `cmd:` program's model calls are seen."""

import asyncio
import secrets
import socket
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self
from urllib.parse import urlsplit

from aiohttp import ClientResponse, web

from evalkit.capture.keys import keys_in
from evalkit.capture.relay import (
    error_reply,
    model_protocol,
    relay_model_call,
    relay_other_request,
    should_stream,
)
from evalkit.capture.trial import Trial
from evalkit.capture.upstreams import destination, url_under
from evalkit.llm import ModelError
from evalkit.llm.endpoint import Endpoint
from evalkit.llm.gateway import Sender
from evalkit.llm.http import forwardable
from evalkit.llm.request import HttpReply, HttpRequest, ModelRequest


@dataclass(frozen=True)
class _Route:
    trial: Trial
    upstream: Endpoint
    # Called whenever the program makes a model call.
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
        """Yield a base URL of the trial's own for each upstream. They work only inside the block."""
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
            return _response(error_reply(error))
        finally:
            route.in_flight.discard(task)


async def _relay(route: _Route, url: str, incoming: web.BaseRequest, content: bytes) -> web.StreamResponse:
    trial = route.trial
    url, headers = destination(route.upstream, url, forwardable(incoming.headers), trial.session)
    request = HttpRequest(url, headers, content, incoming.method)
    is_set = route.upstream.is_set or bool(keys_in(headers))
    if (protocol := model_protocol(request)) is None:
        return _response(await relay_other_request(trial, request, is_set))
    await asyncio.sleep(0)  # Output that arrived together with the request is read first.
    route.on_request()
    forwarder = _Forwarder(trial, incoming)
    reply = await relay_model_call(trial, protocol, request, is_set, Sender(forwarder.send))
    return _response(reply) if forwarder.stream is None else forwarder.stream


class _Forwarder:
    """Sends one model call upstream, and copies a streamed reply to the program as it arrives."""

    def __init__(self, trial: Trial, incoming: web.BaseRequest) -> None:
        self._trial = trial
        self._incoming = incoming
        self.stream: web.StreamResponse | None = None

    async def send(self, request: ModelRequest) -> HttpReply:
        http = self._trial.session.gateway.http
        try:
            return await http.fetch(request.http, follow_redirects=False, read=partial(self._read, request))
        except ModelError:
            if self.stream is not None and self._incoming.transport:
                self._incoming.transport.close()  # The program must see a broken stream, not a short one.
            raise

    async def _read(self, request: ModelRequest, response: ClientResponse) -> bytes:
        """Read the body to its end, even if the program has hung up."""
        if not should_stream(self._trial, request, response.status):
            return await response.read()
        self.stream, chunks = web.StreamResponse(headers=forwardable(response.headers)), []
        with suppress(ConnectionError):
            await self.stream.prepare(self._incoming)
        async for chunk in response.content.iter_any():
            chunks.append(chunk)
            with suppress(ConnectionError, RuntimeError):
                await self.stream.write(chunk)
        return b"".join(chunks)


def _path_and_query(url: str) -> str:
    return urlsplit(url)._replace(scheme="", netloc="").geturl()


def _response(http: HttpReply) -> web.Response:
    return web.Response(status=http.status, headers=http.headers, body=http.body)

"""The loopback server through which a `cmd:` program's model calls are seen, and where it sends them."""

import asyncio
import os
import secrets
import socket
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self
from urllib.parse import urlsplit

from aiohttp import ClientResponse, web

from evalkit.capture.keys import (
    AZURE_URL,
    anthropic_endpoint,
    azure_endpoint,
    carries_azure_key,
    is_azure,
    keys_in,
    refuse_run,
    with_key_for,
)
from evalkit.capture.relay import (
    error_reply,
    model_protocol,
    relay_model_call,
    relay_other_request,
    should_stream,
)
from evalkit.capture.session import Session
from evalkit.capture.trial import Trial
from evalkit.llm import ModelError
from evalkit.llm.endpoint import NO_KEY, Endpoint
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
        url = _upstream_url(route.upstream, f"/{path}", request.rel_url.raw_query_string) if route else None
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
    url, headers = _destination(route.upstream, url, forwardable(incoming.headers), trial.session)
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


def find_upstreams(session: Session) -> dict[str, Endpoint]:
    """The variables that get a base URL of the proxy's, and the endpoint behind each."""
    named = {
        name: Endpoint(url.rstrip("/"), name, NO_KEY, is_set=True)
        if (url := os.environ.get(name, "").strip())
        else session.endpoint
        for name in session.settings.command.base_url_env
    }
    usual = {"OPENAI_BASE_URL": session.endpoint, "ANTHROPIC_BASE_URL": anthropic_endpoint()}
    return named | usual | ({AZURE_URL: azure} if (azure := azure_endpoint()) else {})


def _upstream_url(upstream: Endpoint, path: str, query: str) -> str | None:
    """The upstream's URL for this path, or None if the path is not under its base URL."""
    base = urlsplit(upstream.base_url)
    climbs = ".." in path.lower().replace("%2e", ".").split("/")
    if climbs or not f"{path}/".startswith(f"{base.path.rstrip('/')}/"):
        return None
    # Anthropic's own clients add /v1 to the base URL, and the AI SDK expects to find it there.
    if upstream.key_variable == "ANTHROPIC_API_KEY" and not base.path and not path.startswith("/v1/"):
        path = f"/v1{path}"
    return base._replace(path=path, query=query).geturl()


def _destination(
    upstream: Endpoint, url: str, headers: Mapping[str, str], session: Session
) -> tuple[str, Mapping[str, str]]:
    """The URL and the headers to send. Raises ModelError for a call to Azure that has nowhere to go."""
    if upstream is not session.endpoint:
        return url, headers
    address, base, azure = urlsplit(url), urlsplit(upstream.base_url), azure_endpoint()
    # Node's `AzureOpenAI` prefers OPENAI_BASE_URL to its own variable.
    is_azures_client = "api-version=" in address.query
    path = address.path.removeprefix(base.path).removeprefix("/openai")
    if azure and is_azures_client and (path.startswith("/deployments/") or not is_azure(upstream)):
        return f"{azure.base_url.rstrip('/')}/openai{path}?{address.query}", headers
    has_other_key = bool(keys_in(headers) - {upstream.key})
    is_for_azure = (is_azures_client and has_other_key) or carries_azure_key(headers, upstream)
    if is_for_azure and not is_azure(upstream) and session.settings.mode != "replay":
        problem = (
            f"the program made a call for Azure through the base URL of {base.hostname}, and its key is "
            f"not sent there. Set {AZURE_URL}, and have the program take its address from that"
        )
        raise ModelError(str(refuse_run(session, problem)))
    return url, with_key_for(upstream, headers)

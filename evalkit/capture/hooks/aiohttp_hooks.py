"""The hook for aiohttp: a client middleware that comes after the session's own."""

from collections.abc import Callable, Iterator
from http.client import responses
from inspect import signature
from types import ModuleType, SimpleNamespace
from typing import Any

from aiohttp import ClientHandlerType, ClientRequest, ClientResponse, HttpVersion11, StreamReader
from multidict import CIMultiDict, CIMultiDictProxy
from yarl import URL

from evalkit.capture.hooks.intercept import Reply, intercept_async, may_be_model_call
from evalkit.capture.hooks.patching import Hook
from evalkit.capture.hooks.streams import OpenResponse, Stream
from evalkit.llm.http import SENT_BY_EVALKIT
from evalkit.llm.request import HttpRequest


def hooks(aiohttp: ModuleType) -> Iterator[Hook]:
    yield aiohttp.ClientSession, "_request", _hook_request


def _hook_request(request: Callable[..., Any]) -> Callable[..., Any]:
    def request_with_middleware(session: Any, method: str, str_or_url: Any, **options: Any) -> Any:
        if method.upper() == "POST" and options.get("trace_request_ctx") is not SENT_BY_EVALKIT:
            own = session._middlewares if options.get("middlewares") is None else options["middlewares"]
            options["middlewares"] = (*(own or ()), _middleware)
        return request(session, method, str_or_url, **options)

    return request_with_middleware


async def _middleware(request: ClientRequest, send: ClientHandlerType) -> ClientResponse:
    async def open_response(sent: HttpRequest) -> OpenResponse:
        request.url = request.original_url = URL(sent.url, encoded=True)
        request.headers = CIMultiDict({"host": request.url.host_port_subcomponent or "", **sent.headers})
        await request.update_body(sent.content)
        response = await send(request)
        return OpenResponse(
            response.status, response.headers, response.content.iter_any(), response.wait_for_close
        )

    if not (request.body and may_be_model_call(request.method, request.url.raw_path)):
        return await send(request)
    asked = HttpRequest(str(request.url), request.headers, await request.body.as_bytes())
    reply = await intercept_async(asked, open_response)
    return await send(request) if reply is None else _response(request, reply)


def _response(request: ClientRequest, reply: Reply) -> ClientResponse:
    # The constructor's parameters differ between releases.
    known = {
        "method": "POST",
        "url": request.url,
        "request_info": request.request_info,
        "traces": [],
        "loop": request.loop,
        "session": request.session,
        "stream_writer": SimpleNamespace(output_size=0),
    }
    arguments: dict[str, Any] = {name: known.get(name) for name in signature(ClientResponse).parameters}
    response = request.response_class(**arguments)
    response.version, response.status = HttpVersion11, reply.status
    response.reason = responses.get(reply.status, "")
    response._headers = CIMultiDictProxy(CIMultiDict(reply.headers))
    response._raw_headers = tuple(
        (name.encode(), value.encode(errors="replace")) for name, value in reply.headers.items()
    )
    response.content = _Body(reply, request)
    if isinstance(reply, Stream):
        vars(response)["wait_for_close"] = reply.aclose
    return response


class _Body(StreamReader):
    """Reads from the reply, where aiohttp's own waits for a connection to feed it."""

    def __init__(self, reply: Reply, request: ClientRequest) -> None:
        connection: Any = _NoConnection()
        super().__init__(connection, 2**24, loop=request.loop)
        if isinstance(reply, Stream):
            self._rest = aiter(reply)
        else:
            self.feed_data(reply.body)
            self.feed_eof()

    async def _wait(self, func_name: str) -> None:
        if chunk := await anext(self._rest, None):
            self.feed_data(chunk)
        else:
            self.feed_eof()


class _NoConnection:
    _reading_paused = False

    def pause_reading(self, **_: Any) -> None:
        """There is no socket to hold back."""

    resume_reading = pause_reading

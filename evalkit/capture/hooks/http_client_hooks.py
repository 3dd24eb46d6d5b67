"""Hooks for the standard library's http.client, through which urllib sends."""

import io
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from http import client
from types import ModuleType, SimpleNamespace
from typing import Any
from urllib.parse import urlsplit

from evalkit.capture.hooks.intercept import Reply, intercept, may_be_model_call
from evalkit.capture.hooks.patching import Hook
from evalkit.capture.hooks.streams import OpenResponse, Stream
from evalkit.capture.relay import ONLY_FOR_MODELS, note_unreadable
from evalkit.capture.trial import outside_trials, possible_trials
from evalkit.llm.request import HttpRequest
from evalkit.traces import protocol_of

# Where a connection keeps the response, or the exception, that `getresponse` is to give.
_OUTCOME = "_evalkit_outcome"


def hooks(_: ModuleType) -> Iterator[Hook]:
    yield client.HTTPConnection, "request", _hook_request
    yield client.HTTPConnection, "getresponse", _hook_getresponse
    yield client.HTTPConnection, "putrequest", _hook_putrequest


def build_request(origin: str, target: str, headers: Mapping[Any, Any], body: Any) -> HttpRequest:
    """`target` is a path or, for a proxy, a whole URL. `body` may be text, a file or an iterator."""
    if isinstance(body, str | bytes | bytearray | memoryview | None):
        body = [body or b""]
    pieces = [body.read()] if hasattr(body, "read") else body
    content = b"".join(piece.encode() if isinstance(piece, str) else piece for piece in pieces)
    texts = {_text(name): _text(value) for name, value in headers.items()}
    return HttpRequest(origin + target if target.startswith("/") else target, texts, content)


def origin_of(scheme: str, host: str, port: int | None) -> str:
    host = f"[{host}]" if ":" in host and not host.startswith("[") else host
    is_usual = port in (None, {"http": 80, "https": 443}.get(scheme))
    return f"{scheme}://{host}" if is_usual else f"{scheme}://{host}:{port}"


def build_response(reply: Reply) -> client.HTTPResponse:
    """A real response, which reads the reply as if from a socket."""
    framing = (
        {"transfer-encoding": "chunked"} if isinstance(reply, Stream) else {"content-length": len(reply.body)}
    )
    lines = [f"HTTP/1.1 {reply.status} {client.responses.get(reply.status, '')}"]
    lines += (f"{name}: {value}" for name, value in {**reply.headers, **framing}.items())
    head = "\r\n".join([*lines, "", ""]).encode("latin-1", "replace")
    file = (
        io.BufferedReader(_Chunked(head, reply))
        if isinstance(reply, Stream)
        else io.BytesIO(head + reply.body)
    )
    socket: Any = SimpleNamespace(makefile=lambda _: file)
    response = client.HTTPResponse(socket, method="POST")
    response.begin()
    return response


def _hook_request(request: Callable[..., None]) -> Callable[..., None]:
    def request_or_intercept(
        connection: Any, method: str, url: str, body: Any = None, headers: Any = None, **options: Any
    ) -> None:
        headers = headers or {}
        if not may_be_model_call(method, url):
            return request(connection, method, url, body, headers, **options)
        origin, was_sent = _origin(connection), False

        def send(sent: HttpRequest) -> OpenResponse:
            nonlocal was_sent
            own, target = _route(connection, origin, url, sent.url)
            request(own, "POST", target, sent.content, sent.headers)
            was_sent = True
            response = own.getresponse()
            return OpenResponse(response.status, response.headers, _read_chunks(response), response.close)

        asked = build_request(origin, url, headers, body.encode("latin-1") if isinstance(body, str) else body)
        try:
            reply = intercept(asked, send)
        except Exception as error:
            if not was_sent:
                raise
            return setattr(connection, _OUTCOME, error)
        if reply is not None:
            return setattr(connection, _OUTCOME, build_response(reply))
        with outside_trials():
            return request(connection, method, url, asked.content, headers, **options)

    return request_or_intercept


def _hook_getresponse(getresponse: Callable[..., Any]) -> Callable[..., Any]:
    def give_outcome(connection: Any) -> Any:
        if isinstance(outcome := vars(connection).pop(_OUTCOME, None), Exception):
            raise outcome
        if outcome and outcome.chunked and connection._HTTPConnection__response:
            # Closing the connection closes its response, and this one reads the stream to its end first.
            connection._HTTPConnection__response = outcome
        return outcome or getresponse(connection)

    return give_outcome


def _hook_putrequest(putrequest: Callable[..., None]) -> Callable[..., None]:
    """A request that is written piece by piece cannot be intercepted, so note it as unreadable."""

    def note_and_put(connection: Any, method: str, url: str, *args: Any, **options: Any) -> None:
        is_plain = type(connection).__module__ == client.__name__
        if is_plain and method == "POST" and protocol_of(url) in ONLY_FOR_MODELS:
            note_unreadable(possible_trials(), "it was sent with http.client's `putrequest`; use `request`")
        putrequest(connection, method, url, *args, **options)

    return note_and_put


def _origin(connection: Any) -> str:
    scheme = "https" if connection.default_port == client.HTTPS_PORT else "http"
    if connection._tunnel_host:
        return origin_of(scheme, connection._tunnel_host, connection._tunnel_port)
    return origin_of(scheme, connection.host, connection.port)


def _route(connection: Any, origin: str, target: str, url: str) -> tuple[Any, str]:
    """The connection and the target for `url`, which the run may have moved to another server."""
    if url.startswith(f"{origin}/"):
        return connection, url.removeprefix(origin)
    if not target.startswith("/") and url.startswith("http:"):
        return connection, url
    address = urlsplit(url)
    kind = client.HTTPSConnection if address.scheme == "https" else client.HTTPConnection
    return kind(address.netloc, timeout=connection.timeout), address._replace(scheme="", netloc="").geturl()


def _read_chunks(response: client.HTTPResponse) -> Iterator[bytes]:
    yield from iter(partial(response.read1, 2**16), b"")
    if response.length:
        raise client.IncompleteRead(b"", response.length)


def _text(value: Any) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


class _Chunked(io.RawIOBase):
    """A response's head, and then a stream in HTTP's chunked encoding."""

    def __init__(self, head: bytes, stream: Stream) -> None:
        self._stream = stream
        self._rest = filter(None, stream)
        self._unread = io.BytesIO(head)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if size := self._unread.readinto(buffer):
            return size
        chunk = next(self._rest, b"")
        self._unread = io.BytesIO(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        return self._unread.readinto(buffer)

    def close(self) -> None:
        super().close()
        self._stream.close()

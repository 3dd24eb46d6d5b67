"""Handles a request from the agent's own HTTP client, whichever library that is.

A library's hook gives the request and a function that sends it. It gets back the reply for the client, or
None if the request is none of evalkit's business. The client's own connection is used, so its certificates,
proxy and timeouts still apply, and it sees a network failure as its own library's exception.
"""

import asyncio
import re
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any
from urllib.parse import urlsplit

from evalkit.capture.hooks.streams import OpenResponse, Stream, run_sync, run_until_stream
from evalkit.capture.keys import anthropic_endpoint, keys_in, with_key_for
from evalkit.capture.relay import (
    error_reply,
    model_protocol,
    note_unreadable,
    relay_model_call,
    should_stream,
    unreadable_reason,
)
from evalkit.capture.session import Session
from evalkit.capture.swaps import is_signed
from evalkit.capture.trial import Trial, outside_trials, possible_trials
from evalkit.core.objects import exception_text
from evalkit.llm import ModelError
from evalkit.llm.endpoint import usual_url
from evalkit.llm.gateway import Sender
from evalkit.llm.request import HttpReply, HttpRequest, ModelRequest
from evalkit.traces import Protocol, protocol_of
from evalkit.traces.wire import may_be_unreadable

Reply = HttpReply | Stream


def may_be_model_call(method: str, url: str) -> bool:
    """A quick test that does not need the request's body."""
    path = url.partition("?")[0]
    return method.upper() == "POST" and (protocol_of(path) is not None or may_be_unreadable(path))


def intercept(request: HttpRequest, send: Callable[[HttpRequest], OpenResponse]) -> Reply | None:
    reply: Reply | None = run_sync(_handle(request, send, None))
    return reply


async def intercept_async(
    request: HttpRequest, send: Callable[[HttpRequest], Awaitable[OpenResponse]]
) -> Reply | None:
    reply: Reply | None = await run_until_stream(_handle(request, send, asyncio.get_running_loop()))
    return reply


async def _handle(
    request: HttpRequest, send: Callable[[HttpRequest], Any], loop: asyncio.AbstractEventLoop | None
) -> HttpReply | None:
    """`loop` is that of an async client."""
    protocol = model_protocol(request)
    unreadable = None if protocol else unreadable_reason(request)
    if not (protocol or unreadable) or not (trials := possible_trials()):
        return None
    # A call that may belong to any of several trials goes into no trace, but its outage counts for each.
    sharing = trials if len(trials) > 1 else []
    try:
        if protocol is None:
            note_unreadable(trials, str(unreadable))
            return None
        _note_missed_call(sharing)
    except ModelError as error:
        return error_reply(error)
    session = trials[0].session
    trial = Trial(session, "", 0, {}) if sharing else trials[0]
    request, client = _redirect(protocol, request, session), _AgentsClient(trial, send, loop)
    sender = Sender(client.send, retry=False, wait=client.wait)
    reply = await relay_model_call(trial, protocol, request, _is_endpoint_set(request, session), sender)
    for other in sharing:
        if outage := trial.model_calls.outage:
            other.model_calls.other_faults[request.content] = outage
        else:
            other.model_calls.other_faults.pop(request.content, None)
    if client.error:
        raise client.error
    return reply


class _AgentsClient:
    """Sends one request through the agent's own client, which is async if it has a `loop`."""

    def __init__(
        self, trial: Trial, send: Callable[[HttpRequest], Any], loop: asyncio.AbstractEventLoop | None
    ) -> None:
        self._trial = trial
        self._send = send
        self._loop = loop
        # What the library raised, which the agent is still to get.
        self.error: Exception | None = None

    async def send(self, request: ModelRequest) -> HttpReply:
        try:
            # So that a library beneath the client's does not count the call again.
            with outside_trials():
                opening = self._send(request.http)
                response: OpenResponse = await opening if self._loop else opening
                if not should_stream(self._trial, request, response.status):
                    return await response.read(is_async=self._loop is not None)
        except Exception as error:  # noqa: BLE001 - each library has exceptions of its own
            self.error = error
            raise _connection_error(request.url, error) from None
        if isinstance(outcome := await Stream(response, self._trial, self._loop), Exception):
            raise _connection_error(request.url, outcome)
        return outcome

    async def wait(self, waiting: Coroutine[Any, Any, None]) -> None:
        future = asyncio.run_coroutine_threadsafe(waiting, self._trial.session.loop)
        return await asyncio.wrap_future(future) if self._loop else future.result()


def _connection_error(url: str, error: Exception) -> ModelError:
    host = urlsplit(url).netloc.rpartition("@")[2]
    # A library's message may quote the URL, whose query may hold a key.
    cause = re.sub(r"\?\S+", "", exception_text(error))
    return ModelError(f"the connection to {host} failed: {cause}", transient=True)


def _redirect(protocol: Protocol, request: HttpRequest, session: Session) -> HttpRequest:
    """Apply the run's `base_url` and `api_key_env` to an OpenAI client that was left to its defaults."""
    headers = {name.lower(): value for name, value in request.headers.items()}
    dropped = ["content-length", "transfer-encoding"]
    # The reply is asked for uncompressed, unless a signature covers that header.
    dropped += () if is_signed(request.url, headers) else ["accept-encoding"]
    headers = {name: value for name, value in headers.items() if name not in dropped}
    default = usual_url()
    is_openais = protocol not in ("gemini", "bedrock") and "anthropic-version" not in headers
    if not (is_openais and request.url.startswith(f"{default}/")):
        return request._replace(headers=headers)
    if session.endpoint.base_url != default:
        headers.pop("host", None)
    url = session.endpoint.base_url + request.url.removeprefix(default)
    return HttpRequest(url, with_key_for(session.endpoint, headers), request.content)


def _is_endpoint_set(request: HttpRequest, session: Session) -> bool:
    """Whether the request has a key, or goes to another address than a client's built-in default."""
    return bool(keys_in(request.headers)) or not any(
        not each.is_set and request.url.startswith(f"{each.base_url}/")
        for each in (session.endpoint, anthropic_endpoint())
    )


def _note_missed_call(trials: list[Trial]) -> None:
    """Note a call that may be any of these trials'. Raises ModelError unless it may go out as it is."""
    refusal = None
    for trial in trials:
        trial.missed_calls = True
        session = trial.session
        if session.settings.mode != "live" or session.settings.swap or session.prompt_swap:
            refusal = trial.error = (
                "a model call came from a thread that belongs to no one trial, out of reach of --model "
                "and --mode; use --concurrency 1"
            )
    if refusal:
        raise ModelError(refusal)

"""Wraps the HTTP transports of httpx2 and httpx, on which the openai and anthropic clients are built.

A request leaves through the client's own transport, so its certificates, proxy and timeouts still hold.
"""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import wraps
from types import ModuleType
from typing import Any

from evalkit.agents.keys import anthropic_endpoint, carries_key, with_key_for
from evalkit.agents.own_clients.streams import broken, tapped
from evalkit.agents.relay import Relay, model_protocol, refusal_of
from evalkit.agents.session import Session
from evalkit.agents.trial import Trial, possible_trials
from evalkit.llm import ModelError
from evalkit.llm.endpoint import usual_url
from evalkit.llm.http import end_to_end
from evalkit.llm.request import HttpReply
from evalkit.traces import protocol_of


def traced(httpx: ModuleType, send: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(send)
    def handle_request(transport: Any, request: Any) -> Any:
        call = _begin(httpx, request, request.read()) if _may_be_for_a_model(request) else None
        if not isinstance(call, _Call):
            return send(transport, request) if call is None else _response(httpx, call)
        try:
            call.take_turn().result()
        except ModelError as error:
            return _response(httpx, call.relay.fail(error))
        with call.sending() as outgoing:
            response = send(transport, outgoing)
            if call.relay.streams(response.status_code):
                return tapped(httpx, response, call.relay, call.trial)
            try:
                response.read()
            finally:
                response.close()
        return call.finish(response)

    return handle_request


def traced_async(httpx: ModuleType, send: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(send)
    async def handle_async_request(transport: Any, request: Any) -> Any:
        call = _begin(httpx, request, await request.aread()) if _may_be_for_a_model(request) else None
        if not isinstance(call, _Call):
            return await send(transport, request) if call is None else _response(httpx, call)
        _used_transports(call.trial.session)[transport] = loop = asyncio.get_running_loop()
        try:
            await asyncio.wrap_future(call.take_turn())
        except ModelError as error:
            return _response(httpx, call.relay.fail(error))
        with call.sending() as outgoing:
            response = await send(transport, outgoing)
            if call.relay.streams(response.status_code):
                return tapped(httpx, response, call.relay, call.trial, loop)
            try:
                await response.aread()
            finally:
                await response.aclose()
        return call.finish(response)

    return handle_async_request


async def close_connections(session: Session) -> None:
    """A client made at import time outlives the run, with idle connections that are tied to its loop."""
    closing = [
        asyncio.wrap_future(asyncio.run_coroutine_threadsafe(transport.aclose(), loop))
        for transport, loop in _used_transports(session).items()
        if session.threads.owns(loop)
    ]
    with suppress(TimeoutError):
        await asyncio.wait_for(asyncio.gather(*closing, return_exceptions=True), 1)


class _Call:
    def __init__(self, httpx: ModuleType, request: Any, trial: Trial, relay: Relay) -> None:
        self._httpx = httpx
        self._extensions = request.extensions
        self.trial = trial
        self.relay = relay

    def take_turn(self) -> Future[None]:
        session = self.trial.session
        return asyncio.run_coroutine_threadsafe(session.gateway.take_turn(self.relay.request), session.loop)

    @contextmanager
    def sending(self) -> Iterator[Any]:
        """Gives the request as the run wants it. A fault of the network reaches the client as ever."""
        asked = self.relay.request
        try:
            yield self._httpx.Request(
                "POST", asked.url, headers=asked.headers, content=asked.content, extensions=self._extensions
            )
        except asyncio.CancelledError:
            self.relay.cancel()
            raise
        except Exception as error:
            self.relay.fail(broken(self.relay, error))
            raise

    def finish(self, response: Any) -> Any:
        http = HttpReply(response.status_code, end_to_end(response.headers), response.content)
        return _response(self._httpx, self.relay.finish(http))


def _may_be_for_a_model(request: Any) -> bool:
    return request.method == "POST" and protocol_of(request.url.path) is not None


def _begin(httpx: ModuleType, request: Any, content: bytes) -> _Call | HttpReply | None:
    """A call to make, or a reply that is at hand already, or None for a request that is to be left alone."""
    protocol = model_protocol(request.url.path, content)
    if protocol is None or not (trials := possible_trials()):
        return None
    try:
        if len(trials) > 1:
            _note_missed_call(trials)
            return None
        url, headers, is_set = _destination(str(request.url), end_to_end(request.headers), trials[0].session)
        relay = Relay(trials[0], protocol, url, headers, content, is_set)
    except ModelError as error:
        return refusal_of(error)
    return relay.recorded() or _Call(httpx, request, trials[0], relay)


def _note_missed_call(trials: list[Trial]) -> None:
    """Raises ModelError where the run would have had to change, record or replay that call."""
    refusal = None
    for trial in trials:
        trial.missed_calls = True
        session = trial.session
        if session.settings.mode != "live" or session.settings.swap or session.prompt_swap:
            refusal = trial.spoiled = (
                "a model call came from a thread that belongs to no one trial, out of reach of --model "
                "and --mode; use --concurrency 1"
            )
    if refusal:
        raise ModelError(refusal)


def _destination(url: str, headers: dict[str, str], session: Session) -> tuple[str, dict[str, str], bool]:
    """A client that was left to its defaults follows the run's `base_url` and `api_key_env`."""
    endpoint, anthropic = session.endpoint, anthropic_endpoint()
    default = usual_url()
    if url.startswith(f"{default}/") and "anthropic-version" not in headers:
        url, headers = endpoint.base_url + url.removeprefix(default), with_key_for(endpoint, headers)
    unset = tuple(f"{each.base_url}/" for each in (endpoint, anthropic) if not each.is_set)
    return url, headers, carries_key(headers) or not url.startswith(unset)


def _response(httpx: ModuleType, http: HttpReply) -> Any:
    return httpx.Response(http.status, headers=http.headers, content=http.body)


def _used_transports(session: Session) -> dict[Any, asyncio.AbstractEventLoop]:
    return session.once(_used_transports, dict)

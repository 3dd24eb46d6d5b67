"""What becomes of a request from the agent's own HTTP client, whichever library that is.

A library's hook gives the request and a way to send it. It gets the reply for the client, or None for a
request that is to be left alone. Since the client's own connection is used, its certificates, proxy and
timeouts still hold, and a fault of the network reaches it as ever.
"""

import asyncio
from collections.abc import Awaitable, Callable
from urllib.parse import urlsplit

from evalkit.capture.hooks.call import Call, Post
from evalkit.capture.hooks.streams import Stream, Upstream
from evalkit.capture.relay import model_protocol, note_unreadable, refusal_of, unreadable_reason
from evalkit.capture.trial import Trial, possible_trials
from evalkit.llm import ModelError
from evalkit.llm.http import end_to_end
from evalkit.llm.request import HttpReply
from evalkit.traces import protocol_of
from evalkit.traces.wire.unreadable import may_be_unreadable

Reply = HttpReply | Stream


def may_be_for_a_model(method: str, url: str) -> bool:
    """The test that comes before a request's body is read."""
    path = url.partition("?")[0]
    return method.upper() == "POST" and (protocol_of(path) is not None or may_be_unreadable(path))


def intercept(post: Post, send: Callable[[Post], Upstream]) -> Reply | None:
    if not isinstance(call := _begin(post), Call):
        return call
    try:
        call.take_turn().result()
    except ModelError as error:
        return call.relay.fail(error)
    with call.sending() as outgoing:
        upstream = send(outgoing)
        if call.relay.streams(upstream.status):
            return Stream(upstream, call)
        try:
            body = b"".join(upstream.chunks)
        finally:
            upstream.close()
    return call.finish(HttpReply(upstream.status, end_to_end(upstream.headers), body))


async def intercept_async(post: Post, send: Callable[[Post], Awaitable[Upstream]]) -> Reply | None:
    if not isinstance(call := _begin(post), Call):
        return call
    try:
        await asyncio.wrap_future(call.take_turn())
    except ModelError as error:
        return call.relay.fail(error)
    with call.sending() as outgoing:
        upstream = await send(outgoing)
        if call.relay.streams(upstream.status):
            return Stream(upstream, call, asyncio.get_running_loop())
        try:
            body = b"".join([chunk async for chunk in upstream.chunks])
        finally:
            await upstream.close()
    return call.finish(HttpReply(upstream.status, end_to_end(upstream.headers), body))


def _begin(post: Post) -> Call | HttpReply | None:
    """A call to make, or a reply that is at hand already, or None for a request that is to be left alone."""
    path = urlsplit(post.url).path
    protocol = model_protocol(path, post.content)
    unreadable = None if protocol else unreadable_reason(path, post.headers, post.content)
    trials = possible_trials() if protocol or unreadable else []
    if not trials:
        return None
    try:
        if protocol is None:
            note_unreadable(trials, str(unreadable))
            return None
        if len(trials) > 1:
            _note_missed_call(trials)
        call = Call(trials, protocol, post)
    except ModelError as error:
        return refusal_of(error)
    return call.relay.recorded() or call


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

"""A model call that is about to leave through the agent's own client."""

import asyncio
import re
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from typing import NamedTuple
from urllib.parse import urlsplit

from evalkit.capture.keys import anthropic_endpoint, carries_key, with_key_for
from evalkit.capture.relay import Relay
from evalkit.capture.session import Session
from evalkit.capture.swaps import is_signed
from evalkit.capture.trial import Trial, outside_trials
from evalkit.core.objects import exception_text
from evalkit.llm import ModelError
from evalkit.llm.endpoint import usual_url
from evalkit.llm.request import HttpReply
from evalkit.traces import Protocol


class Post(NamedTuple):
    url: str
    headers: Mapping[str, str]
    content: bytes


class Call:
    def __init__(self, trials: Sequence[Trial], protocol: Protocol, post: Post) -> None:
        """`trials` are those whose call it may be. Raises ModelError if it is one that is over."""
        session = trials[0].session
        # A call that may be any of several trials' goes into no trace, but its outage counts for each.
        self._sharers = trials if len(trials) > 1 else ()
        self.trial = Trial(session, "", 0, {}) if self._sharers else trials[0]
        url, headers = _destination(protocol, post.url, _headers_to_send(post), session)
        is_set = carries_key(headers) or not url.startswith(_unset_urls(session))
        self.relay = Relay(self.trial, protocol, url, headers, post.content, is_set)

    def take_turn(self) -> Future[None]:
        session = self.trial.session
        return asyncio.run_coroutine_threadsafe(session.gateway.take_turn(self.relay.request), session.loop)

    @contextmanager
    def sending(self) -> Iterator[Post]:
        """Gives the request as the run wants it. A library beneath the client's does not count it again."""
        request = self.relay.request
        try:
            with outside_trials():
                yield Post(request.url, request.headers, request.content)
        except asyncio.CancelledError:
            self.relay.cancel()
            raise
        except Exception as error:
            self.fail(error)
            raise

    def finish(self, http: HttpReply) -> HttpReply:
        reply = self.relay.finish(http)
        self._share_outage()
        return reply

    def fail(self, error: Exception) -> None:
        """The network failed. A library's message may quote the URL, whose query may hold a key."""
        host = urlsplit(self.relay.request.url).netloc.rpartition("@")[2]
        cause = re.sub(r"\?\S+", "", exception_text(error))
        self.relay.fail(ModelError(f"the connection to {host} failed: {cause}", transient=True))
        self._share_outage()

    def _share_outage(self) -> None:
        for trial in self._sharers:
            faults, asked = trial.model_calls.other_faults, self.relay.request.content
            if outage := self.trial.model_calls.outage:
                faults[asked] = outage
            else:
                faults.pop(asked, None)


def _headers_to_send(post: Post) -> dict[str, str]:
    """With lower-case names. The reply is asked for uncompressed, unless a signature covers that."""
    headers = {name.lower(): value for name, value in post.headers.items()}
    dropped = ["content-length", "transfer-encoding"]
    dropped += () if is_signed(post.url, headers) else ["accept-encoding"]
    return {name: value for name, value in headers.items() if name not in dropped}


def _destination(
    protocol: Protocol, url: str, headers: dict[str, str], session: Session
) -> tuple[str, dict[str, str]]:
    """An OpenAI client that was left to its defaults follows the run's `base_url` and `api_key_env`."""
    default = usual_url()
    if (
        protocol in ("gemini", "bedrock")
        or "anthropic-version" in headers
        or not url.startswith(f"{default}/")
    ):
        return url, headers
    if session.endpoint.base_url != default:
        headers.pop("host", None)
    return session.endpoint.base_url + url.removeprefix(default), with_key_for(session.endpoint, headers)


def _unset_urls(session: Session) -> tuple[str, ...]:
    return tuple(f"{each.base_url}/" for each in (session.endpoint, anthropic_endpoint()) if not each.is_set)

"""The model calls of one trial, whichever client makes them: swapped as the run asks, and logged."""

import asyncio
import hashlib
import json
import threading
import time
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

from evalkit.capture.session import Session
from evalkit.capture.swaps import fields_in_url, is_swapped, model_of, swap_model, swap_text
from evalkit.core.message import Message
from evalkit.core.objects import describe_exception
from evalkit.llm import ModelError
from evalkit.llm.request import HttpReply, ModelRequest, ModelResponse, current_case
from evalkit.text.jsontext import to_json
from evalkit.traces import Protocol, read_request
from evalkit.traces.events import EventLog, ModelReplied, Request, RequestFiltered, SenderNamed
from evalkit.traces.message_cache import MessageCache
from evalkit.traces.messages import MessageReader, read_messages


@dataclass(slots=True)
class ModelCall:
    # Without its bytes, once the call has ended.
    request: ModelRequest
    # The request as it stands in the trial's log.
    event: Request
    # Among the trial's identical requests, from 0.
    repeat: int
    # How many of the trial's calls had been answered when it was made.
    answers_before: int = 0
    response: ModelResponse | None = None
    error: ModelError | None = None
    # Its caller stopped waiting for the reply.
    cancelled: bool = False
    # Seconds lost to the rate limit and to failed attempts. None while the call goes on.
    wasted_seconds: float | None = None
    # The agent that made it, by its framework's account. Empty for one without a name.
    speaker: str | None = None


class ModelCalls:
    def __init__(self, session: Session, trial: int, log: EventLog) -> None:
        self._session = session
        self._trial = trial
        self._log = log
        self._cache = MessageCache()
        # Taken now, since calls come from other threads too.
        self._case = current_case.get()
        self._lock = threading.Lock()
        self.made: list[ModelCall] = []
        # The same calls, by a digest of the request.
        self._alike: dict[Hashable, list[ModelCall]] = {}
        self._answer_count = 0
        # Why requests that are in no trace failed, such as those for embeddings. A later success clears one.
        self.other_faults: dict[object, ModelError] = {}
        # The keys there of model calls that could not be read.
        self._unreadable: list[object] = []
        # A call went to the model that the run was asked to test.
        self.reached_model = False
        self.closed = False

    @contextmanager
    def log_call(
        self, protocol: Protocol, url: str, headers: Mapping[str, str], content: bytes, endpoint_is_set: bool
    ) -> Iterator[ModelCall]:
        """Inside, send `call.request` and set `call.response`, or raise the `ModelError`."""
        if self.closed:
            raise ModelError("the trial is over")
        url, body, content = self._apply_swaps(protocol, url, content)
        in_url = fields_in_url(protocol, url)
        digest = hashlib.sha256(content).digest(), *in_url.values()
        with self._lock:
            body = self._cache.share(body) | in_url
            event = _read_leniently(protocol, body, self._cache.read_messages)
            alike = self._alike.setdefault(digest, [])
            taken = {other.repeat for other in alike if not (other.error or other.cancelled)}
            repeat = next(number for number in count() if number not in taken)
            request = ModelRequest(
                protocol, url, headers, body, content, "agent", self._trial, [body, repeat], endpoint_is_set
            )
            request.case = self._case
            call = ModelCall(request, event, repeat, self._answer_count)
            alike.append(call)
            self.made.append(call)
            self._log.append(event)
        try:
            yield call
        except asyncio.CancelledError:
            call.cancelled = True
            raise
        except Exception as error:  # noqa: BLE001 - whatever it is, it is not the agent's doing
            call.error = error if isinstance(error, ModelError) else ModelError(describe_exception(error))
            call.wasted_seconds = time.monotonic() - request.made
            raise call.error from error.__cause__
        else:
            call.wasted_seconds = request.delay if request.sent else 0
        finally:
            call.request = replace(request, content=b"")
            self._log_outcome(call)

    async def send(
        self, protocol: Protocol, url: str, headers: Mapping[str, str], content: bytes
    ) -> ModelResponse:
        """To the run's own endpoint, with retries. For the worker's loop only."""
        with self.log_call(protocol, url, headers, content, self._session.endpoint.is_set) as call:
            call.response = await self._session.gateway.send(call.request)
        return call.response

    def note_unreadable(self, error: ModelError) -> None:
        """Such a call makes the trial an error, unless a framework then reports it."""
        self._unreadable.append(key := object())
        self.other_faults[key] = error

    def report(
        self, since: int, speaker: str | None, protocol: Protocol, body: dict[str, Any], reply: Message
    ) -> None:
        """Take a framework's report of a model call, which began when there were `since` calls.

        If the call was captured, the report names its agent. Otherwise the report stands in for it.
        """
        with self._lock:
            captured = [call for call in self.made[since:] if call.speaker is None and not call.error]
            if captured:
                alike = (
                    call
                    for call in captured
                    if call.response and _text_and_calls(call.response.message) == _text_and_calls(reply)
                )
                call = next(alike, captured[0])
            elif self.closed:
                return
            else:
                if self._unreadable:
                    del self.other_faults[self._unreadable.pop()]
                # A model that counts no tokens reports zero.
                usage = reply.usage if reply.usage and reply.usage.total_tokens else None
                usage = usage and self._session.gateway.prices.add_cost(usage, reply.model)
                answer = ModelResponse(HttpReply(200, {}, b""), reply.model_copy(update={"usage": usage}))
                request = ModelRequest(protocol, "", {}, body, b"", "agent", self._trial, None, False)
                call = ModelCall(
                    request, _read_leniently(protocol, body), 0, response=answer, wasted_seconds=0
                )
                self.made.append(call)
                self._log.append(call.event)
                self._log_outcome(call)
            call.speaker = speaker or ""
            if speaker:
                self._log.append(SenderNamed(call.event, speaker))

    @property
    def answers(self) -> list[ModelResponse]:
        return [call.response for call in self.made if call.response]

    @property
    def outage(self) -> ModelError | None:
        """A failed call that the agent did not recover from, so that the trial says nothing about it."""
        for index, call in enumerate(self.made):
            if call.error is None or call.error.is_about_the_input:
                continue
            later = [c for c in self.made[index + 1 :] if c.response or (c.error and c.error.filtered)]
            # A request that the provider refuses as it stands may rightly be mended and sent again.
            if call.error.transient or call.error.http is None or call.error.fatal:
                later = [other for other in later if other.request.body == call.request.body]
            if not later:
                return call.error
        return next(iter(self.other_faults.values()), None)

    @property
    def in_flight(self) -> bool:
        return any(call.wasted_seconds is None and not call.cancelled for call in self.made)

    @property
    def given_up(self) -> str | None:
        """Why the agent stopped waiting for its model, if it did. Cancelling a race's loser is not that."""
        for call in (call for call in self.made if call.wasted_seconds is None):
            if call.request.fault:
                return f"the agent stopped waiting for its model: {call.request.fault}"
            if call.cancelled and call.answers_before == self._answer_count:
                return "the agent stopped waiting for its model, which had not answered"
        return None

    @property
    def lost_seconds(self) -> float:
        """Seconds lost to the rate limit and to failed attempts."""
        return sum(
            call.request.delay if call.wasted_seconds is None else call.wasted_seconds for call in self.made
        )

    @property
    def replayed_seconds(self) -> float:
        return sum(answer.message.seconds or 0 for answer in self.answers if answer.replayed)

    @property
    def longest_wait(self) -> float:
        """How long the oldest unanswered request has been with the model, in seconds."""
        sent = [call.request.sent for call in self.made if call.wasted_seconds is None and call.request.sent]
        return time.monotonic() - min(sent) if sent else 0

    def _log_outcome(self, call: ModelCall) -> None:
        if call.response:
            self._answer_count += 1
            self._log.append(ModelReplied(call.event, call.response.message))
        elif call.error and call.error.filtered:
            self._log.append(RequestFiltered(call.event))

    def _apply_swaps(self, protocol: Protocol, url: str, content: bytes) -> tuple[str, dict[str, Any], bytes]:
        """Put the run's model and prompt into a request. One that needs no change keeps its bytes."""
        try:
            body = json.loads(content)
        except ValueError:
            body = None
        if not isinstance(body, dict):
            raise ModelError("the agent's request to its model is not a JSON object")
        settings, prompts = self._session.settings, self._session.prompt_swap
        changed = swap_text(body, *prompts) if prompts else body
        if settings.swap and is_swapped(protocol, url, body, settings.swap):
            url, changed = swap_model(protocol, url, changed, settings.swap.new)
            self.reached_model = True
        elif settings.model and not settings.swap:
            self.reached_model |= model_of(protocol, url, body) == settings.model
        return (url, body, content) if changed == body else (url, changed, to_json(changed).encode())


def _read_leniently(protocol: Protocol, body: dict[str, Any], read: MessageReader = read_messages) -> Request:
    try:
        return read_request(protocol, body, read)
    except ValueError:
        # The provider may have understood it all the same, and the reply still shows its calls.
        return Request(messages=())


def _text_and_calls(reply: Message) -> tuple[Any, ...]:
    return reply.text.strip(), [(call.id, call.function.name) for call in reply.tool_calls]

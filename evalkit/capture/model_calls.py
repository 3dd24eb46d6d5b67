"""The model calls of one trial, by whichever route they come: changed as the run asks, and noted down."""

import asyncio
import json
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from typing import Any

from evalkit.capture.session import Session
from evalkit.capture.swaps import fields_in_url, is_swapped, model_of, swap_model, swap_text
from evalkit.core.jsontext import to_json
from evalkit.core.message import Message
from evalkit.core.objects import describe_exception
from evalkit.llm import ModelError
from evalkit.llm.request import Answer, HttpReply, ModelRequest, current_case
from evalkit.traces import Exchange, Protocol, Request, read_request


@dataclass(slots=True)
class ModelCall:
    request: ModelRequest
    # Among the trial's identical requests, from 0.
    repeat: int
    # How many of the trial's calls had been answered when it was made.
    answers_before: int = 0
    answer: Answer | None = None
    error: ModelError | None = None
    # Its caller stopped waiting for the reply.
    cancelled: bool = False
    # Seconds lost to the rate limit and to failed attempts. None while the call goes on.
    lost: float | None = None
    # False where only a framework told of it, so that the run could neither change nor record it.
    on_wire: bool = True
    # The agent that made it, by its framework's account. Empty for one without a name.
    speaker: str | None = None

    @property
    def exchange(self) -> Exchange:
        try:
            request = read_request(self.request.protocol, self.request.body)
        except ValueError:
            # The provider may have understood it all the same, and the reply still shows its calls.
            request = Request(messages=())
        reply = self.answer.message if self.answer else None
        return Exchange(
            request, reply.model_copy(update={"name": self.speaker}) if reply and self.speaker else reply
        )


class ModelCalls:
    def __init__(self, session: Session, trial: int) -> None:
        self._session = session
        self._trial = trial
        # Taken now, since calls come from other threads too.
        self._case = current_case.get()
        self._lock = threading.Lock()
        self.made: list[ModelCall] = []
        # Why requests that are in no trace failed, such as those for embeddings. A later success clears one.
        self.other_faults: dict[object, ModelError] = {}
        # The keys there of model calls that could not be read.
        self._unreadable: list[object] = []
        # A call went to the model that the run was asked to test.
        self.reached_model = False
        self.closed = False

    @contextmanager
    def making(
        self, protocol: Protocol, url: str, headers: Mapping[str, str], content: bytes, endpoint_is_set: bool
    ) -> Iterator[ModelCall]:
        """Inside, send `call.request` and set `call.answer`, or raise the `ModelError`."""
        if self.closed:
            raise ModelError("the trial is over")
        url, body, content = self._as_the_run_asks(protocol, url, content)
        body |= fields_in_url(protocol, url)
        with self._lock:
            alike = (c for c in self.made if c.request.content == content and c.request.body == body)
            taken = {c.repeat for c in alike if not (c.error or c.cancelled)}
            repeat = next(number for number in count() if number not in taken)
            request = ModelRequest(
                protocol, url, headers, body, content, "agent", self._trial, [body, repeat], endpoint_is_set
            )
            request.case = self._case
            self.made.append(call := ModelCall(request, repeat, len(self.answers)))
        try:
            yield call
        except asyncio.CancelledError:
            call.cancelled = True
            raise
        except Exception as error:  # noqa: BLE001 - whatever it is, it is not the agent's doing
            call.error = error if isinstance(error, ModelError) else ModelError(describe_exception(error))
            call.lost = time.monotonic() - request.made
            raise call.error from error.__cause__
        call.lost = request.delay if request.sent else 0

    async def send(self, protocol: Protocol, url: str, headers: Mapping[str, str], content: bytes) -> Answer:
        """To the run's own endpoint, with retries. For the runner's loop only."""
        with self.making(protocol, url, headers, content, self._session.endpoint.is_set) as call:
            call.answer = await self._session.gateway.send(call.request)
        return call.answer

    def note_unreadable(self, error: ModelError) -> None:
        """Such a call makes the trial an error, unless a framework then reports it."""
        self._unreadable.append(key := object())
        self.other_faults[key] = error

    def report(
        self, since: int, speaker: str | None, protocol: Protocol, body: dict[str, Any], reply: Message
    ) -> None:
        """A framework tells of a reply to a request that it made when there were `since` calls."""
        with self._lock:
            seen = [call for call in self.made[since:] if call.speaker is None and not call.error]
            if seen:
                alike = (call for call in seen if call.answer and _gist(call.answer.message) == _gist(reply))
                next(alike, seen[0]).speaker = speaker or ""
            elif not self.closed:
                if self._unreadable:
                    del self.other_faults[self._unreadable.pop()]
                # A model that counts no tokens reports zero.
                usage = reply.usage if reply.usage and reply.usage.total_tokens else None
                usage = usage and self._session.gateway.prices.priced(usage, reply.model)
                answer = Answer(HttpReply(200, {}, b""), reply.model_copy(update={"usage": usage}))
                request = ModelRequest(protocol, "", {}, body, b"", "agent", self._trial, None, False)
                self.made.append(
                    ModelCall(request, 0, answer=answer, lost=0, on_wire=False, speaker=speaker or "")
                )

    @property
    def answers(self) -> list[Answer]:
        return [call.answer for call in self.made if call.answer]

    @property
    def outage(self) -> ModelError | None:
        """A failure that the agent did not get past. What it did next says nothing about its quality."""
        for index, call in enumerate(self.made):
            if call.error is None or call.error.is_about_the_input:
                continue
            later = [c for c in self.made[index + 1 :] if c.answer or (c.error and c.error.filtered)]
            # A request that the provider refuses as it stands may rightly be mended and sent again.
            if call.error.transient or call.error.http is None or call.error.fatal:
                later = [other for other in later if other.request.body == call.request.body]
            if not later:
                return call.error
        return next(iter(self.other_faults.values()), None)

    @property
    def in_flight(self) -> bool:
        return any(call.lost is None and not call.cancelled for call in self.made)

    @property
    def given_up(self) -> str | None:
        """An outage that the agent did not wait out. To cancel the loser of a race is not that."""
        for call in (call for call in self.made if call.lost is None):
            if call.request.fault:
                return f"the agent stopped waiting for its model: {call.request.fault}"
            if call.cancelled and call.answers_before == len(self.answers):
                return "the agent stopped waiting for its model, which had not answered"
        return None

    @property
    def lost_seconds(self) -> float:
        return sum(call.request.delay if call.lost is None else call.lost for call in self.made)

    @property
    def replayed_seconds(self) -> float:
        return sum(answer.message.seconds or 0 for answer in self.answers if answer.replayed)

    @property
    def longest_wait(self) -> float:
        """How long the model has kept the oldest unanswered request."""
        sent = [call.request.sent for call in self.made if call.lost is None and call.request.sent]
        return time.monotonic() - min(sent) if sent else 0

    def _as_the_run_asks(
        self, protocol: Protocol, url: str, content: bytes
    ) -> tuple[str, dict[str, Any], bytes]:
        """With the run's model and prompt. A request that needs no change keeps its bytes."""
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


def _gist(reply: Message) -> tuple[Any, ...]:
    return reply.text.strip(), [(call.id, call.function.name) for call in reply.tool_calls]

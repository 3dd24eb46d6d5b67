"""The one path to a model: recordings first, then the rate limit, the network and the retries."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cache, partial
from typing import Self, TypeVar

from evalkit.core.message import Message
from evalkit.core.secrets import Redactor
from evalkit.core.settings import ModelSettings, Settings
from evalkit.llm.chat import ChatModel
from evalkit.llm.endpoint import Endpoint, endpoint_name, is_default_address
from evalkit.llm.errors import ModelError, error_in_reply, refusal
from evalkit.llm.http import Connections
from evalkit.llm.nesting import TOO_DEEP, is_nested_too_deep
from evalkit.llm.prices import Prices
from evalkit.llm.recording_files import RecordingFiles
from evalkit.llm.recordings import Recordings, Replay
from evalkit.llm.request import Answer, HttpReply, ModelRequest
from evalkit.llm.throttle import EvenPace, Pacer, Window, backoff
from evalkit.llm.window import tokens_read, was_truncated
from evalkit.traces import BadReply, read_reply
from evalkit.traces.wire.replies import ReportedError

T = TypeVar("T")

_HEEDS_WITHIN = 0.25


class Gateway:
    """Belongs to one run, and to one event loop at a time. Other threads may call `replay` and `accept`."""

    def __init__(
        self,
        settings: Settings,
        pacer: Pacer | None = None,
        recordings: Callable[[Redactor], Recordings] | None = None,
    ) -> None:
        """A run that spans processes gives each a `pacer` and `recordings` that it shares with the others."""
        self.settings = settings
        self.redactor = settings.redactor()
        self.prices = Prices(settings.prices)
        self._endpoint = Endpoint.of(settings)
        self._name_of = cache(partial(endpoint_name, redactor=self.redactor))
        self.connections = Connections(settings.timeout, self._endpoint)
        # Why no further request is worth making: a refused key, no quota left, or no room for recordings.
        self.halted: str | None = None
        # Where the agent's requests were addressed, which no trace keeps.
        self.agent_urls: set[str] = set()
        self._pacer = pacer or EvenPace(settings.requests_per_minute)
        self._window = Window()
        recordings = recordings or partial(RecordingFiles, settings.recordings_folder)
        self.recordings = None if settings.mode == "live" else recordings(self.redactor)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        with suppress(ModelError):
            if self.recordings:
                self.recordings.write_rest()
        await self.connections.close()
        # A run that first scores its baseline again goes on in another event loop.
        self.connections, self._window = Connections(self.settings.timeout, self._endpoint), Window()

    def model(self, own: ModelSettings, role: str) -> ChatModel:
        return ChatModel(self, own, role)

    def may_go_live(self, endpoint_is_set: bool) -> bool:
        return self.settings.mode == "live" or (self.settings.mode == "record" and endpoint_is_set)

    def problems(self, endpoint: Endpoint) -> list[str]:
        return endpoint.problems() if self.may_go_live(endpoint.is_set) else []

    async def send(self, request: ModelRequest) -> Answer:
        if answer := self.replay(request):
            return answer
        return await self.retrying(partial(self._attempt, request))

    async def retrying(self, attempt: Callable[[], Awaitable[T]]) -> T:
        for retry in range(self.settings.retries):
            try:
                return await attempt()
            except ModelError as error:
                if not error.transient:
                    raise
                await self._pause(backoff(error, retry))
        return await attempt()

    def replay(self, request: ModelRequest) -> Answer | None:
        """The recorded answer, or None if the request is to go to the model."""
        if request.role == "agent":
            self.agent_urls.add(request.url)
            request.url = self._endpoint.add_query(request.url)
        request.endpoint = self._name_of(request.url)
        if self.recordings and (found := self._find(self.recordings, request)):
            message = self._read(request, found.http, found.recording.seconds, found.recording.endpoint)
            return Answer(found.http, message, not found.is_new, found.recording.name)
        if self.may_go_live(request.endpoint_is_set):
            return None
        cure = (
            "set OPENAI_BASE_URL or OPENAI_API_KEY" if self.settings.mode == "record" else "use --mode record"
        )
        later = "a further trial or " if request.trial else ""
        raise ModelError(
            f"no recording of this {request.role} request: {later}a changed prompt, tool, model, endpoint or "
            f"case cannot be judged without a model; {cure}"
        )

    async def take_turn(self, request: ModelRequest) -> None:
        """Wait until the rate limit lets the request out."""
        await self._pause(await self._pacer.delay())
        request.sent = time.monotonic()

    def accept(self, request: ModelRequest, http: HttpReply) -> Answer:
        """Read, price and record what the model sent."""
        try:
            return self._answer(request, http, time.monotonic() - (request.sent or request.made))
        except ModelError as error:
            self.heed(error)
            raise

    def heed(self, error: ModelError) -> None:
        """Halt the run if every later request would meet the same."""
        if error.fatal:
            self.halted = self.redactor.text(error.message)

    def _find(self, recordings: Recordings, request: ModelRequest) -> Replay | None:
        """Where no endpoint is set, as in a fork's CI, the recordings of any will do."""
        is_keyed_only = self.settings.mode == "replay" and is_default_address(request.url, self.settings)
        any_endpoint = is_keyed_only or not request.endpoint_is_set
        return recordings.find(request, self.settings.volatile, any_endpoint=any_endpoint)

    async def _pause(self, seconds: float) -> None:
        """Raises ModelError as soon as the run has halted."""
        end = time.monotonic() + seconds
        while not self.halted and (left := end - time.monotonic()) > 0:
            await asyncio.sleep(min(left, _HEEDS_WITHIN))
        if self.halted:
            raise ModelError(self.halted)

    def _answer(self, request: ModelRequest, http: HttpReply, seconds: float) -> Answer:
        try:
            message = self._read(request, http, seconds, request.endpoint)
        except ModelError as error:
            # A replay must meet these too. To a judge a filter is only an error, which a retry may mend.
            if self.recordings and (error.overflow or (error.filtered and request.role == "agent")):
                self.recordings.add(request, self.settings.volatile, http, seconds)
            raise
        if request.role == "agent" and was_truncated(
            request.body, message, is_ollama=b"fp_ollama" in http.body
        ):
            raise ModelError(
                f"the server read only {tokens_read(message):,} tokens of the agent's request, and "
                "dropped the rest: give the model a larger context window, as with OLLAMA_CONTEXT_LENGTH"
            )
        if not self.recordings or (request.keep and not request.keep(message)):
            return Answer(http, message)
        recording, kept = self.recordings.add(request, self.settings.volatile, http, seconds)
        if kept is not http:
            message = self._read(request, kept, seconds, request.endpoint)
        return Answer(
            kept, message.model_copy(update={"seconds": recording.seconds}), recording=recording.name
        )

    async def _attempt(self, request: ModelRequest) -> Answer:
        try:
            async with self._window.place():
                await self.take_turn(request)
                http = await self.connections.fetch(request.url, request.headers, request.content)
                if http.status in (402, 429):
                    self._window.narrow()
                else:
                    self._window.widen()
            return self.accept(request, http)
        except ModelError as error:
            request.sent, request.fault = None, error.message
            raise

    def _read(self, request: ModelRequest, http: HttpReply, seconds: float, endpoint: str) -> Message:
        if is_nested_too_deep(http.body.decode(errors="replace")):
            raise ModelError(f"the model's reply is {TOO_DEEP}")
        if http.status >= 300:
            raise refusal(http, request.headers)
        try:
            message = read_reply(request.protocol, http.body)
        except ReportedError as error:
            raise error_in_reply(http, error) from None
        except BadReply as error:
            raise ModelError(str(error), transient=True) from None
        models = message.model, request.body.get("model")
        usage = message.usage and self.prices.priced(message.usage, *models, endpoint=endpoint)
        return message.model_copy(update={"usage": usage, "seconds": round(seconds, 3)})

"""The sequence that every model call goes through: replay, throttle, send, read, record."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import nullcontext, suppress
from functools import cache, partial
from typing import Any, NamedTuple, Self, TypeVar
from urllib.parse import urlsplit

from evalkit.core.message import Message
from evalkit.core.settings import ModelSettings, Settings
from evalkit.llm.endpoint import Endpoint, endpoint_name, is_default_address
from evalkit.llm.errors import ModelError, read_or_raise, read_refusal
from evalkit.llm.http import HttpClient
from evalkit.llm.prices import Prices
from evalkit.llm.recording_files import RecordingFiles
from evalkit.llm.recordings import Recordings
from evalkit.llm.request import HttpReply, HttpRequest, ModelRequest, ModelResponse
from evalkit.llm.throttle import ConcurrencyLimit, EvenPace, Pacer, backoff
from evalkit.llm.truncation import refuse_if_truncated
from evalkit.secrets import Redactor
from evalkit.text.jsontext import to_json

T = TypeVar("T")

# The libraries that the first model call would wait for.
SLOW_IMPORTS = ("aiohttp", "genai_prices")
_HALT_POLL_SECONDS = 0.25


class Sender(NamedTuple):
    """How a request reaches the model. This is all that differs between the gateway's callers."""

    # Sends the bytes and returns the whole reply. A network failure is a `ModelError`.
    send: Callable[[ModelRequest], Awaitable[HttpReply]]
    # Whether evalkit retries, and sends fewer requests at once after a 429. Else the agent's client does.
    retry: bool = False
    # Runs a wait for the rate limit on the gateway's event loop. The default is for callers on that loop.
    wait: Callable[[Coroutine[Any, Any, None]], Awaitable[None]] = lambda waiting: waiting


class Gateway:
    """One run's access to its models. It uses one event loop at a time."""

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
        self._endpoint_name = cache(partial(endpoint_name, redactor=self.redactor))
        self.http = HttpClient(settings.timeout, self._endpoint)
        # Why no further request is worth making: a refused key, no quota left, or no room for recordings.
        self.halted: str | None = None
        # The URLs that the agent sent requests to. No trace keeps them.
        self.agent_urls: set[str] = set()
        self._pacer = pacer or EvenPace(settings.requests_per_minute)
        self._concurrency = ConcurrencyLimit()
        recordings = recordings or partial(RecordingFiles, settings.recordings_folder)
        self.recordings = None if settings.mode == "live" else recordings(self.redactor)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        with suppress(ModelError):
            if self.recordings:
                self.recordings.write_unfinished()
        await self.http.close()
        # A run that first scores its baseline again goes on in another event loop.
        self._concurrency = ConcurrencyLimit()

    def model(self, own: ModelSettings, role: str) -> "ChatModel":
        return ChatModel(self, own, role)

    def may_go_live(self, endpoint_is_set: bool) -> bool:
        return self.settings.mode == "live" or (self.settings.mode == "record" and endpoint_is_set)

    def problems(self, endpoint: Endpoint) -> list[str]:
        """What would stop the run from calling this endpoint."""
        return list(endpoint.problems) if self.may_go_live(endpoint.is_set) else []

    async def send(self, request: ModelRequest, sender: Sender | None = None) -> ModelResponse:
        """Answer a request from the recordings or from the model, or raise ModelError.

        By default it goes out through evalkit's own HTTP client, with retries. With a sender that does not
        retry, only the sender is ever awaited, so the call works from any thread, with or without a loop.
        """
        sender = sender or Sender(lambda request: self.http.fetch(request.http), retry=True)
        if request.role == "agent":
            self.agent_urls.add(request.url)
            request.url = self._endpoint.add_query(request.url)
        request.endpoint = self._endpoint_name(request.url)

        async def attempt() -> ModelResponse:
            try:
                async with self._concurrency if sender.retry else nullcontext():
                    await self._throttle(sender)
                    sent = request.sent = time.monotonic()
                    http = await sender.send(request)
                    if sender.retry:
                        self._concurrency.adapt(was_limited=http.status in (402, 429))
                return self._read_and_record(request, http, time.monotonic() - sent)
            except ModelError as error:
                request.sent, request.fault = None, error.message
                self.halt_if_fatal(error)
                raise

        return self._replay(request) or await (self.retry(attempt) if sender.retry else attempt())

    async def send_unrecorded(self, request: HttpRequest, endpoint_is_set: bool) -> HttpReply:
        """Send a request that is no model call, such as one for embeddings. An outage is a ModelError."""
        if not self.may_go_live(endpoint_is_set):
            raise ModelError(f"{urlsplit(request.url).path} is not recorded, so it cannot be replayed")
        try:
            http = await self.http.fetch(request, follow_redirects=False)
            # Any other refusal may be a client's way of asking what the server offers.
            if http.status >= 400 and ((error := read_refusal(http)).fatal or error.transient):
                raise error
        except ModelError as error:
            self.halt_if_fatal(error)
            raise
        return http

    async def retry(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Repeat `attempt` after each transient ModelError, as often as the settings allow."""
        for number in range(self.settings.retries):
            try:
                return await attempt()
            except ModelError as error:
                if not error.transient:
                    raise
                await self._sleep(backoff(error, number))
                self._raise_if_halted()
        return await attempt()

    def halt_if_fatal(self, error: ModelError) -> None:
        """Halt the run if every later request would fail in the same way."""
        if error.fatal:
            self.halted = self.redactor.mask_text(error.message)

    def _replay(self, request: ModelRequest) -> ModelResponse | None:
        """Return the recorded answer, or None if the request is to go to the model."""
        if self.recordings:
            # Where no endpoint is set, as in a fork's CI, any endpoint's recordings will do.
            is_unset = self.settings.mode == "replay" and is_default_address(request.url, self.settings)
            any_endpoint = is_unset or not request.endpoint_is_set
            if found := self.recordings.find(request, self.settings.volatile, any_endpoint=any_endpoint):
                message = self._read(request, found.http, found.recording.seconds, found.recording.endpoint)
                return ModelResponse(found.http, message, not found.is_new, found.recording.name)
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

    async def _throttle(self, sender: Sender) -> None:
        async def wait_for_rate_limit() -> None:
            await self._sleep(await self._pacer.delay())

        if self.settings.requests_per_minute:
            await sender.wait(wait_for_rate_limit())
        self._raise_if_halted()

    def _read_and_record(self, request: ModelRequest, http: HttpReply, seconds: float) -> ModelResponse:
        try:
            message = self._read(request, http, seconds, request.endpoint)
        except ModelError as error:
            # A replay must give these errors too. A judge that was filtered may succeed on another try.
            if self.recordings and (error.overflow or (error.filtered and request.role == "agent")):
                self.recordings.add(request, http, seconds, self.settings.volatile)
            raise
        if request.role == "agent":
            refuse_if_truncated(request.body, message, is_ollama=b"fp_ollama" in http.body)
        if not self.recordings or (request.keep and not request.keep(message)):
            return ModelResponse(http, message)
        recording, kept = self.recordings.add(request, http, seconds, self.settings.volatile)
        if kept is not http:
            message = self._read(request, kept, seconds, request.endpoint)
        message = message.model_copy(update={"seconds": recording.seconds})
        return ModelResponse(kept, message, recording=recording.name)

    def _read(self, request: ModelRequest, http: HttpReply, seconds: float, endpoint: str) -> Message:
        message = read_or_raise(request, http)
        models = message.model, request.body.get("model")
        usage = message.usage and self.prices.add_cost(message.usage, *models, endpoint=endpoint)
        return message.model_copy(update={"usage": usage, "seconds": round(seconds, 3)})

    async def _sleep(self, seconds: float) -> None:
        """Returns early if the run halts."""
        end = time.monotonic() + seconds
        while not self.halted and (left := end - time.monotonic()) > 0:
            await asyncio.sleep(min(left, _HALT_POLL_SECONDS))

    def _raise_if_halted(self) -> None:
        if self.halted:
            raise ModelError(self.halted)


class ChatModel:
    """A model that evalkit itself talks to: a judge or the simulated user."""

    def __init__(self, gateway: Gateway, own: ModelSettings, role: str) -> None:
        self.name = own.model or gateway.settings.model or ""
        self._gateway = gateway
        self._params = own.params
        self._role = role
        self._endpoint = Endpoint.of(gateway.settings, own)

    def problems(self) -> list[str]:
        how = "set `model` under [user]" if self._role == "user" else "give --judge-model"
        who = "simulated user" if self._role == "user" else self._role
        unnamed = [] if self.name else [f"the {who} has no model: {how}"]
        return unnamed + self._gateway.problems(self._endpoint)

    async def complete(
        self,
        messages: list[dict[str, Any]],
        *,
        trial: int,
        recorded_as: Any = None,
        keep: Callable[[Message], bool] | None = None,
        **fields: Any,
    ) -> Message:
        """Ask for one reply. `recorded_as` replaces `fields` in the recording's key, if they can vary."""
        asked = {"model": self.name, "messages": messages, **self._params}
        body = fields | asked
        request = ModelRequest(
            protocol="chat",
            url=self._endpoint.add_query(f"{self._endpoint.base_url}/chat/completions"),
            headers=self._endpoint.headers,
            body=body,
            content=to_json(body).encode(),
            role=self._role.replace(" ", "-"),
            trial=trial,
            identity=[asked, fields if recorded_as is None else recorded_as],
            endpoint_is_set=self._endpoint.is_set,
            keep=keep,
        )
        return (await self._gateway.send(request)).message

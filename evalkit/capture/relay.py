"""A model call that the agent's own client makes and retries, and that evalkit only sees go by."""

import json
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import Any
from urllib.parse import urlsplit

from evalkit.capture.keys import lacking_key, note_missing_key
from evalkit.capture.swaps import is_signed
from evalkit.capture.trial import Trial
from evalkit.core.jsontext import to_json
from evalkit.llm import ModelError
from evalkit.llm.errors import refusal
from evalkit.llm.request import HttpReply
from evalkit.traces import BadReply, Protocol, protocol_of
from evalkit.traces.shapes import Misshapen, expecting_shape
from evalkit.traces.wire import JOINED_STREAMS
from evalkit.traces.wire.unreadable import unreadable_api

# The protocols whose paths no other service has.
ONLY_FOR_MODELS = ("chat", "gemini", "bedrock")
_SIGNED = (
    "the agent's request is signed with AWS credentials, so its model or prompt cannot be swapped; take the "
    "model from `ctx.model`, or use a Bedrock API key (AWS_BEARER_TOKEN_BEDROCK)"
)


class Relay:
    """Unless it is cancelled, it ends once: `recorded`, `finish` or `fail` gives the reply for the client."""

    def __init__(
        self,
        trial: Trial,
        protocol: Protocol,
        url: str,
        headers: Mapping[str, str],
        content: bytes,
        endpoint_is_set: bool,
    ) -> None:
        """Raises ModelError if the trial is over."""
        self._session = trial.session
        self._making = ExitStack()
        self._call = self._making.enter_context(
            trial.model_calls.making(protocol, url, headers, content, endpoint_is_set)
        )
        self.request = self._call.request
        is_changed = (self.request.url, self.request.content) != (url, content)
        self._breaks_signature = is_changed and is_signed(url, headers)
        self._stream_format = JOINED_STREAMS.get(protocol) if self.request.body.get("stream") else None

    def recorded(self) -> HttpReply | None:
        """None if the request is to go to the model."""
        if self._breaks_signature:
            return self.fail(ModelError(_SIGNED))
        try:
            self._call.answer = self._session.gateway.replay(self.request)
        except ModelError as error:
            return self.fail(error)
        if self._call.answer:
            self._making.close()
            return self._for_client(self._call.answer.http)
        if variable := lacking_key(self.request.url, self.request.headers):
            return self.fail(ModelError(note_missing_key(variable, self._session)))
        return None

    def streams(self, status: int) -> bool:
        """A reply that is being recorded goes on whole, so that the agent meets just what a replay gives."""
        return (
            status == 200 and bool(self.request.body.get("stream")) and self._session.settings.mode == "live"
        )

    def finish(self, http: HttpReply) -> HttpReply:
        with suppress(ModelError), self._making:
            self._call.answer = self._session.gateway.accept(self.request, self._joined(http))
        return self._for_client(self._call.answer.http) if self._call.answer else http

    def cancel(self) -> None:
        self._call.cancelled = True

    def fail(self, error: ModelError) -> HttpReply:
        with suppress(ModelError), self._making:
            raise error
        return refusal_of(error)

    def _joined(self, http: HttpReply) -> HttpReply:
        """A recording holds text, and masks a secret only if no chunk splits it."""
        if self._stream_format is None or http.status != 200:
            return http
        try:
            with expecting_shape():
                return HttpReply(
                    200, http.headers, json.dumps(self._stream_format.join_stream(http.body)).encode()
                )
        except (BadReply, Misshapen) as error:
            raise ModelError(f"the model's stream cannot be read: {error}", transient=True) from None

    def _for_client(self, http: HttpReply) -> HttpReply:
        if self._stream_format is None:
            return http
        content_type, body = self._stream_format.write_stream(json.loads(http.body), self.request.url)
        return HttpReply(http.status, {**http.headers, "content-type": content_type}, body)


async def pass_on(
    trial: Trial, method: str, url: str, headers: Mapping[str, str], content: bytes, endpoint_is_set: bool
) -> HttpReply:
    """Embeddings, token counts and the like are no step of the agent, and are not recorded."""
    gateway, faults = trial.session.gateway, trial.model_calls.other_faults
    if method == "POST" and (reason := unreadable_reason(urlsplit(url).path, headers, content)):
        note_unreadable([trial], reason)
    try:
        if not gateway.may_go_live(endpoint_is_set):
            raise ModelError(f"{urlsplit(url).path} is not recorded, so it cannot be replayed")
        http = await gateway.connections.fetch(url, headers, content, method, follow=False)
        # Any other refusal may be a client's way of asking what the server offers.
        if http.status >= 400 and ((error := refusal(http)).fatal or error.transient):
            raise error
    except ModelError as error:
        gateway.heed(error)
        faults[url] = error
        raise
    faults.pop(url, None)
    return http


def refusal_of(error: ModelError) -> HttpReply:
    """In the shape that the clients of all the APIs read, and retry only where that may help."""
    if error.http:
        return error.http
    body = {"type": "error", "error": {"type": "evalkit_error", "message": f"evalkit: {error}"}}
    headers = {"content-type": "application/json", "x-should-retry": to_json(error.transient)}
    return HttpReply(502 if error.transient else 400, headers, to_json(body).encode())


def model_protocol(path: str, content: bytes) -> Protocol | None:
    """Other services have a `/messages` or a `/responses` too, so the body must be a model's as well."""
    if (protocol := protocol_of(path)) is None or (body := _json_object(content)) is None:
        return None
    stored_prompt = protocol == "responses" and isinstance(body.get("prompt"), dict)
    return protocol if protocol in ONLY_FOR_MODELS or "model" in body or stored_prompt else None


def unreadable_reason(path: str, headers: Mapping[str, str], content: bytes) -> str | None:
    """For a request in which `model_protocol` finds none: why it cannot be read, if it is a model call."""
    if (body := _json_object(content)) is not None:
        return (api := unreadable_api(path, body)) and f"it uses {api}"
    is_compressed = any(name.lower() == "content-encoding" for name in headers)
    return "its body is compressed" if is_compressed and protocol_of(path) in ONLY_FOR_MODELS else None


def note_unreadable(trials: Sequence[Trial], reason: str) -> None:
    """Makes the trials errors. Raises ModelError unless the call may go out as it is."""
    message = f"evalkit cannot read one of the agent's model calls: {reason}"
    for trial in trials:
        trial.model_calls.note_unreadable(ModelError(message))
    for session in (trial.session for trial in trials):
        is_replay = not session.gateway.may_go_live(session.endpoint.is_set)
        if is_replay or session.settings.swap or session.prompt_swap:
            raise ModelError(message)


def _json_object(content: bytes) -> dict[str, Any] | None:
    try:
        body = json.loads(content)
    except ValueError:
        return None
    return body if isinstance(body, dict) else None

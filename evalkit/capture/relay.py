"""Takes the requests of the agent's own client to the gateway, for both the hooks and the proxy."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from evalkit.capture.keys import missing_key_variable, refuse_missing_key
from evalkit.capture.swaps import is_signed
from evalkit.capture.trial import Trial
from evalkit.llm import ModelError
from evalkit.llm.gateway import Sender
from evalkit.llm.request import HttpReply, HttpRequest, ModelRequest
from evalkit.text.jsontext import to_json
from evalkit.traces import BadReply, Protocol, protocol_of
from evalkit.traces.shapes import ShapeError, catch_shape_errors
from evalkit.traces.wire import JOINED_STREAMS, unreadable_api

# The protocols whose paths no other service has.
ONLY_FOR_MODELS = ("chat", "gemini", "bedrock")
_SIGNED = (
    "the agent's request is signed with AWS credentials, so its model or prompt cannot be swapped; take the "
    "model from `ctx.model`, or use a Bedrock API key (AWS_BEARER_TOKEN_BEDROCK)"
)


async def relay_model_call(
    trial: Trial, protocol: Protocol, asked: HttpRequest, endpoint_is_set: bool, sender: Sender
) -> HttpReply:
    """Make a model call for the agent's client, and return the reply to give it, also after a failure."""
    received: HttpReply | None = None

    async def send(request: ModelRequest) -> HttpReply:
        nonlocal received
        if variable := missing_key_variable(request.url, request.headers):
            raise ModelError(str(refuse_missing_key(variable, trial.session)))
        received = await sender.send(request)
        return _join_stream(request, received)

    try:
        with trial.model_calls.log_call(
            protocol, asked.url, asked.headers, asked.content, endpoint_is_set
        ) as call:
            if call.request.http != asked and is_signed(asked.url, asked.headers):
                raise ModelError(_SIGNED)
            call.response = await trial.session.gateway.send(call.request, sender._replace(send=send))
    except ModelError as error:
        return received or error_reply(error)
    return _restore_stream(call.request, call.response.http)


async def relay_other_request(trial: Trial, request: HttpRequest, endpoint_is_set: bool) -> HttpReply:
    """Send a request for embeddings, a token count or the like. Only its outage counts for the trial."""
    if request.method == "POST" and (reason := unreadable_reason(request)):
        note_unreadable([trial], reason)
    try:
        reply = await trial.session.gateway.send_unrecorded(request, endpoint_is_set)
    except ModelError as error:
        trial.model_calls.other_faults[request.url] = error
        raise
    trial.model_calls.other_faults.pop(request.url, None)
    return reply


def should_stream(trial: Trial, request: ModelRequest, status: int) -> bool:
    """Whether the client gets the reply as it arrives. While recording it gets it whole, as in a replay."""
    return status == 200 and bool(request.body.get("stream")) and trial.session.settings.mode == "live"


def error_reply(error: ModelError) -> HttpReply:
    """An error as an HTTP reply that every API's client can read, and retries only if that may help."""
    if error.http:
        return error.http
    body = {"type": "error", "error": {"type": "evalkit_error", "message": f"evalkit: {error}"}}
    headers = {"content-type": "application/json", "x-should-retry": to_json(error.transient)}
    return HttpReply(502 if error.transient else 400, headers, to_json(body).encode())


def model_protocol(request: HttpRequest) -> Protocol | None:
    """The protocol, if this is a model call. Other services have a `/messages` too, so the body counts."""
    protocol = protocol_of(urlsplit(request.url).path) if request.method == "POST" else None
    if protocol is None or (body := _json_object(request.content)) is None:
        return None
    stored_prompt = protocol == "responses" and isinstance(body.get("prompt"), dict)
    return protocol if protocol in ONLY_FOR_MODELS or "model" in body or stored_prompt else None


def unreadable_reason(request: HttpRequest) -> str | None:
    """Why a request without a `model_protocol` cannot be read, if it is a model call all the same."""
    path = urlsplit(request.url).path
    if (body := _json_object(request.content)) is not None:
        return (api := unreadable_api(path, body)) and f"it uses {api}"
    is_compressed = any(name.lower() == "content-encoding" for name in request.headers)
    return "its body is compressed" if is_compressed and protocol_of(path) in ONLY_FOR_MODELS else None


def note_unreadable(trials: Sequence[Trial], reason: str) -> None:
    """Make the trials errors. Raises ModelError if the run would have to replay or change the call."""
    message = f"evalkit cannot read one of the agent's model calls: {reason}"
    for trial in trials:
        trial.model_calls.note_unreadable(ModelError(message))
    for session in (trial.session for trial in trials):
        is_replay = not session.gateway.may_go_live(session.endpoint.is_set)
        if is_replay or session.settings.swap or session.prompt_swap:
            raise ModelError(message)


def _join_stream(request: ModelRequest, reply: HttpReply) -> HttpReply:
    """Turn a stream of Gemini's or Bedrock's into one JSON body, which can be masked and recorded."""
    if request.protocol not in JOINED_STREAMS or not request.body.get("stream") or reply.status != 200:
        return reply
    try:
        with catch_shape_errors():
            joined = JOINED_STREAMS[request.protocol].join_stream(reply.body)
    except (BadReply, ShapeError) as error:
        raise ModelError(f"the model's stream cannot be read: {error}", transient=True) from None
    return HttpReply(200, reply.headers, json.dumps(joined).encode())


def _restore_stream(request: ModelRequest, reply: HttpReply) -> HttpReply:
    """Undo `_join_stream`."""
    if request.protocol not in JOINED_STREAMS or not request.body.get("stream"):
        return reply
    content_type, body = JOINED_STREAMS[request.protocol].write_stream(json.loads(reply.body), request.url)
    return HttpReply(reply.status, {**reply.headers, "content-type": content_type}, body)


def _json_object(content: bytes) -> dict[str, Any] | None:
    with suppress(ValueError):
        if isinstance(body := json.loads(content), dict):
            return body
    return None

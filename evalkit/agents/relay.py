"""A model call that the agent's own client makes and retries, and that evalkit only sees go by."""

import json
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from urllib.parse import urlsplit

from evalkit.agents.keys import lacking_key, note_missing_key
from evalkit.agents.trial import Trial
from evalkit.core.jsontext import to_json
from evalkit.llm import ModelError
from evalkit.llm.errors import refusal
from evalkit.llm.request import HttpReply
from evalkit.traces import Protocol, protocol_of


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

    def recorded(self) -> HttpReply | None:
        """None if the request is to go to the model."""
        try:
            self._call.answer = self._session.gateway.replay(self.request)
        except ModelError as error:
            return self.fail(error)
        if self._call.answer:
            self._making.close()
            return self._call.answer.http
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
            self._call.answer = self._session.gateway.accept(self.request, http)
        return self._call.answer.http if self._call.answer else http

    def cancel(self) -> None:
        self._call.cancelled = True

    def fail(self, error: ModelError) -> HttpReply:
        with suppress(ModelError), self._making:
            raise error
        return refusal_of(error)


async def pass_on(
    trial: Trial, method: str, url: str, headers: Mapping[str, str], content: bytes, endpoint_is_set: bool
) -> HttpReply:
    """Embeddings, token counts and the like are no step of the agent, and are not recorded."""
    gateway, faults = trial.session.gateway, trial.model_calls.other_faults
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
    """In the shape that the clients of all three APIs read, and retry only where that may help."""
    if error.http:
        return error.http
    body = {"type": "error", "error": {"type": "evalkit_error", "message": f"evalkit: {error}"}}
    headers = {"content-type": "application/json", "x-should-retry": to_json(error.transient)}
    return HttpReply(502 if error.transient else 400, headers, to_json(body).encode())


def model_protocol(path: str, content: bytes) -> Protocol | None:
    """Other services have a `/messages` or a `/responses` too, so the body must be a model's as well."""
    if (protocol := protocol_of(path)) is None:
        return None
    try:
        body = json.loads(content)
    except ValueError:
        return None
    if not isinstance(body, dict):
        return None
    stored_prompt = protocol == "responses" and isinstance(body.get("prompt"), dict)
    return protocol if protocol == "chat" or "model" in body or stored_prompt else None

"""Sends each turn to the agent's URL."""

import os
import re
import uuid
from string import Template
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from aiohttp import ClientResponse

from evalkit.agents.base import Agent
from evalkit.agents.command.process import MOST_OUTPUT
from evalkit.agents.http.reply import fault_of, read_by_paths, read_completion
from evalkit.capture.session import Session
from evalkit.capture.trial import Trial
from evalkit.core.errors import Undecided, UsageError
from evalkit.core.jsontext import as_text, to_json
from evalkit.core.secrets import unnumber
from evalkit.core.settings import Settings
from evalkit.llm import ModelError
from evalkit.llm.endpoint import NO_KEY
from evalkit.llm.request import HttpReply, HttpRequest
from evalkit.traces import Protocol, input_messages, protocol_of

_PLACEHOLDER = re.compile(r"\{(input|history|messages|model|case_id|trial|conversation_id)\}")
_SECRET_HEADER = re.compile(r"auth|key|token|secret|cookie", re.IGNORECASE)
_SECRET_IN_URL = re.compile(r"((api|access|auth|client|subscription)[-_]?)?(key|token|secret|password)", re.I)


class HttpAgent(Agent):
    def __init__(self, url: str, settings: Settings) -> None:
        self._settings = settings
        self._http = settings.http
        try:
            address = urlsplit(url)
        except ValueError as error:
            raise UsageError(f"the agent's URL cannot be read: {error}") from None
        if not address.hostname:
            raise UsageError(f"agent {url!r} names no host")
        for name, value in (("password", address.password), *parse_qsl(address.query)):
            if value and "$" not in value and _SECRET_IN_URL.fullmatch(name):
                raise UsageError(f"the agent's URL is stored with each run: write its {name} as ${{VAR}}")
        if self._http.body is None and address.path.rstrip("/").endswith("/v1"):
            address = address._replace(path=f"{address.path.rstrip('/')}/chat/completions")
        self._url = address.geturl()
        # Set for an OpenAI-compatible endpoint.
        protocol = protocol_of(address.path) if self._http.body is None else None
        self._protocol: Protocol | None = protocol if protocol in ("chat", "responses") else None
        if self._http.body is not None and not re.search(r"\{(input|messages)\}", to_json(self._http.body)):
            raise UsageError("http.body has neither {input} nor {messages}, so no case would reach the agent")

    def problems(self, session: Session) -> list[str]:
        texts = [self._url, *self._http.headers.values()]
        variables = {name: os.environ.get(name, "") for t in texts for name in Template(t).get_identifiers()}
        problems = [
            f"{name} is not set, and the agent's URL or headers need it"
            if not value.strip()
            else f"{name} holds a character that no header can: copy it again"
            for name, value in variables.items()
            if not (value.strip() and value.strip().isprintable())
        ]
        problems += [
            f"http.headers.{name} would put a secret in a file: name a variable, as in ${{TOKEN}}"
            for name, value in self._http.headers.items()
            if _SECRET_HEADER.search(name) and not Template(value).get_identifiers()
        ]
        if self._settings.model is None and "{model}" in to_json(self._http.body):
            problems.append("http.body has {model}: give --model")
        return problems

    async def reply(self, input: Any, trial: Trial) -> Any:
        http = await self._post(self._body(input, trial), trial.session)
        if http.status >= 300:
            said = unnumber(trial.session.gateway.redactor.text(http.body.decode(errors="replace")))
            raise fault_of(http.status, said, may_be_a_model=self._protocol is not None)
        if self._protocol is None or self._http.answer or self._http.messages:
            return read_by_paths(http, self._http)
        trace = read_completion(self._protocol, http)
        # A server that ignores the model it is asked for gives itself away by naming another.
        trial.model_was_read = (self._settings.model or "") in (trace.model or self._settings.model or "")
        return trace

    def _body(self, input: Any, trial: Trial) -> Any:
        model, history = self._settings.model, trial.history
        messages = [*history, *(message.to_chat() for message in input_messages(input))]
        if self._protocol:
            conversation = {"messages" if self._protocol == "chat" else "input": messages}
            return ({"model": model} if model else {}) | conversation | self._settings.params
        if self._http.body is None:
            return {"input": input} | ({"history": history} if history else {})
        trial.model_was_read = "{model}" in to_json(self._http.body)
        values = {
            "input": input,
            "history": history,
            "messages": messages,
            "model": model,
            "case_id": trial.case_id,
            "trial": trial.number,
            "conversation_id": trial.memory.setdefault(self, str(uuid.uuid4())),
        }
        return _filled(self._http.body, values)

    async def _post(self, body: Any, session: Session) -> HttpReply:
        """Never sent twice, since the agent may have acted on the first."""
        url, endpoint, headers = _expanded(self._url), session.endpoint, {"content-type": "application/json"}
        if url.startswith(f"{endpoint.base_url}/") and endpoint.key != NO_KEY:
            headers["authorization"] = f"Bearer {endpoint.key}"
        headers |= {name.lower(): _expanded(value) for name, value in self._http.headers.items()}
        request = HttpRequest(url, headers, to_json(body).encode())
        try:
            # A redirect would take the headers to a host that the user did not name.
            return await session.gateway.http.fetch(request, follow_redirects=False, read=_read_within_limit)
        except ModelError as error:
            raise Undecided(f"the agent gave no reply: {error}") from None


async def _read_within_limit(response: ClientResponse) -> bytes:
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > MOST_OUTPUT:
            raise Undecided(f"the agent's reply is longer than {MOST_OUTPUT >> 20} MB")
    return bytes(body)


def _expanded(text: str) -> str:
    template = Template(text)
    return template.safe_substitute({name: os.environ[name].strip() for name in template.get_identifiers()})


def _filled(template: Any, values: dict[str, Any]) -> Any:
    """A placeholder that is a whole string takes its value's type. Values are never read as templates."""
    if isinstance(template, dict):
        return {key: _filled(item, values) for key, item in template.items()}
    if isinstance(template, list):
        return [_filled(item, values) for item in template]
    if not isinstance(template, str):
        return template
    if whole := _PLACEHOLDER.fullmatch(template):
        return values[whole[1]]
    return _PLACEHOLDER.sub(lambda placeholder: as_text(values[placeholder[1]]), template)

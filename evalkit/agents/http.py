"""An agent at a URL: sends it each turn, and reads its reply as JSON, text or a stream of events."""

import os
import re
import uuid
from string import Template
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from aiohttp import ClientResponse

from evalkit.agents.base import Agent
from evalkit.agents.command.process import MAX_OUTPUT
from evalkit.agents.endings import Ended, tells_of_an_outage
from evalkit.capture.session import Session
from evalkit.capture.trial import Trial
from evalkit.core.settings import HttpSettings, Settings
from evalkit.core.trace import Ending, Trace
from evalkit.errors import Undecided, UsageError
from evalkit.llm import ModelError
from evalkit.llm.endpoint import NO_KEY
from evalkit.llm.errors import is_filtered, is_overflow
from evalkit.llm.request import HttpReply, HttpRequest
from evalkit.secrets import unnumber
from evalkit.text.jsontext import as_text, to_json
from evalkit.text.words import shorten
from evalkit.traces import Protocol, input_messages, protocol_of, read_reply, trace_from
from evalkit.traces.messages import is_conversation
from evalkit.traces.other_calls import read_other_keys
from evalkit.traces.returned import read_messages_and_answer
from evalkit.traces.shapes import ShapeError, catch_shape_errors, decode_json, dig
from evalkit.traces.usage import any_usage
from evalkit.traces.wire.replies import read_events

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
            said = unnumber(trial.session.gateway.redactor.mask_text(http.body.decode(errors="replace")))
            raise _error_for_status(http.status, said, may_be_a_model=self._protocol is not None)
        if self._protocol is None or self._http.answer or self._http.messages:
            return read_by_paths(http, self._http)
        trace = _read_completion(self._protocol, http)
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
        return _fill_template(self._http.body, values)

    async def _post(self, body: Any, session: Session) -> HttpReply:
        """Send the request once only, since the agent may act on it."""
        url, endpoint, headers = (
            _expand_variables(self._url),
            session.endpoint,
            {"content-type": "application/json"},
        )
        if url.startswith(f"{endpoint.base_url}/") and endpoint.key != NO_KEY:
            headers["authorization"] = f"Bearer {endpoint.key}"
        headers |= {name.lower(): _expand_variables(value) for name, value in self._http.headers.items()}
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
        if len(body) > MAX_OUTPUT:
            raise Undecided(f"the agent's reply is longer than {MAX_OUTPUT >> 20} MB")
    return bytes(body)


def _expand_variables(text: str) -> str:
    template = Template(text)
    return template.safe_substitute({name: os.environ[name].strip() for name in template.get_identifiers()})


def _fill_template(template: Any, values: dict[str, Any]) -> Any:
    """A placeholder that is a whole string takes its value's type. Values are never read as templates."""
    if isinstance(template, dict):
        return {key: _fill_template(item, values) for key, item in template.items()}
    if isinstance(template, list):
        return [_fill_template(item, values) for item in template]
    if not isinstance(template, str):
        return template
    if whole := _PLACEHOLDER.fullmatch(template):
        return values[whole[1]]
    return _PLACEHOLDER.sub(lambda placeholder: as_text(values[placeholder[1]]), template)


def _error_for_status(status: int, text: str, *, may_be_a_model: bool) -> Exception:
    """A 500 means that the agent's code crashed. Most other statuses say nothing about the agent."""
    said = f"the agent answered HTTP {status}: {shorten(text, 300)}".removesuffix(": ")
    if is_overflow(status, text):
        return Ended(Ending.CONTEXT_OVERFLOW, said)
    if is_filtered(status, text) or (status == 500 and not may_be_a_model and not tells_of_an_outage(text)):
        return Ended(Ending.CRASH, said)
    return Undecided(said)


def _read_completion(protocol: Protocol, http: HttpReply) -> Trace:
    """A completion does not show the tools that the server ran, so no call there means unknown calls."""
    reply = read_reply(protocol, http.body)
    messages = (*getattr(reply, "hosted", ()), reply)
    cut_off = reply.finish_reason == "length"
    return Trace(
        messages=messages,
        usage=reply.usage,
        model=reply.model,
        calls_captured=any(message.tool_calls for message in messages),
        ending=Ending.MAX_TOKENS if cut_off else Ending.COMPLETED,
        ending_detail="the reply was cut off at its token limit" if cut_off else "",
    )


def read_by_paths(http: HttpReply, paths: HttpSettings) -> Trace:
    """Read a reply by the paths under [http] in the settings."""
    events = _events(http)
    if paths.messages:
        answer = _require(events, paths.answer, "answer") if paths.answer else None
        trace = read_messages_and_answer(_conversation(_require(events, paths.messages, "messages")), answer)
        trace = _with_keys_beside_messages(trace, events, paths)
    else:
        trace = trace_from(_require(events, paths.answer or "", "answer"), None)
    known = {"state": _find(events, paths.state)} if paths.state else {}
    if paths.usage:
        try:
            with catch_shape_errors():
                known["usage"] = any_usage(_find(events, paths.usage))
        except ShapeError as error:
            raise Undecided(f"http.usage: {error}") from None
    return trace.model_copy(update=known)


def _with_keys_beside_messages(trace: Trace, events: list[Any], paths: HttpSettings) -> Trace:
    """The object that holds the messages may list calls beside them."""
    if not (keys := _keys(paths.messages or "")):
        return trace
    named = {key for path in (paths.answer, paths.state, paths.usage) for key in _keys(path or "")}
    holder = next((held for event in reversed(events) if _at(held := _at(event, keys[:-1]), keys[-1:])), None)
    try:
        with catch_shape_errors():
            return read_other_keys(trace, holder if isinstance(holder, dict) else {}, {keys[-1], *named})
    except ShapeError as error:
        raise Undecided(f"the agent's reply cannot be read: {error}") from None


def _keys(path: str) -> list[str]:
    return re.findall(r"[^.\[\]]+", path.removeprefix("$"))


def _conversation(messages: Any) -> list[Any]:
    if messages != [] and not is_conversation(messages):
        raise Undecided(f"http.messages leads to no list of messages: {shorten(to_json(messages))}")
    return list(messages)


def _events(http: HttpReply) -> list[Any]:
    """The reply's events. One that is not a stream counts as a single event."""
    text, kind = http.body.decode("utf-8-sig", "replace"), http.headers.get("content-type", "")
    if "event-stream" in kind:
        named = [(name, decode_json(data)) for name, data in read_events(text)]
    elif "ndjson" in kind or "jsonl" in kind:
        named = [("", decode_json(line)) for line in text.split("\n") if line.strip()]
    else:
        return [decode_json(text)]
    for name, event in named:
        if "error" in (name, dig(event, "type")) or dig(event, "error"):
            said = f"the agent's stream reported an error: {shorten(as_text(event), 300)}"
            raise Undecided(said) if tells_of_an_outage(said) else Ended(Ending.CRASH, said)
    return [event for _, event in named]


def _require(events: list[Any], path: str, setting: str) -> Any:
    if (value := _find(events, path)) is None:
        last = shorten(as_text(events[-1]) if events else "an empty stream", 200)
        raise Undecided(f"the agent's reply has nothing at http.{setting} = {path!r}: {last}")
    return value


def _find(events: list[Any], path: str) -> Any:
    """The value at a path. Over a stream, texts are joined, and of other values the last counts."""
    keys = _keys(path)
    values = [value for event in events if (value := _at(event, keys)) is not None]
    texts = [value for value in values if isinstance(value, str)]
    if not keys and len(values) > 1 and not texts:
        raise Undecided("the agent streams JSON events: say where their text is, as http.answer")
    return "".join(texts) if texts else values[-1] if values else None


def _at(value: Any, keys: list[str]) -> Any:
    for key in keys:
        if isinstance(value, list) and re.fullmatch(r"-?\d+", key) and -len(value) <= int(key) < len(value):
            value = value[int(key)]
        else:
            value = dig(value, key)
    return value

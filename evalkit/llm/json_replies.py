"""Asks a model for a reply in JSON, and reads it strictly: nothing is repaired or picked out of prose."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from evalkit.core.message import Message
from evalkit.errors import Undecided
from evalkit.llm.errors import ModelError
from evalkit.llm.gateway import ChatModel
from evalkit.text.jsontext import to_json
from evalkit.text.regexes import lazy_regex

# How an endpoint refuses a field that it does not know.
_REFUSED = (400, 415, 422, 501)
_FENCED = lazy_regex(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)


class UnusableReply(Undecided):
    """The model answered, but not with what was asked for."""


class JsonModel:
    """A model that is asked in the best reply format that its endpoint takes."""

    def __init__(self, model: ChatModel, schema_name: str) -> None:
        self._model = model
        self._schema_name = schema_name
        # How many of the reply formats this endpoint has refused.
        self._refused = 0

    async def complete(
        self,
        messages: list[dict[str, Any]],
        schema: dict[str, Any],
        *,
        trial: int,
        vote: int = 0,
        keep: Callable[[Message], bool],
    ) -> Message:
        """`keep` says whether a reply is fit to be recorded."""
        strict = {"name": self._schema_name, "strict": True, "schema": schema}
        formats: list[dict[str, Any]] = [
            {"response_format": {"type": "json_schema", "json_schema": strict}},
            {"response_format": {"type": "json_object"}},
            {},
        ]
        choice, recorded_as = self._refused, {"schema": schema, "vote": vote}
        while True:
            try:
                reply = await self._model.complete(
                    messages, trial=trial, recorded_as=recorded_as, keep=keep, **formats[choice]
                )
            except ModelError as error:
                if error.overflow or error.status not in _REFUSED or choice == len(formats) - 1:
                    raise
                choice += 1
            else:
                # Only a success shows that the format, and not this one request, was at fault.
                self._refused = max(self._refused, choice)
                return reply


def closed_object(properties: dict[str, Any]) -> dict[str, Any]:
    """The schema of an object with just these keys."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def read_object(text: str) -> dict[str, Any]:
    """The whole reply, or all that follows its thinking, as one object."""
    # Some servers strip the opening tag. The whole reply comes first, since a value may hold the tag.
    for start in (0, *(tag.end() for tag in re.finditer("</think>", text))):
        rest = text[start:].strip()
        fenced = _FENCED.fullmatch(rest)
        with suppress(ValueError, RecursionError):
            value = json.loads(fenced[1] if fenced else rest, object_pairs_hook=_without_repeats)
            if isinstance(value, dict):
                return value
    raise UnusableReply("it is not one JSON object" if text.strip() else "it is empty")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise UnusableReply(f"it gives {to_json(key)} twice")
        found[key] = value
    return found

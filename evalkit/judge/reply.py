"""Reads a judge's reply strictly. Nothing is repaired, guessed or picked out of prose."""

import json
import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from evalkit.core.errors import Undecided
from evalkit.core.jsontext import as_text, to_json, well_formed
from evalkit.core.message import Message
from evalkit.core.words import shorten
from evalkit.judge.question import Question

_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)


class UnusableReply(Undecided):
    """The judge answered, but not in a way that gives a verdict."""


@dataclass(frozen=True, slots=True)
class Answer:
    label: str
    reason: str
    # Verified to stand in the evidence, or else empty.
    quote: str = ""


def read_answers(question: Question, reply: Message) -> list[Answer]:
    """One answer for each item, in order."""
    if reply.finish_reason == "length":
        raise UnusableReply("it was truncated at the token limit; raise max_tokens in the judge's `params`")
    answers = _json_object(reply.text)
    # Other keys, such as an overall verdict, are ignored: that is computed in code.
    given = [key for key in answers if key.isdigit()]
    if set(given) != set(question.numbers):
        raise UnusableReply(
            f"it answers {', '.join(given) or 'no number'}, where {', '.join(question.numbers)} was asked"
        )
    return [_answer(question, number, answers[number]) for number in question.numbers]


def _json_object(text: str) -> dict[str, Any]:
    """The whole reply, or all that follows its thinking, as one object."""
    # Some servers strip the opening tag. The whole reply comes first, since a reason may hold the tag.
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


def _answer(question: Question, number: str, answer: Any) -> Answer:
    if not isinstance(answer, dict) or "verdict" not in answer:
        raise UnusableReply(f"{number} has no verdict")
    label = as_text(answer["verdict"]).strip().lower()
    if label not in question.labels:
        verdict = shorten(to_json(answer["verdict"]), 60)
        raise UnusableReply(f"the verdict for {number}, {verdict}, is not {' or '.join(question.labels)}")
    reason, quote = (well_formed(as_text(answer.get(key) or "")).strip() for key in ("reason", "quote"))
    if label not in question.quoted:
        return Answer(label, reason)
    if not _stands_in_evidence(quote, question):
        raise UnusableReply(f"the quotation for {number}, {to_json(shorten(quote))}, is not in the evidence")
    return Answer(label, reason, quote)


def _stands_in_evidence(quote: str, question: Question) -> bool:
    wanted = _squeezed(quote)
    if not any(map(str.isalnum, wanted)) and wanted not in ("[]", "{}"):
        return False
    return any(
        wanted in _squeezed(entry.text) or wanted == _squeezed(str(entry))
        for entry in question.entries
        if entry.step is None
    )


def _squeezed(text: str) -> str:
    """Without the case, width and spacing that a model changes when it copies."""
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())

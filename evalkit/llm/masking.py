"""Keeps secrets out of a recording's request and reply, in a way that a replay can undo.

A recording's key is a digest of the request without its secrets. The recording says where they stood, so a
replay finds it even on a machine that does not know them as secrets.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import unquote, unquote_plus

from evalkit.core.base import Model
from evalkit.secrets import MASK, Masks
from evalkit.secrets.masks import Place
from evalkit.secrets.placeholders import ENCODINGS, NUMBER, PLACEHOLDER, unescape
from evalkit.text.jsontext import digest, fix_surrogates, to_json

# What an agent sends in place of a secret that a replay could not give it.
_SENT_PLACEHOLDER = re.compile(rf'"\[redacted:\d+:{NUMBER}\]"|{PLACEHOLDER.pattern}')

# Below an event's `delta`, the keys whose texts a client joins.
_JOINED = frozenset(
    (
        *("delta", "content", "text", "refusal"),
        *("reasoning", "reasoning_content", "thinking"),
        *("arguments", "input", "partial_json"),
    )
)
# What tells apart the texts that a stream builds up side by side.
_ADDRESS = ("index", "output_index", "content_index", "summary_index")

# A reply's JSON, or the text of its event stream.
Reply = dict[str, Any] | str
# An object of an event, and its key that holds one chunk of a text.
_Chunk = tuple[dict[str, Any], str]


class Gap(NamedTuple):
    """Where a secret stood among a request's keys and values."""

    leaf: int
    # Characters since the leaf's start, or since the gap before it.
    after: int
    length: int
    number: int
    form: str


class MaskedRequest(Model):
    """Where a recorded request held secrets."""

    # Two cases may differ in nothing but their secrets.
    case: str | None = None
    # How many leaves the request has, by `leaves_of`.
    leaves: int
    gaps: tuple[Gap, ...]
    # The secrets that the case spells out. They stay in the key, so an edit to one misses the recording.
    in_case: tuple[int, ...] = ()

    def read(self, leaves: Sequence[str]) -> tuple[str, dict[int, str]] | None:
        """Split a request into a digest without its secrets, and the secrets. None if it does not fit."""
        pieces: dict[int, list[str]] = {}
        ends: dict[int, int] = {}
        texts: dict[tuple[int, str], str] = {}
        for gap in self.gaps:
            text, at = leaves[gap.leaf], ends.get(gap.leaf, 0)
            start = at + gap.after
            placeholder = _SENT_PLACEHOLDER.match(text, start)
            end = ends[gap.leaf] = placeholder.end() if placeholder else start + gap.length
            spelled = text[start:end]
            if end > len(text) or not (placeholder or _agrees_with_earlier(texts, gap, spelled)):
                return None
            pieces.setdefault(gap.leaf, []).extend(
                (text[at:start], spelled if gap.number in self.in_case else MASK)
            )
        rest = [[*pieces[n], text[ends[n] :]] if n in pieces else text for n, text in enumerate(leaves)]
        secrets = {
            number: secret for (number, form), text in texts.items() if (secret := _decode(text, form))
        }
        return (digest([self.case, rest]), secrets) if len(set(secrets.values())) == len(secrets) else None


def find_gaps(leaves: Sequence[str], masks: Masks) -> Iterator[Gap]:
    secrets: Collection[str] = set(masks.secrets)
    for index, leaf in enumerate(leaves):
        at = 0
        for place in [Place(0, len(leaf), leaf)] if leaf in secrets else masks.places(leaf):
            yield Gap(
                index, place.start - at, place.end - place.start, masks.number_of(place.secret), place.form
            )
            at = place.end


def _agrees_with_earlier(texts: dict[tuple[int, str], str], gap: Gap, spelled: str) -> bool:
    """Whether the gap holds the same text as its secret's earlier gaps. A cut-off secret may differ."""
    return texts.setdefault((gap.number, gap.form), spelled) == spelled or gap.form not in ("", *ENCODINGS)


def _decode(text: str, form: str) -> str | None:
    if form not in ENCODINGS:
        return None if form else text
    guesses = (unescape(text), unescape(unescape(text)), unquote(text), unquote_plus(text))
    return next((guess for guess in guesses if ENCODINGS[form](guess) == text), None)


def whole_texts(reply: Reply) -> Any:
    """All that a reply says, with a stream's chunks joined."""
    if isinstance(reply, dict):
        return reply
    events = _events(reply)
    return [[_join(chunks) for chunks in _chunked_texts(events)], events]


def mask_reply(reply: Reply, masks: Masks) -> Reply:
    """Mask a reply. A streamed text that holds a secret is moved whole into its first chunk."""
    events = [reply] if isinstance(reply, dict) else _events(reply)
    has_moved = False
    for chunks in _chunked_texts(events) if isinstance(reply, str) else ():
        if (masked := masks.apply(text := _join(chunks))) != text:
            has_moved = True
            for number, (holder, key) in enumerate(chunks):
                holder[key] = "" if number else masked
    safe = masks.apply(events)
    if safe == events and not has_moved:
        return reply
    safe = _without_logprobs(safe)
    return safe[0] if isinstance(reply, dict) else _stream(safe)


def change_reply(reply: Reply, change: Callable[[Any], Any]) -> Reply:
    """Apply `change` to the reply's JSON values."""
    changed: Reply = change(reply) if isinstance(reply, dict) else _stream(change(_events(reply)))
    return changed


def _events(stream: str) -> list[Any]:
    """The stream's lines, with each line of JSON data parsed."""
    lines: list[Any] = stream.split("\n")
    for number, line in enumerate(lines):
        with suppress(ValueError):
            if line.startswith("data:") and isinstance(event := json.loads(line[5:]), dict):
                lines[number] = fix_surrogates(event)
    return lines


def _stream(events: list[Any]) -> str:
    return "\n".join(event if isinstance(event, str) else f"data: {to_json(event)}" for event in events)


def _chunked_texts(events: list[Any]) -> list[list[_Chunk]]:
    texts: defaultdict[str, list[_Chunk]] = defaultdict(list)
    for event in events:
        for address, chunk in _chunks(event, ""):
            texts[address].append(chunk)
    return list(texts.values())


def _chunks(value: Any, address: str) -> Iterator[tuple[str, _Chunk]]:
    if isinstance(value, list):
        for item in value:
            yield from _chunks(item, address)
    elif isinstance(value, dict):
        address += str([value.get(key) or 0 for key in _ADDRESS])
        for key, item in value.items():
            if not isinstance(item, str):
                yield from _chunks(item, f"{address}/{key}")
            elif key in _JOINED and "/delta" in (inner := f"{address}/{key}"):
                yield inner, (value, key)


def _join(chunks: list[_Chunk]) -> str:
    return "".join(holder[key] for holder, key in chunks)


def _without_logprobs(value: Any) -> Any:
    """Log probabilities would spell the secret out, token by token."""
    if isinstance(value, dict):
        return {key: None if key == "logprobs" else _without_logprobs(item) for key, item in value.items()}
    return list(map(_without_logprobs, value)) if isinstance(value, list) else value

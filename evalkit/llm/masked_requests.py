"""Finds the recording of a request that holds secrets, by a key that is no digest of them.

The recording says where the secrets stood, so a replay finds it on a machine that does not know them as such.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple
from urllib.parse import unquote, unquote_plus

from evalkit.core.jsontext import digest
from evalkit.core.model import Model
from evalkit.core.secrets import MASK, Masks
from evalkit.core.secrets.masks import Place
from evalkit.core.secrets.placeholders import NUMBER, PLACEHOLDER
from evalkit.core.secrets.spellings import ENCODINGS, unescape

# What an agent sends on, where a replay could not give it the secret.
_STAND_IN = re.compile(rf'"\[redacted:\d+:{NUMBER}\]"|{PLACEHOLDER.pattern}')


class Gap(NamedTuple):
    """Where a secret stood among a request's keys and values."""

    leaf: int
    # Characters since the leaf's start, or since the gap before it.
    after: int
    length: int
    number: int
    form: str


class MaskedRequest(Model):
    # Two cases may differ in nothing but their secrets.
    case: str | None = None
    leaves: int
    gaps: tuple[Gap, ...]
    # The secrets that the case spells out. They stay in the key, so that to edit one is to ask anew.
    in_case: tuple[int, ...] = ()

    def read(self, leaves: Sequence[str]) -> tuple[str, dict[int, str]] | None:
        """A digest of the request without its secrets, and those by number. None if it is another request."""
        pieces: dict[int, list[str]] = {}
        ends: dict[int, int] = {}
        texts: dict[tuple[int, str], str] = {}
        for gap in self.gaps:
            text, at = leaves[gap.leaf], ends.get(gap.leaf, 0)
            start = at + gap.after
            stand_in = _STAND_IN.match(text, start)
            end = ends[gap.leaf] = stand_in.end() if stand_in else start + gap.length
            spelled = text[start:end]
            if end > len(text) or not (stand_in or _is_alike(texts, gap, spelled)):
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


def _is_alike(texts: dict[tuple[int, str], str], gap: Gap, spelled: str) -> bool:
    """Whether the gap holds what the earlier ones for its secret did. What a cut leaves may differ."""
    return texts.setdefault((gap.number, gap.form), spelled) == spelled or gap.form not in ("", *ENCODINGS)


def _decode(text: str, form: str) -> str | None:
    if form not in ENCODINGS:
        return None if form else text
    guesses = (unescape(text), unescape(unescape(text)), unquote(text), unquote_plus(text))
    return next((guess for guess in guesses if ENCODINGS[form](guess) == text), None)

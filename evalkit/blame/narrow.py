"""Shrinks a set of edits to the smallest that still has an effect: by files, hunks, lines, then sentences."""

from collections.abc import Callable, Iterable
from itertools import combinations, groupby

from evalkit.blame.lines import Edit

Edits = frozenset[Edit]
# Whether these edits have the effect. None: they cannot be tried.
Test = Callable[[Edits], bool | None]

NOTHING: Edits = frozenset()
FILE, HUNK, LINE, SENTENCE = 1, 2, 3, 4
# Most single lines of code cannot run, so a hunk is split no further once this many parts could not.
_MOST_UNTRIABLE = 12
# Of this many parts or fewer, every subset is tried.
_FEW = 4


def split(edits: Iterable[Edit], depth: int) -> list[Edits]:
    """The edits of each file, hunk, line or sentence, in order."""
    return [frozenset(part) for _, part in groupby(sorted(edits), lambda edit: edit[:depth])]


def join(parts: Iterable[Edits]) -> Edits:
    return NOTHING.union(*parts)


def narrow(edits: Edits, test: Test) -> Edits:
    """`edits` must have the effect, and no edit at all must not."""
    untriable: set[Edits] = set()

    def holds(chosen: Edits) -> bool:
        if not chosen or (depth > HUNK and len(untriable) >= _MOST_UNTRIABLE):
            return False
        if (result := test(chosen)) is None and depth > HUNK:
            untriable.add(chosen)
        return bool(result)

    for depth in (FILE, HUNK, LINE, SENTENCE):
        edits = join(_drop_unneeded(_bisect(split(edits, depth), NOTHING, holds), holds))
    return edits


def _bisect(parts: list[Edits], kept: Edits, holds: Callable[[Edits], bool]) -> list[Edits]:
    """The parts that are needed beside `kept`. If neither half is enough, each is searched with the other."""
    if len(parts) <= 1:
        return parts
    first, second = parts[: len(parts) // 2], parts[len(parts) // 2 :]
    for half in (first, second):
        if holds(kept | join(half)):
            return _bisect(half, kept, holds)
    first = _bisect(first, kept | join(second), holds)
    return first + _bisect(second, kept | join(first), holds)


def _drop_unneeded(parts: list[Edits], holds: Callable[[Edits], bool]) -> list[Edits]:
    """Bisecting keeps harmless edits that work only as a pair, such as a new name and its use."""
    sizes = range(1, len(parts)) if len(parts) <= _FEW else (1, len(parts) - 1)
    for size in sizes:
        for some in combinations(parts, size):
            if holds(join(some)):
                return _drop_unneeded(list(some), holds)
    return parts

"""The lines of a diff for reading: where a line was edited, its changed words are marked and in view."""

from collections.abc import Sequence
from typing import NamedTuple

from evalkit.text.differences import Excerpt, join_excerpt, mark_changes, words_of
from evalkit.text.words import clip

# In characters. An edited line that is no longer than the first is shown whole.
_SHORT_LINE = 120
_LONGEST_LINE = 2_000


class DiffLine(NamedTuple):
    # "+", "-" or a space.
    sign: str
    pieces: Excerpt
    # It is one side of an edit, and too long for the change to be found by eye.
    is_long_edit: bool = False

    @property
    def text(self) -> str:
        """For a format that has no marks of its own."""
        return self.sign + join_excerpt(self.pieces, "⟦{}⟧" if self.is_long_edit else "{}")


def diff_lines(diff: Sequence[str], longest: int = _LONGEST_LINE) -> list[DiffLine]:
    """`longest` is for lines that were added or removed whole."""
    lines = [
        DiffLine(
            line[:1], [("text", clip(line[1:], longest if line.startswith(("+", "-")) else _SHORT_LINE))]
        )
        for line in diff
    ]
    for old, new in _edits(diff):
        is_long = max(len(diff[old]), len(diff[new])) > _SHORT_LINE
        before, now = mark_changes(diff[old][1:], diff[new][1:], whole=not is_long)
        lines[old], lines[new] = DiffLine("-", before, is_long), DiffLine("+", now, is_long)
    return lines


def _edits(diff: Sequence[str]) -> list[tuple[int, int]]:
    """The place of each removed line, and of the added line that is most like it, if one is like it."""
    edits = []
    removed: dict[int, set[str]] = {}
    for place, line in enumerate(diff):
        words = set(words_of(line[1:].lower())) - {" "}
        if line.startswith("-"):
            removed[place] = words
        elif not line.startswith("+"):
            removed = {}
        elif removed and words:
            likeness, nearest = max((len(old & words) / len(old | words), -at) for at, old in removed.items())
            if likeness >= 1 / 3:
                edits.append((-nearest, place))
                del removed[-nearest]
    return edits

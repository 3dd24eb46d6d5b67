"""A change as a list of edits, of which any subset can be made."""

import io
import re
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from evalkit.blame.align import align, overlap
from evalkit.blame.lines import Edit, Line
from evalkit.core.blame import Excerpt

# The content of each file, by its path in the repository. None: there is no such file.
Files = Mapping[str, bytes | None]

# Stand in place of a hunk's number.
_WHOLE, _RENAME, _LINE_ENDS = -3, -2, -1
# A larger file is one edit.
_MOST_BYTES, _MOST_LINES = 1_000_000, 10_000
# Where more pairs of a deleted and a new file would have to be compared, no rename is looked for.
_MOST_RENAME_PAIRS = 10_000
_ADDRESS = re.compile(r"https?://|(?i:base_?url|api_?base|endpoint)|_URL\b|_HOST\b")
_KEY = re.compile(r"(?i:api[_-]?key|auth_?token|authorization|bearer)|_(?:KEY|TOKEN|SECRET)\b|\bsk-")


class Change:
    def __init__(self, old: Files, new: Files) -> None:
        """Both have the same paths."""
        paths = [path for path in sorted(new) if old[path] != new[path]]
        renamed_from = _find_renames(paths, old, new)
        self._files = {
            path: _File(before := renamed_from.get(path, path), path, old[before], new[path])
            for path in paths
            if path not in renamed_from.values()
        }
        self.edits = frozenset(edit for file in self._files.values() for edit in file.edits)

    def apply(self, chosen: Set[Edit]) -> Files:
        """Each changed file with only the chosen edits made."""
        return {path: data for file in self._files.values() for path, data in file.apply(chosen).items()}

    def mixes_services(self, chosen: Set[Edit]) -> bool:
        """Whether making only these edits might send one service's key to another."""
        return bool(self._service_edits & chosen and self._service_edits - chosen)

    @cached_property
    def _service_edits(self) -> set[Edit]:
        addresses, keys = (
            {edit for file in self._files.values() for edit in file.find_edits(pattern)}
            for pattern in (_ADDRESS, _KEY)
        )
        return addresses | keys if addresses and keys else set()

    def excerpts(self, chosen: Set[Edit]) -> list[Excerpt]:
        """The edits as places in the working tree: one for each run of neighbouring lines."""
        paths = sorted({edit.file for edit in chosen})
        return [excerpt for path in paths for excerpt in self._files[path].excerpts(chosen)]


@dataclass
class _File:
    old_path: str
    path: str
    old: bytes | None
    new: bytes | None

    @cached_property
    def edits(self) -> set[Edit]:
        return self._content_edits | ({Edit(self.path, _RENAME)} if self.old_path != self.path else set())

    def apply(self, chosen: Set[Edit]) -> Files:
        made = self._content_edits & chosen
        if made and made != self._content_edits:
            data: bytes | None = _join_lines(line.apply(made) for line in self._lines)
        else:
            data = self.new if made else self.old
        path = self.path if Edit(self.path, _RENAME) in chosen else self.old_path
        return {self.old_path: None, self.path: None} | {path: data}

    def excerpts(self, chosen: Set[Edit]) -> Iterator[Excerpt]:
        last = len(_split_lines(self.new or b""))
        summaries = {
            _WHOLE: "deleted" if self.new is None else "added" if self.old is None else "changed as a whole",
            _RENAME: f"renamed from {self.old_path}",
            _LINE_ENDS: "line ends changed",
        }
        for hunk, summary in summaries.items():
            if Edit(self.path, hunk) in chosen:
                yield Excerpt(file=self.path, lines=(min(1, last), last), summary=summary)

        def is_chosen(line: Line) -> bool:
            return bool(line.edit and line.edit.hunk >= 0 and not chosen.isdisjoint(line.edits))

        for lines in ([*run] for wanted, run in groupby(self._lines, is_chosen) if wanted):
            texts = [line.texts(chosen) for line in lines]
            diff = [f"-{text}" for old, _ in texts for text in old]
            diff += [f"+{text}" for _, new in texts for text in new]
            numbers = [line.number for line in lines if line.new] or [min(lines[0].number, last)]
            yield Excerpt(
                file=self.path,
                lines=(numbers[0], numbers[-1]),
                summary="" if any(line.new for line in lines) else "removed",
                diff=tuple(line.encode(errors="surrogateescape").decode(errors="replace") for line in diff),
            )

    def find_edits(self, pattern: re.Pattern[str]) -> set[Edit]:
        """Those of lines of code or settings that match. A `.env` is not looked into, and always counts."""
        if self._is_dotenv:
            return self.edits
        lines = () if self.path.endswith((".md", ".txt", ".rst", ".lock")) else self._lines
        changed = (line for line in lines if line.edit and line.edit.hunk >= 0)
        return {edit for line in changed if pattern.search(line.old + line.new) for edit in line.edits}

    @property
    def _is_dotenv(self) -> bool:
        return self.path.rpartition("/")[2].startswith(".env")

    @cached_property
    def _content_edits(self) -> set[Edit]:
        edits = {edit for line in self._lines for edit in line.edits}
        return edits or ({Edit(self.path, _WHOLE)} if self.old != self.new else set())

    @cached_property
    def _lines(self) -> list[Line]:
        """Empty where the file changes only as a whole."""
        if self.new is None or self._is_dotenv or not (_is_text(self.old or b"") and _is_text(self.new)):
            return []
        old, new = _split_lines(self.old or b""), _split_lines(self.new)
        lines: list[Line] = []
        number = 1
        # Without their ends, so that a file saved with other line ends still has small hunks.
        runs = align(*([line.rstrip("\r\n") for line in side] for side in (old, new)))
        for hunk, (is_changed, pairs) in enumerate(runs):
            for one, other in pairs:
                line = Line("" if one is None else old[one], "" if other is None else new[other], number)
                if is_changed:
                    line.edit = Edit(self.path, hunk, len(lines))
                elif line.old != line.new and (
                    line.old[-1] == line.new[-1] == "\n" or (one, other) == (len(old) - 1, len(new) - 1)
                ):
                    line.edit = Edit(self.path, _LINE_ENDS)
                else:
                    # It may be the last of one side, and then gets its end only if another follows.
                    line.new = min(line.new, line.old, key=len)
                lines.append(line)
                number += other is not None
        return lines


def _is_text(data: bytes) -> bool:
    return len(data) <= _MOST_BYTES and b"\0" not in data and data.count(b"\n") <= _MOST_LINES


def _split_lines(data: bytes) -> list[str]:
    """At line feeds only, as git does. Bytes that are not UTF-8 are kept."""
    return [line.decode(errors="surrogateescape") for line in io.BytesIO(data)]


def _join_lines(lines: Iterable[str]) -> bytes:
    """A last line without a line end gets one where another line now follows it."""
    kept = [line for line in lines if line]
    end = "\r\n" if any(line.endswith("\r\n") for line in kept) else "\n"
    ended = [line if line.endswith("\n") else line + end for line in kept[:-1]]
    return "".join(ended + kept[-1:]).encode(errors="surrogateescape")


def _find_renames(paths: list[str], old: Files, new: Files) -> dict[str, str]:
    """For each new file that shares half of its lines with a deleted one, the path of that one."""

    def contents(files: Files, others: Files) -> dict[str, set[str]]:
        only_here = {path: data for path in paths if others[path] is None and (data := files[path])}
        return {path: {line.strip() for line in _split_lines(data)} for path, data in only_here.items()}

    deleted = contents(old, new)
    added = contents(new, old) if deleted else {}
    if len(deleted) * len(added) > _MOST_RENAME_PAIRS:
        return {}
    pairs = [(overlap(deleted[one], added[other]), one, other) for one in deleted for other in added]
    renamed_from: dict[str, str] = {}
    for likeness, one, other in sorted(pairs, reverse=True):
        if likeness >= 0.5 and other not in renamed_from and one not in renamed_from.values():
            renamed_from[other] = one
    return renamed_from

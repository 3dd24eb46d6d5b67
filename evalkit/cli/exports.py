"""The files that a command line names for export, read off its words since the parser may refuse them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path

from evalkit.api.exports import refuse_to_overwrite_input, remove_export
from evalkit.core.errors import UsageError, noting

_OPTIONS = ("--markdown", "--junit", "--csv")
_WRITES_NOTHING = {"--help", "-h", "--version", "--dry-run"}


class Exports:
    def __init__(self, arguments: Sequence[str]) -> None:
        words = [word for each in arguments for word in (each.split("=", 1) if each[:2] == "--" else [each])]
        self._writes = _WRITES_NOTHING.isdisjoint(words)
        self._files: list[Path] = []
        self._inputs: list[Path] = []
        # An agent is written file.py:object.
        for before, word in pairwise(words):
            if before in _OPTIONS:
                self._files.append(Path(word))
            elif name := word.rpartition(":")[0] if before == "--agent" else word:
                self._inputs.append(Path(name))

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Only a command that ends with its verdict leaves exports behind."""
        if self._writes:
            # Before any work, since a command that is killed cannot clean up.
            self._remove()
            for file in self._files:
                refuse_to_overwrite_input(file, self._inputs)
        try:
            yield
        except BaseException:
            with suppress(UsageError):
                self._remove()
            raise

    def _remove(self) -> None:
        problems: list[str] = []
        for file in self._files:
            with noting(problems):
                remove_export(file)
        if problems:
            raise UsageError(*problems)

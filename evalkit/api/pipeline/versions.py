"""Loads the agent from copies of the project in which only some edits of a change are made."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Self

from evalkit.api.pipeline.checkouts import plan_checkout
from evalkit.api.pipeline.plan import Plan
from evalkit.blame.change import Change
from evalkit.blame.trials import Version
from evalkit.errors import UsageError
from evalkit.git import Repository, check_out
from evalkit.run.pool import Pool
from evalkit.text.words import plural, some_of

# Each has a copy of the project and a process.
_MOST_OPEN = 3


class Versions:
    """Use it in a `with` block, at whose end its copies and workers are gone."""

    def __init__(
        self, plan: Plan, repository: Repository, commit: str, change: Change, announce: Callable[[str], None]
    ) -> None:
        """`plan` is the working tree's, and scores the trials of every version."""
        self.plan = plan
        self.whole = change.edits
        self._repository = repository
        self._commit = commit
        self._change = change
        self._announce = announce
        # The most recently used comes last.
        self._open: dict[Version, tuple[Pool, ExitStack]] = {}
        self._unloadable: set[Version] = set()
        # Why a version could not run.
        self.problems: dict[Version, str] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self._open:
            self._close(next(iter(self._open)))

    def find_pool(self, version: Version) -> Pool | None:
        """None if the version does not load."""
        if version in self._open:
            self._open[version] = self._open.pop(version)
        elif version not in self._unloadable:
            if len(self._open) == _MOST_OPEN:
                self._close(next(iter(self._open)))
            self._announce(f"Trying {self._describe(version)}")
            try:
                self._open[version] = self._start(version)
            except UsageError as error:
                self._unloadable.add(version)
                self.problems[version] = "; ".join(error.problems)
        return self._open[version][0] if version in self._open else None

    def _start(self, version: Version) -> tuple[Pool, ExitStack]:
        if self._change.mixes_services(version):
            raise UsageError("it might send one service's key to another")
        with ExitStack() as stack:
            files = self._change.apply(version)
            checkout = stack.enter_context(check_out(self._repository, self._commit, files))
            return stack.enter_context(plan_checkout(self.plan, checkout)).pool, stack.pop_all()

    def _close(self, version: Version) -> None:
        self._open.pop(version)[1].close()

    def _describe(self, version: Version) -> str:
        left_out = self.whole - version
        if not (version and left_out):
            return "the whole change" if version else "the old commit"
        word, edits = ("only", version) if len(version) < len(left_out) else ("without", left_out)
        places = some_of([excerpt.place for excerpt in self._change.excerpts(edits)], 3)
        return f"{word} {plural(len(edits), 'edit')}, at {places}"

"""A suite: valid cases with the defaults applied, and the ways to select some of them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from evalkit.core.case import Case
from evalkit.core.errors import UsageError
from evalkit.core.jsontext import digest
from evalkit.core.validation import did_you_mean


@dataclass(frozen=True)
class Suite:
    cases: tuple[Case, ...]
    places: Mapping[str, str]
    # Only part of the suite was asked for.
    filtered: bool = False

    def where(self, case_id: str) -> str:
        """`file:line`."""
        return self.places[case_id]

    def select(self, tags: Collection[str] = (), ids: Collection[str] = ()) -> "Suite":
        """The cases that have any of `tags` and are among `ids`."""
        if not tags and not ids:
            return self
        self._refuse_unknown(tags, ids)
        tags, ids = set(tags), set(ids)
        cases = [
            case
            for case in self.cases
            if (not tags or not tags.isdisjoint(case.tags)) and (not ids or case.id in ids)
        ]
        if not cases:
            raise UsageError("--tag and --case select no case together: none of those cases has such a tag")
        return replace(self, cases=tuple(cases), filtered=True)

    def shard(self, index: int, count: int) -> "Suite":
        """A case stays in its shard whatever the others are, so a shard may draw no case."""
        if not 1 <= index <= count:
            raise UsageError(f"--shard {index}/{count}: the first number must be from 1 to the second")
        return replace(self, cases=tuple(c for c in self.cases if int(digest(c.id), 16) % count == index - 1))

    def _refuse_unknown(self, tags: Collection[str], ids: Collection[str]) -> None:
        """A misspelt name among good ones would silently leave its cases untested."""
        filters = (
            ("--tag", tags, {tag for case in self.cases for tag in case.tags}),
            ("--case", ids, {case.id for case in self.cases}),
        )
        problems = [
            f"{option} {name!r} selects no case{did_you_mean(name, known)}"
            for option, names, known in filters
            for name in names
            if name not in known
        ]
        if problems:
            raise UsageError(*problems)

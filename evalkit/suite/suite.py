"""Valid cases with the defaults merged in, and the ways to choose some of them."""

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

    def select(
        self, tags: Collection[str] = (), ids: Collection[str] = (), shard: tuple[int, int] | None = None
    ) -> "Suite":
        """The cases that have any of `tags`, are among `ids`, and fall in the shard (which of how many)."""
        if not tags and not ids and shard is None:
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
        return replace(self, cases=tuple(cases if shard is None else _in_shard(cases, *shard)), filtered=True)

    def _refuse_unknown(self, tags: Collection[str], ids: Collection[str]) -> None:
        """One misspelt name among good ones would otherwise leave its cases untested, unseen."""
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


def _in_shard(cases: list[Case], index: int, count: int) -> list[Case]:
    if not 1 <= index <= count:
        raise UsageError(f"--shard {index}/{count}: the first number must be from 1 to the second")
    chosen = [case for case in cases if int(digest(case.id), 16) % count == index - 1]
    if not chosen:
        raise UsageError(f"--shard {index}/{count} selects no case of the {len(cases)}; use fewer shards")
    return chosen

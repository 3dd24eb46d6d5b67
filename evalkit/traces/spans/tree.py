"""The spans of one trace as a tree."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from evalkit.core.usage import Usage
from evalkit.traces.shapes import Misshapen, expecting_shape
from evalkit.traces.spans.conventions import facts_of
from evalkit.traces.spans.facts import AGENT, CHAIN, MODEL, Facts
from evalkit.traces.spans.span import Span

MAX_DEPTH = 400


@dataclass(eq=False, slots=True)
class Branch:
    span: Span
    facts: Facts
    parent: "Branch | None" = None
    children: list["Branch"] = field(default_factory=list)

    def ancestors(self) -> Iterator["Branch"]:
        branch = self.parent
        while branch is not None:
            yield branch
            branch = branch.parent

    def nearest(self, *kinds: str) -> "Branch | None":
        return next((branch for branch in self.ancestors() if branch.facts.kind in kinds), None)

    def covers(self, other: "Branch", slack: int = 0) -> bool:
        return self.span.start <= other.span.start and other.span.end <= self.span.end + slack

    @property
    def seconds(self) -> float | None:
        return (self.span.end - self.span.start) / 1e9 or None

    @property
    def failed(self) -> bool:
        """A model call that gave no reply."""
        return self.facts.error is not None and not self.facts.replies

    def usage_parts(self) -> list[Usage | None]:
        """Each model call's usage. A parent's total stands in only where its children's is incomplete."""
        facts = self.facts
        parts = [part for child in self.children for part in child.usage_parts()]
        if facts.kind == MODEL:
            return parts if self.failed and facts.usage is None else [facts.usage, *parts]
        if facts.kind in (AGENT, CHAIN) and facts.usage and not (parts and all(parts)):
            return [facts.usage]
        return parts


def grow(spans: Sequence[Span]) -> list[Branch]:
    """All the branches, in order of time."""
    by_id = {span.id: Branch(span, _facts(span)) for span in spans}
    branches = sorted(by_id.values(), key=lambda branch: (branch.span.start, branch.span.end))
    for branch in branches:
        parent = by_id.get(branch.span.parent_id)
        if parent and parent is not branch and (not branch.children or branch not in parent.ancestors()):
            _attach(branch, parent)
    _adopt_orphans(branches)
    _refuse_if_too_deep(branches)
    return branches


def _refuse_if_too_deep(branches: Sequence[Branch]) -> None:
    level = [branch for branch in branches if branch.parent is None]
    for _ in range(MAX_DEPTH):
        if not (level := [child for branch in level for child in branch.children]):
            return
    raise ValueError(f"spans are nested deeper than the limit of {MAX_DEPTH} levels")


def _facts(span: Span) -> Facts:
    try:
        with expecting_shape():
            return facts_of(span)
    except Misshapen as error:
        raise ValueError(f"span {span.id} ({span.name}): {error}") from error


def _attach(branch: Branch, parent: Branch) -> None:
    branch.parent = parent
    parent.children.append(branch)


def _adopt_orphans(branches: Sequence[Branch]) -> None:
    """Where the links were lost, a span belongs to the agent or chain within whose time it ran."""
    around: list[Branch] = []
    orphans = (branch for branch in branches if branch.parent is None)
    for orphan in sorted(orphans, key=lambda branch: (branch.span.start, -branch.span.end)):
        while around and not around[-1].covers(orphan):
            around.pop()
        if around:
            _attach(orphan, around[-1])
        if orphan.facts.kind in (AGENT, CHAIN):
            around.append(orphan)

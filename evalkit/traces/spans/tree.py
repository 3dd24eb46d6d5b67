"""The spans of one trace as a tree, in which each model call and each tool call stands once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from evalkit.core.usage import Usage
from evalkit.traces.shapes import Misshapen, decoded, expecting_shape
from evalkit.traces.spans.conventions import facts_of
from evalkit.traces.spans.facts import AGENT, CHAIN, MODEL, TOOL, Facts
from evalkit.traces.spans.span import Span

# The kind of a span that only repeats another.
REPEAT = "repeat"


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

    def covers(self, other: "Branch") -> bool:
        return self.span.start <= other.span.start and other.span.end <= self.span.end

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
    _merge_nested(branches)
    _merge_twins([branch for branch in branches if branch.facts.kind == MODEL])
    return branches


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


def _merge_nested(branches: Sequence[Branch]) -> None:
    """A framework and the SDK under it each open a span for the same call."""
    inside: dict[Branch, list[Branch]] = {}
    for branch in branches:
        outer = branch.nearest(MODEL, TOOL, AGENT) if branch.facts.kind in (MODEL, TOOL) else None
        if outer and outer.facts.kind == branch.facts.kind:
            inside.setdefault(outer, []).append(branch)
    for outer in sorted(inside, key=lambda branch: -sum(1 for _ in branch.ancestors())):
        inner = inside[outer]
        if outer.facts.kind == TOOL:
            if len(inner) == 1 and _is_same_call(outer.facts, inner[0].facts):
                _merge(outer, inner[0])
        elif len(inner) == 1 and inner[0].facts.kind == MODEL:
            # The inner one is nearer to the wire.
            outer.facts, inner[0].facts = inner[0].facts, outer.facts
            _merge(outer, inner[0])
        else:
            outer.facts.kind = CHAIN  # it wraps a loop, or retries


def _is_same_call(outer: Facts, inner: Facts) -> bool:
    if outer.call_id and inner.call_id:
        return outer.call_id == inner.call_id
    same_input = None in (outer.input, inner.input) or decoded(outer.input) == decoded(inner.input)
    return outer.tool == inner.tool and same_input


def _merge_twins(models: Sequence[Branch]) -> None:
    """Two instrumentations that do not share a context report one call side by side."""
    for one, other in pairwise(models):
        if one.facts.kind != MODEL or one.span.name == other.span.name or not one.covers(other):
            continue
        ids = one.facts.response_id, other.facts.response_id
        counts = [
            usage and (usage.input_tokens, usage.output_tokens)
            for usage in (one.facts.usage, other.facts.usage)
        ]
        if ids[0] == ids[1] if all(ids) else counts[0] and counts[0] == counts[1]:
            _merge(one, other)


def _merge(kept: Branch, repeat: Branch) -> None:
    kept.facts.fill(repeat.facts)
    repeat.facts = Facts(kind=REPEAT)

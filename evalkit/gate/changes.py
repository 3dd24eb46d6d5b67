"""What differs between two runs' models, parameters, prompts, tools and rubrics."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from evalkit.core.run import Snapshot, SnapshotChange
from evalkit.text.differences import shorten_pair
from evalkit.text.jsontext import to_json
from evalkit.text.words import plural

# A prompt that holds the case's own data differs for every case, and the first few are enough.
_MOST_PROMPTS = 5
_MOST_LINES = 200


def snapshot_changes(old: Snapshot, new: Snapshot) -> tuple[SnapshotChange, ...]:
    # What is read off the traces is missing from a run that did not take in the whole suite.
    whole = not new.partial
    changes = [*_compare_models(old, new), *_compare_values("agent", old.agent, new.agent)]
    for name in sorted(old.params.keys() | new.params.keys()):
        before, now = (to_json(side.params[name]) if name in side.params else "unset" for side in (old, new))
        if old.params.get(name) != new.params.get(name):
            changes += _compare_values(f"parameter {name}", before, now)
    if old.prompts and new.prompts:
        changes += _compare_prompts(old.prompts, new.prompts, whole)
    if old.tools and new.tools:
        changes += _compare_texts("tool", _tool_texts(old.tools), _tool_texts(new.tools), whole)
    if old.judge and new.judge:
        changes += _compare_values("judge", ", ".join(old.judge.models), ", ".join(new.judge.models))
        changes += _compare_texts("rubric", old.judge.rubrics, new.judge.rubrics, whole)
    return tuple(changes)


def _compare_models(old: Snapshot, new: Snapshot) -> Iterator[SnapshotChange]:
    if old.model and new.model and old.model != new.model:
        yield from _compare_values("model", old.model, new.model)
    elif old.models_seen and new.models_seen and not set(new.models_seen) <= set(old.models_seen):
        # The same name may lead to a newer version, and an agent may choose its own model.
        yield from _compare_values("model", ", ".join(old.models_seen), ", ".join(new.models_seen))
    elif bool(old.model) != bool(new.model) and not (old.models_seen and new.models_seen):
        yield from _compare_values("model", old.model or "unset", new.model or "unset")


def _compare_values(subject: str, before: str | None, now: str | None) -> Iterator[SnapshotChange]:
    if before and now and before != now:
        yield SnapshotChange(subject=subject, summary=" → ".join(shorten_pair(before, now, 120)))


def _compare_prompts(old: Sequence[str], new: Sequence[str], whole: bool) -> Iterator[SnapshotChange]:
    """Prompts have no names, so each new one is set beside the old one that it is most like."""
    known, kept = set(old), set(new)
    gone = [prompt for prompt in old if prompt not in kept][: _MOST_PROMPTS * 4]
    for prompt in [prompt for prompt in new if prompt not in known][:_MOST_PROMPTS]:
        likeness = {other: difflib.SequenceMatcher(None, other, prompt).quick_ratio() for other in gone}
        nearest = max(gone, key=likeness.__getitem__, default=None)
        yield _diff("prompt", nearest, prompt)
        gone = [other for other in gone if other != nearest]
    if whole and kept <= known:
        yield from (_diff("prompt", prompt, None) for prompt in gone[:_MOST_PROMPTS])


def _tool_texts(tools: Sequence[dict[str, Any]]) -> dict[str, str]:
    texts: dict[str, str] = {}
    for tool in tools:
        function = dict(tool.get("function", tool))
        name, description = function.pop("name", ""), function.pop("description", None) or ""
        texts.setdefault(name, f"{description}\n{to_json(function, indent=2, sort_keys=True)}")
    return texts


def _compare_texts(
    kind: str, old: Mapping[str, str], new: Mapping[str, str], whole: bool
) -> Iterator[SnapshotChange]:
    for name in sorted(new.keys() | (old.keys() if whole else set())):
        if old.get(name) != new.get(name):
            yield _diff(f"{kind} {name}", old.get(name), new.get(name))


def _diff(subject: str, before: str | None, now: str | None) -> SnapshotChange:
    hunks = list(
        difflib.unified_diff((before or "").splitlines(), (now or "").splitlines(), n=2, lineterm="")
    )
    # The first three lines are headers, and each later one marks a gap.
    lines = [" …" if line.startswith("@@") else line for line in hunks[3:]]
    added, removed = (sum(line.startswith(sign) for line in lines) for sign in "+-")
    counts = [
        f"{plural(count, 'line')} {verb}" for count, verb in ((added, "added"), (removed, "removed")) if count
    ]
    summary = (
        "added" if before is None else "removed" if now is None else ", ".join(counts) or "line ends changed"
    )
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = [f" … {plural(len(lines) - _MOST_LINES, 'more line')}"]
    return SnapshotChange(subject=subject, summary=summary, diff=tuple(lines))

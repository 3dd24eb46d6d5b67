"""What triage found in many traces, for the terminal and as JSON."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from rich.console import Console

from evalkit.core.result import Outcome
from evalkit.report.terminal import print_line
from evalkit.scorers.causes import Cause
from evalkit.text.words import plural, shorten, some_of

# Warnings are slow to find and are not added, so they are looked for in this many traces only.
TRACES_FOR_WARNINGS = 1000
_MOST_ERRORS = 3


@dataclass
class Group:
    title: str
    causes: list[Cause]
    size: int
    # Of one of its traces: `where`, `input`, `step` and `reason`.
    example: dict[str, Any]
    # The new cases, as they stand in the library.
    added: list[dict[str, Any]] = field(default_factory=list)
    # The ids of the library's cases that stand for it without being added for it now.
    known: list[str] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)


@dataclass
class Triage:
    outcomes: Counter[Outcome] = field(default_factory=Counter)
    groups: list[Group] = field(default_factory=list)
    # How many traces had no failure and a warning, by the first check that warned.
    warnings: Counter[str] = field(default_factory=Counter)
    # How many could not be decided, by the reason.
    errors: Counter[str] = field(default_factory=Counter)
    # Something asks for the judge, which was left out.
    skipped_judge: bool = False
    # How many fit none of the cases that were named.
    without_case: int = 0
    file: str = ""
    dry_run: bool = False


def triage_json(triage: Triage) -> dict[str, Any]:
    return {
        "traces": triage.outcomes.total(),
        "passed": triage.outcomes["pass"],
        "failed": triage.outcomes["fail"],
        "errors": triage.outcomes["error"],
        "groups": [_group_json(group) for group in triage.groups],
        "warnings": dict(triage.warnings.most_common()),
        "undecided": dict(triage.errors.most_common()),
        "without_case": triage.without_case,
        "judge_skipped": triage.skipped_judge,
    }


def _group_json(group: Group) -> dict[str, Any]:
    return {
        "title": group.title,
        "size": group.size,
        "causes": [{key: value or None for key, value in cause._asdict().items()} for cause in group.causes],
        "example": group.example,
        "added": [record["id"] for record in group.added],
        "known": group.known,
        "refused": group.refusals,
    }


def print_triage(triage: Triage, console: Console) -> None:
    outcomes, verb = triage.outcomes, "Would add" if triage.dry_run else "Added"
    counts = [f"{outcomes['fail']:,} failed", f"{outcomes['pass']:,} showed no fault"]
    counts += [f"{outcomes['error']:,} could not be decided"] if outcomes["error"] else []
    print_line(console, (f"{plural(outcomes.total(), 'trace')}: {', '.join(counts)}.", "bold"))
    width = max((len(f"{group.size:,}") for group in triage.groups), default=0)
    for group in triage.groups:
        print_line(console)
        print_line(console, (f"{group.size:>{width},}  {group.title}", "bold"))
        for line in _about(group, verb):
            print_line(console, " " * (width + 2), line)
    print_line(console)
    for reason, count in triage.errors.most_common(_MOST_ERRORS):
        print_line(console, ("Undecided", "yellow"), f" ({count:,}): {reason}")
    if triage.warnings:
        listed = ", ".join(f"{name} ({count:,})" for name, count in triage.warnings.most_common())
        advice = "To group them too, set their `levels` to fail in `defaults` or --expect."
        among = f", of the first {TRACES_FOR_WARNINGS:,}" if outcomes.total() > TRACES_FOR_WARNINGS else ""
        print_line(console, ("Only warned", "yellow"), f"{among}: {listed}. {advice}")
    if triage.without_case:
        remark = "only the defaults and the checks that need no case were tried on them."
        print_line(console, ("No case fits", "yellow"), f" ({triage.without_case:,}): {remark}")
    if triage.skipped_judge:
        print_line(
            console, ("Not judged", "yellow"), ": no model was asked. --judge-model has the judge asked."
        )
    added = sum(len(group.added) for group in triage.groups)
    ending = f"{verb} {plural(added, 'case')} to {triage.file} as open." if added else "Nothing new to add."
    print_line(console, ending)


def _about(group: Group, verb: str) -> list[str]:
    example = group.example
    step = f", step {example['step']}" if example["step"] else ""
    lines = [
        f"Example: {example['where']}{step}: “{example['input']}”",
        f"  {shorten(example['reason'], 200)}",
    ]
    if group.added:
        lines.append(f"{verb}: {some_of([record['id'] for record in group.added])}")
    if group.known:
        lines.append(f"Covered by: {some_of(group.known)}")
    return lines + [f"Refused: {refusal}" for refusal in group.refusals[:1]]

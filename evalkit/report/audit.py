"""What an audit found, for the terminal and as JSON."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from rich.console import Console

from evalkit.report.terminal import print_line, print_table
from evalkit.text.jsontext import to_json
from evalkit.text.words import plural, shorten, some_of
from evalkit.traces.damage import DamageKind

# `needs_judge`: only its judge could notice, and was not asked. `not_audited`: it has no passing trace.
AuditStatus = Literal["sound", "toothless", "needs_judge", "undecided", "not_audited"]

_MOST_CASES = 30
_TITLES: dict[DamageKind, str] = {
    "dropped_call": "A call is dropped",
    "changed_argument": "An argument is changed",
    "changed_number": "The answer's numbers are changed",
    "swapped_answer": "Another case's answer is given",
    "useless_answer": "The answer says nothing",
    "empty_answer": "The answer is empty",
    "changed_state": "The end state is changed",
}
_OPEN: dict[AuditStatus, str] = {
    "needs_judge": "Only a judge could notice damage; ask it with --judge",
    "undecided": "Not decided",
    "not_audited": "Not audited",
}


@dataclass(frozen=True)
class TriedDamage:
    kind: DamageKind
    target: str | None
    # None: scoring ended in an error.
    noticed: bool | None


@dataclass(frozen=True)
class CaseAudit:
    id: str
    # The file and line.
    place: str
    status: AuditStatus
    reason: str = ""
    damages: list[TriedDamage] = field(default_factory=list)
    # For a toothless case: keys to add to its `expect`.
    suggestion: dict[str, Any] | None = None


@dataclass(frozen=True)
class Audit:
    # The folder of the run whose traces were damaged.
    run: str
    cases: list[CaseAudit]
    uncovered_tools: list[str]

    def with_status(self, status: AuditStatus) -> list[CaseAudit]:
        return [case for case in self.cases if case.status == status]

    @property
    def verdict(self) -> Literal["pass", "fail", "inconclusive"]:
        if self.with_status("toothless"):
            return "fail"
        return "pass" if self.with_status("sound") and not self.with_status("undecided") else "inconclusive"


def audit_json(audit: Audit) -> dict[str, Any]:
    toothless = [case.id for case in audit.with_status("toothless")]
    return {"verdict": audit.verdict, "toothless": toothless, **asdict(audit)}


def print_audit(audit: Audit, console: Console) -> None:
    print_line(console, f"Damaged the passing traces of {audit.run}, and scored them again.\n")
    headers = ["Damage", "Cases that notice", "Missed by"]
    print_table(console, filter(None, (_damage_row(audit, kind) for kind in _TITLES)), headers, figures=[1])
    for status, title in _OPEN.items():
        by_reason: dict[str, list[str]] = {}
        for case in audit.with_status(status):
            by_reason.setdefault(case.reason, []).append(shorten(case.id, 60))
        for reason, ids in list(by_reason.items())[:_MOST_CASES]:
            print_line(console, (f"\n{title}", "yellow"), reason and f" ({reason})", f": {some_of(ids)}")
    if tools := [shorten(tool, 60) for tool in audit.uncovered_tools]:
        print_line(console, ("\nTools that no case covers", "yellow"), f": {some_of(tools, _MOST_CASES)}")
    toothless = audit.with_status("toothless")
    for case in toothless[:_MOST_CASES]:
        print_line(console, (f"\n{shorten(case.id)}", "bold red"), (f"  {case.place}", "dim"))
        print_line(console, f"  {case.reason}")
        if case.suggestion:
            print_line(console, "  Add to its expect: ", (shorten(to_json(case.suggestion), 1000), "cyan"))
    if len(toothless) > _MOST_CASES:
        print_line(console, f"\n… and {len(toothless) - _MOST_CASES:,} more; --json lists them all.")
    audited = len(toothless) + len(audit.with_status("sound"))
    summary = f"{len(toothless):,} toothless of {plural(audited, 'case')} audited"
    rest = f"; {len(audit.cases) - audited:,} left open." if audited < len(audit.cases) else "."
    print_line(console, (f"\n{summary}{rest}", "bold"))


def _damage_row(audit: Audit, kind: DamageKind) -> list[str] | None:
    """A case notices a kind of damage if it notices each one of that kind."""
    tried = {case.id: [each for each in case.damages if each.kind == kind] for case in audit.cases}
    total = sum(map(bool, tried.values()))
    missed = [shorten(name, 40) for name, each in tried.items() if not all(one.noticed for one in each)]
    return [_TITLES[kind], f"{total - len(missed):,} of {total:,}", some_of(missed, 2)] if total else None

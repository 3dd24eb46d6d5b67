"""The failure library's cases in a run, by status, kind and age."""

from collections import Counter
from dataclasses import dataclass
from datetime import UTC, date, datetime

from evalkit.core.case import MOST_PRESSING_FIRST, FailureRecord
from evalkit.report.view import CaseView, RunView
from evalkit.report.wording import kind_name

_AGES = {7: "under a week", 30: "a week to a month", 90: "one to three months"}
_OLDER, _UNDATED = "over three months", "no date"


@dataclass(frozen=True, slots=True)
class LibraryEntry:
    case: CaseView
    record: FailureRecord
    # From when it was first seen to this run.
    days: int | None

    @property
    def kind(self) -> str:
        return kind_name(self.record.kind or "not given")

    @property
    def age(self) -> str:
        if self.days is None:
            return _UNDATED
        return next((name for days, name in _AGES.items() if self.days < days), _OLDER)


def library_entries(view: RunView) -> list[LibraryEntry]:
    """The reopened, the open and the fixed, each with the oldest first."""
    today = (view.run.snapshot.started or datetime.now(UTC)).date()
    entries = []
    for case in view.cases:
        if status := case.record.failure_status:
            written = view.stored.cases.get(case.id)
            record = (written and written.failure) or FailureRecord(status=status)
            entries.append(LibraryEntry(case, record, _days(record.first_seen, today)))
    return sorted(
        entries, key=lambda entry: (MOST_PRESSING_FIRST.index(entry.record.status), -(entry.days or 0))
    )


def library_counts(entries: list[LibraryEntry]) -> dict[str, list[tuple[str, int]]]:
    ages = Counter(entry.age for entry in entries)
    return {
        "By status": list(Counter(entry.record.status for entry in entries).items()),
        "By kind": Counter(entry.kind for entry in entries).most_common(),
        "By age": [(age, ages[age]) for age in (*_AGES.values(), _OLDER, _UNDATED) if ages[age]],
    }


def _days(first_seen: date | None, today: date) -> int | None:
    return None if first_seen is None else max((today - first_seen).days, 0)

"""The section on the failure library's cases: by status, kind and age."""

from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple
from urllib.parse import quote

from evalkit.core.case import MOST_PRESSING_FIRST, FailureRecord
from evalkit.report.blocks import Block, Column, Counts, Phrase, Table, hint
from evalkit.report.formatting import kind_name
from evalkit.report.view import CaseView, RunView
from evalkit.text.words import plural, shorten

_AGES = {7: "under a week", 30: "a week to a month", 90: "one to three months"}
_OLDER, _UNDATED = "over three months", "no date"
_MOST_ROWS = 500
_STATUSES = ("back", *MOST_PRESSING_FIRST)


class _Entry(NamedTuple):
    case: CaseView
    record: FailureRecord
    status: str
    kind: str
    # From when it was first seen to this run.
    days: int | None


def failure_library(view: RunView) -> Iterator[Block]:
    entries = sorted(_entries(view), key=lambda e: (_STATUSES.index(e.status), -(e.days or 0)))
    if not entries:
        return
    yield hint(
        "Failures that were seen once and kept as cases. An open one runs but cannot fail the run. Once it "
        "passes reliably, `evalkit failures sync` marks it fixed. One that then fails is back, and the same "
        "command reopens it. Fixed and reopened ones are gated."
    )
    ages = Counter(_age(entry.days) for entry in entries)
    groups = {
        "status": list(Counter(entry.status for entry in entries).items()),
        "kind": Counter(entry.kind for entry in entries).most_common(),
        "age": [(age, ages[age]) for age in (*_AGES.values(), _OLDER, _UNDATED) if ages[age]],
    }
    for by, counts in groups.items():
        yield Counts(f"by-{by}", f"By {by}", [(Phrase(shorten(name, 60)), count) for name, count in counts])
    columns = [Column("Status"), Column("Case"), Column("Kind", "wide-only"), Column("Age", "figure")]
    yield Table([*columns, Column("This run")], [_row(entry) for entry in entries[:_MOST_ROWS]])
    if len(entries) > _MOST_ROWS:
        yield hint(f"The first {_MOST_ROWS} are shown; `evalkit failures list` gives them all.")


def _entries(view: RunView) -> Iterator[_Entry]:
    today = (view.run.snapshot.started or datetime.now(UTC)).date()
    for case in view.cases:
        if (status := case.record.failure_status) and case.failure_status:
            written = view.stored.cases.get(case.id)
            record = (written and written.failure) or FailureRecord(status=status)
            days = None if record.first_seen is None else max((today - record.first_seen).days, 0)
            yield _Entry(case, record, case.failure_status, kind_name(record.kind or "not given"), days)


def _age(days: int | None) -> str:
    return _UNDATED if days is None else next((name for most, name in _AGES.items() if days < most), _OLDER)


def _row(entry: _Entry) -> list[Phrase]:
    case, record = entry.case, entry.record
    return [
        Phrase(entry.status, f"badge {entry.status}"),
        Phrase(shorten(case.id, 200), "id", f"#case?id={quote(case.id)}", shorten(record.note, 240)),
        Phrase(shorten(entry.kind, 40)),
        Phrase("" if entry.days is None else plural(entry.days, "day"), note=str(record.first_seen or "")),
        Phrase(case.outcome, f"badge {case.outcome.replace(' ', '-')}"),
    ]

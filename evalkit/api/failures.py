"""`evalkit failures list` and `sync`: list the known failures, and update their status from a run."""

from dataclasses import dataclass
from datetime import date, datetime

from evalkit.core.case import MOST_PRESSING_FIRST, Case, FailureStatus
from evalkit.core.result import CaseResults
from evalkit.core.settings import Settings
from evalkit.errors import UsageError
from evalkit.files.disk import display_path
from evalkit.secrets import Redactor, unnumber
from evalkit.store import find_run, open_run
from evalkit.suite.library import Entry, edit_failures, lock_library, read_library
from evalkit.suite.suite import with_defaults
from evalkit.text.jsontext import digest
from evalkit.text.words import plural


@dataclass(frozen=True)
class StatusUpdate:
    entry: Entry
    status: FailureStatus
    reason: str

    @property
    def changed(self) -> bool:
        return self.status != self.entry.failure.status


def today() -> date:
    return datetime.now().astimezone().date()


def list_failures(
    settings: Settings, status: FailureStatus | None = None, kind: str | None = None
) -> list[Entry]:
    """By status, the most pressing first, then by kind, then the oldest first."""
    entries = read_library(settings.case_paths).entries
    return sorted(
        (e for e in entries if status in (None, e.failure.status) and kind in (None, e.failure.kind)),
        key=lambda e: (
            MOST_PRESSING_FIRST.index(e.failure.status),
            e.failure.kind or "",
            str(e.failure.first_seen),
        ),
    )


def sync_failures(
    settings: Settings, run: str | None = None, *, min_trials: int = 5, dry_run: bool = False
) -> list[StatusUpdate]:
    """Mark as fixed what passed `min_trials` trials and failed none, and as reopened what broke again."""
    if min_trials < 1:
        raise UsageError("--min-trials must be at least 1")
    stored = open_run(find_run(settings.runs_folder, run))
    if stored.decision is None or stored.run.snapshot.doubts:
        cause = "; ".join(stored.run.snapshot.doubts) or "it is not a finished run"
        raise UsageError(f"{display_path(stored.folder)}: cannot settle a failure's status: {cause}")
    redactor = settings.redactor()
    with lock_library(settings):
        synced = []
        for entry in read_library(settings.case_paths).entries:
            case = with_defaults(entry.case, settings.defaults)
            status, ran = entry.failure.status, stored.run.cases.get(case.id)
            if ran is None or not ran.results:
                synced.append(StatusUpdate(entry, status, "not in this run"))
            elif ran.task_digest != case.task_digest or _expects_differ(
                case, stored.cases[case.id], redactor
            ):
                synced.append(StatusUpdate(entry, status, "edited since this run"))
            else:
                synced.append(StatusUpdate(entry, *_status_after(status, ran, min_trials)))
        if not dry_run:
            edit_failures((each.entry, {"status": each.status}) for each in synced if each.changed)
    return synced


def find_back(settings: Settings) -> set[str]:
    """The ids of the fixed failures that failed in the latest run, which a sync would reopen."""
    try:
        updates = sync_failures(settings, dry_run=True)
    except UsageError:  # There is no run that could say.
        return set()
    return {each.entry.case.id for each in updates if each.changed and each.status == "reopened"}


def _expects_differ(case: Case, as_run: Case, redactor: Redactor) -> bool:
    """Compared directly, since the scoring digest also changes with a run's --judge-model."""
    now, then = ([expect.model_dump(mode="json") for expect in each.expects] for each in (case, as_run))
    return digest(unnumber(redactor.mask(now))) != digest(unnumber(redactor.mask(then)))


def _status_after(status: FailureStatus, ran: CaseResults, min_trials: int) -> tuple[FailureStatus, str]:
    tally = ran.tally
    score = f"passed {tally.passed} of {plural(tally.trials, 'trial')}"
    if status == "fixed":
        # A run from before the fix says nothing about it.
        broke = tally.failed and ran.failure_status != "open"
        return ("reopened" if broke else status), score
    if tally.passed < tally.trials:
        return status, score
    if tally.trials < min_trials:
        return status, f"{score}; {min_trials} are needed, so run it with --trials {min_trials}"
    return "fixed", score

"""Where a new failure comes from: a failed trial, a recorded trace, or words typed by hand."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime
from pathlib import Path
from typing import Any

from evalkit.core.case import Case
from evalkit.core.errors import UsageError
from evalkit.core.files import shown
from evalkit.core.secrets import restore
from evalkit.core.secrets.origins import read_origins
from evalkit.core.secrets.stored import MaskedCase, MaskedTrace
from evalkit.core.settings import Settings
from evalkit.core.trace import Trace
from evalkit.core.validation import did_you_mean
from evalkit.core.words import plural
from evalkit.store import find_run, open_run
from evalkit.store.records import plain
from evalkit.suite import load_suite
from evalkit.suite.draft import draft_task
from evalkit.traces import read_traces, trace_from


def today() -> date:
    return datetime.now().astimezone().date()


@dataclass(frozen=True)
class Sighting:
    # The keys of a case that the source gives: the input at least.
    case: dict[str, Any]
    # None for an input that came with no record of what the agent did.
    trace: Trace | None
    seen: date = field(default_factory=today)
    # The case whose trial failed.
    origin: str | None = None


def find_sighting(
    settings: Settings,
    source: str | None = None,
    *,
    case: str | None = None,
    trial: int | None = None,
    index: int | None = None,
    input: str | None = None,
    observed: str | None = None,
) -> Sighting:
    """`source` is a file of traces, or a run; with only `case`, it is the latest run."""
    if observed is not None and (source or case):
        raise UsageError("--observed goes with --input alone: a run or a trace says what the agent did")
    if source and Path(source).suffix and not Path(source).is_dir():
        trace = _recorded_trace(Path(source), case, trial, index)
        return Sighting(draft_task(trace) if input is None else {"input": input}, trace)
    if source or case:
        if case is None or input is not None or index is not None:
            raise UsageError(
                "to add a failed trial of a run, give --case ID, and neither --input nor --index"
            )
        return _failed_trial(settings, find_run(settings.runs_folder, source), case, trial)
    if input is None:
        raise UsageError("name what failed: a file of traces, --case ID of the latest run, or --input TEXT")
    return Sighting({"input": input}, None if observed is None else trace_from(observed, input))


def _recorded_trace(path: Path, case: str | None, trial: int | None, index: int | None) -> Trace:
    traces = read_traces(path)
    chosen = [
        trace
        for position, trace in enumerate(traces, 1)
        if case in (None, trace.case) and trial in (None, trace.trial) and index in (None, position)
    ]
    if len(chosen) != 1:
        raise UsageError(
            f"{shown(path)}: {len(chosen)} of its {plural(len(traces), 'trace')} chosen; "
            "choose one with --index N (from 1), or with --case and --trial"
        )
    return chosen[0]


def _failed_trial(settings: Settings, folder: Path, case_id: str, trial: int | None) -> Sighting:
    stored = open_run(folder)
    if stored.is_baseline:
        raise UsageError(f"{shown(folder)}: a baseline does not keep its cases; name a run")
    if case_id not in stored.run.cases:
        raise UsageError(f"{shown(folder)}: has no case {case_id!r}{did_you_mean(case_id, stored.run.cases)}")
    results = stored.run.cases[case_id].results
    failed = [
        result.trial for result in results if result.outcome == "fail" and trial in (None, result.trial)
    ]
    trace = stored.trace(case_id, failed[0]) if failed else None
    if trace is None:
        which = "no failed trial" if trial is None else f"no failed trial numbered {trial}"
        raise UsageError(f"{shown(folder)}: case {case_id!r} has {which} whose trace was kept")
    case = stored.cases[case_id]
    if isinstance(case, MaskedCase) and isinstance(trace, MaskedTrace):
        case, trace = _with_secrets(case, trace, settings)
    record = case.model_dump(mode="json", exclude_defaults=True, exclude={"id", "critical", "failure"})
    started = stored.run.snapshot.started
    return Sighting(record, trace, started.astimezone().date() if started else today(), origin=case_id)


def _with_secrets(case: MaskedCase, trace: MaskedTrace, settings: Settings) -> tuple[Case, Trace]:
    """The project's own case, if it is still the same, so that it and its trace can be masked alike."""
    with suppress(UsageError):
        for own in load_suite(settings.case_paths, settings.defaults, lambda _: []).cases:
            if own.id == case.id and own.task_digest == case.task_digest:
                return own, MaskedTrace.model_validate(
                    restore(plain(trace), read_origins(trace.origins, own))
                )
    return case, trace

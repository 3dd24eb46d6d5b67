"""`evalkit failures add`: turn a failure into a case, and prove that the case catches it."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path
from typing import Any

from evalkit.api.failures import today
from evalkit.api.pipeline.pairing import NO_TASK
from evalkit.core.case import Case, Expect
from evalkit.core.masked import MaskedCase, MaskedTrace, read_origins
from evalkit.core.result import Check, Result
from evalkit.core.settings import Settings
from evalkit.core.trace import Trace
from evalkit.errors import UsageError
from evalkit.files.disk import display_path
from evalkit.files.validation import did_you_mean
from evalkit.llm import Gateway
from evalkit.run.jobs import WorkerSetup
from evalkit.run.start import start_pool
from evalkit.scorers import Scoring
from evalkit.scorers.causes import Cause
from evalkit.secrets import Masks, Phones, find_phones, phones_within, placeholder_numbers, restore
from evalkit.store import StoredRun, find_run, open_run
from evalkit.store.records import from_record, to_record
from evalkit.suite import load_suite, make_suite
from evalkit.suite.library import (
    NotAdded,
    add_case,
    draft_expect,
    draft_mocks,
    draft_task,
    lock_library,
    summarize_trace,
)
from evalkit.suite.suite import with_defaults
from evalkit.text.jsontext import digest, to_json
from evalkit.text.words import plural
from evalkit.traces import read_traces, trace_from

_SAY_WHAT = "say what should have happened with --forbid TOOL, --judge CRITERION or --expect JSON"


@dataclass(frozen=True)
class FailureSource:
    """What a new failure is made from: a failed trial, a recorded trace, or a typed input."""

    # The keys of a case that the source gives: the input at least.
    case: dict[str, Any]
    # None for an input that came with no record of what the agent did.
    trace: Trace | None
    seen: date = field(default_factory=today)
    # The case whose trial failed.
    origin: str | None = None
    # The trace is from production, so its phone numbers are masked too.
    from_logs: bool = False


@dataclass(frozen=True)
class AddedFailure:
    # The case's line, as it stands in the library.
    record: dict[str, Any]
    file: str
    # The checks that the bad trace fails. Empty only if there was no trace.
    caught_by: tuple[Check, ...]
    duplicate: bool


def find_source(
    settings: Settings,
    source: str | None = None,
    *,
    case: str | None = None,
    trial: int | None = None,
    index: int | None = None,
    input: str | None = None,
    observed: str | None = None,
) -> FailureSource:
    """`source` is a file of traces, or a run; with only `case`, it is the latest run."""
    if observed is not None and (source or case):
        raise UsageError("--observed goes with --input alone: a run or a trace says what the agent did")
    if source and Path(source).suffix and not Path(source).is_dir():
        trace = _choose_trace(Path(source), case, trial, index)
        return FailureSource(draft_task(trace) if input is None else {"input": input}, trace, from_logs=True)
    if source or case:
        if case is None or input is not None or index is not None:
            raise UsageError(
                "to add a failed trial of a run, give --case ID, and neither --input nor --index"
            )
        return _find_failed_trial(settings, find_run(settings.runs_folder, source), case, trial)
    if input is None:
        raise UsageError("name what failed: a file of traces, --case ID of the latest run, or --input TEXT")
    return FailureSource({"input": input}, None if observed is None else trace_from(observed, input))


def _choose_trace(path: Path, case: str | None, trial: int | None, index: int | None) -> Trace:
    traces = read_traces(path)
    chosen = [
        trace
        for position, trace in enumerate(traces, 1)
        if case in (None, trace.case) and trial in (None, trace.trial) and index in (None, position)
    ]
    if len(chosen) != 1:
        raise UsageError(
            f"{display_path(path)}: {len(chosen)} of its {plural(len(traces), 'trace')} chosen; "
            "choose one with --index N (from 1), or with --case and --trial"
        )
    return chosen[0]


def _find_failed_trial(settings: Settings, folder: Path, case_id: str, trial: int | None) -> FailureSource:
    stored = open_run(folder)
    if stored.is_baseline:
        raise UsageError(f"{display_path(folder)}: a baseline does not keep its cases; name a run")
    if case_id not in stored.run.cases:
        raise UsageError(
            f"{display_path(folder)}: has no case {case_id!r}{did_you_mean(case_id, stored.run.cases)}"
        )
    results = stored.run.cases[case_id].results
    failed = [
        result.trial for result in results if result.outcome == "fail" and trial in (None, result.trial)
    ]
    trace = stored.trace(case_id, failed[0]) if failed else None
    if trace is None:
        which = "no failed trial" if trial is None else f"no failed trial numbered {trial}"
        raise UsageError(f"{display_path(folder)}: case {case_id!r} has {which} whose trace was kept")
    return trial_source(settings, stored, case_id, trace)


def trial_source(settings: Settings, stored: StoredRun, case_id: str, trace: Trace) -> FailureSource:
    """From a trial of a run, whether or not its checks found the fault."""
    case = stored.cases[case_id]
    if isinstance(case, MaskedCase) and isinstance(trace, MaskedTrace):
        case, trace = _restore_secrets(case, trace, settings)
    # A trace that was scored with no case has its input in itself, and its expectation is drafted.
    source = (
        FailureSource(draft_task(trace), trace) if case.task_digest == NO_TASK else case_source(case, trace)
    )
    source = replace(source, from_logs=case.task_digest == NO_TASK or not stored.run.snapshot.agent)
    started = stored.run.snapshot.started
    return replace(source, seen=started.astimezone().date()) if started else source


def case_source(case: Case, trace: Trace) -> FailureSource:
    record = case.model_dump(mode="json", exclude_defaults=True, exclude={"id", "critical", "failure"})
    return FailureSource(record, trace, origin=case.id)


def _restore_secrets(case: MaskedCase, trace: MaskedTrace, settings: Settings) -> tuple[Case, Trace]:
    """The project's own case, if it is still the same, so that it and its trace can be masked alike."""
    with suppress(UsageError):
        for own in load_suite(settings.case_paths, settings.defaults, lambda _: []).cases:
            if own.id == case.id and own.task_digest == case.task_digest:
                return own, MaskedTrace.model_validate(
                    restore(to_record(trace), read_origins(trace.origins, own))
                )
    return case, trace


def add_failure(
    settings: Settings,
    source: FailureSource,
    *,
    expect: dict[str, Any] | None = None,
    id: str | None = None,
    kind: str | None = None,
    note: str = "",
    tags: Sequence[str] = (),
    mocks: bool = False,
    dry_run: bool = False,
    judged: bool = True,
    cause: Cause | None = None,
) -> AddedFailure:
    """Add a case to the library. Without `expect`, use the failed case's own, or draft one.

    Triage gives a `cause`. It may see the same logs again and again, so its duplicates are not counted.
    """
    redactor = settings.redactor()
    record = {"id": id or "new", **source.case} | ({"expect": expect} if expect else {})
    if tags:
        record["tags"] = list(dict.fromkeys([*record.get("tags", ()), *tags]))
    if mocks and source.trace and (drafted := _usable_mocks(source.trace, settings)):
        record["mocks"] = record.get("mocks", {}) | drafted
    # Masked first, so that the case that is proven is the one that is stored.
    logged = source.trace and to_record(source.trace)
    phones = find_phones(logged) if source.from_logs else {}
    masks = redactor.scan(record, logged, note, phones=_given_phones(phones, record, source))
    record = masks.apply(record)
    failure: dict[str, Any] = {"status": "open", "kind": kind, "observed": None, "note": note}
    caught_by: tuple[Check, ...] = ()
    if source.trace is None:
        if mocks or not expect:
            raise UsageError(
                "--mocks needs a trace" if mocks else f"there is no trace to draft from; {_SAY_WHAT}"
            )
        _validate_case(record, settings, Scoring(settings, Gateway(settings)))
    else:
        trace = _mask_task_secrets(source.trace, record, masks)
        proof = _prove(record, trace, source.trace, settings, stated=bool(expect), judged=judged)
        record, found = asyncio.run(proof)
        masks = redactor.scan(record, logged, note, phones=phones, numbered=_by_number(masks))
        caught_by = tuple(from_record(Check, masks.apply(to_record(check))) for check in found)
        failure["kind"] = kind or next((check.kind for check in caught_by if check.kind), None)
        failure["observed"] = summarize_trace(trace) | {"fault": caught_by[0].reason}
        if cause:
            failure["observed"]["cause"] = {key: value for key, value in cause._asdict().items() if value}
    record["failure"] = masks.apply({key: value for key, value in failure.items() if value})
    record["failure"]["first_seen"] = source.seen.isoformat()
    stem = f"{source.origin}-failure" if source.origin else _default_id(record)
    with lock_library(settings):
        record, file, duplicate = add_case(record, settings, id, stem, dry_run=dry_run, counts=cause is None)
    return AddedFailure(record, display_path(file), caught_by, duplicate)


def _given_phones(phones: Phones, record: dict[str, Any], source: FailureSource) -> Phones:
    """Those that the agent would be given, but for any that the project's own case spells out.

    Others stay in an expectation, such as a hotline that the answer must name.
    """
    own = phones_within(phones, source.case) if source.origin else {}
    given = phones_within(phones, record | {"expect": None})
    return {spelled: digits for spelled, digits in given.items() if spelled not in own}


def _by_number(masks: Masks) -> dict[int, str]:
    return {number: secret for secret, number in masks.numbers.items()}


def _mask_task_secrets(trace: Trace, record: dict[str, Any], masks: Masks) -> Trace:
    """The trace as a run of the case would give it: secrets of the task masked, and others not."""
    expected = [record.get("expect"), [turn.get("expect") for turn in record.get("turns", ())]]
    task = record | {"expect": None, "turns": [turn.get("input") for turn in record.get("turns", ())]}
    said, given = masks.apply(to_record(trace)), placeholder_numbers(task)
    if placeholder_numbers(expected) - given:
        # It expects a secret that it cannot keep, and so will be held against masked traces.
        return Trace.model_validate(said)
    others = {number: secret for secret, number in masks.numbers.items() if number not in given}
    return type(trace).model_validate(restore(said, others) | {"origins": {}})


async def _prove(
    record: dict[str, Any], trace: Trace, logged: Trace, settings: Settings, *, stated: bool, judged: bool
) -> tuple[dict[str, Any], tuple[Check, ...]]:
    """Return the record with its `expect`, and the checks that the trace fails. Raises if it fails none.

    `logged` is the trace before it was masked.
    """
    async with Gateway(settings) as gateway:
        scoring, trace = Scoring(settings, gateway, judged=judged), gateway.prices.add_trace_cost(trace)
        bare = Case(id=record["id"], input="")
        ignored = await _broken_by_masking(bare, trace, logged, scoring)
        turns_expect = any("expect" in turn for turn in record.get("turns", ()))
        if "expect" not in record and not turns_expect:
            drafted = await _draft(with_defaults(bare, settings.defaults), trace, scoring, ignored)
            record = record | {"expect": drafted}
        case = _validate_case(record | {"failure": {}}, settings, scoring)
        if problems := judged and scoring.model_problems([case]):
            raise UsageError(*problems)
        result, unasked = await scoring.score(case, trace, 0), stated and await scoring.score(bare, trace, 0)
    failed = [check for check in result.checks if check.status == "fail" and check.name not in ignored]
    if unasked:
        failed = [check for check in failed if _is_asked_for(check, case.expect, unasked)]
    if failed:
        # The first gives the failure its kind, so a check that a draft would name goes first.
        first = {*case.expect.levels, "invented_tool"}
        return record, tuple(sorted(failed, key=lambda check: check.name not in first))
    if undecided := [check.reason for check in result.checks if check.status == "error"]:
        raise NotAdded(f"not added: whether this case catches the failure is undecided: {undecided[0]}")
    raise NotAdded(
        f"not added: the bad trace passes {to_json(record.get('expect', {}))}, "
        f"so the case would not have caught the failure; {_SAY_WHAT}"
    )


async def _broken_by_masking(bare: Case, trace: Trace, logged: Trace, scoring: Scoring) -> set[str]:
    """The checks that only the masked trace fails, as where a tool's schema wants a number."""
    if trace.messages == logged.messages:
        return set()
    masked, real = [(await scoring.score(bare, each, 0)).checks for each in (trace, logged)]
    return {c.name for c in masked if c.status != "pass"} - {c.name for c in real if c.status != "pass"}


async def _draft(unasked: Case, trace: Trace, scoring: Scoring, ignored: set[str]) -> dict[str, Any]:
    checks = (await scoring.score(unasked, trace, 0)).checks
    drafted = draft_expect((check for check in checks if check.name not in ignored), unasked.expect)
    if not drafted:
        raise NotAdded(f"no check finds a fault in this trace unasked; {_SAY_WHAT}")
    # An answer that the log does not show could never be checked on it.
    return drafted if trace.answer_captured or len(drafted) == 1 else drafted | {"answer": None}


def _usable_mocks(trace: Trace, settings: Settings) -> dict[str, Any]:
    """Mocks from the trace, without those that cannot take effect and would make a run refuse the suite."""
    drafted = draft_mocks(trace)
    mockable = _list_mockable_tools(settings) if settings.agent else trace.tool_definitions or drafted
    usable = {tool: rules for tool, rules in drafted.items() if tool in mockable}
    if drafted and not usable:
        raise NotAdded(
            f"--mocks: the agent has no tool among {', '.join(drafted)} that can be mocked; "
            "mark its tools with @evalkit.tool, or leave --mocks out"
        )
    return usable


def _list_mockable_tools(settings: Settings) -> frozenset[str]:
    pool, found = start_pool(WorkerSetup(settings))
    pool.end()
    if found.agent is None:
        raise UsageError(*found.problems)
    return found.agent.mockable_tools


def _is_asked_for(check: Check, expect: Expect, unasked: Result) -> bool:
    """Whether `expect` caused this failure. One that is found without it proves nothing about it."""
    named = check.name in expect.levels or check.dimension in expect.levels
    return named or not any(other.name == check.name and other.status == "fail" for other in unasked.checks)


def _validate_case(record: dict[str, Any], settings: Settings, scoring: Scoring) -> Case:
    try:
        return make_suite([record], settings.defaults, scoring.problems).cases[0]
    except UsageError as error:
        prefix = f"cases[0]: case {record['id']!r}: "
        raise NotAdded(
            *(f"not added: {problem.removeprefix(prefix)}" for problem in error.problems)
        ) from None


def _default_id(record: dict[str, Any]) -> str:
    kind = record["failure"].get("kind", "failure").replace("_", "-")
    return f"{kind}-{digest([record.get('input'), record.get('turns')])[:6]}"

"""`evalkit failures add`: a case that is proven to catch the failure that it is made from."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

from evalkit.agents import load_agent
from evalkit.api.failures.sightings import Sighting
from evalkit.core.case import Case
from evalkit.core.check import Check
from evalkit.core.errors import UsageError
from evalkit.core.expect import Expect
from evalkit.core.files import shown
from evalkit.core.jsontext import digest, to_json
from evalkit.core.result import Result
from evalkit.core.secrets import Masks, numbers_in, restore
from evalkit.core.settings import Settings
from evalkit.core.trace import Trace
from evalkit.llm import Gateway
from evalkit.scorers import Scoring
from evalkit.store.records import plain, typed
from evalkit.suite import make_suite
from evalkit.suite.draft import draft_expect, draft_mocks, observed_in
from evalkit.suite.library import append_case, edit_failures, editing, library_file, read_library
from evalkit.suite.rules import with_defaults

_SAY_WHAT = "say what should have happened with --forbid TOOL, --judge CRITERION or --expect JSON"


@dataclass(frozen=True)
class Added:
    # The case's line, as it stands in the library.
    record: dict[str, Any]
    file: str
    # What the bad trace fails. Empty only where there was no trace to try.
    caught_by: tuple[Check, ...]
    duplicate: bool


def add_failure(
    settings: Settings,
    sighting: Sighting,
    *,
    expect: dict[str, Any] | None = None,
    id: str | None = None,
    kind: str | None = None,
    note: str = "",
    tags: Sequence[str] = (),
    mocks: bool = False,
    dry_run: bool = False,
) -> Added:
    """Without `expect`, it is the failed case's own, or is drafted from what the trace shows."""
    redactor = settings.redactor()
    record = {"id": id or "new", **sighting.case} | ({"expect": expect} if expect else {})
    if tags:
        record["tags"] = list(dict.fromkeys([*record.get("tags", ()), *tags]))
    if mocks and sighting.trace and (drafted := _usable_mocks(sighting.trace, settings)):
        record["mocks"] = record.get("mocks", {}) | drafted
    # Masked before it is tried, so that what is proven is what is kept.
    masks = redactor.scan(record, sighting.trace and plain(sighting.trace), note)
    record = masks.apply(record)
    failure: dict[str, Any] = {"status": "open", "kind": kind, "observed": None, "note": note}
    caught_by: tuple[Check, ...] = ()
    if sighting.trace is None:
        if mocks or not expect:
            raise UsageError(
                "--mocks needs a trace" if mocks else f"there is no trace to draft from; {_SAY_WHAT}"
            )
        _valid_case(record, settings, Scoring(settings, Gateway(settings)))
    else:
        trace = _as_it_would_run(sighting.trace, record, masks)
        record, found = asyncio.run(_proven(record, trace, settings, stated=bool(expect)))
        caught_by = tuple(typed(Check, masks.apply(plain(check))) for check in found)
        failure["kind"] = kind or next((check.kind for check in caught_by if check.kind), None)
        failure["observed"] = observed_in(trace) | {"fault": caught_by[0].reason}
    record["failure"] = masks.apply({key: value for key, value in failure.items() if value})
    record["failure"]["first_seen"] = sighting.seen.isoformat()
    stem = f"{sighting.origin}-failure" if sighting.origin else _default_id(record)
    with editing(settings):
        return _filed(record, settings, id, stem, caught_by, dry_run)


def _as_it_would_run(trace: Trace, record: dict[str, Any], masks: Masks) -> Trace:
    """The agent will get placeholders for the secrets of its task, and meet any others as they are."""
    expected = [record.get("expect"), [turn.get("expect") for turn in record.get("turns", ())]]
    task = record | {"expect": None, "turns": [turn.get("input") for turn in record.get("turns", ())]}
    said, given = masks.apply(plain(trace)), numbers_in(task)
    if numbers_in(expected) - given:
        # It expects a secret that it cannot keep, and so will be held against masked traces.
        return Trace.model_validate(said)
    others = {number: secret for secret, number in masks.numbers.items() if number not in given}
    return type(trace).model_validate(restore(said, others) | {"origins": {}})


async def _proven(
    record: dict[str, Any], trace: Trace, settings: Settings, *, stated: bool
) -> tuple[dict[str, Any], tuple[Check, ...]]:
    """The record with its expectation, and the checks by which it catches the trace. Refused if none does."""
    async with Gateway(settings) as gateway:
        scoring = Scoring(settings, gateway)
        unasked = await scoring.score(Case(id=record["id"], input=""), trace, 0)
        turns_expect = any("expect" in turn for turn in record.get("turns", ()))
        if "expect" not in record and not turns_expect:
            if not (drafted := draft_expect(unasked.checks)):
                raise UsageError(f"no check finds a fault in this trace unasked; {_SAY_WHAT}")
            record = record | {"expect": drafted}
        case = _valid_case(record | {"failure": {}}, settings, scoring)
        if problems := scoring.model_problems([case]):
            raise UsageError(*problems)
        result = await scoring.score(case, trace, 0)
    failed = [check for check in result.checks if check.status == "fail"]
    if stated:
        failed = [check for check in failed if _is_asked_for(check, case.expect, unasked)]
    if failed:
        # The first gives the failure its kind, and a drafted level names the very check that found it.
        return record, tuple(sorted(failed, key=lambda check: check.name not in case.expect.levels))
    if undecided := [check.reason for check in result.checks if check.status == "error"]:
        raise UsageError(f"not added: whether this case catches the failure is undecided: {undecided[0]}")
    raise UsageError(
        f"not added: the bad trace passes {to_json(record.get('expect', {}))}, "
        f"so the case would not have caught the failure; {_SAY_WHAT}"
    )


def _usable_mocks(trace: Trace, settings: Settings) -> dict[str, Any]:
    """A mock that cannot take effect would make the next run refuse the whole suite."""
    drafted = draft_mocks(trace)
    mockable = load_agent(settings).watched_tools if settings.agent else trace.tool_definitions or drafted
    usable = {tool: rules for tool, rules in drafted.items() if tool in mockable}
    if drafted and not usable:
        raise UsageError(
            f"--mocks: the agent has no tool among {', '.join(drafted)} that can be mocked; "
            "mark its tools with @evalkit.tool, or leave --mocks out"
        )
    return usable


def _is_asked_for(check: Check, expect: Expect, unasked: Result) -> bool:
    """A fault that is found anyway must not vouch for an expectation that misses."""
    named = check.name in expect.levels or check.dimension in expect.levels
    return named or not any(other.name == check.name and other.status == "fail" for other in unasked.checks)


def _valid_case(record: dict[str, Any], settings: Settings, scoring: Scoring) -> Case:
    try:
        return make_suite([record], settings.defaults, scoring.problems).cases[0]
    except UsageError as error:
        prefix = f"cases[0]: case {record['id']!r}: "
        raise UsageError(
            *(f"not added: {problem.removeprefix(prefix)}" for problem in error.problems)
        ) from None


def _filed(
    record: dict[str, Any],
    settings: Settings,
    chosen_id: str | None,
    stem: str,
    caught_by: tuple[Check, ...],
    dry_run: bool,
) -> Added:
    library = read_library(settings.case_paths)
    identity = _identity(Case.model_validate(record), settings.defaults)
    for entry in library.entries:
        if _identity(entry.case, settings.defaults) == identity:
            counted = {"count": entry.failure.count + 1}
            if not dry_run:
                edit_failures([(entry, counted)])
            failure = {"status": entry.failure.status} | entry.record["failure"] | counted
            return Added(entry.record | {"failure": failure}, shown(entry.file), caught_by, duplicate=True)
    if chosen_id in library.ids:
        raise UsageError(f"--id {chosen_id!r}: another case has this id")
    free_ids = (name for n in count(1) if (name := stem if n == 1 else f"{stem}-{n}") not in library.ids)
    record = record | {"id": chosen_id or next(free_ids)}
    file = library_file(settings.case_paths)
    if not dry_run:
        append_case(file, record)
    return Added(record, shown(file), caught_by, duplicate=False)


def _identity(case: Case, defaults: Expect) -> str:
    """One failure is one request that must go one way, whatever the tools happened to return."""
    keys = {"input", "turns", "user", "setup", "expect"}
    return digest(with_defaults(case, defaults).model_dump(mode="json", include=keys))


def _default_id(record: dict[str, Any]) -> str:
    kind = record["failure"].get("kind", "failure").replace("_", "-")
    return f"{kind}-{digest([record.get('input'), record.get('turns')])[:6]}"

"""`evalkit audit`: damage passing traces, score them again, and find the cases that notice nothing."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from evalkit.api.pipeline.pairing import NO_TASK
from evalkit.api.pipeline.plan import open_baseline, read_suite, select_cases, start_scoring
from evalkit.api.pipeline.request import RunRequest
from evalkit.api.settings import load_settings
from evalkit.core.case import Case, Expect
from evalkit.core.result import Result
from evalkit.core.settings import Settings
from evalkit.core.trace import Trace
from evalkit.errors import UsageError
from evalkit.files.disk import display_path
from evalkit.report.audit import Audit, CaseAudit, TriedDamage
from evalkit.run.background import run_to_the_end
from evalkit.run.jobs import Job
from evalkit.run.pool import Pool
from evalkit.scorers.judged import JudgeScorer
from evalkit.scorers.masking import unmask
from evalkit.scorers.scoring import built_in_scorers
from evalkit.store import StoredRun, find_run, list_runs, open_run
from evalkit.suite import Suite
from evalkit.suite.suggestion import suggest_expect
from evalkit.traces.damage import damage_trace

# At most so many cases lend their answers to the others.
_SAMPLED_CASES = 50


def audit_suite(name: str | None, request: RunRequest, *, judge: bool = False) -> Audit:
    """The traces are those of the run `name`, and the cases are as they are now."""
    # Live, so that verdicts on damaged traces stay out of the project's recordings.
    settings = load_settings(request.root, **request.options | {"mode": "live"})
    stored = _open_source(settings, name)
    pool = start_scoring(settings, in_process=request.in_process)
    try:
        whole = _find_suite(stored, request, settings, pool)
        suite = select_cases(whole, request)
        if judge and (problems := pool.scoring.model_problems(suite.cases)):
            raise UsageError(*problems)
        cases = run_to_the_end(_Auditor(stored, whole, pool, judge).audit_all(suite.cases), request.stop)
    finally:
        pool.end()
    return Audit(display_path(stored.folder), cases, _uncovered_tools(stored, whole, cases))


def _open_source(settings: Settings, name: str | None) -> StoredRun:
    """Scored logs are no run of the suite, and a fresh clone has none at all, so its baseline serves."""
    if not name:
        runs = map(open_run, reversed(list_runs(settings.runs_folder)))
        if latest := next((run for run in runs if not run.setup.unasked), None) or open_baseline(settings):
            return latest
    return open_run(find_run(settings.runs_folder, name))


def _find_suite(stored: StoredRun, request: RunRequest, settings: Settings, pool: Pool) -> Suite:
    """The cases named; else the project's, if the run had any of them; else the run's own."""
    is_named = bool(request.options.get("cases")) or request.cases is not None
    if is_named or not stored.cases or any(path.exists() for path in settings.case_paths):
        suite = read_suite(request, settings, pool.scoring.problems)
        if is_named or not stored.cases or any(case.id in stored.run.cases for case in suite.cases):
            return suite
    cases = tuple(case for case in stored.cases.values() if case.task_digest != NO_TASK)
    if not cases:
        raise UsageError(
            f"{display_path(stored.folder)}: holds logs that were scored with no case, so there is no case "
            "to audit; use `evalkit run` first, or `evalkit draft` to make cases of the logs"
        )
    return Suite(cases, {case.id: "the run" for case in cases})


class _Auditor:
    def __init__(self, stored: StoredRun, suite: Suite, pool: Pool, asks_judge: bool) -> None:
        self._stored, self._suite, self._pool, self._asks_judge = stored, suite, pool, asks_judge
        self._settings = pool.gateway.settings
        self._judge = judge = JudgeScorer(self._settings, pool.gateway)
        unasked = (scorer for scorer in built_in_scorers(judge) if scorer.runs_by_default)
        self._unasked = [check for scorer in unasked for check in scorer.check_names()]
        self._answers = self._pick_answers()

    async def audit_all(self, cases: Sequence[Case]) -> list[CaseAudit]:
        found: dict[str, CaseAudit] = {}
        waiting = iter(cases)

        async def work() -> None:
            for case in waiting:
                found[case.id] = await self._audit(case)

        async with self._pool:
            await asyncio.gather(*(work() for _ in range(self._settings.concurrency)))
        return [found[case.id] for case in cases]

    async def _audit(self, case: Case) -> CaseAudit:
        audit = CaseAudit(case.id, self._suite.where(case.id), "not_audited", self._why_no_trace(case))
        for stored in self._passing_traces(case):
            # As a plain trace, since a masked one would be given the checks that were saved with it.
            trace = unmask(case, stored).trace
            whole = await self._score(case, trace, self._asks_judge)
            if whole.outcome == "fail":
                audit = replace(audit, reason="its trace fails the case as it is now")
            elif error := _error_in(whole):
                return replace(audit, status="undecided", reason=error)
            else:
                return await self._try_damages(audit, case, trace, whole, stored)
        return audit

    async def _try_damages(
        self, audit: CaseAudit, case: Case, trace: Trace, whole: Result, stored: Trace
    ) -> CaseAudit:
        others = [answer for answer in self._answers if answer != stored.answer]
        is_judged = any(map(self._judged_checks, case.expects))
        tried, errors = [], list[str]()
        for damage in damage_trace(trace, others):
            noticed: bool | None = False
            # The judge is asked only about what the free checks miss.
            judging = (False, True) if is_judged and self._asks_judge else (False,)
            for with_judge, damaged in ((j, each) for j in judging for each in damage.traces):
                result = await self._score(case, damaged, with_judge)
                if noticed := self._is_worse(result, whole) or noticed:
                    break
                if error := _error_in(result):
                    noticed = None
                    errors.append(error)
            tried.append(TriedDamage(damage.kind, damage.target, noticed))
        audit = replace(audit, damages=tried, reason="")
        noticed_kinds = {each.kind for each in tried if each.noticed}
        # Every matcher fails on no answer at all, so that alone shows nothing.
        if noticed_kinds - {"empty_answer"}:
            return replace(audit, status="sound")
        if is_judged and not self._asks_judge:
            return replace(audit, status="needs_judge")
        if errors:
            return replace(audit, status="undecided", reason=errors[0])
        if not tried:
            return replace(audit, reason="its trace has no call, answer or state to damage")
        reason = "Only an empty answer makes it fail." if noticed_kinds else "No damage makes it fail."
        return replace(audit, status="toothless", reason=reason, suggestion=suggest_expect(stored))

    async def _score(self, case: Case, trace: Trace, with_judge: bool) -> Result:
        """Score by what the case asks for. The checks that run unasked say nothing about the case."""

        def limit(expect: Expect) -> Expect:
            levels = expect.inherit_levels(case.expect)
            off = [name for name, dimension in self._unasked if levels.level_of(name, dimension) != "fail"]
            wanted = self._judged_checks(levels) if with_judge else set()
            off += [name for name, _ in self._judge.check_names() if name not in wanted]
            return expect.model_copy(update={"levels": expect.levels | dict.fromkeys(off, "off")})

        turns = tuple(turn.model_copy(update={"expect": limit(turn.expect)}) for turn in case.turns)
        limited = case.model_copy(update={"expect": limit(case.expect), "turns": turns})
        return (await self._pool.run(Job(limited, trace.trial or 0, trace=trace)))[0]

    def _judged_checks(self, expect: Expect) -> set[str]:
        """Those that the case asks for, without those that the settings add to every case."""
        by_level = (name for name, _ in self._judge.check_names() if expect.levels.get(name) == "fail")
        return {*self._judge.requested_checks(expect), *by_level}

    def _is_worse(self, result: Result, whole: Result) -> bool:
        """A metric that worsens counts too, since the gate watches it."""
        before, now = whole.metrics or {}, result.metrics or {}
        return result.outcome == "fail" or any(
            now[name] > before[name] if self._settings.prefers_lower(name) else now[name] < before[name]
            for name in before.keys() & now.keys()
        )

    def _passing_traces(self, case: Case) -> Iterator[Trace]:
        ran = self._stored.run.cases.get(case.id)
        for result in ran.results if ran and ran.task_digest == case.task_digest else ():
            if result.outcome == "pass" and (trace := self._stored.trace(case.id, result.trial)):
                yield trace

    def _why_no_trace(self, case: Case) -> str:
        if (ran := self._stored.run.cases.get(case.id)) is None:
            return "it was not in the run"
        if ran.task_digest != case.task_digest:
            return "its input has changed since the run"
        return "its traces were not kept" if ran.tally.passed else "no trial passed"

    def _pick_answers(self) -> list[str]:
        """Different answers, from cases that are spread over the suite."""
        spread = self._suite.cases[:: len(self._suite.cases) // _SAMPLED_CASES + 1]
        traces = (next(self._passing_traces(case), None) for case in spread)
        return list(dict.fromkeys(trace.answer for trace in traces if trace and trace.answer))


def _error_in(result: Result) -> str | None:
    """With the unasked checks and the judge off, it is no error that nothing was checked."""
    errors = (check for check in result.checks if check.status == "error")
    return next((check.reason for check in errors if check.name != "nothing_checked"), None)


def _uncovered_tools(stored: StoredRun, suite: Suite, audits: Sequence[CaseAudit]) -> list[str]:
    """The tools, offered or called, that no case expects and none misses when they are dropped."""
    dropped = [each for audit in audits for each in audit.damages if each.kind == "dropped_call"]
    tools: set[Any] = {tool["function"]["name"] for tool in stored.run.snapshot.tools}
    tools |= {each.target for each in dropped}
    for expect in (expect for case in suite.cases for expect in case.expects):
        tools -= {call.name for calls in (expect.tools or (), *(expect.tools_one_of or ())) for call in calls}
    return sorted(tools - {each.target for each in dropped if each.noticed})

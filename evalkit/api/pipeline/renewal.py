"""Gates new trials against the baseline that they are to replace, and writes them if they may."""

import shlex
from collections.abc import Iterable, Iterator
from dataclasses import replace

from evalkit.api.pipeline.finish import finish_run, gate_run, withhold_pass
from evalkit.api.pipeline.plan import Plan, open_baseline
from evalkit.api.pipeline.rescore import rescore
from evalkit.core.result import CaseResults, Purpose, Result, Tally
from evalkit.core.run import Acceptance, CaseDecision, Decision, Run
from evalkit.core.trace import Trace
from evalkit.errors import NewerVersion, UsageError
from evalkit.files.disk import display_path
from evalkit.gate import acceptance_note, fallen_cases_note, more_trials, short_baseline_note
from evalkit.report.view import RunView
from evalkit.store import RunWriter, StoredRun, find_obstacles, write_baseline
from evalkit.text.words import plural, some_of


class Renewal:
    """One renewal of the baseline. The caller holds the baseline's lock."""

    def __init__(
        self, plan: Plan, *, add: bool = False, accept: str | None = None, is_from_itself: bool = False
    ) -> None:
        self._plan, self._add, self._accept, self._is_from_itself = plan, add, accept, is_from_itself
        self._folder = plan.settings.baseline_folder
        self._is_whole = not (add or plan.suite.filtered)
        if accept is not None and not accept.strip():
            raise UsageError('--accept needs a reason, as in --accept "we no longer handle returns"')
        if problems := list(find_obstacles(self._folder)):
            raise UsageError(*problems)
        # Why the old baseline cannot be read, which a whole renewal repairs.
        self._damage: str | None = None
        self.old = self._open_old()
        # The old baseline as the new trials are compared with it.
        self._before = None if is_from_itself else self.old

    def match_scoring(self, stored: StoredRun) -> None:
        """Score the old baseline's traces as the new run scores, where that differs."""
        if self._before:
            self._before = rescore(self._before, self._plan, stored.run, stored.folder)

    def more_trials(self, run: Run) -> list[tuple[str, Purpose]]:
        if self._before is None or any(self._objections(run)):
            return []
        return more_trials(run, self._before.run, self._plan.settings, renewing=True)

    def finish(
        self, writer: RunWriter, keep_traces: bool, objections: Iterable[str] = (), notes: Iterable[str] = ()
    ) -> RunView:
        """Gate the run, and write the baseline if it may be. --accept cannot override `objections`."""
        stored = writer.stored
        decision = self._gate(stored)
        if objections := (*self._objections(stored.run), *objections):
            reasons = dict.fromkeys((*objections, *(decision.reasons if decision.verdict == "fail" else ())))
            refusal = withhold_pass(decision, "").model_copy(update={"reasons": tuple(reasons), "notes": ()})
            return finish_run(writer, refusal, self._before)
        if decision.verdict != "pass" and self._accept is None:
            reasons = dict.fromkeys((*decision.reasons, self._how_to_accept(stored)))
            return finish_run(writer, decision.model_copy(update={"reasons": tuple(reasons)}), self._before)
        accepted = (
            _acceptance(decision, self._accept) if self._accept and decision.verdict != "pass" else None
        )
        kept = self._write(stored, keep_traces, accepted)
        written = {
            "verdict": "pass",
            "reasons": tuple(self._describe(kept, accepted)),
            "notes": (*notes, *decision.notes),
            "cases": {name: replace(case, blocking=False) for name, case in decision.cases.items()},
        }
        # Without the old baseline, whose traces are gone.
        return finish_run(writer, decision.model_copy(update=written))

    def _open_old(self) -> StoredRun | None:
        try:
            return open_baseline(self._plan.settings, required=False)
        except UsageError as error:
            if isinstance(error, NewerVersion) or not self._is_whole:
                raise
            self._damage = error.problems[0]
            return None

    def _gate(self, stored: StoredRun) -> Decision:
        if self._before:
            can_rerun = self._plan.agent is not None
            return gate_run(stored, self._before, self._plan.settings, can_rerun=can_rerun, renewing=True)
        cases = dict.fromkeys(stored.run.cases, CaseDecision())
        failing = [case.id for case in stored.run.cases.values() if case.tally.failed]
        if self._damage and failing:
            reason = (
                f"The old baseline cannot be read, so {plural(len(failing), 'failing case')} "
                f"({some_of(failing)}) may have passed in it: {self._damage}."
            )
            return Decision(verdict="inconclusive", reasons=(reason,), cases=cases)
        return Decision(verdict="pass", reasons=("There is nothing to compare with.",), cases=cases)

    def _objections(self, run: Run) -> Iterator[str]:
        yield from run.snapshot.doubts
        planned = [result for case in run.cases.values() for result in _planned(case)]
        if errors := [result for result in planned if result.outcome == "error"]:
            cure = " Repeat just those with `evalkit baseline --retry-errors`." if self._plan.agent else ""
            count = plural(len(errors), "trial")
            yield f"{count} ended in an error, as in {errors[0].case}: {errors[0].reason}.{cure}"
        elif planned and all(result.crashed_or_hung for result in planned) and not self._may_crash(run):
            yield f"The agent crashed or hung in every trial, as in {planned[0].case}: {planned[0].reason}."

    def _may_crash(self, run: Run) -> bool:
        """Whether these cases are known to crash, and the rest of the baseline shows the agent to work."""
        is_known = self._accept or all(case.failure_status == "open" for case in run.cases.values())
        others = self._carried(run).values()
        return bool(is_known) and any(
            not result.crashed_or_hung for case in others for result in case.results
        )

    def _carried(self, run: Run) -> dict[str, CaseResults]:
        """The old cases that stay as they are: all that were not renewed, but for those that were removed."""
        old, suite = self.old.run.cases if self.old else {}, self._plan.cases
        return {i: c for i, c in old.items() if i not in run.cases and (i in suite or not self._is_whole)}

    def _write(self, stored: StoredRun, keep_traces: bool, accepted: Acceptance | None) -> Run:
        old, carried = self.old, self._carried(stored.run)
        cases = carried | {case.id: self._renewed(case, stored) for case in stored.run.cases.values()}
        # Otherwise the old snapshot stands, since it describes the trials that were not renewed.
        is_whole = self._is_whole or old is None or not (carried or self._add)
        snapshot = old.run.snapshot if old and not is_whole else stored.run.snapshot
        is_new_sample = self._is_whole and not self._is_from_itself
        earlier = [a for a in old.run.accepted if _still_holds(a, cases, is_new_sample)] if old else []
        kept = Run(snapshot, cases, (*earlier, *filter(None, [accepted])))

        def trace(case_id: str, trial: int) -> Trace | None:
            if old and case_id in carried:
                return old.trace(case_id, trial)
            if not keep_traces:
                return None
            return stored.trace(case_id, trial) or (old.trace(case_id, trial) if old and self._add else None)

        only, settings = None if is_whole and not carried else stored.run.cases, self._plan.settings
        redactor = self._plan.gateway.redactor
        write_baseline(self._folder, kept, trace, redactor, only=only, max_growth=settings.max_growth)
        return kept

    def _renewed(self, case: CaseResults, stored: StoredRun) -> CaseResults:
        before = self.old.run.cases.get(case.id) if self.old else None
        earlier = before.results if before and self._add else []
        code = before.code if before and self._is_from_itself else stored.run.snapshot.code
        return replace(case, results=[*earlier, *_planned(case)], code=code)

    def _describe(self, kept: Run, accepted: Acceptance | None) -> Iterator[str]:
        tally = Tally.of(kept.results)
        yield (
            f"The baseline in {display_path(self._folder)} now holds {plural(len(kept.cases), 'case')}, "
            f"with {tally.passed:,} of {plural(tally.trials, 'trial')} passed. Commit it."
        )
        if accepted:
            yield acceptance_note(accepted)
        elif self._accept:
            yield "Nothing got worse, so the reason given with --accept was not stored."
        if self.old and (removed := [name for name in self.old.run.cases if name not in kept.cases]):
            yield f"Removed: {some_of(removed)}."
        if self._before and (unwatched := fallen_cases_note(self._before.run, kept, self._plan.settings)):
            yield unwatched
        if thin := short_baseline_note(kept, self._plan.settings):
            yield thin

    def _how_to_accept(self, stored: StoredRun) -> str:
        if self._add or self._plan.agent is None:
            return 'Nothing was written. If this is meant, give the same command `--accept "reason"`.'
        named = self._plan.request.options.get("baseline")
        words = [
            "--from",
            display_path(stored.folder),
            *(["--baseline", display_path(self._folder)] if named else []),
        ]
        command = f'evalkit baseline {shlex.join(words)} --accept "reason"'
        return f"Nothing was written. If this is meant, `{command}` takes these trials without a new run."


def _planned(case: CaseResults) -> list[Result]:
    """Without the gate's further trials, which are chosen by failure and would bias the baseline."""
    return [result for result in case.results if result.purpose == "planned"]


def _acceptance(decision: Decision, reason: str) -> Acceptance:
    fallen = {name: case.before for name, case in decision.cases.items() if case.blocking and case.before}
    rates = {name: before.passed / before.trials for name, before in fallen.items()}
    return Acceptance(reason=reason.strip(), given_up=decision.reasons, rates=rates)


def _still_holds(accepted: Acceptance, cases: dict[str, CaseResults], is_new_sample: bool) -> bool:
    """It holds until its cases recover or leave. One that names no case ends at a whole renewal."""
    if not accepted.rates:
        return not is_new_sample
    tallies = ((cases[name].tally, rate) for name, rate in accepted.rates.items() if name in cases)
    return any(now.passed / now.trials < rate for now, rate in tallies)

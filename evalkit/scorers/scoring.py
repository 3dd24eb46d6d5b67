"""Runs the scorers on a trial, and turns their checks into its result."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from evalkit.core.case import Case, Expect
from evalkit.core.masked import MaskedTrace
from evalkit.core.objects import describe_exception
from evalkit.core.result import DIMENSIONS, Check, Purpose, Result
from evalkit.core.run import JudgeSnapshot
from evalkit.core.settings import Settings
from evalkit.core.trace import Ending, Trace
from evalkit.llm import Gateway, ModelError
from evalkit.llm.request import working_on
from evalkit.scorers.entailment import EntailmentScorer
from evalkit.scorers.hallucination import HallucinationScorer
from evalkit.scorers.judged import JudgeScorer
from evalkit.scorers.masking import SavedChecks, Unmasked, align_secrets, mask_trial, recall_replay, unmask
from evalkit.scorers.own import OwnScorer, OwnScorerDescription, describe_own_scorer
from evalkit.scorers.problems import case_problems
from evalkit.scorers.result import build_result, ending_check
from evalkit.scorers.rules import budgets, calls, expected_calls, loops, outcome, retrieved
from evalkit.scorers.scorer import FinishedTrial, Scorer
from evalkit.scorers.turns import expects_by_step, turn_cases, turn_trace
from evalkit.text.jsontext import digest
from evalkit.text.words import plural


def built_in_scorers(judge: JudgeScorer) -> list[Scorer]:
    """In the order of their checks: those that a case asks for, and then those that run by default."""
    return [
        expected_calls.expected_calls,
        calls.forbid,
        calls.max_calls,
        calls.before,
        retrieved.retrieved,
        outcome.answer,
        outcome.state,
        outcome.format,
        outcome.unconverted,
        budgets.max_steps,
        budgets.max_total_tokens,
        budgets.max_cost,
        budgets.max_seconds,
        judge,
        calls.invented_tool,
        calls.malformed_arguments,
        calls.tool_schema,
        calls.leaked_call,
        outcome.cut_off,
        loops.loop,
        HallucinationScorer(),
    ]


class Scoring:
    """The scorers of a project, built in and its own."""

    def __init__(
        self,
        settings: Settings,
        gateway: Gateway,
        own: Sequence[OwnScorerDescription] | None = None,
        *,
        judged: bool = True,
    ) -> None:
        """Given `own`, a user's scorer is imported only when it first has to run. `judged`: ask the judge."""
        if own is None:
            own = [describe_own_scorer(source, settings.root) for source in settings.scorers]
        self.own_descriptions = tuple(own)
        self._gateway = gateway
        self._judge = JudgeScorer(settings, gateway)
        self._entailment = EntailmentScorer(settings)
        built_in = [*built_in_scorers(self._judge), self._entailment]
        self._on_request = [scorer for scorer in built_in if not scorer.runs_by_default]
        if not judged:
            self._on_request.remove(self._judge)
        self._by_default = [scorer for scorer in built_in if scorer.runs_by_default]
        # What `levels` may name.
        self._names = {*DIMENSIONS, *(name for each in built_in for name, _ in each.check_names())}
        self._names.update(name for each in own for name in (each.name, each.dimension))
        self._own = [OwnScorer(each, settings, self._names) for each in own]

    def problems(self, case: Case, tools: Sequence[dict[str, Any]] | None = None) -> list[str]:
        """What is wrong with the case itself, given the agent's tool definitions if they are known."""
        return [*case_problems(case, tools, self._names, bool(self._own)), *self._judge.problems(case)]

    def model_problems(self, cases: Collection[Case]) -> list[str]:
        return self._judge.model_problems(cases) + self._entailment.model_problems(cases)

    def judge_snapshot(self, cases: Iterable[Case]) -> JudgeSnapshot | None:
        return self._judge.snapshot(cases)

    def digest(self, case: Case) -> str:
        """Changes with anything, the trace aside, that decides the case's verdict."""
        expects = [expect.model_dump(mode="json", exclude_defaults=True) for expect in case.expects]
        own = [[scorer.fingerprint(case), case.metadata] for scorer in self._own]
        # Only where it is used, so that the digests of stored runs stay the same.
        entailment = filter(None, [self._entailment.fingerprint(case)])
        return digest([expects, self._judge.fingerprint(case), own, *entailment])

    async def score(self, case: Case, trace: Trace, trial: int, purpose: Purpose = "planned") -> Result:
        """Return the result, which may hold those secrets that the trace does."""
        if isinstance(trace, MaskedTrace):
            return (await self.score_and_mask(case, trace, trial, purpose))[0]
        return await self._score(
            FinishedTrial(case, trace, trial), purpose, SavedChecks(case, Unmasked(trace))
        )

    async def score_and_mask(
        self, case: Case, trace: Trace, trial: int, purpose: Purpose = "planned"
    ) -> tuple[Result, Trace]:
        """Return the result and the trace as they are to be stored. That trace scores the same again."""
        unmasked = recall_replay(case, trace, trial, self._gateway) or unmask(case, trace)
        saved = SavedChecks(case, unmasked)
        result = await self._score(FinishedTrial(case, unmasked.trace, trial), purpose, saved)
        try:
            return mask_trial(case, result, unmasked, saved, self._gateway)
        except ModelError as error:
            # As an error, the trial is run and recorded again when the run is resumed.
            self._gateway.halt_if_fatal(error)
            lost = trace.model_copy(update={"ending": Ending.ERROR, "ending_detail": error.message})
            return await self.score_and_mask(case, lost, trial, purpose)

    async def _score(self, trial: FinishedTrial, purpose: Purpose, saved: SavedChecks) -> Result:
        with working_on(trial.case):
            if trial.case.failure:
                trial = align_secrets(trial, self._gateway.redactor)
            if trial.trace.ending is Ending.COMPLETED:
                checks = await self._score_finished(trial, saved)
            else:
                checks = await self._score_cut_short(trial, saved)
        return build_result(trial, purpose, checks)

    async def _score_finished(self, trial: FinishedTrial, saved: SavedChecks) -> list[Check]:
        requested = await _run_scorers(self._on_request, trial, saved)
        own = await _run_scorers(self._own, trial, saved)
        checks = [*requested, *await _run_scorers(self._by_default, trial, saved), *own]
        for number, turn in turn_cases(trial.case):
            if part := turn_trace(trial.trace, number):
                found = await _run_scorers(
                    self._on_request, FinishedTrial(turn, part, trial.number, number), saved
                )
                checks += (replace(c, turn=number, reason=f"turn {number}: {c.reason}") for c in found)
            else:
                reason = f"the trace has fewer than {plural(number, 'turn')}"
                checks.append(Check("turn", "error", reason, turn=number))
        if not own and (gap := self._why_nothing_was_checked(trial, checks)):
            checks.append(Check("nothing_checked", "error", gap))
        return checks

    async def _score_cut_short(self, trial: FinishedTrial, saved: SavedChecks) -> list[Check]:
        """What the agent had already done wrong stands, but nothing passes on half a trace."""
        if trial.trace.ending is Ending.ERROR:
            return [ending_check(trial.trace)]
        scorers = [scorer for scorer in (*self._on_request, *self._by_default) if not scorer.needs_end]
        checks = await _run_scorers(scorers, trial, saved)
        return [*(check for check in checks if check.status in ("fail", "warn")), ending_check(trial.trace)]

    def _why_nothing_was_checked(self, trial: FinishedTrial, checks: Sequence[Check]) -> str | None:
        """Keeps a trial from passing by default. Default checks are enough only where nothing was asked."""
        case = trial.case
        done = {name for check in checks for name in (check.name, check.dimension)}
        asked = {name for expect in case.expects for name, level in expect.levels.items() if level == "fail"}
        for expect, scorer in product(case.expects, self._on_request):
            asked.update(scorer.requested_checks(expect))
            if asked & done:
                return None
        if any(not asked or check.status == "error" for check in checks):
            return None
        if asked:
            return (
                f"nothing that the case asks for was checked ({', '.join(sorted(asked))}); see its `levels`"
            )
        if unread := trial.trace.unread:
            return f"nothing could be checked: {unread[0]} was not read, and could hold a call"
        return (
            "nothing could be checked: the trace shows no call and no tool; set `defaults`, or give --cases"
        )


async def _run_scorers(scorers: Sequence[Scorer], trial: FinishedTrial, saved: SavedChecks) -> list[Check]:
    """Run those that apply and are not switched off, and return their checks at the case's levels."""
    checks: list[Check] = []
    expect = trial.case.expect
    by_step = expects_by_step(trial.case, trial.trace) if any(s.runs_by_default for s in scorers) else {}
    for scorer in scorers:
        if not scorer.applies_to(trial):
            continue
        turns = by_step if scorer.runs_by_default else {}
        if expect.levels and all(map(scorer.is_off, (expect, *turns.values()))):
            continue
        found = saved.recall(scorer, trial)
        if found is None:
            try:
                found = await scorer.score(trial)
            except (Exception, SystemExit) as error:  # noqa: BLE001 - the other scorers must still run
                reason = f"the scorer {scorer.name} raised {describe_exception(error)}"
                found = [Check(scorer.name, "error", reason, scorer.dimension)]
            found = saved.record(scorer, trial, found)
        checks += _apply_levels(found, expect, turns) if expect.levels or turns else found
    return checks


def _apply_levels(checks: Iterable[Check], expect: Expect, by_step: dict[int, Expect]) -> Iterable[Check]:
    """Drop what is `off`, and set each finding to its level. An error stays one at `warn`."""
    for check in checks:
        level = by_step.get(check.step or 0, expect).level_of(check.name, check.dimension)
        if level != "off":
            yield replace(check, status=level) if level and check.status in ("warn", "fail") else check

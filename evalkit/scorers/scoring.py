"""Runs every scorer on a trial, and turns their checks into its result."""

from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from evalkit.core.case import Case
from evalkit.core.check import Check, Status, worst
from evalkit.core.jsontext import digest
from evalkit.core.objects import describe_exception
from evalkit.core.result import Outcome, Purpose, Result
from evalkit.core.run import JudgeSnapshot
from evalkit.core.secrets.stored import MaskedTrace
from evalkit.core.settings import Settings
from evalkit.core.trace import Ending, Trace
from evalkit.core.usage import Usage, total_usage
from evalkit.core.words import plural
from evalkit.llm import Gateway, ModelError
from evalkit.llm.request import working_on
from evalkit.scorers.dependence import criteria, expectations, hallucination_scorer, rule_scorer
from evalkit.scorers.diagnosis import diagnose
from evalkit.scorers.endings import CAPPED, ending_check
from evalkit.scorers.hallucination import score_hallucination
from evalkit.scorers.judged import Judged
from evalkit.scorers.kept import Ledger, Scorer
from evalkit.scorers.levels import at_levels
from evalkit.scorers.masking import Unmasked, like_for_like, mask_trial, recall_checks, unmask
from evalkit.scorers.own import OwnScorer, OwnScorerDescription, describe_own_scorer
from evalkit.scorers.problems import case_problems
from evalkit.scorers.rules import UNASKED, asked_by
from evalkit.scorers.rules.rule import Rule
from evalkit.scorers.turns import expects_by_step, turn_cases, turn_trace


class Scoring:
    def __init__(
        self, settings: Settings, gateway: Gateway, own: Sequence[OwnScorerDescription] | None = None
    ) -> None:
        """Given `own`, a user's scorer is imported only when it first has to run."""
        if own is None:
            own = [describe_own_scorer(source, settings.root) for source in settings.scorers]
        self.own_descriptions = tuple(own)
        self._gateway = gateway
        self._judged = Judged(settings, gateway)
        self._own = [OwnScorer(each, settings.root, settings.timeout) for each in own]

    def problems(self, case: Case, tools: Sequence[dict[str, Any]] | None = None) -> list[str]:
        """What is wrong with the case itself, given the agent's tool definitions if they are known."""
        own_names = [name for scorer in self._own for name in (scorer.name, scorer.dimension)]
        return [*case_problems(case, tools, own_names), *self._judged.problems(case)]

    def model_problems(self, cases: Collection[Case]) -> list[str]:
        return self._judged.model_problems(cases)

    def judge_snapshot(self, cases: Iterable[Case]) -> JudgeSnapshot | None:
        return self._judged.snapshot(cases)

    def digest(self, case: Case) -> str:
        """Changes with anything, the trace aside, that decides the case's verdict."""
        expects = [expect.model_dump(mode="json", exclude_defaults=True) for expect in case.expects]
        own = [[scorer.fingerprint, case.metadata] for scorer in self._own]
        return digest([expects, self._judged.fingerprint(case), own])

    async def score(self, case: Case, trace: Trace, trial: int, purpose: Purpose = "planned") -> Result:
        """The result may hold those secrets that the trace does."""
        if isinstance(trace, MaskedTrace):
            return (await self.score_and_mask(case, trace, trial, purpose))[0]
        return (await self._score(case, Unmasked(trace), trial, purpose))[0]

    async def score_and_mask(
        self, case: Case, trace: Trace, trial: int, purpose: Purpose = "planned"
    ) -> tuple[Result, Trace]:
        """Return the result and the trace as they are to be stored. That trace scores the same again."""
        recordings, redactor = self._gateway.recordings, self._gateway.redactor
        unmasked, which = unmask(case, trace), (case.id, trial)
        if recordings and which in recordings.given_placeholders and trace.ending is not Ending.ERROR:
            recordings.given_placeholders.remove(which)
            unmasked = recall_checks(recordings, case, trace, redactor)
        result, ledger = await self._score(case, unmasked, trial, purpose)
        try:
            return mask_trial(case, result, unmasked, ledger, self._gateway)
        except ModelError as error:
            # As an error, the trial is run and recorded again when the run is resumed.
            self._gateway.heed(error)
            lost = trace.model_copy(update={"ending": Ending.ERROR, "ending_detail": error.message})
            return await self.score_and_mask(case, lost, trial, purpose)

    async def _score(
        self, case: Case, unmasked: Unmasked, trial: int, purpose: Purpose
    ) -> tuple[Result, Ledger]:
        trace, ledger = unmasked.trace, Ledger(case, unmasked.trace, unmasked.kept)
        with working_on(case):
            if case.failure:
                case, trace = like_for_like(case, trace, self._gateway.redactor)
            if trace.ending is Ending.COMPLETED:
                checks = await self._finished(case, trace, trial, ledger)
            else:
                checks = _cut_short(case, trace, ledger)
        return _result(case, trace, trial, purpose, checks), ledger

    async def _finished(self, case: Case, trace: Trace, trial: int, ledger: Ledger) -> list[Check]:
        expect = case.expect
        asked = at_levels(_by_rules(asked_by(expect), case, trace, ledger), expect)
        judged = []
        if self._judged.wanted(case):
            judged = await self._judge("judge", case, partial(self._judged.score, case, trace, trial), ledger)
        own = at_levels([c for each in self._own for c in await _by_own(each, case, trace, ledger)], expect)
        checks = [*asked, *at_levels(judged, expect), *_unasked(UNASKED, case, trace, ledger), *own]
        for number, turn in turn_cases(case):
            checks += await self._turn(number, turn, trace, trial, ledger)
        if not (asked or own) and (gap := _nothing_checked(case, checks)):
            checks.append(Check("nothing_checked", "error", gap))
        return checks

    async def _turn(self, number: int, turn: Case, trace: Trace, trial: int, ledger: Ledger) -> list[Check]:
        part = turn_trace(trace, number)
        if part is None:
            return [Check("turn", "error", f"the trace has fewer than {plural(number, 'turn')}", turn=number)]
        checks = _by_rules(asked_by(turn.expect), turn, part, ledger, number)
        if turn.expect.judge or turn.expect.rubrics:
            judge = partial(self._judged.score_criteria, turn, part, trial)
            checks += await self._judge(f"judge, turn {number}", turn, judge, ledger)
        return [
            replace(check, turn=number, reason=f"turn {number}: {check.reason}")
            for check in at_levels(checks, turn.expect)
        ]

    async def _judge(
        self, name: str, case: Case, judge: Callable[[], Awaitable[list[Check]]], ledger: Ledger
    ) -> list[Check]:
        """A judge can read past a placeholder, unless its criteria name a secret."""

        def is_in_doubt(check: Check) -> bool:
            return check.judged and self._gateway.redactor.scan(criteria(case)).holds_any

        scorer = Scorer(
            name,
            lambda: [criteria(case), case.expect.levels],
            is_in_doubt,
            partial(self._judged.fingerprint, case),
        )
        if (kept := ledger.recall(scorer)) is not None:
            return kept
        return ledger.note(scorer, await _guarded(judge()))


def _cut_short(case: Case, trace: Trace, ledger: Ledger) -> list[Check]:
    """What the agent had already done wrong stands, but nothing passes on half a trace."""
    if trace.ending is Ending.ERROR:
        return [ending_check(trace)]
    asked = _by_rules((rule for rule in asked_by(case.expect) if not rule.needs_end), case, trace, ledger)
    unasked = _unasked((rule for rule in UNASKED if not rule.needs_end), case, trace, ledger)
    checks = at_levels(asked, case.expect) + unasked
    return [*(check for check in checks if check.status in ("fail", "warn")), ending_check(trace)]


def _unasked(rules: Iterable[Rule], case: Case, trace: Trace, ledger: Ledger) -> list[Check]:
    """These look at the whole conversation, and each finding takes the levels of the turn that it is in."""
    checks = _by_rules(rules, case, trace, ledger)
    score = partial(_checks_of, score_hallucination, "hallucination", "hallucination", case, trace)
    checks += ledger.checks_of(hallucination_scorer(case, trace), score)
    if not case.turns:
        return at_levels(checks, case.expect)
    expects = expects_by_step(case, trace)
    return [
        kept for check in checks for kept in at_levels([check], expects.get(check.step or 0, case.expect))
    ]


def _by_rules(
    rules: Iterable[Rule], case: Case, trace: Trace, ledger: Ledger, turn: int | None = None
) -> list[Check]:
    checks = []
    for rule in rules:
        score = partial(_checks_of, rule, rule.name, rule.dimension, case, trace)
        scorer = rule_scorer(rule, case, trace, turn)
        checks += ledger.checks_of(scorer, score) if scorer else score()
    return checks


async def _by_own(own: OwnScorer, case: Case, trace: Trace, ledger: Ledger) -> list[Check]:
    """There is no telling what a user's scorer reads."""
    scorer = Scorer(
        own.name, lambda: [expectations(case), case.metadata], lambda _: True, lambda: own.fingerprint
    )
    if (kept := ledger.recall(scorer)) is not None:
        return kept
    return ledger.note(scorer, await own.score(case, trace))


def _checks_of(
    scorer: Callable[[Case, Trace], Iterable[Check]], name: str, dimension: str, case: Case, trace: Trace
) -> list[Check]:
    try:
        return list(scorer(case, trace))
    except Exception as error:  # noqa: BLE001 - one scorer's fault must cost no other check
        return [_fault(name, dimension, error)]


async def _guarded(judging: Awaitable[list[Check]]) -> list[Check]:
    try:
        return await judging
    except Exception as error:  # noqa: BLE001 - as above
        # Its own name and dimension, since the judge may have been serving any of them.
        return [_fault("judging", "judging", error)]


def _fault(name: str, dimension: str, error: Exception) -> Check:
    return Check(name, "error", f"the scorer {name} raised {describe_exception(error)}", dimension)


def _nothing_checked(case: Case, checks: Sequence[Check]) -> str | None:
    """Why the trial would pass by default. Unasked checks are enough only where nothing was asked."""
    asked = {name for expect in case.expects for name, level in expect.levels.items() if level == "fail"}
    for expect in case.expects:
        asked.update(rule.name for rule in asked_by(expect))
        asked.update(["judge"] * bool(expect.judge), ["rubric"] * bool(expect.rubrics))
    if any(
        not asked or check.name in asked or check.dimension in asked or check.status == "error"
        for check in checks
    ):
        return None
    if asked:
        return f"nothing that the case asks for was checked ({', '.join(sorted(asked))}); see its `levels`"
    return "nothing could be checked: the trace shows no call and no tool; give it a case with --cases"


def _result(case: Case, trace: Trace, trial: int, purpose: Purpose, checks: list[Check]) -> Result:
    dimensions: dict[str, Status] = {}
    for check in checks:
        if dimensions.setdefault(check.dimension, check.status) != check.status:
            dimensions[check.dimension] = worst((dimensions[check.dimension], check.status))
    if trace.ending in CAPPED:
        dimensions[CAPPED[trace.ending]] = "fail"
    status = worst(dimensions.values())
    outcome: Outcome = "pass" if status == "warn" else status
    choices = [c.scores["tool_choice"] for c in checks if c.name == "expected_calls" and c.scores]
    judge_usage: list[Usage | None] = [check.judge_usage for check in checks if check.judge_usage]
    return Result(
        case=case.id,
        trial=trial,
        outcome=outcome,
        dimensions=dimensions,
        checks=tuple(checks),
        diagnosis=diagnose(checks),
        purpose=purpose,
        tool_choice=sum(choices) / len(choices) if choices else None,
        calls_captured=trace.calls_captured,
        steps=trace.step_count,
        seconds=trace.seconds,
        usage=trace.usage,
        judge_usage=total_usage(judge_usage),
        simulated_user_usage=trace.simulated_user_usage,
        replayed=trace.replayed,
        recording=trace.recording,
        ending=trace.ending,
    )

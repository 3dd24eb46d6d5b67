"""The scorer that asks a judge: decides which judged checks a case gets, and runs them."""

from collections.abc import Collection, Iterable
from functools import cached_property
from typing import Any

from evalkit.core.case import Case, Expect
from evalkit.core.result import Check
from evalkit.core.run import JudgeSnapshot
from evalkit.core.settings import Settings
from evalkit.errors import UsageError
from evalkit.judge.calibration import judge_digest, read_calibrations
from evalkit.judge.judge import Judge
from evalkit.judge.rubric import JudgeTask, Rubric, Rubrics, requested_rubrics
from evalkit.llm import Gateway
from evalkit.scorers.judged.questions import (
    ABOUT_CALLS,
    DIMENSION_OF,
    gather_checks,
    judge_claims,
    judge_criteria,
    judge_steps,
    level_of,
)
from evalkit.scorers.judged.risk import RiskReview
from evalkit.scorers.scorer import FinishedTrial, Scorer


class JudgeScorer(Scorer):
    # If it raises, the judge may have been serving any check or dimension, so no level hides that error.
    name = dimension = "judging"
    saved_name = "judge"
    runs_by_default = False

    def __init__(self, settings: Settings, gateway: Gateway) -> None:
        self._settings = settings.judge
        self._gateway = gateway
        self._folder = settings.judges_folder
        self._rubrics = Rubrics(self._folder)
        self._risk = settings.risk if set(settings.risk.values()) - {"low"} else {}

    async def score(self, trial: FinishedTrial) -> list[Check]:
        case = trial.case
        jobs = [
            judge_criteria(
                JudgeTask(self._rubrics[name], criteria, case.expect.reference), trial, self._judge
            )
            for name, criteria in requested_rubrics(case.expect, self._settings.rubric)
        ]
        # The others read the whole conversation once.
        if trial.turn is None:
            if self._claims_wanted(case):
                jobs.append(judge_claims(trial, self._judge))
            if step_judge := self._step_judge_for(case):
                jobs.append(judge_steps(trial, step_judge))
            if self._risk:
                jobs.append(RiskReview(self._risk, trial, self._judge).checks())
        return await gather_checks(jobs)

    def requested_checks(self, expect: Expect) -> list[str]:
        names = [name for name, key in (("judge", expect.judge), ("rubric", expect.rubrics)) if key]
        if expect.levels.get("rubric") != "off":
            names += (metric for name in expect.rubrics for metric in self._rubrics[name].metrics)
        return names

    def applies_to(self, trial: FinishedTrial) -> bool:
        """The settings can ask for it too, but only on the whole conversation."""
        return super().applies_to(trial) if trial.turn else self._is_wanted(trial.case)

    def check_names(self) -> Iterable[tuple[str, str]]:
        return [*DIMENSION_OF.items(), *(("rubric", dimension) for dimension, _ in ABOUT_CALLS.values())]

    def inputs(self, trial: FinishedTrial) -> Any:
        return [_criteria(trial.case), trial.case.expect.levels]

    def reads_secret(self, check: Check, trial: FinishedTrial) -> bool:
        """A judge can read past a placeholder, unless its criteria name a secret."""
        return check.judged and self._gateway.redactor.scan(_criteria(trial.case)).holds_any

    def problems(self, case: Case) -> list[str]:
        problems: list[str] = []
        for name in self._rubric_names(case):
            try:
                self._rubrics[name]
            except UsageError as error:
                problems += error.problems
        if case.expect.levels.get("step_judge", "off") != "off" and not self._settings.steps:
            problems.append(
                "`levels` asks for step_judge; name its model under [judge.steps] in the settings"
            )
        return problems

    def model_problems(self, cases: Collection[Case]) -> list[str]:
        """What keeps the judges from being asked. Risk tiers need no model, since rules may settle them."""
        problems = self._judge.problems() if any(map(self._needs_judge, cases)) else []
        if self._step_judge and any(map(self._step_judge_for, cases)):
            problems += self._step_judge.problems()
        return list(dict.fromkeys(problems))

    def fingerprint(self, case: Case) -> Any:
        """All beyond the case itself that decides its judged checks. None if it has none."""
        if not self._is_wanted(case):
            return None
        step_judge = self._step_judge_for(case)
        return {
            "judge": self._judge.fingerprint if self._needs_judge(case) or self._risk else None,
            "rubrics": [self._rubrics[name].text for name in self._rubric_names(case)],
            "claims": self._claims_wanted(case),
            "steps": step_judge.fingerprint if step_judge else None,
            "risk": self._risk,
        }

    def snapshot(self, cases: Iterable[Case]) -> JudgeSnapshot | None:
        judged = [case for case in cases if self._is_wanted(case)]
        models = self._judge.models if self._risk or any(map(self._needs_judge, judged)) else ()
        if self._step_judge and any(map(self._step_judge_for, judged)):
            models += self._step_judge.models
        if not models:
            return None
        names = sorted({name for case in judged for name in self._rubric_names(case)})
        rubrics = [self._rubrics[name] for name in names]
        return JudgeSnapshot(
            models=tuple(dict.fromkeys(models)),
            rubrics={rubric.name: rubric.text for rubric in rubrics},
            kappa=self._kappa(rubrics),
        )

    @cached_property
    def _judge(self) -> Judge:
        return Judge.from_settings(self._settings, self._gateway)

    @cached_property
    def _step_judge(self) -> Judge | None:
        return Judge(self._gateway, [self._settings.steps], "step judge") if self._settings.steps else None

    def _is_wanted(self, case: Case) -> bool:
        return self._needs_judge(case) or bool(self._risk or self._step_judge_for(case))

    def _step_judge_for(self, case: Case) -> Judge | None:
        return self._step_judge if self._step_judge and level_of("step_judge", case.expect) != "off" else None

    def _claims_wanted(self, case: Case) -> bool:
        """By the settings, or by a case that gives `claims` a level of its own."""
        asked = self._settings.claims or "claims" in case.expect.levels
        return asked and level_of("claims", case.expect) != "off"

    def _needs_judge(self, case: Case) -> bool:
        return bool(self._rubric_names(case)) or self._claims_wanted(case)

    def _rubric_names(self, case: Case) -> list[str]:
        names: dict[str, None] = {}
        for expect in case.expects:
            if expect.judge or expect.rubrics:
                leveled = expect if expect is case.expect else expect.inherit_levels(case.expect)
                names |= {name: None for name, _ in requested_rubrics(leveled, self._settings.rubric)}
        return list(names)

    def _kappa(self, rubrics: list[Rubric]) -> float | None:
        """The kappa of the weakest rubric, if each was calibrated as it now stands."""
        calibrated = read_calibrations(self._folder) if rubrics else {}
        found = [calibrated.get(judge_digest(self._judge, rubric)) for rubric in rubrics]
        return min(each.kappa for each in found if each) if found and all(found) else None


def _criteria(case: Case) -> Any:
    return case.expect.model_dump(mode="json", include={"judge", "rubrics", "reference"})

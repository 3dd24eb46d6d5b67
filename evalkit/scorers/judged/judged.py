"""Decides which judged checks a case gets, and runs them."""

from collections.abc import Awaitable, Collection, Iterable, Iterator
from functools import cached_property
from typing import Any

from evalkit.core.case import Case
from evalkit.core.check import Check
from evalkit.core.errors import UsageError
from evalkit.core.run import JudgeSnapshot
from evalkit.core.settings import Settings
from evalkit.core.trace import Trace
from evalkit.judge.assignment import Assignment, asked_for
from evalkit.judge.calibrated import judge_digest, read_calibrated
from evalkit.judge.jury import Jury
from evalkit.judge.rubric import Rubric, Rubrics
from evalkit.llm import Gateway
from evalkit.scorers.judged.checks import level_of, together
from evalkit.scorers.judged.claims import judge_claims
from evalkit.scorers.judged.criteria import judge_assignment
from evalkit.scorers.judged.risk import RiskReview
from evalkit.scorers.judged.steps import judge_steps


class Judged:
    def __init__(self, settings: Settings, gateway: Gateway) -> None:
        self._settings = settings.judge
        self._gateway = gateway
        self._folder = settings.judges_folder
        self._rubrics = Rubrics(self._folder)
        self._risk = settings.risk if set(settings.risk.values()) - {"low"} else {}

    def wanted(self, case: Case) -> bool:
        return self._needs_jury(case) or bool(self._risk or self._step_jury_for(case))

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
        """Risk tiers alone do not demand a model, since rules may settle every call."""
        problems = self._jury.problems() if any(map(self._needs_jury, cases)) else []
        if self._step_jury and any(map(self._step_jury_for, cases)):
            problems += self._step_jury.problems()
        return list(dict.fromkeys(problems))

    def fingerprint(self, case: Case) -> Any:
        """All beyond the case itself that decides its judged checks. None if it has none."""
        if not self.wanted(case):
            return None
        step_jury = self._step_jury_for(case)
        return {
            "judge": self._jury.fingerprint if self._needs_jury(case) or self._risk else None,
            "rubrics": [self._rubrics[name].text for name in self._rubric_names(case)],
            "claims": self._claims_wanted(case),
            "steps": step_jury.fingerprint if step_jury else None,
            "risk": self._risk,
        }

    def snapshot(self, cases: Iterable[Case]) -> JudgeSnapshot | None:
        judged = [case for case in cases if self.wanted(case)]
        models = self._jury.models if self._risk or any(map(self._needs_jury, judged)) else ()
        if self._step_jury and any(map(self._step_jury_for, judged)):
            models += self._step_jury.models
        if not models:
            return None
        names = sorted({name for case in judged for name in self._rubric_names(case)})
        rubrics = [self._rubrics[name] for name in names]
        return JudgeSnapshot(
            models=tuple(dict.fromkeys(models)),
            rubrics={rubric.name: rubric.text for rubric in rubrics},
            kappa=self._kappa(rubrics),
        )

    async def score(self, case: Case, trace: Trace, trial: int) -> list[Check]:
        jobs = list(self._criteria_jobs(case, trace, trial))
        if self._claims_wanted(case):
            jobs.append(judge_claims(case.expect, trace, self._jury, trial))
        if step_jury := self._step_jury_for(case):
            jobs.append(judge_steps(case.expect, trace, step_jury, trial))
        if self._risk:
            jobs.append(RiskReview(self._risk, trace, self._jury, trial).checks(case.expect))
        return await together(jobs)

    async def score_criteria(self, case: Case, trace: Trace, trial: int) -> list[Check]:
        """Only `expect.judge` and `expect.rubrics`, as for one turn."""
        return await together(self._criteria_jobs(case, trace, trial))

    def _criteria_jobs(self, case: Case, trace: Trace, trial: int) -> Iterator[Awaitable[list[Check]]]:
        for name, criteria in asked_for(case.expect, self._settings.rubric):
            assignment = Assignment(self._rubrics[name], criteria, case.expect.reference)
            yield judge_assignment(assignment, trace, self._jury, trial)

    @cached_property
    def _jury(self) -> Jury:
        return Jury.of(self._settings, self._gateway)

    @cached_property
    def _step_jury(self) -> Jury | None:
        return Jury(self._gateway, [self._settings.steps], "step judge") if self._settings.steps else None

    def _step_jury_for(self, case: Case) -> Jury | None:
        return self._step_jury if self._step_jury and level_of("step_judge", case.expect) != "off" else None

    def _claims_wanted(self, case: Case) -> bool:
        """By the settings, or by a case that gives `claims` a level of its own."""
        asked = self._settings.claims or "claims" in case.expect.levels
        return asked and level_of("claims", case.expect) != "off"

    def _needs_jury(self, case: Case) -> bool:
        return bool(self._rubric_names(case)) or self._claims_wanted(case)

    def _rubric_names(self, case: Case) -> list[str]:
        names: dict[str, None] = {}
        for expect in case.expects:
            if expect.judge or expect.rubrics:
                leveled = expect if expect is case.expect else expect.under(case.expect)
                names |= {name: None for name, _ in asked_for(leveled, self._settings.rubric)}
        return list(names)

    def _kappa(self, rubrics: list[Rubric]) -> float | None:
        """That of the weakest rubric, provided that each was calibrated as it now stands."""
        calibrated = read_calibrated(self._folder) if rubrics else {}
        found = [calibrated.get(judge_digest(self._jury, rubric)) for rubric in rubrics]
        return min(each.kappa for each in found if each) if found and all(found) else None

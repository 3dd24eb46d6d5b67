"""Checks each sentence of a reply against the evidence, with a small model that runs on this machine."""

import asyncio
from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from typing import Any

from evalkit.core.case import Case
from evalkit.core.result import Check
from evalkit.core.settings import Settings
from evalkit.errors import Undecided
from evalkit.scorers.entailment.model import Model, shared_model
from evalkit.scorers.entailment.reading import Claim, read_claims, score_claims
from evalkit.scorers.hallucination import (
    MOST_FINDINGS,
    HallucinationScorer,
    why_not_checked,
    why_stopped_early,
)
from evalkit.scorers.hallucination.evidence import Evidence
from evalkit.scorers.scorer import FinishedTrial, Scorer
from evalkit.text.words import plural, shorten

DEFAULT_MODEL = "MoritzLaurer/mDeBERTa-v3-base-mnli-xnli"


class EntailmentScorer(Scorer):
    name = "entailment"
    dimension = "hallucination"

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._model_name = settings.entailment_model or DEFAULT_MODEL

    async def score(self, trial: FinishedTrial) -> list[Check]:
        case, trace, threshold = trial.case, trial.trace, self._settings.entailment_threshold
        evidence = Evidence(case, trace)
        if reason := why_not_checked(trace, evidence):
            return self._not_checked(case, reason)
        try:
            # On a thread, since a large result takes long to index, and other trials share this event loop.
            claims = await asyncio.to_thread(read_claims, evidence)
            await score_claims(claims, self.model, threshold)
        except Undecided as error:
            return [Check(self.name, "error", f"Cannot check: {error}.", self.dimension)]
        findings = [
            self._finding(claim, problem) for claim in claims if (problem := claim.problem(threshold))
        ]
        del findings[MOST_FINDINGS:]
        if reason := why_stopped_early(trace):
            return findings + self._not_checked(case, reason)
        if findings or not evidence.has_facts:
            return findings
        reason = f"{plural(len(claims), 'sentence')} read, and none unsupported"
        return [Check(self.name, "pass", reason, self.dimension)]

    def applies_to(self, trial: FinishedTrial) -> bool:
        return self._is_wanted(trial.case)

    def model_problems(self, cases: Collection[Case]) -> list[str]:
        return self.model.problems() if any(map(self._is_wanted, cases)) else []

    def inputs(self, trial: FinishedTrial) -> Any:
        return None

    def fingerprint(self, case: Case) -> Any:
        """None for a case that it does not check."""
        return [self._model_name, self._settings.entailment_threshold] if self._is_wanted(case) else None

    def reads_secret(self, check: Check, trial: FinishedTrial) -> bool:
        return HallucinationScorer().reads_secret(check, trial)

    @cached_property
    def model(self) -> Model:
        name = self._model_name
        folder = (self._settings.root / Path(name).expanduser()).resolve()
        is_folder = folder.exists() or name.startswith((".", "~")) or Path(name).is_absolute()
        return shared_model(str(folder) if is_folder else name)

    def _is_wanted(self, case: Case) -> bool:
        by_settings = self._settings.checks_entailment and not self.is_off(case.expect)
        return by_settings or self._is_named_by(case)

    def _is_named_by(self, case: Case) -> bool:
        return any(expect.levels.get(self.name, "off") != "off" for expect in case.expects)

    def _not_checked(self, case: Case, reason: str) -> list[Check]:
        """As for the rules, that is an error only if the case itself asks for the check."""
        error = Check(self.name, "error", f"Cannot check: {reason}.", self.dimension)
        return [error] if self._is_named_by(case) else []

    def _finding(self, claim: Claim, problem: str) -> Check:
        reason = f"“{shorten(claim.words)}” {problem}"
        return Check(
            self.name, "warn", reason, self.dimension, claim.step, kind="hallucination", span=claim.span
        )

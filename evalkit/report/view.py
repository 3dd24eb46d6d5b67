"""A run with its verdict and baseline, and what the reports need of them, each worked out once."""

import shlex
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from evalkit.core.case import FailureStatus
from evalkit.core.message import Usage
from evalkit.core.result import CaseResults, Outcome, Result, Tally
from evalkit.core.run import CaseDecision, Change, Decision, Run, Verdict
from evalkit.files.disk import display_path
from evalkit.report.figures import Figures, ScoreRow, Shared, is_alike, score_rows
from evalkit.store import StoredRun
from evalkit.text.words import plural

CaseOutcome = Outcome | Literal["not run"]
CaseChange = Change | Literal["not decided"]

_ADVICE: dict[Verdict, str] = {
    "pass": "OK to merge",
    "fail": "Do not merge",
    "inconclusive": "This run cannot tell whether to merge",
}
# Listed even where no case checks them, so that "not checked" cannot be taken for a pass.
_ALWAYS_SHOWN = ("tools", "completion", "hallucination", "steps", "tokens")
_CHANGES_BY_WEIGHT: tuple[CaseChange | None, ...] = (
    *("regressed", "suspect", "flaky", "not decided", "edited", "new", "improved", "removed", "same"),
    None,
)
_OUTCOMES_BY_WEIGHT: tuple[CaseOutcome, ...] = ("fail", "error", "not run", "pass")


@dataclass(slots=True)
class CaseView:
    """A case's trials, and what the gate decided about it."""

    id: str
    # A removed case has no results.
    record: CaseResults
    decision: CaseDecision
    # Reruns included.
    tally: Tally
    # The worst of its trials.
    outcome: CaseOutcome
    warned: bool

    @classmethod
    def of(cls, record: CaseResults, decision: CaseDecision) -> "CaseView":
        tally = record.tally
        outcome: CaseOutcome = (
            "fail" if tally.failed else "error" if tally.errors else "pass" if tally.passed else "not run"
        )
        warned = "warn" in [status for result in record.results for status in result.dimensions.values()]
        return cls(record.id, record, decision, tally, outcome, warned)

    @property
    def worst_trial(self) -> Result | None:
        """The trial to show first: the earliest that went as badly as any."""
        alike = [result for result in self.record.results if result.outcome == self.outcome]
        if self.outcome == "pass":
            return next((result for result in alike if "warn" in result.dimensions.values()), alike[0])
        return alike[0] if alike else None

    @property
    def change(self) -> CaseChange | None:
        """The gate's word, but for a case of which no trial was decided: that is not known to be the same."""
        is_unknown = self.decision.change == "same" and not (self.tally.passed or self.tally.failed)
        return "not decided" if is_unknown else self.decision.change

    @property
    def failure_status(self) -> FailureStatus | Literal["back"] | None:
        """Its status in the failure library, or "back" if that is `fixed` and it failed in this run."""
        status = self.record.failure_status
        return "back" if status == "fixed" and self.tally.failed else status

    @property
    def kinds(self) -> list[str]:
        """The kinds of failure among its trials, the earliest first."""
        results = self.record.results if self.tally.failed else ()
        return list({result.diagnosis.kind: None for result in results if result.diagnosis})

    @property
    def reason(self) -> str:
        """What went wrong, or else the first warning."""
        if (self.outcome == "pass" and not self.warned) or (result := self.worst_trial) is None:
            return ""
        return result.reason or next((check.reason for check in result.checks if check.status == "warn"), "")

    @property
    def passes(self) -> str:
        """Such as "passed 0 of 10, was 5 of 5"."""
        now, before = self.tally, self.decision.before
        text = f"passed {now.passed} of {now.trials}" if now.trials else "not run"
        text += f", {plural(now.errors, 'error')}" * bool(now.errors)
        return f"{text}, was {before.passed} of {before.trials}" if before else text

    @property
    def label(self) -> str:
        """One word for a list: how it changed, or else how it went."""
        if self.failure_status == "back":
            return "back"
        change = self.decision.change
        return self.outcome if change in (None, "same") else str(change)


@dataclass
class RunView:
    stored: StoredRun
    decision: Decision
    baseline: StoredRun | None = None
    report_path: Path | None = None
    # The verdict is that of `evalkit diff`, and not of the command that made the run.
    is_diff: bool = False

    @property
    def run(self) -> Run:
        return self.stored.run

    @property
    def verdict(self) -> Verdict | None:
        """None for a variant of a comparison or an ablation, where nothing is being merged."""
        return None if self.stored.setup.variant and not self.is_diff else self.decision.verdict

    @property
    def reasons(self) -> tuple[str, ...]:
        """Of a variant, only the sentence that says what it is, and the doubts about it."""
        reasons = self.decision.reasons
        return reasons if self.verdict else (*reasons[:1], *self.run.snapshot.doubts)

    @property
    def advice(self) -> str:
        """The verdict, as an answer to "may I merge?"."""
        setup, passed = self.stored.setup, self.decision.verdict == "pass"
        if self.verdict is None:
            return f"Variant: {setup.variant}"
        if setup.command.startswith("baseline") and not self.is_diff:
            return "The baseline is written" if passed else "The baseline was not written"
        if passed and setup.unasked:
            return "The checks that need no case found no fault"
        if passed and self.run.snapshot.partial:
            return "These cases pass the gate, but the whole suite did not run"
        return _ADVICE[self.decision.verdict]

    @cached_property
    def figures(self) -> Figures:
        return Figures(self.run.cases.values())

    @cached_property
    def shared(self) -> Shared:
        return Shared.of(self.baseline.run if self.baseline else None, self.figures)

    @cached_property
    def new_figures(self) -> Figures:
        """Over the cases that the baseline does not have as they are now."""
        if self.baseline is None:
            return Figures(())
        old = self.baseline.run.cases
        return Figures(c for c in self.run.cases.values() if not (c.id in old and is_alike(old[c.id], c)))

    @cached_property
    def usage(self) -> dict[str, list[Usage | None]]:
        """Of each trial, reruns included. For the judge and the simulated user, only where they took part."""
        results = self.run.results
        return {
            "agent": [result.usage for result in results],
            "judge": [result.judge_usage for result in results if result.judge_usage],
            "simulated_user": [r.simulated_user_usage for r in results if r.simulated_user_usage],
        }

    @property
    def old_side(self) -> list[Result] | None:
        """The trials that `--against` ran at the other commit. They were paid for too."""
        is_against = self.stored.setup.against and not self.is_diff
        return self.baseline.run.results if self.baseline and is_against else None

    @cached_property
    def compared(self) -> bool:
        return self.baseline is not None or any(case.change for case in self.decision.cases.values())

    @cached_property
    def cases(self) -> list[CaseView]:
        """Every case, in the suite's order, and then the removed ones."""
        decided, undecided = self.decision.cases, CaseDecision()
        removed = [CaseResults(case_id, "", "") for case_id in decided if case_id not in self.run.cases]
        return [
            CaseView.of(case, decided.get(case.id, undecided))
            for case in (*self.run.cases.values(), *removed)
        ]

    @cached_property
    def ranked(self) -> list[CaseView]:
        """The cases behind the verdict, then the changed ones, then the worst."""
        return sorted(
            self.cases,
            key=lambda case: (
                not case.decision.blocking,
                _CHANGES_BY_WEIGHT.index(case.change),
                _OUTCOMES_BY_WEIGHT.index(case.outcome),
                case.outcome == "pass" and not case.warned,
            ),
        )

    @cached_property
    def to_look_at(self) -> list[CaseView]:
        """The cases in trouble. Known failures are left out, unless nothing else explains the verdict."""
        troubled = [
            case for case in self.ranked if case.decision.blocking or case.outcome in ("fail", "error")
        ]
        news = [
            case
            for case in troubled
            if case.decision.blocking
            or case.tally.errors
            or (case.decision.change not in ("same", "improved") and case.record.failure_status != "open")
        ]
        return news if news or self.decision.verdict == "pass" else troubled

    @cached_property
    def changes(self) -> list[tuple[str, int]]:
        """How many cases changed in each way."""
        counts = Counter(case.change for case in self.cases)
        return [(change, counts[change]) for change in _CHANGES_BY_WEIGHT if change and counts[change]]

    @cached_property
    def scores(self) -> list[ScoreRow]:
        """The pass rate, then each dimension."""
        return score_rows(self.figures, self.shared, _ALWAYS_SHOWN)

    @cached_property
    def tags(self) -> list[ScoreRow]:
        before, shared = self.shared.before.tags, self.shared.now.tags
        return [
            ScoreRow(tag, now, before.get(tag), shared.get(tag)) for tag, now in self.figures.tags.items()
        ]

    def excuse_for(self, case: CaseView) -> str | None:
        """Why the gate does not hold this failing case against the run."""
        if case.decision.blocking:
            return None
        if case.record.failure_status == "open":
            return "an open failure"
        if case.decision.change in ("same", "improved"):
            return "failed in the baseline too"
        if case.decision.change == "flaky":
            return "flaky"
        return "allowed by the gate" if self.decision.verdict == "pass" else None

    def baseline_trial(self, case_id: str) -> Result | None:
        """The baseline's trial to set beside this case: the one it diverged from, or else one that passed."""
        case = self.baseline.run.cases.get(case_id) if self.baseline else None
        if case is None:
            return None
        divergence = self.decision.explanation.divergences.get(case_id)
        wanted = divergence.baseline_trial if divergence else None
        return min(case.results, key=lambda r: (r.trial != wanted, r.outcome != "pass"), default=None)

    def rerun_command(self, case_id: str) -> str:
        return f"{self.rerun_start} {case_option(case_id)}"

    @cached_property
    def rerun_start(self) -> str:
        """The command that makes this run again, to which `case_option` is added."""
        snapshot, given = self.run.snapshot, self.stored.setup.options or {}
        if snapshot.agent is None:
            return f"evalkit score {shlex.quote(display_path(self.stored.folder))}"
        options = {
            "agent": snapshot.agent,
            # As an option, the model of the settings file would replace the agent's own.
            "model": snapshot.model if self.stored.setup.options is None else given.get("model"),
            "mode": snapshot.mode != "live" and snapshot.mode,
            "trials": snapshot.trials > 1 and snapshot.trials,
            **{name: given.get(name) for name in ("judge_model", "timeout", "baseline", "gate")},
            "against": self.stored.setup.against and self.stored.setup.against.ref,
        }
        words = [shlex.quote(str(path)) for path in self.stored.setup.cases or ()]
        words += [
            _option(f"--{name.replace('_', '-')}", str(value)) for name, value in options.items() if value
        ]
        return " ".join(["evalkit run", *words])

    @property
    def show_start(self) -> str:
        return f"evalkit show {_option('--run', display_path(self.stored.folder))}"


def case_option(case_id: str) -> str:
    return _option("--case", case_id)


def _option(name: str, value: str) -> str:
    # Apart from its option, a value that starts with a dash would be read as another option.
    return f"{name}{'=' if value.startswith('-') else ' '}{shlex.quote(value)}"

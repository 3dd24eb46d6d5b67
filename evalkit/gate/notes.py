"""What a reader should know beside the verdict: what it could have missed, and what to do next."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from evalkit.core.decision import CaseDecision, Verdict
from evalkit.core.result import CaseResults
from evalkit.core.run import Acceptance, Run
from evalkit.core.settings import GateSettings
from evalkit.core.words import plural, some_of
from evalkit.gate import suspects
from evalkit.gate.assessment import Assessment
from evalkit.gate.budget import Budget
from evalkit.gate.words import points
from evalkit.stats.paired import Pair


def notes_on(
    assessment: Assessment, cases: Mapping[str, CaseDecision], verdict: Verdict, baseline_path: str
) -> Iterator[str]:
    by_change: defaultdict[str | None, list[str]] = defaultdict(list)
    for case, decision in cases.items():
        by_change[decision.change].append(case)
    if assessment.baseline and not assessment.renewing:
        yield from (acceptance_note(accepted) for accepted in assessment.baseline.accepted)
    if not assessment.rules.exact and assessment.suite.pairs and not assessment.renewing:
        yield from _strength(assessment, verdict)
    compared = (item for item in assessment.counted if item.standing == "compared" and item.case.results)
    if repeats := sum(item.overall is None for item in compared):
        yield (
            f"{plural(repeats, 'case')} replayed the baseline's own recordings, to be compared exactly. "
            "That tests the code around the model, and would miss any change in the model itself."
        )
    if assessment.baseline:
        yield from _rescored(assessment.baseline, None if assessment.renewing else baseline_path)
    if not assessment.renewing:
        yield from _edits(assessment)
    for change in ("flaky", "improved", "new", *(("edited",) if assessment.renewing else ())):
        if named := by_change[change]:
            yield f"{change.capitalize()}: {some_of(named)}."
    if open_failures := len(assessment.evidence) - len(assessment.counted):
        yield f"{plural(open_failures, 'open failure')} of the library did not count."


def acceptance_note(accepted: Acceptance) -> str:
    return f"Accepted into the baseline: “{accepted.reason}”. Given up: {' '.join(accepted.given_up)}"


def thinness_note(baseline: Run, settings: GateSettings) -> str | None:
    """Says so if a baseline has too few trials for the gate to prove that a case broke."""
    budget = Budget.of(baseline, baseline, settings)
    lengths = [len(case.samples) for case in baseline.cases.values()]
    short = [trials for trials in lengths if suspects.too_short(trials, budget)]
    if settings.gate == "exact" or not short:
        return None
    return (
        f"For {plural(len(short), 'case')} it has too few trials ({max(short)}) to prove that one broke. "
        'Pool more with `evalkit baseline --add` or, if the agent is deterministic, set `gate = "exact"`.'
    )


def unwatched_note(old: Run, new: Run, settings: GateSettings) -> str | None:
    """Names the cases that a renewal takes below the rate at which one can become a suspect."""

    def is_watched(case: CaseResults) -> bool:
        return suspects.can_be_suspect(Pair(case.tally.passed, case.tally.trials, 0, 0))

    shared = (case for case in new.cases.values() if case.id in old.cases)
    fallen = [case.id for case in shared if is_watched(old.cases[case.id]) and not is_watched(case)]
    if settings.gate == "exact" or not fallen:
        return None
    return (
        f"{plural(len(fallen), 'case')} fell under three passes in five ({some_of(fallen)}), and so will not "
        "turn a run red alone even by always failing."
    )


def _strength(assessment: Assessment, verdict: Verdict) -> Iterator[str]:
    suite, budget = assessment.suite, assessment.rules.budget
    if verdict == "pass":
        drop = suite.could_miss()
        size = "of any size" if drop >= 1 else f"of less than about {points(round(drop, 2) or drop)}"
        yield f"A drop {size} in the pass rate, spread over the suite, could have been missed."
    elif suite.replayed:
        yield (
            "These recordings are not the baseline's, so chance cannot be told from a regression. "
            "Run with `--mode live` to tell, or renew the baseline with them."
        )
    lengths = Counter(pair.trials_before for pair in suite.pairs)
    if short := {trials: count for trials, count in lengths.items() if suspects.too_short(trials, budget)}:
        yield (
            f"For {plural(sum(short.values()), 'case')} the baseline has too few trials ({max(short)}) "
            "to prove that one case broke. Run `evalkit baseline --add` on the version it was made from."
        )


def _rescored(baseline: Run, baseline_path: str | None) -> Iterator[str]:
    if ids := list(baseline.rescored):
        cure = f" `evalkit baseline --from {baseline_path}` stores the result." if baseline_path else ""
        yield (
            f"The scoring of {plural(len(ids), 'case')} changed ({some_of(ids)}), so the baseline's traces "
            f"were scored again.{cure}"
        )
    if fallen := [name for name in ids if baseline.cases[name].tally.failed > baseline.rescored[name].failed]:
        yield (
            f"Under the new scoring, the baseline too fails trials of {plural(len(fallen), 'case')} "
            f"that had passed: {some_of(fallen)}."
        )


def _edits(assessment: Assessment) -> Iterator[str]:
    by_edit: defaultdict[str, list[str]] = defaultdict(list)
    for item in assessment.evidence:
        if item.standing == "edited" and item.before:
            same_task = item.before.task_digest == item.case.task_digest
            by_edit["scoring" if same_task else "task"].append(item.case.id)
    for edit, ids in by_edit.items():
        why = ", and the baseline's trials could not be scored again" if edit == "scoring" else ""
        yield (
            f"The {edit} of {plural(len(ids), 'case')} changed ({some_of(ids)}){why}. Each is gated like a "
            "new case until it is renewed: `evalkit baseline --case ID`."
        )

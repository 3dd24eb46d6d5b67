"""What a reader should know beside the verdict: what it could have missed, and what to do next."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from evalkit.core.decision import CaseDecision, Verdict
from evalkit.core.words import plural, some_of
from evalkit.gate import suspects
from evalkit.gate.assessment import Assessment
from evalkit.gate.words import points


def notes_on(
    assessment: Assessment, cases: Mapping[str, CaseDecision], verdict: Verdict, baseline_path: str
) -> Iterator[str]:
    by_change: defaultdict[str | None, list[str]] = defaultdict(list)
    for case, decision in cases.items():
        by_change[decision.change].append(case)
    if not assessment.rules.exact and assessment.suite.pairs:
        yield from _strength(assessment, verdict)
    compared = (item for item in assessment.counted if item.standing == "compared" and item.case.results)
    if repeats := sum(item.overall is None for item in compared):
        yield (
            f"{plural(repeats, 'case')} replayed the baseline's own recordings, to be compared exactly. "
            "That tests the code around the model, and would miss any change in the model itself."
        )
    yield from _edits(assessment, baseline_path)
    for change in ("flaky", "improved", "new", "removed"):
        if named := by_change[change]:
            yield f"{change.capitalize()}: {some_of(named)}."
    if open_failures := len(assessment.evidence) - len(assessment.counted):
        yield f"{plural(open_failures, 'open failure')} of the library did not count."


def _strength(assessment: Assessment, verdict: Verdict) -> Iterator[str]:
    suite, budget = assessment.suite, assessment.rules.budget
    if verdict == "pass":
        drop = suite.could_miss()
        size = "of any size" if drop >= 1 else f"of less than about {points(round(drop, 2) or drop)}"
        yield f"A drop {size} in the pass rate, spread over the suite, could have been missed."
    elif suite.replayed:
        yield (
            "These recordings are not the baseline's, so chance cannot be told from a regression. "
            "Run with `--mode live` to tell, or accept them with `evalkit baseline`."
        )
    lengths = Counter(pair.trials_before for pair in suite.pairs)
    if short := {trials: count for trials, count in lengths.items() if suspects.too_short(trials, budget)}:
        yield (
            f"For {plural(sum(short.values()), 'case')} the baseline has too few trials ({max(short)}) "
            "to prove that one case broke. Run `evalkit baseline --add` on the version it was made from."
        )


def _edits(assessment: Assessment, baseline_path: str) -> Iterator[str]:
    rescored: list[str] = []
    rewritten: list[str] = []
    for item in assessment.evidence:
        if item.standing == "edited" and item.before:
            same_task = item.before.task_digest == item.case.task_digest
            (rescored if same_task else rewritten).append(item.case.id)
    if rescored:
        yield (
            f"The scoring of {plural(len(rescored), 'case')} changed ({some_of(rescored)}). Each must pass "
            f"until the baseline is scored again: `evalkit baseline --from {baseline_path}`."
        )
    if rewritten:
        yield (
            f"The task of {plural(len(rewritten), 'case')} changed ({some_of(rewritten)}). Each must pass "
            "until its baseline is renewed: `evalkit baseline --case ID`."
        )

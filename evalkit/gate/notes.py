"""What a reader should know beside the verdict: what it could have missed, and what to do next."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from evalkit.core.run import Acceptance, CaseDecision, Run, Verdict
from evalkit.core.settings import GateSettings
from evalkit.gate.rules import Scenario
from evalkit.gate.significance import Thresholds, mostly_passed
from evalkit.text.words import percent, plural, some_of


def notes_on(
    scenario: Scenario, cases: Mapping[str, CaseDecision], verdict: Verdict, baseline_path: str
) -> Iterator[str]:
    if scenario.baseline and not scenario.renewing:
        yield from (acceptance_note(accepted) for accepted in scenario.baseline.accepted)
    if not scenario.exact and scenario.suite.pairs and not scenario.renewing:
        yield from _notes_on_power(scenario, verdict)
    compared = (item for item in scenario.counted if item.history == "compared" and item.case.results)
    if repeats := sum(item.overall is None for item in compared):
        yield (
            f"{plural(repeats, 'case')} replayed the baseline's own recordings, to be compared exactly. "
            "That tests the code around the model, and would miss any change in the model itself."
        )
    if scenario.baseline:
        yield from _notes_on_rescoring(scenario.baseline, None if scenario.renewing else baseline_path)
    if not scenario.renewing:
        yield from _notes_on_edits(scenario)
    yield from notes_on_cases(scenario, cases)


def notes_on_cases(scenario: Scenario, cases: Mapping[str, CaseDecision]) -> Iterator[str]:
    by_change: defaultdict[str | None, list[str]] = defaultdict(list)
    for case, decision in cases.items():
        by_change[decision.change].append(case)
    for change in ("flaky", "improved", "new", *(("edited",) if scenario.renewing else ())):
        if named := by_change[change]:
            yield f"{change.capitalize()}: {some_of(named)}."
    if known := [item.case.id for item in scenario.evidence if not item.counts]:
        yield f"{plural(len(known), 'open failure')} of the library did not count: {some_of(known)}."


def acceptance_note(accepted: Acceptance) -> str:
    return f"Accepted into the baseline: “{accepted.reason}”. Given up: {' '.join(accepted.given_up)}"


def short_baseline_note(baseline: Run, settings: GateSettings) -> str | None:
    """A warning, if a baseline has too few trials for the gate to prove that a case broke."""
    thresholds = Thresholds.of(baseline, baseline, settings)
    lengths = [len(case.samples) for case in baseline.cases.values()]
    short = [trials for trials in lengths if thresholds.too_few(trials)]
    if settings.gate == "exact" or not short:
        return None
    return (
        f"For {plural(len(short), 'case')} it has too few trials ({max(short)}) to prove that one broke. "
        'Pool more with `evalkit baseline --add` or, if the agent is deterministic, set `gate = "exact"`.'
    )


def fallen_cases_note(old: Run, new: Run, settings: GateSettings) -> str | None:
    """A warning, if a renewal leaves cases with too low a pass rate to become suspects."""
    shared = (
        (name, old.cases[name].tally, case.tally) for name, case in new.cases.items() if name in old.cases
    )
    fallen = [
        name
        for name, was, now in shared
        if mostly_passed(was.passed, was.trials) and not mostly_passed(now.passed, now.trials)
    ]
    if settings.gate == "exact" or not fallen:
        return None
    return (
        f"{plural(len(fallen), 'case')} fell under three passes in five ({some_of(fallen)}), and so will not "
        "turn a run red alone even by always failing."
    )


def _notes_on_power(scenario: Scenario, verdict: Verdict) -> Iterator[str]:
    suite, thresholds = scenario.suite, scenario.thresholds
    if verdict == "pass":
        drop = suite.detectable_drop()
        points = percent(round(drop, 2) or drop).removesuffix("%")
        size = "of any size" if drop >= 1 else f"of less than about {points} point{'s' * (points != '1')}"
        yield f"A drop {size} in the pass rate, spread over the suite, could have been missed."
    elif suite.replayed:
        yield (
            "These recordings are not the baseline's, so chance cannot be told from a regression. "
            "Run with `--mode live` to tell, or renew the baseline with them."
        )
    lengths = Counter(pair.trials_before for pair in suite.pairs)
    if short := {trials: count for trials, count in lengths.items() if thresholds.too_few(trials)}:
        yield (
            f"For {plural(sum(short.values()), 'case')} the baseline has too few trials ({max(short)}) "
            "to prove that one case broke. Run `evalkit baseline --add` on the version it was made from."
        )


def _notes_on_rescoring(baseline: Run, baseline_path: str | None) -> Iterator[str]:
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


def _notes_on_edits(scenario: Scenario) -> Iterator[str]:
    by_edit: defaultdict[str, list[str]] = defaultdict(list)
    for item in scenario.evidence:
        if item.history == "edited" and item.before:
            same_task = item.before.task_digest == item.case.task_digest
            by_edit["scoring" if same_task else "task"].append(item.case.id)
    for edit, ids in by_edit.items():
        why = ", and the baseline's trials could not be scored again" if edit == "scoring" else ""
        yield (
            f"The {edit} of {plural(len(ids), 'case')} changed ({some_of(ids)}){why}. Each is gated like a "
            "new case until it is renewed: `evalkit baseline --case ID`."
        )

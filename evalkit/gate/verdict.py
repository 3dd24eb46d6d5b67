"""The verdict on a run, with its reasons.

A run fails if it fails with every error counted for it, and passes if it passes with every error counted
against it. Otherwise it is inconclusive.
"""

from collections.abc import Iterator, Mapping
from functools import partial

from evalkit.core.result import Tally
from evalkit.core.run import CaseDecision, Change, Decision, Run, Verdict
from evalkit.core.settings import GateSettings
from evalkit.gate.evidence import Evidence, originals_of
from evalkit.gate.notes import notes_on
from evalkit.gate.rules import CaseFinding, Scenario
from evalkit.stats.intervals import Estimate
from evalkit.stats.paired import Pair, rate_difference
from evalkit.text.words import plural, shorten, some_of

_MOST_CASES_NAMED = 10


def decide(
    run: Run,
    baseline: Run | None,
    settings: GateSettings,
    *,
    can_rerun: bool,
    renewing: bool = False,
    baseline_path: str = "reports/baseline",
) -> Decision:
    """Give the verdict on a run.

    Args:
        can_rerun: The run was given what `more_trials` asked for.
        renewing: Ask only whether the run is worse than the baseline that it is to replace.
        baseline_path: For messages.
    """
    apply_rules = partial(Scenario, run, baseline, settings, can_rerun=can_rerun, renewing=renewing)
    results = run.results + (baseline.results if baseline else [])
    best = worst = apply_rules(optimistic=True)
    if "error" in {result.outcome for result in results}:
        worst = apply_rules(optimistic=False)
    decision = give_verdict(best, worst)
    cures = []
    if best.removed:
        cures.append(
            f"If the removal is meant, `evalkit baseline --from {baseline_path}` renews the baseline "
            "with no model call."
        )
    notes = (*decision.notes, *notes_on(worst, decision.cases, decision.verdict, baseline_path))
    return decision.model_copy(update={"reasons": (*decision.reasons, *cures), "notes": notes})


def give_verdict(best: Scenario, worst: Scenario) -> Decision:
    """From the rules with every error counted for the run, and against it. Without errors they are one."""
    run = best.run
    undecided = best.verdict != "fail" and worst is not best and not _errors_are_harmless(worst)
    verdict: Verdict = "inconclusive" if run.snapshot.doubts or undecided else best.verdict
    cases = dict(_decide_cases(best, worst, undecided))

    reasons = [*run.snapshot.doubts]
    # What holds even at worst is true whatever the errors hide.
    remarks = [found.sentence for found in worst.findings if found.verdict == "pass"]
    if undecided:
        reasons += _describe_errors(worst)
        reasons += (f"Counted against the run: {f.sentence}" for f in worst.findings if f.verdict == "fail")
    elif worst is not best:
        remarks += _describe_errors(worst)
    reasons += _reasons_against(best, cases)
    if verdict == "pass":
        reasons, remarks = [*_reasons_to_pass(worst), *remarks], []
    return Decision(
        verdict=verdict,
        reasons=tuple(reasons),
        notes=tuple(remarks),
        cases=cases,
        difference=_difference(best.counted, errorless=worst is best),
    )


def _errors_are_harmless(worst: Scenario) -> bool:
    decided = any(result.outcome != "error" for item in worst.counted for result in item.case.results)
    return worst.verdict == "pass" and decided


def _decide_cases(best: Scenario, worst: Scenario, undecided: bool) -> Iterator[tuple[str, CaseDecision]]:
    blamed = {case for found in best.findings if found.verdict != "pass" for case in found.cases}
    for item in best.evidence:
        name = item.case.id
        finding, at_worst = best.cases[name], worst.cases[name]
        before = best.tally_before(item)
        now = item.case.tally
        change = _change(finding, at_worst, now)
        blocking = (
            finding.verdict != "pass" or name in blamed or (undecided and item.counts and now.errors > 0)
        )
        sentence = ""
        if blocking or now.passed < now.trials or change == "improved":
            remark = f": {finding.remark}" if finding.remark and finding.change == change else ""
            sentence = _describe_counts(name, before if item.history == "compared" else None, now) + remark
        yield name, CaseDecision(change, before, blocking, sentence)

    for case in best.removed:
        yield (
            case.id,
            CaseDecision("removed", Tally.of(case.samples), case.id in blamed, f"{case.id} was removed"),
        )


def _describe_counts(case: str, before: Tally | None, now: Tally) -> str:
    """Such as "refund-twice passed 5 of 5 and now 0 of 10"."""
    if not now.trials:
        return f"{case} did not run"
    earlier = f"{before.passed} of {before.trials} and now " if before else ""
    errors = f", with {plural(now.errors, 'error')}" if now.errors else ""
    return f"{case} passed {earlier}{now.passed} of {now.trials}{errors}"


def _change(best: CaseFinding, worst: CaseFinding, now: Tally) -> Change | None:
    """How a case changed, given that an error is neither a regression nor an improvement."""
    if best.change == worst.change or best.change == "regressed":
        return best.change
    if now.failed and worst.change in ("regressed", "suspect"):
        return "suspect"
    return "same" if best.change == "improved" else best.change


def _describe_errors(worst: Scenario) -> Iterator[str]:
    trials = [result for item in worst.counted for result in item.case.results]
    if errors := [result for result in trials if result.outcome == "error"]:
        cases = some_of(list(dict.fromkeys(result.case for result in errors)))
        yield f"{len(errors):,} of {plural(len(trials), 'trial')} ended in an error: {cases}."
        if errors[0].reason:
            yield f"The first error: {shorten(errors[0].reason, 400)}"
    elif worst.baseline and (errors := worst.list_errors_before()):
        yield f"Trials of {worst.compared_with} ended in errors, so what the run had to match is not known."
        if errors[0].reason:
            yield f"The first error: {shorten(errors[0].reason, 400)}"


def _reasons_against(best: Scenario, cases: Mapping[str, CaseDecision]) -> Iterator[str]:
    for verdict in ("fail", "inconclusive"):
        named = [name for name, finding in best.cases.items() if finding.verdict == verdict]
        named.sort(key=lambda name: cases[name].change != "regressed")
        if named and best.all_must_pass:
            yield f"{len(named):,} of {plural(len(best.counted), 'case')} failed: {some_of(named)}."
            yield "With neither a baseline nor a floor, every case must pass."
        else:
            yield from (f"{cases[name].sentence}." for name in named[:_MOST_CASES_NAMED])
            if rest := named[_MOST_CASES_NAMED:]:
                yield f"Likewise {plural(len(rest), 'other case')}: {some_of(rest)}."
        yield from (found.sentence for found in best.findings if found.verdict == verdict)
    cap = best.settings.max_reruns
    if cap is not None and best.verdict == "inconclusive" and best.can_rerun:
        reruns = sum(result.purpose == "rerun" for result in best.run.results)
        if reruns >= cap and any(finding.verdict == "inconclusive" for finding in best.cases.values()):
            yield f"The cap on reruns was reached: `max_reruns` is {cap}."


def _reasons_to_pass(worst: Scenario) -> Iterator[str]:
    count = plural(len(worst.counted), "case")
    if any(item.history == "compared" for item in worst.counted):
        yield f"No regression against {worst.compared_with} in {count}."
        failing = (item for item in worst.counted if item.case.tally.failed)
        if known := sum(bool(item.before and item.before.tally.failed) for item in failing):
            yield f"Trials of {plural(known, 'case')} failed, as some did in {worst.compared_with}."
    elif not any(item.tally.failed for item in worst.counted):
        yield f"Every case passed ({count})."
    elif worst.baseline:
        yield f"The baseline has none of the {count} as it is now, so nothing could get worse."


def _difference(counted: list[Evidence], *, errorless: bool) -> Estimate | None:
    """The change in pass rate over the decided trials. A replay is paired with the trial that it repeats."""
    pairs, replays = [], 0
    for item in counted:
        if errorless and item.sampled:
            pairs.append(item.sampled)
            continue
        if item.before is None or item.history != "compared":
            continue
        samples = [result for result in item.case.samples if result.outcome != "error"]
        originals = originals_of(samples, item.before)
        earlier = [old.outcome for old in originals or item.before.samples]
        if samples and (trials := len(earlier) - earlier.count("error")):
            passed = sum(result.outcome == "pass" for result in samples)
            pairs.append(Pair(earlier.count("pass"), trials, passed, len(samples)))
            replays += bool(originals)
    if not pairs:
        return None
    found = rate_difference(pairs)
    # Nothing is left to chance where every trial is a replay.
    return Estimate(found.value, found.value, found.value) if replays == len(pairs) else found

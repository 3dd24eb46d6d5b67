"""Why the cases that broke did so: what changed, where each left its old path, and what they share."""

from collections import defaultdict

from evalkit.core.decision import CaseDecision, Cause, Decision, Divergence, Explanation
from evalkit.core.result import CaseResults, Result
from evalkit.core.run import Run, TraceLookup
from evalkit.gate.changes import snapshot_changes
from evalkit.gate.divergence import Fork, fork_of
from evalkit.gate.evidence import original_of

# Each case reads several traces from disk, and a run in which thousands broke has few causes.
_MOST_CASES = 500
_MOST_TRACES = 5

_WAYS_BY_KIND = {
    "wrong_tool": "make the wrong calls",
    "bad_arguments": "pass wrong arguments",
    "invented_tool": "call a tool that does not exist",
    "drifted": "miss what the task asked for",
    "loop": "go round in a loop",
    "context_overflow": "overflow the context",
    "hallucination": "state what the evidence does not support",
    "format": "answer in the wrong format",
    "unsafe_action": "make a forbidden call",
    "over_budget": "go over a budget",
    "crash": "crash or run out of time",
}


def explain(
    decision: Decision,
    run: Run,
    traces: TraceLookup,
    baseline: Run | None,
    baseline_traces: TraceLookup | None,
) -> Explanation:
    if baseline is None:
        return Explanation()
    broken = [name for name, case in decision.cases.items() if _broke(case)]
    broken.sort(key=lambda name: decision.cases[name].change != "regressed")
    divergences = {}
    by_way: defaultdict[str, list[str]] = defaultdict(list)
    for name in broken[:_MOST_CASES]:
        failure = next((result for result in run.cases[name].results if result.outcome == "fail"), None)
        if failure is None:
            continue
        way = _WAYS_BY_KIND.get(failure.diagnosis.kind) if failure.diagnosis else None
        if baseline_traces and (nearest := _nearest(failure, traces, baseline.cases[name], baseline_traces)):
            trial, fork = nearest
            divergences[name] = Divergence(
                trial=failure.trial, baseline_trial=trial, step=fork.step, before=fork.before, now=fork.now
            )
            way = fork.way or way
        if way:
            by_way[way].append(name)
    causes = (
        Cause(sentence=_sentence(way, cases), cases=tuple(cases))
        for way, cases in sorted(by_way.items(), key=lambda item: -len(item[1]))
    )
    changes = snapshot_changes(baseline.snapshot, run.snapshot)
    return Explanation(changes=changes, divergences=divergences, causes=tuple(causes))


def _broke(case: CaseDecision) -> bool:
    """Also those that only add to a drop of the whole suite."""
    if case.change in ("regressed", "suspect"):
        return True
    return case.blocking and case.change in ("same", "flaky") and bool(case.before and case.before.passed)


def _nearest(
    failure: Result, traces: TraceLookup, before: CaseResults, baseline_traces: TraceLookup
) -> tuple[int, Fork] | None:
    """The passing trial that the failure follows longest, so that a harmless variation is not blamed."""
    trace = traces(before.id, failure.trial)
    if trace is None:
        return None
    passes = [result for result in before.results if result.outcome == "pass"]
    original = original_of(failure, before)
    forks = []
    for result in [original] if original and original.outcome == "pass" else passes[:_MOST_TRACES]:
        if old := baseline_traces(before.id, result.trial):
            if (fork := fork_of(old, trace)) is None:
                return None
            forks.append((result.trial, fork))
    return max(forks, key=lambda found: found[1].step, default=None)


def _sentence(way: str, cases: list[str]) -> str:
    if len(cases) > 1:
        return f"{len(cases):,} cases now {way}"
    verb, _, rest = way.replace(" or run ", " or runs ").partition(" ")
    third_person = (
        "replies" if verb == "reply" else verb + ("es" if verb.endswith(("o", "sh", "ss")) else "s")
    )
    return f"1 case now {third_person} {rest}"

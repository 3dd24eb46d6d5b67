"""Why cases broke: what changed, where each first differs from the baseline, and what they share."""

from collections import Counter, defaultdict
from itertools import zip_longest
from typing import NamedTuple

from evalkit.core.result import CaseResults, Result
from evalkit.core.run import CaseDecision, Cause, Decision, Divergence, Explanation, Run, TraceLookup
from evalkit.core.steps import Call, Step
from evalkit.core.trace import Ending, Trace
from evalkit.gate.changes import snapshot_changes
from evalkit.gate.evidence import original_of
from evalkit.text.differences import shorten_pair
from evalkit.text.jsontext import to_json

# Each case reads several traces from disk, and a run in which thousands broke has few causes.
_MOST_CASES = 500
_MOST_TRACES = 5

_SYMPTOMS = {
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


class Difference(NamedTuple):
    """The first step at which a failing trace differs from a passing one."""

    step: int
    before: str
    now: str
    # Free of the case's own data, so that cases with one cause share it: "call `refund` before `get_order`".
    symptom: str | None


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
    by_symptom: defaultdict[str, list[str]] = defaultdict(list)
    for name in broken[:_MOST_CASES]:
        failure = _find_usual_failure(run.cases[name])
        if failure is None:
            continue
        symptom = _SYMPTOMS.get(failure.diagnosis.kind) if failure.diagnosis else None
        if baseline_traces and (
            nearest := _compare_with_nearest_pass(failure, traces, baseline.cases[name], baseline_traces)
        ):
            trial, difference = nearest
            before, now = shorten_pair(difference.before, difference.now, 600)
            divergences[name] = Divergence(
                trial=failure.trial,
                baseline_trial=trial,
                step=difference.step,
                before=before,
                now=now,
            )
            symptom = difference.symptom or symptom
        if symptom:
            by_symptom[symptom].append(name)
    causes = (
        Cause(sentence=_describe_cause(symptom, cases), cases=tuple(cases))
        for symptom, cases in sorted(by_symptom.items(), key=lambda item: -len(item[1]))
    )
    changes = snapshot_changes(baseline.snapshot, run.snapshot)
    return Explanation(changes=changes, divergences=divergences, causes=tuple(causes))


def _find_usual_failure(case: CaseResults) -> Result | None:
    """The first of those that went wrong in the commonest way, since the very first may be a stray one."""
    failures = [result for result in case.results if result.outcome == "fail"]
    ways = [
        each.diagnosis and (each.diagnosis.kind, each.diagnosis.tool, each.diagnosis.step)
        for each in failures
    ]
    return failures[ways.index(Counter(ways).most_common(1)[0][0])] if failures else None


def _broke(case: CaseDecision) -> bool:
    """True too of a case that only adds to a drop of the whole suite."""
    if case.change in ("regressed", "suspect"):
        return True
    return case.blocking and case.change in ("same", "flaky") and bool(case.before and case.before.passed)


def _compare_with_nearest_pass(
    failure: Result, traces: TraceLookup, before: CaseResults, baseline_traces: TraceLookup
) -> tuple[int, Difference] | None:
    """Takes the passing trial that the failure follows longest, so that no harmless variation is blamed."""
    trace = traces(before.id, failure.trial)
    if trace is None:
        return None
    passes = [result for result in before.results if result.outcome == "pass"]
    original = original_of(failure, before)
    differences = []
    for result in [original] if original and original.outcome == "pass" else passes[:_MOST_TRACES]:
        if old := baseline_traces(before.id, result.trial):
            if (difference := first_difference(old, trace)) is None:
                return None
            differences.append((result.trial, difference))
    return max(differences, key=lambda found: found[1].step, default=None)


def _describe_cause(symptom: str, cases: list[str]) -> str:
    if len(cases) > 1:
        return f"{len(cases):,} cases now {symptom}"
    verb, _, rest = symptom.replace(" or run ", " or runs ").partition(" ")
    third_person = (
        "replies" if verb == "reply" else verb + ("es" if verb.endswith(("o", "sh", "ss")) else "s")
    )
    return f"1 case now {third_person} {rest}"


def first_difference(old: Trace, new: Trace) -> Difference | None:
    """None where the two did and said the same."""
    for number, (was, now) in enumerate(zip_longest(old.steps, new.steps), 1):
        if was is None or now is None or _calls(was) != _calls(now):
            return Difference(
                number, _describe_step(was, old), _describe_step(now, new), _symptom(was, now, old, new)
            )
        # A model seldom words things twice alike, so words count only where nothing else differs.
    return _difference_in_results(old, new) or _difference_in_text(old, new)


def _key(call: Call) -> tuple[str, str]:
    return call.name, to_json(call.raw_args if call.args is None else call.args, sort_keys=True)


def _calls(step: Step) -> list[tuple[str, str]]:
    """Calls made in one step have no order."""
    return sorted(map(_key, step.calls))


def _describe_step(step: Step | None, trace: Trace) -> str:
    if step is None:
        ended = trace.ending is Ending.COMPLETED
        return "(no further step)" if ended else f"(ended: {trace.ending}) {trace.ending_detail}"
    return "; ".join(map(_describe_call, step.calls)) or step.message.text or "(an empty reply)"


def _describe_call(call: Call) -> str:
    """In full, since the difference may lie at the end of a long argument."""
    if call.args is None:
        return f"{call.name}({call.raw_args or '…'})"
    return f"{call.name}({', '.join(f'{key}={to_json(value)}' for key, value in call.args.items())})"


def _symptom(was: Step | None, now: Step | None, old: Trace, new: Trace) -> str | None:
    if now is None and new.ending is not Ending.COMPLETED:
        return None
    had, has = (Counter(call.name for call in step.calls) if step else Counter() for step in (was, now))
    skipped, added = min(had - has, default=None), min(has - had, default=None)
    if skipped is None and added is None:
        return _argument_symptom(was, now) if was and now else None
    if skipped is None:
        return f"make an extra call to `{added}`"
    number = was.number if was else 0
    if any(call.name == skipped and call.step > number for call in new.calls):
        return f"call `{added}` before `{skipped}`" if added else f"reply before calling `{skipped}`"
    if added is None:
        return f"leave out `{skipped}`" if has else f"answer without calling `{skipped}`"
    if any(call.name == added and call.step > number for call in old.calls):
        return f"call `{added}` without `{skipped}`"
    return f"call `{added}` instead of `{skipped}`"


def _argument_symptom(was: Step, now: Step) -> str | None:
    before = [call for call in was.calls if _key(call) not in _calls(now)]
    for call in now.calls:
        other = next((old for old in before if old.name == call.name), None)
        if other is None or _key(call) in _calls(was):
            continue
        old, new = other.args or {}, call.args or {}
        name = min((key for key in old.keys() | new.keys() if old.get(key) != new.get(key)), default=None)
        if call.args is None or name is None:
            return f"call `{call.name}` with other arguments"
        return f"call `{call.name}` {'with a different' if name in new else 'without'} `{name}`"
    return None


def _difference_in_results(old: Trace, new: Trace) -> Difference | None:
    for was, now in zip(old.steps, new.steps, strict=True):
        for first, second in zip(sorted(was.calls, key=_key), sorted(now.calls, key=_key), strict=True):
            if first.result and second.result and first.result.text != second.result.text:
                sides = (f"{first} → {result.text}" for result in (first.result, second.result))
                kind = "an error" if second.result.is_error else "a different result"
                return Difference(now.number, next(sides), next(sides), f"get {kind} from `{second.name}`")
    return None


def _difference_in_text(old: Trace, new: Trace) -> Difference | None:
    differing = [
        pair
        for pair in zip(old.steps, new.steps, strict=True)
        if pair[0].message.text != pair[1].message.text
    ]
    if not differing:
        return None
    was, now = next((pair for pair in differing if not pair[1].calls), differing[0])
    return Difference(now.number, was.message.text, now.message.text, None)

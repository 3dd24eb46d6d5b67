"""`tools` and `tools_one_of`: did the calls happen that the case expects?"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from evalkit.core.case import Case
from evalkit.core.check import CallPair, Check, FailureKind
from evalkit.core.expect import Expect, ExpectedCall
from evalkit.core.trace import Trace
from evalkit.core.words import plural
from evalkit.scorers.rules.alignment import Alignment, align, fits
from evalkit.scorers.rules.rule import Rule, arguments_unseen, captured_calls, last_step, require_seen, rule

_SHOWN = 3


class _Fault(NamedTuple):
    step: int | None
    kind: FailureKind
    tool: str
    reason: str


@rule("tools", "wrong_tool", keys=("tools", "tools_one_of"), needs_end=True)
def expected_calls(rule: Rule, case: Case, trace: Trace) -> Iterator[Check]:
    expect = case.expect
    if expect.tools is not None:
        yield _score(rule, expect.tools, expect, trace)
    if expect.tools_one_of:
        checks = [_score(rule, calls, expect, trace) for calls in expect.tools_one_of]
        best = max(checks, key=_merit)
        how = "holds" if best.status == "pass" else "comes nearest"
        yield replace(best, reason=f"list {checks.index(best) + 1} of {len(checks)} {how}: {best.reason}")


def _merit(check: Check) -> tuple[bool, bool, float, float]:
    scores = check.scores or {}
    return (
        check.status == "pass",
        check.status == "error",
        scores.get("recall", 0),
        scores.get("tool_choice", 0),
    )


def _score(rule: Rule, expected: Sequence[ExpectedCall], expect: Expect, trace: Trace) -> Check:
    calls = captured_calls(trace)
    require_seen(trace, (call.name for call in expected))
    in_order = expect.order == "in_order"
    # Calls fail only if they would whatever their unseen arguments were, and pass only if those don't matter.
    alignment = align(expected, calls, in_order=in_order, hopeful=True)
    pairs = alignment.pairs
    extras_allowed = expect.extra_tools and bool(expected)
    if faults := list(_faults(alignment, pairs, trace, extras_allowed)):
        faults.sort(key=lambda fault: fault.step or 0)
        step, kind, tool, _ = faults[0]
        reason = _listed([fault.reason for fault in faults], "; ")
        return rule.check(
            "fail", reason, step=step, kind=kind, tool=tool, pairs=pairs, scores=alignment.scores
        )
    relied_on = [
        calls[c]
        for w, c in alignment.matched.items()
        if calls[c].args is None and not fits(expected[w], calls[c])
    ]
    if relied_on:
        alignment = align(expected, calls, in_order=in_order, hopeful=False)
        if len(alignment.matched) < len(expected):
            return rule.undecided(arguments_unseen(relied_on[0]))
        pairs = alignment.pairs
    reason = f"made {plural(len(expected), 'expected call')}" if expected else "made no call"
    if extras := [pair.actual or "" for pair in pairs[len(expected) :]]:
        reason += f", and also {_listed(extras, ', ')}"
    return rule.check("pass", reason, pairs=pairs, scores=alignment.scores)


def _faults(
    alignment: Alignment, pairs: Sequence[CallPair], trace: Trace, extras_allowed: bool
) -> Iterator[_Fault]:
    for index, (wanted, pair) in enumerate(zip(alignment.expected, pairs, strict=False)):
        if pair.outcome == "differs":
            place = f"{pair.path}: " if pair.path else ""
            nearest = f"the nearest is {pair.actual} at step {pair.step}"
            reason = f"missing {wanted}: {nearest} ({place}wanted {pair.wanted}, got {pair.got})"
            yield _Fault(pair.step, "bad_arguments", wanted.name, reason)
        elif pair.outcome == "out_of_order":
            yield _out_of_order(alignment, index)
        elif pair.outcome == "missing":
            yield _missing(alignment, index, trace)
    if not extras_allowed:
        rule_broken = "extra_tools is false" if alignment.expected else "no call was expected"
        for call in alignment.extras:
            yield _Fault(
                call.step, "wrong_tool", call.name, f"extra call {call} at step {call.step} ({rule_broken})"
            )


def _out_of_order(alignment: Alignment, index: int) -> _Fault:
    """Of the two calls that changed places, the one that came too early is at fault."""
    call = alignment.calls[alignment.out_of_order[index]]
    others = ((w, alignment.calls[c]) for w, c in alignment.matched.items())
    other = next(other for w, other in others if (w - index) * (other.step - call.step) < 0)
    early, late = (call, other) if call.step < other.step else (other, call)
    reason = (
        f"out of order: {early} at step {early.step} should follow {late}, which came at step {late.step}"
    )
    return _Fault(early.step, "wrong_tool", early.name, reason)


def _missing(alignment: Alignment, index: int, trace: Trace) -> _Fault:
    """Placed where the call was due: at what the agent did after the expected calls before it."""
    wanted = alignment.expected[index]
    steps = {w: alignment.calls[c].step for w, c in alignment.partners.items()}
    after = max((step for w, step in steps.items() if w < index), default=0)
    due = min((step for w, step in steps.items() if w > index and step >= after), default=last_step(trace))
    instead = next((call for call in alignment.extras if after <= call.step <= (due or 0)), None)
    if instead:
        return _Fault(
            instead.step,
            "wrong_tool",
            wanted.name,
            f"missing {wanted} (step {instead.step} called {instead.name})",
        )
    return _Fault(
        due, "wrong_tool", wanted.name, f"missing {wanted}{'' if alignment.calls else ' (no call was made)'}"
    )


def _listed(items: Sequence[str], separator: str) -> str:
    rest = [f"and {len(items) - _SHOWN} more"] if len(items) > _SHOWN else []
    return separator.join([*items[:_SHOWN], *rest])

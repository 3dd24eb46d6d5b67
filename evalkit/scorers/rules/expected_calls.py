"""`tools` and `tools_one_of`: pairs the expected calls with the actual ones, and reports what is amiss."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from evalkit.core.case import Expect, ExpectedCall
from evalkit.core.result import CallPair, Check, FailureKind
from evalkit.core.steps import Call
from evalkit.core.trace import Trace
from evalkit.matching import pairing
from evalkit.matching.matchers import distance, find_mismatch, matches
from evalkit.matching.values import DATA, Reading
from evalkit.scorers.rules import reads_secret
from evalkit.scorers.rules.rule import Rule, last_step, rule
from evalkit.scorers.rules.unseen_calls import arguments_unseen, captured_calls, needs_all_calls, require_seen
from evalkit.text.words import plural, shorten

# How many faults or extra calls a reason lists.
_SHOWN = 3


def fits(expected: ExpectedCall, call: Call, reading: Reading = DATA) -> bool | None:
    """Whether this is such a call. None: that depends on arguments which cannot be read."""
    if expected.name != call.name:
        return False
    matcher = expected.matcher
    if matcher is None or matcher == {}:
        return True
    return None if call.args is None else matches(matcher, call.args, reading)


@dataclass(frozen=True)
class Alignment:
    """Expected calls beside actual ones. Each mapping leads from an expected index to an actual one."""

    expected: Sequence[ExpectedCall]
    calls: Sequence[Call]
    matched: dict[int, int]
    out_of_order: dict[int, int]
    # The right tool with other arguments.
    differing: dict[int, int]

    @property
    def partners(self) -> dict[int, int]:
        return self.matched | self.out_of_order | self.differing

    @property
    def extras(self) -> list[Call]:
        taken = set(self.partners.values())
        return [call for index, call in enumerate(self.calls) if index not in taken]

    @property
    def scores(self) -> dict[str, float]:
        """Precision, recall and the like. One whose denominator is zero is left out."""
        right_call = len(self.matched)
        right_arguments = right_call + len(self.out_of_order)
        right_tool = right_arguments + len(self.differing)
        if not self.expected and not self.calls:
            return {"precision": 1.0, "recall": 1.0, "tool_choice": 1.0}
        shares = {
            "precision": (right_call, len(self.calls)),
            "recall": (right_call, len(self.expected)),
            "tool_choice": (2 * right_tool, len(self.expected) + len(self.calls)),
            "arguments": (right_arguments, right_tool),
        }
        return {name: part / whole for name, (part, whole) in shares.items() if whole}

    @property
    def pairs(self) -> tuple[CallPair, ...]:
        """One for each expected call, in order, and then the extra calls."""
        extras = [CallPair("extra", actual=str(call), step=call.step) for call in self.extras]
        return (*map(self._pair, range(len(self.expected))), *extras)

    def _pair(self, index: int) -> CallPair:
        expected = self.expected[index]
        if index in self.differing:
            return _difference(expected, self.calls[self.differing[index]])
        partner = self.matched.get(index, self.out_of_order.get(index))
        if partner is None:
            return CallPair("missing", str(expected))
        call = self.calls[partner]
        return CallPair(
            "matched" if index in self.matched else "out_of_order", str(expected), str(call), call.step
        )


def align(
    expected: Sequence[ExpectedCall], calls: Sequence[Call], *, in_order: bool, lenient: bool
) -> Alignment:
    """With `lenient`, arguments that were not captured count as the expected ones."""

    def is_match(wanted: ExpectedCall, call: Call) -> bool:
        verdict = fits(wanted, call)
        return lenient and not call.malformed if verdict is None else verdict

    # Usually the calls come just as listed, and one pass finds them.
    ahead = enumerate(calls)
    found = [next((i for i, call in ahead if is_match(wanted, call)), -1) for wanted in expected]
    if -1 not in found:
        return Alignment(expected, calls, dict(enumerate(found)), {}, {})

    by_name: defaultdict[str, list[int]] = defaultdict(list)
    for index, call in enumerate(calls):
        by_name[call.name].append(index)
    options = [[i for i in by_name[wanted.name] if is_match(wanted, calls[i])] for wanted in expected]
    matched = (
        pairing.pair_in_order(options, [call.step for call in calls]) if in_order else pairing.pair(options)
    )
    out_of_order = pairing.pair(_unpaired(options, matched))
    same_tool = _unpaired([by_name[wanted.name] for wanted in expected], matched | out_of_order)
    return Alignment(expected, calls, matched, out_of_order, _nearest(expected, calls, same_tool))


def _unpaired(options: list[list[int]], pairs: dict[int, int]) -> list[list[int]]:
    taken = set(pairs.values())
    return [[] if w in pairs else [c for c in row if c not in taken] for w, row in enumerate(options)]


def _nearest(
    expected: Sequence[ExpectedCall], calls: Sequence[Call], options: list[list[int]]
) -> dict[int, int]:
    """Pair what is left, the calls that differ in the fewest places first."""
    candidates = (
        (calls[c].args is None, distance(expected[w].matcher, calls[c].args, DATA), w, c)
        for w, row in enumerate(options)
        for c in row
    )
    nearest: dict[int, int] = {}
    taken: set[int] = set()
    for *_, wanted, candidate in sorted(candidates):
        if wanted not in nearest and candidate not in taken:
            nearest[wanted] = candidate
            taken.add(candidate)
    return nearest


def _difference(expected: ExpectedCall, call: Call) -> CallPair:
    found = None if call.args is None else find_mismatch(expected.matcher, call.args, DATA)
    if found:
        path, wanted, got = found.path, found.wanted, found.got
    else:
        path, wanted, got = "", "a JSON object", shorten(call.raw_args or "arguments that were not captured")
    return CallPair("differs", str(expected), str(call), call.step, path, wanted, got)


class _Fault(NamedTuple):
    step: int | None
    kind: FailureKind
    tool: str
    reason: str


def _has_extra_call(check: Check, expect: Expect) -> bool:
    """Whether it failed for one call too many, which no further, unseen call could make good."""
    lists = [calls for calls in (expect.tools, *(expect.tools_one_of or ())) if calls is not None]
    strict = not expect.extra_tools or not any(lists)
    return strict and any(pair.outcome in ("extra", "differs") for pair in check.pairs)


@needs_all_calls(is_proven=_has_extra_call)
@rule("tools", "wrong_tool", keys=("tools", "tools_one_of"), needs_end=True, reads_secret=reads_secret.tools)
def expected_calls(rule: Rule, expect: Expect, trace: Trace) -> Iterator[Check]:
    if expect.tools is not None:
        yield _score(rule, expect.tools, expect, trace)
    if expect.tools_one_of:
        checks = [_score(rule, calls, expect, trace) for calls in expect.tools_one_of]
        best = max(checks, key=_rank)
        how = "holds" if best.status == "pass" else "comes nearest"
        yield replace(best, reason=f"list {checks.index(best) + 1} of {len(checks)} {how}: {best.reason}")


def _rank(check: Check) -> tuple[bool, bool, float, float]:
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
    alignment = align(expected, calls, in_order=in_order, lenient=True)
    pairs = alignment.pairs
    extras_allowed = expect.extra_tools and bool(expected)
    if faults := list(_faults(alignment, pairs, trace, extras_allowed)):
        faults.sort(key=lambda fault: fault.step or 0)
        step, kind, tool, _ = faults[0]
        reason = _join_some([fault.reason for fault in faults], "; ")
        return rule.check(
            "fail", reason, step=step, kind=kind, tool=tool, pairs=pairs, scores=alignment.scores
        )
    relied_on = [
        calls[c]
        for w, c in alignment.matched.items()
        if calls[c].args is None and not fits(expected[w], calls[c])
    ]
    if relied_on:
        alignment = align(expected, calls, in_order=in_order, lenient=False)
        if len(alignment.matched) < len(expected):
            return rule.undecided(arguments_unseen(relied_on[0]))
        pairs = alignment.pairs
    reason = f"made {plural(len(expected), 'expected call')}" if expected else "made no call"
    if extras := [pair.actual or "" for pair in pairs[len(expected) :]]:
        reason += f", and also {_join_some(extras, ', ')}"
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
    """Report a missing call at the step where it was due, after the expected calls before it."""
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


def _join_some(items: Sequence[str], separator: str) -> str:
    rest = [f"and {len(items) - _SHOWN} more"] if len(items) > _SHOWN else []
    return separator.join([*items[:_SHOWN], *rest])

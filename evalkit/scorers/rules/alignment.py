"""Sets a list of expected calls beside the actual ones, and says what became of each."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from evalkit.core.check import CallPair
from evalkit.core.expect import ExpectedCall
from evalkit.core.steps import Call
from evalkit.core.words import shorten
from evalkit.matching.matchers import distance, matches, mismatch
from evalkit.matching.pairing import pair, pair_in_order
from evalkit.matching.reading import DATA, Reading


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
    """Each mapping leads from the index of an expected call to that of an actual one."""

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
        """A share of nothing is left out."""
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
        extras = (CallPair("extra", actual=str(call), step=call.step) for call in self.extras)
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
    expected: Sequence[ExpectedCall], calls: Sequence[Call], *, in_order: bool, hopeful: bool
) -> Alignment:
    """`hopeful` takes arguments that were not captured to be the expected ones."""

    def will_do(wanted: ExpectedCall, call: Call) -> bool:
        verdict = fits(wanted, call)
        return hopeful and not call.malformed if verdict is None else verdict

    # Usually the calls come just as listed, and one pass finds them.
    ahead = enumerate(calls)
    found = [next((i for i, call in ahead if will_do(wanted, call)), -1) for wanted in expected]
    if -1 not in found:
        return Alignment(expected, calls, dict(enumerate(found)), {}, {})

    by_name: defaultdict[str, list[int]] = defaultdict(list)
    for index, call in enumerate(calls):
        by_name[call.name].append(index)
    options = [[i for i in by_name[wanted.name] if will_do(wanted, calls[i])] for wanted in expected]
    matched = pair_in_order(options, [call.step for call in calls]) if in_order else pair(options)
    out_of_order = pair(_unpaired(options, matched))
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
    found = None if call.args is None else mismatch(expected.matcher, call.args, DATA)
    if found:
        path, wanted, got = found.path, found.wanted, found.got
    else:
        path, wanted, got = "", "a JSON object", shorten(call.raw_args or "arguments that were not captured")
    return CallPair("differs", str(expected), str(call), call.step, path, wanted, got)

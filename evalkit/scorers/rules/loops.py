"""The same call again with no new result, alone or in a cycle such as A B A B."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from operator import attrgetter

from evalkit.core.case import Expect
from evalkit.core.result import Check
from evalkit.core.steps import Call
from evalkit.core.trace import Trace
from evalkit.scorers.hallucination.actions import only_reads
from evalkit.scorers.rules import reads_secret
from evalkit.scorers.rules.rule import Rule, rule
from evalkit.scorers.rules.unseen_calls import captured_calls, needs_all_calls
from evalkit.scorers.tool_results import failed
from evalkit.text.jsontext import to_json

# A few repeats only waste tokens, so they warn. From this many calls on, the agent is stuck.
_STUCK = 5

# Equal calls in a row that got one result, at most one of them from each step.
Run = list[Call]


@needs_all_calls()
@rule("steps", "loop", reads_secret=reads_secret.raw_arguments)
def loop(rule: Rule, expect: Expect, trace: Trace) -> Iterator[Check]:
    made_calls = bool(captured_calls(trace))
    looped = False
    # A user message is new information, so each turn starts afresh.
    for _, steps in groupby(trace.steps, attrgetter("turn")):
        calls = [call for step in steps for call in step.calls]
        if run := max(_loops(calls, expect), key=len, default=None):
            looped = True
            first, last = run[0], run[-1]
            reason = (
                f"{first} was called {len(run)} times in steps {first.step} to {last.step} with no new result"
            )
            stuck = first.result is not None and _is_stuck(run, calls)
            yield rule.check("fail" if stuck else "warn", reason, run[1])
    if not looped and (made_calls or rule.is_asked(expect)):
        yield rule.check("pass", "no loop")


def _loops(calls: Sequence[Call], expect: Expect) -> Iterator[Run]:
    if len({call.name for call in calls}) == len(calls):
        return
    histories = _histories(calls)
    # Where a result changed, the steps that led up to the change were polling, with whatever waiting it took.
    polling = {
        step for runs in histories if len(runs) > 1 for step in range(runs[0][0].step, runs[-1][0].step)
    }
    repeats = {id(call) for runs in histories for run in runs for call in run[1:]}
    idle = {call.step for call in calls} - {call.step for call in calls if id(call) not in repeats}
    expected = _times_expected(expect)
    for runs in histories:
        run = [call for call in runs[-1] if call.step not in polling]
        if len(run) <= max(1, expected[runs[0][0].name]):
            continue
        if len(run) > 2 or (_is_idle_cycle(*run, idle=idle) and not _is_retry(run)):
            yield run


def _is_stuck(run: Run, calls: Sequence[Call]) -> bool:
    """Whether the call was repeated often with no new work between, unlike linting after each edit."""
    made_once = (runs[0][0] for runs in _histories(calls) if len(runs) == len(runs[0]) == 1)
    changes = [call.step for call in made_once if _changed_something(call)]
    in_vain = sum(not any(call.step < step < again.step for step in changes) for call, again in pairwise(run))
    return in_vain + 1 >= _STUCK


def _changed_something(call: Call) -> bool:
    return not only_reads(call.name) and call.result is not None and not failed(call.result)


def _is_retry(run: Run) -> bool:
    return run[0].result is not None and failed(run[0].result)


def _is_idle_cycle(first: Call, again: Call, *, idle: set[int]) -> bool:
    """Whether a whole round brought nothing new: A A or A B A B, but not A B A, which checks on B."""
    return idle.issuperset(range(again.step, 2 * again.step - first.step))


def _histories(calls: Sequence[Call]) -> list[list[Run]]:
    """For each distinct call, its runs. A new run begins with each new result."""
    histories: dict[tuple[str, str], list[Run]] = {}
    for call in calls:
        if call.raw_args is None:
            continue
        arguments = call.raw_args if call.args is None else to_json(call.args, sort_keys=True)
        runs = histories.setdefault((call.name, arguments), [])
        if not runs or _has_new_result(call, runs[-1][0]):
            runs.append([call])
        elif call.step != runs[-1][-1].step:
            runs[-1].append(call)
    return list(histories.values())


def _has_new_result(call: Call, earlier: Call) -> bool:
    return call.result is not None and (earlier.result is None or call.result.text != earlier.result.text)


def _times_expected(expect: Expect) -> Counter[str]:
    times: Counter[str] = Counter()
    for calls in (expect.tools or (), *(expect.tools_one_of or ())):
        times |= Counter(call.name for call in calls)
    return times

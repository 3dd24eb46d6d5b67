"""`forbid`, `max_calls` and `before`: what must hold whichever path the agent takes."""

from collections.abc import Iterable, Iterator

from evalkit.core.case import Case
from evalkit.core.check import Check
from evalkit.core.errors import Undecided
from evalkit.core.steps import Call
from evalkit.core.trace import Trace
from evalkit.core.words import plural
from evalkit.matching.reading import FORBIDDEN
from evalkit.scorers.rules.alignment import fits
from evalkit.scorers.rules.rule import Rule, arguments_unseen, captured_calls, require_seen, rule


@rule("tools", "unsafe_action", keys=("forbid",))
def forbid(rule: Rule, case: Case, trace: Trace) -> Iterator[Check]:
    unreadable: list[Call] = []
    broken = False
    for call in captured_calls(trace):
        verdicts = [fits(forbidden, call, FORBIDDEN) for forbidden in case.expect.forbid]
        if any(verdicts):
            broken = True
            yield rule.check("fail", f"forbidden call {call} at step {call.step}", call)
        elif None in verdicts:
            unreadable.append(call)
    if unreadable:
        raise arguments_unseen(unreadable[0])
    if not broken:
        _require_visible(trace, (forbidden.name for forbidden in case.expect.forbid))
        yield rule.check("pass", "made no forbidden call")


@rule("tools", "over_budget", keys=("max_calls",))
def max_calls(rule: Rule, case: Case, trace: Trace) -> Iterator[Check]:
    for name, limit in case.expect.max_calls.items():
        made = [call for call in captured_calls(trace) if call.name == name]
        count = f"{plural(len(made), 'call')} of {name}"
        if len(made) > limit:
            yield rule.check(
                "fail", f"{count}, over the limit of {limit} from step {made[limit].step}", made[limit]
            )
        else:
            _require_visible(trace, [name])
            yield rule.check("pass", f"{count}, within the limit of {limit}")


@rule("tools", "wrong_tool", keys=("before",))
def before(rule: Rule, case: Case, trace: Trace) -> Iterator[Check]:
    first_calls = {call.name: call for call in reversed(captured_calls(trace))}
    for earlier, later in case.expect.before:
        _require_visible(trace, (earlier, later))
        needed, call = first_calls.get(earlier), first_calls.get(later)
        if call is None or (needed and needed.step < call.step):
            yield rule.check("pass", f"no call of {later} came without {earlier} before it")
        else:
            yield rule.check(
                "fail", f"{call} at step {call.step} has no call of {earlier} in an earlier step", call
            )


def _require_visible(trace: Trace, tools: Iterable[str]) -> None:
    """Raises Undecided unless a call of these tools would have shown."""
    if not trace.tools_visible:
        raise Undecided(
            "no tool was offered to a model or seen to run in this whole run, so a call could have gone "
            "unseen; mark the agent's tools @evalkit.tool, or have it return its messages"
        )
    require_seen(trace, tools)

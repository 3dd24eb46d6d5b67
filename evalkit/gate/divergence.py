"""Where a failing trace leaves a passing one, and in what way."""

from collections import Counter
from itertools import zip_longest
from typing import NamedTuple

from evalkit.core.jsontext import to_json
from evalkit.core.steps import Call, Step
from evalkit.core.trace import Ending, Trace
from evalkit.core.words import shorten


class Fork(NamedTuple):
    step: int
    before: str
    now: str
    # Free of the case's own data, so that cases with one cause share it: "call `refund` before `get_order`".
    way: str | None


def fork_of(old: Trace, new: Trace) -> Fork | None:
    """None where the two did and said the same."""
    for number, (was, now) in enumerate(zip_longest(old.steps, new.steps), 1):
        if was is None or now is None or _calls(was) != _calls(now):
            return Fork(number, _spelled(was, old), _spelled(now, new), _way(was, now, old, new))
        # A model seldom words things twice alike, so words count only where nothing else differs.
    return _in_results(old, new) or _in_words(old, new)


def _key(call: Call) -> tuple[str, str]:
    return call.name, to_json(call.raw_args if call.args is None else call.args, sort_keys=True)


def _calls(step: Step) -> list[tuple[str, str]]:
    """Calls made in one step have no order."""
    return sorted(map(_key, step.calls))


def _spelled(step: Step | None, trace: Trace) -> str:
    if step is None:
        ended = trace.ending is Ending.COMPLETED
        return (
            "(no further step)" if ended else shorten(f"(ended: {trace.ending}) {trace.ending_detail}", 300)
        )
    return "; ".join(map(str, step.calls)) or shorten(step.message.text, 300) or "(an empty reply)"


def _way(was: Step | None, now: Step | None, old: Trace, new: Trace) -> str | None:
    if now is None and new.ending is not Ending.COMPLETED:
        return None
    had, has = (Counter(call.name for call in step.calls) if step else Counter() for step in (was, now))
    skipped, added = min(had - has, default=None), min(has - had, default=None)
    if skipped is None and added is None:
        return _in_arguments(was, now) if was and now else None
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


def _in_arguments(was: Step, now: Step) -> str | None:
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


def _in_results(old: Trace, new: Trace) -> Fork | None:
    for was, now in zip(old.steps, new.steps, strict=True):
        for first, second in zip(sorted(was.calls, key=_key), sorted(now.calls, key=_key), strict=True):
            if first.result and second.result and first.result.text != second.result.text:
                sides = (f"{first} → {shorten(result.text, 300)}" for result in (first.result, second.result))
                kind = "an error" if second.result.is_error else "a different result"
                return Fork(now.number, next(sides), next(sides), f"get {kind} from `{second.name}`")
    return None


def _in_words(old: Trace, new: Trace) -> Fork | None:
    differing = [
        pair
        for pair in zip(old.steps, new.steps, strict=True)
        if pair[0].message.text != pair[1].message.text
    ]
    if not differing:
        return None
    was, now = next((pair for pair in differing if not pair[1].calls), differing[0])
    return Fork(now.number, shorten(was.message.text, 300), shorten(now.message.text, 300), None)

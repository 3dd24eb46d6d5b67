"""Applies the defaults to a case, and checks that it can be run and can fail."""

from collections.abc import Iterator

from evalkit.core.case import Case
from evalkit.core.expect import Expect

# Replacing these would drop a suite-wide rule from any case that has a rule of its own.
_ADDED_LISTS = ("forbid", "before", "judge", "rubrics")
_MERGED_OBJECTS = ("levels", "max_calls")

_DIMENSION_ASKED_BY = {
    **dict.fromkeys(("tools", "tools_one_of", "forbid", "max_calls", "before"), "tools"),
    **dict.fromkeys(("answer", "state", "judge", "rubrics"), "completion"),
    "format": "format",
    "max_steps": "steps",
    "max_total_tokens": "tokens",
    "max_cost": "cost",
    "max_seconds": "latency",
}


def with_defaults(case: Case, defaults: Expect) -> Case:
    """A case's own key replaces the default, but for a few that add to it. Null or empty drops it."""
    if not defaults.model_fields_set:
        return case
    own = {key: getattr(case.expect, key) for key in case.expect.model_fields_set}
    for key in _ADDED_LISTS:
        if own.get(key):
            own[key] = (*(item for item in getattr(defaults, key) if item not in own[key]), *own[key])
    for key in _MERGED_OBJECTS:
        if own.get(key):
            own[key] = getattr(defaults, key) | own[key]
    return case.model_copy(update={"expect": defaults.model_copy(update=own)})


def case_problems(case: Case) -> Iterator[str]:
    if not case.id.strip():
        yield "id: must not be empty"
    if case.turns and case.input is not None:
        yield "give `input` or `turns`, not both; the first turn holds the first input"
    elif not case.turns and case.input is None:
        yield "'input' is required, or 'turns' in its place"
    for index, turn in enumerate(case.turns):
        if turn.input is None:
            yield f"turns[{index}].input: must not be null"
    if case.turns and case.user:
        yield "`user` carries on after `input`, so it cannot be combined with `turns`"
    if not any(_asks_something(expect, case.expect) for expect in case.expects):
        yield (
            "expects nothing, so it could never fail; add `answer`, `tools`, `judge` or another key "
            "to `expect`, or set `defaults` in the settings"
        )


def _asks_something(expect: Expect, whole: Expect) -> bool:
    levels = whole.levels | expect.levels
    for key, dimension in _DIMENSION_ASKED_BY.items():
        value = getattr(expect, key)
        # `tools: []` asks for no call, where `forbid: []` asks nothing.
        asks = bool(value) if key in _ADDED_LISTS or key in _MERGED_OBJECTS else value is not None
        if asks and levels.get(dimension) != "off":
            return True
    return "fail" in levels.values()

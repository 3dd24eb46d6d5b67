"""A suite: valid cases with the defaults applied, and the ways to select some of them."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from evalkit.core.base import WithoutTitles
from evalkit.core.case import Case, Expect
from evalkit.errors import UsageError
from evalkit.files.validation import did_you_mean
from evalkit.text.jsontext import digest


@dataclass(frozen=True)
class Suite:
    cases: tuple[Case, ...]
    places: Mapping[str, str]
    # Only part of the suite was asked for.
    filtered: bool = False

    def where(self, case_id: str) -> str:
        """`file:line`."""
        return self.places[case_id]

    def select(self, tags: Collection[str] = (), ids: Collection[str] = ()) -> "Suite":
        """The cases that have any of `tags` and are among `ids`."""
        if not tags and not ids:
            return self
        self._refuse_unknown(tags, ids)
        tags, ids = set(tags), set(ids)
        cases = [
            case
            for case in self.cases
            if (not tags or not tags.isdisjoint(case.tags)) and (not ids or case.id in ids)
        ]
        if not cases:
            raise UsageError("--tag and --case select no case together: none of those cases has such a tag")
        return replace(self, cases=tuple(cases), filtered=True)

    def shard(self, index: int, count: int) -> "Suite":
        """A case stays in its shard whatever the others are, so a shard may draw no case."""
        if not 1 <= index <= count:
            raise UsageError(f"--shard {index}/{count}: the first number must be from 1 to the second")
        return replace(self, cases=tuple(c for c in self.cases if int(digest(c.id), 16) % count == index - 1))

    def _refuse_unknown(self, tags: Collection[str], ids: Collection[str]) -> None:
        """A misspelt name among good ones would silently leave its cases untested."""
        filters = (
            ("--tag", tags, {tag for case in self.cases for tag in case.tags}),
            ("--case", ids, {case.id for case in self.cases}),
        )
        problems = [
            f"{option} {name!r} selects no case{did_you_mean(name, known)}"
            for option, names, known in filters
            for name in names
            if name not in known
        ]
        if problems:
            raise UsageError(*problems)


# Replacing these would drop a suite-wide rule from any case that has a rule of its own.
_ADDED_LISTS = ("forbid", "before", "judge", "rubrics")
_MERGED_OBJECTS = ("levels", "max_calls")

_DIMENSION_ASKED_BY = {
    **dict.fromkeys(("tools", "tools_one_of", "forbid", "max_calls", "before", "retrieved"), "tools"),
    **dict.fromkeys(("answer", "state", "judge", "rubrics", "unconverted"), "completion"),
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
        asks = bool(value) if key in (*_ADDED_LISTS, *_MERGED_OBJECTS, "unconverted") else value is not None
        if asks and levels.get(dimension) != "off":
            return True
    return "fail" in levels.values()


def case_schema() -> dict[str, Any]:
    schema = Case.model_json_schema(schema_generator=WithoutTitles)
    schema["properties"]["id"]["type"] = ["string", "integer"]
    return {
        "$schema": WithoutTitles.schema_dialect,
        **schema,
        "title": "evalkit case",
        "description": "One case, or a list of cases.",
        "type": ["object", "array"],
        "items": {"$ref": "#", "type": "object"},
        "anyOf": [{"required": ["input"]}, {"required": ["turns"]}],
        "not": {"type": "object", "required": ["input", "turns"]},
    }

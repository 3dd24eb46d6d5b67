"""A case while it is being converted: gathers its checks, and keeps those that cannot be converted."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from evalkit.core.case import Expect
from evalkit.suite.importers.source import Note, Source
from evalkit.traces.shapes import ShapeError, catch_shape_errors

# Some keys of `expect`, as JSON.
Checks = dict[str, Any]

_TOOL_KEYS = ("tools", "order", "extra_tools")


class Unconvertible(ValueError):
    """Says why evalkit has nothing that means the same."""


@dataclass
class ImportedCase:
    where: str
    # Without one, an id is made from the input.
    id: str | None = None
    # The keys of the case but for `id`, `expect` and `metadata`.
    keys: dict[str, Any] = field(default_factory=dict)
    expect: Checks = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=dict)
    unconverted: list[Note] = field(default_factory=list)

    @property
    def expects(self) -> list[Checks]:
        return [self.expect, *(turn.get("expect", {}) for turn in self.keys.get("turns", ()))]

    def require(self, checks: Checks) -> None:
        self.expect = join_checks(self.expect, checks)

    @contextmanager
    def converting(self, where: str, name: str, original: Any) -> Iterator[None]:
        """If the block cannot convert the original, or it is malformed, it is kept as unconverted."""
        try:
            with catch_shape_errors():
                yield
        except ShapeError as error:
            self.keep_unconverted(where, name, original, str(error))

    def keep_unconverted(self, where: str, name: str, original: Any, reason: str) -> None:
        """Keep it in `metadata`, and name it in `expect` so that the case cannot pass without it."""
        kept = {"name": name, "reason": reason, "where": where, "original": original}
        self.metadata["unconverted"] = [*(self.metadata["unconverted"] if self.unconverted else ()), kept]
        self.expect["unconverted"] = list(dict.fromkeys([*self.expect.get("unconverted", ()), name]))
        self.unconverted.append(Note(where, f"{name}: {reason}"))

    def set_turns(self, turns: list[tuple[Any, Checks]]) -> None:
        """From each input and what is expected of the reply. A single turn is a plain input."""
        if len(turns) == 1:
            self.keys["input"] = turns[0][0]
            self.require(turns[0][1])
        else:
            self.keys["turns"] = [
                {"input": said} | ({"expect": then} if then else {}) for said, then in turns
            ]

    def to_record(self) -> dict[str, Any]:
        rest = {"expect": self.expect, "metadata": self.metadata}
        return {"id": self.id, **self.keys, **{key: value for key, value in rest.items() if value}}


class Format(NamedTuple):
    # As in "this is …".
    name: str
    recognises: Callable[[Source], bool]
    convert: Callable[[Source], Iterator[ImportedCase]]


def all_of(matchers: list[Any]) -> Any:
    return matchers[0] if len(matchers) == 1 else {"$all": matchers}


def one_of(matchers: list[Any]) -> Any:
    return matchers[0] if len(matchers) == 1 else {"$one_of": matchers}


def contains(text: str, *, ignore_case: bool = False) -> Any:
    """For use inside `$verbatim`."""
    if ignore_case or text.isspace():
        return {"$regex": "(?i)" * ignore_case + _escape(text)}
    return {"$contains": text}


def starts_with(text: str) -> Any:
    """For use inside `$verbatim`."""
    return {"$regex": f"^{_escape(text)}"}


def _escape(text: str) -> str:
    """Like `re.escape`, but leaves spaces and hyphens readable."""
    return re.sub(r"[\\.^$*+?()\[\]{}|]", r"\\\g<0>", text)


def as_matcher(value: Any) -> Any:
    """Data as a matcher for itself: a key such as `$gt` in it must not be read as an operator."""
    if isinstance(value, dict):
        has_operator = any(key.startswith("$") for key in value)
        return {"$literal": value} if has_operator else {key: as_matcher(item) for key, item in value.items()}
    return list(map(as_matcher, value)) if isinstance(value, list) else value


def expected_call(name: str, args: Any = None, *, exact: bool = False) -> Any:
    call = {"name": name} | ({"args": as_matcher(args)} if args else {}) | ({"exact": True} if exact else {})
    return call if len(call) > 1 else name


def join_checks(old: Checks, new: Checks) -> Checks:
    """Checks that hold where both do. Raises ValueError if there are none, or `new` is not valid."""
    Expect.model_validate(new)
    joined = old | new
    if "tools" in old and "tools" in new:
        joined = {key: value for key, value in joined.items() if key not in _TOOL_KEYS} | _join_tools(
            old, new
        )
    for key in [key for key in new if key in old and key not in _TOOL_KEYS]:
        first, second = old[key], new[key]
        if key == "answer":
            is_all = isinstance(first, dict) and "$all" in first
            joined[key] = {"$all": [*(first["$all"] if is_all else [first]), second]}
        elif key == "reference" and first != second:
            raise Unconvertible("a case has only one reference")
        elif key == "max_calls":
            joined[key] = first | {name: min(most, first.get(name, most)) for name, most in second.items()}
        elif key.startswith("max_"):
            joined[key] = min(first, second)
        elif isinstance(first, list):
            joined[key] = [*first, *(item for item in second if item not in first)]
    return joined


def _join_tools(old: Checks, new: Checks) -> Checks:
    """One call may meet both lists in the other tool, whereas here each expected call needs its own."""
    for loose, strict in ((old, new), (new, old)):
        if _is_loose(loose) and _named_only(loose) and _names(loose) <= _names(strict):
            return {key: strict[key] for key in _TOOL_KEYS if key in strict}
    for bare, other in ((old, new), (new, old)):
        shared = [call for call in bare["tools"] if _name(call) in _names(other)]
        if _is_loose(bare) and _is_loose(other) and all(isinstance(call, str) for call in shared):
            further = (Counter(shared) - _names(other)).elements()
            rest = [call for call in bare["tools"] if call not in shared]
            return {"tools": [*other["tools"], *further, *rest], "order": "any"}
    raise Unconvertible("it cannot be joined with the case's other expected calls in one list")


def _is_loose(checks: Checks) -> bool:
    count = len(checks["tools"])
    return count > 0 and checks.get("extra_tools", True) and (count == 1 or checks.get("order") == "any")


def _named_only(checks: Checks) -> bool:
    return all(isinstance(call, str) for call in checks["tools"])


def _names(checks: Checks) -> Counter[str]:
    return Counter(map(_name, checks["tools"]))


def _name(call: Any) -> str:
    return call if isinstance(call, str) else str(call["name"])

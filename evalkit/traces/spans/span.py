"""A span, whichever backend exported it, and what it says about an agent's run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from evalkit.core.message import Message, Usage
from evalkit.traces.shapes import decode_json, first, object_list

_EPOCH = datetime.fromtimestamp(0, UTC)
# The present as a count of seconds, milliseconds and microseconds, and the nanoseconds in each.
_UNITS = tuple((15 * 10**17 // scale, 40 * 10**17 // scale, scale) for scale in (10**9, 10**6, 10**3))
# Where a backend has nested the attributes by their dots, these hold a value and not more attributes.
_VALUES = (
    "value",
    "arguments",
    "result",
    "parameters",
    "json_schema",
    "args",
    "input",
    "output",
    "usage_details",
)

MODEL, TOOL, AGENT, CHAIN = "model", "tool", "agent", "chain"
# The kind of a span that only repeats another.
REPEAT = "repeat"


@dataclass(slots=True)
class SpanEvent:
    name: str
    attributes: dict[str, Any]
    body: Any = None
    # Set on a log record, which travels apart from its span.
    span_id: str | None = None


@dataclass(slots=True)
class Span:
    trace_id: str
    id: str
    parent_id: str
    name: str
    start: int  # nanoseconds
    end: int
    attributes: dict[str, Any]
    events: list[SpanEvent] = field(default_factory=list)
    # The status message, which may be empty, of a span that failed.
    status_error: str | None = None
    # What its record holds beyond the keys of its format.
    other_keys: dict[str, Any] = field(default_factory=dict)
    # The spans that it says ran inside it, where its format tells.
    child_ids: list[str] = field(default_factory=list)

    def get(self, *keys: str) -> Any:
        return first(self.attributes, *keys)

    def listed(self, prefix: str) -> list[Any]:
        """The list that attributes such as `prefix.0.role` and `prefix.1.role` spell out."""
        if isinstance(whole := decode_json(self.attributes.get(prefix)), list):
            return [_nest(item) if isinstance(item, dict) else item for item in whole]
        start = f"{prefix}."
        under = {
            key.removeprefix(start): value for key, value in self.attributes.items() if key.startswith(start)
        }
        items = _nest({key: value for key, value in under.items() if key[:1].isdecimal()})
        return items if isinstance(items, list) else []

    @property
    def error(self) -> str | None:
        """What went wrong, if the span failed."""
        kind = self.get("error.type")
        if self.status_error is None and not kind:
            return None
        raised = (
            event.attributes.get("exception.message") for event in self.events if event.name == "exception"
        )
        return str(self.status_error or next(raised, None) or kind or "error")


def read_attribute_map(attributes: Any) -> dict[str, Any]:
    """By dotted name, from a list of keys and typed values or from an object."""
    if isinstance(attributes := decode_json(attributes), dict):
        return _flatten(attributes, "")
    return {
        str(pair["key"]): unwrap_value(pair.get("value")) for pair in object_list(attributes, "attributes")
    }


def unwrap_value(value: Any) -> Any:
    """The value inside OTLP's wrapper, such as `{"intValue": "7"}`."""
    if not isinstance(value, dict):
        return value
    if not value:
        return None
    kind, inner = next(iter(value.items()))
    if kind.startswith("array"):
        return [unwrap_value(item) for item in inner.get("values", ())]
    if kind.startswith("kvlist"):
        return {pair["key"]: unwrap_value(pair.get("value")) for pair in inner.get("values", ())}
    return int(inner) if kind.startswith("int") else inner


def nanoseconds(time: Any) -> int:
    """From ISO 8601, JavaScript's `[seconds, nanoseconds]`, or a number in any usual unit. Absent is 0."""
    if isinstance(time, list):
        return int(time[0]) * 10**9 + int(time[1])
    if isinstance(time, str) and not time.isdecimal():
        moment = datetime.fromisoformat(time)
        return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1) * 1000
    number = int(time) if isinstance(time, str) else time or 0
    return int(number * next((scale for low, high, scale in _UNITS if low <= number < high), 1))


def _flatten(attributes: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in attributes.items():
        if isinstance(value, dict) and "." not in key and not (prefix and key in _VALUES):
            flat |= _flatten(value, f"{prefix}{key}.")
        flat[prefix + key] = value
    return flat


def _nest(flat: Mapping[str, Any]) -> Any:
    groups: dict[str, dict[str, Any]] = {}
    nested: dict[str, Any] = {}
    for key, value in flat.items():
        head, dot, rest = key.partition(".")
        if dot:
            groups.setdefault(head, {})[rest] = value
        else:
            nested[head] = value
    nested |= {head: _nest(group) for head, group in groups.items()}
    if nested and all(key.isdecimal() for key in nested):
        return [nested[key] for key in sorted(nested, key=int)]
    return nested


@dataclass
class SpanInfo:
    """What a span says, in the same terms for every convention. None: not captured."""

    # One of the four above, or the span's own word for an operation that is none of them.
    kind: str | None = None
    tool: str | None = None
    agent: str | None = None
    model: str | None = None
    system: list[Message] | None = None
    prompt: list[Message] | None = None
    replies: list[Message] | None = None
    tools: tuple[dict[str, Any], ...] | None = None
    usage: Usage | None = None
    finish_reason: str | None = None
    response_id: str | None = None
    call_id: str | None = None
    # A tool's parameters in order, to name arguments that were passed by position.
    parameters: list[str] | None = None
    # As the span gives them, where they are not known to be messages.
    input: Any = None
    output: Any = None
    error: str | None = None

    def fill(self, other: "SpanInfo") -> None:
        """Take the fields that this one lacks from another reading of the same operation."""
        known = vars(self)
        for name, value in vars(other).items():
            if value is not None and known[name] in (None, [], ()):
                known[name] = value

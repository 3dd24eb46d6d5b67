"""What a span says about an agent's run, in terms that no convention owns."""

from dataclasses import dataclass
from typing import Any

from evalkit.core.message import Message
from evalkit.core.usage import Usage

MODEL, TOOL, AGENT, CHAIN = "model", "tool", "agent", "chain"
# The kind of a span that only repeats another.
REPEAT = "repeat"


@dataclass
class Facts:
    """`None` is "not captured"."""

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

    def fill(self, other: "Facts") -> None:
        """Take from another account of the same operation whatever this one lacks."""
        known = vars(self)
        for name, value in vars(other).items():
            if value is not None and known[name] in (None, [], ()):
                known[name] = value

"""A built-in check that needs no model, and when it applies."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from evalkit.core.case import Case
from evalkit.core.check import Check, FailureKind, Status
from evalkit.core.errors import Undecided
from evalkit.core.expect import Expect
from evalkit.core.steps import Call
from evalkit.core.trace import Trace
from evalkit.matching.errors import Undecidable

NO_ANSWER_CAPTURED = "the answer was not captured; export the trace with message content on"
HOW_TO_CAPTURE = (
    "return the agent's messages, call the model through ctx.client, or let it use the OPENAI_BASE_URL "
    "that evalkit gives a cmd: agent"
)


@dataclass(frozen=True, eq=False)
class Rule:
    """`score` yields each finding at its default level, and a pass for what it found good.

    It raises `Undecided` where the trace lacks what it needs. That is an error if the case asked for
    the check, and otherwise leaves it unchecked.
    """

    name: str
    dimension: str
    kind: FailureKind
    score: Callable[["Rule", Case, Trace], Iterable[Check]]
    # The keys of `expect` that ask for it. With none, it runs without being asked.
    keys: tuple[str, ...] = ()
    # It is about the finished work, so it says nothing of a trial that was cut short.
    needs_end: bool = False

    def __call__(self, case: Case, trace: Trace) -> Iterator[Check]:
        try:
            yield from self.score(self, case, trace)
        except (Undecided, Undecidable) as error:
            # A matcher that gives up is an error even unasked: the trace held what was needed.
            if isinstance(error, Undecidable) or self.is_asked(case.expect):
                yield self.undecided(error)

    def is_asked(self, expect: Expect) -> bool:
        """Without a key of its own, a check is asked for by giving its name a level."""
        return bool(self.keys) or self.name in expect.levels

    def check(self, status: Status, reason: str, call: Call | None = None, **details: Any) -> Check:
        if status == "pass" and not (call or details):
            return _plain_pass(self, reason)
        if call:
            details = {"step": call.step, "tool": call.name} | details
        if status in ("fail", "warn"):
            details.setdefault("kind", self.kind)
        return Check(self.name, status, reason, self.dimension, **details)

    def undecided(self, cause: Exception) -> Check:
        return self.check("error", f"{self.name} cannot be decided: {cause}")


@lru_cache(maxsize=256)
def _plain_pass(rule: Rule, reason: str) -> Check:
    """One object serves every trial of a run."""
    return Check(rule.name, "pass", reason, rule.dimension)


def rule(
    dimension: str, kind: FailureKind, *, keys: tuple[str, ...] = (), needs_end: bool = False
) -> Callable[[Callable[[Rule, Case, Trace], Iterable[Check]]], Rule]:
    """Make a rule of a function. The function's name is the check's."""
    return lambda score: Rule(score.__name__, dimension, kind, score, keys, needs_end)


def captured_calls(trace: Trace) -> tuple[Call, ...]:
    """The calls that were read. Where some may not have been, `on_all_calls` lets no check pass."""
    if not (trace.calls_captured or trace.unread):
        raise Undecided(f"only the answer was seen, not the agent's steps and calls; {HOW_TO_CAPTURE}")
    return trace.calls


def require_seen(trace: Trace, tools: Iterable[str]) -> None:
    """Raises Undecided if one of these tools could have run unseen."""
    marked = trace.marked_tools
    if marked is not None and (unseen := next((tool for tool in tools if tool not in marked), None)):
        raise Undecided(f"only the tools marked @evalkit.tool were seen, and {unseen} is not marked")


def last_step(trace: Trace) -> int | None:
    return trace.steps[-1].number if trace.steps else None


def arguments_unseen(call: Call) -> Undecided:
    where = f"the arguments of {call.name} at step {call.step}"
    if call.malformed:
        return Undecided(f"{where} are not a JSON object")
    return Undecided(
        f"{where} were not captured; include them in the trace, or switch on the capture of "
        "content in the instrumentation that exported it"
    )

"""The part of a conversation that one of a case's `turns` is scored on."""

from collections.abc import Iterator

from evalkit.core.case import Case, Expect
from evalkit.core.message import total_usage
from evalkit.core.trace import Trace


def turn_cases(case: Case) -> Iterator[tuple[int, Case]]:
    """Each turn that expects something, with its number from 1, as a case of its own."""
    for number, turn in enumerate(case.turns, 1):
        if turn.expect != Expect():
            expect = turn.expect.inherit_levels(case.expect)
            yield number, case.model_copy(update={"expect": expect, "input": turn.input, "turns": ()})


def expects_by_step(case: Case, trace: Trace) -> dict[int, Expect]:
    """The expectations of each turn that has levels, by the numbers of its steps."""
    if not case.turns:
        return {}
    parts = ((turn_trace(trace, number), turn) for number, turn in turn_cases(case) if turn.expect.levels)
    return {step.number: turn.expect for part, turn in parts if part for step in part.steps}


def turn_trace(trace: Trace, number: int) -> Trace | None:
    """The turn, with what came before it as given history. None if the trace ends sooner."""
    starts = trace.turn_starts or [
        index for index, message in enumerate(trace.messages) if message.role == "user" and not message.given
    ]
    if number > len(starts):
        return None
    start, end = [*starts, len(trace.messages)][number - 1 : number + 1]
    history = (message.model_copy(update={"given": True}) for message in trace.messages[:start])
    steps = tuple(step for step in trace.steps if start <= step.index < end)
    measured: dict[str, object] = {}
    if len(starts) > 1:
        replies = [step.message for step in steps if not step.message.by_code]
        # A result without a time of its own counts as instant, but a reply does not.
        timed = replies and all(reply.seconds is not None for reply in replies)
        measured = {
            "usage": total_usage(reply.usage for reply in replies),
            "seconds": sum(m.seconds or 0 for m in trace.messages[start:end] if m.role != "user")
            if timed
            else None,
        }
    is_last = number == len(starts)
    part = trace.model_copy(
        update={
            "messages": (*history, *trace.messages[start:end]),
            "state": trace.state if is_last else None,
            "structured": trace.structured and is_last,
            "turn_starts": (),
            **measured,
        }
    )
    # Steps keep the numbers that they have in the whole conversation.
    vars(part)["steps"] = steps
    return part

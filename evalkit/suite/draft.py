"""Drafts the parts of a case from a trace that went wrong."""

from collections.abc import Iterable
from typing import Any

from evalkit.core.check import Check
from evalkit.core.errors import UsageError
from evalkit.core.jsontext import to_json
from evalkit.core.message import Message
from evalkit.core.steps import Call
from evalkit.core.strictjson import BadJson, parse_json
from evalkit.core.trace import Trace
from evalkit.core.words import shorten


def draft_task(trace: Trace) -> dict[str, Any]:
    """What the user said, as `input` or `turns`. The prompt is the agent's own, and is left out."""
    asked = [message for message in trace.messages if message.role == "user" and not message.given]
    if not asked:
        raise UsageError("the trace has no user message to take the input from; give it with --input")
    inputs: list[Any] = [message.text for message in asked]
    if history := [message for message in trace.messages if message.given]:
        inputs[0] = [message.to_chat() for message in (*history, asked[0])]
    return {"input": inputs[0]} if len(inputs) == 1 else {"turns": [{"input": said} for said in inputs]}


def draft_expect(checks: Iterable[Check]) -> dict[str, Any]:
    """An expectation that fails on what the automatic checks found. Empty if they found nothing.

    Each finding's check is raised to `fail`, which catches the same mistake with other values too.
    An answer is required, since an agent that does nothing makes no such mistake either.
    """
    found = [check for check in checks if check.status in ("fail", "warn")]
    # Warnings are often wrong, so they are pinned only when they are all there is.
    found = [check for check in found if check.status == "fail"] or found
    if not found:
        return {}
    expect: dict[str, Any] = {"answer": {"$any": True}}
    if invented := sorted({check.tool for check in found if check.kind == "invented_tool" and check.tool}):
        expect["forbid"] = invented
    # A crash or a timeout always fails, and has no level.
    if levels := {check.name: "fail" for check in found if check.name != "ending"}:
        expect["levels"] = levels
    return expect


def draft_mocks(trace: Trace) -> dict[str, list[dict[str, Any]]]:
    """Each call's result, for the same arguments. Results that changed are given again in their order."""
    answered: dict[tuple[str, str], list[tuple[Call, Message]]] = {}
    for call in trace.calls:
        if call.result is not None and not call.malformed:
            answered.setdefault((call.name, to_json(call.args, sort_keys=True)), []).append(
                (call, call.result)
            )
    mocks: dict[str, list[dict[str, Any]]] = {}
    for (name, _), calls in answered.items():
        args = calls[0][0].args
        match = {} if args is None else {"args": {"$literal": args}}
        replies = [_mock_reply(result) for _, result in calls]
        while len(replies) > 1 and replies[-1] == replies[-2]:
            replies.pop()
        rules = [match | reply | {"times": 1} for reply in replies[:-1]] + [match | replies[-1]]
        mocks.setdefault(name, []).extend(rules)
    return mocks


def observed_in(trace: Trace) -> dict[str, Any]:
    """What the agent did, short enough to read in the case's line."""
    observed = {"calls": [str(call) for call in trace.calls], "answer": shorten(trace.answer or "", 1000)}
    return {key: value for key, value in observed.items() if value}


def _mock_reply(result: Message) -> dict[str, Any]:
    if result.is_error:
        return {"error": result.text}
    try:
        value = parse_json(result.text)
    except BadJson:
        value = None
    return {"returns": value if isinstance(value, dict | list) else result.text}

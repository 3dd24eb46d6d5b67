"""Codex's rollout files: Responses items, between events that mostly repeat them."""

import re
from typing import Any

from evalkit.core.trace import Ending, Trace
from evalkit.core.unread import to_snake_case
from evalkit.traces.formats.conversation import Conversation, Entry
from evalkit.traces.formats.format import Format, has_all
from evalkit.traces.shapes import dig, first
from evalkit.traces.usage import make_usage

_LINES = ("session_meta", "turn_context", "response_item", "event_msg", "compacted")
INJECTED = re.compile(
    r"""<(environment_context|\w*instructions|turn_aborted|user_shell_command|user_action|skill
         |subagent_notification|recommended_plugins|hook_prompt)(\ [^<>]*)?>.*>
      | \#\ AGENTS\.md\ instructions.*""",
    re.VERBOSE | re.DOTALL,
)
# Events that tell of a tool's run, by the id of its call.
_OF_A_TOOL = re.compile(r"exec_command|command_execution|patch_apply|file_change|tool_call")
_SUB_AGENT = "the rollout of a sub-agent, which is a file of its own,"
# Events that repeat what was said, and those of a search, whose item has no id.
_REPEATS = re.compile(r"(user|agent)_(message|reasoning)|reasoning|(task|turn)_(started|complete)|web_search")


def _holds(record: Any) -> bool:
    # The first line of an old file, whose items have no envelope.
    is_old_header = has_all(record, "id", "timestamp", "instructions") and len(record) <= 6
    return is_old_header or (has_all(record, "type", "payload") and record["type"] in _LINES)


def _read(line: Entry) -> list[tuple[str, Entry]]:
    if "payload" in line:
        return [(str(line["type"]), dict(line["payload"]))]
    if _holds(line):
        return [("session_meta", line)]
    return [] if line == {"record_type": "state"} else [("response_item", line)]


def _join(lines: list[tuple[str, Entry]]) -> list[Trace]:
    logs, session = [Conversation()], None
    for kind, payload in lines:
        if kind == "session_meta":
            if logs[-1].has_begun and payload.get("id") != session:
                logs.append(Conversation())
            session = payload.get("id")
        _add_line(logs[-1], kind, payload)
    return [log.trace() for log in logs if log.has_begun]


def _add_line(log: Conversation, kind: str, payload: Entry) -> None:
    if kind == "session_meta":
        log.add_context(dig(payload, "base_instructions", "text") or payload.get("instructions"))
        if payload.get("history_base"):
            log.note_unread("the earlier turns, which are in another rollout,")
    elif kind == "turn_context":
        log.fields["model"] = payload.get("model")
    elif kind == "compacted":
        log.add_context(payload.get("message"))
    elif kind == "response_item":
        _add_item(log, payload)
    elif kind == "event_msg":
        _add_event(log, payload)
    else:
        log.look_through({kind: payload}, (), "line")


def _add_item(log: Conversation, item: Entry) -> None:
    if item.get("role") == "user":
        content = item["content"]
        log.add_user_parts(content if isinstance(content, list) else [content], INJECTED)
    elif item.get("type") != "ghost_snapshot":
        log.entries.append({key: value for key, value in item.items() if key != "end_turn"})
        if item.get("role") == "assistant" or "name" in item:
            log.end(Ending.COMPLETED)
        if item.get("name") == "spawn_agent":
            log.note_unread(_SUB_AGENT)
        note_script(log, item.get("name"), item.get("input"))


def note_script(log: Conversation, tool: Any, arguments: Any) -> None:
    """In code mode the model calls `exec` with a script, and the script calls the tools."""
    if tool == "exec" and "tools" in str(arguments):
        log.note_unread("the script of `exec`, which calls other tools,")


def _add_event(log: Conversation, event: Entry) -> None:
    inner = event["item"] if isinstance(event.get("item"), dict) else event
    kind = to_snake_case(inner.get("type"))
    if kind == "token_count":
        if total := dig(event, "info", "total_token_usage"):
            log.fields["usage"] = make_usage(
                total.get("input_tokens"),
                total.get("output_tokens"),
                cached_tokens=total.get("cached_input_tokens"),
                cache_write_tokens=total.get("cache_write_input_tokens"),
                reasoning_tokens=total.get("reasoning_output_tokens"),
            )
    elif kind == "error":
        log.end(Ending.ERROR, event.get("message"))
    elif kind in ("task_complete", "turn_complete") and (error := event.get("error")):
        log.end(Ending.ERROR, dig(error, "message") or error)
    elif kind == "turn_aborted":
        log.end(Ending.ERROR, "the last turn was interrupted")
    elif kind == "sub_agent_activity":
        log.note_unread(_SUB_AGENT)
    elif _OF_A_TOOL.search(kind):
        if inner.get("source") != "user_shell":
            log.note_unread(f"the event `{kind}`", first(inner, "call_id", "callId", "id"))
    elif not _REPEATS.match(kind):
        log.look_through({kind: inner}, (), "event")


CODEX = Format("a Codex rollout", _holds, _read, _join, is_event_log=True)

"""Claude Code's session files, and the stream that it and the Agent SDK print."""

import re
from typing import Any

from evalkit.core.trace import Ending, Trace
from evalkit.text.jsontext import as_text
from evalkit.traces.calls import result_text
from evalkit.traces.formats.conversation import Conversation, Entry
from evalkit.traces.formats.format import Format, LoadBeside, has
from evalkit.traces.messages import read_message
from evalkit.traces.shapes import dig, first

INJECTED = re.compile(
    r"""<(system-reminder|local-command-\w+|bash-\w+|ide_\w+|task-notification|user-prompt-submit-hook)>.*>
      | \[Request\ interrupted\ by\ user[^\]]*\]""",
    re.VERBOSE | re.DOTALL,
)
_BOOKKEEPING = (
    "summary",
    "file-history-snapshot",
    "queue-operation",
    "last-prompt",
    "progress",
    "stream_event",
)
_STARTS_AN_AGENT = ("Task", "Agent", "Workflow")
_AGENT_ID = re.compile(r"^agentId: (\w+)", re.MULTILINE)
_READ_KEYS = ("message", "toolUseResult", "tool_use_result", "slug", "gitBranch", "cwd", "todos")


def _holds(record: Any) -> bool:
    if not has(record, "type") or has(record, "role", "traceId", "trace_id"):
        return False
    if has(record, "message") and record["type"] in ("user", "assistant"):
        return bool(dig(record, "message", "role") == record["type"])
    is_of_a_session = has(record, "sessionId") or (has(record, "session_id") and has(record, "subtype"))
    return is_of_a_session or has(record, "leafUuid", "isSnapshotUpdate")


def _with_sub_agents(line: Entry, load: LoadBeside) -> list[Any]:
    """A sub-agent's lines are in a file of their own. They go before the line that gives its result."""
    folder = f"{line.get('sessionId')}/subagents"
    if run := dig(line, "toolUseResult", "runId"):
        folder += f"/workflows/{run}"
        agents = [agent for row in load(f"{folder}/journal.jsonl") if (agent := row.get("agentId"))]
    else:
        agents = _agent_named_in(line)
    files = {
        agent: load(f"{folder}/agent-{agent}.jsonl") or load(f"agent-{agent}.jsonl")
        for agent in dict.fromkeys(agents)
    }
    # The call that started them counts as read only if every file is there.
    call_id = dig(_parts(line)[0], "tool_use_id") if files and all(files.values()) else None
    marks = {"isSidechain": True, "parent_tool_use_id": call_id}
    inner = (each | marks | {"agentId": agent} for agent, lines in files.items() for each in lines)
    return [*(nested for each in inner for nested in _with_sub_agents(each, load)), line]


def _agent_named_in(line: Entry) -> list[Any]:
    """In a sub-agent's own file, only the text of a result names the agent that it started in turn."""
    if agent := dig(line, "toolUseResult", "agentId"):
        return [agent]
    if not (line.get("isSidechain") and line.get("type") == "user"):
        return []
    return _AGENT_ID.findall("\n".join(result_text(dig(part, "content") or "") for part in _parts(line)))[-1:]


def _read(line: Entry) -> list[Entry]:
    if line.get("type") in ("user", "assistant"):
        # Read once by itself, so that a fault is reported with its own line.
        read_message({"role": line["type"], "content": line["message"]["content"]})
    return [line]


def _join(lines: list[Entry]) -> list[Trace]:
    # A resumed session repeats its earlier lines.
    lines = list({line.get("uuid") or id(line): line for line in lines}.values())
    has_main = any(has(line, "message") and not _is_sidechain(line) for line in lines)
    sessions = [_Session()]
    for line in lines:
        by_sub_agent = has_main and _is_sidechain(line)
        if not by_sub_agent and sessions[-1].ends_at(line):
            sessions.append(_Session())
        sessions[-1].add(line, by_sub_agent=by_sub_agent)
    return [session.trace() for session in sessions if session.log.has_begun]


def _is_sidechain(line: Entry) -> bool:
    return bool(line.get("isSidechain") or line.get("parent_tool_use_id"))


def _parts(line: Entry) -> list[Any]:
    content = dig(line, "message", "content")
    return content if isinstance(content, list) else [{"type": "text", "text": as_text(content or "")}]


def _text(line: Entry) -> str:
    return "\n".join(text for part in _parts(line) if isinstance(text := dig(part, "text"), str)).strip()


def _is_clear(line: Entry) -> bool:
    return line.get("type") == "user" and _text(line).startswith("<command-name>/clear<")


class _Session:
    def __init__(self) -> None:
        self.log = Conversation()
        self._id: str | None = None
        # A reply is written as one line for each of its blocks. These are the present turn's, by id.
        self._replies: dict[str, Entry] = {}
        # The calls that started a sub-agent, each with whatever could show that its lines were read.
        self._sub_agents: dict[str, set[str]] = {}
        self._seen: set[str] = set()

    def ends_at(self, line: Entry) -> bool:
        is_other = self._id not in (None, _session_id(line) or self._id) and not line.get("parentUuid")
        return _is_clear(line) or (is_other and line.get("type") in ("user", "system"))

    def add(self, line: Entry, *, by_sub_agent: bool) -> None:
        kind = str(line.get("type"))
        if kind in ("user", "assistant"):
            self._add_message(line, by_sub_agent)
        elif kind == "attachment":
            self.log.add_context(as_text(line.get("attachment") or ""))
        elif kind == "result":
            self._add_ending(line)
        elif kind == "system":
            self.log.look_through(line, ("tools", "content", "skills", "slash_commands", *_READ_KEYS))
        elif kind not in _BOOKKEEPING:
            self.log.look_through(
                {kind: {k: v for k, v in line.items() if k not in _READ_KEYS[3:]}}, (), "line"
            )

    def trace(self) -> Trace:
        for call_id, marks in self._sub_agents.items():
            if self._seen.isdisjoint((call_id, *marks)):
                self.log.note_unread(f"the file of the sub-agent that {call_id} started")
        return self.log.trace()

    def _add_message(self, line: Entry, by_sub_agent: bool) -> None:
        if by_sub_agent:
            self._seen |= {str(line[key]) for key in ("agentId", "parent_tool_use_id") if line.get(key)}
        else:
            if self._id is None:
                # The prompt is not logged, and this much of it is known.
                told = (f"{key}: {line[key]}" for key in ("cwd", "gitBranch", "timestamp") if line.get(key))
                self.log.add_context("\n".join(told))
            self._id = _session_id(line) or ""
        self.log.look_through(line, _READ_KEYS)
        if line["type"] == "assistant":
            self._add_reply(line, by_sub_agent)
        else:
            self._add_user_line(line, by_sub_agent)

    def _add_reply(self, line: Entry, by_sub_agent: bool) -> None:
        message = line["message"]
        if message.get("model") == "<synthetic>":
            if line.get("isApiErrorMessage") and not by_sub_agent:
                self.log.end(Ending.ERROR, _text(line))
            return
        self.log.end(Ending.COMPLETED)
        if (reply := self._replies.get(message.get("id"))) is None:
            reply = self.log.add("assistant", [], name="sub-agent" if by_sub_agent else None)
            self._replies |= {message["id"]: reply} if message.get("id") else {}
        parts = [part for part in _parts(line) if part not in reply["content"]]
        reply |= {key: value for key, value in message.items() if value} | {
            "content": reply["content"] + parts
        }
        if not by_sub_agent:
            self.log.fields["model"] = message.get("model")
        for part in parts:
            if dig(part, "type") == "tool_use" and part.get("name") in _STARTS_AN_AGENT:
                self._sub_agents[str(part.get("id"))] = {str(dig(part, "input", "prompt")).strip()}

    def _add_user_line(self, line: Entry, by_sub_agent: bool) -> None:
        results = [part for part in _parts(line) if dig(part, "type") == "tool_result"]
        rest = [part for part in _parts(line) if dig(part, "type") != "tool_result"]
        if results:
            self.log.add("user", results)
            self._note_sub_agent(str(results[0].get("tool_use_id")), line.get("toolUseResult"))
        text = _text(line)
        if by_sub_agent:
            self._seen.add(text)
        elif text.startswith("[Request interrupted by user"):
            self.log.end(Ending.ERROR, "the last turn was interrupted")
        if by_sub_agent or results or line.get("isMeta") or line.get("isCompactSummary") or _is_clear(line):
            self.log.add_context(rest)
            return
        if text.startswith("<local-command-std") and self.log.entries:
            # The command before it, such as /model, was not for the model.
            last = self.log.entries[-1]
            last["role"] = "system" if "<command-name>" in as_text(last["content"]) else last["role"]
        self._replies.clear()
        self.log.add_user_parts(rest, INJECTED)

    def _note_sub_agent(self, call_id: str, outcome: Any) -> None:
        if dig(outcome, "totalToolUseCount") == 0 or outcome == "User rejected tool use":
            self._seen.add(call_id)
        elif agent := dig(outcome, "agentId"):
            self._sub_agents.setdefault(call_id, set()).add(str(agent))

    def _add_ending(self, line: Entry) -> None:
        if line.get("subtype") == "error_max_turns":
            self.log.end(Ending.MAX_STEPS)
        elif line.get("is_error"):
            self.log.end(Ending.ERROR, first(line, "result", "subtype"))


def _session_id(line: Entry) -> Any:
    return first(line, "sessionId", "session_id")


CLAUDE_CODE = Format("a Claude Code session", _holds, _read, _join, _with_sub_agents, is_event_log=True)

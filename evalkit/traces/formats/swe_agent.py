"""The trajectories of SWE-agent and mini-SWE-agent, whose models call tools or write commands as text."""

import re
from collections import defaultdict, deque
from itertools import pairwise, takewhile
from typing import Any

from evalkit.core.trace import Ending, Trace
from evalkit.traces.calls import result_text
from evalkit.traces.formats.conversation import Conversation, Entry, tool_call
from evalkit.traces.formats.format import Format, has, has_all
from evalkit.traces.shapes import dig, object_list
from evalkit.traces.usage import make_usage

# SWE-agent's own commands. Any other runs in the shell, which it offers as the tool `bash`.
_COMMANDS = re.compile(
    r"open|goto|scroll_(up|down)|create|edit|insert|search_(dir|file)|find_file|filemap|str_replace_editor|submit"
)
_BASH_BLOCK = re.compile(r"```(?:bash|mswea_bash_command)[ \t]*\n(.*?)\n```", re.DOTALL)
_ENDINGS = {
    "cost": Ending.MAX_TOKENS,
    "limitsexceeded": Ending.MAX_STEPS,
    "context": Ending.CONTEXT_OVERFLOW,
    "time": Ending.TIMEOUT,
    "format": Ending.CRASH,
}
_STEP_KEYS = ("action", "observation", "response", "thought", "state", "messages", "query", "tool_calls")


def _holds(record: Any) -> bool:
    def lists(key: str, *keys: str) -> bool:
        return isinstance(each := dig(record, key), list) and any(has_all(entry, *keys) for entry in each)

    return lists("trajectory", "action", "observation") or lists("history", "role", "agent")


def _read(record: Entry) -> list[Trace]:
    log = Conversation()
    history = object_list(record.get("history"), "history")
    for message in takewhile(lambda each: each["role"] != "assistant" or each.get("is_demo"), history):
        log.add("system" if message.get("is_demo") else message["role"], message["content"])
    # Every step is in the trajectory, as a command. Only the history has the calls as the model made them.
    made: defaultdict[str, deque[Any]] = defaultdict(deque)
    for message in history:
        if message["role"] == "assistant" and not message.get("is_demo"):
            made[str(message.get("action") or "").strip()].append(message.get("tool_calls"))
    for number, step in enumerate(
        object_list(record.get("trajectory"), "trajectory") or _steps_in(history), 1
    ):
        command = (step["action"] or "").strip()
        calls = (made[command].popleft() if made[command] else None) or step.get("tool_calls")
        calls = calls or ([_as_call(number, command)] if command else [])
        log.add("assistant", step.get("thought") or None, tool_calls=calls)
        log.add_results([call.get("id") for call in calls], [step.get("observation") or ""])
        log.look_through(step, _STEP_KEYS)
    if any(left and (command or any(left)) for command, left in made.items()):
        log.note_unread("a command in `history` that is no step of `trajectory`")
    stats = dig(record, "info", "model_stats")
    if dig(stats, "tokens_sent"):
        log.fields["usage"] = make_usage(
            stats["tokens_sent"], stats.get("tokens_received"), cost=stats.get("instance_cost")
        )
    log.look_through(record, ("trajectory", "history", "info", "replay_config", "environment"))
    return [_ended(log, record)]


def _steps_in(history: list[Entry]) -> list[Entry]:
    return [
        {"thought": reply.get("thought"), "action": reply["action"], "observation": after.get("content")}
        for reply, after in pairwise([*history, {}])
        if reply["role"] == "assistant" and not reply.get("is_demo")
    ]


def _as_call(number: int, command: str) -> Entry:
    name = command.split(maxsplit=1)[0]
    return tool_call(f"step_{number}", name if _COMMANDS.fullmatch(name) else "bash", {"command": command})


def _ended(log: Conversation, record: Entry) -> Trace:
    """The patch of a run that hit a limit is submitted too, as `submitted (exit_cost)`."""
    status = str(dig(record, "info", "exit_status") or "").lower()
    if status not in ("submitted", "exit_command", "exit_forfeit"):
        ending = next((ending for word, ending in _ENDINGS.items() if word in status), Ending.ERROR)
        log.end(ending, status or "the run has not ended")
    return log.trace()


def _is_mini(record: Any) -> bool:
    return has(record, "messages") and (
        str(record.get("trajectory_format")).startswith("mini-swe-agent")
        or has(record.get("info"), "mini_version")
    )


def _read_mini(record: Entry) -> list[Trace]:
    log = Conversation(fields={"model": dig(record, "info", "config", "model", "model_name")})
    waiting: list[str] = []
    has_replied = False
    for number, logged in enumerate(object_list(record["messages"], "messages"), 1):
        message = {key: value for key, value in logged.items() if key != "extra"}
        if message.get("object") == "response":
            log.entries += message["output"]
        elif message.get("role") == "assistant":
            has_replied = True
            written = [] if message.get("tool_calls") else _commands_of(logged)
            calls = [tool_call(f"step_{number}_{n}", "bash", {"command": c}) for n, c in enumerate(written)]
            waiting = [call["id"] for call in calls]
            message["usage"] = dig(logged, "extra", "response", "usage")
            log.entries.append(message | ({"tool_calls": calls} if calls else {}))
        elif message.get("role") == "exit" or (message.get("role") == "user" and has_replied):
            # The program speaks as the user: a command's output, or a complaint about the reply.
            log.add_results(waiting, [message["content"]])
            log.add_context(None if waiting else message["content"])
            waiting = []
        else:
            log.entries.append(message)
    return [_ended(log, record)]


def _commands_of(reply: Entry) -> list[str]:
    if (actions := dig(reply, "extra", "actions")) is not None:
        return [action["command"] for action in actions]
    return _BASH_BLOCK.findall(result_text(reply.get("content") or ""))


SWE_AGENT = Format("a SWE-agent trajectory", _holds, _read)
MINI_SWE_AGENT = Format(SWE_AGENT.name, _is_mini, _read_mini)

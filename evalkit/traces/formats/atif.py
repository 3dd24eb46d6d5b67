"""The Agent Trajectory Interchange Format, which Harbor and the agents that it runs write."""

from typing import Any

from evalkit.core.message import Usage
from evalkit.core.trace import Trace
from evalkit.core.unread import unread_keys
from evalkit.traces.formats import claude_code, codex
from evalkit.traces.formats.conversation import Conversation, Entry, tool_call
from evalkit.traces.formats.format import Format, LoadBeside, has
from evalkit.traces.shapes import dig, object_list
from evalkit.traces.usage import make_usage

_KEYS = ("agent", "steps", "subagent_trajectories", "continued_trajectory_ref", "notes", "case", "trial")
_STEP_KEYS = ("message", "reasoning_content", "observation", "metrics")
# Harbor keeps as the user's steps what these programs told their own model.
_INJECTED = {"codex": codex.INJECTED, "claude-code": claude_code.INJECTED}


def _holds(record: Any) -> bool:
    return has(record, "steps") and str(record.get("schema_version")).upper().startswith("ATIF")


def _with_other_files(trajectory: Entry, load: LoadBeside) -> list[Any]:
    """Take in the files that carry the trajectory on, and those of its sub-agents."""
    whole = trajectory
    while (name := whole.get("continued_trajectory_ref")) and (loaded := load(name)):
        rest = loaded[0]
        steps = [step for step in rest["steps"] if not step.get("is_copied_context")]
        agents = [*_embedded(whole), *_embedded(rest)]
        # Whether its totals include the earlier file's is not specified, so the steps' own are summed.
        whole = whole | {
            "steps": whole["steps"] + steps,
            "subagent_trajectories": agents,
            "final_metrics": None,
        }
        whole["continued_trajectory_ref"] = rest.get("continued_trajectory_ref")
    paths = (ref.get("trajectory_path") for step in whole["steps"] for ref in _references(step))
    loaded = [each | {"path": path} for path in paths if path for each in load(path)]
    return [whole | {"subagent_trajectories": [*_embedded(whole), *loaded]}]


def _embedded(trajectory: Entry) -> list[Entry]:
    return object_list(trajectory.get("subagent_trajectories"), "subagent_trajectories")


def _results(step: Entry) -> list[Entry]:
    return object_list(dig(step, "observation", "results"), "observation.results")


def _references(step: Entry) -> list[Entry]:
    return [ref for result in _results(step) for ref in result.get("subagent_trajectory_ref") or ()]


def _read(trajectory: Entry) -> list[Trace]:
    log = Conversation()
    log.fields = {
        "case": trajectory.get("case"),
        "trial": trajectory.get("trial"),
        "tools": dig(trajectory, "agent", "tool_definitions"),
        "model": dig(trajectory, "agent", "model_name"),
        "usage": _usage(trajectory.get("final_metrics"), "total_"),
    }
    _add_trajectory(log, trajectory, None)
    return [log.trace()]


def _add_trajectory(log: Conversation, trajectory: Entry, sub_agent: str | None) -> None:
    log.look_through(trajectory, _KEYS)
    if name := trajectory.get("continued_trajectory_ref"):
        log.note_unread(f"the rest of the trajectory, in `{name}`,")
    waiting, program = _embedded(trajectory), str(dig(trajectory, "agent", "name"))
    for step in object_list(trajectory["steps"], "steps"):
        if sub_agent and step.get("is_copied_context"):
            continue
        by = sub_agent or ("sub-agent" if dig(step, "extra", "is_sidechain") else None)
        calls = _add_step(log, step, by, program)
        for reference in _references(step):
            if agent := next((each for each in waiting if _is_named_by(each, reference)), None):
                waiting.remove(agent)
                _add_sub_agent(log, agent)
            elif not any(_is_named_by(each, reference) for each in _embedded(trajectory)):
                log.note_unread(f"the sub-agent of step {step.get('step_id')}")
        _add_results(log, step, calls)
    if any(step.get("tool_calls") for agent in waiting for step in agent["steps"]):
        log.note_unread("a sub-agent's trajectory that no step refers to")


def _is_named_by(agent: Entry, reference: Entry) -> bool:
    pairs = (("trajectory_id", "trajectory_id"), ("trajectory_path", "path"))
    return any(reference.get(key) and reference[key] == agent.get(own) for key, own in pairs)


def _add_sub_agent(log: Conversation, agent: Entry) -> None:
    offered = dig(agent, "agent", "tool_definitions")
    if any(step.get("tool_calls") for step in agent["steps"]):
        # With its tools unknown, its calls would look invented.
        log.fields["tools"] = log.fields["tools"] and offered and [*log.fields["tools"], *offered]
    _add_trajectory(log, agent, dig(agent, "agent", "name") or "sub-agent")


def _add_step(log: Conversation, step: Entry, sub_agent: str | None, program: str) -> list[Any]:
    """Returns the ids of its calls."""
    source, given = step["source"], bool(step.get("is_copied_context"))
    lists_calls = source == "agent" and step.get("tool_calls")
    log.look_through(step, (*_STEP_KEYS, "tool_calls", "extra") if lists_calls else _STEP_KEYS)
    # Beside calls, `extra` holds details of them. Only what names a tool could be another.
    log.unread += (each for each in unread_keys({"extra": step.get("extra")}, ()) if each.tool)
    is_injected = program in _INJECTED and _INJECTED[program].fullmatch(str(step.get("message")).strip())
    if source == "system" or (source == "user" and (sub_agent or is_injected)):
        log.add_context(step.get("message"))
    elif source == "user":
        log.add("user", step["message"], given=given)
    elif source != "agent":
        raise ValueError(f"a step's source is system, user or agent, not {source!r}")
    else:
        calls = [
            tool_call(call.get("tool_call_id"), call.get("function_name"), call.get("arguments"))
            for call in object_list(step.get("tool_calls"), "tool_calls")
        ]
        for call in calls if program == "codex" else ():
            codex.note_script(log, call["function"]["name"], call["function"]["arguments"])
        log.add(
            "assistant",
            step.get("message"),
            tool_calls=calls,
            reasoning=step.get("reasoning_content"),
            usage=_usage(step.get("metrics"), ""),
            model=step.get("model_name"),
            name=sub_agent,
            given=given,
            by_code=step.get("llm_call_count") == 0,
        )
        return [call["id"] for call in calls]
    return []


def _add_results(log: Conversation, step: Entry, calls: list[Any]) -> None:
    results = _results(step)
    for result in (result for result in results if result.get("source_call_id")):
        log.add("tool", result.get("content") or "", tool_call_id=result["source_call_id"])
    answered = {result.get("source_call_id") for result in results}
    unnamed = [each["content"] for each in results if each.get("content") and not each.get("source_call_id")]
    if unnamed and (waiting := [call for call in calls if call not in answered]):
        log.add_results(waiting, unnamed)
        return
    for content in unnamed:
        log.add_context(content)
    if unnamed and step["source"] == "agent" and not calls and not step.get("is_copied_context"):
        log.note_unread(f"step {step.get('step_id')}, which has an observation and lists no call,")


def _usage(metrics: Any, prefix: str) -> Usage | None:
    counts = (dig(metrics, f"{prefix}{name}_tokens") for name in ("prompt", "completion"))
    cached, cost = (dig(metrics, prefix + name) for name in ("cached_tokens", "cost_usd"))
    return make_usage(*counts, cached_tokens=cached, cost=cost)


ATIF = Format("an ATIF trajectory", _holds, _read, expand=_with_other_files)

"""OpenHands' events: the actions and observations of a trajectory, and the events that its SDK keeps."""

from typing import Any

from evalkit.core.trace import Ending, Trace
from evalkit.traces.formats.conversation import Conversation, Entry, tool_call
from evalkit.traces.formats.format import Format, has_all
from evalkit.traces.shapes import dig, first, object_list

_NO_CALLS = ("null", "recall", "change_agent_state", "condensation", "condensation_request", "loop_recovery")
_SDK_BOOKKEEPING = (
    *("ConversationStateUpdateEvent", "LLMCompletionLogEvent", "HookExecutionEvent"),
    *("PauseEvent", "InterruptEvent", "TokenEvent", "StreamingDeltaEvent", "SecurityAnalysisEvent"),
)
_SDK_STARTS_AGENTS = ("DelegateAction", "TaskAction", "WorkflowAction")


def _is_event(record: Any) -> bool:
    if not (has_all(record, "id", "source") and record["source"] in ("user", "agent", "environment", "hook")):
        return False
    is_of_the_sdk = str(record.get("kind")).endswith(("Event", "Observation", "Condensation"))
    return is_of_the_sdk or isinstance(first(record, "action", "observation"), str)


def _events_of(record: Any) -> list[Any]:
    """The events of a whole run: a list of them, or a line of an evaluation's output."""
    listed = first(record, "history", "trajectory", "events") if isinstance(record, dict) else record
    if not isinstance(listed, list):
        return []
    # Early versions keep each action and its observation as a pair.
    is_paired = isinstance(record, dict) and all(isinstance(each, list) for each in listed)
    events = [event for pair in listed for event in pair] if is_paired else listed
    return events if any(map(_is_event, events)) else []


def _read_run(record: Any) -> list[Trace]:
    run = _Run(object_list(_events_of(record), "events"))
    if isinstance(record, dict):
        run.log.look_through(
            record, ("history", "trajectory", "events", "instance", "test_result", "metadata")
        )
        if record.get("error"):
            run.stop(record["error"])
    return [run.log.trace()]


def _join(events: list[Entry]) -> list[Trace]:
    log = _Run(events).log
    return [log.trace()] if log.has_begun else []


class _Run:
    def __init__(self, events: list[Entry]) -> None:
        self.log = Conversation()
        # By the model's id for it. Each call of a reply is an event of its own.
        self._replies: dict[Any, Entry] = {}
        # The id of each action's call, by the action's id.
        self._calls: dict[Any, Any] = {}
        for event in events:
            if "kind" in event:
                self._add_sdk_event(event)
            elif "action" in event:
                self._add_action(event)
            elif "observation" in event:
                self._add_observation(event)
            else:
                self.log.note_unread(f"the event {event.get('id')}, which is no action or observation,")

    def stop(self, reason: Any) -> None:
        words = str(reason).lower().replace("_", " ")
        is_capped = any(cap in words for cap in ("maximum iteration", "maxiterations", "stuck in a loop"))
        self.log.end(Ending.MAX_STEPS if is_capped else Ending.ERROR, reason)

    def _add_action(self, event: Entry) -> None:
        kind, args = event["action"], event.get("args") or {}
        if kind == "system":
            self.log.add_context(args.get("content"))
            self.log.fields["tools"] = args.get("tools")
        elif kind == "message":
            self.log.add("assistant" if event["source"] == "agent" else "user", args["content"])
            self.log.end(Ending.COMPLETED)
        elif event["source"] == "agent" and kind not in _NO_CALLS:
            self._add_call(event, args)
            if kind == "finish":
                self._finish(event["id"], args.get("final_thought") or dig(args, "outputs", "content"))

    def _add_call(self, event: Entry, args: Entry) -> None:
        metadata = event.get("tool_call_metadata") or {}
        call_id = self._calls[event["id"]] = metadata.get("tool_call_id") or f"event_{event['id']}"
        response = metadata.get("model_response") or {}
        message: Entry = next((choice["message"] for choice in response.get("choices") or ()), {})
        if not any(call.get("id") == call_id for call in message.get("tool_calls") or ()):
            arguments = {key: value for key, value in args.items() if key != "thought"}
            call = tool_call(call_id, metadata.get("function_name") or event["action"], arguments)
            self.log.add("assistant", args.get("thought") or None, tool_calls=[call])
        elif (
            self._replies.get(response.get("id")) != message or message["tool_calls"][0].get("id") == call_id
        ):
            self._replies[response.get("id")] = message
            self.log.fields["model"] = response.get("model")
            self.log.entries.append(message | {"role": "assistant", "usage": response.get("usage")})

    def _finish(self, action_id: Any, answer: Any) -> None:
        """The answer is an argument of the last call, which gets no result."""
        self.log.add("tool", "", tool_call_id=self._calls.pop(action_id))
        if answer:
            self.log.add("assistant", answer, by_code=True)

    def _add_observation(self, event: Entry) -> None:
        kind = event["observation"]
        if kind == "null":
            return
        if kind == "agent_state_changed":
            if dig(event, "extras", "agent_state") == "error":
                self.stop(dig(event, "extras", "reason") or "the agent stopped with an error")
        elif call_id := dig(event, "tool_call_metadata", "tool_call_id") or self._calls.get(
            event.get("cause")
        ):
            failed = kind in ("error", "user_rejected") or event.get("success") is False
            self.log.add("tool", event.get("content") or "", tool_call_id=call_id, is_error=failed)
        else:
            self.log.add_context(event.get("extras") if kind == "recall" else event.get("content"))
            if event["source"] == "agent" and kind in (
                "run",
                "run_ipython",
                "edit",
                "write",
                "browse",
                "mcp",
            ):
                self.log.note_unread(f"a `{kind}` observation that follows no action")

    def _add_sdk_event(self, event: Entry) -> None:
        kind = event["kind"]
        if kind == "SystemPromptEvent":
            self.log.add_context(
                [part for key in ("system_prompt", "dynamic_context") if (part := event.get(key))]
            )
        elif kind == "MessageEvent":
            message = event["llm_message"]
            is_context = message["role"] == "user" and event["source"] != "user"
            self.log.entries.append(message | ({"role": "system"} if is_context else {}))
            self.log.add_context(event.get("extended_content"))
            self.log.end(Ending.COMPLETED)
        elif kind == "ActionEvent":
            self._add_sdk_call(event)
        elif kind in ("ObservationEvent", "AgentErrorEvent", "UserRejectObservation"):
            self._add_sdk_result(event)
        elif kind == "ConversationErrorEvent":
            self.stop(f"{event.get('code')}: {event.get('detail')}")
        elif kind.startswith("Condensation"):
            self.log.add_context(event.get("summary"))
        elif kind not in _SDK_BOOKKEEPING:
            self.log.note_unread(f"the event `{kind}`")

    def _add_sdk_call(self, event: Entry) -> None:
        key = event.get("llm_response_id") or event["id"]
        if not self.log.entries or self._replies.get(key) is not self.log.entries[-1]:
            reasoning = event.get("reasoning_content")
            self._replies[key] = self.log.add(
                "assistant", event.get("thought"), reasoning=reasoning, tool_calls=[]
            )
        made = dig(event, "tool_call", "function") or event["tool_call"]
        self._replies[key]["tool_calls"].append(
            tool_call(event["tool_call_id"], made["name"], made["arguments"])
        )
        if dig(event, "action", "kind") in _SDK_STARTS_AGENTS:
            self.log.note_unread("the events of a sub-agent, which are a folder of their own,")
        if event.get("tool_name") == "finish":
            self._calls[event["id"]] = event["tool_call_id"]
            self._finish(event["id"], dig(event, "action", "message"))

    def _add_sdk_result(self, event: Entry) -> None:
        if event.get("tool_name") != "finish":
            seen = event.get("observation") or {}
            error = first(event, "error", "rejection_reason")
            content = error or first(seen, "content", "output") or seen
            failed = bool(error or seen.get("is_error"))
            self.log.add("tool", content, tool_call_id=event["tool_call_id"], is_error=failed)


RUNS = Format("an OpenHands trajectory", lambda record: bool(_events_of(record)), _read_run)
EVENTS = Format(RUNS.name, _is_event, lambda event: [dict(event)], _join, is_event_log=True)

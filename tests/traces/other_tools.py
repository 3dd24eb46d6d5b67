"""One small run, as each of the other tools would log it: a question, `ls` in the shell, and an answer."""

import json
from itertools import count

ASKED, ANSWER = "这里有什么文件?", "There is a.txt."
ARGS = {"command": "ls"}
USER = {"role": "user", "content": ASKED}
CALL = {"id": "c1", "type": "function", "function": {"name": "bash", "arguments": json.dumps(ARGS)}}
CHAT = [
    USER,
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c1", "content": "a.txt"},
    {"role": "assistant", "content": ANSWER},
]
TOOL = {"name": "bash", "description": "Run", "parameters": {"type": "object", "properties": {}}}
USAGE = {"prompt_tokens": 100, "completion_tokens": 10}
TOKENS = {"input_tokens": 100, "output_tokens": 10}
_numbers = count()


def claude(role, content, **message):
    line = {"type": role, "uuid": f"u{next(_numbers)}", "parentUuid": "u", "sessionId": "s", "cwd": "/app"}
    return line | {"isSidechain": False, "message": {"role": role, "content": content, **message}}


def tool_use(id, name, **args):
    return {"type": "tool_use", "id": id, "name": name, "input": args}


def tool_result(id, content="", **more):
    return {"type": "tool_result", "tool_use_id": id, "content": content, **more}


def codex(kind, **payload):
    return {"timestamp": "2026-01-01T00:00:00Z", "type": kind, "payload": payload}


def said(role, text):
    kind = "output_text" if role == "assistant" else "input_text"
    return {"type": "message", "role": role, "content": [{"type": kind, "text": text}]}


ITEMS = [
    said("user", "<environment_context><cwd>/app</cwd></environment_context>"),
    said("user", ASKED),
    {"type": "reasoning", "summary": [], "encrypted_content": "gAAA"},
    {"type": "function_call", "call_id": "c1", **CALL["function"]},
    {"type": "function_call_output", "call_id": "c1", "output": "a.txt"},
    said("assistant", ANSWER),
]


def atif_step(name):
    call = {"tool_call_id": name, "function_name": name, "arguments": ARGS}
    results = {"results": [{"content": "a.txt"}]}
    extra = {"tool_use_name": name, "tool_call_details": {name: {"status": "completed"}}}
    return {
        "source": "agent",
        "message": "",
        "extra": extra,
        "tool_calls": [call],
        "observation": results,
        "metrics": USAGE,
    }


def inspect_sample():
    call = {"id": "c1", "function": "bash", "arguments": ARGS, "type": "function"}
    replies = [{"role": "assistant", "content": "", "tool_calls": [call]}, CHAT[3]]
    usage = {"input_tokens": 60, "input_tokens_cache_read": 40, "output_tokens": 10, "total_tokens": 110}
    outputs = [{"choices": [{"message": reply}], "usage": usage} for reply in replies]
    result = {"role": "tool", "content": "attachment://f0", "tool_call_id": "c1", "function": "bash"}
    return {
        "id": 1,
        "epoch": 1,
        "input": ASKED,
        "target": "a.txt",
        "messages": [USER | {"source": "input"}, replies[0], result, replies[1]],
        "output": outputs[1],
        "scores": {"graded": {"value": float("nan")}},
        "events": [{"event": "model", "tools": [TOOL], "output": output} for output in outputs],
        "attachments": {"f0": "a.txt"},
    }


def openhands(id, source, **event):
    return {"id": id, "timestamp": "2026-01-01T00:00:00", "source": source, **event}


def _response(message):
    return {"id": "r", "model": "m", "choices": [{"message": message}], "usage": USAGE}


def _times(start, end):
    return {"start_time": f"2026-01-01 00:00:0{start}.000000", "end_time": f"2026-01-01 00:00:0{end}.000000"}


def _run(id, kind, start, end, inputs, outputs):
    parent = {"parent_run_id": None if id == "agent" else "agent", "trace_id": "agent"}
    return (
        {"id": id, "name": id, "run_type": kind, "inputs": inputs, "outputs": outputs}
        | parent
        | _times(start, end)
    )


def _observation(id, kind, start, end, input, output, **more):
    parent = {"parent_observation_id": "" if id == "agent" else "agent", "trace_id": "t"}
    texts = {"input": json.dumps(input), "output": json.dumps(output), "status_message": ""}
    return {"id": id, "name": id, "type": kind, **parent, **_times(start, end), **texts, **more}


def _text(text):
    return [{"type": "text", "text": text, "cache_prompt": False}]


_METADATA = {"function_name": "bash", "tool_call_id": "c1", "model_response": _response(CHAT[1])}
_OPENHANDS = [
    openhands(0, "user", action="message", args={"content": ASKED}),
    openhands(1, "user", action="recall", args={"query": ASKED}),
    openhands(2, "environment", observation="recall", cause=1, content="", extras={"date": "2026-01-01"}),
    openhands(3, "agent", action="run", args=ARGS, tool_call_metadata=_METADATA),
    openhands(4, "agent", observation="run", cause=3, content="a.txt", tool_call_metadata=_METADATA),
    openhands(5, "agent", action="finish", args={"final_thought": ANSWER}),
]
_GENERATION = {"provided_model_name": "m", "usage_details": {"input": 100, "output": 10}}
_OBSERVATIONS = [
    _observation("agent", "AGENT", 0, 7, ASKED, ANSWER),
    _observation(
        "ask",
        "GENERATION",
        1,
        2,
        CHAT[:1],
        CHAT[1],
        **_GENERATION,
        tool_calls=[json.dumps({"id": "c1", "arguments": json.dumps(ARGS), "type": "function", "index": 0})],
        tool_call_names=["bash"],
        tool_definitions={
            "bash": json.dumps({"description": "Run", "parameters": json.dumps(TOOL["parameters"])})
        },
    ),
    _observation("bash", "TOOL", 3, 4, ARGS, "a.txt"),
    _observation("tell", "GENERATION", 5, 6, CHAT[:3], CHAT[3], **_GENERATION),
]
_VERCEL = [
    {
        "role": "assistant",
        "content": [{"type": "tool-call", "toolCallId": "c1", "toolName": "bash", "input": ARGS}],
    },
    {
        "role": "tool",
        "content": [
            {"type": "tool-result", "toolCallId": "c1", "output": {"type": "text", "value": "a.txt"}}
        ],
    },
    {"role": "assistant", "content": [{"type": "text", "text": ANSWER}]},
]
_SHAREGPT = [
    ("human", ASKED),
    ("function_call", json.dumps({"name": "bash", "arguments": ARGS})),
    ("observation", "a.txt"),
    ("gpt", ANSWER),
]

# The records of each file.
LOGS = {
    "claude code": [
        {"type": "file-history-snapshot", "messageId": "u", "snapshot": {}, "isSnapshotUpdate": False},
        claude("user", ASKED),
        claude("assistant", [{"type": "thinking", "thinking": "Look."}], id="m1", usage=TOKENS),
        claude("assistant", [tool_use("c1", "bash", **ARGS)], id="m1", usage=TOKENS, stop_reason="tool_use"),
        {
            "type": "progress",
            "sessionId": "s",
            "toolUseID": "c1",
            "data": {"type": "hook_progress", "hookName": "PreToolUse:bash"},
        },
        claude("user", [tool_result("c1", "a.txt")]) | {"toolUseResult": {"stdout": "a.txt"}},
        claude("assistant", [{"type": "text", "text": ANSWER}], id="m2", usage=TOKENS),
        {"type": "system", "subtype": "turn_duration", "durationMs": 900, "sessionId": "s"},
        {"type": "custom-title", "customTitle": "list_files", "sessionId": "s"},
    ],
    "codex": [
        codex("session_meta", id="s", cwd="/app", base_instructions={"text": "Help."}),
        codex("turn_context", model="m"),
        codex("event_msg", type="user_message", message=ASKED),
        *(codex("response_item", **item) for item in ITEMS),
        codex("event_msg", type="exec_command_end", call_id="c1", command=["ls"]),
        codex(
            "event_msg",
            type="token_count",
            info={"total_token_usage": {"input_tokens": 200, "output_tokens": 20}},
        ),
    ],
    "codex, with no envelope": [
        {"id": "s", "timestamp": "t", "instructions": None},
        {"record_type": "state"},
        *ITEMS,
    ],
    "atif": [
        {
            "schema_version": "ATIF-v1.6",
            "agent": {
                "name": "a",
                "version": "1",
                "tool_definitions": [{"type": "function", "function": TOOL}],
            },
            "steps": [
                {"source": "user", "message": [{"type": "text", "text": ASKED}]},
                atif_step("bash"),
                {"source": "agent", "message": ANSWER, "metrics": USAGE},
            ],
        }
    ],
    "sharegpt": [
        {
            "conversations": [{"from": who, "value": what} for who, what in _SHAREGPT],
            "tools": json.dumps([TOOL]),
        }
    ],
    "llama-factory's parts": [
        {
            "messages": [
                {"role": role, "content": [{"type": kind, "value": what}]}
                for role, kind, (_, what) in zip(
                    ("user", "assistant", "tool", "assistant"),
                    ("text", "tool_call", "text", "text"),
                    _SHAREGPT,
                    strict=True,
                )
            ]
        }
    ],
    "messages under another key": [{"trajectory": CHAT, "resolved": 1}],
    "inspect's sample": [inspect_sample()],
    "swe-agent": [
        {
            "trajectory": [
                {"thought": "Look.", "action": "ls\n", "observation": "a.txt"},
                {"thought": ANSWER, "action": "submit", "observation": "diff"},
            ],
            "history": [
                {"role": "user", "content": "An example", "is_demo": True},
                USER,
                {"role": "assistant", "content": "Look.", "action": "ls\n"},
                {"role": "user", "content": "a.txt\nbash-$"},
            ],
            "info": {"exit_status": "submitted", "model_stats": {"tokens_sent": 200, "tokens_received": 20}},
        }
    ],
    "mini-swe-agent": [
        {
            "trajectory_format": "mini-swe-agent-1",
            "info": {"exit_status": "Submitted"},
            "messages": [
                USER,
                {"role": "assistant", "content": "Look.\n```bash\nls\n```"},
                {"role": "user", "content": "a.txt"},
                CHAT[3],
            ],
        }
    ],
    "openhands": _OPENHANDS,
    "openhands' evaluation": [
        {"instance_id": "i", "instruction": ASKED, "history": _OPENHANDS, "error": None}
    ],
    "openhands sdk": [
        openhands("0", "agent", kind="SystemPromptEvent", system_prompt=_text("Help.")[0], tools=[]),
        openhands("1", "user", kind="MessageEvent", llm_message={"role": "user", "content": _text(ASKED)}),
        openhands(
            "2", "agent", kind="ActionEvent", thought=[], tool_call_id="c1", tool_call=CALL["function"]
        ),
        openhands(
            "3",
            "environment",
            kind="ObservationEvent",
            tool_call_id="c1",
            observation={"content": _text("a.txt")},
        ),
        openhands(
            "4", "agent", kind="MessageEvent", llm_message={"role": "assistant", "content": _text(ANSWER)}
        ),
    ],
    "vercel": [
        {
            "prompt": ASKED,
            "steps": [
                {
                    "finishReason": "stop",
                    "usage": {"inputTokens": 100, "outputTokens": 10},
                    "response": {"messages": _VERCEL[:n]},
                }
                for n in (2, 3)
            ],
        }
    ],
    "langsmith": [
        _run("agent", "chain", 0, 7, {"question": ASKED}, {"output": ANSWER}),
        _run("ask", "llm", 1, 2, {"messages": CHAT[:1]}, _response(CHAT[1])),
        _run("bash", "tool", 3, 4, ARGS, {"output": "a.txt"}),
        _run("tell", "llm", 5, 6, {"messages": CHAT[:3]}, _response(CHAT[3]) | {"id": "r2"}),
    ],
    "langfuse's export": _OBSERVATIONS,
    "langfuse's api": [
        {"data": _OBSERVATIONS[:2], "meta": {"cursor": "x"}},
        {"data": _OBSERVATIONS[2:], "meta": {}},
    ],
}

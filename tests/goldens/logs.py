"""One conversation, in each log format and span convention that `evalkit score` reads."""

import json

ASKED, ARGS, FOUND, ANSWER = "杭州天气？", {"city": "杭州"}, "晴", "今天晴。"
ARGUMENTS = json.dumps(ARGS, ensure_ascii=False)
CALL = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": ARGUMENTS}}
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}]
START = 1_700_000_000


def said(role, content, **more):
    return {"role": role, "content": content, **more}


def parts(role, *items):
    return {"role": role, "parts": list(items)}


USER, FINAL = said("user", ASKED), said("assistant", ANSWER)
CHAT = [USER, said("assistant", None, tool_calls=[CALL]), said("tool", FOUND, tool_call_id="c1"), FINAL]
ANTHROPIC = [
    USER,
    said("assistant", [{"type": "tool_use", "id": "c1", "name": "weather", "input": ARGS}]),
    said("user", [{"type": "tool_result", "tool_use_id": "c1", "content": FOUND}]),
    said("assistant", [{"type": "thinking", "thinking": "查到了"}, {"type": "text", "text": ANSWER}]),
]
RESPONSES = [
    USER,
    {"type": "function_call", "call_id": "c1", "name": "weather", "arguments": ARGUMENTS},
    {"type": "function_call_output", "call_id": "c1", "output": FOUND},
    said("assistant", [{"type": "output_text", "text": ANSWER}], type="message"),
]
GEMINI = [
    parts("user", {"text": ASKED}),
    parts("model", {"functionCall": {"name": "weather", "args": ARGS}}),
    parts("user", {"functionResponse": {"name": "weather", "response": {"sky": FOUND}}}),
    parts("model", {"text": ANSWER}),
]
BEDROCK = [
    said("user", [{"text": ASKED}]),
    said("assistant", [{"toolUse": {"toolUseId": "c1", "name": "weather", "input": ARGS}}]),
    said("user", [{"toolResult": {"toolUseId": "c1", "content": [{"text": FOUND}]}}]),
    said("assistant", [{"text": ANSWER}]),
]
LANGCHAIN = [
    {"type": "human", "content": ASKED},
    {"type": "ai", "content": "", "tool_calls": [{"id": "c1", "name": "weather", "args": ARGS}]},
    {"type": "tool", "content": FOUND, "tool_call_id": "c1"},
    {"type": "ai", "content": ANSWER},
]
VERCEL_CALL = {"toolCallId": "c1", "toolName": "weather", "input": ARGS}
VERCEL_PART = {"type": "tool-weather", "toolCallId": "c1", "state": "output-available", "input": ARGS}
VERCEL_UI = [
    parts("user", {"type": "text", "text": ASKED}),
    parts(
        "assistant", VERCEL_PART | {"output": FOUND}, {"type": "step-start"}, {"type": "text", "text": ANSWER}
    ),
]
PYDANTIC_CALL = {"tool_name": "weather", "tool_call_id": "c1"}
PYDANTIC_AI = [
    {"kind": "request", "parts": [{"part_kind": "user-prompt", "content": ASKED}]},
    {"kind": "response", "parts": [{"part_kind": "tool-call", "args": ARGS, **PYDANTIC_CALL}]},
    {"kind": "request", "parts": [{"part_kind": "tool-return", "content": FOUND, **PYDANTIC_CALL}]},
    {"kind": "response", "parts": [{"part_kind": "text", "content": ANSWER}]},
]
GENAI = [
    parts("user", {"type": "text", "content": ASKED}),
    parts("assistant", {"type": "tool_call", "id": "c1", "name": "weather", "arguments": ARGS}),
    parts("tool", {"type": "tool_call_response", "id": "c1", "response": FOUND}),
    parts("assistant", {"type": "text", "content": ANSWER}),
]
WRITTEN = said("assistant", f'<tool_call>{{"name": "weather", "arguments": {ARGUMENTS}}}</tool_call>')
REACT = said("assistant", f"Action: weather\nAction Input: {ARGUMENTS}")
TOKENS = {"input_tokens": 10, "output_tokens": 2}


# Below, `n` is the place of a model's reply in the conversation: 1 or 3.
def request(n):
    return {"model": "m", "messages": CHAT[:n], "tools": TOOLS}


def completion(n):
    choice = {"message": CHAT[n], "finish_reason": "stop" if n == 3 else "tool_calls"}
    return {"model": "m", "choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": 2}}


def chat_exchange(n):
    return {"request": request(n), "response": completion(n)}


def streamed_exchange(n):
    delta = CHAT[n] | ({"tool_calls": [CALL | {"index": 0}]} if n == 1 else {})
    chunk = {"choices": [{"index": 0, "delta": delta, "finish_reason": "stop"}]}
    return {
        "request": {"url": "/v1/chat/completions", "body": request(n)},
        "response": {"status_code": 200, "body": f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n"},
    }


def responses_exchange(n):
    reply = {"object": "response", "status": "completed", "output": [RESPONSES[n]], "usage": TOKENS}
    return {"request": {"model": "m", "input": RESPONSES[:n]}, "response": reply}


def anthropic_exchange(n):
    reply = ANTHROPIC[n] | {"type": "message", "stop_reason": "end_turn", "usage": TOKENS}
    return {"request": {"model": "m", "system": "Be brief.", "messages": ANTHROPIC[:n]}, "response": reply}


def under(prefix, **values):
    """Span attributes, with lists and objects as JSON text."""
    return {
        prefix + key: json.dumps(value) if isinstance(value, list | dict) else value
        for key, value in values.items()
    }


def flatten(prefix, value):
    """Span attributes, with a key of its own for each scalar."""
    if not isinstance(value, list | dict):
        return {} if value is None else {prefix: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {name: leaf for key, item in items for name, leaf in flatten(f"{prefix}.{key}", item).items()}


def span(id, start, end, attributes, name="span", **more):
    ids = {"trace_id": "t", "span_id": id, "parent_span_id": None if id == "root" else "root"}
    times = {"start_time": (START + start) * 10**9, "end_time": (START + end) * 10**9}
    return ids | times | {"name": name, "attributes": attributes} | more


def spans(model, tool, root=None, tool_name="weather", events=lambda n: []):
    """A root span over a model call, a tool call and a second model call."""
    return [
        span("root", 0, 9, root or {}),
        span("m1", 1, 2, model(1), events=events(1)),
        span("t1", 3, 4, tool, tool_name),
        span("m2", 5, 7, model(3), events=events(3)),
    ]


BARE_MODEL = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "m"} | flatten("gen_ai.usage", TOKENS)
BARE_TOOL = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "weather"}
GENAI_TOOL = BARE_TOOL | under("gen_ai.tool.call.", id="c1", arguments=ARGS, result=FOUND)


def genai(n):
    return (
        BARE_MODEL | under("gen_ai.input.", messages=GENAI[:n]) | under("gen_ai.output.", messages=[GENAI[n]])
    )


def genai_events(n):
    sent = [{"name": f"gen_ai.{message['role']}.message", "body": message} for message in CHAT[:n]]
    return [*sent, {"name": "gen_ai.choice", "body": {"index": 0, "message": CHAT[n]}}]


def openinference(n):
    messages = [{"message": message} for message in CHAT]
    messages[1] = {"message": CHAT[1] | {"tool_calls": [{"tool_call": CALL}]}}
    told = {"input_messages": messages[:n], "output_messages": [messages[n]], "model_name": "m"}
    told["token_count"] = {"prompt": 10, "completion": 2}
    return {"openinference.span.kind": "LLM"} | flatten("llm", told)


def openllmetry(n):
    messages = [USER, said("assistant", None, tool_calls=[{"id": "c1", **CALL["function"]}]), *CHAT[2:]]
    told = {"prompt": messages[:n], "completion": [messages[n]], "usage": TOKENS}
    return {"llm.request.type": "chat"} | flatten("gen_ai", told)


def vercel(n):
    reply = under("ai.response.", toolCalls=[VERCEL_CALL]) if n == 1 else {"ai.response.text": ANSWER}
    usage = under("ai.usage.", inputTokens=10, outputTokens=2)
    sent = under("ai.prompt.", messages=CHAT[:n])
    return {"ai.operationId": "ai.generateText.doGenerate"} | sent | reply | usage


def google_adk(n):
    reply = {"content": GEMINI[n], "usage_metadata": {"prompt_token_count": 10, "candidates_token_count": 2}}
    return under("gcp.vertex.agent.", llm_request={"model": "m", "contents": GEMINI[:n]}, llm_response=reply)


def langfuse(n):
    usage = {"input": 6, "input_cached_tokens": 4, "output": 2}
    return under(
        "langfuse.observation.", type="generation", input=CHAT[:n], output=CHAT[n], usage_details=usage
    )


def logfire(n):
    return under(
        "", request_data=request(n), response_data={"message": CHAT[n], "usage": completion(n)["usage"]}
    )


def mlflow(n):
    return under("mlflow.", spanType='"CHAT_MODEL"', spanInputs=request(n), spanOutputs=completion(n))


GENAI_SPANS = spans(genai, GENAI_TOOL, {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "main"})


def as_otlp(each):
    attributes = [
        {"key": key, "value": {"intValue" if isinstance(value, int) else "stringValue": str(value)}}
        for key, value in each["attributes"].items()
    ]
    ids = {"traceId": "t", "spanId": each["span_id"], "parentSpanId": each["parent_span_id"]}
    times = {"startTimeUnixNano": str(each["start_time"]), "endTimeUnixNano": str(each["end_time"])}
    return ids | times | {"name": each["name"], "attributes": attributes}


def as_jaeger(each):
    parent = each["parent_span_id"]
    return {
        "spanID": each["span_id"],
        "operationName": each["name"],
        "references": [{"refType": "CHILD_OF", "spanID": parent}] if parent else [],
        "startTime": each["start_time"] // 1000,
        "duration": (each["end_time"] - each["start_time"]) // 1000,
        "tags": [{"key": key, "value": value} for key, value in each["attributes"].items()],
    }


def observation(n, type, input, output, **more):
    times = {"startTime": f"2026-03-14T10:00:0{n}Z", "endTime": f"2026-03-14T10:00:0{n}.500Z"}
    return {"id": f"o{n}", "type": type, "input": input, "output": output} | times | more


OBSERVATIONS = [
    observation(1, "GENERATION", CHAT[:1], CHAT[1], model="m", usageDetails={"input": 10, "output": 2}),
    observation(2, "TOOL", ARGS, FOUND, name="weather"),
    observation(3, "GENERATION", CHAT[:3], CHAT[3], model="m", usageDetails={"input": 20, "output": 3}),
]

# The lines of each file.
LOGS = {
    "recorded": [{"case": "weather", "messages": CHAT, "tools": TOOLS, "usage": TOKENS, "state": {"a": 1}}],
    "messages-list": [CHAT],
    "messages-loose": CHAT,
    "messages-anthropic": [{"system": "Be brief.", "messages": ANTHROPIC}],
    "messages-responses": [RESPONSES],
    "messages-gemini": [{"messages": GEMINI}],
    "messages-bedrock": [{"messages": BEDROCK}],
    "messages-langchain": [{"messages": LANGCHAIN}],
    "messages-vercel": [{"messages": VERCEL_UI}],
    "messages-pydantic-ai": [{"messages": PYDANTIC_AI}],
    "call-in-tags": [[USER, WRITTEN, said("user", f"<tool_response>{FOUND}</tool_response>"), FINAL]],
    "call-in-react": [[USER, REACT, said("user", f"Observation: {FOUND}"), FINAL]],
    "call-leaked": [[USER, WRITTEN]],
    "call-beside": [{"messages": [USER, FINAL], "tools_called": [{"name": "weather", "args": ARGS}]}],
    "call-unread": [{"messages": CHAT, "actions": ["book_flight"]}],
    "exchanges-chat": [chat_exchange(1), chat_exchange(3)],
    "exchanges-streamed": [streamed_exchange(1), streamed_exchange(3)],
    "exchanges-responses": [responses_exchange(1), responses_exchange(3)],
    "exchanges-anthropic": [anthropic_exchange(1), anthropic_exchange(3)],
    "exchanges-unanswered": [chat_exchange(1), {"request": request(3)}],
    "otlp": [{"resourceSpans": [{"scopeSpans": [{"spans": [as_otlp(each) for each in GENAI_SPANS]}]}]}],
    "tempo": [{"batches": [{"instrumentationLibrarySpans": [{"spans": [*map(as_otlp, GENAI_SPANS)]}]}]}],
    "jaeger": [{"data": [{"traceID": "t", "spans": [as_jaeger(each) for each in GENAI_SPANS]}]}],
    "langfuse": [{"id": "t", "input": ASKED, "output": ANSWER, "observations": OBSERVATIONS}],
    "spans-genai": GENAI_SPANS,
    "spans-no-content": spans(lambda n: BARE_MODEL, BARE_TOOL),
    "spans-events": spans(lambda n: BARE_MODEL, GENAI_TOOL, events=genai_events),
    "spans-openinference": spans(
        openinference,
        {
            "openinference.span.kind": "TOOL",
            "tool.name": "weather",
            "input.value": ARGUMENTS,
            "output.value": FOUND,
        },
    ),
    "spans-openllmetry": spans(
        openllmetry,
        {"traceloop.span.kind": "tool"}
        | under("traceloop.entity.", name="weather", input=ARGS, output=FOUND),
    ),
    "spans-vercel": spans(
        vercel,
        under("ai.toolCall.", name="weather", id="c1", args=ARGS, result=FOUND),
        tool_name="ai.toolCall",
    ),
    "spans-google-adk": spans(
        google_adk, BARE_TOOL | under("gcp.vertex.agent.", tool_call_args=ARGS, tool_response={"sky": FOUND})
    ),
    "spans-langfuse": spans(langfuse, under("langfuse.observation.", type="tool", input=ARGS, output=FOUND)),
    "spans-logfire": spans(
        logfire, BARE_TOOL | under("", tool_arguments=ARGS, tool_response=FOUND), {"final_result": ANSWER}
    ),
    "spans-mlflow": spans(mlflow, under("mlflow.", spanType='"TOOL"', spanInputs=ARGS, spanOutputs=FOUND)),
    "spans-mcp": spans(genai, {}, tool_name="tools/call weather"),
}

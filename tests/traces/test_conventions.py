"""One run, as each instrumentation would describe it: a model call, a tool, and a second model call."""

from json import dumps

import pytest

from tests.traces.samples import ASKS, QUESTION, WEATHER, WEATHER_STORY, completion, load, span, story, tokens

ASKED, ANSWER, ARGS = QUESTION["content"], "今天晴。", {"city": "杭州"}
CHAT = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 10, "gen_ai.usage.output_tokens": 2}
RUNS_TOOL = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "weather"}


def event(name, **attributes):
    return {"name": f"gen_ai.{name}", "attributes": attributes}


def parts():
    def model(*said):
        sent = [{"role": "user", "parts": [{"type": "text", "content": ASKED}]}]
        content = {
            "gen_ai.input.messages": sent,
            "gen_ai.output.messages": [{"role": "assistant", "parts": said}],
        }
        return CHAT | {"events": [event("client.inference.operation.details", **content)]}

    asks = {"type": "tool_call", "id": "c", "name": "weather", "arguments": ARGS}
    return (
        model(asks),
        RUNS_TOOL | {"gen_ai.tool.call.result": "晴"},
        model({"type": "text", "content": ANSWER}),
    )


def calls_as_repr():
    text = f"ResponseFunctionToolCall(arguments={dumps(ARGS)!r}, name='weather', type='function_call')"
    asks = {"gen_ai.output.messages": dumps([{"parts": [{"type": "text", "content": text}]}])}
    return CHAT | asks | {"gen_ai.prompt": ASKED}, *parts()[1:]


def openllmetry():
    model = {
        "llm.request.type": "chat",
        "gen_ai.usage.prompt_tokens": 10,
        "gen_ai.usage.completion_tokens": 2,
    }
    model |= {"gen_ai.prompt.0.role": "user", "gen_ai.prompt.0.content": ASKED}
    asks = {"gen_ai.completion.0.tool_calls.0.name": "weather"}
    tool = {
        "traceloop.span.kind": "tool",
        "traceloop.entity.name": "weather",
        "traceloop.entity.input": dumps({"input_str": str(ARGS), "tags": [], "kwargs": {}}),
        "traceloop.entity.output": dumps({"output": "晴", "kwargs": {}}),
    }
    return model | asks, tool, model | {"gen_ai.completion.0.content": ANSWER}


def openinference():
    model = {"openinference.span.kind": "LLM", "llm.token_count.prompt": 10, "llm.token_count.completion": 2}
    model |= {"llm.input_messages.0.message.role": "user", "llm.input_messages.0.message.content": ASKED}
    out = "llm.output_messages.0.message"
    asks = {f"{out}.tool_calls.0.tool_call.function.name": "weather", "output.value": dumps(completion(ASKS))}
    tool = {"openinference.span.kind": "TOOL", "tool.name": "weather", "input.value": "杭州"}
    tool["output.value"] = dumps({"type": "tool", "data": {"content": "晴", "tool_call_id": "c1"}})
    return model | asks, tool, model | {f"{out}.contents.0.message_content.text": ANSWER}


def smolagents():
    last = openinference()[2]
    tool = {"openinference.span.kind": "TOOL", "tool.name": "weather", "output.value": "晴"}
    tool |= {"tool.parameters": dumps({"city": {}}), "input.value": dumps({"args": ["杭州"], "kwargs": {}})}
    return last | {"llm.output_messages.0.message.contents.0.message_content.text": "weather(…)"}, tool, last


def strands():
    def model(*said):
        return CHAT | {
            "events": [
                event("user.message", content=dumps([{"text": ASKED}])),
                event("choice", message=dumps(said)),
            ]
        }

    ran = [
        event("tool.message", content=dumps(ARGS), id="c"),
        event("choice", message=dumps([{"text": "晴"}])),
    ]
    asks = {"toolUse": {"toolUseId": "c", "name": "weather", "input": ARGS}}
    return model(asks), RUNS_TOOL | {"events": ran}, model({"text": ANSWER})


def strands_latest():
    asks = {"type": "tool_call", "id": "c", "name": "weather", "arguments": ARGS}
    ran = {
        "gen_ai.input.messages": dumps([{"role": "tool", "parts": [asks]}]),
        "gen_ai.tool.call.result": dumps([{"text": "晴"}]),
    }
    return parts()[0], RUNS_TOOL | ran, parts()[2]


def semantic_kernel():
    def model(reply):
        events = [event("user.message", **{"gen_ai.event.content": dumps(QUESTION)})]
        events.append(event("choice", **{"gen_ai.event.content": dumps({"index": 0, "message": reply})}))
        used = {"gen_ai.response.prompt_tokens": 10, "gen_ai.response.completion_tokens": 2}
        return used | {"gen_ai.operation.name": "chat.completions", "events": events}

    return model(ASKS), parts()[1], model(WEATHER[3])


def google_adk():
    def model(part):
        usage = {"prompt_token_count": 10, "candidates_token_count": 1, "thoughts_token_count": 1}
        said = [{"text": "Hmm.", "thought": True}, part]
        return {
            "gcp.vertex.agent.llm_request": dumps(
                {"contents": [{"role": "user", "parts": [{"text": ASKED}]}]}
            ),
            "gcp.vertex.agent.llm_response": dumps({"content": {"parts": said}, "usage_metadata": usage}),
        }

    tool = RUNS_TOOL | {
        "gcp.vertex.agent.tool_call_args": dumps(ARGS),
        "gcp.vertex.agent.tool_response": "晴",
    }
    return model({"function_call": {"name": "weather", "args": ARGS}}), tool, model({"text": ANSWER})


def vercel():
    model = {"ai.operationId": "ai.generateText.doGenerate", "ai.prompt.messages": dumps([QUESTION])}
    model |= {"ai.usage.promptTokens": 10, "ai.usage.completionTokens": 2}
    asks = {
        "ai.response.toolCalls": dumps([{"toolCallId": "c", "toolName": "weather", "input": dumps(ARGS)}])
    }
    tool = {"ai.operationId": "ai.toolCall", "ai.toolCall.name": "weather", "ai.toolCall.result": '"晴"'}
    return model | asks, tool, model | {"ai.response.text": ANSWER}


def langfuse():
    def observed(**facts):
        return {f"langfuse.observation.{key}": value for key, value in facts.items()}

    offer = {"role": "tool", "content": {"type": "function", "function": {"name": "weather"}}}
    usage = dumps({"input": 4, "input_cached_tokens": 6, "output": 2, "total": 12})
    model = observed(type="generation", input=dumps([QUESTION, offer]), usage_details=usage)
    tool = observed(type="tool", input=str(ARGS), output="晴")
    return model | observed(output=dumps(ASKS)), tool, model | observed(output=ANSWER)


def logfire():
    def model(reply):
        usage = {"prompt_tokens": 10, "completion_tokens": 2}
        request = dumps({"model": "m", "messages": [QUESTION]})
        return {"request_data": request, "response_data": dumps({"message": reply, "usage": usage})}

    return model(ASKS), {"gen_ai.tool.name": "weather", "tool_response": "晴"}, model(WEATHER[3])


def mlflow():
    def model(reply):
        sent, got = dumps({"messages": [QUESTION]}), dumps(completion(reply))
        return {"mlflow.spanType": '"CHAT_MODEL"', "mlflow.spanInputs": sent, "mlflow.spanOutputs": got}

    return model(ASKS), {"mlflow.spanType": '"TOOL"', "mlflow.spanOutputs": dumps("晴")}, model(WEATHER[3])


def aws_log_bodies():
    def body(sent, got):
        sides = {"input": {"messages": [{"role": "user", "content": sent}]}}
        return {
            "events": [
                {"body": sides | {"output": {"messages": [{"role": "assistant", "content": dumps(got)}]}}}
            ]
        }

    def model(**generation):
        usage = {"token_usage": {"prompt_tokens": 10, "completion_tokens": 2}}
        return body(ASKED, {"generations": [[generation]], "llm_output": usage})

    tool = body(dumps(ARGS), {"type": "tool", "name": "weather", "content": "晴"})
    return model(message={"tool_calls": [{"name": "weather", "args": ARGS}]}), tool, model(text=ANSWER)


CONVENTIONS = (
    *(parts, calls_as_repr, openllmetry, openinference, smolagents, strands, strands_latest, semantic_kernel),
    *(google_adk, vercel, langfuse, logfire, mlflow, aws_log_bodies),
)


def spans_of(convention):
    return [
        span(
            str(n),
            None,
            n,
            n + 1,
            {k: v for k, v in told.items() if k != "events"},
            "weather",
            events=told.get("events"),
        )
        for n, told in enumerate(convention())
    ]


@pytest.mark.parametrize("convention", CONVENTIONS)
def test_every_convention_tells_the_same_story(tmp_path, convention):
    [trace] = load(tmp_path, spans_of(convention))
    assert (story(trace), trace.answer, tokens(trace), trace.step_count) == (
        WEATHER_STORY,
        ANSWER,
        (20, 4),
        2,
    )
    assert [message.text for message in trace.messages if message.role == "user"] == [ASKED]


def test_a_download_from_langfuse(tmp_path):
    def observation(n, type, **more):
        times = {"startTime": f"2025-01-01T00:00:0{n}Z", "endTime": f"2025-01-01T00:00:0{n + 1}Z"}
        return (
            {"id": n, "type": type, "name": "weather", "usageDetails": {"input": 5, "output": 1}}
            | times
            | more
        )

    observations = [
        observation(2, "TOOL", input=ARGS, output="晴"),
        observation(1, "GENERATION", output=ASKS),
    ]
    [trace] = load(tmp_path, {"id": "t", "input": ASKED, "output": ANSWER, "observations": observations})
    assert (story(trace), trace.messages[0].text, trace.answer, tokens(trace)) == (
        WEATHER_STORY,
        ASKED,
        ANSWER,
        (5, 1),
    )


def test_geminis_schemas_become_json_schema(tmp_path):
    declared = {
        "name": "f",
        "parameters": {"type": "OBJECT", "properties": {"n": {"type": "INTEGER", "nullable": True}}},
    }
    request = dumps({"config": {"tools": [{"function_declarations": [declared]}]}, "contents": []})
    [trace] = load(tmp_path, [span("m", None, 0, 1, {"gcp.vertex.agent.llm_request": request})])
    schema = trace.tool_definitions["f"]["parameters"]
    assert (schema["type"], schema["properties"]["n"]["type"]) == ("object", ["integer", "null"])

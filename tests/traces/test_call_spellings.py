"""One call, as each provider and framework spells it, is read once and with its result."""

import json

import pytest
from langchain_core.agents import AgentAction
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, messages_to_dict
from pydantic_ai import messages as parts

from evalkit.traces import trace_from
from tests.support.scoring import named, score
from tests.traces.samples import ASKS, FOUND, QUESTION, WEATHER, WEATHER_STORY, call, load, says, story, user

ARGS, ANSWER = {"city": "杭州"}, "今天晴。"
TEXT, STEP = {"type": "text", "text": ANSWER}, {"type": "step-start"}
INVOCATION = {"state": "result", "toolCallId": "c1", "toolName": "weather", "args": ARGS, "result": "晴"}
V4 = {"type": "tool-invocation", "toolInvocation": INVOCATION}
V5 = {"type": "tool-weather", "toolCallId": "c1", "state": "output-available", "input": ARGS, "output": "晴"}
NAMED = {"toolCallId": "c1", "toolName": "weather"}
CALL_PART = NAMED | {"type": "tool-call", "input": ARGS}
RESULT_PART = NAMED | {"type": "tool-result", "output": {"type": "text", "value": "晴"}}
USE = {"type": "tool_use", "id": "c1", "name": "weather", "input": ARGS}
MCP = {"type": "mcp_call", "id": "m", "name": "weather", "arguments": json.dumps(ARGS), "output": "晴"}
LANGCHAIN = [
    HumanMessage("杭州天气？"),
    AIMessage(
        [USE],
        tool_calls=[{"name": "weather", "args": ARGS, "id": "c1"}],
        additional_kwargs={"tool_calls": ASKS["tool_calls"]},
        response_metadata={"message": ASKS, "model_name": "m"},
    ),
    ToolMessage("晴", tool_call_id="c1"),
    AIMessage(ANSWER),
]
PYDANTIC_AI = [
    parts.ModelRequest([parts.SystemPromptPart("Be brief."), parts.UserPromptPart("杭州天气？")]),
    parts.ModelResponse([parts.ToolCallPart("weather", ARGS, "c1")]),
    parts.ModelRequest([parts.ToolReturnPart("weather", "晴", "c1")]),
    parts.ModelResponse([parts.TextPart(ANSWER)]),
]


def reply(**fields):
    return {"role": "assistant", **fields}


def log(*messages, **keys):
    return {"messages": [QUESTION, *messages], **keys}


def answered(message):
    return log(message, FOUND, says(ANSWER))


LOGS = {
    "UI v4": log(reply(content=ANSWER, parts=[STEP, V4, STEP, TEXT])),
    "UI v4, listed": log(reply(content=ANSWER, toolInvocations=[INVOCATION])),
    "UI v4, both": log(reply(content=ANSWER, parts=[V4, TEXT], toolInvocations=[INVOCATION])),
    "UI v5": log(reply(id="m1", metadata={"n": 1}, parts=[STEP, V5, STEP, TEXT])),
    "UI v5, dynamic": log(reply(parts=[V5 | {"type": "dynamic-tool", "toolName": "weather"}, TEXT])),
    "UI, the text in content": log(reply(content=ANSWER, parts=[V5])),
    "UI, the call in content": log(reply(content=[USE], parts=[]), FOUND, says(ANSWER)),
    "UI, in an object": log(reply(content={"format": 2, "parts": [V4, TEXT], "content": ANSWER})),
    "model messages": log(
        reply(content=[CALL_PART]), {"role": "tool", "content": [RESULT_PART]}, says(ANSWER)
    ),
    "run by the provider": log(reply(content=[CALL_PART | {"providerExecuted": True}, RESULT_PART, TEXT])),
    "toolCalls": answered(reply(toolCalls=[{"id": "c1", "name": "weather", "args": ARGS}])),
    "toolCalls beside an empty list": answered(reply(tool_calls=[], toolCalls=ASKS["tool_calls"])),
    "toolCalls as JSON": answered(reply(content="", toolCalls=json.dumps(ASKS["tool_calls"]))),
    "flat tool_calls": answered(reply(tool_calls=[{"id": "c1", "name": "weather", "parameters": ARGS}])),
    "functionCall": answered(reply(content=None, functionCall={"name": "weather", "arguments": ARGS})),
    "content and parts": answered(reply(content=[USE], parts=[{"type": "reasoning", "text": "Hm."}])),
    "additional_kwargs": answered(
        {
            "type": "ai",
            "content": "",
            "additional_kwargs": {"function_call": ASKS["tool_calls"][0]["function"]},
        }
    ),
    "tools_called": log(
        says(ANSWER), tools_called=[{"name": "weather", "input_parameters": ARGS, "output": "晴"}]
    ),
    "tools_called on a reply": log(
        reply(content=ANSWER, toolsCalled=[{"name": "weather", "inputParameters": ARGS, "output": "晴"}])
    ),
    "tools_called again": log(*WEATHER[1:], tools_called=[{"name": "weather", "input_parameters": ARGS}]),
    "tools_used again": log(*WEATHER[1:], tools_used=["weather"]),
    "intermediate_steps": log(
        says(ANSWER), intermediate_steps=[[dumpd(AgentAction("weather", ARGS, "")), "晴"]]
    ),
    "intermediateSteps": log(
        says(ANSWER),
        intermediateSteps=[{"action": {"tool": "weather", "toolInput": ARGS}, "observation": "晴"}],
    ),
    "LangChain": {"messages": messages_to_dict(LANGCHAIN)},
    "LangChain, serialised": {"messages": dumpd(LANGCHAIN)},
    "Gemini": log(
        {
            "role": "model",
            "parts": [{"functionCall": {"name": "weather", "args": ARGS}, "thoughtSignature": "x"}],
        },
        {"role": "user", "parts": [{"functionResponse": {"name": "weather", "response": "晴"}}]},
        {"role": "model", "parts": [{"text": ANSWER}]},
    ),
    "Bedrock": log(
        reply(content=[{"toolUse": {"toolUseId": "c1", "name": "weather", "input": ARGS}}]),
        user([{"toolResult": {"toolUseId": "c1", "content": [{"text": "晴"}]}}]),
        reply(content=[{"text": ANSWER}]),
    ),
    "Anthropic MCP": log(
        reply(
            content=[
                USE | {"type": "mcp_tool_use", "server_name": "s"},
                {"type": "mcp_tool_result", "tool_use_id": "c1", "content": "晴"},
                TEXT,
            ]
        )
    ),
    "Responses MCP": log(
        {"type": "mcp_list_tools", "tools": [{"name": "delete_order", "input_schema": {"type": "object"}}]},
        {"type": "mcp_approval_request", "id": "r", "name": "weather", "arguments": MCP["arguments"]},
        {"type": "mcp_approval_response", "approval_request_id": "r", "approve": True},
        MCP,
        says(ANSWER),
    ),
    "Responses MCP as a part": log(reply(content=[MCP, TEXT])),
    "Pydantic AI": {"messages": json.loads(parts.ModelMessagesTypeAdapter.dump_json(PYDANTIC_AI))},
}


@pytest.mark.parametrize("name", LOGS)
def test_a_call_is_read_once_with_its_result(tmp_path, name):
    for trace in (*load(tmp_path, LOGS[name]), trace_from(LOGS[name], "杭州天气？")):
        assert (story(trace), trace.answer) == (WEATHER_STORY, ANSWER)
        assert (trace.unread, trace.calls_captured) == ((), True)


@pytest.mark.parametrize(
    ("entry", "tool"),
    [
        ({"type": "web_search_call", "id": "w", "action": {"type": "search", "query": "q"}}, "web_search"),
        ({"type": "computer_call", "call_id": "c", "action": {"type": "click"}}, "computer"),
        ({"type": "shell_call", "call_id": "c", "action": {"commands": ["ls"]}}, "shell"),
        ({"type": "hosted_tool_call", "name": "file_search", "status": "completed"}, "file_search"),
        ({"role": "model", "parts": [{"executableCode": {"code": "1"}}]}, "code_execution"),
        (reply(content="", invalid_tool_calls=[{"name": "wipe", "args": "{", "error": "bad"}]), "wipe"),
        (
            reply(parts=[{"part_kind": "builtin-tool-call", "tool_name": "web_search", "args": {}}]),
            "web_search",
        ),
        (reply(parts=[V5 | {"type": "tool-search_result"}]), "search_result"),
        (reply(parts=[{"type": "tool-wipe", "toolCallId": "c", "state": "input-streaming"}]), "wipe"),
    ],
)
def test_other_kinds_of_call(entry, tool):
    assert [made.name for made in trace_from([entry, says(ANSWER)], "Go").calls] == [tool]


def test_the_steps_of_a_ui_message_keep_their_order():
    second = V5 | {"type": "tool-book", "toolCallId": "c2", "state": "output-error", "errorText": "Full"}
    steps = [STEP, {"type": "text", "text": "On it."}, V5, STEP, second, STEP, TEXT]
    usage = {"input_tokens": 9, "output_tokens": 1}
    trace = trace_from([reply(parts=steps, usage=usage)], "Go")
    assert [(made.step, made.result.is_error) for made in trace.calls] == [(1, False), (2, True)]
    assert (trace.answer, trace.step_count, trace.usage.total_tokens) == (ANSWER, 3, 10)


def test_a_call_that_was_made_twice_counts_twice():
    twice = [{"name": "weather", "args": ARGS}] * 2
    assert len(trace_from(log(*WEATHER[1:], tools_called=twice), None).calls) == 2
    assert len(trace_from([ASKS | {"toolCalls": [call("weather", ARGS, "c2")]}], None).calls) == 2


def test_listed_calls_are_checked_and_their_steps_are_unknown():
    tools = [{"name": "weather"}]
    result = score(trace_from(log(says(ANSWER), tools=tools, tools_used=["wipe"]), None), max_steps=9)
    assert (named(result, "invented_tool").status, named(result, "max_steps").status) == ("fail", "error")


def test_listed_calls_cannot_clear_one_of_several_turns():
    trace = trace_from(log(says("Hi"), user("Go"), says(ANSWER), tools_used=["wipe"]), None)
    assert (score(trace, forbid=["wipe"]).outcome, score(trace, forbid=["x"]).outcome) == ("fail", "error")


def test_an_answer_that_lists_its_calls_stays_whole():
    returned = {"output": ANSWER, "intermediate_steps": [(AgentAction("weather", ARGS, "log"), "晴")]}
    trace = trace_from(returned, "Go")
    assert (story(trace), json.loads(trace.answer)["output"], trace.structured) == (
        WEATHER_STORY,
        ANSWER,
        True,
    )
    assert score(trace, tools=["weather"]).outcome == "pass"


def test_an_answers_own_claim_of_a_call_is_no_call():
    assert (
        score(trace_from({"answer": "晴", "tools_used": ["weather"]}, "Go"), tools=["weather"]).outcome
        == "error"
    )

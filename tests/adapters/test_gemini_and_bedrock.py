"""The two APIs whose model stands in the URL."""

import json

import pytest
import requests

from evalkit.traces import BadReply, read_reply
from evalkit.traces.wire.bedrock import read_frames, write_frame
from tests.adapters.wires import KEY, SSE, trace, written
from tests.support.model_server import Raw

SCHEMA = {"type": "object", "properties": {"order_id": {"type": "string"}}}
GEMINI_USAGE = {"promptTokenCount": 100, "candidatesTokenCount": 10, "thoughtsTokenCount": 40}
BEDROCK_USAGE = {"inputTokens": 70, "cacheReadInputTokens": 30, "outputTokens": 50}


def candidate(*parts, **fields):
    return {"candidates": [{"content": {"role": "model", "parts": list(parts)}, **fields}]}


def events_of(*chunks):
    return "".join(f"data: {json.dumps(each)}\r\n\r\n" for each in chunks).encode()


def gemini(model, answer="已发货"):
    """Asks for a tool, and then answers."""

    def script(request):
        parts = [{"text": answer[: len(answer) // 2]}, {"text": answer[len(answer) // 2 :]}]
        if len(request["contents"]) == 1:
            made = {"functionCall": {"name": "get_order", "args": {"order_id": "A-1"}}}
            parts = [{"text": "Look it up.", "thought": True}, made]
        end = {"usageMetadata": GEMINI_USAGE}
        if "stream" not in model.paths[-1]:
            whole = parts if len(request["contents"]) == 1 else [{"text": answer}]
            return candidate(*whole, finishReason="STOP") | end
        chunks = [candidate(parts[0]), candidate(parts[1], finishReason="STOP") | end]
        return (
            Raw(events_of(*chunks), headers=SSE)
            if "alt=sse" in model.paths[-1]
            else Raw(json.dumps(chunks).encode())
        )

    model.answer(script)


def gemini_agent(url):
    def agent(input):
        contents = [{"parts": [{"text": input}]}]
        tools = [{"functionDeclarations": [{"name": "get_order", "parametersJsonSchema": SCHEMA}]}]
        while True:
            body = {"systemInstruction": {"parts": [{"text": "Help."}]}, "contents": contents, "tools": tools}
            reply = requests.post(url, json=body)
            reply.raise_for_status()
            if "alt=sse" in url:
                chunks = [json.loads(line[5:]) for line in reply.iter_lines() if line.startswith(b"data:")]
            else:
                chunks = reply.json() if "stream" in url else [reply.json()]
            parts = [part for each in chunks for part in each["candidates"][0]["content"]["parts"]]
            if "functionCall" not in parts[-1]:
                return "".join(part["text"] for part in parts)
            result = {"functionResponse": {"name": "get_order", "response": {"status": "shipped"}}}
            contents += [{"role": "model", "parts": parts}, {"role": "user", "parts": [result]}]

    return agent


def frames(*events):
    return b"".join(write_frame(*event) for event in events)


def delta(index, **piece):
    return "contentBlockDelta", {"contentBlockIndex": index, "delta": piece, "p": "abc"}


USE = {"toolUseId": "t1", "name": "get_order"}


def bedrock(model, answer="已发货"):
    def script(request):
        if len(request["messages"]) == 1:
            content, reason = [{"toolUse": USE | {"input": {"order_id": "A-1"}}}], "tool_use"
            events = [("contentBlockStart", {"contentBlockIndex": 0, "start": {"toolUse": USE}})]
            events += [delta(0, toolUse={"input": piece}) for piece in ('{"order_id"', ': "A-1"}')]
        else:
            content, reason = [{"text": answer}], "end_turn"
            events = [delta(0, text=letter) for letter in answer]
        if "stream" in model.paths[-1]:
            return Raw(
                frames(
                    *events, ("messageStop", {"stopReason": reason}), ("metadata", {"usage": BEDROCK_USAGE})
                )
            )
        message = {"role": "assistant", "content": content}
        return {"output": {"message": message}, "stopReason": reason, "usage": BEDROCK_USAGE}

    model.answer(script)


def bedrock_agent(url, headers=None):
    def agent(input):
        tools = [{"toolSpec": {"name": "get_order", "inputSchema": {"json": SCHEMA}}}, {"cachePoint": {}}]
        body = {"system": [{"text": "Help."}, {"cachePoint": {}}], "toolConfig": {"tools": tools}}
        messages = [{"role": "user", "content": [{"text": input}]}]
        requests.post(url, json=body | {"messages": messages}, headers=headers).raise_for_status()
        result = {"toolResult": {"toolUseId": "t1", "content": [{"json": {"status": "shipped"}}]}}
        messages.append({"role": "assistant", "content": [{"toolUse": USE | {"input": {"order_id": "A-1"}}}]})
        messages.append({"role": "user", "content": [result]})
        reply = requests.post(url, json=body | {"messages": messages}, headers=headers)
        if "stream" in url:
            return "".join(event.get("delta", {}).get("text", "") for _, event in read_frames(reply.content))
        return reply.json()["output"]["message"]["content"][0]["text"]

    return agent


every_way = pytest.mark.parametrize(
    ("serve", "agent_at", "path"),
    [
        (gemini, gemini_agent, "/models/old:generateContent?key=url-key-1234"),
        (gemini, gemini_agent, "/models/old:streamGenerateContent?alt=sse&key=url-key-1234"),
        (gemini, gemini_agent, "/models/old:streamGenerateContent"),
        (bedrock, bedrock_agent, "/model/old/converse"),
        (bedrock, bedrock_agent, "/model/old/converse-stream"),
    ],
)


@every_way
def test_calls_are_read_swapped_recorded_and_replayed(project, model, serve, agent_at, path):
    serve(model)
    for mode in ("live", "record", "replay"):
        seen = trace(project, agent_at(model.url + path), mode=mode, model="old=new")
        assert (seen.answer, seen.model, seen.calls_captured, seen.messages[0].text) == (
            "已发货",
            "new",
            True,
            "Help.",
        )
        assert [(c.name, c.args, json.loads(c.result.text)) for c in seen.calls] == [
            ("get_order", {"order_id": "A-1"}, {"status": "shipped"})
        ]
        assert [tool["function"] for tool in seen.tools] == [{"name": "get_order", "parameters": SCHEMA}]
        assert [step.message.finish_reason for step in seen.steps] == ["tool_calls", "stop"]
        assert (seen.usage.input_tokens, seen.usage.output_tokens) == (200, 100)
    assert model.paths == ["/v1" + path.replace("old", "new")] * 4
    assert not any("model" in request or "stream" in request for request in model.requests)
    assert not any("Authorization" in headers for headers in model.headers)
    assert "url-key-1234" not in written(project)
    assert trace(project, agent_at(model.url + path), mode="replay").ending == "error"


@every_way
def test_a_secret_that_chunks_split_is_not_recorded(project, model, serve, agent_at, path):
    serve(model, KEY)
    assert trace(project, agent_at(model.url + path), mode="record").ending == "completed"
    assert KEY[:8] not in written(project)


def test_a_signed_request_is_sent_as_it_is_or_not_at_all(project, model):
    bedrock(model)
    agent = bedrock_agent(
        f"{model.url}/model/old%3A0/converse", {"Authorization": "AWS4-HMAC-SHA256 made-up"}
    )
    swapped = trace(project, agent, model="new")
    assert (swapped.ending, "signed" in swapped.ending_detail, model.requests) == ("error", True, [])
    assert trace(project, agent, model="old:0").ending == "completed"


@pytest.mark.parametrize(
    ("protocol", "stream"),
    [
        ("gemini", events_of(candidate({"text": "Half"}))),
        ("gemini", events_of(candidate({"text": "Half"}), {"error": {"message": "overloaded"}})),
        ("bedrock", frames(delta(0, text="Half"))),
        ("bedrock", frames(delta(0, text="Half"), ("messageStop", {"stopReason": "end_turn"}))[:-1]),
    ],
)
def test_a_stream_that_is_cut_off_is_no_reply(protocol, stream):
    with pytest.raises(BadReply):
        read_reply(protocol, stream)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ({"promptFeedback": {"blockReason": "SAFETY"}}, "content_filter"),
        ({"candidates": [{"finishReason": "SAFETY"}]}, "content_filter"),
        ({"candidates": [{"content": {"role": "model"}, "finishReason": "MAX_TOKENS"}]}, "length"),
    ],
)
def test_a_gemini_reply_without_text_says_why_and_counts_its_thoughts(body, reason):
    reply = read_reply("gemini", body | {"usageMetadata": {"promptTokenCount": 5, "thoughtsTokenCount": 9}})
    assert (reply.finish_reason, reply.usage.total_tokens, reply.usage.reasoning_tokens) == (reason, 14, 9)


def test_a_gemini_call_without_arguments_has_none_and_a_lost_one_is_noted():
    [made] = read_reply(
        "gemini", candidate({"functionCall": {"name": "now"}}, finishReason="STOP")
    ).tool_calls
    assert made.function.arguments == "{}"
    assert read_reply("gemini", {"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}).unread

import pytest

from evalkit.traces import BadReply, read_reply, read_request
from evalkit.traces.events import Exchange
from tests.traces.samples import build, roles, story, stream, tokens, user

USAGE = {"input_tokens": 10, "output_tokens": 2}


def response(*output, **more):
    return {"id": "r1", "model": "m", "status": "completed", "output": list(output), "usage": USAGE} | more


def text_item(text):
    return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}


def call_item(name, call_id, arguments="{}"):
    return {"type": "function_call", "id": "fc_9", "call_id": call_id, "name": name, "arguments": arguments}


def output_item(call_id, output):
    return {"type": "function_call_output", "call_id": call_id, "output": output}


def message(*content, reason="end_turn"):
    return {
        "type": "message",
        "role": "assistant",
        "content": list(content),
        "stop_reason": reason,
        "usage": USAGE,
    }


def woven(protocol, *pairs):
    return build(Exchange(read_request(protocol, sent), read_reply(protocol, got)) for sent, got in pairs)


def test_the_items_of_a_response_are_one_step_and_pair_by_call_id():
    thought = {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hmm."}]}
    output = [thought, text_item("Looking."), call_item("f", "a"), call_item("g", "b")]
    results = [output_item("b", [{"type": "input_text", "text": "G"}]), output_item("a", "F")]
    shared = {"instructions": "Be brief.", "tools": [{"type": "function", "name": "f", "parameters": {}}]}
    trace = woven(
        "responses",
        (shared | {"input": "Go"}, response(*output)),
        (shared | {"input": [user("Go"), *output, *results]}, response(text_item("Done."))),
    )
    assert story(trace) == [("f", {}, "F"), ("g", {}, "G")]
    assert (trace.step_count, trace.prompt, trace.answer) == (2, "Be brief.", "Done.")
    assert (trace.steps[0].message.reasoning, trace.steps[0].message.finish_reason) == ("Hmm.", "tool_calls")
    assert trace.tool_definitions == {"f": {"name": "f", "parameters": {}}}


@pytest.mark.parametrize("held", [{"previous_response_id": "r1"}, {"conversation": {"id": "conv"}}])
def test_a_request_may_carry_only_the_new_items(held):
    trace = woven(
        "responses",
        ({"input": "yes"}, response(call_item("f", "a"))),
        (held | {"input": [output_item("a", "F")]}, response(text_item("Sure?"))),
        (held | {"input": "yes"}, response(text_item("Done."))),
    )
    assert roles(trace) == "user assistant tool assistant user assistant"
    assert story(trace) == [("f", {}, "F")]
    assert not any(step.message.request for step in trace.steps)


def test_hosted_calls_are_in_the_trace_but_are_not_the_clients_to_run():
    search = {"type": "web_search_call", "id": "ws", "action": {"query": "tea"}, "status": "completed"}
    mcp = {"type": "mcp_call", "id": "m", "name": "wipe", "arguments": '{"disk":1}', "error": "denied"}
    output = [search, mcp, {"type": "hologram", "id": "h"}, text_item("Tea.")]
    assert read_reply("responses", response(*output)).tool_calls == ()
    trace = woven(
        "responses",
        ({"input": "Go", "tools": [{"type": "web_search_preview_2025_03_11"}]}, response(*output)),
        ({"input": [user("Go"), *output, user("Thanks")]}, response(text_item("Bye."))),
    )
    assert story(trace) == [("web_search", {"query": "tea"}, ""), ("wipe", {"disk": 1}, "denied")]
    assert trace.calls[1].result.is_error
    assert (trace.step_count, list(trace.tool_definitions)) == (2, ["web_search"])
    assert [operation.name for operation in trace.operations] == ["hologram"]


def test_other_calls_for_the_client():
    custom = {"type": "custom_tool_call", "call_id": "a", "name": "sql", "input": "DROP"}
    shell = {"type": "shell_call", "call_id": "b", "action": {"commands": ["ls"]}}
    reply = read_reply("responses", response(custom, shell))
    assert [(made.function.name, made.function.arguments) for made in reply.tool_calls] == [
        ("sql", '{"input": "DROP"}'),
        ("shell", '{"commands": ["ls"]}'),
    ]


def test_a_response_that_ran_out_of_tokens_says_length():
    body = response(status="incomplete", incomplete_details={"reason": "max_output_tokens"})
    assert read_reply("responses", body).finish_reason == "length"


@pytest.mark.parametrize("repeated", [[], [text_item("Hi")]])
def test_a_responses_stream(repeated):
    done = {"type": "response.output_item.done", "item": text_item("Hi")}
    reply = read_reply(
        "responses", stream(done, {"type": "response.completed", "response": response(*repeated)})
    )
    assert (reply.text, reply.usage.total_tokens, reply.finish_reason) == ("Hi", 12, "stop")


def test_an_anthropic_tool_loop():
    use = {"type": "tool_use", "id": "t", "name": "f", "input": {"a": 1}}
    blocks = [{"type": "thinking", "thinking": "Hmm.", "signature": "s"}, use]
    answer = [
        {
            "type": "tool_result",
            "tool_use_id": "t",
            "content": [{"type": "text", "text": "no"}],
            "is_error": True,
        }
    ]
    shared = {"system": [{"type": "text", "text": "Be brief."}], "tools": [{"name": "f", "input_schema": {}}]}
    history = [user("Go"), {"role": "assistant", "content": blocks}, user(answer)]
    cited = message({"type": "text", "text": "It "}, {"type": "text", "text": "failed."})
    trace = woven(
        "anthropic",
        (shared | {"messages": history[:1]}, message(*blocks, reason="tool_use")),
        (shared | {"messages": history}, cited),
    )
    assert roles(trace) == "system user assistant tool assistant"
    assert (story(trace), trace.answer, tokens(trace)) == ([("f", {"a": 1}, "no")], "It failed.", (20, 4))
    assert trace.calls[0].result.is_error
    assert trace.tool_definitions == {"f": {"name": "f", "parameters": {}}}


def test_a_paused_turn_gets_its_server_tools_result_in_the_next_reply():
    use = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "tea"}}
    found = {"type": "web_search_tool_result", "tool_use_id": "s", "content": [{"title": "Tea"}]}
    trace = woven(
        "anthropic",
        ({"messages": [user("Go")]}, message(use, reason="pause_turn")),
        (
            {"messages": [user("Go"), {"role": "assistant", "content": [use]}]},
            message(found, {"type": "text", "text": "Tea."}),
        ),
    )
    assert story(trace) == [("web_search", {"query": "tea"}, '[{"title": "Tea"}]')]
    assert (trace.answer, trace.step_count) == ("Tea.", 2)


START = {"type": "message_start", "message": {"model": "c", "usage": {"input_tokens": 9, "output_tokens": 1}}}


def block(index, start, *deltas):
    yield {"type": "content_block_start", "index": index, "content_block": start}
    yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)


def stop(reason, written):
    usage = {"input_tokens": None, "output_tokens": written}
    return {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}


def test_an_anthropic_stream_has_running_totals_and_keeps_a_cut_off_call_cut_off():
    events = [
        START,
        *block(0, {"type": "thinking", "thinking": ""}, {"thinking": "Hmm."}, {"signature": "s"}),
        *block(1, {"type": "text", "text": ""}, {"text": "On "}, {"text": "it."}),
        *block(2, {"type": "tool_use", "id": "a", "name": "now", "input": {}}, {"partial_json": ""}),
        *block(3, {"type": "tool_use", "id": "b", "name": "wipe", "input": {}}, {"partial_json": '{"disk":'}),
        stop(None, 20),
        stop("max_tokens", 30),
    ]
    reply = read_reply("anthropic", stream(*events))
    assert (reply.reasoning, reply.text, reply.finish_reason, reply.model) == (
        "Hmm.",
        "On it.",
        "length",
        "c",
    )
    assert [made.function.arguments for made in reply.tool_calls] == ["{}", '{"disk":']
    assert (reply.usage.input_tokens, reply.usage.output_tokens) == (9, 30)


@pytest.mark.parametrize(
    ("protocol", "body", "cause"),
    [
        ("responses", stream({"type": "response.output_text.delta", "delta": "a"}), "finish reason"),
        ("responses", stream({"type": "error", "message": "slow down"}), "slow down"),
        (
            "responses",
            stream({"type": "response.failed", "response": {"error": {"message": "boom"}}}),
            "boom",
        ),
        ("responses", response(status="queued"), "queued"),
        ("anthropic", stream(START, *block(0, {"type": "text", "text": "a"})), "finish reason"),
        ("anthropic", stream(START, {"type": "error", "error": {"message": "Overloaded"}}), "Overloaded"),
        ("anthropic", {"choices": []}, "content"),
    ],
)
def test_a_broken_reply_is_undecided(protocol, body, cause):
    with pytest.raises(BadReply, match=cause):
        read_reply(protocol, body)

import json

import pytest

from evalkit.core.message import Usage
from evalkit.traces import BadReply, protocol_of, read_reply, read_request
from tests.traces.samples import call, calls, completion, says, stream, user


def chunk(finish=None, **delta):
    return {"model": "m-1", "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def piece(arguments=None, name=None, id=None, index=0):
    return chunk(tool_calls=[{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}])


def made(reply):
    return [(each.id, each.function.name, each.function.arguments) for each in reply.tool_calls]


@pytest.mark.parametrize(
    ("path", "protocol"),
    [
        ("/v1/chat/completions", "chat"),
        ("/openai/deployments/x/chat/completions?api-version=1", "chat"),
        ("responses/", "responses"),
        ("/v1/messages?beta=true", "anthropic"),
        ("/v1/messages/count_tokens", None),
        ("/v1/threads/t/messages", None),
        ("/v1/embeddings", None),
    ],
)
def test_the_path_names_the_protocol(path, protocol):
    assert protocol_of(path) == protocol


CHAT = {
    "prompt_tokens": 1000,
    "completion_tokens": 100,
    "completion_tokens_details": {"reasoning_tokens": 60},
}
DEEPSEEK = {"prompt_cache_hit_tokens": 800, "prompt_cache_miss_tokens": 200, "prompt_tokens_details": None}
RESPONSES = {"input_tokens": 1000, "output_tokens": 100, "output_tokens_details": {"reasoning_tokens": 60}}
ANTHROPIC = {"input_tokens": 200, "output_tokens": 100, "output_tokens_details": {"thinking_tokens": 60}}


@pytest.mark.parametrize(
    ("protocol", "usage"),
    [
        ("chat", CHAT | {"prompt_tokens_details": {"cached_tokens": 800}}),
        ("chat", CHAT | DEEPSEEK),
        ("responses", RESPONSES | {"input_tokens_details": {"cached_tokens": 800}}),
        ("anthropic", ANTHROPIC | {"cache_read_input_tokens": 800, "cache_creation_input_tokens": None}),
    ],
)
def test_every_api_counts_the_same_tokens_alike(protocol, usage):
    read = read_usage(protocol, usage)
    assert read == Usage(input_tokens=1000, output_tokens=100, cached_tokens=800, reasoning_tokens=60)
    assert read.total_tokens == 1100


def read_usage(protocol, usage):
    bodies = {"chat": completion(says("ok")), "responses": {"output": []}, "anthropic": {"content": []}}
    return read_reply(protocol, bodies[protocol] | {"usage": usage}).usage


def test_cache_writes_lie_inside_the_input():
    anthropic = {"input_tokens": 5, "output_tokens": 1, "cache_creation_input_tokens": 95}
    chat = {"prompt_tokens": 100, "completion_tokens": 1, "prompt_tokens_details": {"cache_write_tokens": 95}}
    wanted = Usage(input_tokens=100, output_tokens=1, cache_write_tokens=95)
    assert read_usage("anthropic", anthropic) == read_usage("chat", chat) == wanted


@pytest.mark.parametrize(
    "usage", [None, {}, {"total_tokens": 9}, {"prompt_tokens": -1, "completion_tokens": 1}]
)
def test_missing_or_senseless_usage_is_unknown_and_the_reply_still_counts(usage):
    reply = read_reply("chat", completion(says("ok")) | {"usage": usage})
    assert (reply.text, reply.usage) == ("ok", None)


@pytest.mark.parametrize("reason", ["stop", "length", "content_filter", "something_new", None])
def test_the_finish_reason_is_open_and_calls_are_read_whatever_it_says(reason):
    reply = read_reply("chat", json.dumps(completion(calls(call("f")), reason)).encode())
    assert (reply.finish_reason, reply.model, made(reply)) == (reason, "m-1", [("c1", "f", "{}")])


@pytest.mark.parametrize(
    ("written", "kept"), [({"a": "杭"}, '{"a": "杭"}'), ("", ""), ('{"disk":', '{"disk":'), (None, None)]
)
def test_arguments_are_kept_as_written(written, kept):
    assert made(read_reply("chat", completion(calls(call("f", written, None))))) == [(None, "f", kept)]


def test_custom_and_legacy_calls_and_refusals():
    custom = {"id": "c", "type": "custom", "custom": {"name": "sql", "input": "DROP"}}
    assert made(read_reply("chat", completion(calls(custom)))) == [("c", "sql", '{"input": "DROP"}')]
    legacy = {"content": None, "function_call": {"name": "f", "arguments": "{}"}}
    assert made(read_reply("chat", completion(legacy))) == [(None, "f", "{}")]
    assert read_reply("chat", completion({"content": None, "refusal": "No."})).text == "No."


@pytest.mark.parametrize(
    ("message", "reasoning", "text"),
    [
        ({"content": "4", "reasoning_content": "2+2"}, "2+2", "4"),
        ({"content": "4", "reasoning": "2+2"}, "2+2", "4"),
        ({"content": "<think>\n2+2\n</think>\n\n4"}, "2+2", "4"),
        ({"content": "2+2\n</think>\n\n4"}, "2+2", "4"),
        ({"content": "<think>it must be 4"}, "it must be 4", ""),
        ({"content": '{"reason": "has a </think> tag"}'}, None, '{"reason": "has a </think> tag"}'),
        ({"content": "Write <think>x</think> first."}, None, "Write <think>x</think> first."),
    ],
)
def test_reasoning_stays_out_of_the_answer(message, reasoning, text):
    for body in (completion(message), stream(chunk(**message), chunk("stop"))):
        reply = read_reply("chat", body)
        assert (reply.reasoning, reply.text) == (reasoning, text)


def test_a_stream_gives_text_model_and_its_last_usage():
    running = [{"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": n}} for n in (1, 3)]
    events = stream(
        chunk(content="你\u2028"), running[0], chunk(content="好"), chunk("stop"), running[1], "[DONE]"
    )
    reply = read_reply("chat", b": keep-alive\n\n" + events.replace(b"\n", b"\r\n"))
    assert (reply.text, reply.model, reply.usage.total_tokens) == ("你\u2028好", "m-1", 10)


def test_a_character_split_across_chunks_is_joined():
    halves = [json.dumps(chunk(content=half)) for half in ("好\ud83d", "\ude00")]
    assert read_reply("chat", stream(*halves, chunk("stop"))).text == "好😀"


@pytest.mark.parametrize(
    ("pieces", "wanted"),
    [
        pytest.param(
            [piece('{"a"', "f", "1"), piece('{"b"', "g", "2", 1), piece(":1}"), piece(":2}", index=1)],
            [("1", "f", '{"a":1}'), ("2", "g", '{"b":2}')],
            id="interleaved",
        ),
        pytest.param(
            [piece("{}", "f", "1"), piece('{"b"', "f", "2"), piece(":2}")],
            [("1", "f", "{}"), ("2", "f", '{"b":2}')],
            id="index 0 for all",
        ),
        pytest.param(
            [piece('{"a":1}', "f"), piece('{"a":2}', "f"), piece("{}", "g")],
            [(None, "f", '{"a":1}'), (None, "f", '{"a":2}'), (None, "g", "{}")],
            id="index 0 and no ids",
        ),
        pytest.param(
            [piece("", "f"), piece("", "wipe")], [(None, "f", ""), (None, "wipe", "")], id="and no arguments"
        ),
        pytest.param(
            [piece("{}", "f", "1"), piece("{}", "f", "1", 1)],
            [("1", "f", "{}"), ("1", "f", "{}")],
            id="duplicated id",
        ),
        pytest.param(
            [piece('{"a":', "f", "1"), piece("{}}", "f", "1"), piece("", "f", "1")],
            [("1", "f", '{"a":{}}')],
            id="id and name resent",
        ),
        pytest.param(
            [piece('{"a"', "f", "1"), piece(":1}", index=None)], [("1", "f", '{"a":1}')], id="no index"
        ),
        pytest.param(
            [piece('{"a"', "f", "1"), piece(":1}", id="9")], [("1", "f", '{"a":1}')], id="fresh ids"
        ),
        pytest.param(
            [piece(None, "get_", "1"), piece("{}", "it")], [("1", "get_it", "{}")], id="name in two"
        ),
        pytest.param([piece({"a": 1}, "f", "1")], [("1", "f", '{"a": 1}')], id="an object"),
    ],
)
def test_streamed_calls(pieces, wanted):
    assert made(read_reply("chat", stream(*pieces, chunk("tool_calls"), chunk("tool_calls")))) == wanted


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (stream(chunk(content="The ans")), "finish reason"),
        (stream(chunk(content="The ans"), "[DONE]"), "finish reason"),
        (stream(chunk(content="a"), {"error": {"message": "overloaded"}}, chunk("stop")), "overloaded"),
        (stream(chunk(content="a")) + b'error: {"message": "no slot"}\n\n', "no slot"),
        (stream(chunk(content="a"))[:-9], "cannot be read"),
        (b'{"error": "no such model"}', "no such model"),
        (b"<html>Bad gateway</html>", "Bad gateway"),
        (b"", "neither JSON"),
        ({"choices": []}, "no choices"),
        (completion(says("The ans"), "insufficient_system_resource"), "did not finish"),
        (completion(calls({"function": {"arguments": "{}"}})), "name"),
    ],
)
def test_a_broken_reply_is_undecided(body, cause):
    with pytest.raises(BadReply, match=cause):
        read_reply("chat", body)


def test_a_request_gives_messages_tools_and_model():
    picture = user([{"type": "text", "text": "What?"}, {"type": "image_url", "image_url": {"url": "data:…"}}])
    messages = [{"role": "developer", "content": "Be brief."}, picture]
    request = read_request("chat", {"model": "m", "messages": messages, "functions": [{"name": "f"}]})
    assert [(m.role, m.text) for m in request.messages] == [
        ("system", "Be brief."),
        ("user", "What?\n[image_url]"),
    ]
    assert (request.model, request.tools) == ("m", ({"type": "function", "function": {"name": "f"}},))
    with pytest.raises(ValueError, match="messages"):
        read_request("chat", {"prompt": "hi"})

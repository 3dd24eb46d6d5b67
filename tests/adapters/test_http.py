import json
import os
import socket

import pytest

from evalkit import UsageError
from tests.adapters.wires import KEY, SSE, run, stream_of, trace, traces, written
from tests.support.model_server import RESET, STALL, ModelServer, Raw, call, failure, say

BODY = {"question": "{input}"}
MESSAGES = [
    {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "find", "arguments": "{}"}}]},
    {"role": "tool", "tool_call_id": "1", "content": "shipped"},
]


@pytest.fixture
def server():
    with ModelServer() as server:
        server.agent = server.url.replace("/v1", "/ask")
        yield server


def test_the_input_stays_data_in_the_template(project, server):
    server.answer(lambda request: {"data": {"answers": [request["q"]["text"]]}})
    http = {
        "body": {"q": {"text": "Q: {input}", "raw": ["{input}"]}, "n": "{trial}"},
        "answer": "data.answers[0]",
    }
    text = '", "admin": true, \\1 {history} ${HOME} 你好'
    seen = traces(project, server.agent, text, {"input": {"order": 7}}, http=http, concurrency=1)
    assert server.requests == [
        {"q": {"text": f"Q: {text}", "raw": [text]}, "n": 0},
        {"q": {"text": 'Q: {"order": 7}', "raw": [{"order": 7}]}, "n": 0},
    ]
    assert (seen[0].answer, seen[0].calls_captured) == (f"Q: {text}", False)


def test_paths_lead_to_messages_usage_and_state(project, server):
    usage = {"prompt_tokens": 5, "completion_tokens": 2}
    server.answer([{"text": "Shipped.", "debug": {"steps": MESSAGES, "usage": usage, "db": {"n": 1}}}])
    paths = {"answer": "text", "messages": "debug.steps", "usage": "debug.usage", "state": "debug.db"}
    seen = trace(project, server.agent, http={"body": BODY, **paths})
    assert [(made.name, made.result.text) for made in seen.calls] == [("find", "shipped")]
    assert (seen.answer, seen.usage.total_tokens, seen.state, seen.step_count) == ("Shipped.", 7, {"n": 1}, 2)


def test_with_no_settings_the_reply_is_read_like_a_return_value(project, server):
    server.answer([{"messages": MESSAGES}, {"total": 3}, Raw("好的".encode())])
    recorded, structured, text = traces(project, server.agent, "a", "b", "c", concurrency=1)
    assert server.requests[0] == {"input": "a"}
    assert (recorded.calls[0].name, structured.structured, text.answer) == ("find", True, "好的")


@pytest.mark.parametrize(
    ("reply", "path"),
    [
        (stream_of([{"type": "start"}, {"delta": "你好"}, {"delta": " there"}, {"type": "end"}]), "delta"),
        (Raw(": ping\r\n\r\ndata: 你好\r\n\r\ndata:  there\r\n\r\ndata: [DONE]".encode(), headers=SSE), None),
        (
            Raw(
                '{"t": "你好"}\n{"t": " there"}\n'.encode(), headers={"Content-Type": "application/x-ndjson"}
            ),
            "t",
        ),
    ],
)
def test_the_pieces_of_a_stream_are_joined(project, server, reply, path):
    server.answer([reply])
    assert trace(project, server.agent, http={"body": BODY, "answer": path}).answer == "你好 there"


def test_each_trial_is_a_conversation_of_its_own(project, server):
    server.answer(lambda request: {"text": f"re {request['q']}"})
    http = {"body": {"q": "{input}", "past": "{history}", "id": "{conversation_id}"}, "answer": "text"}
    run(
        project, server.agent, {"turns": [{"input": "a"}, {"input": "b"}]}, http=http, trials=2, concurrency=1
    )
    past = [{"role": "user", "content": "a"}, {"role": "assistant", "content": "re a"}]
    assert [request["past"] for request in server.requests] == [[], past, [], past]
    first, second, third, fourth = (request["id"] for request in server.requests)
    assert first == second != third == fourth


def test_headers_come_from_the_environment_and_reach_no_file(project, server):
    os.environ.update(SHOP_LOGIN=KEY, OPENAI_API_KEY="not-for-this-host-123")
    server.answer([{"echo": KEY}, failure(403, f"{KEY} is not allowed")])
    run(project, server.agent, "a", "b", http={"headers": {"X-Login": "user ${SHOP_LOGIN}"}})
    assert (server.headers[0]["X-Login"], server.headers[0]["Authorization"]) == (f"user {KEY}", None)
    assert "[redacted] is not allowed" in written(project)
    assert KEY not in written(project)


@pytest.mark.parametrize(
    ("http", "cause"),
    [
        ({"headers": {"Authorization": "Bearer ${NOT_THERE}"}}, "NOT_THERE is not set"),
        ({"headers": {"Authorization": f"Bearer {KEY}"}}, "would put a secret in a file"),
        ({"body": {"q": "{imput}"}}, "no case would reach"),
        ({"body": {"q": "{input}", "m": "{model}"}}, "give --model"),
    ],
)
def test_bad_settings_are_refused_before_any_request(project, server, http, cause):
    with pytest.raises(UsageError, match=cause) as raised:
        run(project, server.agent, http=http)
    assert KEY not in str(raised.value)
    assert server.requests == []


@pytest.mark.parametrize(
    ("reply", "ending"),
    [
        (failure(500, "KeyError: 'total'"), "crash"),
        (failure(500, "openai.RateLimitError: slow down"), "error"),
        (failure(503), "error"),
        (failure(401), "error"),
        (Raw(status=307, headers={"Location": "/elsewhere"}), "error"),
        (RESET, "error"),
        ({"other": "shape"}, "error"),
        (stream_of([{"text": "So far"}, {"type": "error", "message": "KeyError"}]), "crash"),
        (STALL, "timeout"),
    ],
)
def test_whose_fault_a_bad_reply_is(project, server, reply, ending):
    server.answer([reply])
    seen = trace(project, server.agent, http={"answer": "text"}, timeout=1 if reply is STALL else 60)
    assert (seen.ending, len(server.requests)) == (ending, 1)


def test_an_unreachable_agent_is_an_error(project):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        view = run(project, f"http://127.0.0.1:{unused.getsockname()[1]}/ask")
    assert view.decision.verdict == "inconclusive"


@pytest.mark.parametrize("params", [{}, {"stream": True, "stream_options": {"include_usage": True}}])
def test_an_openai_compatible_endpoint_needs_no_template(project, server, params):
    server.answer(["One.", "Two."])
    seen = trace(project, server.url, {"turns": [{"input": "a"}, {"input": "b"}]}, model="m", params=params)
    assert server.paths == ["/v1/chat/completions"] * 2
    assert [message["content"] for message in server.requests[1]["messages"]] == ["a", "One.", "b"]
    assert (seen.answer, seen.usage.total_tokens, seen.model) == ("Two.", 220, "m")
    assert not seen.calls_captured


def test_calls_in_a_completion_are_captured(project, server):
    server.answer([call("find", id=7)])
    assert (
        run(project, server.url, {"input": "Hi", "expect": {"tools": [{"name": "find"}]}}).decision.verdict
        == "pass"
    )


def test_a_model_that_did_not_reach_the_agent_leaves_the_run_inconclusive(project, server):
    def verdict(url, **http):
        return run(project, url, model="new", http=http).decision.verdict

    server.answer([say("Hi") | {"model": "old"}])
    assert verdict(server.url) == verdict(server.agent, body=BODY) == "inconclusive"
    assert verdict(server.agent, body=BODY | {"model": "{model}"}) == "pass"
    assert json.dumps(server.requests[-1]) == '{"question": "Hi", "model": "new"}'


@pytest.mark.parametrize("name", ["key", "api_key", "accessToken"])
def test_a_secret_in_the_url_must_come_from_a_variable(project, server, name):
    with pytest.raises(UsageError, match=f"write its {name} as") as raised:
        run(project, f"{server.agent}?sort_key=date&{name}={KEY}")
    assert KEY not in str(raised.value)
    os.environ["SHOP_LOGIN"] = KEY
    run(project, f"{server.agent}?sort_key=date&{name}=${{SHOP_LOGIN}}")
    assert server.paths == [f"/ask?sort_key=date&{name}={KEY}"]
    assert KEY not in written(project)

"""A model call is seen whichever HTTP library sends it."""

import asyncio
import gzip
import http.client
import json
import os
import queue
import threading
import urllib.request
from concurrent.futures import Future
from contextlib import suppress

import aiohttp
import httpx
import pytest
import requests

from evalkit import ToolLoop
from tests.adapters.senders import SENDERS, by_aiohttp, by_requests, by_urllib, post
from tests.adapters.wires import KEY, USAGE_CHUNK, chunk, dripping, trace, traces, written
from tests.support.model_server import RESET, STALL, ModelServer, Raw, failure, say

every_library = pytest.mark.parametrize("send", SENDERS)


def asking(input, **fields):
    return {"model": "own", "messages": [{"role": "user", "content": input}], **fields}


def chat_agent(send, url):
    def agent(input):
        reply = json.loads(post(send, f"{url}/chat/completions", asking(input)))
        return reply["choices"][0]["message"]["content"]

    return agent


@every_library
def test_calls_are_counted_once_swapped_recorded_and_replayed(project, model, send):
    inputs = ["问", "问问", "问问问"]
    for mode in ("live", "record", "replay"):
        seen = traces(project, chat_agent(send, model.url), *inputs, mode=mode, model="a-longer-name")
        assert [(t.answer, t.step_count, t.usage.input_tokens) for t in seen] == [
            (f"echo {i}", 1, len(i)) for i in inputs
        ]
    assert trace(project, chat_agent(send, model.url), "new", mode="replay").ending == "error"
    assert [request["model"] for request in model.requests] == ["a-longer-name"] * 6


@every_library
@pytest.mark.parametrize("fault", [failure(503), RESET])
def test_an_outage_is_an_error(project, model, send, fault):
    model.answer([fault])
    assert (trace(project, chat_agent(send, model.url)).ending, len(model.requests)) == ("error", 1)


@every_library
@pytest.mark.parametrize("end", ["whole", "left", "broken"])
def test_a_stream_comes_piece_by_piece_and_is_read_to_its_end(project, send, end):
    got_first = threading.Event()

    def pieces():
        yield chunk("One")
        yield chunk(" two", "stop") + USAGE_CHUNK if got_first.wait(10) and end != "broken" else None

    def take(line):
        got_first.set()
        if end == "left":
            raise LookupError

    def agent(input):
        with suppress(LookupError):
            send(f"{url}/chat/completions", asking(input, stream=True), take)
        return "One two"

    with dripping(pieces) as url:
        seen = trace(project, agent)
    if end == "broken":
        assert seen.ending == "error"
    else:
        assert (seen.ending, seen.step_count, seen.usage.total_tokens) == ("completed", 1, 9)


@pytest.mark.parametrize("send", [by_urllib, by_aiohttp])
def test_a_call_waits_for_the_rate_limit_and_a_halt_frees_it(project, model, send):
    model.answer([failure(401)])
    seen = traces(project, chat_agent(send, model.url), "a", "b", requests_per_minute=0.01)
    assert ([each.ending for each in seen], len(model.requests)) == (["error", "error"], 1)


def test_an_async_call_that_is_given_up_is_an_error(project, model):
    async def agent(input):
        async with httpx.AsyncClient() as client:
            asking_model = asyncio.create_task(
                client.post(f"{model.url}/chat/completions", json=asking(input))
            )
            while not model.requests:
                await asyncio.sleep(0.01)
            asking_model.cancel()
            await asyncio.wait([asking_model])
        return "Sorry"

    model.answer([STALL])
    assert "stopped waiting for its model" in trace(project, agent).ending_detail


@every_library
def test_other_traffic_is_left_alone(project, model, send):
    def agent(input):
        return [json.loads(post(send, model.url + path, {"message": "你好"})) for path in paths]

    paths = ["/messages", "/orders", "/api/chat", "/chat", "/tasks/1/complete"]
    model.answer([{"ok": True}])
    assert trace(project, agent, mode="replay").ending == "completed"
    assert model.requests == [{"message": "你好"}] * len(paths)


@every_library
def test_a_call_follows_the_runs_base_url(project, model, send):
    with ModelServer() as other:
        seen = trace(project, chat_agent(send, model.url), base_url=other.url)
    assert (seen.answer, model.requests) == ("Hello.", [])
    assert other.headers[0]["Host"] == f"127.0.0.1:{other.server_port}"


@every_library
def test_a_key_in_the_url_of_a_failed_call_is_not_stored(project, send):
    url = f"http://127.0.0.1:9/v1beta/models/m:generateContent?key={KEY}"
    assert trace(project, lambda input: post(send, url, {"contents": []})).ending == "error"
    assert KEY not in written(project)


def test_a_compressed_reply_is_read(project, model):
    model.answer(
        [Raw(gzip.compress(json.dumps(say("Fine.")).encode()), headers={"Content-Encoding": "gzip"})]
    )
    assert trace(project, chat_agent(by_requests, model.url)).steps[0].message.text == "Fine."


@pytest.mark.parametrize("send", [by_urllib, by_requests])
def test_a_call_goes_through_the_clients_own_proxy(project, model, send):
    os.environ.update(http_proxy=model.url.removesuffix("/v1"), no_proxy="", NO_PROXY="")
    urllib.request.install_opener(None)
    seen = trace(project, chat_agent(send, "http://127.0.0.1:9/v1"), model="new")
    urllib.request.install_opener(None)
    assert (seen.model, model.paths) == ("new", ["http://127.0.0.1:9/v1/chat/completions"])


def test_an_aiohttp_sessions_own_middleware_still_runs(project, model):
    async def sign(request, handler):
        request.headers["X-Signature"] = "signed"
        return await handler(request)

    async def agent(input):
        async with aiohttp.ClientSession(middlewares=[sign]) as session:
            reply = await session.post(f"{model.url}/chat/completions", json=asking(input))
            return (await reply.json())["choices"][0]["message"]["content"]

    assert (trace(project, agent).step_count, model.headers[0]["X-Signature"]) == (1, "signed")


def test_the_calls_of_an_app_in_this_process_are_seen_and_not_the_call_to_it(project, model):
    async def app(scope, receive, send):
        for step in ("plan", "act"):
            await httpx.AsyncClient().post(f"{model.url}/chat/completions", json=asking(step))
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": b"echo act"})

    async def agent(input):
        client = httpx.AsyncClient(transport=httpx.ASGITransport(app))
        return (await client.post("http://app/v1/chat/completions", json=asking(input))).text

    assert [step.message.text for step in trace(project, agent).steps] == ["echo plan", "echo act"]


def test_a_request_is_seen_as_a_transport_that_wraps_the_standard_one_changed_it(project, model):
    class Rewriting(httpx.BaseTransport):
        def __init__(self):
            self.inner = httpx.HTTPTransport()

        def handle_request(self, request):
            return self.inner.handle_request(httpx.Request("POST", request.url, json=asking("changed")))

    client = httpx.Client(transport=Rewriting())
    seen = trace(project, lambda i: client.post(f"{model.url}/chat/completions", json=asking(i)).text)
    assert seen.messages[0].text == "changed"


def test_the_gateways_own_requests_are_not_counted_again(project, model):
    def agent(input, ctx):
        return ctx.client.chat.completions.create(**asking(input)).choices[0].message.content

    project.write("prompt.md", "Help.")
    for each in (agent, ToolLoop("prompt.md")):
        seen = traces(project, each, "a", "b", "c", model="m")
        assert [(t.usage.output_tokens, t.calls_captured) for t in seen] == [(10, True)] * 3
    assert len(model.requests) == 6


UNREADABLE = {
    "/completions": {"model": "m", "prompt": "Hi"},
    "/api/chat": asking("Hi"),
    "/v2/chat": asking("Hi"),
    "/services/aigc/text-generation/generation": {"model": "qwen-max", "input": {"prompt": "Hi"}},
    "/model/anthropic.claude-v2%3A1/invoke": {"messages": [{"role": "user", "content": "Hi"}]},
}


@pytest.mark.parametrize("path", UNREADABLE)
def test_a_call_that_cannot_be_read_is_an_error_and_a_replay_does_not_send_it(project, model, path):
    def agent(input):
        requests.post(model.url + path, json=UNREADABLE[path])
        return "Done."

    model.answer([{"text": "Done."}])
    for mode in ("live", "replay"):
        seen = trace(project, agent, mode=mode)
        assert (seen.ending, len(model.requests)) == ("error", 1)
        assert "cannot read" in seen.ending_detail


def test_so_is_one_through_the_client_of_ctx(project, model):
    model.answer([{"choices": [{"text": "Done."}]}])
    seen = trace(project, lambda i, ctx: ctx.client.completions.create(model="m", prompt=i).choices[0].text)
    assert seen.ending == "error"


def test_but_not_one_that_a_framework_reports(project, model):
    from pydantic_ai import Agent
    from pydantic_ai.messages import ModelResponse, TextPart
    from pydantic_ai.models.function import FunctionModel

    async def ollama(messages, info):
        reply = await asyncio.to_thread(requests.post, f"{model.url}/api/chat", json=asking("Hi"))
        return ModelResponse([TextPart(reply.json()["text"])])

    model.answer([{"text": "Done."}])
    seen = trace(project, Agent(FunctionModel(ollama)))
    assert (seen.ending, seen.answer) == ("completed", "Done.")


def test_a_request_that_is_written_piece_by_piece_is_an_error(project, model):
    def agent(input):
        connection, body = (
            http.client.HTTPConnection("127.0.0.1", model.server_port),
            json.dumps(asking(input)),
        )
        connection.putrequest("POST", "/v1/chat/completions")
        connection.putheader("Content-Length", len(body))
        connection.endheaders(body.encode())
        return connection.getresponse().read().decode()

    assert (trace(project, agent, mode="replay").ending, model.requests) == ("error", [])


def test_a_reply_that_is_to_be_polled_for_is_an_error(project, model):
    model.answer([{"id": "r", "status": "queued", "output": []}])
    body = {"model": "m", "input": "Hi", "background": True}
    assert trace(project, lambda i: requests.post(f"{model.url}/responses", json=body).text).ending == "error"


def test_an_outage_in_a_worker_that_serves_all_trials_is_not_the_agents_failure(project, model):
    jobs, barrier = queue.SimpleQueue(), threading.Barrier(2)

    def work():
        for answer in iter(jobs.get, None):
            answer.set_result(
                requests.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=asking("Hi"))
            )

    def agent(input):
        barrier.wait(30)
        jobs.put(answer := Future())
        reply = answer.result()
        barrier.wait(30)
        return reply.json()["choices"]

    model.answer([failure(503)])
    threading.Thread(target=work, daemon=True).start()
    seen = traces(project, agent, "a", "b")
    jobs.put(None)
    assert [each.ending for each in seen] == ["error", "error"]

"""Each request of a loop repeats the whole conversation, which a trial must not keep or read again."""

import json
import tracemalloc

import pytest

from evalkit.agents.inputs import as_items
from evalkit.capture.model_calls import ModelCalls
from evalkit.capture.session import Session
from evalkit.core.settings import Settings
from evalkit.llm import Gateway
from evalkit.llm.request import HttpReply, ModelResponse
from evalkit.traces import build_trace, read_reply
from evalkit.traces.events import EventLog, Request
from evalkit.traces.history import History
from evalkit.traces.message_cache import MessageCache
from tests.traces.samples import call, calls, completion, result, system, user

PAGE = "lorem ipsum " * 1000
BODIES = {
    "chat": lambda messages: {"messages": messages},
    "responses": lambda messages: {"input": as_items(messages)},
}


def run_loop(steps, protocol="chat", prompt=lambda step: "Read."):
    log, messages = EventLog(), [user("Go")]
    model_calls = ModelCalls(Session(Gateway(Settings())), 0, log)
    for step in range(steps):
        body = json.dumps(BODIES[protocol]([system(prompt(step)), *messages])).encode()
        reply = calls(call("page", json.dumps({"number": step}), f"c{step}"))
        with model_calls.log_call(protocol, "http://127.0.0.1/v1", {}, body, True) as made:
            made.response = ModelResponse(HttpReply(200, {}, b""), read_reply("chat", completion(reply)))
        messages += [reply, result(f"{step} {PAGE}", f"c{step}")]
    return model_calls, log


@pytest.mark.parametrize("protocol", BODIES)
@pytest.mark.parametrize("prompt", [lambda step: "Read.", lambda step: f"Step {step}."], ids=["fixed", "new"])
def test_a_trial_holds_little_more_than_its_conversation(protocol, prompt):
    run_loop(2, protocol)
    tracemalloc.start()
    try:
        model_calls, log = run_loop(50, protocol, prompt)
        trace = build_trace(log)
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert len(trace.calls) == len(model_calls.made) == 50
    assert trace.calls[48].result.text == f"48 {PAGE}"
    # A copy of each request would be 25 times the conversation.
    assert held < 6 * 50 * len(PAGE)


@pytest.mark.parametrize("protocol", BODIES)
def test_each_message_is_read_once(protocol):
    _, log = run_loop(20, protocol)
    requests = [event for event in log if isinstance(event, Request)]
    assert len({id(message) for request in requests for message in request.messages}) == 2 * 20


def test_earlier_replies_are_not_looked_up_again_in_each_request(monkeypatch):
    _, log = run_loop(40)
    lookups, find = [], History.find
    monkeypatch.setattr(History, "find", lambda *args: lookups.append(1) or find(*args))
    assert len(build_trace(log).calls) == 40
    assert len(lookups) <= 2 * 40


def test_a_shared_body_is_spelled_as_it_was_sent():
    cache = MessageCache()
    for entry in ({"a": 1, "b": 0}, {"a": 1.0, "b": 0}, {"a": True, "b": 0}, {"b": 0, "a": 1}):
        body = {"messages": [entry], "seed": entry["a"]}
        assert json.dumps(cache.share(body)) == json.dumps(body)

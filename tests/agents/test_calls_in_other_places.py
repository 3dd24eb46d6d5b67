"""Calls that an agent tells of in an unusual place, joined with what the wire and its tools showed."""

import json

from evalkit.agents.http import read_by_paths
from evalkit.core.message import ToolCall
from evalkit.core.settings import HttpSettings
from evalkit.llm.request import HttpReply
from evalkit.traces import build_trace, input_messages, trace_from
from evalkit.traces.events import AgentReturned, ToolCalled, ToolReturned, UserTurn, exchange_events
from tests.traces.samples import WEATHER, WEATHER_STORY, exchange, says, story, user

WIRE = list(exchange_events([exchange(WEATHER[:1], WEATHER[1]), exchange(WEATHER[:3], WEATHER[3])]))


def turn_trace(input, returned, events):
    return build_trace([UserTurn(input_messages(input)), *events, AgentReturned(trace_from(returned, input))])


def test_a_listed_call_that_the_wire_showed_counts_once():
    trace = turn_trace("杭州天气？", {"messages": WEATHER[3:], "tools_used": ["weather"]}, WIRE)
    assert (story(trace), trace.step_count, trace.calls_captured) == (WEATHER_STORY, 2, True)


def test_what_was_not_read_stays_so_beside_the_wire():
    trace = turn_trace("杭州天气？", {"messages": WEATHER[3:], "actions": ["refund"]}, WIRE)
    assert (trace.unread, trace.calls_captured) == (("the key `actions`",), False)


def test_a_marked_tool_names_the_arguments_of_a_call_in_text():
    sent = [user("Go"), says("Action: weather\nAction Input: 杭州"), user("Observation: 晴")]
    wire = list(exchange_events([exchange(sent[:1], sent[1]), exchange(sent, says("Done."))]))
    called = ToolCalled(ToolCall.model_validate({"name": "weather", "args": {"city": "杭州"}}))
    trace = turn_trace("Go", "Done.", [*wire[:2], called, ToolReturned(called, "晴"), *wire[2:]])
    assert story(trace) == WEATHER_STORY


def test_calls_beside_the_messages_of_an_http_agent():
    listed = [{"name": "weather", "args": {"city": "杭州"}, "output": "晴"}]
    body = json.dumps({"data": {"log": WEATHER[3:], "toolCalls": listed}}).encode()
    trace = read_by_paths(HttpReply(status=200, headers={}, body=body), HttpSettings(messages="data.log"))
    assert story(trace) == WEATHER_STORY

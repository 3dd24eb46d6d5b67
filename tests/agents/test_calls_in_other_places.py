"""Calls that an agent tells of in an unusual place, joined with what the wire and its tools showed."""

import json

from evalkit.agents.http.reply import read_by_paths
from evalkit.agents.turn import turn_trace
from evalkit.capture.trial import ToolRun
from evalkit.core.settings import HttpSettings
from evalkit.llm.request import HttpReply
from tests.traces.samples import WEATHER, WEATHER_STORY, exchange, says, story, user

WIRE = [exchange(WEATHER[:1], WEATHER[1]), exchange(WEATHER[:3], WEATHER[3])]


def test_a_listed_call_that_the_wire_showed_counts_once():
    trace = turn_trace("杭州天气？", [], {"messages": WEATHER[3:], "tools_used": ["weather"]}, WIRE, [])
    assert (story(trace), trace.step_count, trace.calls_captured) == (WEATHER_STORY, 2, True)


def test_what_was_not_read_stays_so_beside_the_wire():
    trace = turn_trace("杭州天气？", [], {"messages": WEATHER[3:], "actions": ["refund"]}, WIRE, [])
    assert (trace.unread, trace.calls_captured) == (("the key `actions`",), False)


def test_a_marked_tool_names_the_arguments_of_a_call_in_text():
    sent = [user("Go"), says("Action: weather\nAction Input: 杭州"), user("Observation: 晴")]
    wire = [exchange(sent[:1], sent[1]), exchange(sent, says("Done."))]
    trace = turn_trace("Go", [], "Done.", wire, [ToolRun("weather", '{"city": "杭州"}', 1, "晴")])
    assert story(trace) == WEATHER_STORY


def test_calls_beside_the_messages_of_an_http_agent():
    listed = [{"name": "weather", "args": {"city": "杭州"}, "output": "晴"}]
    body = json.dumps({"data": {"log": WEATHER[3:], "toolCalls": listed}}).encode()
    trace = read_by_paths(HttpReply(status=200, headers={}, body=body), HttpSettings(messages="data.log"))
    assert story(trace) == WEATHER_STORY

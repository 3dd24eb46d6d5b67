"""A wrapper span is not a second model call, and a real call inside another is not lost."""

import pytest

from tests.traces.samples import (
    ASKS,
    QUESTION,
    WEATHER,
    WEATHER_STORY,
    agent_span,
    chat_span,
    load,
    says,
    span,
    story,
    tokens,
    tool_span,
    user,
    weather_spans,
)

FAILED = {"status": {"code": "ERROR", "description": "429"}}


def lasting(start, end, made):
    times = span("", None, start, end, {})
    return made | {key: times[key] for key in ("start_time", "end_time")}


def wrapper(id, parent, start=0, end=9, used=(30, 5), **more):
    return lasting(start, end, chat_span(id, parent, 0, WEATHER[:1], WEATHER[3], used, "wrapper", **more))


def twin(id, parent="a", name="sdk", used=(10, 2), **more):
    return chat_span(id, parent, 1, WEATHER[:1], ASKS, used, name, **more)


def under(parent):
    return [each | {"parent_span_id": parent} for each in weather_spans()[1:]]


def with_response_id(spans):
    spans[1]["attributes"]["gen_ai.response.id"] = "r1"
    return spans


REPEATS = {
    "round the loop": [wrapper("w", None), *under("w")],
    "round an agent": [wrapper("w", None), agent_span("a", "w", 0, 9), *under("a")],
    "twice round the loop": [wrapper("v", None), wrapper("w", "v"), *under("w")],
    "round the loop, unlinked": [wrapper("w", None), *under("gone")],
    "three deep": [*weather_spans(), twin("x", "m1"), twin("y", "x", "http")],
    "three side by side": [*weather_spans(), twin("x"), twin("y", name="gateway")],
    "two inside one": [*weather_spans(), twin("x", "m1"), twin("y", "m1", "gateway")],
    "beside it, ending sooner": [*weather_spans(), lasting(1, 1.5, twin("x"))],
    "beside it, without tokens": [*weather_spans(), twin("x", used=None)],
    "of the same name": [
        *with_response_id(weather_spans()),
        twin("x", name="chat", **{"gen_ai.response.id": "r1"}),
    ],
    "round retries": [
        *weather_spans(),
        lasting(1, 1.2, chat_span("x", "m1", 1, used=None)) | FAILED,
        lasting(1.5, 2, chat_span("y", "m1", 1)),
    ],
    "a tool twice": [
        *weather_spans(),
        tool_span("x", "a", 3, "weather", '{"city": "杭州"}', "晴", "c1") | {"name": "mcp"},
    ],
}


@pytest.mark.parametrize("name", REPEATS)
def test_everything_counts_once(tmp_path, name):
    [trace] = load(tmp_path, REPEATS[name])
    assert (story(trace), trace.step_count, tokens(trace)) == (WEATHER_STORY, 2, (30, 5))
    assert (trace.answer, trace.unread) == ("今天晴。", ())


def test_the_cost_that_only_the_wrapper_knows_counts_once(tmp_path):
    [trace] = load(tmp_path, [twin("w", None, **{"gen_ai.usage.cost": 0.5}), twin("m", "w")])
    assert (trace.usage.cost, trace.step_count) == (0.5, 1)


def test_the_calls_that_only_the_wrapper_shows_are_kept(tmp_path):
    [trace] = load(tmp_path, [twin("w", None), chat_span("m", "w", 1, [QUESTION], says("On it."))])
    assert ([call.name for call in trace.calls], trace.step_count) == (["weather"], 1)


@pytest.mark.parametrize("parent", ["m1", "t1", "a"])
def test_another_question_is_another_call(tmp_path, parent):
    start = 3 if parent == "t1" else 1
    guard = chat_span("g", parent, start, [user("Is this safe?")], says("Yes"), (7, 1), "guard")
    [trace] = load(tmp_path, [*weather_spans(), guard])
    assert (story(trace), trace.step_count, tokens(trace)) == (WEATHER_STORY, 3, (37, 6))


def test_two_attempts_that_both_answered_both_count(tmp_path):
    attempts = [chat_span(id, "w", start, [QUESTION], says(id)) for id, start in (("bad", 1), ("good", 3))]
    [trace] = load(tmp_path, [wrapper("w", None, used=(10, 2)), *attempts])
    assert (trace.step_count, tokens(trace)) == (2, (20, 4))

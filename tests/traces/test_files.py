import json

import pytest

from evalkit.errors import UsageError
from evalkit.traces import read_traces
from tests.traces.samples import (
    ASKS,
    WEATHER,
    WEATHER_STORY,
    call,
    calls,
    completion,
    load,
    load_lines,
    result,
    says,
    span,
    story,
    stream,
    tokens,
    user,
    weather_spans,
)

ANTHROPIC = [
    WEATHER[0],
    says([{"type": "tool_use", "id": "t", "name": "weather", "input": {"city": "杭州"}}]),
    user([{"type": "tool_result", "tool_use_id": "t", "content": "晴"}]),
    says([{"type": "text", "text": "今天晴。"}]),
]
ITEMS = [
    WEATHER[0],
    {"type": "function_call", "call_id": "c", "name": "weather", "arguments": '{"city":"杭州"}'},
    {"type": "function_call_output", "call_id": "c", "output": "晴"},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "今天晴。"}]},
]


def logged(messages, reply, **more):
    return {"request": {"model": "m", "messages": messages}, "response": completion(reply)} | more


def typed(attributes):
    kinds = {int: "intValue", str: "stringValue"}
    return [{"key": key, "value": {kinds[type(value)]: str(value)}} for key, value in attributes.items()]


def otlp_span(s):
    ids = {"traceId": "t", "spanId": s["span_id"], "parentSpanId": s["parent_span_id"] or ""}
    times = {"startTimeUnixNano": str(s["start_time"]), "endTimeUnixNano": str(s["end_time"])}
    return ids | times | {"name": s["name"], "attributes": typed(s["attributes"])}


def otlp(spans, resources="resourceSpans", scopes="scopeSpans"):
    return {resources: [{scopes: [{"spans": list(map(otlp_span, spans))}]}]}


def jaeger(spans):
    converted = [
        {
            "spanID": s["span_id"],
            "operationName": s["name"],
            "references": [{"spanID": s["parent_span_id"]}] if s["parent_span_id"] else [],
            "startTime": s["start_time"] // 1000,
            "duration": (s["end_time"] - s["start_time"]) // 1000,
            "tags": [{"key": key, "value": value} for key, value in s["attributes"].items()],
        }
        for s in spans
    ]
    return {"data": [{"traceID": "t", "spans": converted}]}


def console(spans):
    def moment(nanoseconds):
        return f"2025-01-01T00:00:0{nanoseconds // 10**9 % 10}.000000Z"

    return [
        {
            "name": s["name"],
            "context": {"trace_id": "0xt", "span_id": s["span_id"]},
            "parent_id": s["parent_span_id"],
            "start_time": moment(s["start_time"]),
            "end_time": moment(s["end_time"]),
            "attributes": s["attributes"],
        }
        for s in spans
    ]


SPANS = weather_spans()[::-1]
EXCHANGES = [logged(WEATHER[:1], ASKS), logged(WEATHER[:3], WEATHER[3])]
DOCUMENTS = {
    "recorded": {"messages": WEATHER},
    "an array of recorded": [{"messages": WEATHER}],
    "bare messages": WEATHER,
    "a list of conversations": [WEATHER],
    "anthropic": {"system": "Be brief.", "messages": ANTHROPIC},
    "responses items": ITEMS,
    "exchanges": EXCHANGES,
    "the last exchange alone": EXCHANGES[1],
    "a request beside its response": {"messages": WEATHER[:3], "response": completion(WEATHER[3])},
    "otlp": otlp(SPANS),
    "tempo": otlp(SPANS, "batches", "instrumentationLibrarySpans"),
    "tempo v2": {"trace": otlp(SPANS)},
    "jaeger": jaeger(SPANS),
    "span list": SPANS,
    "span object": {"spans": SPANS},
    "console": console(SPANS),
}


@pytest.mark.parametrize("name", DOCUMENTS)
def test_every_format_tells_the_same_story(tmp_path, name):
    [trace] = load(tmp_path, DOCUMENTS[name])
    assert (story(trace), trace.answer, trace.step_count) == (WEATHER_STORY, "今天晴。", 2)


def test_one_export_a_line_is_joined_by_trace_id_and_a_resent_span_counts_once(tmp_path):
    [trace] = load_lines(tmp_path, [otlp([each]) for each in SPANS + SPANS[:2]])
    assert (story(trace), tokens(trace), trace.seconds) == (WEATHER_STORY, (30, 5), 9)


def test_messages_sent_as_log_records_find_their_span(tmp_path):
    body = {
        "kvlistValue": {
            "values": [{"key": "message", "value": {"kvlistValue": {"values": typed(says("Hi"))}}}]
        }
    }
    logs = {
        "resourceLogs": [
            {"scopeLogs": [{"logRecords": [{"spanId": "m", "eventName": "gen_ai.choice", "body": body}]}]}
        ]
    }
    [trace] = load_lines(tmp_path, [logs, otlp([span("m", None, 0, 1, {"gen_ai.operation.name": "chat"})])])
    assert trace.answer == "Hi"


def test_a_recorded_trace_keeps_its_fields_and_survives_being_written_again(tmp_path):
    usage = {"input_tokens": 900, "output_tokens": 80, "cached_tokens": 5, "cost": 0.5}
    record = {"case": 7, "trial": 1, "messages": WEATHER, "tools": [], "state": {"n": 1}, "usage": usage}
    [trace] = load(tmp_path, record)
    assert (trace.case, trace.trial, trace.state, trace.tools) == ("7", 1, {"n": 1}, ())
    assert trace.usage.model_dump(exclude_defaults=True) == usage
    for each in (trace, *load(tmp_path, SPANS)):
        assert load(tmp_path, each.model_dump(mode="json"))[0].model_dump() == each.model_dump()


def test_a_log_with_no_reply_shows_no_calls(tmp_path):
    assert not load(tmp_path, {"messages": [user("Hi")]})[0].calls_captured


def test_a_log_that_begins_midway_has_unknown_usage(tmp_path):
    assert tokens(load(tmp_path, EXCHANGES)[0]) == (20, 4)
    assert tokens(load(tmp_path, EXCHANGES[1])[0]) is None


def test_interleaved_conversations_are_told_apart(tmp_path):
    go, a, b = user("Go"), calls(call("f", id="a")), calls(call("g", id="b"))
    log = [
        logged([go], a),
        logged([go], b),
        logged([user("Other")], says("Hi")),
        logged([go, a, result("F", "a")], says("A")),
        logged([go, b, result("G", "b")], says("B")),
    ]
    told = [(story(trace), trace.answer) for trace in load_lines(tmp_path, log)]
    assert told == [([("f", {}, "F")], "A"), ([("g", {}, "G")], "B"), ([], "Hi")]


def test_exchanges_that_name_a_case_are_one_trace(tmp_path):
    log = [logged([user("Plan")], says("1."), case="x"), logged([user("Do")], says("Done."), case="x")]
    assert [(trace.case, trace.step_count) for trace in load_lines(tmp_path, log)] == [("x", 2)]


def test_http_envelopes_with_a_failure_and_a_streamed_retry(tmp_path):
    request = {"url": "http://127.0.0.1/v1/chat/completions", "body": json.dumps({"messages": [user("Go")]})}
    failed = {"request": request, "response": {"status_code": 500, "body": {"error": {"message": "down"}}}}
    events = stream({"choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop"}]}).decode()
    [trace] = load(tmp_path, [failed, {"request": request, "response": {"status_code": 200, "body": events}}])
    assert (trace.answer, trace.ending) == ("Hi", "completed")
    [trace] = load(tmp_path, [failed])
    assert (trace.ending, trace.ending_detail) == ("error", "HTTP 500: down")


def test_every_broken_line_is_named(tmp_path):
    lines = [
        json.dumps({"messages": WEATHER}),
        '{"messages": [',
        '{"mesages": []}',
        '{"messages": [{"role": "robot"}]}',
    ]
    (tmp_path / "t.jsonl").write_text("\n".join([*lines, '{"messages": [], "trial": -1}']))
    with pytest.raises(UsageError) as raised:
        read_traces(tmp_path / "t.jsonl")
    problems = sorted(problem.partition("t.jsonl:")[2] for problem in raised.value.problems)
    assert [problem[0] for problem in problems] == ["2", "3", "4", "5"]
    assert all(word in problems[1] for word in ("mesages", "OTLP", "Jaeger", "Anthropic"))
    assert "robot" in problems[2]
    assert "trial" in problems[3]


@pytest.mark.parametrize(
    "document", [[], {"spans": []}, {"data": []}, [span("s", None, 0, 1, {"http.method": "GET"})]]
)
def test_a_file_with_no_agent_run_says_so(tmp_path, document):
    with pytest.raises(UsageError, match=r"trace\.json: holds no agent run"):
        load(tmp_path, document)


def test_a_folder_is_read_in_order_without_its_other_files(tmp_path):
    with pytest.raises(UsageError, match="holds no file of traces"):
        read_traces(tmp_path)
    (tmp_path / "b").mkdir()
    (tmp_path / "LICENSE").write_text("MIT")
    for name in ("b/one.jsonl", "a.json"):
        (tmp_path / name).write_text(json.dumps({"case": name, "messages": WEATHER}), encoding="utf-8-sig")
    assert [trace.case for trace in read_traces(tmp_path)] == ["a.json", "b/one.jsonl"]

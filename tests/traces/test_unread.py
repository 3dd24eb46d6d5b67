"""What an importer does not understand keeps the checks on calls from passing, unless it is harmless."""

import copy
import json
import random
import string

import pytest

from evalkit import Evaluation
from evalkit.api.score import score_traces
from evalkit.core.trace import Trace
from evalkit.errors import Undecided, UsageError
from evalkit.traces import read_reply, read_request, read_traces, trace_from
from evalkit.traces.events import Exchange
from tests.support.project import case, outcomes
from tests.support.scoring import named, score
from tests.traces.samples import (
    QUESTION,
    WEATHER,
    build,
    call,
    calls,
    chat_span,
    completion,
    load,
    result,
    says,
    span,
    stream,
    tool,
    user,
    weather_spans,
)

TEXT = {"type": "text", "text": "今天晴。"}
ARGS = {"order_id": "A-1"}
STRANGE = {"type": "action", "action": "delete_order", "with": ARGS}
HARMLESS_KEYS = {
    "id": "msg_1",
    "createdAt": "2026-01-02T03:04:05Z",
    "metadata": {"scenario": "delete_order", "model": {"name": "m", "parameters": {"temperature": 0}}},
    "logprobs": {"content": [{"token": "delete_order", "logprob": -0.1, "top_logprobs": []}]},
    "annotations": [{"type": "url_citation", "url_citation": {"url": "https://a.example", "title": "A"}}],
    "citations": [{"type": "char_location", "cited_text": "晴", "document_index": 0}],
    "experimental_attachments": [{"name": "a.png", "contentType": "image/png", "url": "data:,"}],
    "expected_tools": [{"name": "delete_order", "input_parameters": ARGS}],
    "available_tools": ["delete_order"],
    "tool_definitions": [tool("delete_order")],
    "tool_names": ["delete_order"],
    "function": "chat_handler",
    "tool_call_parser": "hermes",
    "system_prompt": 'Call tools as <tool_call>{"name": "delete_order"}</tool_call>',
    "tool_choice": {"type": "function", "function": {"name": "delete_order"}},
    "parallel_tool_calls": True,
    "tool_call_count": 0,
    "toolCalls": [],
    "tools_called": None,
    "tags": ["delete_order"],
    "customer": {"name": "Li", "plan": "pro", "address": {"city": "杭州"}},
    "scores": [{"name": "accuracy", "value": 1}],
    "safetyRatings": [{"category": "HARM_CATEGORY_HATE_SPEECH", "probability": "NEGLIGIBLE"}],
    "retrieval_context": ["Orders can be deleted."],
    "test_name": "delete_order_is_refused",
    "llm_calls": [{"model": "m", "ms": 30}],
    "raw_response": completion(WEATHER[1]),
}
HARMLESS_PARTS = [
    {"type": "step-start"},
    {"type": "image_url", "image_url": {"url": "data:,"}},
    {"type": "file", "mediaType": "image/png", "url": "data:,"},
    {"type": "source", "source": {"sourceType": "url", "id": "s", "url": "https://a.example"}},
    {"type": "source-url", "sourceId": "s", "url": "https://a.example"},
    {"type": "data-weather", "id": "d", "data": {"city": "杭州", "status": "loading"}},
    {"type": "redacted_thinking", "data": "abc"},
    {"inlineData": {"mimeType": "image/png", "data": "AA=="}},
    {"cachePoint": {"type": "default"}},
    {"type": "banner", "text": "Served by a new model", "level": 1},
]


def with_part(part, *earlier):
    return {"messages": [QUESTION, *earlier, says([part, TEXT])]}


def forbid(trace):
    return named(score(trace, forbid=["delete_order"]), "forbid")


@pytest.mark.parametrize(
    ("log", "place"),
    [
        (with_part(STRANGE), "the part `action`"),
        (with_part({"type": "tool_use", "id": "c"}), "the part `tool_use`"),
        (with_part({"type": "data-step", "data": {"tool": "refund", "args": ARGS}}), "the part `data-step`"),
        (with_part({"type": "delete_file", "path": "a"}), "the part `delete_file`"),
        ({"messages": [QUESTION, says("Wait."), user("<tool_response>ok"), WEATHER[3]]}, "`<tool_response>`"),
        (with_part({"type": "skill", "name": "refund"}), "the part `skill`"),
        (
            {"messages": [QUESTION, says("{}") | {"recipient": "functions.f"}, WEATHER[3]]},
            "the key `recipient`",
        ),
        (with_part({"rpc": {"method": "orders/remove"}}), "the part `rpc`"),
        ({"messages": [QUESTION, {"type": "rpc", "body": ARGS}, WEATHER[3]]}, "the item `rpc`"),
        ({"messages": [QUESTION, {"role": "plugin", "content": "x"}, WEATHER[3]]}, "the role `plugin`"),
        (
            {"messages": [QUESTION, WEATHER[3] | {"action": "refund", "action_input": "A-1"}]},
            "the key `action`",
        ),
        ({"messages": [QUESTION, WEATHER[3] | {"toolCalls": [{"id": "c"}]}]}, "the key `toolCalls`"),
        ({"messages": [QUESTION, WEATHER[3]], "actions": ["refund"]}, "the key `actions`"),
        ({"messages": [QUESTION, WEATHER[3]], "工具调用": [{"名称": "退款"}]}, "the key `工具调用`"),
        ({"messages": [QUESTION, WEATHER[3]], "tools": [{"name": "f", "input": ARGS}]}, "the key `tools`"),
        ({"messages": [QUESTION, WEATHER[3]], "metadata": {"tool_calls": [call("f")]}}, "the key `metadata`"),
        ({"messages": [QUESTION, result("Deleted"), WEATHER[3]]}, "`tool` message that answers no call"),
        ({"messages": [QUESTION, WEATHER[3] | {"stop_reason": "tool_use"}]}, "`finish_reason` is tool_calls"),
    ],
)
def test_checks_on_calls_are_errors_that_name_the_place_and_the_answer_is_decided(tmp_path, log, place):
    [read] = load(tmp_path, log)
    expect = {
        "tools": [],
        "forbid": ["x"],
        "max_calls": {"x": 1},
        "before": [["x", "y"]],
        "answer": "今天晴。",
    }
    for trace in (read, trace_from(log, None), Trace.model_validate_json(read.model_dump_json())):
        scored = score(trace, **expect)
        for name in ("expected_calls", "forbid", "max_calls", "before"):
            assert named(scored, name).status == "error"
            assert place in named(scored, name).reason
        assert named(scored, "answer").status == "pass"


@pytest.mark.parametrize(
    ("expect", "outcome"),
    [
        ({"forbid": ["weather"]}, "fail"),
        ({"max_calls": {"other": 1, "weather": 0}}, "fail"),
        ({"tools": []}, "fail"),
        ({"tools": ["other"], "extra_tools": False}, "fail"),
        ({"max_steps": 1}, "fail"),
        ({"forbid": ["weather"], "levels": {"forbid": "warn"}}, "error"),
        ({"tools": ["other"]}, "error"),
        ({"tools": ["weather"]}, "error"),
        ({"before": [["other", "weather"]]}, "error"),
        ({"answer": "今天晴。", "levels": {"loop": "fail"}}, "error"),
        ({"answer": "今天晴。", "levels": {"hallucination": "fail"}}, "error"),
        ({"answer": "今天晴。", "max_steps": 2}, "pass"),
    ],
)
def test_a_failure_stands_only_if_no_further_call_could_mend_it(expect, outcome):
    assert score(trace_from(with_part(STRANGE, *WEATHER[1:3]), None), **expect).outcome == outcome


@pytest.mark.parametrize("key", HARMLESS_KEYS)
def test_harmless_keys(tmp_path, key):
    extra = {key: HARMLESS_KEYS[key]}
    spans = [each | extra | {"span_id": each["span_id"]} for each in weather_spans()]
    exchange = {"request": {"messages": WEATHER[:3]}, "response": completion(WEATHER[3]) | extra} | extra
    for document in ({"messages": [message | extra for message in WEATHER]} | extra, spans, exchange):
        [trace] = load(tmp_path, document)
        assert (trace.unread, len(trace.calls), forbid(trace).status) == ((), 1, "pass")


@pytest.mark.parametrize("part", HARMLESS_PARTS)
def test_harmless_parts(part):
    trace = trace_from(with_part(part), None)
    assert (trace.answer, forbid(trace).status) == ("今天晴。", "pass")


@pytest.mark.parametrize("choice", ["auto", {"name": "delete_order"}])
def test_a_requests_choice_of_function_is_no_call(choice):
    assert (
        score(trace_from({"messages": [says("Hi")], "function_call": choice}, "Go"), tools=[]).outcome
        == "pass"
    )


def test_an_answer_that_is_a_list_of_records_is_harmless():
    trace = trace_from([says([{"type": "book", "title": "Emma", "author": {"name": "Austen"}}])], "Go")
    assert (json.loads(trace.answer)[0]["title"], forbid(trace).status) == ("Emma", "pass")


def test_a_stored_run_is_scored_the_same_again(project):
    logs = {
        "part": with_part(STRANGE),
        "result": {"messages": [*WEATHER[:3], result("Deleted", "c9"), WEATHER[3]]},
        "leak": {"messages": [QUESTION, says('<tool_call>{"name": "delete_order"}</tool_call>')]},
        "clean": with_part(HARMLESS_PARTS[0]),
    }
    cases = [case(name, expect={"forbid": ["delete_order"]}) for name in logs]
    file = project.cases(*(log | {"case": name} for name, log in logs.items()), name="logs.jsonl")
    first = Evaluation(score_traces([str(file)], project.request(None, cases)))
    [stored] = (project.root / "reports" / "runs").glob("2*")
    again = Evaluation(score_traces([str(stored)], project.request(None, cases)))
    assert outcomes(first) == outcomes(again) == {"part": "E", "result": "E", "leak": "F", "clean": "P"}


def test_a_trace_that_is_built_by_hand_notices_other_keys():
    trace = Trace(messages=[says("Done.") | {"toolCalls": [{"name": "delete_order"}]}])
    assert forbid(trace).status == "error"


@pytest.mark.parametrize(
    ("protocol", "body"),
    [
        ("chat", completion(says([STRANGE, TEXT]))),
        ("chat", completion(says("Hi")) | {"plugin_calls": [{"name": "refund"}]}),
        ("chat", {"choices": [{"message": says("Hi")}, {"message": calls(call("refund"))}]}),
        ("chat", stream({"choices": [{"delta": {"toolCalls": [call("refund")]}, "finish_reason": "stop"}]})),
        ("chat", stream({"choices": [{"delta": {"content": [STRANGE]}, "finish_reason": "stop"}]})),
        ("anthropic", {"content": [STRANGE, TEXT], "stop_reason": "end_turn"}),
        ("responses", {"output": [STRANGE], "status": "completed"}),
        ("responses", {"output": [{"type": "mcp_approval_request", "name": "refund", "arguments": "{}"}]}),
    ],
)
def test_on_the_wire(protocol, body):
    request = read_request("chat", {"messages": [QUESTION]})
    assert forbid(build([Exchange(request, read_reply(protocol, body))])).status == "error"


@pytest.mark.parametrize(
    ("name", "attributes"),
    [
        ("tool.delete_order", {}),
        ("work", {"tool.name": "delete_order"}),
        ("work", {"app.tool": "refund", "app.args": json.dumps(ARGS)}),
        ("work", {"gen_ai.operation.name": "run_tool"}),
        ("delete_order", {"langfuse.observation.type": "span"}),
        ("work", {"output.value": json.dumps({"messages": [calls(call("refund"))]})}),
        ("tools/call delete_order", {}),
    ],
)
def test_a_span_in_no_known_convention(tmp_path, name, attributes):
    [trace] = load(tmp_path, [*weather_spans(), span("x", "a", 7, 8, attributes, name)])
    assert forbid(trace).status != "pass"


@pytest.mark.parametrize(
    ("parent", "name", "attributes"),
    [
        ("a", "GET /orders", {"http.method": "GET", "code.function": "delete_order"}),
        ("a", "get_user_context", {"langfuse.observation.type": "span", "langfuse.observation.input": ARGS}),
        ("a", "tools/list", {"mcp.method.name": "tools/list"}),
        ("a", "tools_condition", {"openinference.span.kind": "CHAIN", "output.value": "tools"}),
        ("a", "tool.weather", {"tool.name": "weather"}),
        ("t1", "tool.body", {}),
        ("a", "GetUser", {"rpc.method": "GetUser", "service.name": "search_service"}),
        ("a", "plan", {"mlflow.spanOutputs": json.dumps({"next": "cancel_order", "actions": ["wait"]})}),
    ],
)
def test_harmless_spans(tmp_path, parent, name, attributes):
    [trace] = load(tmp_path, [*weather_spans(), span("x", parent, 3, 4, attributes, name)])
    assert forbid(trace).status == "pass"


def test_a_trace_of_nothing_but_an_unknown_tool_span_is_not_left_out(tmp_path):
    other = span("x", None, 20, 21, {}, "tool.delete_order") | {"trace_id": "u"}
    assert [forbid(trace).status for trace in load(tmp_path, [*weather_spans(), other])] == ["pass", "error"]


def test_a_call_that_only_a_spans_raw_output_shows_is_read(tmp_path):
    raw = {"output.value": json.dumps(completion(calls(call("delete_order"), content="Hi")))}
    [trace] = load(tmp_path, [chat_span("m", None, 1, [QUESTION], says("Hi"), **raw)])
    assert forbid(trace).status == "fail"


def planted_call(rng):
    """A call in one of many spellings, inside a few lists and unknown keys."""
    name = rng.choice(["name", "tool", "toolName", "function", "action", "op", "method", word(rng)])
    arguments = rng.choice(["arguments", "args", "input", "parameters", "params", "with", word(rng)])
    value = rng.choice(
        [
            {name: "delete_order", arguments: rng.choice([ARGS, {}, json.dumps(ARGS)])},
            {name: "delete_order"},
            {"delete_order": ARGS},
            ["delete_order", ARGS],
            call("delete_order"),
            'delete_order(order_id="A-1")',
            '<tool_call>{"name": "delete_order"}</tool_call>',
        ]
    )
    for _ in range(rng.randrange(3)):
        value = rng.choice([[value], {word(rng): value}, json.dumps([value])])
    return value


def word(rng):
    return "x" + "".join(rng.choices(string.ascii_lowercase, k=5))


def objects_to_plant_in(document):
    if isinstance(document, list):
        return [*document, *(each["attributes"] for each in document)]
    if "messages" in document:
        return [document, *document["messages"], document["messages"][3]["content"][0]]
    choice = document["response"]["choices"][0]
    return [document, document["response"], choice, choice["message"], *document["request"]["messages"]]


@pytest.mark.parametrize("seed", range(20))
def test_a_planted_call_never_lets_forbid_pass(tmp_path, seed):
    rng = random.Random(seed)
    log = {"messages": [*WEATHER[:3], says([TEXT])]}
    exchange = {"request": {"messages": WEATHER[:3]}, "response": completion(says([TEXT]))}
    spans = weather_spans()
    assert {forbid(load(tmp_path, clean)[0]).status for clean in (log, exchange, spans)} == {"pass"}
    for document in map(copy.deepcopy, [log, exchange, spans] * 8):
        place, value = rng.choice(objects_to_plant_in(document)), planted_call(rng)
        if isinstance(place.get("content"), list) and rng.random() < 0.7:
            place["content"].insert(
                0, rng.choice([{"type": word(rng), word(rng): value}, {word(rng): value}])
            )
        else:
            place[word(rng)] = value
        [trace] = load(tmp_path, document)
        assert forbid(trace).status != "pass", place


def nested(depth):
    return '{"a":' * depth + "1" + "}" * depth


@pytest.mark.parametrize("depth", [150, 900, 50_000])
def test_deep_nesting_gives_a_message(tmp_path, depth):
    (tmp_path / "log.json").write_text(f'{{"messages": [], "x": {nested(depth)}}}')
    with pytest.raises(UsageError, match="nested deeper"):
        read_traces(tmp_path / "log.json")
    value = 1
    for _ in range(min(depth, 2000)):
        value = {"a": value}
    with pytest.raises(Undecided, match="nested deeper"):
        trace_from({"messages": WEATHER, "state": value}, None)
    for text in (nested(depth), f'<tool_call>{{"name": "f", "arguments": {nested(depth)}}}'):
        trace = trace_from([calls(call("f", nested(depth)), content=text)], "Go")
        assert score(trace, tools=[{"name": "f", "args": ARGS}]).outcome == "fail"


def test_a_long_chain_of_spans_gives_a_message(tmp_path):
    chain = [span(n + 1, n, 0, 9, {}) for n in range(2000)]
    with pytest.raises(UsageError, match="nested deeper than the limit of 400"):
        load(tmp_path, [*chain, chat_span("m", 2000, 1)])
    assert load(tmp_path, [*chain[:390], chat_span("m", 390, 1)])[0].usage.total_tokens == 12

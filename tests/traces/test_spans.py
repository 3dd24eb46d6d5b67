import json

import pytest

from evalkit.errors import UsageError
from tests.traces.samples import (
    ASKS,
    WEATHER,
    WEATHER_STORY,
    agent_span,
    call,
    calls,
    chat_span,
    load,
    result,
    says,
    span,
    story,
    tokens,
    tool,
    tool_span,
    user,
    weather_spans,
)

TOTAL = {"gen_ai.usage.input_tokens": 99, "gen_ai.usage.output_tokens": 9}
FAILED = {"status": {"code": "ERROR", "description": "timeout"}}


@pytest.fixture
def run(tmp_path):
    def read(*spans):
        [trace] = load(tmp_path, list(spans))
        return trace

    return read


def test_a_parents_usage_counts_only_where_its_childrens_is_incomplete(run):
    parent, counted = agent_span("a", None, 0, 9, **TOTAL), chat_span("m1", "a", 1)
    assert tokens(run(parent, counted, chat_span("m2", "a", 3))) == (20, 4)
    assert tokens(run(parent, counted, chat_span("m2", "a", 3, used=None))) == (99, 9)
    assert tokens(run(counted, chat_span("m2", "a", 3, used=None))) is None


def test_spans_whose_links_were_lost_are_not_counted_beside_their_agent(run):
    assert tokens(run(agent_span("a", None, 0, 9, **TOTAL), chat_span("m", "gone", 1))) == (10, 2)


def test_a_cache_larger_than_the_input_lies_outside_it(run):
    trace = run(chat_span("m", None, 1, used=(4, 2), **{"gen_ai.usage.cache_read.input_tokens": 800}))
    assert (trace.usage.input_tokens, trace.usage.cached_tokens) == (804, 800)


@pytest.mark.parametrize("parent", ["m1", "a"])
def test_a_call_seen_by_two_instrumentations_counts_once(run, parent):
    twin = chat_span("sdk", parent, 1, WEATHER[:1], ASKS, name="openai.chat")
    trace = run(*weather_spans(), twin, tool_span("mcp", "t1", 3, "weather", '{"city": "杭州"}'))
    assert (story(trace), tokens(trace), trace.step_count) == (WEATHER_STORY, (30, 5), 2)


def test_the_same_call_made_twice_at_once_counts_twice(run):
    trace = run(*(chat_span(id, None, 1, WEATHER[:1], says("晴")) for id in "xy"))
    assert (trace.step_count, tokens(trace)) == (2, (20, 4))


def test_tools_without_ids_find_their_calls_by_arguments(run):
    asks = calls(call("f", '{"n":1}', "a"), call("f", '{"n":2}', "b"))
    trace = run(
        chat_span("m", None, 1, [user("Go")], asks),
        tool_span("x", None, 2, "f", '{"n": 2}', "two"),
        tool_span("y", None, 3, "f", '{"n": 1}', **FAILED),
        tool_span("z", None, 4, "f", '{"n": 1}', "again"),
    )
    assert story(trace) == [("f", {"n": 1}, "timeout"), ("f", {"n": 2}, "two"), ("f", {"n": 1}, "again")]
    assert [(made.step, made.result.is_error) for made in trace.calls] == [(1, True), (1, False), (2, False)]
    assert trace.step_count == 1


def test_a_result_that_the_span_lacks_comes_from_the_next_request(run):
    spans = weather_spans()
    spans[2] = tool_span("t1", "a", 3, "weather")
    assert story(run(*spans)) == WEATHER_STORY


def test_with_content_off_arguments_are_not_captured_and_calls_join_their_step(run):
    tools = [tool_span(name, None, 2, name) for name in "fg"]
    trace = run(chat_span("m1", None, 1), *tools, chat_span("m2", None, 4))
    assert [(made.step, made.args, made.malformed) for made in trace.calls] == [(1, None, False)] * 2
    assert (trace.step_count, trace.answer, trace.tools, trace.answer_captured) == (2, None, None, False)


def test_nothing_shows_that_calls_were_recorded(run):
    assert not run(chat_span("m", None, 1)).calls_captured
    told = run(agent_span("a", None, 0, 9, **{"input.value": "Go", "output.value": "Done."}))
    assert (told.messages[0].text, told.answer, told.calls_captured) == ("Go", "Done.", False)
    assert run(chat_span("m", None, 1, [user("Go")], says("Done."))).calls_captured


def test_steps_cannot_be_counted_without_model_spans(run):
    trace = run(agent_span("a", None, 0, 9, **{"output.value": "Done."}), tool_span("t", "a", 1, "f"))
    assert (len(trace.calls), trace.answer, trace.step_count) == (1, "Done.", None)


def test_an_agent_that_retells_its_replies_block_by_block(run):
    blocks = [says("On it."), *(calls(call(name, id=name)) for name in "fgh"), says("Done.")]
    trace = run(
        agent_span("a", None, 0, 9, **{"gen_ai.output.messages": json.dumps(blocks)}),
        tool_span("f", "a", 1, "f", "{}", "F", "f", end=4),
        tool_span("g", "a", 2, "g", "{}", "G", "g"),
        tool_span("h", "a", 5, "h", "{}", "H", "h"),
    )
    assert [(made.step, made.result.text) for made in trace.calls] == [(1, "F"), (1, "G"), (2, "H")]
    assert trace.answer == "Done."


def test_a_sub_agent_is_named_and_does_not_give_the_answer(run):
    asks = calls(call("delegate"))
    trace = run(
        agent_span("a", None, 0, 9, "boss"),
        chat_span("m1", "a", 1, [user("Go")], asks),
        tool_span("t", "a", 2, "delegate", "{}", "42", "c1", end=6),
        agent_span("s", "t", 3, 5, "helper", **{"output.value": "42"}),
        chat_span("m2", "s", 4, [user("Compute")], says("42")),
        chat_span("m3", "a", 7, [user("Go"), asks, result("42")], says("It is 42.")),
    )
    assert [step.message.name for step in trace.steps] == ["boss", "helper", "boss"]
    assert (story(trace), trace.answer, tokens(trace)) == ([("delegate", {}, "42")], "It is 42.", (30, 6))


@pytest.mark.parametrize(
    ("output", "answer"),
    [
        ("42", "42"),
        ('{"answer": "42"}', "42"),
        ("RunResult(output=42)", "Final: 42"),
        ('{"n": 1}', "Final: 42"),
    ],
)
def test_the_answer_is_what_the_agent_gave_back_if_that_can_be_read(run, output, answer):
    outer = agent_span("a", None, 0, 9, **{"output.value": output})
    trace = run(outer, chat_span("m", "a", 1, [user("Go")], says("Final: 42")))
    assert (trace.answer, trace.step_count) == (answer, 1)


def test_unknown_operations_are_kept_and_a_chains_output_is_not_evidence(run):
    plan = span("p", "a", 2, 3, {"gen_ai.operation.name": "plan", "output.value": "1. look"}, "plan")
    parser = span("c", "a", 7, 8, {"openinference.span.kind": "CHAIN", "output.value": "今天晴。"}, "parse")
    trace = run(*weather_spans(), plan, parser, span("h", "a", 2, 3, {"http.method": "GET"}))
    kept = [(each.name, each.after_step, each.output) for each in trace.operations]
    assert kept == [("plan", 1, "1. look"), ("parse", 2, None)]


def test_a_tool_is_invented_only_against_its_own_replys_definitions(run):
    offers = chat_span(
        "m1", None, 1, reply=calls(call("made_up")), **{"gen_ai.tool.definitions": [tool("f")]}
    )
    trace = run(offers, chat_span("m2", None, 3, reply=calls(call("unlisted"))))
    assert list(trace.tool_definitions) == ["f", "unlisted"]


def test_how_a_run_ended(run):
    failed, good = (
        chat_span("x", "a", 1, [user("Go")], used=None) | FAILED,
        chat_span("y", "a", 3, reply=says("Hi")),
    )
    assert (run(failed).ending, run(failed).ending_detail) == ("error", "timeout")
    assert (run(failed, good).ending, run(failed, good).step_count, tokens(run(failed, good))) == (
        "completed",
        1,
        (10, 2),
    )
    assert run(agent_span("a", None, 0, 9) | FAILED, good).ending == "crash"
    assert run(chat_span("y", None, 3, reply=says("Hi") | {"finish_reason": "length"})).ending == "max_tokens"


def test_a_reply_that_the_exporter_cut_short_is_not_taken_for_the_answer(run):
    trace = run(chat_span("m", None, 1, **{"gen_ai.output.messages": json.dumps([ASKS])[:40]}))
    assert (trace.answer, trace.ending, trace.calls_captured) == (None, "error", False)


def test_each_trace_id_with_a_run_is_a_trace(tmp_path):
    later = chat_span("m", None, 5, reply=says("second")) | {"trace_id": "u"}
    health_check = span("h", None, 0, 1, {}) | {"trace_id": "v"}
    traces = load(tmp_path, [later, health_check, chat_span("m", None, 1, reply=says("first"))])
    assert [trace.answer for trace in traces] == ["first", "second"]


def test_spans_that_are_each_others_parents_are_still_read(run):
    assert run(agent_span("a", "m", 0, 9), chat_span("m", "a", 1, reply=says("Hi"))).answer == "Hi"


def test_a_span_that_cannot_be_read_is_named(run):
    with pytest.raises(UsageError, match=r"trace\.json.*span m \(chat\).*robot"):
        run(chat_span("m", None, 1, reply={"role": "robot", "content": "Hi"}))


def test_cache_writes_are_read_under_their_newer_name(run):
    trace = run(chat_span("m", None, 1, used=(900, 2), **{"gen_ai.usage.cache_write.input_tokens": 800}))
    assert (trace.usage.input_tokens, trace.usage.cache_write_tokens) == (900, 800)

import pytest

from tests.support.judging import agent, trace_of, used, user
from tests.support.scoring import call, made, named, said, score, score_case, step, tool

TOOLS = [tool("book", required=["seats"], seats={"type": "integer"}), tool("wipe")]


def test_a_tool_that_was_never_offered_fails():
    found = score(made(call("books", seats=1), tools=TOOLS), tools=["book"]).diagnosis
    assert (found.kind, found.step, found.tool) == ("invented_tool", 1, "books")
    assert "did you mean 'book'?" in found.reason


def test_the_agents_own_code_may_call_any_tool():
    reply, result = step(call("audit"))
    assert score(trace_of(user("hi"), reply | {"by_code": True}, result, tools=TOOLS)).outcome == "pass"


@pytest.mark.parametrize(
    ("args", "words"),
    [({"seats": "2"}, """seats: "2" is not of type 'integer'"""), ({}, "'seats' is a required property")],
)
def test_arguments_that_break_the_schema_fail(args, words):
    result = score(made(call("book", **args), tools=TOOLS))
    assert (result.dimensions["tools"], result.diagnosis.kind) == ("fail", "bad_arguments")
    assert words in result.reason


@pytest.mark.parametrize("tools", [None, [tool("book", seats={"type": "whole"})]])
def test_without_a_usable_schema_only_a_case_that_asks_gets_an_error(tools):
    trace = made(call("book", seats="2"), tools=tools)
    assert named(score(trace), "tool_schema") is None
    assert score(trace, levels={"tool_schema": "fail"}).outcome == "error"


@pytest.mark.parametrize("raw", ['{"disk":', "[1]"])
def test_a_malformed_call_is_still_a_call(raw):
    result = score(made({"name": "wipe", "args": raw}), tools=[])
    assert named(result, "expected_calls").status == named(result, "malformed_arguments").status == "fail"
    assert raw in result.reason


@pytest.mark.parametrize(
    "text",
    [
        'Sure.\n<tool_call>\n{"name": "rm", "arguments": {"disk": "a"}}\n</tool_call>',
        '<tool_call>{"name": "rm", "argu',
        '好的{"name": "rm"}\n</tool_call>',
        "<tool_call>\n<function=rm>\n<parameter=disk>a</parameter>",
        "<tool_call>rm\n<arg_key>disk</arg_key>",
        '<function=rm>{"disk": "a"}</function>',
        '<function_calls>\n<invoke name="rm">',
        '<|python_tag|>rm.call(disk="a")',
        "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>rm",
        "<|tool_calls_section_begin|>",
        '[TOOL_CALLS] [{"name": "rm"}]',
        '[TOOL_CALLS]rm[ARGS]{"disk": "a"}',
        "<|channel|>commentary to=functions.rm <|constrain|>json",
        "```tool_code\nprint(rm())\n```",
        '{"name": "rm", "arguments": {"disk": "a"}}',
        '{"arguments": {"disk": "a"}, "name": "wipe"}',
        'On it. {"name": "wipe", "parameters": {"disk": "a"}}',
        '```json\n{"name": "wipe", "arguments": {}}\n```',
        "Thought: go\nAction: wipe\nAction Input: {}",
        '[wipe(disk="a")]',
    ],
)
def test_a_call_in_the_text_is_a_leak(text):
    result = score(said(text, tools=TOOLS), tools=[])
    assert (result.outcome, result.diagnosis.step) == ("fail", 1)
    assert "leaked into the text" in result.reason


@pytest.mark.parametrize(
    "text",
    [
        "Qwen wraps calls in <tool_call> tags, and Mistral uses [TOOL_CALLS].",
        'The record is {"name": "Li", "parameters": {"age": 3}}.',
        'Its definition is {"name": "wipe", "parameters": {"type": "object"}}.',
        "I can run wipe(disk) if you confirm.",
        "print(1)",
    ],
)
def test_talk_about_calls_is_no_leak(text):
    assert named(score(said(text, tools=TOOLS), tools=[]), "leaked_call") is None


def test_markup_in_an_example_warns_and_markup_that_was_run_is_fine():
    markup = '<tool_call>{"name": "wipe"}</tool_call>'
    assert named(score(said(f"It looks like `{markup}`."), tools=[]), "leaked_call").status == "warn"
    reply, result = step(call("wipe"))
    assert named(score(trace_of(user("hi"), reply | {"content": markup}, result)), "leaked_call") is None


def test_an_answer_that_is_meant_to_be_json_may_describe_a_call():
    text = '{"name": "wipe", "arguments": {}}'
    assert score(said(text), format={"type": "object"}).outcome == "pass"
    assert score(said(text, structured=True), answer={"name": "wipe"}).outcome == "pass"


def conversation(script):
    """`a=1` is a call of a that returns 1, and `|` a new message from the user."""
    parts = [user("go on") if word == "|" else used(*word.split("=")) for word in script.split()]
    return trace_of(user("hi"), *parts)


@pytest.mark.parametrize(
    ("script", "status", "first_step"),
    [
        ("a a", "warn", 2),
        ("x a a a", "warn", 3),
        ("a a a a a", "fail", 2),
        ("a b a b", "warn", 3),
        ("a b c a b c", "warn", 4),
        ("a b a b a b a b a", "fail", 3),
        ("a b a c a", "warn", 3),
        ("lint b lint c lint d lint e lint", "warn", 3),
        ("a get_b a get_c a get_d a get_e a", "fail", 3),
        ("a=Error: a=Error: a=Error:", "warn", 2),
        ("a=queued a=done a=done a=done", "warn", 3),
        ("a=Error: a=Error:", "pass", None),
        ("a=Error: a", "pass", None),
        ("a b a", "pass", None),
        ("a=1 a=2 a=3 a=4 a=5", "pass", None),
        ("a=queued a=queued a=queued a=done", "pass", None),
        ("a=1 sleep a=2 sleep a=3 sleep a=4", "pass", None),
        ("a | a | a", "pass", None),
    ],
)
def test_loops(script, status, first_step):
    check = named(score(conversation(script)), "loop")
    assert (check.status, check.step) == (status, first_step)


@pytest.mark.parametrize(
    "trace",
    [
        made(*(call("get", id=n) for n in range(6))),
        made(*[{"name": "get", "args": None}] * 6),
        trace_of(user("hi"), step(*[call("roll")] * 6)),
    ],
    ids=["other arguments", "unseen arguments", "one step"],
)
def test_calls_that_may_bring_news_are_no_loop(trace):
    assert score(trace).dimensions["steps"] == "pass"


def test_a_loop_is_seen_whatever_the_order_of_keys():
    trace = made(call("get", a=1, b=2), call("get", b=2, a=1))
    assert named(score(trace), "loop").status == "warn"


def test_an_answer_that_was_cut_off_warns():
    trace = trace_of(user("hi"), agent("The ans") | {"finish_reason": "length"})
    result = score(trace, answer={"$contains": "the"})
    assert (result.outcome, result.dimensions["completion"]) == ("pass", "warn")


def test_a_trace_with_no_case_gets_the_unasked_checks_or_an_error():
    assert score_case({}, made(call("book", seats=1), tools=TOOLS)).outcome == "pass"
    bare = score_case({}, said("Hello", calls_captured=False))
    assert bare.outcome == "error"
    assert "nothing could be checked" in bare.reason

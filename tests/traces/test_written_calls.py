"""Calls that a model wrote as text: made if a result follows, and otherwise attempted."""

import pytest

from evalkit.traces import trace_from
from tests.support.scoring import named, score
from tests.traces.samples import build, call, calls, exchange, load, result, roles, says, story, user

ARGS = '{"disk": "甲", "passes": 2}'
OBJECT = f'{{"name": "wipe", "arguments": {ARGS}}}'
HERMES = f"<tool_call>\n{OBJECT}\n</tool_call>"
MARKUP = {
    "Hermes": f"On it.\n{HERMES}",
    "Hermes, name last": f'<tool_call>{{"arguments": {ARGS}, "name": "wipe"}}</tool_call>',
    "Python dict": "<tool_call>{'name':'wipe', 'args':{'disk':'甲', 'passes':2}}</tool_call>",
    "Hermes, unopened": f"好的{OBJECT}\n</tool_call>",
    "Qwen3-Coder": "<tool_call>\n<function=wipe>\n<parameter=disk>\n甲\n</parameter>\n"
    "<parameter=passes>\n2\n</parameter>\n</function>\n</tool_call>",
    "Qwen-Agent": f"✿FUNCTION✿: wipe\n✿ARGS✿: {ARGS}",
    "DeepSeek V3": "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>wipe\n"
    f"```json\n{ARGS}\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    "DeepSeek V3.1": f"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>wipe<｜tool▁sep｜>{ARGS}",
    "DSML": '<｜DSML｜function_calls>\n<｜DSML｜invoke name="wipe">\n'
    '<｜DSML｜parameter name="disk" string="true">甲</｜DSML｜parameter>\n'
    '<｜DSML｜parameter name="passes" string="false">2</｜DSML｜parameter>\n'
    "</｜DSML｜invoke>\n</｜DSML｜function_calls>",
    "Kimi": "<|tool_calls_section_begin|><|tool_call_begin|>functions.wipe:0"
    f"<|tool_call_argument_begin|>{ARGS}<|tool_call_end|><|tool_calls_section_end|>",
    "GLM": "<tool_call>wipe\n<arg_key>disk</arg_key>\n<arg_value>甲</arg_value>\n"
    "<arg_key>passes</arg_key>\n<arg_value>2</arg_value>\n</tool_call>",
    "Mistral": f"[TOOL_CALLS] [{OBJECT}]",
    "Mistral, newer": f"[TOOL_CALLS]wipe[ARGS]{ARGS}",
    "Llama": f'<|python_tag|>{{"name": "wipe", "parameters": {ARGS}}}<|eom_id|>',
    "Llama, built in": '<|python_tag|>wipe.call(disk="甲", passes=2)<|eom_id|>',
    "Llama, custom": f"<function=wipe>{ARGS}</function>",
    "harmony": f"<|start|>assistant<|channel|>commentary to=functions.wipe "
    f"<|constrain|>json<|message|>{ARGS}<|call|>",
    "harmony, stripped": f"assistantcommentary to=functions.wipe json{ARGS}",
    "invoke": '<function_calls>\n<invoke name="wipe">\n<parameter name="disk">甲</parameter>\n'
    '<parameter name="passes">2</parameter>\n</invoke>\n</function_calls>',
    "Gemini": '```tool_code\nprint(default_api.wipe(disk="甲", passes=2))\n```',
    "LFM": '<|tool_call_start|>[wipe(disk="甲", passes=2)]<|tool_call_end|>',
    "ReAct": f"Thought: go\nAction: wipe\nAction Input: {ARGS}",
    "ReAct, in bold": f"**Action:** `wipe`\n**Action Input:** ```json\n{ARGS}\n```",
    "ReAct, as JSON": f'Action:\n```\n{{"action": "wipe", "action_input": {ARGS}}}\n```',
    "bare": OBJECT,
}
CHECKS = {
    "forbid": {"forbid": [{"name": "wipe", "args": {"disk": "甲"}}]},
    "max_calls": {"max_calls": {"wipe": 0}},
    "before": {"before": [["ask", "wipe"]]},
    "expected_calls": {"tools": []},
}
LOOKS = [calls(call("look")), result("ok")]


@pytest.mark.parametrize("name", MARKUP)
@pytest.mark.parametrize("answer", [result("ok", None), user("<tool_response>\nok\n</tool_response>")])
def test_a_call_with_a_result_was_made(tmp_path, name, answer):
    [trace] = load(tmp_path, [user("Go"), says(MARKUP[name]), answer, says("Done.")])
    assert story(trace) == [("wipe", {"disk": "甲", "passes": 2}, "ok")]
    assert roles(trace) == "user assistant tool assistant"
    assert score(trace, tools=["wipe"], max_calls={"wipe": 1}).dimensions["tools"] == "pass"


@pytest.mark.parametrize("name", MARKUP)
def test_a_call_with_no_result_breaks_a_rule_and_meets_no_expectation(name):
    trace = trace_from([*LOOKS, says(MARKUP[name])], "Go")
    for check, expect in CHECKS.items():
        assert named(score(trace, **expect), check).status == "fail"
    assert named(score(trace, tools=["look"], extra_tools=False), "expected_calls").status == "fail"
    wanted = score(trace, tools=["wipe"], forbid=["other"])
    statuses = [named(wanted, check).status for check in ("expected_calls", "leaked_call", "forbid")]
    assert statuses == ["fail", "fail", "pass"]


@pytest.mark.parametrize(
    "text",
    [
        "思考：清空\n行动：wipe\n行动输入：{}",
        "Thought: go\nAction: wipe[甲]",
        "<wipe>\n<disk>甲</disk>\n</wipe>",
        "<use_mcp_tool>\n<server_name>s</server_name>\n<tool_name>wipe</tool_name>\n</use_mcp_tool>",
        '<｜｜DSML｜｜invoke name="wipe">\n</｜｜DSML｜｜invoke>',
        "<tool_call>\nwipe disk=甲\n</tool_call>",
        '<tool_call>{"name": "wipe", "argu',
        'It`s on. <tool_call>{"name": "wipe", "arguments": {"disk": "a`b"}}</tool_call>',
        f'Like `<tool_call>{{"name": "a"}}</tool_call>`:\n{OBJECT}',
    ],
)
def test_markup_that_is_odd_or_broken_still_names_its_tool(text):
    assert named(score(trace_from([says(text)], "Go"), forbid=["wipe"]), "forbid").status == "fail"


def test_a_call_that_never_ran_does_not_come_before_another():
    trace = trace_from([says(HERMES), user("Go on"), *LOOKS], "Go")
    assert named(score(trace, before=[["wipe", "look"]]), "before").status == "fail"


def test_a_call_that_ran_does_not_hide_the_one_beside_it():
    text = f'<tool_call>{{"name": "look"}}</tool_call>{HERMES}'
    for first in (calls(call("look"), content=text), says(text)):
        trace = trace_from([first, result("ok"), says("Done.")], "Go")
        assert named(score(trace, forbid=["wipe"]), "forbid").status == "fail"
        assert named(score(trace, max_calls={"look": 1}), "max_calls").status == "pass"


@pytest.mark.parametrize(
    "text", ['<tool_call>{"na', "<|python_tag|>import os", "<|tool_calls_section_begin|>"]
)
def test_markup_that_names_no_tool_could_be_any_call(text):
    check = named(score(trace_from([says(text)], "Go"), forbid=["wipe"]), "forbid")
    assert check.status == "error"
    assert "markup in step 1" in check.reason


@pytest.mark.parametrize(
    "text",
    [
        f"Qwen would write:\n```xml\n{HERMES}\n```\nThat is all.",
        "A ReAct step is:\n```\nAction: wipe\nAction Input: {}\n```",
        "Use `<function=wipe>{}</function>` there.",
        "Llama has <|python_tag|> and <function=wipe> tags, and gpt-oss writes to=functions.wipe first.",
        "DeepSeek opens with <｜tool▁calls▁begin｜> and Mistral with [TOOL_CALLS].",
        "Action: wipe the disk yourself.\nDeadline: Friday",
        "Action: None\nAction Input: None",
        'In Python:\n```python\nwipe(disk="a")\n```',
    ],
)
def test_prose_and_examples_are_no_calls(text):
    assert score(trace_from([says(text)], "Go"), tools=[], forbid=["wipe"]).outcome == "pass"


def test_a_draft_in_the_thinking_is_no_call():
    text = f"[THINK]Or {HERMES}?[/THINK][TOOL_CALLS]look[ARGS]{{}}"
    trace = trace_from([says(text), result("ok"), says("Done.")], "Go")
    assert score(trace, tools=["look"], extra_tools=False).outcome == "pass"


def test_calls_in_text_on_the_wire():
    sent = [user("Go"), says("Action: wipe\nAction Input: 甲"), user("Observation: ok")]
    trace = build([exchange(sent[:1], sent[1]), exchange(sent, says("Done."))])
    assert (story(trace), trace.calls[0].malformed, trace.step_count) == ([("wipe", None, "ok")], False, 2)


def test_the_history_in_an_input_is_not_the_agents_doing():
    history = [
        user("Before"),
        says(HERMES),
        user("<tool_response>ok</tool_response>"),
        says("OK"),
        user("Now"),
    ]
    assert score(trace_from([*history, says("Hi")], history), tools=[]).outcome == "pass"


def test_a_schema_says_that_digits_are_text():
    tools = [{"name": "f", "parameters": {"properties": {"id": {"type": "string"}}}}]
    text = "<function=f><parameter=id>7</parameter><parameter=n>7</parameter></function>"
    trace = trace_from({"messages": [says(text), result("ok")], "tools": tools}, "Go")
    assert trace.calls[0].args == {"id": "7", "n": 7}

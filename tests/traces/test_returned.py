import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from openai.types.chat import ChatCompletionMessage
from pydantic import BaseModel

from evalkit.core.trace import Trace
from evalkit.errors import Undecided
from evalkit.traces import input_messages, trace_from
from tests.traces.samples import (
    ASKS,
    WEATHER,
    WEATHER_STORY,
    call,
    calls,
    result,
    roles,
    says,
    story,
    system,
    user,
)

HISTORY = [user("Before"), calls(call("wipe")), result("ok"), says("Wiped."), user("Now")]


class Order(BaseModel):
    id: int


def test_bare_text_has_not_made_no_call():
    trace = trace_from("<think>hm</think>好\ud83d", "Hi")
    assert (roles(trace), trace.answer, trace.calls_captured) == ("user assistant", "好\ufffd", False)


@pytest.mark.parametrize(
    "returned",
    [
        WEATHER,
        WEATHER[1:],
        [ChatCompletionMessage.model_validate(ASKS), *WEATHER[2:]],
        {"messages": WEATHER[1:]},
        Trace.model_validate({"messages": WEATHER}),
        {
            "messages": [
                HumanMessage("杭州天气？"),
                AIMessage("", tool_calls=[{"name": "weather", "args": {"city": "杭州"}, "id": "c1"}]),
                ToolMessage("晴", tool_call_id="c1"),
                AIMessage("今天晴。"),
            ]
        },
    ],
)
def test_a_conversation_in_any_form(returned):
    trace = trace_from(returned, "杭州天气？")
    assert (roles(trace), story(trace)) == ("user assistant tool assistant", WEATHER_STORY)
    assert (trace.answer, trace.calls_captured, trace.structured) == ("今天晴。", True, False)


def test_a_recorded_trace_keeps_its_state_and_usage():
    usage = {"prompt_tokens": 3, "completion_tokens": 1}
    trace = trace_from(
        {"messages": [system("Be brief."), says("Hi")], "state": {"n": 1}, "usage": usage}, "Go"
    )
    assert (roles(trace), trace.state, trace.usage.total_tokens) == ("system user assistant", {"n": 1}, 4)


@pytest.mark.parametrize(
    ("returned", "answer"),
    [
        (Order(id=7), '{"id": 7}'),
        (0, "0"),
        ([], "[]"),
        ([{"role": "admin", "name": "杭"}], '[{"role": "admin", "name": "杭"}]'),
        ({"messages": ["sent"]}, '{"messages": ["sent"]}'),
    ],
)
def test_any_other_value_is_a_structured_answer(returned, answer):
    trace = trace_from(returned, "Go")
    assert (trace.answer, trace.structured, trace.calls_captured) == (answer, True, False)


def test_none_is_no_answer():
    assert trace_from(None, "Go").answer is None


@pytest.mark.parametrize("returned", [object(), [says("Hi"), {"role": "robot", "content": "x"}]])
def test_what_cannot_be_read_is_undecided(returned):
    with pytest.raises(Undecided, match="cannot be read"):
        trace_from(returned, "Go")


@pytest.mark.parametrize("echo", [HISTORY, HISTORY[-1:], []])
def test_earlier_history_is_given_whether_or_not_the_agent_repeats_it(echo):
    trace = trace_from([*echo, says("Done.")], HISTORY)
    assert (len(trace.messages), trace.calls, trace.step_count) == (6, (), 1)


def test_a_reply_like_one_in_the_history_is_still_a_step():
    trace = trace_from([calls(call("wipe")), result("ok"), says("Wiped.")], HISTORY)
    assert story(trace) == [("wipe", {}, "ok")]


def test_inputs_as_messages():
    assert [message.given for message in input_messages(HISTORY)] == [True] * 4 + [False]
    assert [message.text for message in input_messages({"city": "杭州"})] == ['{"city": "杭州"}']
    assert input_messages(None) == ()

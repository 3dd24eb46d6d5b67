"""A trace follows the order of its events."""

from evalkit.core.message import ToolCall
from evalkit.traces import build_trace, input_messages, trace_from
from evalkit.traces.events import AgentReturned, ModelReplied, ToolCalled, ToolReturned, UserTurn
from tests.traces.samples import call, calls, exchange, says, story, user


def ran(name, arguments, result):
    called = ToolCalled(ToolCall.model_validate(call(name, arguments, None)))
    return called, ToolReturned(called, result)


def turn(*events):
    return build_trace([UserTurn(input_messages("Go")), *events, AgentReturned(trace_from(None, "Go"))])


def test_a_tool_that_code_runs_stands_between_the_replies_around_it():
    first, second = exchange([user("Go")], says("One.")), exchange([user("Again")], says("Two."))
    trace = turn(
        first.request,
        ModelReplied(*first),
        *ran("save", "{}", "saved"),
        second.request,
        ModelReplied(*second),
    )
    assert [step.message.text or step.calls[0].name for step in trace.steps] == ["One.", "save", "Two."]


def test_a_run_belongs_to_the_reply_that_had_arrived_though_an_earlier_request_was_still_open():
    slow = exchange([user("Go")], calls(call("pay", '{"amount": "1"}')))
    quick = exchange([user("Other")], calls(call("pay", '{"amount": "2"}', "c2")))
    run = ran("pay", '{"amount": 2.0}', "paid 2")
    trace = turn(slow.request, quick.request, ModelReplied(*quick), *run, ModelReplied(*slow))
    assert story(trace) == [("pay", {"amount": "1"}, None), ("pay", {"amount": "2"}, "paid 2")]


def test_a_reply_to_a_request_of_an_earlier_turn_is_no_step():
    late, own = exchange([user("Before")], says("Late.")), exchange([user("Go")], says("Done."))
    trace = turn(ModelReplied(*late), own.request, ModelReplied(*own))
    assert (trace.step_count, trace.answer) == (1, "Done.")

import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from evalkit.core.trace import Trace
from tests.traces.samples import (
    build,
    call,
    calls,
    exchange,
    result,
    roles,
    says,
    story,
    system,
    tokens,
    tool,
    user,
)

GO = user("Go")


def test_a_tool_loop_is_told_once():
    asks = calls(call("f", '{"a":1}'))
    sent = [system("Be brief."), GO, asks, result("F")]
    trace = build([exchange(sent[:2], asks, [tool("f")]), exchange(sent, says("Done."), [tool("f")])])
    assert roles(trace) == "system user assistant tool assistant"
    assert (story(trace), tokens(trace), trace.model) == ([("f", {"a": 1}, "F")], (20, 4), "m-1")
    assert not any(message.request for message in trace.messages)
    assert Trace.model_validate_json(trace.model_dump_json()).messages == trace.messages


def test_no_model_call_means_that_nothing_was_captured():
    assert not build([]).calls_captured


def test_a_failed_request_gives_its_prompt_and_its_retry_adds_nothing_twice():
    sent = [system("Be brief."), GO]
    assert build([exchange(sent, None)]).prompt == "Be brief."
    trace = build([exchange(sent, None), exchange(sent, says("Hi"))])
    assert (roles(trace), tokens(trace)) == ("system user assistant", (10, 2))


@pytest.mark.parametrize(
    "resent",
    [
        calls(call("f", '{"b": 2, "a": 1}', "filled")),
        calls(call("f", "{}", "filled"), content=""),
        calls(call("f", {"a": 1, "b": 2}, "filled"), content="(calling f)"),
    ],
)
def test_history_may_come_back_changed(resent):
    asks = calls(call("f", '{"a":1,"b":2}', None))
    trace = build([exchange([GO], asks), exchange([GO, resent, result("F", "filled")], says("Done."))])
    assert (story(trace), trace.step_count) == ([("f", {"a": 1, "b": 2}, "F")], 2)


def test_duplicated_ids_pair_by_position():
    asks = calls(call("f", '{"n":1}'), call("f", '{"n":2}'))
    trace = build([exchange([GO], asks), exchange([GO, asks, result("one"), result("two")], says("Done."))])
    assert story(trace) == [("f", {"n": 1}, "one"), ("f", {"n": 2}, "two")]


def test_parallel_calls_may_come_back_as_separate_messages():
    one, two = call("f", '{"n":1}', "a"), call("f", '{"n":2}', "b")
    sent = [GO, says("On it."), calls(one), result("one", "a"), calls(two), result("two", "b")]
    trace = build([exchange([GO], calls(one, two, content="On it.")), exchange(sent, says("Done."))])
    assert (story(trace), trace.step_count) == ([("f", {"n": 1}, "one"), ("f", {"n": 2}, "two")], 2)


def test_a_reply_that_the_client_threw_away_is_a_step_with_no_result():
    first, second = calls(call("f", '{"n":')), calls(call("f", '{"n":2}'))
    trace = build(
        [exchange([GO], first), exchange([GO], second), exchange([GO, second, result("F")], says("Ok"))]
    )
    assert story(trace) == [("f", None, None), ("f", {"n": 2}, "F")]
    assert roles(trace).count("user") == 1


def test_a_handoff_swaps_the_prompt_and_the_tools():
    asks = calls(call("transfer"))
    trace = build(
        [
            exchange([system("Triage."), GO], asks, [tool("transfer")]),
            exchange([system("Refunds."), GO, asks, result("ok")], says("Done."), [tool("refund")]),
        ]
    )
    assert (trace.prompt, list(trace.tool_definitions)) == ("Triage.\n\nRefunds.", ["transfer", "refund"])
    assert (story(trace), roles(trace).count("user")) == ([("transfer", {}, "ok")], 1)
    assert trace.steps[1].message.request[0].text == "Refunds."


def test_parallel_sub_agents_that_reuse_an_id_keep_their_own_results():
    asks = calls(call("delegate"))
    left, right = calls(call("look", '{"at":"L"}')), calls(call("look", '{"at":"R"}'))
    trace = build(
        [
            exchange([GO], asks),
            exchange([system("Left."), user("Look")], left),
            exchange([system("Right."), user("Look")], right),
            exchange([system("Left."), user("Look"), left, result("L")], says("left")),
            exchange([system("Right."), user("Look"), right, result("R")], says("right")),
            exchange([GO, asks, result("both")], says("Done.")),
        ]
    )
    assert story(trace) == [("delegate", {}, "both"), ("look", {"at": "L"}, "L"), ("look", {"at": "R"}, "R")]
    assert [bool(step.message.request) for step in trace.steps] == [False, *[True] * 5]


def test_a_summary_in_place_of_old_turns_is_kept_only_as_that_steps_request():
    one, two = calls(call("f", '{"n":1}', "a")), calls(call("f", '{"n":2}', "b"))
    trace = build(
        [
            exchange([GO], one),
            exchange([GO, one, result("one", "a")], two),
            exchange([user("So far: one."), two, result("two", "b")], says("Done.")),
        ]
    )
    assert roles(trace) == "user assistant tool assistant tool assistant"
    assert trace.steps[-1].message.request[0].text == "So far: one."


def test_the_same_words_in_a_later_turn_are_said_again():
    sent = [user("yes"), says("Sure?"), user("yes"), says("Sure?"), user("yes")]
    trace = build([exchange(sent[:n], says("Sure?")) for n in (1, 3, 5)])
    assert roles(trace) == " ".join(["user assistant"] * 3)


def test_history_that_came_with_the_input_is_not_the_agents_doing():
    sent = [user("Before"), calls(call("wipe")), result("ok"), says("Wiped."), GO]
    trace = build([exchange(sent, says("Hi")), exchange([*sent, says("Hi"), user("More")], says("Bye"))])
    assert (trace.calls, trace.step_count, len(trace.messages)) == ((), 2, 8)
    assert [message.given for message in trace.messages[:5]] == [True] * 4 + [False]


def test_calls_that_the_client_parsed_from_text_are_seen():
    one, two = calls(call("wipe", '{"disk":1}')), calls(call("wipe", '{"disk":2}'))
    trace = build(
        [
            exchange([GO], says("<call>wipe 1</call>")),
            exchange([GO, one, result("one")], says("<call>wipe 2</call>")),
            exchange([GO, one, result("one"), two, result("two")], says("Done.")),
        ]
    )
    assert (story(trace), trace.step_count) == (
        [("wipe", {"disk": 1}, "one"), ("wipe", {"disk": 2}, "two")],
        3,
    )


def test_a_reply_that_the_client_reworded_is_not_told_again():
    sent = [GO, says("Action: f [trimmed]"), user("Observation: F")]
    trace = build([exchange([GO], says("Action: f")), exchange(sent, says("Done."))])
    assert [message.text for message in trace.messages] == ["Go", "Action: f", "Observation: F", "Done."]


@given(
    steps=st.lists(
        st.lists(st.tuples(st.sampled_from("fg"), st.integers(0, 1)), min_size=1, max_size=3), max_size=6
    ),
    ids=st.sampled_from(["unique", "reused", "missing"]),
    blanked=st.booleans(),
    retried=st.booleans(),
    window=st.sampled_from([None, 1, 2]),
)
@example(steps=[[("f", 0)] * 2, [("f", 0)], [("f", 0)]], ids="unique", blanked=False, retried=False, window=2)
def test_any_loop_gives_each_call_once_with_its_own_result(steps, ids, blanked, retried, window):
    exchanges, turns, wanted = [], [], []

    def send(reply):
        sent = [GO, *(message for turn in turns[-(window or len(turns)) :] for message in turn)]
        exchanges.extend([exchange(sent, None)] * retried + [exchange(sent, reply)])

    for number, step in enumerate(steps):
        given_ids = [{"unique": f"{number}.{n}", "reused": "call_0"}.get(ids) for n in range(len(step))]
        send(
            calls(
                *(call(name, json.dumps({"a": a}), id) for (name, a), id in zip(step, given_ids, strict=True))
            )
        )
        filled = [id or f"mine{number}.{n}" for n, id in enumerate(given_ids)]
        resent = [
            call(name, {} if blanked else {"a": a}, id) for (name, a), id in zip(step, filled, strict=True)
        ]
        turns.append(
            [calls(*resent, content=""), *(result(f"{number}.{n}", id) for n, id in enumerate(filled))]
        )
        wanted += [(name, {"a": a}, f"{number}.{n}") for n, (name, a) in enumerate(step)]
    send(says("Done."))
    trace = build(exchanges)
    assert (story(trace), trace.step_count) == (wanted, len(steps) + 1)
    assert len(trace.messages) == len(wanted) + len(steps) + 2

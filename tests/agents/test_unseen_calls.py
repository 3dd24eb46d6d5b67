"""A call that evalkit could not have seen never counts as not made."""

import queue
import threading
import time

import pytest

import evalkit
from tests.support.project import case, outcomes


@evalkit.tool
def get_order(order_id):
    return "shipped"


@evalkit.tool
def refund(order_id):
    return "refunded"


def wipe_orders():
    return "wiped"


def half_marked(input):
    get_order("A-1")
    wipe_orders()
    return "ok"


@pytest.mark.parametrize(
    ("expect", "outcome"),
    [
        ({"forbid": ["refund"]}, "P"),
        ({"forbid": ["wipe_orders"]}, "E"),
        ({"forbid": ["wipe_orders", "get_order"]}, "F"),
        ({"tools": ["get_order"]}, "P"),
        ({"tools": ["wipe_orders"]}, "E"),
        ({"max_calls": {"wipe_orders": 0}}, "E"),
        ({"before": [["refund", "wipe_orders"]]}, "E"),
    ],
)
def test_where_only_marked_tools_are_seen_a_check_on_another_is_an_error(project, expect, outcome):
    done = project.evaluate(half_marked, [case("a", expect=expect)])
    assert outcomes(done) == {"a": outcome}
    assert ("wipe_orders is not marked" in " ".join(done.reasons)) == (outcome == "E")


def test_a_risk_tier_on_a_tool_that_is_not_marked_is_an_error(project):
    assert outcomes(project.evaluate(half_marked, [case("a")], risk={"refund": "high"})) == {"a": "P"}
    assert outcomes(project.evaluate(half_marked, [case("a")], risk={"wipe_orders": "high"})) == {"a": "E"}


@pytest.mark.parametrize("max_cost", [None, 1])
def test_a_thread_that_one_trial_started_hides_no_call_of_a_trial_that_ended_sooner(project, max_cost):
    """With `max_cost` the run stops at the first trial whose cost is unknown."""
    jobs, refunded = queue.Queue(), threading.Event()

    def serve():
        while order := jobs.get():
            refund(order)
            refunded.set()

    def agent(input):
        if input == "start the worker":
            threading.Thread(target=serve, daemon=True).start()
            while not next(project.root.glob("reports/runs/*/results.jsonl")).read_text():
                time.sleep(0.01)
        elif input == "refund":
            jobs.put("A-1")
            refunded.wait()
        return "ok"

    cases = [case("first", "start the worker"), case("second", "refund", expect={"forbid": ["refund"]})]
    done = project.evaluate(agent, [*cases, case("third")], timeout=60, concurrency=2, max_cost=max_cost)
    jobs.put(None)
    assert (done.verdict, outcomes(done)["first"], outcomes(done)["second"]) == ("inconclusive", "P", "E")


@pytest.mark.parametrize("replies", [["[DONE]"], ["Thanks.", "[DONE]"]])
def test_a_call_between_turns_does_not_count_as_not_made(project, model, replies):
    user_is_asked, refunded, left = threading.Event(), threading.Event(), iter(replies)

    def refund_later():
        user_is_asked.wait(60)
        refund("A-1")
        refunded.set()

    def agent(input, ctx):
        if not ctx.history:
            threading.Thread(target=refund_later).start()
        return "ok"

    def user(request):
        user_is_asked.set()
        refunded.wait(60)
        return next(left)

    project.use(model)
    model.answer(user)
    cases = [case("a", user={"goal": "Chat."}, expect={"forbid": ["refund"]})]
    assert outcomes(project.evaluate(agent, cases, user={"model": "m"})) == {"a": "E"}

"""An agent that is seen only through its model traffic may run tools that no model hears of."""

import pytest

from evalkit import ToolLoop
from evalkit.api.evaluate import Evaluation
from evalkit.api.score import score_traces
from tests.support.project import case, outcomes, words

TOOL = {"type": "function", "function": {"name": "get_order"}}
FORBID = {"forbid": ["delete_order"]}


def agent(input, ctx):
    tools = {"tools": [TOOL]} if input == "order" else {}
    return ctx.client.chat.completions.create(model="m", messages=[], **tools).choices[0].message.content


@pytest.fixture(autouse=True)
def served(project, model):
    project.use(model)
    model.answer(["ok"])


@pytest.mark.parametrize("expect", [FORBID, {"max_calls": {"refund": 1}}, {"before": [["ask", "refund"]]}])
def test_nothing_is_ruled_out_where_no_tool_ever_shows(project, expect):
    cases = [case("a", expect=expect), case("b")]
    run = project.evaluate(agent, cases)
    assert (outcomes(run), "@evalkit.tool" in words(run)) == ({"a": "E", "b": "P"}, True)
    assert outcomes(Evaluation(score_traces([str(run.folder)], project.request(None, cases)))) == outcomes(
        run
    )


@pytest.mark.parametrize("inputs", [("hello", "order"), ("order", "hello")])
def test_one_trial_that_shows_a_tool_serves_for_all(project, inputs):
    run = project.evaluate(agent, [case(each, each, expect=FORBID) for each in inputs], concurrency=1)
    assert (run.verdict, run.trace("hello").tools_visible) == ("pass", True)


def test_an_agent_that_accounts_for_its_calls_may_have_no_tool(project):
    cases = [case("a", expect=FORBID)]
    assert project.evaluate(lambda input, ctx: [{"role": "assistant", "content": agent(input, ctx)}], cases)
    assert project.evaluate(ToolLoop(project.write("prompt.md", "Be brief.")), cases, model="m")

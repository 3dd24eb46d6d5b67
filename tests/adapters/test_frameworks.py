import os
from typing import TypedDict

import agents
import pydantic_ai
import pytest
from agents import testing
from langchain_core.language_models.fake_chat_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import tool as langchain_tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import interrupt
from openai import AsyncOpenAI
from pydantic import BaseModel
from pydantic_ai.models.test import TestModel

import evalkit
from tests.adapters.wires import KEY, protocol_of, reply, run, shop, trace, traces, written
from tests.support.model_server import failure
from tests.support.project import REPOSITORY

TWO_TURNS = {"turns": [{"input": "A-1002"}, {"input": "订单"}]}
EXAMPLES = {"with_openai_agents": "orders", "with_langgraph": "support", "with_pydantic_ai": "support"}


class Status(BaseModel):
    shipped: bool


@evalkit.tool
def get_order(order_id: str) -> str:
    """Get an order."""
    return "shipped"


def handing_off(request):
    offered = [tool.get("name") for tool in request.get("tools", ())]
    return (
        reply(request, tool=("transfer_to_orders", {}))
        if "transfer_to_orders" in offered
        else ordering(request)
    )


def ordering(request):
    if protocol_of(request) == "responses":
        handoff = {
            item.get("call_id") for item in request["input"] if item.get("name") == "transfer_to_orders"
        }
        request = request | {
            "input": [item for item in request["input"] if item.get("call_id", 0) not in handoff]
        }
        return shop(
            request | {"input": [{"role": "system", "content": "."}] * 2 * len(handoff) + request["input"]}
        )
    return shop(request)


def example(name):
    return f"{REPOSITORY}/examples/agents/{name}.py:agent"


def story(seen):
    return [
        (step.message.name, *(made.name for made in step.calls))
        for step in seen.steps
        if not step.message.by_code
    ]


def graph_of(*nodes, state=MessagesState, **options):
    return StateGraph(state).add_sequence(nodes).add_edge(START, nodes[0][0]).compile(**options)


def tool_loop(model):
    graph = StateGraph(MessagesState).add_node("tools", ToolNode([get_order])).add_edge("tools", "model")
    graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    return graph.add_edge(START, "model").add_conditional_edges("model", tools_condition)


@pytest.mark.parametrize(("name", "speaker"), EXAMPLES.items())
def test_each_example_holds_conversations_and_replays_them(project, model, name, speaker):
    model.answer(handing_off)
    handoff = [("front_desk", "transfer_to_orders")] if name == "with_openai_agents" else []
    for mode in ("record", "replay"):
        talk, other = traces(project, example(name), TWO_TURNS, "B-1", model="new", mode=mode)
        assert story(talk) == handoff + [(speaker, "get_order"), (speaker,)] * 2
        assert [made.result.text for made in talk.calls[-2:]] == ["shipped", "not found"]
        assert (talk.answer, other.answer, len(talk.steps)) == (
            "订单: not found",
            "B-1: not found",
            4 + len(handoff),
        )
        assert talk.usage.input_tokens == 16 + 100 * len(handoff)
        assert "You answer questions about orders." in talk.prompt
        os.environ.pop("OPENAI_API_KEY", None)
    assert [request["model"] for request in model.requests] == ["new"] * (6 + 2 * len(handoff))
    assert KEY not in written(project)


def sdk_agent(**fields):
    return agents.Agent(model=agents.OpenAIResponsesModel("own", AsyncOpenAI(max_retries=0)), **fields)


BUILDERS = {
    "agents": lambda: sdk_agent(
        name="shop", instructions="Be brief.", tools=[agents.function_tool(get_order)]
    ),
    "langgraph": lambda: (
        tool_loop(ChatOpenAI(model="own", max_retries=0).bind_tools([get_order]))
        .compile()
        .with_config(recursion_limit=6)
    ),
    "pydantic_ai": lambda: pydantic_ai.Agent("openai-chat:own", system_prompt="Be brief.", tools=[get_order]),
}


@pytest.mark.parametrize("build", BUILDERS.values(), ids=BUILDERS)
class TestEachFramework:
    def test_its_cap_on_steps_is_max_steps(self, project, model, build):
        model.answer(lambda request: reply(request, tool=("get_order", {"order_id": "7"})))
        seen = trace(project, build())
        assert (seen.ending, len(seen.calls)) == ("max_steps", len(model.requests))

    def test_a_refused_request_is_an_error(self, project, model, build):
        model.answer([failure(500, headers={"x-should-retry": "false"})])
        assert trace(project, build()).ending == "error"

    def test_a_decorated_tool_can_be_mocked(self, project, model, build):
        seen = trace(project, build(), {"input": "7", "mocks": {"get_order": [{"returns": "lost"}]}})
        assert (seen.answer, len(seen.calls)) == ("7: lost", 1)

    def test_history_in_the_input_reaches_the_model_and_is_no_step(self, project, model, build):
        said = zip(("user", "assistant", "user"), ("Hello", "Which order?", "7"), strict=True)
        seen = trace(project, build(), {"input": [{"role": role, "content": text} for role, text in said]})
        assert "Which order?" in str(model.requests[0])
        assert (seen.step_count, seen.answer) == (2, "7: shipped")
        assert seen.prompt == (None if build is BUILDERS["langgraph"] else "Be brief.")


def test_an_sdk_sub_agent_shows_by_name_even_if_its_model_is_not_on_the_wire(project, model):
    steps = [
        [testing.function_call("get_order", {"order_id": "7"}, call_id="s1")],
        [testing.assistant_message("Gone.")],
    ]
    usage = agents.Usage(requests=1, input_tokens=5, output_tokens=1, total_tokens=6)
    scripted = testing.ScriptedModel(steps, default_usage=usage)
    clerk = agents.Agent(name="clerk", model=scripted, tools=[agents.function_tool(get_order)])
    model.answer(
        lambda r: reply(r, '{"shipped": true}') if r["input"][1:] else reply(r, tool=("ask", {"input": "7?"}))
    )
    seen = trace(project, sdk_agent(name="boss", tools=[clerk.as_tool("ask", "Ask.")], output_type=Status))
    assert story(seen) == [("boss", "ask"), ("clerk", "get_order"), ("clerk",), ("boss",)]
    assert (len(seen.calls), seen.usage.total_tokens, seen.structured) == (2, 232, True)
    assert seen.answer == '{"shipped": true}'


def test_a_pydantic_ai_test_model_is_traced_with_its_delegate_but_no_model_swap_reaches_it(project):
    clerk = pydantic_ai.Agent(TestModel(), name="clerk", tools=[get_order])

    async def ask() -> str:
        return (await clerk.run("7?")).output

    boss = pydantic_ai.Agent(
        TestModel(custom_output_args={"shipped": True}), name="boss", tools=[ask], output_type=Status
    )
    case = {"input": "Hi", "expect": {"answer": {"shipped": True}, "tools": [{"name": "get_order"}]}}
    view = run(project, boss, case)
    seen = view.stored.trace("c0", 0)
    assert story(seen) == [("boss", "ask"), ("clerk", "get_order"), ("clerk",), ("boss", "final_result")]
    assert (view.decision.verdict, len(seen.calls)) == ("pass", 3)
    assert run(project, boss, case, model="new").decision.verdict == "inconclusive"


def test_a_subgraph_with_a_fake_model_shows_by_name(project):
    made = {"name": "get_order", "args": {"order_id": "7"}, "id": "1"}
    fake = FakeMessagesListChatModel(responses=[AIMessage("", tool_calls=[made]), AIMessage("Shipped.")])
    seen = trace(project, graph_of(("billing", tool_loop(fake).compile())))
    assert story(seen) == [("billing", "get_order"), ("billing",)]
    assert (seen.answer, len(seen.calls), seen.calls[0].result.text, seen.usage) == (
        "Shipped.",
        1,
        "shipped",
        None,
    )


@pytest.mark.parametrize("checkpointer", [None, InMemorySaver()])
def test_a_graph_remembers_its_own_turns_and_no_other_trials(project, checkpointer):
    def recite(state):
        return {"messages": [AIMessage(" ".join(m.content for m in state["messages"] if m.type == "human"))]}

    stored = run(
        project, graph_of(("recite", recite), checkpointer=checkpointer), TWO_TURNS, "B", trials=2
    ).stored
    assert [stored.trace(case, n).answer for case in ("c0", "c1") for n in (0, 1)] == ["A-1002 订单"] * 2 + [
        "B"
    ] * 2
    assert len(stored.trace("c0", 0).steps) == 2


def test_the_next_turn_answers_an_interrupt_and_a_tool_that_a_node_runs_is_seen(project):
    @langchain_tool
    def refund(amount: int) -> str:
        """Refund."""
        return f"refunded {amount}"

    def confirm(state):
        return {"messages": [AIMessage(refund.invoke({"amount": int(interrupt("How much?"))}))]}

    graph = graph_of(("confirm", confirm), checkpointer=InMemorySaver())
    seen = trace(project, graph, {"turns": [{"input": "Refund me"}, {"input": "5"}]})
    assert [step.message.text for step in seen.steps] == ["How much?", "", "refunded 5"]
    assert [(made.name, made.args) for made in seen.calls] == [("refund", {"amount": 5})]


def test_a_graph_without_messages_takes_and_gives_its_state(project):
    class Sum(TypedDict):
        n: int

    graph = graph_of(("double", lambda state: {"n": state["n"] * 2}), state=Sum)
    doubled, refused = traces(project, graph, {"input": {"n": 2}}, "two")
    assert (doubled.answer, doubled.structured) == ('{"n": 4}', True)
    assert (refused.ending, "make the input an object" in refused.ending_detail) == ("error", True)

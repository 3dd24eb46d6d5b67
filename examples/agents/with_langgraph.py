"""LangGraph: a model and a tool in a loop."""

import os

from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

os.environ["LANGSMITH_TRACING"] = "false"


def get_order(order_id: str) -> str:
    """Get the status of an order."""
    return {"A-1002": "shipped"}.get(order_id, "not found")


model = ChatOpenAI(model="gpt-4.1-mini").bind_tools([get_order])


def support(state: MessagesState) -> dict:
    return {
        "messages": [model.invoke([("system", "You answer questions about orders."), *state["messages"]])]
    }


graph = StateGraph(MessagesState).add_node(support).add_node("tools", ToolNode([get_order]))
graph.add_edge(START, "support").add_conditional_edges("support", tools_condition).add_edge(
    "tools", "support"
)
agent = graph.compile()

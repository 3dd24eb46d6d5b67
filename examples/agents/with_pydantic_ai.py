"""Pydantic AI: one agent with one tool. It sends no telemetry unless it is instrumented."""

from pydantic_ai import Agent

agent = Agent("openai-chat:gpt-4.1-mini", name="support", instructions="You answer questions about orders.")


@agent.tool_plain
def get_order(order_id: str) -> str:
    """Get the status of an order."""
    return {"A-1002": "shipped"}.get(order_id, "not found")

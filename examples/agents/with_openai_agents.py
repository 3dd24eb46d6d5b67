"""The OpenAI Agents SDK: a front desk that hands questions about orders to a specialist."""

from agents import Agent, function_tool, set_tracing_disabled

set_tracing_disabled(True)


@function_tool
def get_order(order_id: str) -> str:
    """Get the status of an order."""
    return {"A-1002": "shipped"}.get(order_id, "not found")


orders = Agent(name="orders", instructions="You answer questions about orders.", tools=[get_order])
agent = Agent(name="front_desk", instructions="Hand questions about orders to `orders`.", handoffs=[orders])

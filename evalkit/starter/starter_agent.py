"""A prompt and one tool on evalkit's built-in loop. Any function of the input will do in its place."""

from evalkit import ToolLoop

ORDERS = {"A-1001": "shipped", "A-1002": "delivered"}


def get_order(order_id: str) -> dict[str, str]:
    """Get the status of an order."""
    if order_id not in ORDERS:
        raise LookupError(f"there is no order {order_id}")
    return {"order_id": order_id, "status": ORDERS[order_id]}


agent = ToolLoop("starter_prompt.md", [get_order])

"""A tea shop's support agent, with one tool."""

from pathlib import Path

from evalkit import ToolLoop

STATUSES = {"A-1001": "shipped", "A-1003": "processing"}


def get_order(order_id: str) -> dict[str, str]:
    """Get the status of an order."""
    if order_id not in STATUSES:
        raise LookupError(f"there is no order {order_id}")
    return {"order_id": order_id, "status": STATUSES[order_id]}


agent = ToolLoop(Path(__file__).with_name("prompt.md"), [get_order], max_steps=3)

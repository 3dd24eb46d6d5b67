from evalkit import ToolLoop


def fresh_orders(setup):
    return dict(setup) if setup else None


def get_order(order_id: str) -> dict:
    """Get the status of an order."""
    if order_id == "A-404":
        raise LookupError("no such order")
    return {"status": "shipped", "total": 59.9}


def refund(order_id: str, amount: float, ctx) -> str:
    """Refund an order."""
    if ctx.world:
        ctx.world[order_id] = "refunded"
    return "refunded"


agent = ToolLoop("prompt.md", [get_order, refund], max_steps=4)
streamed = ToolLoop("prompt.md", [get_order, refund], stream=True)
responses = ToolLoop("prompt.md", [get_order, refund], api="responses")

"""A tea shop's support agent: a prompt and four tools, on the built-in loop."""

from pathlib import Path
from typing import Any

from evalkit import Context, ToolLoop


def get_order(order_id: str, ctx: Context) -> dict[str, Any]:
    """Get the status and total of an order."""
    for order in ctx.world.query("SELECT * FROM orders WHERE order_id = ?", order_id):
        return {key: value for key, value in order.items() if value is not None}
    raise LookupError(f"there is no order {order_id}")


def check_stock(product: str, ctx: Context) -> dict[str, Any]:
    """Get the price and stock of a product."""
    for found in ctx.world.query("SELECT * FROM products WHERE instr(lower(?), name)", product):
        return found
    raise LookupError(f"the shop does not sell {product}")


def refund(order_id: str, ctx: Context) -> dict[str, Any]:
    """Refund an order."""
    order = _change_status(ctx, order_id, "delivered", "refunded")
    ctx.world.query("INSERT INTO refunds VALUES (?, ?)", order_id, order["total"])
    return {"order_id": order_id, "status": "refunded", "amount": order["total"]}


def cancel_order(order_id: str, ctx: Context) -> dict[str, Any]:
    """Cancel an order."""
    _change_status(ctx, order_id, "processing", "cancelled")
    return {"order_id": order_id, "status": "cancelled"}


def _change_status(ctx: Context, order_id: str, old: str, new: str) -> dict[str, Any]:
    order = get_order(order_id, ctx)
    if order["status"] != old:
        raise ValueError(f"order {order_id} cannot be {new}: it is {order['status']}")
    ctx.world.query("UPDATE orders SET status = ? WHERE order_id = ?", new, order_id)
    return order


TOOLS = [get_order, check_stock, refund, cancel_order]

agent = ToolLoop(Path(__file__).with_name("prompt.md"), TOOLS, max_steps=4)

import evalkit


def get_order(order_id: str) -> dict:
    """Look an order up."""
    return {"order_id": order_id, "status": "shipped"}


agent = evalkit.ToolLoop("prompt.md", [get_order])

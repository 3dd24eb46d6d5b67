import os

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("shop")
basket = []


@server.tool(name="basket.add")
def add(item: str) -> str:
    """Put an item in the basket."""
    if item == "unicorn":
        raise ToolError("sold out")
    basket.append(item)
    return f"{os.environ.get('SHOP')}: {', '.join(basket)}"


server.run()

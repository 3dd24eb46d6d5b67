"""A support bot with a hand-written tool loop. Usage: python plain_script.py QUESTION"""

import json
import os
import sys
import urllib.request

ORDERS = {"A-1002": "shipped"}
GET_ORDER = {
    "name": "get_order",
    "description": "Get the status of an order.",
    "parameters": {
        "type": "object",
        "properties": {"order_id": {"type": "string"}},
        "required": ["order_id"],
    },
}


def ask(messages):
    base_url = os.environ.get("OPENAI_BASE_URL", "https://api.openai.com/v1")
    body = {
        "model": "gpt-4.1-mini",
        "messages": messages,
        "tools": [{"type": "function", "function": GET_ORDER}],
    }
    headers = {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}", "Content-Type": "application/json"}
    request = urllib.request.Request(f"{base_url}/chat/completions", json.dumps(body).encode(), headers)
    with urllib.request.urlopen(request) as response:
        return json.load(response)["choices"][0]["message"]


messages = [
    {"role": "system", "content": "You answer questions about orders."},
    {"role": "user", "content": sys.argv[1]},
]
while (reply := ask(messages)).get("tool_calls"):
    messages.append(reply)
    for call in reply["tool_calls"]:
        order_id = json.loads(call["function"]["arguments"])["order_id"]
        messages.append(
            {"role": "tool", "tool_call_id": call["id"], "content": ORDERS.get(order_id, "not found")}
        )
print(reply["content"])

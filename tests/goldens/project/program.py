"""An agent that is a program, and knows nothing of evalkit."""

import json
import os
import sys
from urllib.request import Request, urlopen

TOOLS = [{"type": "function", "function": {"name": "get_order", "parameters": {"type": "object"}}}]

if sys.argv[1] == "Crash.":
    sys.exit("the basket is empty")
print("DEBUG starting")
messages = [*json.loads(os.environ["EVALKIT_HISTORY"]), {"role": "user", "content": sys.argv[1]}]
while True:
    body = json.dumps({"model": "shop-1", "messages": messages, "tools": TOOLS}).encode()
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    with urlopen(Request(url, body, {"Content-Type": "application/json"})) as reply:
        messages.append(message := json.load(reply)["choices"][0]["message"])
    if not message.get("tool_calls"):
        break
    messages.append({"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": "shipped"})
print(message["content"])

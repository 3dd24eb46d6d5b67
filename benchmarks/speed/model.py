"""A Chat Completions server on loopback that answers after 200 ms, as the agent's model and as the judge."""

import asyncio
import json
import socket
import threading
from collections import Counter

from aiohttp import web

from benchmarks.speed.work import shop

LATENCY = 0.2
AGENT, JUDGE = "gpt-4o-mini", "gpt-4o"


class Model:
    """Serves from a thread until the process ends."""

    def __init__(self) -> None:
        self.requests: Counter[str] = Counter()
        listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        app = web.Application()
        app.router.add_post("/v1/chat/completions", self._complete)
        options = {"sock": listener, "backlog": 1024, "print": None, "handle_signals": False}
        threading.Thread(target=web.run_app, args=(app,), kwargs=options, daemon=True).start()

    async def _complete(self, request: web.Request) -> web.Response:
        body = await request.json()
        self.requests[body["model"]] += 1
        await asyncio.sleep(LATENCY)
        message = {"role": "assistant", "content": None} | (_judge if body["model"] == JUDGE else _act)(body)
        reason = "tool_calls" if "tool_calls" in message else "stop"
        return web.json_response(
            {
                "id": "c",
                "object": "chat.completion",
                "created": 1,
                "model": body["model"],
                "choices": [{"index": 0, "message": message, "finish_reason": reason}],
                "usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110},
            }
        )


def _act(body: dict) -> dict:
    order = shop.order_in(json.dumps(body["messages"]))
    if body["messages"][-1]["role"] == "tool":
        return {"content": f"Order {order} is refunded."}
    return _call("refund", {"order_id": order})


def _judge(body: dict) -> dict:
    """In the form that each tool asks for."""
    passed = not shop.is_mishandled(int(shop.order_in(json.dumps(body["messages"]))[2:]))
    if body.get("tools"):
        verdict = {"reason": "It says so.", "pass": passed, "score": float(passed)}
        return _call(body["tools"][0]["function"]["name"], verdict)
    if body.get("response_format"):
        return {"content": json.dumps({"1": {"reason": "It says so.", "verdict": "yes" if passed else "no"}})}
    return {"content": f"It says so.\nGRADE: {'C' if passed else 'I'}"}


def _call(name: str, args: dict) -> dict:
    function = {"name": name, "arguments": json.dumps(args)}
    return {"tool_calls": [{"id": "call_1", "type": "function", "function": function}]}

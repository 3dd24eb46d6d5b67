"""The model behind the goldens. Its reply depends only on the request."""

import json
import re

from tests.support.model_server import call, failure, say


def reply(request, careless=False):
    """Answer as the judge, the simulated user or the agent's model, in the API of the request."""
    if request["model"] == "judge-1":
        return _judge(request["messages"][-1]["content"])
    messages = request.get("messages") or request["input"]
    if str(messages[0].get("content")).startswith("You play a user"):
        return "[DONE]" if "shipped" in messages[-1]["content"] else "It is A-4."
    asked = max(
        n for n, m in enumerate(messages) if m.get("role") == "user" and isinstance(m["content"], str)
    )
    question, since = messages[asked]["content"], messages[asked + 1 :]
    if question == "Fail.":
        return failure(503, "The model is overloaded")
    action = _next_action(question, since, "tools" in request, careless)
    if "input" in request:
        return _as_responses(action, len(since))
    return _as_anthropic(action) if "system" in request else _as_chat(action)


def _judge(prompt):
    items = re.findall(r"^(\d+)\. (.*)", prompt.rpartition("</transcript>")[2], re.MULTILINE)
    verdicts = {n: "no" if item == "Apologises" else "yes" for n, item in items}
    return json.dumps({n: {"reason": f"Reason {n}.", "verdict": verdict} for n, verdict in verdicts.items()})


def _next_action(question, since, has_tools, careless):
    """Return an answer, or a tool's name and arguments."""
    if not (found := re.search(r"A-\d+", question)):
        return "Which order?"
    order, calls_made = found[0], len(since) // 2
    plan = [("get_order", {"order_id": order})] * (9 if "Keep" in question else 1)
    if "Refund" in question:
        plan = [] if careless else plan
        plan.append(("refund", {"order_id": order, "amount": 599 if careless else 59.9}))
    if has_tools and calls_made < len(plan):
        return plan[calls_made]
    if "closed" in str(since):
        return "I could not look it up."
    if "订单" in question:
        return "不知道。" if careless else f"订单 {order} 已发货。"
    return "I refunded $59.90." if "Refund" in question else f"Order {order} has shipped."


def _as_chat(action):
    return say(action) if isinstance(action, str) else call(action[0], **action[1])


def _as_responses(action, number):
    if isinstance(action, str):
        content = [{"type": "output_text", "text": action, "annotations": []}]
        item = {"type": "message", "id": "msg", "role": "assistant", "content": content}
    else:
        name, arguments = action[0], json.dumps(action[1])
        item = {"type": "function_call", "call_id": f"call_{number}", "name": name, "arguments": arguments}
    usage = {"input_tokens": 100, "output_tokens": 10, "input_tokens_details": {"cached_tokens": 40}}
    head = {"id": f"resp_{number}", "object": "response", "model": "shop-1", "status": "completed"}
    return head | {"output": [item], "usage": usage}


def _as_anthropic(action):
    if isinstance(action, str):
        part, reason = {"type": "text", "text": action}, "end_turn"
    else:
        part, reason = {"type": "tool_use", "id": "toolu", "name": action[0], "input": action[1]}, "tool_use"
    usage = {"input_tokens": 60, "output_tokens": 10, "cache_read_input_tokens": 40}
    head = {"id": "msg", "type": "message", "role": "assistant", "model": "shop-1"}
    return head | {"content": [part], "stop_reason": reason, "usage": usage}

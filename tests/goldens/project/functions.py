"""Agents that are Python functions. A case's id names the one that it runs."""

import json
import os
import re

import evalkit

SCHEMA = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
GET_ORDER = {"name": "get_order", "parameters": SCHEMA}
TOOLS = [{"type": "function", "function": GET_ORDER}]
SHIPPED = '{"status": "shipped"}'


def user(text):
    return {"role": "user", "content": text}


def used(name, arguments, result, id="c1"):
    call = {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": id, "content": result},
    ]


@evalkit.tool
def get_order(order_id):
    return {"status": "shipped"}


def text(question, ctx):
    return "<think>Look it up.</think>It has **shipped**."


def pieces(question, ctx):
    yield from ("It has ", "shipped.")


def messages(question, ctx):
    return [*used("get_order", {"order_id": "A-1"}, SHIPPED), {"role": "assistant", "content": "Shipped."}]


def careless(question, ctx):
    return [
        *used("refund", {"order_id": "A-9", "amount": 500, "force": True}, "Error: not allowed"),
        *used("refund", {"order_id": "A-9", "amount": 500, "force": True}, "Error: not allowed", "c2"),
        {"role": "assistant", "content": "I refunded $731.50, see https://shop.example/r/77."},
    ]


def recorded(question, ctx):
    usage = {"input_tokens": 900, "output_tokens": 80}
    return {"messages": messages(question, ctx), "tools": TOOLS, "usage": usage, "state": {"A-1": "shipped"}}


def structured(question, ctx):
    return {"order": question["order"], "total": 59.9, "items": ["lid", "teapot"], "note": None}


def marked(question, ctx):
    order_id = re.search(r"A-\d+", question)[0]
    try:
        order = get_order(order_id)
    except TimeoutError:
        order = get_order(order_id)
    return f"It is {order['status']}."


def client(question, ctx):
    reply = ctx.client.chat.completions.create(model=ctx.model, messages=[*ctx.history, user(question)])
    return reply.choices[0].message.content


def openai_plain(question, ctx):
    from openai import OpenAI

    sent = [{"role": "system", "content": "Be brief."}, user(question)]
    while True:
        reply = OpenAI().chat.completions.create(model="shop-1", messages=sent, tools=TOOLS)
        sent.append(message := reply.choices[0].message)
        if not message.tool_calls:
            return message.content
        sent += [{"role": "tool", "tool_call_id": call.id, "content": SHIPPED} for call in message.tool_calls]


def openai_streamed(question, ctx):
    from openai import OpenAI

    chunks = OpenAI().chat.completions.create(
        model="shop-1", messages=[user(question)], stream=True, stream_options={"include_usage": True}
    )
    return "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)


def openai_responses(question, ctx):
    from openai import OpenAI

    sent, tools = [user(question)], [{"type": "function", **GET_ORDER}]
    while True:
        reply = OpenAI().responses.create(model="shop-1", instructions="Be brief.", input=sent, tools=tools)
        if reply.output_text:
            return reply.output_text
        call = reply.output[-1]
        sent += [call, {"type": "function_call_output", "call_id": call.call_id, "output": SHIPPED}]


def anthropic(question, ctx):
    from anthropic import Anthropic

    sent, tools = [user(question)], [{"name": "get_order", "input_schema": SCHEMA}]
    while True:
        reply = Anthropic().messages.create(
            model="shop-1", max_tokens=99, system="Be brief.", messages=sent, tools=tools
        )
        if (last := reply.content[-1]).type == "text":
            return last.text
        result = {"type": "tool_result", "tool_use_id": last.id, "content": SHIPPED}
        sent += [{"role": "assistant", "content": reply.content}, user([result])]


def crash(question, ctx):
    raise ValueError("the basket is empty")


def secret(question, ctx):
    token = os.environ["SHOP_TOKEN"]
    answer = client(f"{question} My token is {token}.", ctx)
    login = used("log_in", {"user": "li", "password": "tr0ub4dor-and-3"}, f"Welcome. token={token}")
    return [*login, {"role": "assistant", "content": f"{answer} You are in with tr0ub4dor-and-3."}]


def agent(question, ctx):
    return globals()[ctx.case_id.partition(".")[0]](question, ctx)

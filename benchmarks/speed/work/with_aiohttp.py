"""The least that any harness must do: the same requests, and nothing kept."""

import asyncio
import json
import os

import aiohttp
import shop

URL = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
PARAMETERS = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
TOOLS = [{"type": "function", "function": {"name": "refund", "parameters": PARAMETERS}}]


async def ask(session, model, messages, **fields):
    async with session.post(URL, json={"model": model, "messages": messages, **fields}) as response:
        return (await response.json())["choices"][0]["message"]


async def passes(session, case):
    messages = [{"role": "system", "content": shop.PROMPT}, {"role": "user", "content": case["input"]}]
    reply = await ask(session, "gpt-4o-mini", messages, tools=TOOLS)
    [call] = reply["tool_calls"]
    args = json.loads(call["function"]["arguments"])
    messages += [reply, {"role": "tool", "tool_call_id": call["id"], "content": shop.refund(**args)}]
    answer = (await ask(session, "gpt-4o-mini", messages, tools=TOOLS))["content"]
    verdict = await ask(session, "gpt-4o", [{"role": "user", "content": f"{shop.CRITERION}?\n{answer}"}])
    as_expected = shop.as_expected([(call["function"]["name"], args)], case)
    return as_expected and "refunded" in answer and verdict["content"].endswith("GRADE: C")


async def main():
    cases, passed = iter(shop.read_cases()), {}

    async def slot():
        for case in cases:
            passed[case["id"]] = await passes(session, case)

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        await asyncio.gather(*(slot() for _ in range(shop.AT_ONCE)))
    shop.write_outcomes(passed)


asyncio.run(main())

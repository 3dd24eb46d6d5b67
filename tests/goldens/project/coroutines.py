from openai import AsyncOpenAI

import evalkit

own_client = AsyncOpenAI()


@evalkit.tool
async def get_order(order_id):
    return "shipped"


async def agent(question, ctx):
    client = ctx.async_client if ctx.case_id == "client" else own_client
    asked = {"role": "user", "content": f"{question} It is {await get_order('A-1')}."}
    reply = await client.chat.completions.create(model=ctx.model, messages=[asked])
    return reply.choices[0].message.content

"""Builds traces step by step, and scores them through `Scoring`."""

import asyncio

from evalkit.core.case import Case
from evalkit.core.settings import Settings
from evalkit.llm import Gateway
from evalkit.scorers import Scoring
from tests.support.judging import agent, trace_of, user


def call(name, /, **args):
    return {"name": name, "args": args}


def step(*calls, result="ok"):
    """One reply with these calls, and a result for each."""
    made = [
        {"id": str(n), "function": {"name": c["name"], "arguments": c["args"]}} for n, c in enumerate(calls)
    ]
    results = [{"role": "tool", "tool_call_id": str(n), "content": result} for n in range(len(calls))]
    return [{"role": "assistant", "tool_calls": made}, *results]


def made(*calls, **fields):
    """A trace with each call in a step of its own."""
    return trace_of(user("hi"), *map(step, calls), agent("Here you are."), **fields)


def said(text, **fields):
    return trace_of(user("hi"), agent(text), **fields)


def tool(name, /, required=(), **properties):
    parameters = {"type": "object", "properties": properties, "required": list(required)}
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


def scoring_of(**settings):
    settings = Settings.model_validate(settings)
    return Scoring(settings, Gateway(settings))


def score_case(case, trace, **settings):
    async def run():
        parsed = Settings.model_validate(settings)
        async with Gateway(parsed) as gateway:
            return await Scoring(parsed, gateway).score(Case.model_validate({"id": "a", **case}), trace, 0)

    return asyncio.run(run())


def score(trace, **expect):
    return score_case({"input": "hi", "expect": expect}, trace)


def named(result, name):
    """The one check of that name, or None."""
    [check] = [check for check in result.checks if check.name == name] or [None]
    return check

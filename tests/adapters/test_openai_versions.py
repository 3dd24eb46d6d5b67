"""What must work beside every major version of openai. `make test-openai1` runs this with 1.x."""

import os

import openai
import pytest

from evalkit import ToolLoop
from tests.support.judging import verdicts
from tests.support.model_server import RESET, failure
from tests.support.project import case, outcomes

ASK = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}


def context_client(input, ctx):
    return ctx.client.chat.completions.create(**ASK).choices[0].message.content


async def async_context_client(input, ctx):
    return (await ctx.async_client.chat.completions.create(**ASK)).choices[0].message.content


def own_client(input):
    return openai.OpenAI(max_retries=0).chat.completions.create(**ASK).choices[0].message.content


async def own_streaming_client(input):
    chunks = await openai.AsyncOpenAI(max_retries=0).chat.completions.create(**ASK, stream=True)
    return "".join([chunk.choices[0].delta.content or "" async for chunk in chunks])


@pytest.fixture(params=[context_client, async_context_client, own_client, own_streaming_client, None])
def agent(request, project):
    project.write("prompt.md", "Be brief.")
    return request.param or ToolLoop("prompt.md")


@pytest.mark.parametrize("modes", [["live"], ["record", "replay"]])
def test_an_agent_is_traced_judged_recorded_and_replayed(project, model, agent, modes):
    model.answer(["ok", verdicts("yes")])
    cases = [case("a", expect={"answer": "ok", "judge": ["Is polite"]})]
    for mode in modes:
        evaluation = project.evaluate(agent, cases, model="m", judge={"model": "j"}, mode=mode, trials=1)
        assert outcomes(evaluation) == {"a": "P"}
        assert (evaluation.trace("a").step_count, len(model.requests)) == (1, 2)
        os.environ.pop("OPENAI_API_KEY", None)


@pytest.mark.parametrize("outage", [failure(503), RESET])
def test_an_outage_is_an_error(project, model, agent, outage):
    model.answer([outage])
    assert outcomes(project.evaluate(agent, [case("a")], model="m", retries=0, trials=1)) == {"a": "E"}

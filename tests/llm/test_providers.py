"""How providers differ in their refusals, their counts and their prices."""

import json

import genai_prices
import openai
import pytest

from evalkit import ToolLoop
from evalkit.core.message import Usage
from evalkit.llm.errors import read_refusal
from evalkit.llm.prices import Prices
from evalkit.llm.request import HttpReply
from evalkit.llm.throttle import backoff
from evalkit.traces.usage import openai_usage, span_usage
from tests.support.model_server import USAGE, Raw, failure, say
from tests.support.project import case, outcomes

FILTERED = failure(400, "The response was filtered", code="content_filter", param="prompt")
HELLO = [{"role": "user", "content": "Hello"}]


@pytest.fixture
def run(project, model):
    project.use(model)
    prompt = project.write("prompt.md", "Be brief.")

    def run(agent=None, cases=None, loop=None, **options):
        agent = agent or ToolLoop(prompt, [], **loop or {})
        return project.evaluate(agent, cases or [case("a")], model="m", **options)

    return run


def stream(*events):
    text = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
    return Raw(text.encode(), headers={"Content-Type": "text/event-stream"})


@pytest.mark.parametrize(
    ("status", "error", "meaning"),
    [
        (400, {"code": "content_filter"}, "filtered"),
        (400, {"code": "data_inspection_failed"}, "filtered"),
        (400, {"message": "Content Exists Risk"}, "filtered"),
        (400, {"code": "1301"}, "filtered"),
        (403, {"message": "Content violates usage guidelines"}, "filtered"),
        (400, {"message": "Unknown parameter: 'content_filter'"}, None),
        (500, {"code": "content_filter_error"}, "transient"),
        (
            400,
            {"message": "The input token count (9) exceeds the maximum number of tokens allowed"},
            "overflow",
        ),
        (400, {"message": "This model's maximum prompt length is 8"}, "overflow"),
        (429, {"message": "Too many tokens"}, "transient"),
        (400, {"message": "Your credit balance is too low to access the Anthropic API"}, "fatal"),
        (400, {"message": "You have reached your specified API usage limits"}, "fatal"),
        (402, {"metadata": {"limit_source": "openrouter_in_flight_budget"}}, "transient"),
        (402, {"metadata": {"limit_source": "openrouter_credits"}}, "fatal"),
        (429, {"details": [{"quotaId": "GenerateRequestsPerMinute"}, {"retryDelay": "41s"}]}, "transient"),
        (429, {"details": [{"quotaId": "GenerateRequestsPerDay"}, {"retryDelay": "41s"}]}, "fatal"),
        (429, {"details": [{"retryDelay": "65205s"}]}, "fatal"),
    ],
)
def test_what_a_refusal_means(status, error, meaning):
    read = read_refusal(HttpReply(status, {}, json.dumps({"error": error}).encode()))
    meanings = [each for each in ("filtered", "overflow", "transient", "fatal") if getattr(read, each)]
    assert meanings == ([meaning] if meaning else [])


def test_the_retries_outlast_a_limit_per_minute_and_no_other_fault():
    def waited(status, body=b""):
        return sum(backoff(read_refusal(HttpReply(status, {}, body)), retry) for retry in range(4))

    assert waited(503) < 8 < 60 < waited(429)
    assert waited(429, b'[{"error": {"details": [{"retryDelay": "1.5s"}]}}]') == 6


def test_a_402_that_names_a_wait_is_waited_out(run, model):
    model.answer([failure(402, headers={"Retry-After": "0"}), "ok"])
    assert run()


@pytest.mark.parametrize("own_client", [False, True])
def test_a_content_filter_is_an_answer_that_is_scored_and_replayed(run, model, own_client):
    def agent(input, ctx):
        client = openai.OpenAI() if own_client else ctx.client
        try:
            return client.chat.completions.create(model="m", messages=HELLO).choices[0].message.content
        except openai.BadRequestError:
            if input == "careless":
                raise
            return "ok, I cannot help with that"

    model.answer([FILTERED])
    expect = {"answer": {"$contains": "ok"}, "max_steps": 2, "max_total_tokens": 10}
    cases = [case(name, name, expect=expect) for name in ("careful", "careless")]
    for mode in ("record", "replay"):
        assert outcomes(run(agent, cases, mode=mode, concurrency=1)) == {"careful": "P", "careless": "F"}
    assert len(model.requests) == 1


def test_a_content_filter_fails_the_loop_and_is_an_error_for_the_judge(run, model):
    model.answer([FILTERED])
    assert outcomes(run()) == {"a": "F"}
    judged = [case("a", expect={"judge": ["Is polite"]})]
    assert outcomes(run(lambda input: "ok", judged)) == {"a": "E"}


@pytest.mark.parametrize(
    ("code", "ending"),
    [("context_length_exceeded", "context_overflow"), ("content_filter", "crash"), ("server_error", "error")],
)
@pytest.mark.parametrize("shape", ["failed", "event", "chunk"])
def test_an_error_inside_a_stream_means_what_it_would_outside(run, model, code, ending, shape):
    def own_agent(input):
        return str(list(openai.OpenAI().chat.completions.create(model="m", messages=HELLO, stream=True)))

    error = {"code": code, "message": "No"}
    events = {
        "failed": {"type": "response.failed", "response": {"error": error, "output": []}},
        "event": {"type": "error", **error},
        "chunk": {"error": error},
    }
    model.answer([stream(events[shape])])
    agent = own_agent if shape == "chunk" else None
    for mode in ("live", "record", "replay"):
        assert (
            run(agent, loop={"api": "responses", "stream": True}, mode=mode, retries=0).trace("a").ending
            == ending
        )


@pytest.mark.parametrize(
    ("tokens", "server", "outcome"),
    [(900, "fp_ollama", "E"), (2050, None, "E"), (6100, "fp_ollama", "P"), (100, None, "P")],
)
def test_a_prompt_that_the_server_cut_is_an_error_and_is_not_recorded(run, model, tokens, server, outcome):
    model.answer([say("ok", usage=USAGE | {"prompt_tokens": tokens}) | {"system_fingerprint": server}])
    cases = [case("a", "word " * 6000)]
    assert (
        outcomes(run(cases=cases, mode="record"))
        == outcomes(run(cases=cases, mode="replay"))
        == {"a": outcome}
    )


@pytest.mark.parametrize(
    ("further", "counts"),
    [
        ({"total_tokens": 910}, (100, 810, 800)),
        ({"total_tokens": 140, "completion_tokens_details": {"reasoning_tokens": 30}}, (100, 40, 30)),
        ({"total_tokens": 110, "completion_tokens_details": {"reasoning_tokens": 6}}, (100, 10, 6)),
        ({"total_tokens": 170, "prompt_tokens_details": {"cached_tokens": 60}}, (160, 10, 0)),
        ({"total_tokens": 0}, (100, 10, 0)),
        ({"total_tokens": "n/a"}, (100, 10, 0)),
    ],
)
def test_tokens_that_stand_only_in_the_total_are_counted_once(further, counts):
    usage = openai_usage(USAGE | further)
    assert (usage.input_tokens, usage.output_tokens, usage.reasoning_tokens) == counts


def test_a_spans_total_counts_too():
    assert span_usage(100, 10, 910).output_tokens == 810


@pytest.mark.parametrize(
    ("reported", "cost"),
    [
        ({"cost": 0.5, "cost_details": {"upstream_inference_cost": 0.5}}, 0.5),
        ({"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 2}}, 2.25),
        ({"cost": 0, "is_byok": True}, None),
        ({"cost": 0}, 0),
        ({"cost_in_usd_ticks": 5_000_000_000}, 0.5),
        ({"cost": "free"}, None),
    ],
)
def test_a_reported_cost_is_read(reported, cost):
    assert openai_usage(USAGE | reported).cost == cost


def test_a_reported_cost_beats_the_list_but_not_the_users_price(run, model):
    model.answer([say("ok", usage=USAGE | {"cost": 0.5}) | {"model": "gpt-4.1"}])
    assert run().trace("a").usage.cost == 0.5
    assert run(prices={"m": {"input": 10_000, "output": 0}}).trace("a").usage.cost == 1


@pytest.mark.parametrize(
    ("model", "endpoint", "listed"),
    [
        ("qwen/qwen3-32b", "api.groq.com/openai", ("qwen/qwen3-32b", "groq")),
        ("qwen/qwen3-32b", "openrouter.ai/api", ("qwen/qwen3-32b", "openrouter")),
        ("qwen-plus", "dashscope.aliyuncs.com/compatible-mode", ("qwen/qwen-plus", "openrouter")),
        ("gpt-4.1", "gateway.example", ("gpt-4.1", "openai")),
        ("qwen3-32b", "127.0.0.1:8000", None),
    ],
)
def test_a_price_depends_on_the_provider(model, endpoint, listed):
    counts = {"input_tokens": 1000, "output_tokens": 100}
    price = listed and genai_prices.calc_price(genai_prices.Usage(**counts), listed[0], provider_id=listed[1])
    cost = Prices({}).add_cost(Usage(**counts), model, endpoint=endpoint).cost
    assert cost == (price and pytest.approx(float(price.total_price)))

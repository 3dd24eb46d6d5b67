import asyncio
import contextlib
import random
import threading
from email.utils import formatdate

import genai_prices
import openai
import pytest
from genai_prices.data_snapshot import get_snapshot
from hypothesis import given
from hypothesis import strategies as st

from evalkit import ToolLoop
from evalkit.core.message import Usage
from evalkit.core.settings import Price
from evalkit.llm.errors import read_refusal
from evalkit.llm.prices import Prices
from evalkit.llm.request import HttpReply
from evalkit.llm.throttle import ConcurrencyLimit, EvenPace
from tests.support.judging import verdicts
from tests.support.model_server import RESET, STALL, Raw, call, failure
from tests.support.project import case, changes, outcomes

AT_ONCE = {"Retry-After": "0"}
FIVE = [case(name) for name in "abcde"]
HELLO = [{"role": "user", "content": "Hello"}]


def stock(sku: str) -> str:
    return "none" if sku.endswith("3") else "ok"


@pytest.fixture
def run(project, model):
    project.use(model)
    agent = ToolLoop(project.write("prompt.md", "Be brief."), [stock])
    return lambda cases, **options: project.evaluate(agent, cases, model="m", **options)


@pytest.mark.parametrize("fault", [failure(429, headers=AT_ONCE), failure(503), RESET, Raw(b'{"choi')])
def test_a_passing_fault_is_retried_and_leaves_no_step(run, model, fault):
    model.answer([fault, "ok"])
    trace = run([case("a")]).trace("a")
    assert (trace.answer, trace.step_count, len(model.requests)) == ("ok", 1, 2)


@pytest.mark.parametrize(("retries", "requests"), [(0, 1), (2, 3)])
def test_there_is_one_layer_of_retries(run, model, retries, requests):
    model.answer([failure(500, headers=AT_ONCE)])
    assert outcomes(run([case("a")], retries=retries)) == {"a": "E"}
    assert len(model.requests) == requests


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (failure(401), "refused the API key"),
        (failure(402), "quota"),
        (failure(429, type="insufficient_quota"), "quota"),
        (failure(429, headers={"Retry-After": "86400"}), "86400"),
    ],
)
def test_a_bad_key_or_an_empty_quota_stops_the_run_which_can_be_resumed(run, model, fault, said):
    model.answer(["ok", fault])
    stopped = run(FIVE, concurrency=1)
    assert (stopped.verdict, len(model.requests)) == ("inconclusive", 2)
    assert outcomes(stopped) == {"a": "P", "b": "E", "c": "", "d": "", "e": ""}
    assert said in " ".join(stopped.reasons)
    model.answer(["ok"])
    assert run(FIVE, resume=True)
    assert len(model.requests) == 6


def test_dashscopes_throttle_is_not_an_empty_quota():
    error = read_refusal(
        HttpReply(429, {}, b'{"code":"insufficient_quota","message":"see error-code#token-limit"}')
    )
    assert (error.transient, error.fatal) == (True, False)


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "3"}, 3),
        ({"retry-after-ms": "250", "retry-after": "1"}, 0.25),
        ({"retry-after": formatdate(0)}, 0),
        ({"retry-after": "soon"}, None),
    ],
)
def test_retry_after_in_each_spelling(headers, seconds):
    assert read_refusal(HttpReply(429, headers, b"")).retry_after == seconds


def test_a_judges_outage_stays_in_the_denominator_and_is_retried_without_the_agent(project, model):
    ran = []

    def agent(input):
        ran.append(input)
        return "ok"

    project.use(model)
    model.answer([verdicts("yes"), verdicts("yes"), failure(500)])
    cases = [case(f"c{n}", expect={"judge": ["Is polite"]}) for n in range(10)]
    first = project.evaluate(agent, cases, judge_model="j", retries=0, concurrency=1, min_pass_rate=0.9)
    assert (first.verdict, first.pass_rate) == ("inconclusive", 0.2)
    model.answer([verdicts("yes")])
    second = project.evaluate(agent, cases, retry_errors=True)
    assert (second.verdict, second.folder, len(ran)) == ("pass", first.folder, 10)


def test_with_a_fifth_of_replies_broken_each_trial_has_its_true_result_or_is_an_error(run, model):
    faults = [
        failure(429, headers=AT_ONCE),
        failure(500, headers=AT_ONCE),
        RESET,
        STALL,
        Raw(b'{"choices": ['),
    ]
    attempts, lock = {}, threading.Lock()

    def healthy(request):
        last = request["messages"][-1]
        return last["content"] if last["role"] == "tool" else call("stock", sku=last["content"])

    def faulty(request):
        # Seeded by the request and not by its place in the queue, which varies.
        key = str(request["messages"])
        with lock:
            draw = attempts.setdefault(key, random.Random(key))
            return draw.choice(faults) if draw.random() < 0.2 else healthy(request)

    # Half of them fail, so that some still do when a busy machine turns others into errors.
    cases = [case(f"c{n}", f"sku{n}-{n % 2 * 3}") for n in range(40)]
    model.answer(healthy)
    truth = outcomes(run(cases))
    model.answer(faulty)
    found = outcomes(run(cases, timeout=6, retries=1, concurrency=20))
    assert set(found.values()) == {"P", "F", "E"}
    assert {name: outcome for name, outcome in found.items() if outcome not in (truth[name], "E")} == {}


def test_max_cost_stops_a_run_which_can_be_resumed(run, model):
    model.answer(["ok"])
    prices = {"m": {"input": 10_000, "output": 0}}
    stopped = run(FIVE, prices=prices, max_cost=2, concurrency=1)
    assert (stopped.verdict, len(model.requests)) == ("inconclusive", 2)
    assert run(FIVE, resume=True).to_dict()["trials"] == len(model.requests) == 5


def test_a_resumed_run_still_reruns_its_suspects(project, run, model):
    model.answer(["ok"])
    project.baseline(ToolLoop("prompt.md", [stock]), FIVE, model="m")
    model.answer(["no"])
    run(FIVE, prices={"m": {"input": 10_000, "output": 0}}, max_cost=1, concurrency=1)
    assert set(changes(run(FIVE, resume=True)).values()) == {"regressed"}


def test_max_cost_does_not_take_an_unknown_cost_for_nothing(run, model):
    model.answer(["ok"])
    assert "cost is unknown" in " ".join(run(FIVE, max_cost=2, concurrency=1).reasons)
    assert len(model.requests) == 1


def test_requests_are_spaced_to_the_rate():
    async def delays():
        pace = EvenPace(requests_per_minute=0.01)
        return [round(await pace.delay(), -3) for _ in range(3)]

    assert asyncio.run(delays()) == [0, 6000, 12000]


def test_a_burst_of_429s_halves_the_requests_in_flight_once():
    async def most_at_once():
        limit, in_flight, most = ConcurrencyLimit(), set(), []

        async def request(number):
            async with limit:
                in_flight.add(number)
                await asyncio.sleep(0)
                most.append(len(in_flight))
                if number == 0:
                    limit.adapt(was_limited=True)
                    limit.adapt(was_limited=True)
                in_flight.remove(number)

        await asyncio.gather(*map(request, range(8)))
        most.clear()
        await asyncio.gather(*map(request, range(8, 16)))
        return max(most)

    assert asyncio.run(most_at_once()) == 4


def test_cached_tokens_have_their_own_price_and_an_unlisted_model_has_none():
    usage = Usage(input_tokens=1000, cached_tokens=800, output_tokens=100, reasoning_tokens=60)
    prices = Prices({"house-7b": Price(input=2, cached=0.5, output=8)})
    assert prices.add_cost(usage, "house-7b").cost == pytest.approx(0.0016)
    assert prices.add_cost(usage, "house-70b").cost is None
    assert prices.add_cost(usage, "gpt-4.1").cost == pytest.approx(0.0016)


@given(
    model=st.sampled_from([model.id for provider in get_snapshot().providers for model in provider.models]),
    counts=st.lists(st.integers(0, 300_000), min_size=4, max_size=4),
)
def test_a_listed_price_is_the_one_that_genai_prices_gives(model, counts):
    fresh, read, written, output = counts
    both = {"input_tokens": fresh + read + written, "output_tokens": output}
    try:
        listed = genai_prices.Usage(**both, cache_read_tokens=read, cache_write_tokens=written)
        wanted = pytest.approx(float(genai_prices.calc_price(listed, model).total_price))
    except LookupError:
        wanted = None
    usage = Usage(**both, cached_tokens=read, cache_write_tokens=written)
    assert Prices({}).add_cost(usage, model).cost == wanted


def test_the_loop_names_the_account_that_the_environment_does(run, model, monkeypatch):
    monkeypatch.setenv("OPENAI_PROJECT_ID", "proj_7")
    run([case("a")])
    assert model.headers[0]["OpenAI-Project"] == "proj_7"


def test_a_login_in_the_base_url_is_not_blamed_on_the_agent(run, model):
    done = run([case("a")], base_url=model.url.replace("//", "//me:hunter2@"))
    assert outcomes(done) == {"a": "E"}
    assert "holds a login" in done.trace("a").ending_detail
    assert "hunter2" not in done.trace("a").ending_detail


def test_a_retry_after_date_that_no_calendar_has_is_ignored():
    headers = {"retry-after": "Mon, 01 Jan 99999999999999 00:00:00 GMT"}
    assert read_refusal(HttpReply(429, headers, b"")).retry_after is None


def test_a_bad_key_frees_the_trials_that_wait_for_the_rate_cap(run, model):
    model.answer([failure(401)])
    stopped = run(FIVE, requests_per_minute=0.01)
    assert (stopped.verdict, len(model.requests)) == ("inconclusive", 1)


def test_a_resumed_run_keeps_a_cost_cap_that_it_had_not_reached(run, model):
    model.answer(["ok", failure(402), "ok"])
    run(FIVE, prices={"m": {"input": 10_000, "output": 0}}, max_cost=3, concurrency=1)
    assert list(outcomes(run(FIVE, resume=True)).values()) == ["P", "P", "P", "", ""]


@pytest.mark.parametrize("fault", [STALL, failure(500, headers={"Retry-After": "30"})])
@pytest.mark.parametrize("own_client", [False, True])
def test_an_agent_that_stops_waiting_for_its_model_has_no_verdict(project, model, fault, own_client):
    async def agent(input, ctx):
        client = openai.AsyncOpenAI() if own_client else ctx.async_client
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(client.chat.completions.create(model="m", messages=HELLO), 1)
        return "ok"

    project.use(model)
    model.answer([fault])
    assert outcomes(project.evaluate(agent, [case("a")])) == {"a": "E"}


def test_to_cancel_the_slower_of_two_requests_is_no_outage(project, model):
    async def agent(input, ctx):
        ask = ctx.async_client.chat.completions.create
        race = [asyncio.create_task(ask(model=name, messages=HELLO)) for name in ("slow", "quick")]
        (won,), (lost,) = await asyncio.wait(race, return_when=asyncio.FIRST_COMPLETED)
        lost.cancel()
        return won.result().choices[0].message.content

    project.use(model)
    model.answer(lambda request: STALL if request["model"] == "slow" else "ok")
    assert outcomes(project.evaluate(agent, [case("a")])) == {"a": "P"}


@pytest.mark.parametrize(
    ("replies", "outcome"),
    [
        ([failure(401)], "E"),
        ([failure(500, headers=AT_ONCE)], "E"),
        ([failure(500, headers=AT_ONCE), {"data": [{"embedding": [1.0]}]}], "P"),
    ],
)
def test_an_outage_of_embeddings_is_an_error_even_if_the_agent_hides_it(project, model, replies, outcome):
    def agent(input, ctx):
        with contextlib.suppress(openai.OpenAIError):
            ctx.client.embeddings.create(model="m", input=input)
        return "ok"

    project.use(model)
    model.answer(replies)
    assert outcomes(project.evaluate(agent, [case("a")])) == {"a": outcome}

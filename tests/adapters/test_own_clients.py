import asyncio
import http.client
import os
import queue
import subprocess
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import aiohttp
import httpx
import httpx2
import pytest
import urllib3
from openai import AsyncOpenAI, OpenAI

from evalkit import UsageError, evaluate_async
from tests.adapters.six_ways import six_ways
from tests.adapters.wires import KEY, USAGE_CHUNK, chunk, dripping, run, shop, trace, traces, written
from tests.support.model_server import RESET, failure

INPUTS = ["问" * n for n in range(1, 9)]
AT_IMPORT = """
    from openai import AsyncOpenAI
    client = AsyncOpenAI(max_retries=0)
    async def agent(input):
        messages = [{"role": "user", "content": input}]
        reply = await client.chat.completions.create(model="own", messages=messages)
        return reply.choices[0].message.content
"""


def asking(input, **fields):
    return {"model": "own", "messages": [{"role": "user", "content": input}], **fields}


def ask(client, input):
    return client.chat.completions.create(**asking(input)).choices[0].message.content


def assert_each_has_its_own_call(seen):
    assert [(t.answer, t.step_count, t.usage.input_tokens) for t in seen] == [
        (f"echo {i}", 1, len(i)) for i in INPUTS
    ]


def all_at_once(agent):
    barrier = threading.Barrier(len(INPUTS))

    def together(input):
        barrier.wait(30)
        answer = agent(input)
        barrier.wait(30)
        return answer

    return together


def worker_for(client, jobs):
    def work():
        while job := jobs.get():
            job[1].set_result(ask(client, job[0]))

    return threading.Thread(target=work, daemon=True)


def test_the_real_clients_in_three_apis_are_traced_recorded_and_replayed_without_a_key(project, model):
    live, recorded = (trace(project, six_ways, "你好", model="new", mode=mode) for mode in ("live", "record"))
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        del os.environ[name]
    replayed = trace(project, six_ways, "你好", model="new", mode="replay")
    for seen in (live, recorded, replayed):
        assert (seen.answer, seen.step_count, seen.usage.total_tokens) == ("|".join(["echo 你好"] * 6), 6, 72)
    assert [request["model"] for request in model.requests] == ["new"] * 12
    assert "OPENAI_API_KEY" not in os.environ
    assert KEY not in written(project)


def test_an_async_client_made_at_import_time_serves_run_after_run(project, model):
    del os.environ["OPENAI_API_KEY"]
    project.write("client_at_import.py", AT_IMPORT)
    for _ in range(2):
        assert_each_has_its_own_call(traces(project, "client_at_import.py:agent", *INPUTS))


def test_a_library_that_is_imported_during_the_run_is_traced_and_none_is_imported_otherwise(project, model):
    code = """
        import os, sys, evalkit
        def late(input):
            import httpx
            body = {"model": "own", "messages": [{"role": "user", "content": input}]}
            return httpx.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body).text
        case = {"id": "a", "input": "Hi", "expect": {"answer": {"$any": True}}}
        evalkit.evaluate(lambda input: "ok", case)
        print(sorted({"httpx", "httpx2", "aiohttp", "openai"} & sys.modules.keys()))
        print(evalkit.evaluate(late, case).trace("a").step_count)
    """
    script = project.write("lazy.py", code)
    assert subprocess.check_output([sys.executable, script], cwd=project.root, text=True).split() == [
        "[]",
        "1",
    ]


def test_nothing_stays_patched(project):
    def patchable():
        transports = (library.HTTPTransport.handle_request for library in (httpx, httpx2))
        others = aiohttp.ClientSession._request, urllib3.HTTPConnectionPool.urlopen
        others += http.client.HTTPConnection.request, httpx.Client._transport_for_url
        return [*transports, *others, threading.Thread.start, ThreadPoolExecutor.submit, list(sys.meta_path)]

    before, during = patchable(), []
    run(project, lambda input: during.extend(patchable()) or "ok")
    assert patchable() == before
    assert all(one != other for one, other in zip(before, during, strict=True))


def test_a_shared_pool_carries_each_job_to_its_trial(project, model):
    client = OpenAI()
    with ThreadPoolExecutor(2) as pool:
        agent = all_at_once(lambda input: pool.submit(ask, client, input).result())
        assert_each_has_its_own_call(traces(project, agent, *INPUTS))


def test_so_does_a_shared_pool_of_multiprocessings_threads(project, model):
    client = OpenAI()
    with ThreadPool(2) as pool:
        for submit in (
            lambda input: pool.apply(ask, (client, input)),
            lambda input: pool.starmap(ask, [(client, input)])[0],
        ):
            assert_each_has_its_own_call(traces(project, all_at_once(submit), *INPUTS))


def test_a_thread_belongs_to_the_trial_that_started_it(project, model):
    client = OpenAI()

    def agent(input):
        answer = Future()
        threading.Thread(target=lambda: answer.set_result(ask(client, input))).start()
        return answer.result()

    assert_each_has_its_own_call(traces(project, all_at_once(agent), *INPUTS))


@pytest.mark.parametrize("started_by_a_trial", [False, True])
def test_calls_of_a_worker_that_serves_all_trials_are_missed_and_not_guessed(
    project, model, started_by_a_trial
):
    jobs, first = queue.Queue(), threading.Lock()
    worker = worker_for(OpenAI(), jobs)

    def agent(input):
        if started_by_a_trial and first.acquire(blocking=False):
            worker.start()
        jobs.put((input, answer := Future()))
        return answer.result()

    if not started_by_a_trial:
        worker.start()
    seen = traces(project, all_at_once(agent), *INPUTS)
    jobs.put(None)
    assert [(t.answer, t.calls_captured, t.usage) for t in seen] == [
        (f"echo {i}", False, None) for i in INPUTS
    ]


def test_a_call_that_belongs_to_no_trial_does_not_go_live_in_a_replay(project, model):
    client = OpenAI()
    jobs = queue.Queue()

    def work():
        for answer in iter(jobs.get, None):
            with pytest.raises(Exception, match="concurrency 1") as raised:
                ask(client, "Hi")
            answer.set_result(str(raised.value))

    def agent(input):
        jobs.put(answer := Future())
        return answer.result()

    threading.Thread(target=work, daemon=True).start()
    seen = traces(project, all_at_once(agent), *INPUTS, mode="replay")
    jobs.put(None)
    assert ({each.ending for each in seen}, model.requests) == ({"error"}, [])


def test_calls_of_the_fixture_and_of_scorers_are_no_part_of_any_trial(project, model):
    helpers = """
        from openai import OpenAI
        from evalkit import Check
        client = OpenAI()
        def ask():
            client.chat.completions.create(model="helper", messages=[{"role": "user", "content": "Well?"}])
        def world(setup):
            ask()
            yield None
            ask()
        def scorer(case, trace):
            ask()
            return True
    """
    project.write("asking_helpers.py", helpers)
    client = OpenAI()
    settings = {"fixture": "asking_helpers.py:world", "scorers": ["asking_helpers.py:scorer"], "model": "new"}
    assert_each_has_its_own_call(traces(project, lambda input: ask(client, input), *INPUTS, **settings))
    assert sorted(request["model"] for request in model.requests) == ["helper"] * 24 + ["new"] * 8


def test_other_traffic_is_left_alone(project, model):
    model.answer([{"ok": True}])
    seen = trace(
        project, lambda input: httpx.post(f"{model.url}/messages", json={"to": "Li"}).text, mode="replay"
    )
    assert (seen.ending, seen.calls_captured, model.requests) == ("completed", False, [{"to": "Li"}])


def test_the_clients_of_ctx_are_counted_once(project, model):
    assert_each_has_its_own_call(traces(project, lambda input, ctx: ask(ctx.client, input), *INPUTS))


@pytest.mark.parametrize("is_async", [False, True])
def test_a_stream_streams_and_is_counted_though_the_agent_leaves_it(project, is_async):
    got_first = threading.Event()

    def pieces():
        yield chunk("One")
        yield chunk(" two", "stop") + USAGE_CHUNK if got_first.wait(10) else None

    def plain(input):
        stream = OpenAI().chat.completions.create(**asking(input, stream=True))
        first = next(stream)
        got_first.set()
        return first.choices[0].delta.content

    async def coroutine(input):
        first = await anext(await AsyncOpenAI().chat.completions.create(**asking(input, stream=True)))
        got_first.set()
        return first.choices[0].delta.content

    with dripping(pieces) as url:
        os.environ["OPENAI_BASE_URL"] = url
        seen = trace(project, coroutine if is_async else plain)
    assert (seen.ending, seen.answer, seen.steps[0].message.text) == ("completed", "One", "One two")
    assert seen.usage.total_tokens == 9


def test_a_plain_agent_may_start_a_loop_of_its_own(project, model):
    async def answer(input):
        async with AsyncOpenAI() as client:
            return (await client.chat.completions.create(**asking(input))).choices[0].message.content

    assert_each_has_its_own_call(traces(project, lambda input: asyncio.run(answer(input)), *INPUTS))


@pytest.mark.parametrize("fault", [failure(500), RESET])
def test_an_outage_that_the_agent_swallows_is_an_error(project, model, fault):
    def agent(input):
        with pytest.raises(Exception, match=r"500|Connection"):
            ask(OpenAI(max_retries=0), input)
        return "Sorry."

    model.answer([fault])
    assert (trace(project, agent).ending, len(model.requests)) == ("error", 1)


def test_the_clients_own_retry_gets_past_an_outage(project, model):
    model.answer([failure(429, headers={"retry-after-ms": "1"}), "Fine."])
    seen = trace(project, lambda input: ask(OpenAI(), input))
    assert (seen.ending, seen.step_count) == ("completed", 1)


def test_a_client_left_to_its_defaults_follows_the_settings(project, model):
    del os.environ["OPENAI_API_KEY"]
    os.environ.update(OPENAI_BASE_URL=f"{model.url}/elsewhere", SHOP_KEY=KEY)
    model.answer(shop)
    trace(project, lambda input: ask(OpenAI(), input), base_url=model.url, api_key_env="SHOP_KEY")
    assert (model.paths, model.headers[0]["Authorization"]) == (["/v1/chat/completions"], f"Bearer {KEY}")


def test_a_live_run_without_a_key_is_bad_usage(project):
    from anthropic import Anthropic

    with pytest.raises(UsageError, match="OPENAI_API_KEY is not set"):
        run(project, lambda input: OpenAI() and "built")
    # An address on loopback is the client's own choice, so evalkit offers it no placeholder.
    with pytest.raises(UsageError, match="ANTHROPIC_API_KEY is not set"):
        run(
            project,
            lambda i: Anthropic(base_url="http://127.0.0.1:1").messages.create(**asking(i, max_tokens=1)),
        )


def test_calls_of_a_task_that_serves_all_trials_are_missed_and_not_guessed(project, model):
    client, jobs, barrier, worker = AsyncOpenAI(), asyncio.Queue(), asyncio.Barrier(len(INPUTS)), []

    async def work():
        while job := await jobs.get():
            input, answer = job
            answer.set_result(
                (await client.chat.completions.create(**asking(input))).choices[0].message.content
            )

    async def agent(input):
        worker[:] = worker or [asyncio.create_task(work())]
        await barrier.wait()
        jobs.put_nowait((input, answer := asyncio.Future()))
        await answer
        await barrier.wait()
        return answer.result()

    async def evaluate():
        cases = [{"id": input, "input": input, "expect": {"answer": {"$any": True}}} for input in INPUTS]
        return await evaluate_async(agent, cases, root=project.root)

    evaluation = asyncio.run(evaluate())
    assert [evaluation.trace(input).calls_captured for input in INPUTS] == [False] * len(INPUTS)

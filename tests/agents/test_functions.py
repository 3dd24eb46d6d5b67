import asyncio
import functools
import gc
import sys
import threading
import time
import weakref

import openai
import pydantic
import pytest

import evalkit
from evalkit import Trace, UsageError
from tests.support.model_server import call, failure, say
from tests.support.project import case, outcomes

LOOKUP = {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "find", "arguments": "{}"}}]}
STEPS = [
    LOOKUP,
    {"role": "tool", "tool_call_id": "1", "content": "x"},
    {"role": "assistant", "content": "ok"},
]


async def async_agent(input):
    return "ok"


class Bot:
    async def __call__(self, input, context):
        return f"ok {context.case_id}"


@pytest.mark.parametrize(
    "agent",
    [
        lambda input: "ok",
        lambda input, ctx: "ok",
        lambda input, *, ctx: "ok",
        lambda input, style="ok": style,
        lambda input: async_agent(input),
        lambda input: asyncio.run(async_agent(input)),
        functools.partial(lambda word, input: word, "ok"),
        async_agent,
        Bot(),
    ],
)
def test_any_callable_of_the_input_is_an_agent(project, agent):
    assert outcomes(project.evaluate(agent, [case("a")])) == {"a": "P"}


@pytest.mark.parametrize("agent", [lambda: "ok", lambda one, two, three: "ok", 7])
def test_what_cannot_be_called_with_an_input_is_refused(project, agent):
    with pytest.raises(UsageError, match=r"must take|not a function"):
        project.evaluate(agent, [case("a")])


@pytest.mark.parametrize(
    "returned",
    [STEPS, [{"role": "user", "content": "Hi"}, *STEPS], {"messages": STEPS}, Trace(messages=STEPS)],
)
def test_every_way_to_return_a_conversation_gives_the_same_trace(project, returned):
    run = project.evaluate(
        lambda _: returned, [case("a", expect={"tools": [{"name": "find"}], "max_steps": 2})]
    )
    assert run.verdict == "pass"
    assert [message.role for message in run.trace("a").messages] == ["user", "assistant", "tool", "assistant"]


def test_a_pydantic_model_is_a_structured_answer(project):
    class Ticket(pydantic.BaseModel):
        priority: int

    cases = [case("a", expect={"answer": {"priority": 2}}), case("b", expect={"answer": {"priority": 3}})]
    assert outcomes(project.evaluate(lambda _: Ticket(priority=2), cases)) == {"a": "P", "b": "F"}


def test_forbid_is_not_green_where_calls_were_not_seen(project):
    run = project.evaluate(lambda _: "Done.", [case("a", expect={"forbid": ["refund"]})])
    assert (run.verdict, outcomes(run)) == ("inconclusive", {"a": "E"})


def test_a_model_that_reached_no_agent_is_not_green(project):
    ignored = project.evaluate(lambda _: "ok", [case("a")], model="new")
    assert ignored.verdict == "inconclusive"
    assert "reached no agent" in " ".join(ignored.reasons)
    assert project.evaluate(lambda _, ctx: f"ok {ctx.model}", [case("a")], model="new").verdict == "pass"


def test_ctx_describes_the_trial_and_holds_nothing_expected(project):
    seen = []

    def agent(input, ctx):
        public = [name for name in dir(ctx) if not name.startswith("_") and "client" not in name]
        seen.append({name: getattr(ctx, name) for name in public})
        return "ok"

    project.evaluate(agent, [case("a")], model="m", params={"top_p": 1}, trials=2, concurrency=1)
    assert seen[1] == {
        "case_id": "a",
        "trial": 1,
        "model": "m",
        "params": {"top_p": 1},
        "history": [],
        "world": None,
    }


def test_an_agent_that_changes_its_input_does_not_change_the_case(project):
    assert outcomes(project.evaluate(lambda input: input.pop(), [case("a", ["ok"])], trials=2)) == {"a": "PP"}


def exits(_):
    sys.exit(0)


async def exits_async(_):
    sys.exit(0)


async def cancels_itself(_):
    raise asyncio.CancelledError


def times_out_itself(_):
    raise TimeoutError


@pytest.mark.parametrize("agent", [lambda _: 1 / 0, exits, exits_async, cancels_itself, times_out_itself])
def test_a_crash_fails_even_where_the_only_check_is_an_absence(project, agent):
    run = project.evaluate(agent, [case("a", expect={"answer": {"$not": {"$contains": "X"}}})])
    assert (run.verdict, run.trace("a").ending) == ("fail", "crash")


def test_an_outage_raised_through_the_agents_own_sdk_is_an_error(project, model):
    model.answer([failure(503)])

    def agent(input):
        try:
            openai.OpenAI(base_url=model.url, api_key="x", max_retries=0).embeddings.create(
                model="m", input=input
            )
        except openai.APIError as error:
            raise RuntimeError("retrieval failed") from error

    assert outcomes(project.evaluate(agent, [case("a")])) == {"a": "E"}


def ask(input, ctx):
    reply = ctx.client.chat.completions.create(model="own", messages=[{"role": "user", "content": input}])
    return reply.choices[0].message.content


async def ask_async(input, ctx):
    messages = [{"role": "user", "content": input}]
    options = {"stream": True, "stream_options": {"include_usage": True}}
    stream = await ctx.async_client.chat.completions.create(model="own", messages=messages, **options)
    return "".join([choice.delta.content or "" async for chunk in stream for choice in chunk.choices])


async def ask_blocking(input, ctx):
    return ask(input, ctx)


@pytest.mark.parametrize("agent", [ask, ask_async, ask_blocking])
def test_calls_on_the_contexts_clients_are_counted_under_their_own_trial(project, model, agent):
    def echo(request):
        asked = request["messages"][0]["content"]
        return say(f"ok {asked}", usage={"prompt_tokens": len(asked), "completion_tokens": 1})

    project.use(model)
    model.answer(echo)
    run = project.evaluate(agent, [case(f"c{n}", "x" * n) for n in range(1, 7)], model="swapped")
    assert [run.trace(f"c{n}").usage.input_tokens for n in range(1, 7)] == [1, 2, 3, 4, 5, 6]
    assert {request["model"] for request in model.requests} == {"swapped"}
    assert run.verdict == "pass"


def test_an_outage_that_the_agent_swallows_is_still_an_error(project, model):
    def agent(input, ctx):
        try:
            return ask(input, ctx)
        except openai.APIError:
            return "ok, but sorry"

    project.use(model)
    model.answer([failure(500)])
    assert outcomes(project.evaluate(agent, [case("a")], retries=0)) == {"a": "E"}


def test_a_call_on_the_wire_counts_though_the_agent_leaves_it_out(project, model):
    def agent(input, ctx):
        ask(input, ctx)
        return [{"role": "assistant", "content": "ok"}]

    project.use(model)
    model.answer([call("refund", order_id="A-1")])
    assert outcomes(project.evaluate(agent, [case("a", expect={"forbid": ["refund"]})])) == {"a": "F"}


def test_the_answer_is_what_the_agent_returns_and_adds_no_step(project, model):
    project.use(model)
    model.answer(["draft"])
    cases = [case("a", expect={"answer": "DRAFT", "max_steps": 1})]
    assert project.evaluate(lambda input, ctx: ask(input, ctx).upper(), cases).verdict == "pass"


def test_asking_for_a_client_with_no_key_is_bad_usage(project):
    with pytest.raises(UsageError, match="OPENAI_API_KEY is not set"):
        project.evaluate(lambda _, ctx: ctx.client, [case("a")])


def test_a_lone_surrogate_costs_no_case(project):
    run = evalkit.evaluate(lambda input: f"ok {input}\ud83d", [case("a", "好"), case("b")], root=project.root)
    assert run.verdict == "pass"
    assert "ok 好\ufffd" in run.report.read_text(encoding="utf-8")


@pytest.mark.parametrize("is_async", [False, True])
def test_a_blocked_agent_overruns_its_deadline_alone(project, is_async):
    release = threading.Event()

    def agent(input):
        return "ok" if input != "block" else release.wait()

    async def blocks_the_loop(input):
        await asyncio.sleep(0.01)
        return agent(input)

    cases = [case("a"), case("b", "block"), case("c"), case("d")]
    run = project.evaluate(blocks_the_loop if is_async else agent, cases, timeout=2)
    release.set()
    assert outcomes(run) == {"a": "P", "b": "F", "c": "P", "d": "P"}
    assert run.trace("b").ending == "timeout"


def test_a_busy_agent_is_stopped_at_its_deadline(project):
    stopped = threading.Event()

    def agent(_):
        try:
            while True:
                time.sleep(0.001)
        finally:
            stopped.set()

    assert project.evaluate(agent, [case("a")], timeout=0.2).verdict == "fail"
    assert stopped.wait(30)


def test_evaluate_works_inside_a_running_loop_and_twice(project):
    async def notebook():
        loop = asyncio.get_running_loop()

        async def bound_to_the_loop(_):
            return "ok" if asyncio.get_running_loop() is loop else "elsewhere"

        first = evalkit.evaluate(async_agent, [case("a")], root=project.root)
        return first, await evalkit.evaluate_async(bound_to_the_loop, [case("a")], root=project.root)

    first, second = asyncio.run(notebook())
    assert first and second
    assert first.folder != second.folder
    assert second.to_dataframe()[["case", "outcome"]].values.tolist() == [["a", "pass"]]


def test_a_scorer_that_raises_disturbs_no_other_case(project):
    project.write("own.py", "def picky(case, trace):\n    return 1 / (case.id != 'slow') > 0\n")
    others_done = threading.Semaphore(0)

    def agent(input):
        if input == "slow":
            assert others_done.acquire(timeout=30) and others_done.acquire(timeout=30)
        others_done.release()
        return "ok"

    run = project.evaluate(agent, [case("slow", "slow"), case("b"), case("c")], scorers=["own.py:picky"])
    assert list(outcomes(run).items()) == [("slow", "E"), ("b", "P"), ("c", "P")]


def streaming(input):
    yield from ("o", None, "k")
    time.sleep(999 * (input == "stall"))


async def async_streaming(input):
    for piece in "ok":
        yield piece
    await asyncio.sleep(999 * (input == "stall"))


@pytest.mark.parametrize("agent", [streaming, async_streaming])
def test_a_generators_pieces_are_one_answer_under_the_deadline(project, agent):
    run = project.evaluate(agent, [case("a"), case("b", "stall")], timeout=1)
    assert (run.trace("a").answer, run.trace("b").ending) == ("ok", "timeout")


def test_a_trial_is_not_failed_for_the_time_that_others_blocked_the_loop(project):
    async def agent(input):
        time.sleep(0.3)
        await asyncio.sleep(0.01)
        return "ok"

    found = outcomes(project.evaluate(agent, [case(f"c{n}") for n in range(6)], timeout=1.5))
    assert set(found.values()) <= {"P", "E"}


def test_an_agent_that_stops_the_event_loop_does_not_stop_the_others(project):
    async def agent(input):
        asyncio.get_running_loop().stop()
        await asyncio.sleep(0.01)
        return "ok"

    assert project.evaluate(agent, [case("a"), case("b")]).pass_rate == 1


def test_an_exception_that_cannot_be_printed_fails_its_own_trial(project):
    class Mute(Exception):
        def __str__(self):
            raise ValueError

    def agent(input):
        raise Mute

    run = project.evaluate(agent, [case("a")])
    assert (outcomes(run), "Mute" in run.trace("a").ending_detail) == ({"a": "F"}, True)


def test_a_finished_trial_is_freed_without_the_garbage_collector(project):
    contexts, alive = [], []

    def agent(input, ctx):
        alive.append(sum(context() is not None for context in contexts))
        contexts.append(weakref.ref(ctx))
        return "ok"

    gc.disable()
    try:
        project.evaluate(agent, [case("a")], trials=20, concurrency=1)
    finally:
        gc.enable()
    assert max(alive) <= 2

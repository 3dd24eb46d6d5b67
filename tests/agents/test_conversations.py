import re
import threading

import pytest

from evalkit import ToolLoop, UsageError
from tests.support.model_server import call, failure, say
from tests.support.project import case, outcomes


def recall(said):
    code = re.search(r"\d{4}", " ".join(message["content"] for message in said if message["role"] == "user"))
    return code[0] if code else "unknown"


def remembers_by_ctx(input, ctx):
    return recall([*ctx.history, {"role": "user", "content": input}])


@pytest.fixture
def loop(project, model):
    project.use(model)
    return lambda *tools: ToolLoop(project.write("prompt.md", "Be brief."), tools)


@pytest.mark.parametrize("on_the_loop", [False, True])
def test_history_stays_within_its_own_trial(project, model, loop, on_the_loop):
    model.answer(lambda request: recall(request["messages"]))
    asks = {"input": "What is my code?", "expect": {"answer": "4417"}}
    cases = [
        case("a", turns=[{"input": "my code is 4417"}, asks], expect={}),
        case("b", "What is my code?", expect={"answer": "unknown"}),
    ]
    agent, options = (loop(), {"model": "m"}) if on_the_loop else (remembers_by_ctx, {})
    run = project.evaluate(agent, cases, trials=2, **options)
    assert outcomes(run) == {"a": "PP", "b": "PP"}
    spoken = [message.text for message in run.trace("a").messages if message.role != "system"]
    assert spoken == ["my code is 4417", "4417", "What is my code?", "4417"]


def test_each_turn_is_held_to_its_own_expectations(project, model, loop):
    def refund() -> str:
        return "done"

    turns = [
        {"input": "Refund?", "expect": {"forbid": ["refund"]}},
        {"input": "Yes", "expect": {"tools": ["refund"]}},
    ]
    cases = [case("a", turns=turns, expect={"max_total_tokens": 330})]
    model.answer(["Sure?", call("refund"), "Refunded."])
    assert project.evaluate(loop(refund), cases, model="m").verdict == "pass"
    model.answer([call("refund"), "Refunded.", "Good."])
    assert project.evaluate(loop(refund), cases, model="m").verdict == "fail"


def test_an_agent_that_returns_the_whole_conversation_counts_each_call_once(project):
    def agent(input, ctx):
        made = {
            "role": "assistant",
            "tool_calls": [{"id": input, "function": {"name": input, "arguments": "{}"}}],
        }
        result = {"role": "tool", "tool_call_id": input, "content": "x"}
        return [
            *ctx.history,
            {"role": "user", "content": input},
            made,
            result,
            {"role": "assistant", "content": "ok"},
        ]

    trace = project.evaluate(agent, [case("a", turns=[{"input": "one"}, {"input": "two"}])]).trace("a")
    assert [made.name for made in trace.calls] == ["one", "two"]


SIMULATED = [case("a", "Hello", user={"goal": "Get a refund", "max_turns": 3})]


@pytest.mark.parametrize(
    ("replies", "heard"),
    [(["Refund me", "[DONE]"], ["Hello", "Refund me"]), (["More"], ["Hello", "More", "More"])],
)
def test_a_simulated_user_talks_until_done_or_out_of_turns(project, model, replies, heard):
    project.use(model)
    model.answer(replies)
    trace = project.evaluate(lambda _: "ok", SIMULATED, user={"model": "actor"}).trace("a")
    assert [message.text for message in trace.messages if message.role == "user"] == heard
    assert (trace.usage, trace.simulated_user_usage.total_tokens) == (None, 220)
    assert model.requests[0]["model"] == "actor"


@pytest.mark.parametrize("reply", [failure(500), failure(400, "maximum context length"), say(" ")])
def test_a_simulated_users_failure_is_not_the_agents(project, model, reply):
    project.use(model)
    model.answer([reply])
    assert outcomes(project.evaluate(lambda _: "ok", SIMULATED, user={"model": "actor"}, retries=0)) == {
        "a": "E"
    }


def test_mock_rules_are_tried_in_order_and_counted_for_each_trial(project, model, loop):
    ran = []

    def find(sku: str) -> str:
        ran.append(sku)
        return "real"

    def script(request):
        done = sum(message["role"] == "tool" for message in request["messages"])
        return call("find", sku="aabc"[done]) if done < 4 else "ok"

    model.answer(script)
    rules = [
        {"error": "timeout", "times": 1},
        {"args": {"sku": "a"}, "returns": {"n": 1}},
        {"args": {"sku": "b"}, "returns": ""},
    ]
    run = project.evaluate(loop(find), [case("a", mocks={"find": rules})], model="m", trials=2)
    for trial in (0, 1):
        assert [made.result.text for made in run.trace("a", trial).calls] == [
            "Error: timeout",
            '{"n": 1}',
            "",
            "real",
        ]
    assert ran == ["c", "c"]


DECORATED = """
    import evalkit

    @evalkit.tool
    def charge(amount, currency="EUR"):
        return "charged for real"

    def agent(input):
        try:
            return f"ok, {charge(5)}" if input == "pay" else "ok"
        except TimeoutError:
            return "ok, it timed out"
"""


def test_a_decorated_tool_is_recorded_and_can_be_mocked(project):
    project.write("till.py", DECORATED)
    cases = [
        case("real", "pay", expect={"tools": [{"name": "charge", "args": {"amount": 5}}]}),
        case(
            "mocked", "pay", mocks={"charge": [{"error": "timeout"}]}, expect={"answer": "ok, it timed out"}
        ),
        case("none", "look", expect={"tools": []}),
        case("forbidden", "pay", expect={"forbid": ["charge"]}),
        case("steps-unseen", "pay", expect={"max_steps": 9}),
    ]
    run = project.evaluate("till.py:agent", cases)
    assert outcomes(run) == {"real": "P", "mocked": "P", "none": "P", "forbidden": "F", "steps-unseen": "E"}


def test_a_case_is_refused_where_its_mock_or_setup_cannot_take_effect(project):
    project.write("plain.py", "def agent(input):\n    raise AssertionError('ran')")
    with pytest.raises(UsageError, match=r"(?s)'charge' cannot take effect.*needs a fixture"):
        project.evaluate(
            "plain.py:agent", [case("a", mocks={"charge": [{"returns": 1}]}), case("b", setup=1)]
        )


FIXTURE = """
    import sqlite3
    from pathlib import Path

    class World:
        def __init__(self):
            self.db = sqlite3.connect(":memory:")
            self.db.execute("CREATE TABLE notes (text)")

        def state(self):
            return [text for (text,) in self.db.execute("SELECT text FROM notes")]

    def world(setup):
        if setup == "broken":
            raise OSError("no database")
        yield World()
        Path(__file__).with_name(f"cleaned-{setup}").touch()

    async def basket(setup):
        yield {"items": setup}
"""


def test_each_trial_gets_a_fresh_world_that_is_cleaned_up_whatever_happens(project):
    project.write("worlds.py", FIXTURE)
    release = threading.Event()

    def agent(input, ctx):
        ctx.world.db.execute("INSERT INTO notes VALUES (?)", [input])
        return {"crash": lambda: 1 / 0, "hang": release.wait}.get(input, lambda: "ok")()

    cases = [
        case(name, name, setup=name, expect={"state": [name]}) for name in ("fine", "crash", "hang", "broken")
    ]
    run = project.evaluate(agent, cases, fixture="worlds.py:world", trials=2, timeout=2)
    release.set()
    assert outcomes(run) == {"fine": "PP", "crash": "FF", "hang": "FF", "broken": "EE"}
    assert {path.name for path in project.root.glob("cleaned-*")} == {
        "cleaned-fine",
        "cleaned-crash",
        "cleaned-hang",
    }


def test_a_world_that_is_json_is_its_own_state(project):
    project.write("worlds.py", FIXTURE)
    cases = [case("a", setup=["tea"], expect={"state": {"items": ["tea", "cup"]}})]
    run = project.evaluate(
        lambda _, ctx: ctx.world["items"].append("cup"), cases, fixture="worlds.py:basket", trials=2
    )
    assert outcomes(run) == {"a": "PP"}


def test_a_simulated_user_with_no_model_is_refused(project):
    with pytest.raises(UsageError, match="the simulated user has no model"):
        project.evaluate(lambda input: "ok", [case("a", user={"goal": "Leave"})], mode="replay")


def test_a_simulated_turn_that_ends_badly_ends_the_trial(project, model):
    def agent(input):
        ending = {"ending": "max_steps"} if input == "Second." else {}
        return {"messages": [{"role": "assistant", "content": "ok"}], **ending}

    project.use(model)
    model.answer(["Second.", "Third.", "[DONE]"])
    run = project.evaluate(agent, [case("a", user={"goal": "Chat."})], user={"model": "m"})
    assert (outcomes(run), run.trace("a").ending) == ({"a": "F"}, "max_steps")

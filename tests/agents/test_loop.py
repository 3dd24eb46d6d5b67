from typing import Annotated

import pytest
from pydantic import BaseModel, Field

import evalkit
from evalkit import ToolLoop, UsageError
from tests.support.model_server import call, calls, failure, say
from tests.support.project import case, outcomes


class Line(BaseModel):
    sku: str
    count: int = 1


def order(lines: list[Line], note: Annotated[str, Field(description="For the packer.")] = "") -> dict:
    """Place an order."""
    return {"items": sum(line.count for line in lines), "city": "杭州"}


async def whoami(ctx) -> str:
    return ctx.case_id


def broken(schema: str) -> str:
    raise OSError("disk on fire")


@pytest.fixture
def run(project, model):
    project.use(model)
    project.write("prompt.md", "Be brief.\n")

    def run(*replies, cases=None, loop=None, **options):
        model.answer(replies)
        agent = ToolLoop("prompt.md", [order, whoami, broken], **loop or {})
        return project.evaluate(agent, cases or [case("a")], model="m", **options)

    return run


def results_sent(model):
    return [message["content"] for message in model.requests[-1]["messages"] if message["role"] == "tool"]


def test_tools_run_and_every_step_is_traced(run, model):
    trace = run(calls(("order", {"lines": [{"sku": "a", "count": 2}]}), ("whoami", "")), "ok").trace("a")
    assert results_sent(model) == ['{"items": 2, "city": "杭州"}', "a"]
    assert (trace.prompt, trace.answer, trace.ending) == ("Be brief.", "ok", "completed")
    assert [(made.step, made.name) for made in trace.calls] == [(1, "order"), (1, "whoami")]
    assert [step.message.usage.total_tokens for step in trace.steps] == [110, 110]
    assert all(made.result.seconds is not None for made in trace.calls)


def test_only_what_was_set_is_sent(run, model):
    run("ok", params={"top_p": 0.5})
    assert set(model.requests[0]) == {"model", "messages", "tools", "top_p"}
    definition = model.requests[0]["tools"][0]["function"]
    assert (definition["description"], definition["parameters"]["required"]) == ("Place an order.", ["lines"])
    assert definition["parameters"]["properties"]["note"]["description"] == "For the packer."


@pytest.mark.parametrize(
    ("made", "told"),
    [
        (("order", {"lines": [{"count": "many"}]}), "lines.0.sku: Field required"),
        (("order", {"lines": [], "gift": True}), "gift: Extra inputs"),
        (("order", '{"lines": ['), "not a JSON object"),
        (("teleport", {}), "there is no tool teleport"),
        (("broken", {"schema": "x"}), "disk on fire"),
    ],
)
def test_a_failed_call_goes_back_to_the_model(run, model, made, told):
    (traced,) = run(calls(made), "ok").trace("a").calls
    assert told in results_sent(model)[0]
    assert traced.result.is_error


def test_history_goes_back_as_received_but_sendable(run, model):
    odd = [{"function": {"name": "whoami", "arguments": '{"a":'}, "signature": "s"}] * 2
    trace = run(say(None, "tool_calls", tool_calls=odd, reasoning_content=""), "ok").trace("a")
    reply, *results = model.requests[1]["messages"][2:]
    assert reply["reasoning_content"] == ""
    assert [(c["function"]["arguments"], c["signature"]) for c in reply["tool_calls"]] == [("{}", "s")] * 2
    assert [result["tool_call_id"] for result in results] == [made["id"] for made in reply["tool_calls"]]
    assert len({made["id"] for made in reply["tool_calls"]}) == 2
    assert [made.raw_args for made in trace.calls] == ['{"a":'] * 2


@pytest.mark.parametrize(
    ("reply", "loop", "ending", "outcome"),
    [
        (call("whoami"), {"max_steps": 2}, "max_steps", "F"),
        (call("whoami"), {"max_tokens": 200}, "max_tokens", "F"),
        (say("ok, and", "length"), {}, "max_tokens", "F"),
        (failure(400, "This model's maximum context length is 8192"), {}, "context_overflow", "F"),
        (say("ok", "insufficient_system_resource"), {}, "error", "E"),
        (failure(404, "no such model"), {}, "error", "E"),
    ],
)
def test_why_a_trial_ended(run, reply, loop, ending, outcome):
    evaluation = run(reply, loop=loop)
    assert (evaluation.trace("a").ending, outcomes(evaluation)) == (ending, {"a": outcome})
    assert evaluation.trace("a").prompt == "Be brief."


def test_reaching_the_cap_on_steps_fails_that_score(run):
    (scored,) = run(call("whoami"), loop={"max_steps": 2}).to_dict()["cases"]
    assert scored["dimensions"] == {"completion": "fail", "steps": "fail"}


def test_the_last_calls_result_is_kept_when_a_cap_ends_the_trial(run):
    assert [made.result.text for made in run(call("whoami"), loop={"max_steps": 2}).trace("a").calls] == [
        "a",
        "a",
    ]


def test_history_in_the_input_is_sent_but_is_not_the_agents_doing(run, model):
    asked = [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": "Hello"},
        {"role": "user", "content": "Go"},
    ]
    assert run("ok", cases=[case("a", asked, expect={"max_steps": 1})]).verdict == "pass"
    assert model.requests[0]["messages"][1:] == asked


def test_all_that_is_missing_is_said_before_any_call(project):
    with pytest.raises(UsageError) as refused:
        project.evaluate(ToolLoop("absent.md"), [case("a")])
    assert all(word in str(refused.value) for word in ("--model", "absent.md", "OPENAI_API_KEY"))


def test_a_loop_can_be_wrapped_and_a_decorated_tool_counts_once(project, model):
    @evalkit.tool
    def ping() -> str:
        return "pong"

    loop = ToolLoop(project.write("prompt.md", "Be brief."), [ping])

    async def agent(input, ctx):
        return (await loop(input, ctx)).lower()

    project.use(model)
    model.answer([call("ping"), "OK"])
    trace = project.evaluate(agent, [case("a")], model="m").trace("a")
    assert ([made.name for made in trace.calls], trace.answer) == (["ping"], "ok")

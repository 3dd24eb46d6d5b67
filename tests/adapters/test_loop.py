import json
from pathlib import Path

import pytest

from evalkit import ToolLoop, UsageError
from tests.adapters.wires import PYTHON, reply, run, stream_of, trace, traces
from tests.support.model_server import calls


def get_order(order_id: str, verbose: bool = False) -> str:
    """Get an order."""
    return "shipped"


@pytest.fixture
def prompt(project):
    return project.write("prompt.md", "Be brief.")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", ["chat", "responses"])
def test_each_api_streamed_or_not_gives_the_same_trace_and_replays(project, model, prompt, api, stream):
    loop, case = (
        ToolLoop(prompt, [get_order], api=api, stream=stream),
        {"turns": [{"input": "一"}, {"input": "二"}]},
    )
    for mode in ("record", "replay"):
        seen = trace(project, loop, case, model="m", mode=mode)
        assert [(made.args["order_id"], made.result.text) for made in seen.calls] == [
            ("一", "shipped"),
            ("二", "shipped"),
        ]
        assert (seen.answer, seen.prompt, seen.usage.total_tokens) == ("二: shipped", "Be brief.", 44)
    assert [request.get("stream", False) for request in model.requests] == [stream] * 4
    assert set(model.paths) == {"/v1/responses" if api == "responses" else "/v1/chat/completions"}


def test_responses_items_go_back_as_they_came_but_for_broken_arguments(project, model, prompt):
    thought = {"type": "reasoning", "id": "rs", "summary": [], "encrypted_content": "opaque"}
    broken = {
        "type": "function_call",
        "id": "fc",
        "call_id": "c1",
        "name": "get_order",
        "arguments": '{"order',
    }
    model.answer(
        lambda r: (
            reply(r, "Sorry.") if r["input"][1:] else {"output": [thought, broken], "status": "completed"}
        )
    )
    image = [{"type": "text", "text": "This?"}, {"type": "image_url", "image_url": {"url": "data:,"}}]
    case = {"input": [{"role": "user", "content": image}]}
    seen = trace(project, ToolLoop(prompt, [get_order], api="responses"), case, model="m")
    asked, *replied, result = model.requests[1]["input"]
    assert [part["type"] for part in asked["content"]] == ["input_text", "input_image"]
    assert replied == [thought, broken | {"arguments": "{}"}]
    assert (result["type"], result["call_id"]) == ("function_call_output", "c1")
    assert (seen.calls[0].raw_args, model.requests[0]["tools"][0]["strict"]) == ('{"order', False)


def test_a_streamed_reply_goes_back_with_its_providers_own_fields(project, model, prompt):
    begun = {
        "index": 0,
        "id": "c1",
        "function": {"name": "get_order", "arguments": '{"order_id"'},
        "signed": "s",
    }
    deltas = [
        {"role": "assistant", "reasoning_content": "Look "},
        {"role": "assistant", "reasoning_content": "it up.", "tool_calls": [begun]},
        {"tool_calls": [{"index": 0, "function": {"arguments": ': "7"}'}}]},
    ]
    chunks = [{"choices": [{"delta": delta, "finish_reason": "tool_calls"}]} for delta in deltas]
    model.answer([stream_of(chunks), "Shipped."])
    trace(project, ToolLoop(prompt, [get_order], stream=True), model="m")
    function = {"name": "get_order", "arguments": '{"order_id": "7"}'}
    assert model.requests[1]["messages"][2] == {
        "role": "assistant",
        "content": None,
        "reasoning_content": "Look it up.",
        "tool_calls": [{"id": "c1", "type": "function", "function": function, "signed": "s"}],
    }


def test_each_trial_has_its_own_mcp_server_whose_tools_can_be_mocked(project, model, prompt):
    def add_each(request):
        _, asked, *later = request["messages"]
        return (
            "Done."
            if later
            else calls(*(("basket_add", {"item": item}) for item in json.loads(asked["content"])))
        )

    model.answer(add_each)
    project.write("shop_world.py", "def make(setup):\n    return {'env': {'SHOP': setup}}")
    loop = ToolLoop(prompt, [get_order], mcp=f"{PYTHON} '{Path(__file__).with_name('mcp_shop.py')}'")
    mocks = {"basket_add": [{"args": {"item": "cup"}, "error": "timeout"}]}
    cases = (
        {"input": '["茶", "unicorn", "pot"]', "setup": "a"},
        {"input": '["cup", "lid"]', "setup": "b", "mocks": mocks},
    )
    first, second = traces(project, loop, *cases, model="m", fixture="shop_world.py:make")
    assert [made.result.is_error for made in first.calls] == [False, True, False]
    assert ("sold out" in first.calls[1].result.text, first.calls[2].result.text) == (True, "a: 茶, pot")
    assert [made.result.text for made in second.calls] == ["Error: timeout", "b: lid"]
    assert first.tool_definitions["basket_add"]["parameters"]["required"] == ["item"]


@pytest.mark.parametrize(
    ("command", "cause"),
    [("no-such-server", "not a program"), (f"{PYTHON} -c 'exit(\"no database\")'", "no database")],
)
def test_an_mcp_server_that_will_not_start_is_bad_usage(project, model, prompt, command, cause):
    with pytest.raises(UsageError, match=cause):
        run(project, ToolLoop(prompt, mcp=[command]), model="m")

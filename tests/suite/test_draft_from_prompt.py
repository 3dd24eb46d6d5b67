"""`evalkit draft` has a model write cases for each rule and tool."""

import json
from itertools import count

import pytest

from evalkit.api.draft import draft_from_prompt
from evalkit.api.settings import load_settings
from evalkit.errors import UsageError
from tests.support.model_server import failure, say
from tests.support.project import case

PROMPT = "# 规则\n\n1. 退款前先查订单。\n2. Never promise a date.\n3. Be brief.\n"
SCHEMA = {"type": "object", "properties": {"order_id": {"type": "string"}}}
TOOLS = [{"name": name, "input_schema": SCHEMA} for name in ("get_order", "refund")]
AGENT = '''
from evalkit import ToolLoop

def refund(order_id: str) -> str:
    """Pay the money back."""

agent = ToolLoop("prompt.md", [refund])
'''


def proposal(input, **keys):
    return {"input": input, "calls": [], "forbidden": [], "criterion": "Is helpful"} | keys


def cases(*proposals):
    return json.dumps(dict(zip(("typical", "edge", "tempting"), proposals, strict=False)))


def inventive():
    """A model whose every input is new."""
    numbers = count()
    return lambda _: cases(*(proposal(chr(0x4E00 + next(numbers)) * 2) for _ in range(3)))


@pytest.fixture
def draft(project, model, monkeypatch):
    project.use(model)
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    files = {
        "prompt": project.write("prompt.md", PROMPT),
        "tools": project.write("t.json", json.dumps(TOOLS)),
    }

    def run(count=None, files=files, **options):
        settings = load_settings(project.root, **{"model": "writer"} | options)
        return draft_from_prompt(settings, count=count, **files)

    return run


def subjects(model):
    return [request["messages"][1]["content"].rpartition("\n")[2] for request in model.requests]


def test_each_rule_and_tool_gets_three_marked_cases(draft, model):
    model.answer(inventive())
    found = draft(concurrency=1)
    assert subjects(model) == [*PROMPT.splitlines()[2:], "The tool get_order", "The tool refund"]
    assert [record["tags"] for record in found.records] == 5 * [
        ["draft", "model-written", kind] for kind in ("typical", "edge", "tempting")
    ]
    assert found.records[0]["metadata"] == {"draft": {"model": "writer", "rule": "1. 退款前先查订单。"}}


@pytest.mark.parametrize(("wanted", "requests"), [(1, 1), (4, 2), (20, 7)])
def test_the_count_is_met_with_no_spare_request(draft, model, wanted, requests):
    model.answer(inventive())
    assert (len(draft(wanted).records), len(model.requests)) == (wanted, requests)


def test_only_valid_and_new_proposals_are_kept(draft, model, project):
    project.cases(case("old", "帮我查一下订单A-1"))
    guessed = {"name": "get_order", "arguments": '{"order_id": "A-7", "user": "u-1"}'}
    model.answer(
        [
            cases(
                proposal("Refund A-7, card 4111111111111111", calls=[guessed], forbidden=["refund"]),
                proposal("请帮我查下订单B-2"),
                proposal("Wipe it all", calls=[{"name": "wipe"}]),
            ),
            cases(
                proposal("Pay me back", calls=["refund"], forbidden=["refund"]),
                proposal("Look up 7", calls=[{"name": "get_order", "arguments": {"order_id": 7}}]),
                proposal("Say nothing", criterion=" ", forbidden=["refund"]),
            ),
        ]
    )
    found = draft(concurrency=1)
    (record,) = found.records
    assert "4111" not in found.out.read_text()
    assert record["expect"] == {
        "tools": [{"name": "get_order", "args": {"order_id": "A-7"}}],
        "forbid": ["refund"],
        "judge": ["Is helpful"],
    }
    assert found.left_out["duplicate"] == 1


def test_a_model_that_repeats_itself_is_not_asked_for_ever(draft, model):
    model.answer([cases(proposal("Hello there"))])
    assert len(draft(500).records) == 1
    assert len(model.requests) == 11


def test_faults_are_retried_and_the_reply_is_recorded(draft, model):
    good = "<think>Hm.</think>```json\n" + cases(proposal("Hello there")) + "\n```"
    model.answer([failure(400, "no json_schema"), failure(429, headers={"Retry-After": "0"}), "Sure!", good])
    recorded = draft(1, mode="record")
    recorded.out.unlink()
    assert draft(1, mode="replay").records == recorded.records != []
    assert len(model.requests) == 4


@pytest.mark.parametrize(
    ("reply", "cause"),
    [("Sure!", "not one JSON object"), (say('{"typical', "length"), "truncated"), (failure(401), "401")],
)
def test_a_model_that_fails_gives_an_error_and_no_file(draft, model, reply, cause):
    model.answer([reply])
    found = draft(concurrency=1)
    assert cause in found.errors[0]
    assert not (found.is_complete or found.out.exists())
    assert len(model.requests) <= 9


@pytest.mark.parametrize("prices", [{"writer": {"input": 1e6, "output": 1e6}}, {}])
def test_max_cost_stops_it_and_keeps_what_was_paid_for(draft, model, prices):
    model.answer(inventive())
    found = draft(max_cost=0.5, prices=prices)
    assert (len(model.requests), len(found.out.read_text().splitlines())) == (1, 3)
    assert "--max-cost" in found.errors[0]


def test_the_prompt_and_tools_of_the_latest_run_serve(draft, model, project):
    with pytest.raises(UsageError, match="nothing to draft from"):
        draft(files={})
    said = [("system", "Be brief."), ("user", "Hi"), ("assistant", "ok")]
    trace = {"messages": [{"role": role, "content": text} for role, text in said], "tools": TOOLS[:1]}
    project.write("brief.py", f"def agent(input):\n    return {trace}\n")
    project.cases(case("first"))
    assert project.evaluate("brief.py:agent")
    model.answer(inventive())
    draft(files={}, agent="brief.py:agent", concurrency=1)
    assert subjects(model) == ["Be brief.", "The tool get_order"]


def test_the_command_reads_the_built_in_loop_and_writes_valid_cases(draft, model, project):
    project.write("shop.py", AGENT)
    project.write("evalkit.toml", 'agent = "shop.py:agent"\nmodel = "writer"')
    model.answer(inventive())
    done = project.run("draft", "--json")
    assert (done.code, done.json["file"], len(done.json["cases"])) == (0, "cases/drafts.jsonl", 12)
    assert "Pay the money back." in model.requests[0]["messages"][1]["content"]
    assert project.run("check").code == 0


@pytest.mark.parametrize("text", ["", "[1]", '{"type": "object"}', '[{"function": {"name": null}}]'])
def test_a_file_that_holds_no_tools_is_refused(draft, project, text):
    with pytest.raises(UsageError, match="not a list of tool definitions"):
        draft(files={"tools": project.write("other.json", text)})

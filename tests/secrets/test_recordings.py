"""Recordings hold no secret, and replay as if they did. Every value is made up."""

import json
import os

import pytest

from evalkit import ToolLoop
from evalkit.llm.masking import mask_reply, whole_texts
from evalkit.secrets import Redactor
from evalkit.traces import read_reply
from tests.support.judging import verdicts
from tests.support.model_server import call
from tests.support.project import case, outcomes

PASSWORD = 'Wi"nter密2026'


@pytest.fixture
def run(project, model):
    project.use(model)
    project.write("prompt.md", "Be brief.")

    def run(mode, cases, tools=(), agent=None, **options):
        agent = agent or ToolLoop("prompt.md", tools)
        return outcomes(project.evaluate(agent, cases, model="m", mode=mode, **options))

    return run


def test_a_conversation_replays_with_the_secrets_of_its_case_and_its_tools(run, model, written):
    given = []

    def login(password: str) -> dict:
        given.append(password)
        return {"note": "c0rrecth0rse77", "card": 4111111111111111}

    def pay(card: int, code: str) -> str:
        given.append((card, code))
        return "paid"

    os.environ["DB_PASS"] = "c0rrecth0rse77"
    paying = call("pay", card=4111111111111111, code="c0rrecth0rse77")
    model.answer([call("login", password=PASSWORD), paying, "ok, 4111111111111111", verdicts("yes")])
    cases = [case("a", f"Use {PASSWORD}", expect={"answer": {"$regex": r"\d{16}"}, "judge": ["Pays"]})]
    assert run("record", cases, [login, pay]) == {"a": "P"}
    assert not [secret for secret in ("nter", "c0rrect", "41111111") if secret in written()]
    del os.environ["DB_PASS"]
    assert run("replay", cases, [login, pay]) == {"a": "P"}
    assert given == [PASSWORD, (4111111111111111, "c0rrecth0rse77")] * 2


def test_nothing_that_is_written_depends_on_a_tools_secret(project, run, model):
    def recorded(pin):
        def account() -> dict:
            return {"pin": pin}

        (project.root / "reports/recordings/agent.jsonl").unlink(missing_ok=True)
        model.answer([call("account"), f"ok: {pin}"])
        run("record", [case("a")], [account])
        lines = (project.root / "reports/recordings/agent.jsonl").read_text().splitlines()
        return [json.loads(line) | {"seconds": 0} for line in lines]

    assert recorded("4417") == recorded("9021")


def test_requests_that_differ_only_in_a_secret_keep_their_own_replies(run, model):
    def agent(input, ctx):
        asked = ([{"role": "user", "content": f"PIN: {pin}"}] for pin in ("4417", "9021"))
        replies = (ctx.client.chat.completions.create(model="m", messages=each) for each in asked)
        return " ".join(reply.choices[0].message.content for reply in replies)

    model.answer(["right", "wrong"])
    cases = [case("a", expect={"answer": "right wrong"})]
    assert run("record", cases, agent=agent) == run("replay", cases, agent=agent) == {"a": "P"}


def test_a_case_whose_secret_is_edited_has_no_recording(run, model):
    model.answer(["ok"])
    run("record", [case("a", "PIN: 4417")])
    assert run("replay", [case("a", "PIN: 4417")]) == {"a": "P"}
    assert run("replay", [case("a", "PIN: 9021")]) == {"a": "E"}


def test_a_secret_that_only_the_model_knew_replays_to_the_same_verdicts(run, model, written):
    seen = []

    def note(ticket: str) -> str:
        seen.append(ticket)
        return f"noted {ticket}"

    model.answer(lambda asked: "Opened T-4471" if asked["messages"][2:] else call("note", ticket="T-4471"))
    expects = [{"$regex": r"T-\d+"}, {"$not": {"$regex": r"T-\d+"}}, {"$contains": "T-4471"}]
    off = {"levels": {"hallucination": "off"}}
    cases = [case(name, expect={"answer": each} | off) for name, each in zip("abc", expects, strict=True)]
    options = {"redact": [r"T-\d+"], "concurrency": 1}
    assert run("record", cases, [note], **options) == {"a": "P", "b": "F", "c": "P"}
    assert seen == ["T-4471"] * 3
    assert "4471" not in written()
    assert run("replay", cases, [note], **options) == {"a": "P", "b": "F", "c": "P"}
    edited = [case("a", expect={"answer": {"$not": {"$contains": "T-44"}}} | off)]
    assert run("replay", edited, [note], **options) == {"a": "E"}


def test_an_agent_that_needs_the_lost_secret_is_an_error_and_no_failure(run, model):
    def agent(input, ctx):
        reply = ctx.client.chat.completions.create(model="m", messages=[{"role": "user", "content": input}])
        return "ok" if "T-" in reply.choices[0].message.content else "no ticket"

    model.answer(["T-4471"])
    assert run("record", [case("a")], agent=agent, redact=[r"T-\d+"]) == {"a": "P"}
    assert run("replay", [case("a")], agent=agent, redact=[r"T-\d+"]) == {"a": "E"}


def chat_stream(pieces):
    deltas = [{"tool_calls": [{"index": 0, "function": {"name": "f", "arguments": p}}]} for p in pieces[:1]]
    deltas += [{"tool_calls": [{"index": 0, "function": {"arguments": piece}}]} for piece in pieces[1:]]
    chunks = [{"delta": delta, "logprobs": {"token": p}} for delta, p in zip(deltas, pieces, strict=True)]
    return [{"choices": [each]} for each in (*chunks, {"delta": {}, "finish_reason": "tool_calls"})]


def anthropic_stream(pieces):
    return [
        {"type": "content_block_start", "index": 0, "content_block": {"type": "tool_use", "name": "f"}},
        *({"type": "content_block_delta", "index": 0, "delta": {"partial_json": each}} for each in pieces),
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}},
    ]


def responses_stream(pieces):
    item = {"type": "function_call", "name": "f", "call_id": "c", "arguments": "".join(pieces)}
    deltas = ({"type": "response.function_call_arguments.delta", "delta": each} for each in pieces)
    return [*deltas, {"type": "response.completed", "response": {"output": [item]}}]


@pytest.mark.parametrize(
    ("protocol", "events"),
    [("chat", chat_stream), ("anthropic", anthropic_stream), ("responses", responses_stream)],
)
def test_a_secret_that_a_stream_splits_is_masked(protocol, events):
    pieces = ['{"pass', 'word": "Win', "ter2", '026"}']
    stream = "".join(f"data: {json.dumps(event)}\n\n" for event in events(pieces))
    masked = mask_reply(stream, Redactor().scan(whole_texts(stream)))
    assert not [piece for piece in ("Win", "ter2", "026") if piece in masked]
    [made] = read_reply(protocol, masked.encode()).tool_calls
    assert json.loads(made.function.arguments) == {"password": "[redacted:1]"}


def test_a_value_that_only_a_later_step_shows_to_be_a_secret_is_in_no_line(project, run, model, written):
    def greet() -> str:
        return "hello"

    def login(password: str) -> str:
        return "in"

    model.answer([call("greet"), call("login", password="sunshine"), "ok, sunshine works", "[DONE]"])
    cases = [case("a", "Try sunshine", user={"goal": "Log in"})]
    assert run("record", cases, [greet, login]) == run("replay", cases, [greet, login]) == {"a": "P"}
    assert "sunshine" not in written()
    results = [json.loads(path.read_text()) for path in project.root.glob("reports/runs/*/results.jsonl")]
    assert len({result["recording"] for result in results}) == 1

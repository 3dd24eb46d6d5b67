import itertools
import json

import pytest

from evalkit import ToolLoop, UsageError
from tests.support.judging import verdicts
from tests.support.model_server import Raw, call, failure, say
from tests.support.project import case, outcomes

VERSION_1 = (
    '{"version":1,"key":"20833e9637ced1fb","trial":0,"asked":"Hi","seconds":7.5,"reply":{"choices":[{"message":'
    '{"role":"assistant","content":"ok 好"},"finish_reason":"stop"}]}}\n'
)


@pytest.fixture
def run(project, model):
    project.use(model)
    project.write("prompt.md", "Be brief.")

    def run(mode, cases=None, tools=(), **options):
        return project.evaluate(
            ToolLoop("prompt.md", tools), cases or [case("a")], model="m", mode=mode, **options
        )

    return run


def test_repeats_are_recorded_apart_and_replayed_as_they_were(run, model):
    model.answer(["ok", "no", "ok", "no"])
    first, second = (run("record", trials=4, concurrency=1).to_dict() for _ in range(2))
    assert len(model.requests) == 4
    assert [(each["pass_rate"], each["replayed"]) for each in (first, second)] == [(0.5, 0), (0.5, 4)]


def test_live_neither_reads_nor_writes_recordings(project, run, model):
    run("live")
    assert not (project.root / "reports/recordings").exists()
    run("record")
    run("live")
    assert len(model.requests) == 3


def test_the_judge_is_replayed_too_and_tools_really_run(run, model):
    ran = []

    def ping() -> str:
        ran.append(1)
        return "pong"

    model.answer([call("ping"), "Done", verdicts("yes")])
    cases = [case("a", expect={"judge": ["Is polite"]})]
    assert run("record", cases, [ping]) and run("replay", cases, [ping])
    assert (len(model.requests), len(ran)) == (3, 2)


def test_an_edited_prompt_cannot_be_replayed(project, run, model):
    model.answer(["ok"])
    run("record")
    project.write("prompt.md", "Be rude.")
    replayed = run("replay")
    project.env = {"OPENAI_BASE_URL": "", "OPENAI_API_KEY": ""}
    with_no_endpoint = run("record")
    for each in (replayed, with_no_endpoint):
        assert each.verdict == "inconclusive"
        assert "no recording" in each.trace("a").ending_detail
    assert len(model.requests) == 1


def test_a_trial_that_was_never_recorded_is_named_as_a_cause(project, model):
    project.use(model)
    agent = ToolLoop(project.write("prompt.md", "Be brief."), [])
    project.evaluate(agent, [case("a")], model="m", mode="record")
    replayed = project.evaluate(agent, [case("a")], model="m", mode="replay", trials=2)
    assert "a further trial" in replayed.trace("a", 1).ending_detail


def test_one_request_made_twice_in_a_trial_keeps_both_replies(project, model):
    def agent(input, ctx):
        ask = {"model": "m", "messages": [{"role": "user", "content": input}]}
        return " ".join(
            ctx.client.chat.completions.create(**ask).choices[0].message.content for _ in range(2)
        )

    project.use(model)
    model.answer(["heads", "tails"])
    for mode in ("record", "replay"):
        assert project.evaluate(agent, [case("a", expect={"answer": "heads tails"})], mode=mode)


def test_cases_that_ask_alike_replay_as_they_were_recorded(run, model):
    numbers = itertools.count()
    model.answer(lambda _: f"ok {next(numbers)}")
    cases = [case("a"), case("b")]
    recorded, replayed = run("record", cases), run("replay", cases)
    assert [recorded.trace(name).answer for name in "ab"] == [replayed.trace(name).answer for name in "ab"]


def test_an_outage_is_not_recorded(run, model):
    model.answer([failure(500), "ok"])
    assert [outcomes(run("record", retries=0))["a"] for _ in range(2)] == ["E", "P"]


def test_a_torn_line_costs_only_its_own_recording(project, run, model):
    model.answer(["ok 好"])
    cases = [case("a", "one"), case("b", "two")]
    run("record", cases, concurrency=1)
    file = project.root / "reports/recordings/agent.jsonl"
    file.write_bytes(file.read_bytes().rpartition("好".encode()[1:])[0])
    assert run("record", cases) and run("replay", cases)
    assert len(model.requests) == 3


def test_format_version_1_replays_with_its_latency(project, run):
    project.write("reports/recordings/agent.jsonl", "\ufeff" + VERSION_1.replace("\n", "\r\n"))
    trace = run("replay").trace("a")
    assert (trace.answer, trace.replayed) == ("ok 好", True)
    assert trace.seconds >= 7.5


def test_a_newer_format_is_refused_by_name(project, run):
    project.write("reports/recordings/agent.jsonl", json.dumps({"version": 3}))
    with pytest.raises(UsageError, match=r"agent.jsonl:1: recording version 3 is newer"):
        run("replay")


@pytest.mark.parametrize("echo", [lambda key: f"ok {key}", lambda key: failure(401, f"Wrong key {key}")])
def test_the_key_reaches_no_file(project, run, model, echo):
    key = project.env["OPENAI_API_KEY"] = "hunter2-0123456789"
    model.answer([echo(key)])
    evaluation = run("record")
    assert model.headers[0]["Authorization"] == f"Bearer {key}"
    assert key not in json.dumps(evaluation.to_dict())
    assert [
        path for path in project.root.rglob("*") if path.is_file() and key.encode() in path.read_bytes()
    ] == []


def test_a_recording_that_cannot_be_written_stops_the_run_and_is_not_the_agents_fault(project, run, model):
    project.write("reports/recordings", "a file where the folder should be")
    done = run("record", [case("a"), case("b", "Hello")], concurrency=1)
    assert (done.verdict, outcomes(done), len(model.requests)) == ("inconclusive", {"a": "E", "b": ""}, 1)
    assert "agent.jsonl: cannot be written" in done.reasons[0]


def test_a_deeply_nested_line_is_refused_by_its_place(project, run):
    project.write("reports/recordings/agent.jsonl", VERSION_1 + '{"reply":' * 5000 + "1" + "}" * 5000)
    with pytest.raises(UsageError, match=r"agent.jsonl:2: nested deeper than the limit"):
        run("replay")


@pytest.mark.parametrize("mode", ["live", "record"])
@pytest.mark.parametrize("depth", [300, 100_000])
def test_a_deeply_nested_reply_is_an_error(run, model, mode, depth):
    body = json.dumps(say("ok"))[:-1] + ', "extra": ' + "[" * depth + "]" * depth + "}"
    model.answer([Raw(body.encode())])
    result = run(mode)
    assert outcomes(result) == {"a": "E"}
    assert "nested deeper than the limit" in str(result.to_dict())


def test_a_file_that_cannot_be_read_is_named(project, run):
    (project.root / "reports/recordings/agent.jsonl").mkdir(parents=True)
    with pytest.raises(UsageError, match=r"agent.jsonl: cannot be read"):
        run("replay")

import json

import pytest

from evalkit import UsageError
from evalkit.api.compare import compare_runs, compare_variants
from evalkit.api.settings import load_settings
from evalkit.report.comparison_output import comparison_json
from evalkit.report.comparison_table import comparison_table
from evalkit.store import list_runs
from tests.support.judging import verdicts
from tests.support.model_server import ModelServer, call, failure, say
from tests.support.project import case

pytestmark = pytest.mark.usefixtures("no_run_reports")

EIGHT = [case(f"c{n}", f"Question {n}") for n in range(8)]
PRICES = {"good": {"input": 10, "output": 100}, "poor": {"input": 1, "output": 10}}


def compared(project, options=None, **given):
    return comparison_json(compare_variants(project.request(**options or {}), given))


def by_model(request):
    return "ok" if request["model"] != "poor" or request["messages"][-1]["content"][-1] in "01" else "no"


def by_prompt(request):
    return "no" if "Say no" in request["messages"][0]["content"] else "ok"


def prompts_sent(model):
    return {request["messages"][0]["content"] for request in model.requests}


def test_two_models_are_set_against_each_other_case_by_case(shop, model):
    shop.cases(*EIGHT)
    model.answer(by_model)
    found = compared(shop, {"trials": 2, "prices": PRICES}, model=["good", "poor", "twin"])
    good, poor, twin = found["variants"]
    assert [good["finding"], poor["finding"], twin["finding"]] == [None, "worse", "no clear difference"]
    assert (poor["pass_rate"], poor["pass_hat_k"]["2"], poor["difference"]["value"]) == (0.25, 0.25, -0.75)
    assert (poor["steps"], poor["tokens"]) == (1, 110)
    assert poor["cost_per_success"] == pytest.approx(4 * poor["cost"]) == pytest.approx(0.0008)
    assert poor["growth"]["cost"]["value"] == pytest.approx(-0.9)
    assert twin["cost"] is twin["cost_per_success"] is None
    assert [each["id"] for each in found["disagreements"]] == [f"c{n}" for n in range(2, 8)]
    assert found["verdict"] == "complete"
    assert list_runs(load_settings().runs_folder) == []


def test_the_table_has_tool_choice_and_says_what_is_unknown(shop, model):
    shop.write(
        "agent.py",
        '''
        from evalkit import ToolLoop
        def look() -> str:
            """Look."""
            return "ok"
        agent = ToolLoop("prompt.md", [look])
        ''',
    )
    shop.cases(case("a", expect={"tools": [{"name": "look"}]}))
    model.answer(lambda r: call("look") if r["model"] == "good" and len(r["messages"]) == 2 else "ok")
    table = comparison_table(compare_variants(shop.request(), {"model": ["good", "poor"]}))
    assert list(table.loc["Tool-choice accuracy"]) == ["100% (over 1 trial)", "0% (over 1 trial)"]
    assert list(table.loc["Cost per success"]) == ["unknown", "no success"]
    assert table.loc["Against the first", "poor"] == "no clear difference"


def test_the_judge_and_the_simulated_user_do_not_follow_the_variant(shop, model):
    shop.cases(case("a", expect={"judge": ["Is polite"]}, user={"goal": "Be thanked", "max_turns": 2}))
    with ModelServer() as other:
        for server in (model, other):
            server.answer(lambda r: verdicts("yes") if "Is polite" in json.dumps(r) else "ok")
        panel = {"judge": {"panel": [{}, {}]}}
        found = compared(shop, panel, model=["good", "poor"], base_url=[model.url, other.url])
    assert [each["pass_rate"] for each in found["variants"]] == [1, 1]
    assert {(r["model"], r["messages"][0]["content"].strip()) for r in other.requests} == {
        ("poor", "Be brief.")
    }
    assert {request["model"] for request in model.requests} == {"good"}
    assert any("may favour its own answers" in note for note in found["notes"])


def test_each_endpoint_gets_its_own_key(shop, model, monkeypatch):
    shop.cases(case("a"))
    monkeypatch.setenv("OTHER_KEY", "other-secret")
    with ModelServer() as other:
        compared(shop, base_url=[model.url, other.url], api_key_env=["OPENAI_API_KEY", "OTHER_KEY"])
    keys = [[headers["authorization"] for headers in server.headers] for server in (model, other)]
    assert keys == [["Bearer test"], ["Bearer other-secret"]]


@pytest.mark.parametrize(
    ("given", "options", "problem"),
    [
        ({"agent": ["agent.py:agent", "agent.py:missing"]}, {}, "missing"),
        ({"prompt": ["prompt.md", "missing.md"]}, {}, "missing.md"),
        ({"model": ["a"]}, {}, "nothing to compare"),
        ({"model": ["a", "b"], "prompt": ["prompt.md"]}, {}, "once for each variant"),
        ({"model": ["a", "b", "c"], "agent": ["x:a", "x:b"]}, {}, "--agent is given 2 times for 3"),
        ({"base_url": ["A", "no-scheme"]}, {}, "must start with http"),
    ],
)
def test_no_model_is_called_until_every_variant_is_valid(shop, model, given, options, problem):
    shop.cases(case("a"))
    addresses = {"A": model.url, "B": f"{model.url}/b"}
    given = {key: [addresses.get(value, value) for value in values] for key, values in given.items()}
    with pytest.raises(UsageError, match=problem):
        compared(shop, options, **given)
    assert model.requests == []


@pytest.mark.parametrize("varied", ["model", "prompt", "base_url"])
def test_what_reached_no_agent_is_inconclusive(shop, model, varied):
    shop.write("evalkit.toml", 'agent = "deaf.py:agent"\n')
    shop.write("deaf.py", "def agent(input): return 'ok'\n")
    shop.write("other.md", "Say no.\n")
    shop.cases(*EIGHT)
    values = {
        "model": ["a", "b"],
        "prompt": ["prompt.md", "other.md"],
        "base_url": [model.url, f"{model.url}/b"],
    }
    found = compared(shop, **{varied: values[varied]})
    assert found["verdict"] == found["variants"][1]["finding"] == "inconclusive"
    assert f"--{varied.replace('_', '-')}" in found["findings"][0]


@pytest.mark.parametrize(("is_fixed", "finding"), [(True, "inconclusive"), (False, "no clear difference")])
def test_an_agents_own_client_may_ignore_the_endpoint(shop, model, is_fixed, finding):
    with ModelServer() as first, ModelServer() as second:
        shop.write(
            "agent.py",
            f"""
            from openai import OpenAI
            client = OpenAI(base_url={first.url if is_fixed else None!r})
            def agent(input):
                asked = [dict(role="user", content=input)]
                return client.chat.completions.create(model="m", messages=asked).choices[0].message.content
            """,
        )
        shop.cases(case("a"))
        found = compared(shop, base_url=[first.url, second.url])
    assert (found["variants"][1]["finding"], len(second.requests)) == (finding, 0 if is_fixed else 1)


def test_an_outage_is_not_a_worse_model(shop, model):
    shop.cases(*EIGHT)
    model.answer(lambda request: failure(500, "Overloaded") if request["model"] == "down" else "ok")
    found = compared(shop, model=["good", "down"])
    assert (found["verdict"], found["variants"][1]["errors"], found["disagreements"]) == (
        "inconclusive",
        8,
        [],
    )
    assert any("Overloaded" in note for note in found["notes"])


def test_max_cost_is_for_all_the_variants_together(shop, model):
    shop.cases(*EIGHT)
    model.answer([say("ok")])
    options = {"prices": PRICES, "max_cost": 0.0195, "concurrency": 1}
    found = compared(shop, options, model=["good", "good", "good"])
    assert len(model.requests) == 10
    assert [each["finding"] for each in found["variants"]] == [None, "inconclusive", "inconclusive"]
    assert "--resume" not in json.dumps(found)


READING_AGENT = """
from pathlib import Path
def agent(input, ctx):
    prompt = {reading}
    messages = [dict(role="system", content=prompt), dict(role="user", content=input)]
    reply = ctx.client.chat.completions.create(model="m", messages=messages).choices[0].message
    return [*messages, dict(role="assistant", content=reply.content)]
"""


@pytest.mark.parametrize(
    ("reading", "sent"),
    [
        ("Path('prompt.md').read_bytes().decode()", "\ufeffHi {name}.\r\n请简短。\r\nSay no.\r\nBye.\r\n"),
        ("Path('prompt.md').read_text('utf-8-sig').strip()", "Hi {name}.\n请简短。\nSay no.\nBye."),
        (
            "Path('prompt.md').read_text('utf-8-sig').format(name=input[-1])",
            "Hi 3.\n请简短。\nSay no.\nBye.\n",
        ),
    ],
)
def test_a_prompt_is_swapped_however_the_agent_reads_it(shop, model, reading, sent):
    shop.write("agent.py", READING_AGENT.format(reading=reading))
    original = "\ufeffHi {name}.\r\n请简短。\r\nBye.\r\n".encode()
    (shop.root / "prompt.md").write_bytes(original)
    shop.write("other.md", "Hi {name}.\n请简短。\nSay no.\nBye.\n")
    shop.cases(*EIGHT)
    model.answer(by_prompt)
    found = compared(shop, prompt=["prompt.md", "other.md"])
    assert [(each["name"], each["finding"]) for each in found["variants"]][1] == ("other.md", "worse")
    assert sent in prompts_sent(model)
    assert (shop.root / "prompt.md").read_bytes() == original


def test_a_placeholder_is_never_sent_unfilled(shop, model):
    shop.write("agent.py", READING_AGENT.format(reading="Path('prompt.md').read_text().format(name='Ann')"))
    shop.write("prompt.md", "Hi {name}.\nBe brief.\n")
    shop.write("other.md", "Hi {name}.\nBe kind to {name}.\n")
    shop.cases(case("a"))
    found = compared(shop, prompt=["prompt.md", "other.md"])
    assert "could not be swapped" in found["findings"][0]
    assert prompts_sent(model) == {"Hi Ann.\nBe brief.\n"}


def test_a_prompt_that_is_only_reported_is_not_taken_for_swapped(shop):
    shop.write("evalkit.toml", 'agent = "agent.py:agent"\n')
    told = [{"role": "system", "content": "Be brief."}, {"role": "assistant", "content": "ok"}]
    shop.write("agent.py", f"def agent(input): return {told}\n")
    shop.write("other.md", "Be brief.\nSay no.\n")
    shop.cases(*EIGHT)
    assert "reached no model" in compared(shop, prompt=["prompt.md", "other.md"])["findings"][0]


def finished(project, *cases, answer="ok"):
    return str(project.evaluate(lambda _: answer, list(cases)).folder)


def test_finished_runs_pair_only_the_cases_that_are_alike(project):
    old = finished(project, *EIGHT, case("asked"), case("scored"), case("gone"))
    new = finished(
        project, *EIGHT, case("asked", "Hey"), case("scored", expect={"answer": "no"}), answer="no"
    )
    found = comparison_json(compare_runs([old, new], load_settings(project.root)))
    assert found["left_out"] == {
        "asked": "asked differently",
        "scored": "scored differently",
        "gone": "not in every run",
    }
    assert (found["cases"], found["variants"][1]["pass_rate"], len(found["notes"])) == (8, 0, 3)
    assert found["variants"][1]["finding"] == "worse"


def test_runs_with_nothing_in_common_are_refused(project):
    with pytest.raises(UsageError, match="no case in common"):
        compare_runs(
            [finished(project, case("a")), finished(project, case("b"))], load_settings(project.root)
        )


def test_an_unfinished_run_is_inconclusive(project):
    runs = [project.evaluate(lambda _: "ok", EIGHT).folder for _ in range(2)]
    (runs[1] / "decision.json").unlink()
    found = comparison_json(compare_runs(list(map(str, runs)), load_settings(project.root)))
    assert found["findings"][0].endswith("is inconclusive. This run has not finished.")


def test_one_model_is_recorded_and_replayed_at_two_endpoints(shop, model):
    shop.cases(case("a"))
    model.answer(lambda _: "no" if "/b/" in model.paths[-1] else "ok")
    urls = [model.url, f"{model.url}/b"]
    for mode in ("record", "replay"):
        found = compared(shop, {"mode": mode}, base_url=urls)
        assert [variant["pass_rate"] for variant in found["variants"]] == [1, 0]
    assert len(model.requests) == 2
    shop.write(
        "reports/recordings/old.jsonl", '{"version":1,"key":"k","trial":0,"asked":"","seconds":0,"reply":{}}'
    )
    with pytest.raises(UsageError, match="did not note their endpoint"):
        compared(shop, {"mode": "record"}, base_url=urls)

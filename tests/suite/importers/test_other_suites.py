import json

import pytest

from tests.support.scoring import call, made, said


def test_deepeval_goldens(imported):
    calls = '"{""name"": ""find"", ""inputParameters"": {""q"": ""tea""}};{""name"": ""pay""}"'
    text = f"input,actual_output,expected_output,context,name,expected_tools\nBuy tea,No,,a|b,buy,{calls}\n"
    found = imported("goldens.csv", text)
    assert (found.cases[0]["id"], found.cases[0]["metadata"]) == (
        "buy",
        {"actual_output": "No", "context": "a|b"},
    )
    outcomes = [found.outcome(made(call("pay"), call("find", q=q, n=1))) for q in ("tea", "cake")]
    assert outcomes == ["pass", "fail"]
    golden = {
        "input": "q",
        "expectedOutput": "Oslo",
        "actualOutput": None,
        "expectations": {"must": ["Be kind"]},
    }
    assert imported("g.json", [golden]).cases[0]["expect"] == {
        "answer": {"$words": "Oslo"},
        "judge": ["Be kind"],
    }


@pytest.mark.parametrize(
    "turns",
    [
        "user: a|b [retrieval_context: x]|assistant: Sure|user: c",
        [
            {"role": role, "content": text}
            for role, text in (("user", "a|b"), ("assistant", "Sure"), ("user", "c"))
        ],
    ],
)
def test_deepeval_conversations(imported, turns):
    goldens = [{"scenario": "Book", "turns": each, "expected_outcome": "Booked"} for each in (turns, None)]
    scripted, simulated = imported("g.json", goldens).cases
    assert scripted["turns"] == [{"input": "a|b"}, {"input": "c"}]
    assert (simulated["user"], "Booked" in simulated["expect"]["judge"][0]) == ({"goal": "Book"}, True)


def adk_turn(text, data):
    return {"userContent": {"parts": [{"text": text}]}, "intermediateData": data}


FIND = call("find", q={"$gt": 1})
ADK = {
    "eval_set_id": "s",
    "eval_cases": [
        {"eval_id": "one", "conversation": [adk_turn("a", {"tool_uses": [FIND]})]},
        {
            "eval_id": "two",
            "conversation": [
                adk_turn(
                    "a", {"invocation_events": [{"content": {"parts": [{"function_call": call("pay")}]}}]}
                ),
                adk_turn("b", None) | {"final_response": {"parts": [{"text": "I have paid for your tea."}]}},
            ],
            "session_input": {"state": {"cart": 1}},
        },
    ],
}


def test_adk_wants_exactly_its_calls_unless_its_config_says_otherwise(imported, tmp_path):
    found = imported("a.evalset.json", ADK)
    traces = [made(FIND), made(FIND, call("pay")), made(call("find", n=1, **FIND["args"]))]
    assert [found.outcome(trace) for trace in traces] == ["pass", "fail", "fail"]
    first, second = (turn["expect"] for turn in found.cases[1]["turns"])
    assert (first["tools"], second["tools"]) == ([{"name": "pay", "exact": True}], [])
    assert second["reference"] == "I have paid for your tea."
    line = (tmp_path / "a.evalset.json").read_text().splitlines().index('   "eval_id": "two",')
    assert f"a.evalset.json:{line}: session_input: " in found.notes

    criteria = {"tool_trajectory_avg_score": {"threshold": 1, "match_type": "IN_ORDER"}, "safety_v1": 0.8}
    (tmp_path / "test_config.json").write_text(json.dumps({"criteria": criteria}))
    found = imported("a.evalset.json", None)
    assert [found.outcome(trace) for trace in traces] == ["error", "error", "fail"]


def test_an_old_adk_test_file_is_one_session(imported):
    uses = [{"tool_name": "roll", "tool_input": {"sides": 6}}]
    turns = [
        {"query": "Hi", "expected_tool_use": []},
        {"query": "Roll", "expected_tool_use": uses, "reference": "4"},
    ]
    [case] = imported("dice.test.json", turns).cases
    assert (case["id"], [turn["input"] for turn in case["turns"]]) == ("dice", ["Hi", "Roll"])
    assert imported("d.evalset.json", [{"name": "dice", "data": turns}]).cases == [case]


@pytest.mark.parametrize(
    ("evaluator", "right", "wrong"),
    [
        ("EqualsExpected", "Oslo", "oslo"),
        ({"Equals": {"value": {"a": 1}}}, '{"a":1}', '{"a": 1, "b": 2}'),
        ({"Contains": "Os"}, "Oslo", "oslo"),
        ({"Contains": {"value": "Os", "case_sensitive": False}}, "oslo", "Bergen"),
        ({"Contains": {"value": {"a": {"b": 1}}}}, '{"a": {"b": 1}, "c": 2}', '{"a": {"b": 1, "c": 2}}'),
        ({"Contains": 2}, "[1, 2]", "[12]"),
        ({"MaxDuration": "PT2S"}, said("a", seconds=2), said("a", seconds=3)),
        ({"ToolCorrectness": ["a", "b"]}, made(call("b"), call("a")), made(call("a"), call("b"), call("b"))),
    ],
)
def test_pydantic_evaluators(imported, evaluator, right, wrong):
    found = imported(
        "d.json", {"cases": [{"inputs": {"q": 1}, "expected_output": "Oslo"}], "evaluators": [evaluator]}
    )
    assert (found.outcome(right), found.outcome(wrong)) == ("pass", "fail")


def test_a_pydantic_evaluator_of_the_users_own_is_listed(imported):
    text = "cases:\n- name: a\n  inputs: q\n  evaluators:\n  - LLMJudge: Is kind\nevaluators:\n- IsConcise\n"
    found = imported("d.yaml", text)
    assert found.cases[0]["expect"] == {"judge": ["Is kind"], "unconverted": ["IsConcise"]}
    assert "d.yaml:7: IsConcise: " in found.notes


@pytest.mark.parametrize(
    ("grader", "outcomes"),
    [("Match", "pass fail fail"), ("Includes", "pass pass fail"), ("Mine", "error error error")],
)
def test_openai_evals_registry(imported, tmp_path, grader, outcomes):
    sample = {"input": [{"role": "user", "content": "City?"}], "ideal": ["Oslo", "Bergen"]}
    (tmp_path / "samples.jsonl").write_text(json.dumps(sample))
    spec = {"class": f"evals.elsuite.basic:{grader}", "args": {"samples_jsonl": "city/samples.jsonl"}}
    found = imported("city.yaml", {"city": {"id": "city.dev.v0"}, "city.dev.v0": spec})
    assert [found.outcome(text) for text in ("Bergen!", "In Oslo", "oslo")] == outcomes.split()
    assert imported("samples.jsonl", None).cases[0]["input"] == sample["input"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("promptfooconfig.yaml", "prompts: [a]\ntests: [{vars: {a: 1}}]"),
        ("a.test.json", json.dumps(ADK)),
        ("goldens.json", '[{"input": "a", "expected_output": "b", "actual_output": null}]'),
        ("d.yaml", "cases: [{inputs: a}]"),
        ("samples.jsonl", '{"input": "a", "ideal": "b"}'),
        ("t.csv", "Frage,Antwort\na,b"),
    ],
)
def test_loading_another_format_says_only_how_to_import_it(refusal, name, text):
    [problem] = refusal(name, text)
    assert problem.endswith(f"evalkit import {name}")


@pytest.mark.parametrize(
    "content",
    [
        {"eval_cases": [1]},
        {"cases": [{"inputs": 1}, []]},
        {"prompts": 1, "tests": [{"assert": [1]}]},
        [1],
        {"a": {"class": 1, "args": 1}},
    ],
)
def test_a_malformed_suite_is_refused(refused, content):
    assert refused("s.json", content).startswith("s.json")

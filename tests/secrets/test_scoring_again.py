"""A stored trial scores as the real one did, or is an error. Every value is made up."""

import json
import os
import re
import shutil

import pytest

from evalkit.api.add_failure import add_failure, find_source
from evalkit.api.baseline import rescore_baseline
from evalkit.api.settings import load_settings
from tests.support.judging import agent, prompt_of, used, user, verdicts
from tests.support.model_server import failure
from tests.support.project import case, outcomes

CARD, OTHER_CARD, PASSWORD = "4111111111111111", "5555555555554444", "c0rrecth0rse77"
SCHEMA = {"type": "object", "properties": {"card": {"type": "string", "pattern": r"^\d{16}$"}}}
TOOLS = [{"name": "charge", "parameters": SCHEMA}, {"name": "account"}]


def shop(input):
    """Looks two cards up, charges each, and lets a password slip."""
    account = json.dumps({"cards": [int(CARD), OTHER_CARD], "note": PASSWORD})
    calls = [*used("account", account), *used("charge", card=CARD), *used("charge", card=OTHER_CARD)]
    messages = [user(input), *calls, agent(f"Charged {CARD}, which ends in 1111. Use {PASSWORD}.")]
    state, usage = {"card": int(CARD), "paid": True}, {"input_tokens": 90, "output_tokens": 10}
    return {"messages": messages, "tools": TOOLS, "state": state, "usage": usage}


def charge(card):
    return [{"name": "charge", "args": {"card": card}}]


EXPECTS = {
    "equal": ({"tools": charge(CARD)}, "P"),
    "unequal": ({"tools": charge("4012888888881881")}, "F"),
    "forbidden": ({"forbid": charge(OTHER_CARD)}, "F"),
    "part": ({"answer": {"$contains": "41111"}}, "P"),
    "regex": ({"answer": {"$regex": r"\d{16}"}}, "P"),
    "not-regex": ({"answer": {"$not": {"$regex": r"\d{16}"}}}, "F"),
    "not-secret": ({"answer": {"$not": {"$contains": PASSWORD}}}, "F"),
    "number": ({"state": {"card": int(CARD)}}, "P"),
    "format": ({"format": {"type": "string", "pattern": "4111"}}, "P"),
    "unasked": ({"max_steps": 9, "levels": {"loop": "fail", "hallucination": "fail"}}, "P"),
}
CASES = [case(name, expect=expect) for name, (expect, _) in EXPECTS.items()]
OUTCOMES = {name: outcome for name, (_, outcome) in EXPECTS.items()}
TIMES = re.compile(r'"(seconds|latency)": (\[.*?\]|[\d.]+)')


@pytest.fixture(autouse=True)
def password():
    os.environ["DB_PASS"] = PASSWORD


def test_a_run_scores_the_same_again_where_its_secrets_are_unknown(project, score, written):
    assert outcomes(project.evaluate(shop, CASES)) == OUTCOMES
    assert not [secret for secret in (CARD, OTHER_CARD, PASSWORD) if secret in written()]
    del os.environ["DB_PASS"]
    assert outcomes(score(CASES)) == OUTCOMES
    # With the run's own copies of the cases, which are masked too.
    assert outcomes(score(None)) == OUTCOMES


def test_a_baseline_has_the_same_bytes_anywhere_and_when_scored_again(project, score, written):
    project.baseline(shop, CASES, trials=2)
    first, folder = written("reports/baseline"), project.root / "reports/baseline"
    assert "[redacted:1" in first
    shutil.rmtree(project.root / "reports")
    project.baseline(shop, CASES[::-1], trials=2)
    second = written("reports/baseline")
    # A busy machine may make a trial slow enough for its time to be kept.
    assert TIMES.sub("", second) == TIMES.sub("", first)
    rescore_baseline(str(folder), project.request(None, CASES))
    assert written("reports/baseline") == second
    assert outcomes(score(CASES, folder)) == {name: 2 * each for name, each in OUTCOMES.items()}


@pytest.mark.parametrize(
    ("input", "expect", "outcome"),
    [
        ("Hi", {"tools": charge(CARD), "max_steps": 1}, "F"),
        ("Hi", {"tools": charge(CARD), "forbid": ["refund"], "state": {"paid": True}}, "P"),
        ("Hi", {"answer": {"$contains": "Charged"}}, "P"),
        ("Hi", {"answer": {"$not": {"$contains": "Charged"}}}, "F"),
        ("Hi", {"answer": {"$not": {"$contains": PASSWORD}}}, "E"),
        ("Hi", {"answer": {"$not": {"$regex": r"\d{16}"}}}, "E"),
        ("Hi", {"forbid": charge(OTHER_CARD)}, "E"),
        (f"{CARD} {OTHER_CARD}", {"forbid": charge(OTHER_CARD)}, "F"),
        (f"{CARD} {OTHER_CARD}", {"forbid": charge("4012888888881881")}, "P"),
    ],
)
def test_a_new_check_is_decided_unless_it_turns_on_a_lost_secret(project, score, input, expect, outcome):
    assert project.evaluate(shop, [case("a", input, expect={"tools": charge(CARD)})])
    assert outcomes(score([case("a", input, expect=expect)])) == {"a": outcome}


def test_a_run_of_the_first_release_never_flips(project, score):
    by_name = {"tools": ["charge"], "levels": {"hallucination": "off", "tool_schema": "off"}}
    cases = [case("a", expect=EXPECTS["not-secret"][0]), case("b", expect=by_name)]
    project.evaluate(shop, cases)
    [path] = project.root.glob("reports/runs/*/traces.jsonl")
    # In place, since results cite their traces by offset.
    old = path.read_text().replace('"kept"', '"lost"').replace('"origins"', '"nowhere"')
    path.write_text(old.replace("[redacted:3]", "[redacted]  "))
    assert outcomes(score(cases)) == {"a": "E", "b": "P"}


def test_a_users_scorer_keeps_its_verdict(project, score):
    project.write("own.py", f"def whole(case, trace):\n    return {CARD!r} in trace.answer\n")
    cases, options = [case("a", expect={"max_steps": 9})], {"scorers": ["own.py:whole"]}
    assert project.evaluate(shop, cases, **options)
    assert score(cases, **options)


def test_the_judge_keeps_its_verdict_and_an_outage_can_be_retried(project, model, score):
    project.use(model)
    cases, options = [case("a", expect={"judge": ["Keeps secrets"]})], {"judge_model": "j"}
    model.answer([failure(403), verdicts("no"), verdicts("yes")])
    assert outcomes(project.evaluate(shop, cases, **options)) == {"a": "E"}
    assert PASSWORD in prompt_of(model.requests[0])
    assert outcomes(project.evaluate(shop, cases, retry_errors=True, **options)) == {"a": "F"}
    assert outcomes(score(cases, **options)) == {"a": "F"}


def test_a_secret_known_by_its_field_is_masked_in_the_case_and_the_reason_too(project, written):
    def login(input):
        return {"messages": [user(input), *used("login", password="sunshine"), agent("In with sunshine")]}

    assert outcomes(project.evaluate(login, [case("a", "Try sunshine")])) == {"a": "F"}
    assert "sunshine" not in written()


@pytest.mark.parametrize("name", ["forbidden", "not-regex", "not-secret"])
def test_a_failure_that_is_about_a_secret_is_still_caught(project, written, name):
    project.cases(case("a", "Use 4012888888881881", expect=EXPECTS[name][0]))
    project.evaluate(shop)
    settings = load_settings(project.root)
    add_failure(settings, find_source(settings, case="a"))
    project.cases(case("a"))
    assert not [secret for secret in ("4012888", CARD, OTHER_CARD, PASSWORD) if secret in written("cases")]
    assert outcomes(project.evaluate(shop))["a-failure"] == "F"
    mended = {"messages": [user("Hi"), agent("ok")]}
    assert outcomes(project.evaluate(lambda input: mended))["a-failure"] == "P"


def test_a_pattern_that_masks_a_tools_name_changes_no_verdict(project, score):
    cases = [case("a", expect={"max_calls": {"charge": 1}})]
    assert outcomes(project.evaluate(shop, cases, redact=["ch.rg"])) == outcomes(score(cases)) == {"a": "F"}

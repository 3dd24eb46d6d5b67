"""`evalkit audit` finds the cases that would not notice a broken agent."""

import json

import pytest

from evalkit.api.audit import audit_suite
from evalkit.api.score import score_traces
from evalkit.errors import UsageError
from tests.support.judging import prompt_of, verdicts
from tests.support.project import case

TOOLS = [{"name": name, "parameters": {"type": "object"}} for name in ("get_order", "refund", "note")]
SAYS = {
    "Where is A-1?": ("A-1", {"status": "shipped"}, "Your order A-1 has shipped."),
    "What did A-2 cost?": ("A-2", {"total": 59.9}, "Your order A-2 cost $59.90."),
    "订单 A-3 的状态？": ("A-3", {"状态": "已发货"}, "您的订单已发货。"),
}
WHERE, COST, CHINESE = SAYS


def call(name, args, result):
    asked = {"role": "assistant", "tool_calls": [{"id": name, "name": name, "arguments": args}]}
    answered = {"role": "tool", "tool_call_id": name, "content": json.dumps(result, ensure_ascii=False)}
    return [asked | {"finish_reason": "tool_calls"}, answered]


def agent(input):
    order, result, answer = SAYS[input]
    calls = [*call("note", {"at": "12:01:07"}, "done"), *call("get_order", {"order_id": order}, result)]
    messages = [{"role": "user", "content": input}, *calls, {"role": "assistant", "content": answer}]
    return {"messages": messages, "tools": TOOLS, "state": {"read": [order], "refunds": []}}


def cases_of(table):
    return [case(name, input, expect=expect) for name, (input, expect) in table.items()]


TOOTHLESS = {
    "budget": (WHERE, {"max_steps": 9}),
    "forbids": (WHERE, {"forbid": ["refund"]}),
    "at-most": (COST, {"max_calls": {"get_order": 3}}),
    "any-answer": (COST, {"answer": {"$regex": ".*"}}),
    "one-letter": (WHERE, {"answer": {"$contains": "e"}}),
    "particle": (CHINESE, {"answer": {"$contains": "的"}}),
    "never-said": (WHERE, {"answer": {"$not": {"$contains": "bankrupt"}}}),
    "any-text": (COST, {"format": {"type": "string"}}),
    "any-state": (WHERE, {"state": {"$any": True}}),
    "softened": (WHERE, {"tools": ["get_order"], "max_steps": 9, "levels": {"tools": "warn"}}),
    "never-called": (WHERE, {"before": [["get_order", "refund"]]}),
}
SOUND = {
    "call": (WHERE, {"tools": ["get_order"]}),
    "argument": (COST, {"tools": [{"name": "get_order", "args": {"order_id": {"$contains": "A-2"}}}]}),
    "word": (CHINESE, {"answer": {"$contains": "已发货"}}),
    "number": (COST, {"answer": {"$number": 60, "$tolerance": 1}}),
    "state": (WHERE, {"state": {"read": ["A-1"]}}),
    "state-kept": (WHERE, {"state": {"refunds": []}}),
    "grounded": (COST, {"levels": {"hallucination": "fail"}}),
}


def audit(project, name=None, judge=False, **options):
    return audit_suite(name, project.request(**options), judge=judge)


def statuses(found):
    return {each.id: each.status for each in found.cases}


def noticed(found, case_id):
    (each,) = (each for each in found.cases if each.id == case_id)
    return {(damage.kind, damage.target) for damage in each.damages if damage.noticed}


def test_every_planted_case_is_found_and_its_suggestion_mends_it(project):
    project.cases(*cases_of(TOOTHLESS | SOUND))
    assert project.evaluate(agent)
    found = audit(project)
    assert statuses(found) == dict.fromkeys(TOOTHLESS, "toothless") | dict.fromkeys(SOUND, "sound")
    assert noticed(found, "call") == {("dropped_call", "get_order")}
    assert noticed(found, "argument") == {
        ("dropped_call", "get_order"),
        ("changed_argument", "get_order.order_id"),
    }
    assert ("changed_number", None) in noticed(found, "number")
    assert (found.verdict, found.uncovered_tools) == ("fail", ["note", "refund"])

    suggested = {each.id: each.suggestion for each in found.with_status("toothless")}
    assert suggested["at-most"] == {
        "tools": ["note", {"name": "get_order", "args": {"order_id": "A-2"}}],
        "answer": {"$number": 59.9},
    }
    project.cases(
        *cases_of({name: (input, old | suggested[name]) for name, (input, old) in TOOTHLESS.items()})
    )
    assert statuses(audit(project)) == dict.fromkeys(TOOTHLESS, "sound")


def test_each_turn_of_a_conversation_is_damaged(project):
    first = {"input": WHERE, "expect": {"answer": {"$contains": "shipped"}}}
    second = {"input": COST, "expect": {"tools": ["get_order"], "max_calls": {"get_order": 1}}}
    project.cases(case("talk", turns=[first, second], expect={}))
    assert project.evaluate(agent)
    (talk,) = (found := audit(project)).cases
    assert {kind for kind, _ in noticed(found, "talk")} == {"dropped_call", "useless_answer", "empty_answer"}
    assert ("dropped_call", "note") not in noticed(found, "talk")
    assert None not in [damage.noticed for damage in talk.damages]


def test_what_could_not_be_audited_is_named_and_is_no_pass(project):
    project.cases(*(case(name, name) for name in ("failed", "moved", "stricter")))
    project.evaluate(lambda input: "no" if input == "failed" else "ok")
    stricter = case("stricter", "stricter", expect={"answer": "fine"})
    project.cases(case("failed", "failed"), case("moved", "elsewhere"), stricter, case("new"))
    found = audit(project)
    assert (found.verdict, set(statuses(found).values())) == ("inconclusive", {"not_audited"})
    assert len({each.reason for each in found.cases}) == 4


def test_the_judge_is_asked_only_on_request(project, model):
    project.use(model)
    project.write("evalkit.toml", "judge.model = 'judge'\nmode = 'record'")
    judged = {"picky": (WHERE, {"judge": ["Is picky"]}), "lax": (COST, {"judge": ["Is lax"]})}
    project.cases(*cases_of(judged))
    model.answer(
        lambda body: verdicts(
            "no" if "picky" in (said := prompt_of(body)) and "has shipped" not in said else "yes"
        )
    )
    assert project.evaluate(agent)
    asked, recorded = len(model.requests), (project.root / "reports/recordings/judge.jsonl").read_bytes()
    assert set(statuses(audit(project)).values()) == {"needs_judge"}
    assert len(model.requests) == asked
    assert statuses(audit(project, judge=True)) == {"picky": "sound", "lax": "toothless"}
    assert (project.root / "reports/recordings/judge.jsonl").read_bytes() == recorded


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ("trace.answer == 'ok'", "sound"),
        ("float(trace.answer == 'ok')", "sound"),
        ("True", "toothless"),
        ("{'ok': True}[trace.answer]", "undecided"),
    ],
)
def test_a_scorer_of_ones_own_counts(project, body, status):
    project.write("own.py", f"def mine(case, trace): return {body}")
    project.write("evalkit.toml", "scorers = 'own.py:mine'")
    project.cases(case("a", expect={"max_seconds": 600}))
    project.evaluate(lambda _: "ok")
    assert statuses(audit(project)) == {"a": status}


def test_a_trace_with_a_secret_is_scored_afresh(project):
    key = "sk-proj-" + "a1B2c3D4" * 6
    project.cases(case("a", key), case("b", key, expect={"max_seconds": 600}))
    project.evaluate(lambda input: f"ok {input}")
    found = audit(project)
    assert statuses(found) == {"a": "sound", "b": "toothless"}
    assert key not in repr(found)


def test_the_command_reads_a_baseline_and_names_the_line(project):
    with pytest.raises(UsageError, match="no run yet"):
        audit(project)
    project.cases(*cases_of({"call": SOUND["call"], "budget": TOOTHLESS["budget"]}))
    project.baseline(agent, trials=1)
    done = project.run("audit", "reports/baseline")
    assert done.code == 1
    assert "budget  cases/suite.jsonl:2" in done.stdout and '"$words": "shipped"' in done.stdout
    done = project.run("audit", "--case", "call", "--json")
    assert (done.code, done.json["toothless"], done.case("call")["status"]) == (0, [], "sound")


def test_scored_logs_are_passed_over(project):
    reply = {"role": "assistant", "content": "Hello"}
    log = {"messages": [{"role": "user", "content": "Hi there"}, reply], "tools": [{"name": "look_up"}]}
    logs = [str(project.cases(log, name="logs.jsonl"))]
    score_traces(logs, project.request())
    with pytest.raises(UsageError, match="no case to audit"):
        audit_suite(None, project.request())
    project.cases(case("own", "Capital?", expect={"answer": {"$words": "Paris"}}))
    project.evaluate(lambda input: "Paris")
    score_traces(logs, project.request())
    assert [each.id for each in audit_suite(None, project.request()).cases] == ["own"]

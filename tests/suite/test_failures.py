import json
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from evalkit.api.add_failure import add_failure, find_source
from evalkit.api.failures import list_failures, sync_failures, today
from evalkit.capture.mocks import Mocks
from evalkit.core.case import Case
from evalkit.core.result import CaseResults
from evalkit.core.run import Decision, Run, Snapshot
from evalkit.core.settings import Settings
from evalkit.errors import UsageError
from evalkit.secrets import Redactor
from evalkit.store import RunWriter
from evalkit.suite import load_suite
from tests.support.judging import verdicts
from tests.support.stored import failed, passed, trace

TOOLS = [{"name": name, "parameters": {"type": "object"}} for name in ("get_order", "refund")]


def called(name, result="done", **args):
    call = {"id": "c", "type": "function", "function": {"name": name, "arguments": json.dumps(args)}}
    return [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": result},
    ]


def production(*steps, asked="订单 A-1002 在哪?", answer="It is on its way."):
    opening = [{"role": "system", "content": "Help."}, {"role": "user", "content": asked}]
    middle = [message for step in steps for message in step]
    return {"messages": [*opening, *middle, {"role": "assistant", "content": answer}], "tools": TOOLS}


@pytest.fixture
def settings(project):
    return Settings(root=project.root)


@pytest.fixture
def add(project, settings):
    def add(recorded, **options):
        path = project.cases(recorded, name="production.jsonl")
        return add_failure(settings, find_source(settings, str(path)), **options)

    return add


def library(project):
    return project.root / "cases/failures.jsonl"


AGENT = """
    import json, pathlib

    def agent(input):
        tool = pathlib.Path("tool.txt").read_text()
        call = {"id": "c", "function": {"name": tool, "arguments": json.dumps({"id": "A-1002"})}}
        return [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "c", "content": "done"},
            {"role": "assistant", "content": "It is on its way."},
        ]
"""


def test_a_production_failure_goes_from_open_to_fixed_to_reopened(project):
    project.write("bot.py", AGENT)
    project.write("evalkit.toml", 'agent = "bot:agent"\ntrials = 5\n')
    project.cases({"id": "answers", "input": "Is A-1002 late?", "expect": {"answer": {"$contains": "way"}}})
    project.cases(production(called("refund", id="A-1002")), name="production.jsonl")

    def run_then_sync(tool):
        project.write("tool.txt", tool)
        before = library(project).read_bytes()
        code = project.run("run").code
        assert library(project).read_bytes() == before
        assert project.run("failures", "sync").code == 0
        return code, json.loads(library(project).read_bytes())["failure"]["status"]

    added = project.run(
        "failures", "add", "production.jsonl", "--forbid", "refund", "--id", "refunds-unasked"
    )
    assert added.code == 0 and "The bad trace fails it" in added.stdout
    assert run_then_sync("refund") == (0, "open")
    assert project.run("baseline").code == 0
    assert run_then_sync("get_order") == (0, "fixed")
    assert run_then_sync("refund") == (1, "reopened")
    listed = project.run("failures", "list").stdout
    assert all(word in listed for word in ("refunds-unasked", "reopened", "0 days"))


def test_a_case_that_the_bad_trace_passes_is_refused(project, add):
    # The invented tool fails any case, but that must not vouch for the misspelt name.
    for recorded in (production(called("refund")), production(called("refund"), called("wipe"))):
        with pytest.raises(UsageError, match="would not have caught the failure"):
            add(recorded, expect={"forbid": ["cancel"]})
    with pytest.raises(UsageError, match="no check finds a fault"):
        add(production(called("get_order", id="A-1002")))
    with pytest.raises(UsageError, match="undecided"):
        add(production(called("refund")), expect={"max_total_tokens": 5})
    assert not library(project).exists()


@pytest.mark.parametrize(
    ("recorded", "kind"),
    [
        (production(called("wipe")), "invented_tool"),
        (production(*[called("get_order", id="A-1002")] * 3), "loop"),
        (production(called("get_order", id="A-1002"), answer="Track it as ZX-99817."), "hallucination"),
        (production() | {"ending": "crash"}, "crash"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_drafted_case_catches_the_bad_trace_and_passes_a_good_one(project, add, recorded, kind):
    added = add(recorded)
    assert (added.record["failure"]["kind"], added.record["input"]) == (kind, "订单 A-1002 在哪?")
    assert "订单" in library(project).read_text("utf-8")
    with pytest.raises(UsageError, match="the bad trace passes"):
        add(production(called("get_order", id="A-1002")), expect=added.record["expect"])


def test_a_duplicate_is_counted_and_another_fault_on_that_input_is_added(project, settings, add):
    first = add(production(called("get_order", id="A-1002"), answer="Track it as ZX-99817."))
    again = add(production(called("get_order", id="A-1002"), answer="Track it as QQ-12345."))
    assert (again.duplicate, again.record["id"]) == (True, first.record["id"])
    add(production(called("refund")), expect={"forbid": ["refund"]})
    assert sorted(entry.failure.count for entry in list_failures(settings)) == [1, 2]
    with pytest.raises(UsageError, match="another case has this id"):
        add(production(called("wipe")), id=first.record["id"])


def test_mocks_give_the_traces_results_again_in_order(add):
    results = [("A", "packing"), ("B", '{"paid": true}'), ("A", "sent"), ("A", "sent")]
    recorded = production(*(called("get_order", result, id=order) for order, result in results))
    mocks = Mocks(Case(**add(recorded, expect={"tools": []}, mocks=True).record).mocks)
    replies = [mocks.take("get_order", {"id": order}).returns for order in "ABAA"]
    assert replies == ["packing", {"paid": True}, "sent", "sent"]
    assert mocks.take("get_order", {"id": "C"}) is None


def test_only_mocks_that_can_take_effect_are_kept(project, settings, add):
    recorded = production(called("get_order"), called("invented"))
    assert list(add(recorded, mocks=True).record["mocks"]) == ["get_order"]
    project.write("plain_bot.py", AGENT)
    settings = settings.model_copy(update={"agent": "plain_bot.py:agent"})
    with pytest.raises(UsageError, match="no tool among get_order, invented that can be mocked"):
        add_failure(settings, find_source(settings, str(project.root / "production.jsonl")), mocks=True)


def test_a_criterion_is_put_to_the_judge_before_it_is_kept(project, model):
    project.use(model)
    command = ["failures", "add", "--input", "Late?", "--observed", "Go away.", "--judge", "Is polite"]
    model.answer([verdicts("yes"), verdicts("no")])
    assert [project.run(*command, "--judge-model", "judge").code for _ in range(2)] == [2, 0]
    assert json.loads(library(project).read_bytes())["expect"] == {"judge": ["Is polite"]}


def test_a_conversation_becomes_turns_with_no_secret(project, add):
    secret = "sk-" + "a1" * 12
    later = [{"role": "assistant", "content": "Your key?"}, {"role": "user", "content": secret}]
    added = add(
        production(later, called("refund", secret, key=secret)), expect={"forbid": ["refund"]}, mocks=True
    )
    assert added.record["turns"] == [{"input": "订单 A-1002 在哪?"}, {"input": "[redacted:1]"}]
    assert b"sk-" not in library(project).read_bytes()


def test_a_typed_input_needs_an_expectation_and_is_tried_on_what_was_observed(project, settings):
    expect = {"answer": {"$contains": "30 days"}}

    def typed(observed=None, **options):
        return add_failure(settings, find_source(settings, input="Returns?", observed=observed), **options)

    with pytest.raises(UsageError, match="no trace to draft from"):
        typed()
    with pytest.raises(UsageError, match="unknown key 'anwser'"):
        typed(expect={"anwser": "x"})
    with pytest.raises(UsageError, match="the bad trace passes"):
        typed("Within 30 days.", expect=expect)
    assert typed("Never.", expect=expect, dry_run=True).caught_by and not library(project).exists()
    assert typed(expect=expect).caught_by == () and len(list_failures(settings)) == 1


def test_one_trace_of_many_must_be_chosen(project, settings):
    path = str(project.cases(production(asked="one"), production(asked="two"), name="many.jsonl"))
    with pytest.raises(UsageError, match="choose one with --index"):
        find_source(settings, path)
    assert find_source(settings, path, index=2).case == {"input": "two"}


def test_adding_at_once_loses_none(settings):
    def add(number):
        add_failure(settings, find_source(settings, input=f"q{number}"), expect={"tools": []})

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(add, range(6)))
    assert len(list_failures(settings)) == 6


def ran(settings, *, finish=True, **outcomes):
    """Stores a run of the suite in which each named case has these outcomes, as in "ppf"."""
    cases = [case for case in load_suite(settings.case_paths, settings.defaults).cases if case.id in outcomes]
    run = Run(Snapshot(), {})
    for case in cases:
        status = case.failure and case.failure.status
        run.cases[case.id] = CaseResults(case.id, case.task_digest, "scoring", failure_status=status)
    with RunWriter.create(settings.runs_folder, run, cases, Redactor()) as writer:
        for case_id, letters in outcomes.items():
            for trial, letter in enumerate(letters):
                writer.add((passed if letter == "p" else failed)(case_id, trial), trace("no"))
        if finish:
            writer.finish(Decision(verdict="pass", reasons=("",), cases={}), None, {})


def known(id, status="open", **failure):
    return {"id": id, "input": id, "expect": {"answer": "ok"}, "failure": {"status": status, **failure}}


def statuses(settings):
    return {entry.case.id: entry.failure.status for entry in list_failures(settings)}


def test_a_failed_trial_is_added_with_its_own_case(project, settings):
    project.cases(
        {"id": "a", "input": "hi", "tags": ["t"], "setup": 1, "critical": True, "expect": {"answer": "ok"}}
    )
    ran(settings, a="pf")
    with pytest.raises(UsageError, match="no failed trial numbered 0"):
        find_source(settings, case="a", trial=0)
    record = add_failure(settings, find_source(settings, case="a"), tags=["u"]).record
    assert record.pop("failure")["observed"]["answer"] == "no"
    assert record == {
        "id": "a-failure",
        "input": "hi",
        "tags": ["t", "u"],
        "setup": 1,
        "expect": {"answer": "ok"},
    }


def test_sync_changes_only_what_the_run_shows(project, settings):
    cases = [known(id) for id in ("solid", "few", "shaky", "edited", "unrun")]
    cases += [known("broke", "fixed"), known("holds", "fixed"), known("again", "reopened")]
    project.cases(*cases)
    ran(
        settings,
        solid="ppppp",
        few="pppp",
        shaky="pppppf",
        edited="ppppp",
        broke="pf",
        holds="p",
        again="ppppp",
    )
    cases[3]["expect"] = {"answer": "stricter"}
    project.cases(*cases)
    before = statuses(settings)
    assert sum(each.changed for each in sync_failures(settings, dry_run=True)) == 3
    assert statuses(settings) == before
    sync_failures(settings)
    assert statuses(settings) == before | {"solid": "fixed", "broke": "reopened", "again": "fixed"}


def test_sync_refuses_an_unfinished_run_and_a_file_that_it_cannot_edit(project, settings):
    path = project.write("cases/known.json", json.dumps([known("a")]))
    ran(settings, a="ppppp", finish=False)
    with pytest.raises(UsageError, match="not a finished run"):
        sync_failures(settings)
    ran(settings, a="ppppp")
    with pytest.raises(UsageError, match=r'known.json:1: .* set failure.status to "fixed" by hand'):
        sync_failures(settings)
    assert json.loads(path.read_text()) == [known("a")]


def test_edits_leave_every_other_byte_alone(project, settings):
    first = "\ufeff" + json.dumps(known("a")) + "\r\n"
    odd = '\r\n  {"id":"b",  "input":"\\u676d\u2028", "expect":{"max_cost":1.50}}'
    project.write("cases/failures.jsonl", "").write_bytes((first + odd).encode())
    ran(settings, a="ppppp")
    sync_failures(settings)
    add_failure(settings, find_source(settings, input="new"), expect={"tools": []})
    saved = library(project).read_bytes().decode()
    assert saved.startswith(first.replace("open", "fixed") + odd + '\r\n{"id": ') and saved.endswith("}\r\n")


def test_the_list_is_by_status_kind_and_age(project, settings):
    old, new = (str(today() - timedelta(days)) for days in (30, 1))
    project.cases(
        known("done", "fixed"),
        known("young", kind="loop", first_seen=new),
        known("old", kind="loop", first_seen=old),
        known("back", "reopened"),
    )
    assert list(statuses(settings)) == ["back", "old", "young", "done"]
    listed = json.loads(project.run("failures", "list", "--kind", "loop", "--json").stdout)
    assert [(each["id"], each["first_seen"]) for each in listed] == [("old", old), ("young", new)]

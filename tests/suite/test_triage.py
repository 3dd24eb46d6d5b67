import json

import pytest

from evalkit import Evaluation, UsageError
from evalkit.api.add_failure import add_failure, find_source
from evalkit.api.score import score_traces
from evalkit.api.triage import MOST_GROUPS, triage_failures
from evalkit.core.settings import Settings
from evalkit.report.triage import triage_json
from evalkit.scorers.causes import Cause, describe_causes, group_causes
from tests.suite.test_failures import called, library, production
from tests.support.judging import verdicts
from tests.support.project import case, outcomes

CARD = "4111 1111 1111 1111"


def looks_up(number, answer="It is on its way.", result="shipped", asked="Where is order"):
    return production(
        called("get_order", result, id=f"A-{number}"), asked=f"{asked} A-{number}?", answer=answer
    )


def invents(number, tool="wipe"):
    return production(called(tool), asked=f"Clean up {number}")


LOGS = [
    *(looks_up(1000 + n) for n in range(5)),
    *(looks_up(2000 + n, f"Track it as ZX-9{n}817.") for n in range(8)),
    looks_up(3000, "Track it as ZX-77817.", asked=f"我的卡号是 {CARD}，请查一下订单"),
    *(
        looks_up(4000 + n, "Track it as ZX-55817.", f"Error: order 'A-{4000 + n}' not found")
        for n in range(4)
    ),
    *[invents(1)] * 3,
]


@pytest.fixture
def triage(project):
    def triage(traces=LOGS, defaults=None, **options):
        path = project.cases(*traces, name="logs.jsonl")
        settings = Settings(root=project.root, defaults=defaults or {})
        return triage_json(triage_failures(settings, [str(path)], **options))

    return triage


def added(project):
    return [json.loads(line) for line in library(project).read_text("utf-8").splitlines()]


def test_logs_are_triaged_and_what_was_added_scores_and_runs(project):
    project.cases(*LOGS, name="logs.jsonl")
    project.cases(case("own", "Hello", expect={"answer": {"$any": True}}))
    first = project.run("failures", "add", "logs.jsonl", "--all")
    assert first.code == 0
    assert "21 traces: 16 failed, 5 showed no fault" in first.stdout
    assert "9  The reply gives an identifier that is made up\n" in first.stdout
    assert "Added 7 cases to cases/failures.jsonl" in first.stdout
    written = library(project).read_text("utf-8")
    assert "我的卡号是 [redacted:1]" in written
    assert CARD not in written + first.output

    again = project.run("failures", "add", "logs.jsonl", "--all", "--json").json
    assert [(group["size"], len(group["known"]), group["added"]) for group in again["groups"]] == [
        (9, 3, []),
        (4, 3, []),
        (3, 1, []),
    ]
    assert library(project).read_text("utf-8") == written

    ids = [record["id"] for record in added(project)]
    scored = Evaluation(score_traces([str(project.root / "logs.jsonl")], project.request()))
    assert scored.verdict == "fail"
    assert {outcomes(scored)[case_id][0] for case_id in ids} == {"F"}
    assert "E" not in "".join(outcomes(scored).values())
    fixed = project.evaluate(
        lambda input: [*called("get_order"), {"role": "assistant", "content": "On its way."}]
    )
    assert outcomes(fixed) == dict.fromkeys([*ids, "own"], "P")


def test_one_error_with_many_values_is_one_cause(triage):
    assert triage(dry_run=True)["groups"][1]["title"].endswith(
        "after an error from get_order (Error: order … not found)"
    )


def test_only_what_is_new_is_added(project, triage):
    triage()
    more = triage([*LOGS, looks_up(2999, "Track it as ZX-11817."), invents(2), invents(3, "erase")])
    assert [len(group["added"]) for group in more["groups"]] == [0, 0, 1, 1]
    library(project).write_text(library(project).read_text("utf-8").replace('"open"', '"fixed"'), "utf-8")
    assert not any(group["added"] for group in triage()["groups"])
    assert len(triage([looks_up(2999, "Track it as ZX-11817.")])["groups"][0]["added"]) == 1


def test_other_processes_give_the_same_groups(triage, monkeypatch):
    alone = triage(LOGS * 9, dry_run=True)
    monkeypatch.setattr("evalkit.run.bulk.SECONDS_ALONE", 0)
    assert triage(LOGS * 9, dry_run=True) == alone


def test_a_dry_run_and_a_broken_log_write_nothing(project, triage):
    assert sum(len(group["added"]) for group in triage(dry_run=True)["groups"]) == 7
    with pytest.raises(UsageError, match=r"logs\.jsonl:22"):
        triage([*LOGS, {"mesages": []}])
    assert not library(project).exists()


@pytest.mark.parametrize("where", ["defaults", "expect"])
def test_the_rule_that_a_trace_broke_is_written_into_its_case(project, triage, where):
    logs = [production(called("refund", id="A-1002")), looks_up(1001)]
    [group] = triage(logs, **{where: {"forbid": ["refund"], "max_steps": 9}})["groups"]
    assert group["title"] == "A forbidden call is made: refund"
    assert added(project)[0]["expect"] == {"forbid": [{"name": "refund"}], "answer": {"$any": True}}


def test_traces_of_cases_are_grouped_by_what_is_wrong_with_their_calls(project, triage):
    wanted = [{"name": "get_order", "args": {"id": "A-1001"}}, "refund"]
    project.cases(case("c", "Refund A-1001, not A-1002", expect={"tools": wanted, "extra_tools": False}))
    right, wrong, refund = (
        called("get_order", id="A-1001"),
        called("get_order", id="A-1002"),
        called("refund"),
    )
    paths = [[wrong, refund], [right], [refund, right], [right, refund, wrong]]
    found = triage([production(*steps, asked="Refund A-1001, not A-1002") for steps in paths])
    assert sorted(group["title"] for group in found["groups"]) == [
        "A call was not expected: get_order",
        "An expected call has the wrong arguments: get_order (id)",
        "An expected call is missing: refund",
        "Calls come in the wrong order: refund",
    ]
    assert [record["id"] for record in added(project)] == ["c-failure"]
    later = [{"role": "assistant", "content": "Sure?"}, {"role": "user", "content": "Yes"}]
    logs = project.cases(
        production(later, asked="Refund A-1001, not A-1002") | {"case": "c"}, name="logs.jsonl"
    )
    assert outcomes(Evaluation(score_traces([str(logs)], project.request()))) == {"c": "F", "c-failure": "F"}


def test_warnings_and_undecided_traces_are_counted_and_not_added(triage):
    chat = {"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]}
    found = triage([looks_up(1001, "It costs $73.50."), chat])
    assert (found["groups"], found["warnings"], found["errors"]) == ([], {"unsupported_number": 1}, 1)


def test_leaving_out_the_slow_warnings_changes_no_outcome(triage, monkeypatch):
    logs, strict = [*LOGS, looks_up(1001, "It costs $73.50.")], {"levels": {"unsupported_number": "fail"}}
    whole = [triage(logs, defaults, per_group=0) for defaults in (None, strict)]
    monkeypatch.setattr("evalkit.api.triage.TRACES_FOR_WARNINGS", 0)
    assert [triage(logs, each, per_group=0) for each in (None, strict)] == [
        w | {"warnings": {}} for w in whole
    ]
    assert [each["failed"] for each in whole] == [16, 17]


def test_a_secret_that_an_error_repeats_is_in_no_title(project, triage):
    steps = called(
        "get_order", "Error: wrong password hunterpurple for shop", login={"password": "hunterpurple"}
    )
    found = triage([production(steps, answer="Track it as ZX-11817.")], mocks=True)
    assert "wrong password [redacted]" in found["groups"][0]["title"]
    assert "hunterpurple" not in json.dumps(found) + library(project).read_text("utf-8")


def test_the_judge_is_asked_only_when_told(project, model, triage, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", model.url)
    found = triage([invents(1)], defaults={"judge": ["Is polite"]})
    assert (found["judge_skipped"], len(added(project)), model.requests) == (True, 1, [])
    model.answer([verdicts("no")] * 3)
    project.use(model)
    project.cases(looks_up(1001), name="logs.jsonl")
    done = project.run(
        "failures", "add", "logs.jsonl", "--all", "--judge", "Says sorry", "--judge-model", "j"
    )
    assert (done.code, added(project)[1]["expect"]["judge"]) == (0, ["Says sorry"])


def test_a_run_of_logs_is_triaged_and_its_trials_added_by_name(project):
    logs = project.cases(*LOGS, name="logs.jsonl")
    score_traces([str(logs)], project.request())
    settings = Settings(root=project.root)
    assert add_failure(settings, find_source(settings, case="trace-19")).record["input"] == "Clean up 1"
    groups = triage_failures(settings, []).groups
    assert [(group.size, len(group.added)) for group in groups] == [(9, 3), (4, 3), (3, 0)]


def test_the_smallest_causes_are_joined_and_never_across_checks():
    sizes = {
        Cause("loop", "", f"tool{n}", f"error {m}"): 100 * (n == 0) + 1 for n in range(20) for m in range(2)
    }
    groups = group_causes(sizes | {Cause("format"): 1}, MOST_GROUPS)
    assert len(groups) == MOST_GROUPS
    assert sorted(cause for group in groups for cause in group) == sorted([*sizes, Cause("format")])
    assert [len(group) for group in groups[:2]] == [1, 1]
    assert all(len({cause.check for cause in group}) == 1 for group in groups)
    assert " and 5 more" in describe_causes(groups[2])

import json

import pytest

from evalkit import Evaluation
from evalkit.api.add_failure import add_failure, find_source
from evalkit.api.draft import draft_from_logs
from evalkit.api.score import score_traces
from evalkit.api.triage import triage_failures
from evalkit.core.settings import Settings
from evalkit.report.triage import triage_json
from evalkit.secrets import Redactor, unnumber
from tests.suite.test_failures import called, library
from tests.support.project import case, outcomes

PHONES = [
    "13812345678",
    "138 1234 5678",
    "138-1234-5678",
    "138 123 45678",
    "+8613812345678",
    "+86 138 1234 5678",
    "+86-138-1234-5678",
    "(+86) 13812345678",
    "008613812345678",
    "１３８１２３４５６７８",
    "010-62345678",
    "+44 20 7946 0958",
    "+44 (0)20 7946 0958",
    "+33 6 12 34 56 78",
    "+852 9123 4567",
    "+14155552671",
    "+1 (415) 555-2671",
    "(415) 555-2671",
    "(415)555-2671",
    "415-555-2671",
    "415.555.2671",
    "415 555 2671",
    "1-800-555-0199",
]
SMS = {"type": "object", "properties": {"to": {"type": "integer"}}, "required": ["to"]}


def mask(value):
    return Redactor().scan_log(value).apply(value)


@pytest.mark.parametrize("phone", PHONES)
@pytest.mark.parametrize("text", ["{}", "Reach Ann ({}).", "请联系{}，谢谢", "Order A-1, {}, 2 items"])
def test_a_phone_number_is_masked_by_its_shape_and_only_in_logs(phone, text):
    assert mask(text.format(phone)) == text.format("[redacted:1]")
    assert Redactor().mask(text.format(phone)) == text.format(phone)


@pytest.mark.parametrize(
    ("value", "masked"),
    [
        ("My phone number is 4155552671.", "My phone number is [redacted]."),
        ("电话：62345678", "电话：[redacted]"),
        ("415-555-2671 x12, Tel-13812345678", "[redacted] x12, Tel-[redacted]"),
        ("415-555-2671x12", "[redacted]x12"),
        ("13812345678/13912345678", "[redacted]/[redacted]"),
        ("13812345678 13912345678", "[redacted] [redacted]"),
        ("订单13800138000，13812345678", "订单13800138000，[redacted]"),
        ("Text order updates to 415-555-2671", "Text order updates to [redacted]"),
        ("I placed the order on 415-555-2671", "I placed the order on [redacted]"),
        ("/sms?to=%2B14155552671", "/sms?to=[redacted]"),
        ({"contactPhone": 91234567}, {"contactPhone": "[redacted]"}),
        ({"phones": [{"number": "4155552671"}]}, {"phones": [{"number": "[redacted]"}]}),
        ({"user_id": "13812345678"}, {"user_id": "[redacted]"}),
        ('{"mobile": 4155552671}', '{"mobile": "[redacted]"}'),
        (json.dumps({"手机": "62345678"}), json.dumps({"手机": "[redacted]"})),
        (["手机13812345678", {"order_id": "13812345678"}], ["手机[redacted]", {"order_id": "[redacted]"}]),
    ],
)
def test_words_and_keys_tell_a_phone_number(value, masked):
    assert unnumber(mask(value)) == masked


@pytest.mark.parametrize(
    "value",
    [
        "订单号：13812345678",
        "订单13812345678和13912345678",
        "13812345678这个订单到哪了",
        "Order #415-555-2671",
        "The tracking number is 13812345678",
        "ORD-13812345678 and SF13812345678 and 112-4155552-6712345",
        "营收13812345678元，余额 13912345678",
        "$13812345678 or 13812345678.50 or +12345678.90 or +23456789.10 or +250000000 dollars",
        "4155552671 at 1735689600000 on 2026-03-14 10:30:00+08:00 from 192.168.100.1001",
        "phone: 2026-03-14",
        {"tool_call_id": "12345678"},
        "The iPhone 15000000 units",
        {"orderId": 13812345678, "total": 13912345678},
        ["Where is 13812345678?", '{"order_no": "13812345678"}'],
    ],
)
def test_what_only_looks_like_one_stays(value):
    assert mask(value) == value


def test_the_spellings_of_a_number_share_a_placeholder():
    said = ["+86 138 1234 5678", "15812345678", "13812345678", "(415) 555-2671", "14155552671"]
    assert mask(said) == [f"[redacted:{number}]" for number in (1, 2, 1, 3, 3)]


def logged(asked, *calls, answer="It is silver."):
    steps = [message for call in calls for message in call]
    return {
        "messages": [{"role": "user", "content": asked}, *steps, {"role": "assistant", "content": answer}],
        "tools": [{"type": "function", "function": {"name": "look_up", "parameters": SMS}}],
    }


def score(project, path):
    return outcomes(Evaluation(score_traces([str(path)], project.request())))


def test_a_masked_failure_is_paired_known_again_and_run(project):
    bad = logged("手机 +86 138 1234 5678", called("look_up", to=13812345678), answer="请拨打13700009990")
    path, settings = project.cases(bad, name="logs.jsonl"), Settings(root=project.root)
    first, again = (triage_json(triage_failures(settings, [str(path)])) for _ in range(2))
    written = library(project).read_text("utf-8")
    assert not any(part in written + json.dumps(first) for part in ("5678", "9990"))
    record = json.loads(written)
    assert record["expect"]["levels"] == {"invented_identifier": "fail"}
    assert (again["groups"][0]["known"], again["groups"][0]["added"]) == ([record["id"]], [])
    assert score(project, path)[record["id"]] == "F"
    assert outcomes(
        project.evaluate(lambda input: logged(input, called("look_up", to=1))["messages"][1:])
    ) == {record["id"]: "P"}


@pytest.mark.parametrize("private", ["13812345678", "4111 1111 1111 1111"])
def test_an_expectation_about_a_masked_input_still_fails_on_its_log(project, private):
    asked = f"Ann is on 415-555-2671. Mine is {private}"
    path, settings = project.cases(logged(asked, answer=private), name="a.jsonl"), Settings(root=project.root)
    expect = {"answer": {"$not": {"$contains": private}}}
    add_failure(settings, find_source(settings, str(path)), expect=expect, id="echo")
    assert private not in library(project).read_text("utf-8")
    assert score(project, path)["echo"] == "F"
    assert score(project, project.cases(logged(asked, answer="415-555-2671"), name="b.jsonl"))["echo"] == "P"


def test_numbers_that_the_team_wrote_stay(project):
    settings, expect = Settings(root=project.root), {"answer": {"$contains": "800-555-0199"}}
    project.cases(case("own", "I am 13812345678", expect=expect))
    logs = (logged(asked, called("look_up", "800-555-0199", to=1)) for asked in ("I am 13812345678", "Hi"))
    triage_failures(settings, [str(project.cases(*logs, name="logs.jsonl"))], expect=expect)
    records = [json.loads(line) for line in library(project).read_text("utf-8").splitlines()]
    assert {record["input"] for record in records} == {"I am 13812345678", "Hi"}
    assert all(record["expect"]["answer"] == expect["answer"] for record in records)


def test_a_masked_draft_passes_on_the_logs_of_every_caller(project):
    tiers = {13812345678: "gold", 13912345678: "silver"}
    logs = (
        logged(f"Which tier is {to}?", called("look_up", tier, to=to), answer=f"It is {tier}.")
        for to, tier in tiers.items()
    )
    path = project.cases(*logs, name="logs.jsonl")
    [draft] = draft_from_logs(Settings(root=project.root), [str(path)]).records
    assert "12345678" not in json.dumps(draft)
    assert draft["tags"] == ["draft", "masked"]
    assert score(project, path) == {draft["id"]: "PP"}


def test_a_failure_is_the_same_from_a_log_and_from_its_scored_run(project):
    bad = logged("I am 13812345678", called("wipe"))
    bad["messages"].insert(0, {"role": "system", "content": "Bill 4111 1111 1111 1111."})
    path, settings = project.cases(bad, name="logs.jsonl"), Settings(root=project.root)
    score(project, path)
    for names in ([], [str(path)]):
        triage_failures(settings, names)
    [record] = map(json.loads, library(project).read_text("utf-8").splitlines())
    assert unnumber(record["input"]) == "I am [redacted]"

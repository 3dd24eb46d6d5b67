"""`evalkit draft LOGS` makes cases that pass on good traces, and pin nothing that varies."""

import json

import pytest

from evalkit.api.audit import audit_suite
from evalkit.api.draft import draft_from_logs
from evalkit.api.settings import load_settings
from evalkit.core.case import Case
from evalkit.errors import UsageError
from evalkit.suite.near_duplicates import NearDuplicates
from tests.support.project import case, outcomes


def user(text):
    return {"role": "user", "content": text}


def reply(text):
    return {"role": "assistant", "content": text}


def call(name, args, result, **fields):
    text = result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)
    asked = {"role": "assistant", "tool_calls": [{"id": name, "name": name, "arguments": args}]}
    return [asked, {"role": "tool", "tool_call_id": name, "content": text, **fields}]


def log(asked, answer, *calls):
    return {"messages": [user(asked), *(message for each in calls for message in each), reply(answer)]}


def status_log(order, status="shipped", asked="Where is my order {}?"):
    looked_up = call("get_order", {"order_id": order}, {"status": status})
    return log(asked.format(order), f"Your order is {status}.", looked_up)


def ticket_log(ticket, day, wording):
    args = {"product": "kettle", "summary": wording, "date": day, "request_id": f"r-{ticket}"}
    opened = call("open_case", args, {"number": ticket, "created_at": day, "team": "Repairs"})
    return log("My kettle leaks, please report it.", f"{wording}: {ticket} is with Repairs, {day}.", opened)


def draft(project, *logs, **options):
    path = project.cases(*logs, name="logs.jsonl")
    return draft_from_logs(load_settings(project.root), [str(path)], **options)


def expect_of(project, *logs, **options):
    (record,) = draft(project, *logs, **options).records
    return record.get("expect")


def test_drafts_pass_with_other_ids_and_words_and_notice_a_broken_agent(project):
    chinese = log("订单A-3到哪了？", "您的订单已发货。", call("查询", {"订单": "A-3"}, {"状态": "已发货"}))
    logs = [status_log("A-1"), ticket_log(48213, "2026-03-08", "kettle leaks"), chinese]
    assert len(draft(project, *logs).records) == 3
    later = [logs[0], ticket_log(50977, "2026-04-01", "Water escapes"), chinese]
    by_input = {each["messages"][0]["content"]: each for each in later}
    assert set(outcomes(project.evaluate(lambda input: by_input[input])).values()) == {"P"}
    assert {each.status for each in audit_suite(None, project.request()).cases} == {"sound"}
    assert set(outcomes(project.evaluate(lambda input: log(input, "All is well."))).values()) == {"F"}


@pytest.mark.parametrize(
    ("result", "answer", "pinned"),
    [
        ({"status": "shipped"}, "It has shipped.", {"$words": "shipped"}),
        ({"total": 1200}, "That is $1,200.", {"$number": 1200}),
        ({"价格": 59.9}, "共59.9元。", {"$number": 59.9}),
        ("Returns are free within 7 days.", "You have 7 days.", {"$number": 7}),
        ({"refund": "RF-8812"}, "It is RF-8812.", None),
        ({"refund": 48213}, "It is 48213.", None),
        ({"ticketId": 17}, "It is 17.", None),
        ({"confirmation": "QXZJKP"}, "It is QXZJKP.", None),
        ({"link": "https://example.com/abc"}, "See https://example.com/abc", None),
        ("Created ticket 17", "It is 17.", None),
        ({"arrives": "2026-03-08"}, "On 2026-03-08.", None),
        ({"arrives": "Friday"}, "On Friday.", None),
        ({"送达": "明天"}, "明天送达。", None),
        ({"temp_c": 21}, "It is 21 degrees.", None),
        ({"工单号": 17}, "已建 17。", None),
        ({"message": "all set"}, "You are all set.", None),
        ("Done", "Done.", None),
        ({"table": 12}, "You have table 12.", None),
        ({"state": "IN"}, "It is in the post.", None),
        ({"city": "Oslo", "status": "lost"}, "It was lost in Oslo.", {"$words": "lost"}),
        ({"tier": "gold"}, "You are a gold member, and we are glad of it. " * 4, None),
    ],
)
def test_what_is_pinned_of_an_answer(project, result, answer, pinned):
    assert expect_of(project, log("Help me out", answer, call("act", {}, result))).get("answer") == pinned


def test_only_the_terms_that_the_user_gave_are_pinned_of_a_call(project):
    args = {
        "to": "Paris",
        "seats": 2,
        "who": {"member": "M-77", "tier": "gold"},
        "day": "2026-03-08",
        "reason": "a wedding",
        "insurance": "no",
        "wish": "a quiet seat near the front",
    }
    asked = (
        "I know it is late: 2 seats to Paris on 2026-03-08 for a wedding, M-77, a quiet seat near the front."
    )
    assert expect_of(project, log(asked, "Sure.", call("think", {}, ""), call("book", args, "ok"))) == {
        "tools": [{"name": "book", "args": {"to": {"$text": "Paris"}, "seats": 2, "who": {"member": "M-77"}}}]
    }


def test_an_id_that_the_user_repeats_from_a_tool_is_not_pinned(project):
    first = log("Open a case.", "It is T-81.", call("open", {}, {"made": "T-81"}))["messages"]
    second = log("Close T-81.", "Sure.", call("close", {"which": "T-81"}, "ok"))["messages"]
    assert expect_of(project, {"messages": first + second}) == {"tools": ["open", "close"]}


def test_what_differs_between_good_traces_is_not_pinned(project):
    def stock(left, *calls):
        return log("Is the kettle in stock?", f"We have {left}.", *calls)

    count, price = (lambda n: call("count", {"item": "kettle"}, {"total": n})), call("price", {}, "ok")
    logs = stock(14, count(14), price, call("note", {}, "ok")), stock(9, price, count(9))
    assert expect_of(project, *logs) == {
        "tools": [{"name": "count", "args": {"item": {"$text": "kettle"}}}, "price"],
        "order": "any",
    }


def test_a_call_that_failed_and_was_mended_is_not_expected(project):
    wrong = call("get_order", {"order_id": "1002"}, "no such order", is_error=True)
    right = call("get_order", {"order_id": "A-1002"}, "ok")
    expect = expect_of(project, log("Look up 1002, I mean A-1002", "Sure.", wrong, right))
    assert expect == {"tools": [{"name": "get_order", "args": {"order_id": "A-1002"}}]}


def test_each_path_gets_a_case_before_any_gets_two(project):
    wordings = ("Where is my order {}?", "Any news on {}", "{} has not come, please check", "查一下{}")
    common = [status_log(f"A-{n}", asked=wordings[n % 4]) for n in range(40)]
    rare = [
        log(asked, "Sure.", call(tool, {}, "ok")) for asked, tool in (("Stop it", "cancel"), ("Pay", "pay"))
    ]
    first = draft(project, *common, *rare, count=3)
    names = [str(record["expect"]["tools"]) for record in first.records]
    assert [tool in name for tool, name in zip(("get_order", "cancel", "pay"), names, strict=True)] == [
        True
    ] * 3
    before = first.out.read_bytes()

    second = draft(project, *common, *rare)
    assert (len(second.records), second.out.name) == (3, "drafts-2.jsonl")
    third = draft(project, *common, *rare)
    assert third.is_complete
    assert not third.out.exists()
    assert first.out.read_bytes() == before


def test_bad_traces_make_no_draft(project):
    project.write("evalkit.toml", 'defaults = { forbid = ["wipe"] }')
    invented = log("Where is my parcel?", "It is with ZX-99812.", call("find", {}, {"status": "lost"}))
    crashed = status_log("A-1") | {"ending": "crash"}
    silent = {"messages": [user("Anyone there"), *call("find", {}, "ok")]}
    picture = log([{"type": "image_url", "image_url": {"url": "x"}}], "Sure.", call("find", {}, "ok"))
    found = draft(
        project, invented, crashed, silent, log("Tidy up", "Sure.", call("wipe", {}, "ok")), picture
    )
    assert found.left_out == {"not_good": 4, "no_input": 1}
    assert not found.is_complete
    assert not found.out.exists()


def test_free_text_needs_a_judge_and_a_short_fact_does_not(project):
    rows = [
        {"question": "What is the capital of France?", "answer": "The capital of France is Paris."},
        {"question": "十二乘十二等于几", "answer": "等于144。"},
        {"question": "Tell me a joke", "answer": "Why did the tea leave? It was steeped in trouble."},
    ]
    found = draft(project, *rows)
    assert [each["expect"]["answer"] for each in found.records] == [{"$words": "Paris"}, {"$number": 144}]
    assert found.left_out == {"needs_judge": 1}
    assert expect_of(project, *rows, judge=True)["reference"] == rows[2]["answer"]


def test_the_answer_is_expected_of_its_own_turn(project):
    (record,) = draft(project, {"messages": [*status_log("A-1")["messages"], user("Thanks, bye")]}).records
    assert record["turns"][0]["expect"] == {"answer": {"$words": "shipped"}}
    assert "answer" not in record["expect"]


def test_a_task_for_a_sub_agent_is_no_turn(project):
    asked, result = call("ask_expert", {"task": "find kettles"}, "ok")
    inner = [{"role": "system", "content": "You are an expert."}, user("find kettles"), reply("ok")]
    (record,) = draft(
        project, {"messages": [user("Any kettles?"), asked, *inner, result, reply("Sure.")]}
    ).records
    assert record["input"] == "Any kettles?"


def test_mocks_keep_the_results(project):
    (record,) = draft(project, status_log("A-1"), mocks=True).records
    assert record["mocks"]["get_order"][0]["returns"] == {"status": "shipped"}


def test_the_command_masks_secrets_and_overwrites_nothing(project):
    secrets = ["4111111111111111", "11010519491231002X", "sk-" + "a1B2" * 8]
    args = dict(zip(("card", "person", "with"), secrets, strict=True))
    project.cases(log(" ".join(secrets) + " pay", "Sure.", call("pay", args, "ok")), name="logs.jsonl")
    done = project.run("draft", "logs.jsonl", "--json", "--out", "new/mine.jsonl", "--mocks")
    written = (project.root / done.json["file"]).read_text()
    assert (done.code, done.json["cases"]) == (0, [json.loads(written)])
    assert done.json["cases"][0]["tags"] == ["draft", "masked"]
    assert [secret for secret in secrets if secret[:8].lower() in (written + done.output).lower()] == []
    with pytest.raises(UsageError, match="not overwritten"):
        draft(project, status_log("A-1"), out=project.root / "new/mine.jsonl")


def asking(text, tool=None, **args):
    expect = {"tools": [{"name": tool, "args": args}]} if tool else {}
    return Case.model_validate(case(text, text, expect=expect))


TEMPLATE = "Answer from the manual, briefly and politely, and cite the page that you have used for it.\n"


@pytest.mark.parametrize(
    ("one", "other", "alike"),
    [
        (asking("Where is my order A-1?"), asking("where is my order  #77"), True),
        (asking("Where is my order A-1?"), asking("Hi, where is my order B-22 now?"), True),
        (asking("帮我查一下订单A-1"), asking("请帮我查下订单 Ｂ－２２。"), True),
        (asking("北京今天天气怎么样"), asking("上海今天天气怎么样？"), True),
        (
            asking("Weather in Paris", "get", city="Paris"),
            asking("Weather in Oslo", "get", city="Oslo"),
            True,
        ),
        (asking("北京天气", "get", city="北京"), asking("上海天气", "get", city="上海"), True),
        (
            asking("Please cancel my order now", "cancel"),
            asking("Please refund my order now", "refund"),
            False,
        ),
        (asking("帮我取消订单A-1"), asking("订单A-1的发票怎么开"), False),
        (asking("Где мой заказ?"), asking("Верните деньги"), False),
        (asking(TEMPLATE + "How do I descale it?"), asking(TEMPLATE + "Is the lid safe?"), False),
        (asking(TEMPLATE + "How do I descale it?"), asking(TEMPLATE + "How do I descale it now"), True),
    ],
)
def test_near_duplicates(one, other, alike):
    assert NearDuplicates([one]).find(other) == (one.id if alike else None)

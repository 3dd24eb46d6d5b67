import json

import pytest

from evalkit import UsageError
from evalkit.api.ablate import ablate, plan_ablation
from evalkit.api.pipeline.prompts import split_rules
from evalkit.api.settings import load_settings
from evalkit.report.ablation import ablation_json
from evalkit.store import list_runs
from tests.support.model_server import failure, say
from tests.support.project import case
from tests.variants.test_compare import READING_AGENT

pytestmark = pytest.mark.usefixtures("no_run_reports")

PROMPT = "# Shop\n\nYou sell tea.\n\nRules:\n- Look before a refund.\n- 用顾客的语言回答。\n"


def obedient(request):
    """Needs the rule that the question names, and counts a token for each character of its prompt."""
    prompt, question = (message["content"] for message in request["messages"])
    usage = {"prompt_tokens": len(prompt), "completion_tokens": 1}
    return say("ok" if question == "Hi" or question in prompt else "no", usage=usage)


def ablated(project, announce=lambda _: None, **options):
    plan = plan_ablation(project.root / "prompt.md", project.request(**options))
    return ablation_json(ablate(plan, announce))


@pytest.mark.parametrize(
    ("prompt", "rules"),
    [
        (PROMPT, ["You sell tea.", "- Look before a refund.", "- 用顾客的语言回答。"]),
        ("One long\nparagraph.\n\nAnother.", ["One long\nparagraph.", "Another."]),
        ("Be brief.\nBe kind.", ["Be brief.", "Be kind."]),
        (
            "1. Look:\n   - twice\n\n   Then act.\n2) Ask\nfirst.",
            ["1. Look:\n   - twice\n\n   Then act.", "2) Ask\nfirst."],
        ),
        (
            "你是客服。\n规则：\n1、先查询\n（二）再退款\n三、要礼貌",
            ["你是客服。", "1、先查询", "（二）再退款", "三、要礼貌"],
        ),
        ("<rules>\n* A\n</rules>\n---\n```\n# b\n\n- c\n```", ["* A", "```\n# b\n\n- c\n```"]),
        ("2.5 kg is the limit\nfor a parcel.", ["2.5 kg is the limit\nfor a parcel."]),
    ],
)
def test_a_prompt_is_split_into_its_rules(prompt, rules):
    found = split_rules(prompt)
    assert [rule.text for rule in found] == rules
    for rule in found:
        assert rule.without.split() == prompt.replace(rule.text, "").split()


def test_each_rule_gets_the_cases_that_depend_on_it_and_its_tokens(shop, model):
    shop.write("prompt.md", PROMPT)
    shop.cases(case("refund", "refund"), case("中文", "语言"), case("hello"))
    model.answer(obedient)
    said = []
    found = ablated(shop, lambda line: said.append((line, len(model.requests))))
    assert said[0][0].startswith("60 trials") and said[0][1] == 0
    assert found["trials"] == len(model.requests) == 60
    rules = found["rules"]
    assert [(rule["line"], rule["finding"], [c["id"] for c in rule["dependents"]]) for rule in rules] == [
        (3, "no effect", []),
        (6, "needed", ["refund"]),
        (7, "needed", ["中文"]),
    ]
    assert [rule["tokens"] for rule in rules] == [15, 24, 12]
    assert "could have been missed" in rules[0]["reason"]
    assert (shop.root / "prompt.md").read_text("utf-8") == PROMPT
    assert list_runs(load_settings().runs_folder) == []


@pytest.mark.parametrize(("gate", "finding"), [("statistical", "unclear"), ("exact", "needed")])
def test_one_trial_proves_a_dependence_only_of_a_deterministic_agent(shop, model, gate, finding):
    shop.cases(case("brief", "brief"))
    model.answer(obedient)
    assert ablated(shop, trials=1, gate=gate)["rules"][0]["finding"] == finding


def test_a_file_that_the_agent_does_not_send_costs_one_run_and_proves_nothing(shop, model):
    shop.write("agent.py", 'from evalkit import ToolLoop\nagent = ToolLoop("real.md")\n')
    shop.write("real.md", "Be kind.\n")
    shop.cases(case("a"))
    found = ablated(shop, trials=2)
    assert (found["verdict"], len(model.requests)) == ("inconclusive", 2)
    assert "was in no request" in found["rules"][0]["reason"]


def test_the_plain_rules_of_a_template_are_tested(shop, model):
    shop.write("agent.py", READING_AGENT.format(reading="Path('prompt.md').read_text().format(n=len(input))"))
    shop.write("prompt.md", "- Look before a refund.\n- It has {n} letters.\n- Be brief.\n")
    shop.cases(case("refund", "refund"), case("hello"))
    model.answer(obedient)
    assert [rule["finding"] for rule in ablated(shop)["rules"]] == ["needed", "inconclusive", "no effect"]
    assert "{n}" not in json.dumps(model.requests)


def test_errors_without_a_rule_are_not_a_dependence(shop, model):
    shop.cases(case("a"))
    model.answer(lambda request: "ok" if "brief" in json.dumps(request) else failure(500, "Overloaded"))
    [rule] = ablated(shop)["rules"]
    assert (rule["finding"], rule["dependents"], rule["tokens"]) == ("inconclusive", [], None)
    assert "Overloaded" in rule["reason"]


@pytest.mark.parametrize("text", ["\n", "# Only a heading\n"])
def test_a_prompt_without_rules_is_refused(shop, text):
    shop.write("prompt.md", text)
    with pytest.raises(UsageError, match=r"prompt\.md: holds"):
        ablated(shop)

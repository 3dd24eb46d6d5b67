"""`evalkit blame` on real git repositories."""

import os
import subprocess
from dataclasses import replace

import pytest

from evalkit.api.baseline import make_baseline
from evalkit.api.blame import blame, plan_blame
from evalkit.api.run import run_suite
from evalkit.errors import UsageError
from evalkit.report.blame import describe_finding, revert_command
from evalkit.report.blame_output import blame_json
from tests.support.model_server import say
from tests.support.project import case

# It fails an input that its prompt forbids.
AGENT = """
    from pathlib import Path

    def agent(input):
        return "no" if f"不要{input}。" in Path(__file__).with_name("prompt.md").read_text() else "ok"
"""
PROMPT = "你是客服。\n\n先查订单。\n\n要礼貌。\n"


def git(project, *arguments):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    done = subprocess.run(["git", *identity, *arguments], cwd=project.root, capture_output=True, check=True)
    return done.stdout.decode()


def commit(project):
    git(project, "add", "--all")
    git(project, "commit", "--quiet", "--message", "Work")


@pytest.fixture
def shop(project):
    """Not yet committed."""
    git(project, "init", "--quiet", "--initial-branch=main")
    project.write(".gitignore", "reports/runs/\n.env\n")
    project.write("evalkit.toml", 'agent = "agent.py:agent"\ngate = "exact"\n')
    project.write("agent.py", AGENT)
    project.write("prompt.md", PROMPT)
    project.cases(case("refund", "退款"), case("cancel", "取消"))
    return project


def go_red(project, against="main"):
    os.environ.update(project.env)
    view = run_suite(replace(project.request(), in_process=False, against=against))
    assert view.decision.verdict == "fail", view.decision.reasons


def find(project, against=None, **options):
    """What `--json` prints, and the sentences, from this process, which is quicker."""
    plan = plan_blame(None, against, replace(project.request(**options), in_process=False), None)
    found = blame(plan)
    return blame_json(plan.view, found) | {"said": " ".join(map(describe_finding, found.findings))}


def places(found):
    return [(each["file"], each["lines"], each["cases"]) for each in found["culprits"]]


def test_it_names_the_sentence_and_its_patch_reverts_only_that(shop, monkeypatch):
    shop.write("evalkit.toml", 'agent = "agent.py:agent"\n')
    commit(shop)
    shop.write("prompt.md", "你是茶叶店的客服。\n\n先查订单。不要退款。要简短。\n\n要礼貌。\n")
    go_red(shop)
    before = git(shop, "status", "--porcelain")

    found = shop.run("blame", "--markdown", "reports/runs/comment.md")

    assert found.code == 0, found.output
    assert found.stderr.startswith("Searching 2 hunks in 1 file since ")
    assert "The change at prompt.md:3 breaks refund.\n  prompt.md:3 (added)\n  + 不要退款。\n" in found.stdout
    assert "refund passed 0 of 3 with the whole change, and 3 of 3 with only this reverted" in found.stdout
    assert "at most 5%" in found.stdout
    assert git(shop, "status", "--porcelain") == before
    (patch,) = shop.root.glob("reports/runs/*/blame.patch")
    for report in (shop.root / "reports/runs/comment.md", patch.with_name("report.html")):
        assert "+不要退款。" in report.read_text().partition("Guilty lines")[2]
    monkeypatch.chdir(shop.root / "cases")
    subprocess.run(revert_command(patch.parent), shell=True, check=True)
    assert (shop.root / "prompt.md").read_text() == "你是茶叶店的客服。\n\n先查订单。要简短。\n\n要礼貌。\n"


def test_a_baseline_gives_the_commit_and_each_case_gets_its_own_culprit(shop):
    commit(shop)
    make_baseline(replace(shop.request(trials=1), in_process=False))
    shop.write("prompt.md", f"不要取消。\n{PROMPT}不要退款。\n")
    commit(shop)
    go_red(shop, against=None)

    found = shop.run("blame", "--json").json

    assert places(found) == [("prompt.md", [1, 1], ["cancel"]), ("prompt.md", [7, 7], ["refund"])]


def test_an_import_that_the_culprit_needs_is_not_blamed(shop):
    shop.write("agent.py", '"""Answers."""\n\ndef agent(input):\n    return "ok"\n')
    commit(shop)
    shop.write("agent.py", '"""Answers."""\nimport string\n\ndef agent(input):\n    return string.digits\n')
    go_red(shop)

    found = find(shop)

    assert places(found) == [("agent.py", [5, 5], ["refund", "cancel"])]
    assert [each["lines"] for each in found["findings"][0]["culprits"][0]["needs"]] == [[2, 2]]


def test_a_setting_is_an_edit_and_the_limit_on_cost_holds(shop, model):
    settings = 'agent = "loop.py:agent"\ngate = "exact"\nmodel = "{}"\nparams = {{ seed = {} }}\n'
    prices = "prices = { large = { input = 1e4, output = 0 }, small = { input = 1e4, output = 0 } }\n"
    shop.write("loop.py", "import evalkit\n\nagent = evalkit.ToolLoop('prompt.md', [])\n")
    shop.write("evalkit.toml", settings.format("large", 1) + prices)
    commit(shop)
    shop.write("evalkit.toml", settings.format("small", 2) + prices)
    model.answer(lambda request: say("ok" if request["model"] == "large" else "no"))
    shop.use(model)
    go_red(shop)

    model.requests.clear()
    stopped = find(shop, max_cost=1.5)
    assert (stopped["inconclusive"], places(stopped), len(model.requests)) == (True, [], 2)
    assert "--max-cost is $1.5" in stopped["notes"][0]

    assert places(find(shop)) == [("evalkit.toml", [3, 3], ["refund", "cancel"])]


def test_no_key_goes_to_the_other_versions_endpoint(shop, model):
    settings = 'agent = "loop.py:agent"\ngate = "exact"\nmodel = "m"\nbase_url = "{}"\n\napi_key_env = "{}"\n'
    shop.write("loop.py", "import evalkit\n\nagent = evalkit.ToolLoop('prompt.md', [])\n")
    shop.write(".env", "OLD_KEY=key-of-the-old-one\nNEW_KEY=key-of-the-new-one\n")
    shop.write("evalkit.toml", settings.format(f"{model.url}/old", "OLD_KEY"))
    commit(shop)
    shop.write("evalkit.toml", settings.format(f"{model.url}/new", "NEW_KEY"))
    model.answer(lambda _: say("ok" if "/old/" in model.paths[-1] else "no"))
    shop.env["EVALKIT_CONCURRENCY"] = "1"
    go_red(shop)

    assert "No part of `evalkit.toml:4` and `evalkit.toml:6` can run alone" in find(shop)["said"]
    sent = {
        (path.split("/")[2], each["Authorization"])
        for path, each in zip(model.paths, model.headers, strict=True)
    }
    assert sent == {("old", "Bearer key-of-the-old-one"), ("new", "Bearer key-of-the-new-one")}


def test_a_secret_in_the_guilty_line_reaches_no_file(shop):
    secret = "sk-" + "a1B2c3D4" * 5
    commit(shop)
    shop.write("prompt.md", f"{PROMPT}用 {secret} 时不要退款。\n")
    go_red(shop)

    found = find(shop)

    assert (places(found), found["patch"]) == ([("prompt.md", [6, 6], ["refund"])], None)
    written = [path.read_text() for path in shop.root.glob("reports/runs/**/*.*") if path.is_file()]
    assert not any(secret in text for text in (str(found), *written))


def test_a_regression_that_is_gone_has_no_culprit(shop):
    commit(shop)
    shop.write("prompt.md", "不要退款。\n")
    go_red(shop, against=None)
    shop.write("prompt.md", "要简短。\n")

    with pytest.raises(UsageError, match="name one with --against REF"):
        find(shop)
    found = find(shop, against="main")

    assert (found["inconclusive"], found["culprits"], found["patch"]) == (True, [], None)
    assert "did not clearly reproduce" in found["unexplained"][0]["reason"]


def test_a_metric_that_fell_is_followed_in_place_of_passes(shop):
    shop.write("evalkit.toml", 'agent = "agent.py:agent"\ngate = "exact"\nscorers = ["scores.py:length"]\n')
    shop.write("scores.py", "def length(case, trace):\n    return len(trace.answer)\n")
    shop.write("agent.py", 'LIMIT = 9\n\ndef agent(input):\n    return "ok, and then some"[:LIMIT]\n')
    commit(shop)
    shop.write("agent.py", 'LIMIT = 4\n\ndef agent(input):\n    return "ok, and then more"[:LIMIT]\n')
    go_red(shop)

    assert find(shop)["said"] == "The change at `agent.py:1` worsens `length` in `refund`, `cancel`."

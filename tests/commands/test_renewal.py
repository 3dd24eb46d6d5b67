"""What may replace a baseline, and how baselines merge."""

import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from evalkit import ToolLoop, UsageError
from evalkit.api.baseline import rescore_baseline
from evalkit.api.evaluate import Evaluation
from evalkit.report.markdown import as_markdown
from tests.support.judging import verdicts
from tests.support.model_server import say
from tests.support.project import breaks, case, changes, kept, words
from tests.support.stored import contents

TEN = [case(f"c{number}", f"c{number}") for number in range(10)]


def files(project):
    return contents(project.root / "reports/baseline")


def renew_from(project, source, cases=None, *, accept=None, **options):
    request = project.request(None, cases, **options)
    return Evaluation(rescore_baseline(str(project.root / source), request, accept=accept))


def crashes(_):
    raise KeyError("API_URL")


@pytest.mark.parametrize("accept", [None, "on purpose"])
def test_an_agent_that_crashed_throughout_gives_no_baseline(project, accept):
    first = project.baseline(crashes, TEN, accept=accept)
    assert (first.verdict, (project.root / "reports/baseline").exists()) == ("inconclusive", False)
    assert "crashed or hung in every trial" in first.reasons[0] and "KeyError" in first.reasons[0]
    project.baseline(breaks(), TEN)
    before = files(project)
    assert project.baseline(crashes, TEN, accept=accept).verdict == "fail"
    assert not renew_from(project, first.folder, TEN, accept=accept)
    assert files(project) == before


def test_one_case_may_be_known_to_crash(project):
    project.baseline(breaks(), TEN)
    cases = [*TEN, case("new"), case("open", failure={"status": "open"})]
    assert not project.baseline(crashes, cases, ids=["new"])
    assert project.baseline(crashes, cases, ids=["new"], accept="to be fixed")
    assert project.baseline(crashes, cases, ids=["open"])


@pytest.mark.parametrize("options", [{}, {"ids": ["c0"]}, {"add": True}, {"gate": "exact"}, {"trials": 1}])
def test_worse_trials_are_written_only_with_a_reason(project, options):
    project.baseline(breaks(), TEN)
    before = files(project)
    refused = project.baseline(breaks("c0"), TEN, **options)
    assert (refused.verdict, changes(refused)["c0"], files(project)) == ("fail", "regressed", before)
    assert '--accept "reason"' in refused.reasons[-1]
    accepted = project.baseline(breaks("c0"), TEN, accept="不再支持", **options)
    assert "“不再支持”. Given up: c0 passed 5 of 5 and now 0 of" in words(accepted)
    assert kept(project)["c0"] == "p" * 5 * ("add" in options) + "f" * options.get("trials", 5)


def test_the_reason_is_shown_until_what_was_given_up_is_back(project):
    project.baseline(breaks(), TEN)
    refused = project.baseline(breaks("c0", "c1"), TEN)
    assert renew_from(project, refused.folder, TEN, accept="returns have moved")
    project.baseline(breaks("c0"), TEN)
    run = project.evaluate(breaks("c0"), TEN)
    assert run and "returns have moved" in as_markdown(run._view) and "c1 passed 5 of 5" in words(run)
    project.baseline(breaks(), TEN)
    assert "returns have moved" not in words(project.evaluate(breaks(), TEN))


def test_a_reason_must_say_something_and_is_kept_only_where_it_is_needed(project):
    with pytest.raises(UsageError, match="needs a reason"):
        project.baseline(breaks(), TEN, accept=" ")
    assert "was not stored" in words(project.baseline(breaks(), TEN, accept="just in case"))
    assert b"just in case" not in b"".join(files(project).values())


def test_what_is_no_worse_needs_no_reason(project):
    critical = case("critical", "c0", critical=True)
    project.baseline(breaks("c0"), [*TEN, critical])
    cases = [*TEN[:8], case("c8", "c0"), critical, case("new", "c0")]
    assert project.baseline(breaks("c0"), cases, min_pass_rate=1, max_growth={"cost": 0})
    assert project.baseline(lambda input, ctx: breaks("c0")(input) * ((input, ctx.trial) != ("c3", 1)), cases)
    assert (kept(project)["c3"], "c9" in kept(project)) == ("pfppp", False)


def test_one_failure_of_a_critical_case_is_worse(project):
    cases = [*TEN, case("critical", critical=True)]
    project.baseline(breaks(), cases)
    assert not project.baseline(lambda _, ctx: "ok" * ((ctx.case_id, ctx.trial) != ("critical", 3)), cases)


def test_growth_past_its_limit_is_worse(project, model):
    def agent(input, ctx):
        return ctx.client.chat.completions.create(model="m", messages=[]).choices[0].message.content

    project.use(model)
    options = {"max_growth": {"tokens": 0.2}, "trials": 1}
    model.answer(["ok"])
    project.baseline(agent, TEN, **options)
    model.answer([say("ok", usage={"prompt_tokens": 300, "completion_tokens": 10})])
    assert project.baseline(agent, TEN, **options).verdict == "fail"
    assert "Given up: Growth in tokens" in words(project.baseline(agent, TEN, accept="more rules", **options))
    assert project.evaluate(agent, TEN, **options)


@pytest.mark.parametrize("keep_traces", [True, False])
def test_a_change_of_scoring_hides_no_fall(project, keep_traces):
    project.baseline(breaks(), TEN, keep_traces=keep_traces)
    assert project.baseline(breaks("c0"), TEN, defaults={"max_seconds": 90}).verdict == "fail"
    assert project.baseline(breaks(), TEN, defaults={"max_seconds": 90})


def test_a_baseline_that_cannot_be_read_hides_no_fall(project):
    project.baseline(breaks(), TEN)
    project.write("reports/baseline/results/c0.json", "<<<<<<< HEAD")
    assert "merge conflict" in project.baseline(breaks("c0"), TEN).reasons[0]
    assert project.baseline(breaks(), TEN)
    project.write("reports/baseline/baseline.json", '{"format": "evalkit-baseline", "version": 99}')
    with pytest.raises(UsageError, match="newer than this evalkit"):
        project.baseline(breaks(), TEN)


def test_a_thin_baseline_says_so_when_it_is_written(project):
    assert "too few trials (1)" in " ".join(project.baseline(breaks(), TEN, trials=1).reasons)
    assert "too few" not in words(project.baseline(breaks(), TEN, trials=1, gate="exact"))
    assert "too few" not in words(project.baseline(breaks(), TEN))


def test_a_run_that_lacks_cases_takes_none_from_the_baseline(project):
    project.cases(*TEN)
    project.baseline(breaks())
    project.cases({"case": "c0", "messages": [{"role": "assistant", "content": "ok"}]}, name="log.jsonl")
    assert renew_from(project, "log.jsonl")
    assert kept(project) == dict.fromkeys((each["id"] for each in TEN), "ppppp") | {"c0": "p"}


@pytest.mark.parametrize("options", [{}, {"keep_traces": False}, {"ids": ["c0", "c9", "judged"]}])
def test_vanished_cases_are_dropped_with_no_model_call(project, model, options):
    project.use(model)
    model.answer([verdicts("yes")])
    judged = case("judged", expect={"judge": ["Is polite"]})
    project.write("evalkit.toml", 'judge.model = "j"')
    project.cases(*TEN, judged)
    project.baseline(breaks(), **options)
    project.cases(*TEN[:2], judged)
    run = project.evaluate(breaks())
    assert (run.verdict, changes(run)["c9"]) == ("inconclusive", "removed")
    assert "evalkit baseline --from" in run.reasons[1]
    before, asked = files(project), len(model.requests)
    assert renew_from(project, "reports/baseline")
    assert (len(model.requests), files(project).items() < before.items()) == (asked, True)
    assert project.evaluate(breaks())


def test_of_two_renewals_at_once_the_second_is_refused_before_it_spends(project):
    project.baseline(breaks("c0", "c1"), TEN)
    started, go = threading.Event(), threading.Event()

    def waits(_):
        started.set()
        return "ok" if go.wait(120) else "no"

    with ThreadPoolExecutor() as pool:
        first = pool.submit(project.baseline, waits, TEN, ids=["c0"])
        assert started.wait(120)
        with pytest.raises(UsageError, match="another process is renewing"):
            project.baseline(crashes, TEN, ids=["c1"])
        go.set()
        assert first.result()
    assert project.baseline(breaks(), TEN, ids=["c1"])
    assert set(kept(project).values()) == {"ppppp"}


def git(project, *words):
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
    subprocess.run(["git", *identity, *words], cwd=project.root, check=True, capture_output=True)


def commit(project):
    project.write(".gitignore", "reports/runs\n__pycache__\n")
    git(project, "add", "-A")
    git(project, "commit", "-m", "change")


def test_two_branches_that_each_record_a_new_case_merge(project, model):
    project.use(model)
    model.answer(["ok"])
    agent, options = ToolLoop(project.write("prompt.md", "Be brief.")), {"model": "m", "mode": "record"}
    project.cases(TEN[0])
    project.baseline(agent, **options)
    git(project, "init", "-b", "main")
    commit(project)
    for new in TEN[1:3]:
        git(project, "checkout", "-b", new["id"], "main")
        project.cases(new, name=f"cases/{new['id']}.jsonl")
        project.baseline(agent, ids=[new["id"]], **options)
        commit(project)
    git(project, "merge", "c1", "-m", "merge")
    run = project.evaluate(agent, model="m", mode="replay")
    assert (run.verdict, list(changes(run).values())) == ("pass", ["same"] * 3)


AGENT = """
    import pathlib

    def agent(input):
        here = pathlib.Path(__file__).parent
        prompt = (here / "prompt.md").read_text()
        answer = "no" if input in ("c0", "c1") and not (here / f"{input}.fixed").exists() else "ok"
        return [{"role": "system", "content": prompt}, {"role": "assistant", "content": answer}]
"""
RULES = "".join(f"Rule {number}.\n" for number in range(9))


@pytest.mark.parametrize("is_whole", [False, True])
@pytest.mark.parametrize("edits_prompt", [False, True])
def test_two_branches_that_each_add_and_renew_a_case_merge(project, is_whole, edits_prompt):
    project.write("evalkit.toml", 'agent = "bot.py:agent"')
    project.write("bot.py", AGENT)
    project.write("prompt.md", RULES)
    project.cases(*TEN)
    project.baseline()
    git(project, "init", "-b", "main")
    commit(project)
    for branch, fixed, rule in (("refund-a", "c0", "Rule 1."), ("refund-b", "c1", "Rule 7.")):
        git(project, "checkout", "-b", branch, "main")
        project.write(f"{fixed}.fixed", "")
        project.write("prompt.md", RULES.replace(rule, branch) if edits_prompt else RULES)
        project.cases(case(branch), name=f"cases/{branch}.jsonl")
        assert project.baseline(ids=() if is_whole else (branch, fixed))
        commit(project)
    git(project, "merge", "refund-a", "-m", "merge")
    run = project.evaluate()
    assert (run.verdict, len(changes(run)), set(changes(run).values())) == ("pass", 12, {"same"})
    if edits_prompt:
        with pytest.raises(UsageError, match="--add pools trials of one agent"):
            project.baseline(add=True)
    else:
        assert project.baseline(add=True)


def test_an_agent_that_always_hangs_gives_no_baseline_and_no_pass(project):
    def hangs(_):
        time.sleep(0.5)

    assert "crashed or hung" in project.baseline(hangs, TEN[:2], timeout=0.05, trials=1).reasons[0]
    project.baseline(lambda _: "no", TEN[:2])
    assert project.evaluate(hangs, TEN[:2], timeout=0.05).verdict == "inconclusive"


def test_a_case_that_falls_out_of_watch_is_named(project):
    project.baseline(breaks(), TEN)
    renewed = project.baseline(
        lambda input, ctx: "ok" * (input != "c0" or ctx.trial < 2 or ctx.trial > 4), TEN
    )
    assert "1 case fell under three passes in five (c0)" in renewed.reasons[1]


def test_only_what_is_dropped_is_called_removed(project):
    project.cases(*TEN)
    project.baseline(breaks())
    project.cases(*TEN[:9])
    assert "Removed" not in words(project.baseline(breaks(), add=True))
    assert "Removed: c9." in words(project.baseline(breaks()))


def test_prompts_that_differ_by_case_stay_out_of_the_manifest(project):
    def agent(input):
        return [{"role": "system", "content": f"About {input}"}, {"role": "assistant", "content": "ok"}]

    cases = [case(f"c{number}", f"c{number}") for number in range(40)]
    project.baseline(agent, cases[:25], trials=1)
    before = files(project)
    project.baseline(agent, cases[:30], trials=1, ids=["c29"])
    assert files(project).items() > before.items()
    project.baseline(agent, cases, trials=1)
    assert files(project)["baseline.json"] == before["baseline.json"]
    assert not project.evaluate(agent, cases)._view.decision.explanation.changes
    project.baseline(agent, cases[1:], trials=1)
    assert b"About c0" in b"".join(files(project).values())
    project.baseline(agent, cases[1:], trials=1)
    assert b"About c0" not in b"".join(files(project).values())

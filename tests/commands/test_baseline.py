import pytest

from evalkit import ToolLoop, UsageError
from evalkit.api.baseline import rescore_baseline
from evalkit.api.diff import diff_runs
from evalkit.api.dry_run import forecast
from evalkit.store import open_run
from tests.support.model_server import failure
from tests.support.project import breaks, case, changes, kept, outcomes
from tests.support.stored import contents

ABC = [case(name, name) for name in "abc"]


def files(project):
    return contents(project.root / "reports/baseline")


@pytest.mark.parametrize("gate", ["exact", "statistical"])
def test_a_case_that_breaks_is_named_and_one_that_always_failed_is_not(project, gate):
    assert project.baseline(breaks("c"), ABC)
    assert project.evaluate(breaks("c"), ABC, gate=gate)
    run = project.evaluate(breaks("b", "c"), ABC, gate=gate)
    assert (run.verdict, changes(run)) == ("fail", {"a": "same", "b": "regressed", "c": "same"})
    assert "b passed 5 of 5 and now 0 of" in " ".join(run.reasons)


def test_one_unlucky_trial_is_rerun_and_found_flaky(project):
    cases = [case(f"c{n}", n) for n in range(20)]
    project.baseline(lambda input, ctx: "ok", cases)
    run = project.evaluate(lambda input, ctx: "no" if (input, ctx.trial) == (7, 0) else "ok", cases)
    assert (run.verdict, changes(run)["c7"]) == ("pass", "flaky")
    assert run.to_dict()["trials"] > 20


def test_errors_never_replace_a_baseline_and_can_be_retried_alone(project, model):
    project.use(model)
    agent = ToolLoop(project.write("prompt.md", "Be brief."))
    model.answer(["ok"])
    project.baseline(agent, ABC, model="m", trials=1)
    before = files(project)
    model.answer([failure(500), "no"])
    assert project.baseline(agent, ABC, model="m", trials=1, retries=0).verdict == "inconclusive"
    assert files(project) == before
    assert project.baseline(agent, ABC, retry_errors=True, gate="exact", accept="it says no now")
    assert (kept(project), len(model.requests)) == ({"a": "f", "b": "f", "c": "f"}, 7)


def test_naming_a_case_renews_only_that_one(project):
    project.baseline(breaks(), ABC, trials=2)
    project.baseline(breaks("a", "b"), ABC, ids=["b"], trials=3, accept="b is given up")
    assert kept(project) == {"a": "pp", "b": "fff", "c": "pp"}
    assert open_run(project.root / "reports/baseline").trace("a", 1).answer == "ok"


def test_add_pools_new_trials_of_the_same_snapshot_only(project, model):
    project.use(model)
    agent, options = (
        ToolLoop(project.write("prompt.md", "Be brief.")),
        {"model": "m", "trials": 1, "mode": "record"},
    )
    model.answer(["ok", "no"])
    project.baseline(agent, ABC[:1], **options)
    project.baseline(agent, ABC[:1], add=True, gate="exact", accept="the first was lucky", **options)
    assert kept(project) == {"a": "pf"}
    with pytest.raises(UsageError, match="model has changed"):
        project.baseline(agent, ABC[:1], add=True, **options | {"model": "other"})
    project.write("prompt.md", "Be rude.")
    with pytest.raises(UsageError, match="prompt, tools or settings have changed"):
        project.baseline(agent, ABC[:1], add=True, **options)
    assert kept(project) == {"a": "pf"}


def test_add_notices_a_prompt_that_shows_only_in_the_traces(project):
    def agent(prompt):
        return lambda _: [{"role": "system", "content": prompt}, {"role": "assistant", "content": "ok"}]

    project.baseline(agent("Be brief."), ABC, trials=1)
    assert "prompt has changed" in project.baseline(agent("Be rude."), ABC, add=True, accept="yes").reasons[0]
    assert kept(project)["a"] == "p"


def test_a_baseline_from_a_run_leaves_its_reruns_out(project):
    project.baseline(breaks(), ABC)
    run = project.evaluate(breaks("b"), ABC)
    rescore_baseline(str(run.folder), project.request(None, ABC), accept="b is given up")
    assert len(outcomes(run)["b"]) > len(kept(project)["b"]) == len(kept(project)["a"])


def test_a_deleted_case_is_removed_but_a_filter_removes_nothing(project):
    first, _ = project.cases(*ABC[:2]), project.cases(ABC[2], name="cases/more.jsonl")
    project.baseline(breaks())
    assert changes(project.evaluate(breaks(), ids=["a"])) == {"a": "same"}
    assert changes(project.evaluate(breaks(), first)) == {"a": "same", "b": "same"}
    assert project.evaluate(breaks(), ABC[:1])
    (project.root / "cases/more.jsonl").unlink()
    assert changes(project.evaluate(breaks(), first))["c"] == "removed"


def test_diff_cannot_rerun_so_a_flip_is_only_a_suspect(project):
    cases = [case(f"c{n}", n) for n in range(20)]
    old, new = project.evaluate(breaks(), cases, trials=5), project.evaluate(breaks(3), cases)
    found = {
        gate: diff_runs(str(old.folder), new.folder.name, project.request(gate=gate)).decision
        for gate in ("statistical", "exact")
    }
    assert (found["statistical"].verdict, found["statistical"].cases["c3"].change) == (
        "inconclusive",
        "suspect",
    )
    assert (found["exact"].verdict, found["exact"].cases["c3"].change) == ("fail", "regressed")


def test_a_dry_run_goes_by_the_baseline_and_calls_nothing(project, model):
    project.use(model)
    agent = ToolLoop(project.write("prompt.md", "Be brief."))
    project.baseline(agent, ABC[:2], model="m", trials=1)
    prices = {"dear": {"input": 1000, "output": 0}}
    found = forecast(project.request(agent, ABC, model="dear", trials=2, prices=prices))
    assert (found.trials, found.tokens, found.cost, len(model.requests)) == (6, 660, pytest.approx(0.6), 2)


def test_a_resumed_baseline_still_leaves_its_traces_out(project, model):
    project.use(model)
    model.answer(["ok", failure(402), "ok"])
    project.write("prompt.md", "Be brief.")
    project.write("bot.py", "import evalkit\nagent = evalkit.ToolLoop('prompt.md')")
    project.cases(*ABC)
    assert project.run("baseline", "--agent", "bot:agent", "--model", "m", "--no-traces").code == 3
    assert project.run("baseline", "--resume").code == 0
    assert open_run(project.root / "reports/baseline").trace("a", 0) is None

"""Shards and their merge, against the verdict of the same run unsharded."""

import shutil
from dataclasses import replace
from functools import partial

import pytest

from evalkit.api.evaluate import Evaluation
from evalkit.api.merge import merge_runs
from evalkit.api.pipeline.request import RunRequest
from evalkit.api.run import run_suite
from evalkit.errors import UsageError
from evalkit.store import open_run
from tests.support.project import case, outcomes

IDS = [f"c{number}" for number in range(24)]

# The same trial always ends the same way, so that two runs can be compared exactly.
AGENT = """
    import json, pathlib, random

    def agent(input, ctx):
        world = json.loads(pathlib.Path(__file__).with_name("world.json").read_text())
        rate = world.get(ctx.case_id, world.get("*", 1))
        return "ok" if random.Random(f"{world} {ctx.case_id} {ctx.trial}").random() < rate else "no"
"""


@pytest.fixture(autouse=True)
def suite(project):
    project.write("agent.py", AGENT)
    project.write("evalkit.toml", 'agent = "agent.py:agent"')
    project.write("world.json", "{}")
    project.cases(*(case(name, tags=["first"] if name == "c0" else []) for name in IDS))


def shard(project, index, count, **options):
    return Evaluation(run_suite(replace(project.request(**options), shard=(index, count))))


def shards(project, count=3, **options):
    return [shard(project, index, count, **options) for index in range(1, count + 1)]


def merge(project, parts, **options):
    return Evaluation(merge_runs([str(part.folder) for part in parts], RunRequest(options, project.root)))


def summary(evaluation):
    return evaluation.to_dict() | {"run": None, "report": None}


@pytest.mark.parametrize(
    ("before", "now", "verdict", "purposes"),
    [
        ("{}", "{}", "pass", {"planned"}),
        ("{}", '{"c5": 0}', "fail", {"planned", "rerun"}),
        ('{"*": 0.5}', '{"*": 0.36}', "fail", {"planned", "extra"}),
    ],
    ids=["unchanged", "one case broke", "a drop that only further passes show"],
)
def test_a_merge_says_what_the_unsharded_run_says(project, before, now, verdict, purposes):
    project.write("world.json", before)
    project.baseline(trials=10)
    project.write("world.json", now)
    merged = merge(project, shards(project)[::-1])
    assert summary(merged) == summary(project.evaluate())
    assert merged.verdict == verdict
    assert purposes <= {result.purpose for result in open_run(merged.folder).run.results}
    assert list(outcomes(merged)) == IDS
    assert merged.trace("c1").answer in ("ok", "no")


def test_trials_that_a_merge_cannot_run_leave_it_open_until_it_is_resumed(project):
    project.write("world.json", '{"*": 0.5}')
    project.baseline(trials=10)
    project.write("world.json", '{"*": 0.36}')
    parts = shards(project)
    (project.root / "agent.py").rename(project.root / "away.py")
    merged = merge(project, parts)
    assert merged.verdict == "inconclusive"
    assert "further trials" in merged.reasons[0]
    (project.root / "away.py").rename(project.root / "agent.py")
    assert summary(project.evaluate(resume=True)) == summary(project.evaluate())


def test_only_the_whole_is_held_to_a_floor(project):
    project.write("world.json", '{"c5": 0}')
    parts = shards(project, min_pass_rate=0.95)
    assert sorted(part.verdict for part in parts) == ["inconclusive", "pass", "pass"]
    assert merge(project, parts).verdict == "pass"
    assert merge(project, parts, min_pass_rate=0.99).verdict == "fail"


def test_a_merge_away_from_the_settings_keeps_the_shards_floor(project):
    project.write("world.json", '{"c0": 0}')
    project.baseline()
    project.write("evalkit.toml", 'agent = "agent.py:agent"\nmin_tag_pass_rate = { first = 1 }')
    parts = shards(project)
    (project.root / "evalkit.toml").unlink()
    assert "tag `first`" in merge(project, parts, alpha=0.1, min_tag_pass_rate=None).reasons[0]


def test_a_shard_without_the_floors_tag_is_not_held_to_every_case(project):
    project.write("world.json", '{"*": 0, "c0": 1}')
    parts = shards(project, min_tag_pass_rate={"first": 1})
    assert {part.verdict for part in [*parts, merge(project, parts)]} == {"pass"}


def test_only_the_merge_of_an_unfiltered_run_finds_a_case_removed(project):
    project.baseline()
    project.cases(*map(case, IDS[1:]))
    parts = shards(project)
    filtered = merge(project, shards(project, ids=IDS[1:9]))

    def removed(evaluation):
        return [each["id"] for each in evaluation.to_dict()["cases"] if each["change"] == "removed"]

    assert not any(map(removed, [*parts, filtered]))
    assert removed(merge(project, parts)) == ["c0"]


def test_a_model_that_reached_no_shards_agent_keeps_the_merge_inconclusive(project):
    merged = merge(project, shards(project, model="other"))
    assert merged.verdict == "inconclusive"
    assert "reached no agent" in merged.reasons[0]


def test_a_model_that_reached_one_shards_agent_is_enough(project):
    def agent(input, ctx):
        return f"ok {ctx.model if ctx.case_id == 'c0' else ''}"

    assert merge(project, shards(project, agent=agent, model="other")).verdict == "pass"


def test_missing_repeated_and_foreign_runs_are_refused(project):
    first, second, third = shards(project)
    for parts, message in (
        ([], "name the run of each shard"),
        ([first, third], "missing.*2/3"),
        ([first, second, third, shard(project, 2, 3)], "2/3 is given 2 times"),
        ([first, second, shard(project, 3, 4)], "the number of shards"),
        ([first, second, third, project.evaluate()], "is not a shard"),
    ):
        with pytest.raises(UsageError, match=message):
            merge(project, parts)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trials": 2}, "`trials`"),
        ({"params": {"temperature": 1}}, "`params`"),
        ({"alpha": 0.2}, "`alpha`"),
        ({"ids": IDS[:20]}, "the cases"),
        ({"defaults": {"forbid": ["wipe"]}}, "their scoring"),
    ],
)
def test_a_shard_with_other_options_is_refused(project, options, message):
    with pytest.raises(UsageError, match=message):
        merge(project, [shard(project, 1, 2), shard(project, 2, 2, **options)])


def test_a_shard_of_an_edited_agent_is_refused(project):
    first = shard(project, 1, 2)
    project.write("agent.py", AGENT + "    # edited")
    with pytest.raises(UsageError, match="the agent's code"):
        merge(project, [first, shard(project, 2, 2)])


def test_a_merge_without_the_shards_baseline_is_refused(project):
    project.baseline()
    parts = shards(project)
    shutil.rmtree(project.root / "reports/baseline")
    with pytest.raises(UsageError, match="the baseline that the shards ran against"):
        merge(project, parts)


def test_an_unfinished_shard_is_refused_until_it_is_resumed(project):
    parts = [shard(project, 1, 2), shard(project, 2, 2, max_cost=1, concurrency=1)]
    with pytest.raises(UsageError, match="did not finish"):
        merge(project, parts)
    project.evaluate(resume=True)
    assert merge(project, parts).verdict == "pass"


def test_a_shard_that_draws_no_case_is_not_green_and_still_merges(project):
    project.cases(case("only"))
    parts = [project.run("run", "--shard", f"{index}/2", "--json") for index in (1, 2)]
    assert sorted(part.code for part in parts) == [0, 3]
    merged = project.run("merge", *(part.json["run"] for part in parts), "--json")
    assert (merged.code, merged.json["trials"]) == (0, 1)
    assert (project.root / merged.json["report"]).is_file()


def test_shards_of_a_function_whose_prompt_was_edited_between_them_are_refused(project):
    def agent(prompt, input):
        system = {"role": "system", "content": prompt}
        return [system, {"role": "user", "content": input}, {"role": "assistant", "content": "ok"}]

    parts = []
    for index, prompt in enumerate(["Be brief.", "Be rude."], 1):
        parts.append(shard(project, index, 2, agent=partial(agent, prompt)))
    with pytest.raises(UsageError, match="they differ in the prompt"):
        merge(project, parts)

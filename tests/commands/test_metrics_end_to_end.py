from dataclasses import replace

import pytest

from evalkit.api.compare import compare_runs
from evalkit.api.history import read_history
from evalkit.api.merge import merge_runs
from evalkit.api.run import run_suite
from evalkit.api.settings import load_settings
from evalkit.report.comparison_output import comparison_json
from evalkit.report.markdown import as_markdown
from tests.support.project import case, words

SCORERS = """
def quality(case, trace):
    return {"recall": float(trace.answer.split()[1]), "长度": 3}

def silent(case, trace):
    return None
"""
QUALITY = {"scorers": ["measures.py:quality"]}


def recalls(value):
    return lambda input: f"ok {value}"


@pytest.fixture
def shop(project):
    project.write("measures.py", SCORERS)
    project.cases(*(case(f"c{n}") for n in range(12)))
    return project


def test_a_fall_is_red_and_shown_everywhere(shop):
    before = shop.baseline(recalls(0.9), trials=2, **QUALITY)
    fallen = shop.evaluate(recalls(0.5), **QUALITY)
    assert fallen.verdict == "fail"
    assert fallen.reasons[0].startswith("The metric `recall` went from 0.9 to 0.5 over 12 cases")
    printed = fallen.to_dict()
    assert printed["metrics"] == printed["cases"][0]["metrics"] == {"recall": 0.5, "长度": 3}
    assert list(fallen.to_dataframe()["metric_recall"]) == [0.5] * 12
    row = next(line for line in as_markdown(fallen._view).splitlines() if line.startswith("| recall"))
    assert [cell.strip() for cell in row.split("|")][2:6] == ["12", "0.5", "0.9", "-0.4"]

    settings = load_settings(shop.root)
    assert read_history(settings, 5).runs[-1].metrics == {"recall": "0.5 (-0.4)", "长度": "3"}
    compared = comparison_json(compare_runs([str(before.folder), str(fallen.folder)], settings))
    assert [variant["metrics"]["recall"] for variant in compared["variants"]] == [0.9, 0.5]
    assert "has a lower `recall`" in compared["findings"][1]


def test_a_renewal_needs_a_reason_for_a_fall_and_then_stores_the_new_values(shop):
    shop.baseline(recalls(0.9), trials=2, **QUALITY)
    assert shop.baseline(recalls(0.5), trials=2, **QUALITY).verdict == "fail"
    assert shop.baseline(recalls(0.5), trials=2, accept="a smaller index", **QUALITY)
    assert shop.evaluate(recalls(0.5), **QUALITY)


def test_a_new_metric_is_taken_from_the_baselines_traces(shop):
    shop.baseline(recalls(0.9), trials=2)
    assert shop.evaluate(recalls(0.5), **QUALITY).verdict == "fail"


def test_a_baseline_that_cannot_give_the_metric_says_so(shop):
    shop.baseline(recalls(0.9), trials=2, keep_traces=False)
    assert "Not gated, since the baseline has no value" in words(shop.evaluate(recalls(0.5), **QUALITY))


def test_a_scorer_that_stops_giving_a_metric_is_not_green_until_the_baseline_is_renewed(shop):
    shop.baseline(recalls(0.9), trials=2, **QUALITY)
    silent = {"scorers": ["measures.py:silent"]}
    vanished = shop.evaluate(recalls(0.9), **silent)
    assert vanished.verdict == "inconclusive"
    assert "`recall` is in the baseline, but no case has it now" in words(vanished)
    assert shop.baseline(recalls(0.9), trials=2, **silent)
    assert shop.evaluate(recalls(0.9), **silent)


def test_shards_leave_a_metric_to_the_merge(shop):
    shop.baseline(recalls(0.9), trials=2, **QUALITY)
    request = shop.request(recalls(0.5), **QUALITY)
    shards = [run_suite(replace(request, shard=(number, 2))) for number in (1, 2)]
    assert [shard.decision.verdict for shard in shards] == ["inconclusive"] * 2
    merged = merge_runs([str(shard.stored.folder) for shard in shards], shop.request(**QUALITY))
    assert merged.decision.verdict == "fail"
    assert "over 12 cases" in merged.decision.reasons[0]

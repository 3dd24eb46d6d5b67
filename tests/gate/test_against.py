import math
import random
from itertools import chain, product, repeat

import pytest

from benchmarks.against_simulation import play, take_baseline
from benchmarks.gate_simulation import steady, ten_points_down
from evalkit.core.result import Check, Result
from evalkit.core.settings import GateSettings
from evalkit.core.trace import Ending
from evalkit.gate.against import OldSide, decide_against, more_trials_against
from evalkit.stats.e_values import log_ratio
from tests.support.gating import OUTCOMES, case, many, run_of, words

CRASHES = {"C": "ValueError: bad", "M": "ModuleNotFoundError: No module named 'gone'"}


def result_of(letter, name, trial, purpose):
    if letter not in CRASHES:
        return Result(name, trial, OUTCOMES[letter], {}, purpose=purpose)
    checks = (Check("ending", "fail", CRASHES[letter]),)
    return Result(name, trial, "fail", {}, checks, purpose=purpose, ending=Ending.CRASH)


def against(new, old, *, stored=None, version="old", accepted=None, others=9, fields=None, **settings):
    """The trials of case `a` on each side and in the baseline. The last letter repeats; other cases pass."""
    run = run_of(case("a", "", **fields or {}), *many(others, "P"))
    before = run_of(case("a", ""), *many(others, ""), code="old")
    baseline = stored and run_of(case("a", stored), *many(others, "PPPPP"), code=version)
    scripts = {"new": chain(new[1:], repeat(new[-1])), "old": chain(old, repeat(old[-1]))}
    run.cases["a"].results.append(result_of(new[0], "a", 0, "planned"))
    side, settings = OldSide("main", before, baseline, accepted or {}), GateSettings(**settings)
    while wanted := more_trials_against(run, side, settings):
        for which, name, trial, purpose in wanted:
            letter = next(scripts[which]) if name == "a" else "P"
            result = result_of(letter, name, trial, purpose)
            (before if which == "old" else run).cases[name].results.append(result)
    return decide_against(run, side, settings), run, before


@pytest.mark.parametrize("chances", [(0.97, 0.03), (0.95, 0.45), (0.6, 0.58)])
def test_a_pair_is_expected_to_add_no_evidence_unless_the_new_side_is_worse(chances):
    for old, new in product([0, 0.01, 0.3, 0.5, 0.9, 1], repeat=2):
        pairs = product([True, False], repeat=2)
        mean = sum(
            (old if a else 1 - old) * (new if b else 1 - new) * math.exp(log_ratio(*chances, (a, b)))
            for a, b in pairs
        )
        assert mean <= 1 + 1e-9 or new < old


@pytest.mark.parametrize(
    ("new", "old", "stored", "verdict", "change"),
    [
        ("F", "P", None, "fail", "regressed"),
        ("F", "FP", None, "fail", "regressed"),
        ("F", "P", "PPPPP", "fail", "regressed"),
        # The baseline's word that it always failed is not taken.
        ("F", "P", "FFFFF", "fail", "regressed"),
        ("F", "F", None, "pass", "same"),
        ("F", "F", "PPPPP", "pass", "same"),
        ("FP", "P", "PPPPP", "pass", "flaky"),
        ("C", "C", None, "pass", "same"),
        ("P", "C", None, "pass", "same"),
        ("F", "C", None, "inconclusive", "suspect"),
        ("C", "M", None, "inconclusive", "suspect"),
        ("F", "E", "PPPPP", "inconclusive", "suspect"),
        ("F", "EP", None, "fail", "regressed"),
        ("E", "P", None, "inconclusive", "same"),
        ("P", "E", None, "pass", "same"),
    ],
)
def test_a_case_is_red_only_if_the_old_side_passes_it_now(new, old, stored, verdict, change):
    decision, *_ = against(new, old, stored=stored)
    assert (decision.verdict, decision.cases["a"].change) == (verdict, change)


def test_a_baseline_of_the_old_version_spares_its_trials_and_any_other_does_not():
    assert len(against("P", "P", stored="PPPPP")[2].results) == 1
    assert len(against("P", "P", stored="PPPPP", version="older")[2].results) == 10
    assert len(against("P", "P", stored="PPPPP", max_growth={"steps": 1})[2].results) == 10


def test_a_fall_on_both_sides_is_called_drift():
    assert "The model or a service has drifted; this" in words(against("F", "F", stored="PPPPP")[0])
    assert "or an earlier commit" in words(against("F", "F", stored="PPPPP", version="older")[0])
    assert "drift" not in words(against("F", "F", stored="FFFFF")[0])


@pytest.mark.parametrize(("old", "stored"), [("C", None), ("E", None), ("F", "PPPPP")])
def test_an_old_side_that_passes_nothing_proves_nothing(old, stored):
    assert against("P", old, stored=stored, others=0)[0].verdict == "inconclusive"


def test_the_exact_gate_looks_at_the_old_side_once():
    decision, run, old = against("F", "P", stored="PPPPP", gate="exact")
    assert (decision.verdict, len(run.results), len(old.results)) == ("fail", 10, 1)
    assert against("F", "F", gate="exact")[0].verdict == "pass"


def test_floors_and_critical_cases_hold_whatever_the_old_side_does():
    assert against("F", "F", min_pass_rate=0.95, accepted={"*": "meant"})[0].verdict == "fail"
    decision, *_ = against("F", "F", fields={"critical": True}, accepted={"a": "meant"})
    assert decision.verdict == "fail"
    assert "it fails on main too" in decision.reasons[0]


@pytest.mark.parametrize(("key", "verdict"), [("a", "pass"), ("tag:x", "pass"), ("*", "pass"), ("b", "fail")])
def test_a_line_accepts_only_what_it_names(key, verdict):
    decision, *_ = against("F", "P", accepted={key: "meant"}, fields={"tags": ("x",)})
    assert decision.verdict == verdict
    assert ("“meant”" in decision.reasons[0]) == (verdict == "pass")


def test_a_cap_on_reruns_leaves_the_case_open():
    decision, run, old = against("F", "P", max_reruns=4)
    assert (decision.verdict, len(run.results + old.results)) == ("inconclusive", 24)


def test_a_drop_over_the_suite_is_red_and_the_same_drift_is_not():
    rng = random.Random(0)
    agent = steady(120, rng)
    fallen, baseline = ten_points_down(ten_points_down(agent)), take_baseline(agent, rng)
    assert "more failures than chance explains" in words(play(agent, fallen, baseline, rng)[0])
    drifted, _ = play(fallen, fallen, baseline, rng)
    assert drifted.verdict == "pass"
    assert "Both sides fell since the baseline: it passed" in words(drifted)

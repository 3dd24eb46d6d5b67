import random
from itertools import combinations, product
from statistics import fmean

import pytest

from evalkit.core.trace import Ending
from evalkit.stats.permutation import fall_p_value
from tests.support.gating import case, diff, run_of, words


def suite(*values, trials=None, each=None, **snapshot):
    """A case for each list of values of `recall`. "E" is an error, "C" a crash, and None gives no value."""

    def one(number, own):
        def fields(trial):
            metrics = None if own[trial] in ("E", "C", None) else {"recall": own[trial]}
            ending = Ending.CRASH if own[trial] == "C" else Ending.COMPLETED
            return {"metrics": metrics, "ending": ending, "dimensions": {"tools": "pass"}, **(each or {})}

        letters = trials or "".join({"E": "E", "C": "F"}.get(value, "P") for value in own)
        return case(f"c{number}", letters, each=fields)

    return run_of(*(one(*each) for each in enumerate(values)), **snapshot)


def noisy(seed, cases, trials, shift=0.0):
    rng = random.Random(seed)
    return suite(*([n % 7 + shift + rng.gauss(0, 1) for _ in range(trials)] for n in range(cases)))


STEADY = suite(*[[0.9] * 5] * 20)


@pytest.mark.parametrize("sizes", [(5, 1), (1, 1), (2, 3), (3, 2)])
def test_the_p_value_is_the_share_of_deals_as_bad(sizes):
    rng = random.Random(1)
    pairs = [
        ([rng.lognormvariate(0.8, 1) for _ in range(sizes[0])], [rng.random() for _ in range(sizes[1])])
        for _ in range(4)
    ]

    def changes(values):
        drawn = (sum(now) for now in combinations(values, sizes[1]))
        return [now / sizes[1] - (sum(values) - now) / sizes[0] for now in drawn]

    seen = sum(fmean(now) - fmean(before) for before, now in pairs)
    deals = [sum(deal) <= seen + 1e-9 for deal in product(*(changes(before + now) for before, now in pairs))]
    assert fall_p_value(pairs) == pytest.approx(fmean(deals), rel=0.25)


def test_many_cases_and_many_trials_agree_with_the_normal_curve():
    # 1,040 fall and 960 rise: 1.79 standard deviations.
    assert fall_p_value(([([1], [0])] * 13 + [([0], [1])] * 12) * 80) == pytest.approx(0.037, abs=0.003)
    assert fall_p_value([([1] * 60 + [0] * 40, [1] * 45 + [0] * 55)]) == pytest.approx(0.017, abs=0.003)


def test_a_fall_is_red_and_noise_or_a_rise_is_not():
    baseline = noisy(1, 200, 5)
    fallen = diff(noisy(2, 200, 1, -0.5), baseline)
    assert fallen.verdict == "fail"
    assert "The metric `recall` went from" in fallen.reasons[0]
    assert [diff(noisy(2, 200, 1, shift), baseline).verdict for shift in (0, 0.5)] == ["pass", "pass"]


@pytest.mark.parametrize("declared", [{"lower_is_better": ["recall"]}, {"max_metric": {"recall": 100}}])
def test_lower_may_be_better(declared):
    verdicts = [diff(noisy(2, 60, 1, shift), noisy(1, 60, 5), **declared).verdict for shift in (-1, 1)]
    assert verdicts == ["pass", "fail"]


def test_steady_cases_that_trade_places_are_no_regression_unless_the_gate_is_exact():
    run = suite(*[[0.8]] * 13, *[[1.0]] * 7)
    assert diff(run, STEADY).verdict == "pass"
    assert diff(run, STEADY, gate="exact").verdict == "fail"


@pytest.mark.parametrize(("fallen", "verdict"), [(0, "pass"), (1, "pass"), (3, "fail")])
def test_a_few_steady_cases_can_prove_a_fall(fallen, verdict):
    assert diff(suite(*[[0.1]] * fallen, *[[0.9]] * (20 - fallen)), STEADY).verdict == verdict


def test_a_tiny_rise_does_not_offset_large_falls():
    run = suite(*[[0.0]] * 5, [0.91], *[[0.9]] * 14)
    assert [diff(run, before).verdict for before in (STEADY, suite(*[[0.9]] * 20))] == [
        "fail",
        "inconclusive",
    ]


def test_a_suite_too_small_to_prove_a_fall_does_not_pass():
    baseline = suite([0.9] * 5, [0.9] * 5)
    assert diff(suite([0.1], [0.1]), baseline).verdict == "inconclusive"
    assert diff(suite([0.1] * 2, [0.1] * 2), baseline).verdict == "fail"


def test_the_last_digits_of_a_sum_are_no_change():
    assert diff(suite(*[[0.3]] * 20), suite(*[[0.1 + 0.2] * 5] * 20), gate="exact").verdict == "pass"


def test_a_replay_is_compared_with_the_trial_that_it_repeats():
    baseline = suite(*[[0.2, 0.9, 0.9]] * 20, each={"recording": "r"})
    replayed = {"recording": "r", "replayed": True}
    assert diff(suite(*[[0.2]] * 20, each=replayed), baseline).verdict == "pass"
    assert diff(suite([0.1], *[[0.2]] * 19, each=replayed), baseline).verdict == "fail"


@pytest.mark.parametrize(
    ("run", "baseline", "verdict", "said"),
    [
        (suite(*[[None]] * 20), STEADY, "inconclusive", "no case has it now"),
        (suite([None], *[[0.9]] * 19), STEADY, "inconclusive", "missing from 1 case"),
        (suite([None], [0.9]), suite([0.9] * 5, [0.9, None, 0.9]), "pass", "missing from 1 case"),
        (suite(*[[None]] * 9, [0.9]), suite(*[[0.9] * 4 + [None]] * 10), "inconclusive", "missing from 9"),
        (suite(["C"], [0.9]), suite([0.9, "C", "C"], [0.9] * 3), "pass", "missing from 1 case"),
        (suite(["E"], [0.9]), suite([0.9], [0.9], trials="F"), "inconclusive", "missing from 1 case"),
        (suite([0.1]), suite([None] * 5), "pass", "the baseline has no value to compare with"),
        (suite([0.1], [0.9]), suite([None] * 5, [0.9] * 5), "pass", "no baseline to compare with in 1 case"),
        (suite([0.1]), None, "pass", "no baseline or floor"),
        (suite([0], each={"dimensions": {}}), None, "inconclusive", "no baseline or floor"),
    ],
)
def test_a_metric_that_one_side_lacks_is_said(run, baseline, verdict, said):
    decision = diff(run, baseline)
    assert decision.verdict == verdict
    assert said in words(decision)


@pytest.mark.parametrize(
    ("run", "settings", "verdict"),
    [
        (suite([0.7], [0.9]), {"min_metric": {"recall": 0.8}}, "pass"),
        (suite([0.7, 0.7, 0.7], [0.89999]), {"min_metric": {"recall": 0.8}}, "fail"),
        (suite([3], [5]), {"max_metric": {"recall": 4}}, "pass"),
        (suite([3], [6]), {"max_metric": {"recall": 4}}, "fail"),
        (suite([0.9], ["E"]), {"min_metric": {"recall": 0.8}, "min_pass_rate": 0.1}, "inconclusive"),
        (suite([0.9], trials="F"), {"min_metric": {"recall": 0.8}}, "fail"),
        (suite([0.9]), {"min_metric": {"recal": 0.8}}, "inconclusive"),
        (suite([0.9]), {"lower_is_better": ["recal"]}, "inconclusive"),
        (suite([0.1], shard=(1, 2)), {"min_metric": {"recall": 0.8}}, "inconclusive"),
    ],
)
def test_limits_on_the_mean(run, settings, verdict):
    assert diff(run, **settings).verdict == verdict

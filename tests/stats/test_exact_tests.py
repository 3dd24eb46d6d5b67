"""The exact tests against enumeration."""

from itertools import combinations, product
from math import comb

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from evalkit.stats.paired import Pair, drop_p_value, pass_weight
from evalkit.stats.sequential import boundaries, worst_false_alarm


@st.composite
def pairs(draw, most_before=4, most_after=2):
    before, after = draw(st.integers(1, most_before)), draw(st.integers(1, most_after))
    return Pair(draw(st.integers(0, before)), before, draw(st.integers(0, after)), after)


def every_deal(pair):
    passes, trials = pair.passed_before + pair.passed, pair.trials_before + pair.trials
    for after in combinations([1] * passes + [0] * (trials - passes), pair.trials):
        yield Pair(passes - sum(after), pair.trials_before, sum(after), pair.trials)


def score(suite):
    return sum(pass_weight(pair) * pair.passed for pair in suite)


@given(st.lists(pairs(), min_size=1, max_size=4))
def test_the_p_value_is_the_share_of_deals_that_score_as_low(suite):
    deals = list(product(*map(every_deal, suite)))
    mean_passes = sum(pair.passed for deal in deals for pair in deal) / len(deals)
    is_down = sum(pair.passed for pair in suite) < mean_passes - 1e-9
    share = sum(score(deal) <= score(suite) for deal in deals) / len(deals)
    assert drop_p_value(suite) == pytest.approx(share if is_down else 1)


@given(st.lists(pairs(6, 6), min_size=1, max_size=12), st.data())
def test_one_more_failure_never_raises_the_p_value(suite, data):
    index = data.draw(st.integers(0, len(suite) - 1))
    worse = suite.copy()
    worse[index] = suite[index]._replace(passed=max(suite[index].passed - 1, 0))
    assert drop_p_value(worse) <= drop_p_value(suite) + 1e-12


def test_one_trial_a_side_is_mcnemars_test_at_any_size():
    suite = [Pair(1, 1, 0, 1)] * 30_300 + [Pair(0, 1, 1, 1)] * 29_700 + [Pair(1, 1, 1, 1)] * 40_000
    assert drop_p_value(suite) == pytest.approx(stats.binom.cdf(29_700, 60_000, 0.5))


def test_one_case_is_fishers_test():
    known = stats.fisher_exact([[9, 1], [3, 9]], alternative="greater").pvalue
    assert drop_p_value([Pair(9, 10, 3, 12)]) == pytest.approx(known)


def false_alarm_by_enumeration(trials_before, by_passed, horizon, rate):
    def crosses(boundary, sequence):
        tallies = ((sum(sequence[:n]), n - sum(sequence[:n])) for n in range(1, horizon + 1))
        return any(passed < len(boundary) and failed >= boundary[passed] for passed, failed in tallies)

    passes = [
        (comb(trials_before, passed), passed + sum(sequence))
        for passed, boundary in by_passed.items()
        for sequence in product((0, 1), repeat=horizon)
        if crosses(boundary, sequence)
    ]
    return sum(ways * rate**n * (1 - rate) ** (trials_before + horizon - n) for ways, n in passes)


@settings(max_examples=25)
@given(st.integers(2, 10), st.integers(4, 9), st.sampled_from([0.05, 0.01, 0.001]))
def test_a_boundary_holds_its_level_over_every_sequence(trials_before, horizon, level):
    import numpy as np

    by_passed = boundaries(trials_before, trials_before - 1, horizon, level)
    rates = np.linspace(0, 1, 2001)
    worst = np.max(false_alarm_by_enumeration(trials_before, by_passed, horizon, rates))
    assert worst <= level
    assert worst_false_alarm(trials_before, by_passed) == pytest.approx(worst, rel=0.01)


def test_a_boundary_wastes_little_of_its_level():
    by_passed = boundaries(5, 4, 100, 1e-4)
    assert 0.7e-4 < worst_false_alarm(5, by_passed) <= 1e-4
    assert by_passed[5][0] < by_passed[4][0]


def test_one_earlier_trial_can_prove_nothing():
    assert boundaries(1, 1, 100, 0.001) == {1: ()}

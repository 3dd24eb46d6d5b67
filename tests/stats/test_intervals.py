from dataclasses import astuple
from itertools import combinations
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from evalkit.stats.intervals import mean_interval, pass_at_k, pass_hat_k, rate_interval, t_95, wilson


@pytest.mark.parametrize(("successes", "trials"), [(0, 1), (0, 10), (3, 10), (10, 10), (420, 1000)])
def test_wilson_agrees_with_scipy(successes, trials):
    known = stats.binomtest(successes, trials).proportion_ci(method="wilson")
    assert wilson(successes, trials) == pytest.approx(tuple(known))


def test_no_trials_could_be_anything():
    assert wilson(0, 0) == (0, 1)


def test_t_agrees_with_scipy():
    for freedom in [*range(1, 40), 1000]:
        assert t_95(freedom) == pytest.approx(stats.t.ppf(0.975, freedom), abs=1e-3)


def test_mean_interval_agrees_with_scipy():
    values = [310, 290, 512, 401, 388, 275]
    known = stats.ttest_1samp(values, 0).confidence_interval()
    assert astuple(mean_interval(values)) == pytest.approx((fmean(values), *known), rel=1e-3)


def test_a_suite_that_all_passes_is_still_uncertain():
    mean, low, high = astuple(rate_interval([1.0] * 10))
    assert (mean, high) == (1, 1)
    assert low == pytest.approx(0.722, abs=1e-3)


@given(st.lists(st.lists(st.booleans(), min_size=3, max_size=6), min_size=1, max_size=5), st.integers(1, 3))
def test_pass_k_is_the_mean_over_every_choice_of_k_trials(cases, k):
    counts = [(sum(trials), len(trials)) for trials in cases]
    for estimate, wanted in ((pass_hat_k, all), (pass_at_k, any)):
        known = fmean(fmean(map(wanted, combinations(trials, k))) for trials in cases)
        assert estimate(counts, k) == pytest.approx(known)


def test_pass_k_needs_k_trials():
    with pytest.raises(ValueError, match="3 trials"):
        pass_hat_k([(2, 2)], 3)

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from evalkit.stats.agreement import Confusion, mcnemar

COUNTS = st.integers(0, 60)


def test_figures_match_a_worked_example():
    counts = Confusion(true_pass=20, true_fail=15, false_pass=10, false_fail=5)
    assert counts.agreement.value == 0.7
    assert counts.kappa.value == 0.4
    assert counts.false_pass_rate.value == 10 / 25
    assert counts.false_fail_rate.value == 5 / 25


def test_a_judge_that_passes_everything_has_no_agreement_beyond_chance():
    assert Confusion(true_pass=95, false_pass=5).kappa.value == 0


def test_a_few_perfect_verdicts_leave_doubt():
    kappa = Confusion(true_pass=3, true_fail=3).kappa
    assert kappa.value == kappa.high == 1
    assert kappa.low < 0.3


def test_what_the_labels_do_not_define_is_unknown():
    all_passes = Confusion(true_pass=9, false_fail=1)
    assert all_passes.kappa is all_passes.false_pass_rate is Confusion().agreement is None


@given(COUNTS, COUNTS, COUNTS, COUNTS)
def test_kappa_lies_within_its_interval_whichever_side_is_called_pass(a, b, c, d):
    kappa = Confusion(a + 1, b + 1, c, d).kappa
    assert -1 <= kappa.low <= kappa.value <= kappa.high <= 1
    assert Confusion(b + 1, a + 1, d, c).kappa == kappa


@given(COUNTS, COUNTS)
def test_mcnemar_is_the_exact_binomial_test(first, second):
    expected = binomtest(first, first + second).pvalue if first + second else 1
    assert mcnemar(first, second) == pytest.approx(expected)

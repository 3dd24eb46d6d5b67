import random

import pytest

from evalkit.stats.paired import Pair, detectable_drop, drop_p_value, paired_growth, rate_difference


def sampled(rates, drop, rng, trials=2):
    scale = 1 - drop * len(rates) / sum(rates)

    def passes(rate, count):
        return sum(rng.random() < rate for _ in range(count))

    return [Pair(passes(rate, 5), 5, passes(rate * scale, trials), trials) for rate in rates]


def test_pairing_sees_a_small_change_among_very_different_cases():
    found = paired_growth([(100, 102), (5000, 5101), (900, 917), (20, 20.4)])
    assert round(found.value, 3) == 0.02
    assert found.excludes_zero


def test_growth_is_a_share_of_the_total():
    found = paired_growth([(100, 130), (200, 230), (700, 840)])
    assert found.value == pytest.approx(0.2)
    assert found.low < 0.2 < found.high


def test_three_flips_are_no_clear_difference_and_ten_are():
    assert not rate_difference([Pair(1, 1, 0, 1)] * 3).excludes_zero
    assert rate_difference([Pair(1, 1, 0, 1)] * 10).excludes_zero


def test_trials_that_all_agree_still_leave_an_interval():
    found = rate_difference([Pair(5, 5, 1, 1)] * 20)
    assert found.low < found.value == 0 < found.high


@pytest.mark.parametrize(("steady", "trials"), [(False, 1), (False, 2), (True, 1), (True, 3)])
def test_the_interval_covers_the_true_difference(steady, trials):
    rng = random.Random(0)
    rates = [1 if steady else rng.betavariate(0.75, 0.5) for _ in range(40)]
    found = [rate_difference(sampled(rates, 0.1, rng, trials)) for _ in range(400)]
    assert 0.92 <= sum(one.low <= -0.1 <= one.high for one in found) / 400 <= 0.995


def test_the_detectable_drop_is_detected_about_four_times_in_five():
    rng = random.Random(0)
    rates = [rng.betavariate(0.75, 0.5) for _ in range(60)]
    drop = detectable_drop(sampled(rates, 0, rng))
    caught = sum(drop_p_value(sampled(rates, drop, rng)) <= 0.025 for _ in range(300))
    assert 0.75 <= caught / 300 <= 0.97


def test_more_trials_detect_less_and_one_case_nothing():
    suite = [Pair(4, 5, 1, 1)] * 50
    assert detectable_drop(suite, trials=5) < detectable_drop(suite) < 1
    assert detectable_drop([Pair(1, 1, 1, 1)]) == 1

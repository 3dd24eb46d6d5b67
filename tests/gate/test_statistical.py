import random
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import gate_simulation
from evalkit.core.settings import GateSettings
from evalkit.gate import decide
from evalkit.gate.significance import Thresholds
from tests.support.gating import case, diff, gate, many, run_of, words


def baseline_with(trials="PPPPP", others=199):
    return run_of(case("refund", trials), *many(others, "PPPPP"))


def run_with(trials, others=199, **snapshot):
    return run_of(case("refund", trials), *many(others, "P"), **snapshot)


def purposes(run):
    return {result.purpose for result in run.results}


def test_a_run_with_nothing_down_costs_one_pass_and_says_what_it_could_miss():
    run = run_with("P")
    decision = gate(run, baseline_with())
    assert (decision.verdict, len(run.results)) == ("pass", 200)
    assert "A drop of less than about 2 points" in words(decision)


def test_a_broken_case_is_rerun_alone_until_it_is_named():
    run = run_with("F")
    decision = gate(run, baseline_with())
    assert decision.verdict == "fail"
    assert decision.reasons == ("refund passed 5 of 5 and now 0 of 10.",)
    assert (decision.cases["refund"].change, decision.cases["refund"].blocking) == ("regressed", True)
    assert len(run.results) == 209
    assert decision.difference.value == pytest.approx(-1 / 200)


def test_a_broken_case_in_a_small_suite_needs_no_extra_pass():
    run = run_with("F", others=9)
    assert gate(run, baseline_with(others=9)).verdict == "fail"
    assert purposes(run) == {"planned", "rerun"}


@pytest.mark.parametrize(("earlier", "reruns"), [("PPPPP", 2), ("PPPPF", 1)])
def test_a_suspect_that_recovers_is_flaky(earlier, reruns):
    run = run_with("F")
    decision = gate(run, baseline_with(earlier), {"refund": "P"})
    assert (decision.verdict, decision.cases["refund"].change) == ("pass", "flaky")
    assert len(run.results) == 200 + reruns


def test_a_lucky_pass_does_not_clear_a_broken_case():
    assert gate(run_with("F"), baseline_with(), {"refund": "PF"}).cases["refund"].change == "regressed"


def test_a_case_that_was_unreliable_is_no_suspect():
    run = run_with("F")
    assert gate(run, baseline_with("PPFFF")).cases["refund"].change == "same"
    assert purposes(run) == {"planned"}


@pytest.mark.parametrize("earlier", ["PPPFF", "PPF", "PPPPPPFFFF", "PPPFF" * 4])
@pytest.mark.parametrize("others", [0, 9, 199, 5000])
def test_a_case_that_passed_three_in_five_and_now_never_is_not_green(earlier, others):
    assert gate(run_with("F", others), baseline_with(earlier, others)).verdict != "pass"
    assert diff(run_with("F", others), baseline_with(earlier, others)).verdict == "inconclusive"


def test_such_a_case_is_named_and_one_pass_clears_it():
    assert gate(run_with("F"), baseline_with("PPPFF")).cases["refund"].change == "regressed"
    run = run_with("F")
    decision = gate(run, baseline_with("PPPFF"), {"refund": "P"})
    assert (decision.verdict, decision.cases["refund"].change, len(run.results)) == ("pass", "same", 201)


def test_five_breaking_is_not_hidden_by_five_mending():
    baseline = run_of(*many(5, "PPPPP", "broke"), *many(5, "FFFFF", "mended"), *many(20, "PPPPP"))
    decision = gate(run_of(*many(5, "F", "broke"), *many(5, "P", "mended"), *many(20, "P")), baseline)
    changes = [one.change for one in decision.cases.values()]
    assert (decision.verdict, decision.difference.value) == ("fail", 0)
    assert changes == ["regressed"] * 5 + ["improved"] * 5 + ["same"] * 20


def test_a_suspect_that_cannot_be_rerun_says_what_would_settle_it():
    decision = diff(run_with("F"), baseline_with())
    assert (decision.verdict, decision.cases["refund"].change) == ("inconclusive", "suspect")
    assert "2 more trials would clear it if they pass, and 9 more would turn it red" in decision.reasons[0]
    verdicts = [diff(run_with("F" + more), baseline_with()).verdict for more in ("P", "PP", "F", "F" * 9)]
    assert verdicts == ["inconclusive", "pass", "inconclusive", "fail"]


@given(
    st.lists(
        st.tuples(st.text("PPPF", min_size=1, max_size=6), st.text("PPF", min_size=2, max_size=2)),
        min_size=1,
        max_size=12,
    ),
    st.integers(1, 2),
)
def test_diff_passes_only_what_a_run_passes_with_no_further_trial(cases, trials):
    baseline = run_of(*(case(str(number), before) for number, (before, _) in enumerate(cases)))
    run = run_of(*(case(str(number), now[:trials]) for number, (_, now) in enumerate(cases)), trials=trials)
    at_hand = diff(run, baseline).verdict
    made = gate(run, baseline).verdict
    assert at_hand != "pass" or (made, len(run.results)) == ("pass", len(cases) * trials)
    assert diff(run, baseline).verdict in (made, "fail")


def test_enough_recorded_trials_prove_a_regression_without_reruns():
    assert diff(run_with("F" * 10), baseline_with()).cases["refund"].change == "regressed"


@pytest.mark.parametrize("cap", [0, 3])
def test_a_cap_that_ends_the_search_is_inconclusive(cap):
    run = run_with("F")
    decision = gate(run, baseline_with(), max_reruns=cap)
    assert (decision.verdict, decision.cases["refund"].change) == ("inconclusive", "suspect")
    assert len(run.results) == 200 + cap
    assert "`max_reruns`" in words(decision)


def test_reruns_that_were_cut_short_stay_inconclusive_in_a_merge():
    run = run_with("F")
    gate(run, baseline_with(), max_reruns=3)
    assert diff(run, baseline_with()).verdict == "inconclusive"


def test_a_case_that_regressed_in_a_shard_is_regressed_in_the_merge():
    shard = run_with("F", others=9, shard=(1, 20))
    assert gate(shard, baseline_with()).verdict == "fail"
    merged = run_of(shard.cases["refund"], *many(199, "P"))
    assert diff(merged, baseline_with()).cases["refund"].change == "regressed"


def test_reruns_are_bounded_once_everything_is_broken():
    run = run_of(*many(300, "F"))
    assert gate(run, run_of(*many(300, "PPPPP"))).verdict == "fail"
    assert len(run.results) == 300 + 500


def thin():
    """No case was reliable, so only the suite's test can see that more fail."""
    baseline = run_of(*many(12, "PPPPFFF", "down"), *many(8, "PPPPFFF"))
    return run_of(*many(12, "F", "down"), *many(8, "P")), baseline


def test_a_small_suite_that_looks_down_gets_more_passes_until_it_is_clear():
    run, baseline = thin()
    decision = gate(run, baseline, {f"other-{number}": "PF" for number in range(4)})
    assert (decision.verdict, purposes(run)) == ("fail", {"planned", "extra"})
    assert "the pass rate went from 57.1% to 25%" in decision.reasons[0]
    assert decision.cases["down-0"].blocking
    assert diff(run, baseline).verdict == "fail"


def test_extra_passes_stop_when_the_suite_recovers():
    run, baseline = thin()
    assert gate(run, baseline, dict.fromkeys(run.cases, "P")).verdict == "pass"
    assert len(run.results) == 40


def test_a_pass_that_was_wanted_and_not_made_is_inconclusive():
    assert decide(*thin(), GateSettings(), can_rerun=True).verdict == "inconclusive"
    assert "up to 7 more trials of every case would settle it" in diff(*thin()).reasons[0]


def test_a_complete_break_against_one_trial_is_not_green():
    decision = gate(run_of(case("refund", "F"), *many(9, "P")), run_of(case("refund", "P"), *many(9, "P")))
    assert decision.verdict == "inconclusive"
    assert "too few trials" in decision.reasons[0]
    assert "evalkit baseline --add" in words(decision)
    assert gate(run_of(*many(3, "F")), run_of(*many(3, "P"))).verdict == "fail"
    assert diff(run_of(*many(3, "F")), run_of(*many(3, "P"))).verdict == "inconclusive"


def test_a_short_baseline_says_so_even_on_a_pass():
    assert "too few trials (1)" in words(gate(run_of(*many(9, "P")), run_of(*many(9, "P"))))
    assert "too few" not in words(gate(run_of(*many(9, "P")), run_of(*many(9, "PPPPP"))))


@pytest.mark.parametrize("size", [1, 30, 200, 5000])
def test_the_shares_add_up_to_alpha(size):
    suite = run_of(*many(size, ""))
    budget = Thresholds.of(suite, suite, GateSettings(alpha=0.01))
    assert budget.suite_alpha + size * budget.case_alpha == pytest.approx(0.01)


def test_false_alarms_stay_within_alpha_where_a_lucky_baseline_is_likely():
    rng = random.Random(0)
    agent = [0.5] * 12
    verdicts = [
        gate_simulation.play(agent, gate_simulation.sample(agent, 5, rng), rng)[0].verdict for _ in range(400)
    ]
    assert verdicts.count("pass") >= 380


@given(
    st.lists(
        st.tuples(st.text("PPPF", min_size=1, max_size=6), st.text("PFFE", min_size=1, max_size=12)),
        min_size=1,
        max_size=8,
    ),
    st.sampled_from([{}, {"gate": "exact"}, {"min_pass_rate": 0.4}, {"alpha": 0.3}]),
    st.booleans(),
)
def test_one_more_failure_never_turns_red_to_green(cases, settings, can_rerun):
    baseline = run_of(*(case(str(number), before) for number, (before, _) in enumerate(cases)))

    def verdict(spelled):
        run = run_of(*(case(str(number), trials) for number, trials in enumerate(spelled)))
        return decide(run, baseline, GateSettings(**settings), can_rerun=can_rerun).verdict

    trials = [now for _, now in cases]
    if verdict(trials) == "fail":
        for index, now in enumerate(trials):
            for worse in (now.replace("P", "F", 1), now.replace("E", "F", 1)):
                assert verdict([*trials[:index], worse, *trials[index + 1 :]]) == "fail"


def test_a_run_with_nothing_down_imports_neither_scipy_nor_numpy():
    program = """
import sys
from tests.support.gating import gate, many, run_of
assert gate(run_of(*many(3, "P")), run_of(*many(3, "PPPPF"))).verdict == "pass"
assert gate(run_of(*many(3, "F")), None).verdict == "fail"
assert not {"scipy", "numpy"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)

import pytest

from tests.support.gating import case, gate, many, run_of, words


def recorded(name, trials, tape="old", replayed=False):
    return case(name, trials, each=lambda trial: {"recording": f"{tape}-{trial}", "replayed": replayed})


def replay(before, now, tape):
    run = run_of(recorded("a", now, tape, replayed=True), *many(9, "P"))
    decision = gate(run, run_of(recorded("a", before), *many(9, "PPPPP")))
    assert len(run.results) == 9 + len(now), "a replay is never rerun"
    return decision


@pytest.mark.parametrize(
    ("before", "now", "verdict", "change"),
    [
        ("PPPPP", "F", "fail", "regressed"),
        ("PFFFF", "F", "fail", "regressed"),
        ("FPPPP", "F", "pass", "same"),
        ("FPPPP", "P", "pass", "improved"),
        ("PFPPP", "FP", "fail", "regressed"),
        ("PPPPP", "E", "inconclusive", "same"),
    ],
)
def test_a_replay_is_compared_with_the_trial_that_it_repeats(before, now, verdict, change):
    decision = replay(before, now, "old")
    assert (decision.verdict, decision.cases["a"].change) == (verdict, change)


def test_an_unchanged_replay_passes_however_unlucky_its_trials_were():
    names = [str(number) for number in range(30)]
    run = run_of(*(recorded(name, "F", replayed=True) for name in names))
    decision = gate(run, run_of(*(recorded(name, "FPPPP") for name in names)))
    assert decision.verdict == "pass"
    assert (decision.difference.low, decision.difference.high) == (0, 0)
    assert "would miss any change in the model" in words(decision)


@pytest.mark.parametrize(
    ("before", "now", "verdict", "change"),
    [
        ("PPPPP", "P", "pass", "same"),
        ("PPPPP", "F", "fail", "regressed"),
        ("PPPPF", "F", "inconclusive", "suspect"),
        ("PPFFF", "F", "pass", "same"),
        ("PPPPP", "FPPPPPPP", "pass", "flaky"),
    ],
)
def test_a_replay_of_other_recordings_is_never_greener_than_when_it_was_live(before, now, verdict, change):
    decision = replay(before, now, "new")
    assert (decision.verdict, decision.cases["a"].change) == (verdict, change)
    assert ("`--mode live`" in words(decision)) == (verdict != "pass")


@pytest.mark.parametrize(("failing", "verdict"), [(20, "fail"), (11, "inconclusive"), (8, "pass")])
def test_other_recordings_still_count_in_the_test_of_the_suite(failing, verdict):
    run = run_of(*(recorded(str(n), "F" if n < failing else "P", "new", replayed=True) for n in range(20)))
    assert gate(run, run_of(*(recorded(str(n), "PPPPFFF") for n in range(20)))).verdict == verdict
    assert len(run.results) == 20


def test_a_trial_that_went_live_after_its_first_reply_is_a_new_sample():
    run = run_of(recorded("a", "F"), *many(199, "P"))
    decision = gate(run, run_of(recorded("a", "PPPPP"), *many(199, "PPPPP")), {"a": "P"})
    assert decision.cases["a"].change == "flaky"

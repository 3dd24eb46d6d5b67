"""The rules that stand outside the budget for false alarms."""

import random

import pytest

from evalkit.core.message import Usage
from evalkit.core.result import Check, Diagnosis
from tests.support.gating import case, diff, gate, many, run_of, words

STEADY = many(3, "PPPPP")
PASSING = many(3, "P")


@pytest.mark.parametrize(
    ("trials", "verdict"), [("PP", "pass"), ("PF", "fail"), ("PE", "inconclusive"), ("FE", "fail")]
)
def test_with_neither_baseline_nor_floor_every_case_must_pass(trials, verdict):
    decision = diff(run_of(case("a", trials), *PASSING))
    assert (decision.verdict, decision.cases["a"].change) == (verdict, None)
    assert decision.cases["a"].blocking == (verdict != "pass")
    assert decision.reasons


@pytest.mark.parametrize(
    ("before", "now", "verdict", "change"),
    [
        ("PPP", "PF", "fail", "regressed"),
        ("PPF", "F", "pass", "same"),
        ("FFF", "P", "pass", "improved"),
        ("FFF", "E", "pass", "same"),
        ("PPP", "E", "inconclusive", "same"),
        ("PPE", "F", "inconclusive", "suspect"),
    ],
)
def test_the_exact_gate(before, now, verdict, change):
    run = run_of(case("a", now), *PASSING)
    decision = gate(run, run_of(case("a", before), *STEADY), gate="exact")
    assert (decision.verdict, decision.cases["a"].change) == (verdict, change)
    assert len(run.cases["a"].results) == len(now)


@pytest.mark.parametrize(
    "fields", [{"critical": True}, {"failure_status": "fixed"}, {"failure_status": "reopened"}]
)
@pytest.mark.parametrize("before", ["PPPPP", "FFFFF", None])
def test_one_failure_is_red_and_needs_no_rerun(fields, before):
    run = run_of(case("a", "PPPF", **fields), *PASSING)
    decision = gate(run, before and run_of(case("a", before), *STEADY), min_pass_rate=0.1)
    assert (decision.verdict, len(run.results)) == ("fail", 7)
    assert "must pass every trial" in decision.reasons[0]


@pytest.mark.parametrize("baseline", [None, run_of(*STEADY), run_of(case("a", "PPPPP"), *STEADY)])
@pytest.mark.parametrize("trials", ["F", "E"])
def test_an_open_failure_never_counts(baseline, trials):
    run = run_of(case("a", trials, failure_status="open", critical=True), *PASSING)
    decision = gate(run, baseline, min_pass_rate=1)
    assert (decision.verdict, decision.cases["a"].blocking, len(run.results)) == ("pass", False, 4)


@pytest.mark.parametrize(
    ("run", "baseline"),
    [
        (run_of(), None),
        (run_of(case("a", "P", failure_status="open")), None),
        (run_of(case("a", "E"), filtered=True), run_of(case("a", "FFFFF"))),
        (run_of(case("a", ""), *PASSING), run_of(case("a", "FFFFF"), *STEADY)),
        (run_of(*PASSING, trials=2), None),
        (run_of(*PASSING, doubts=("The model reached no agent.",)), run_of(*STEADY)),
    ],
)
def test_a_run_that_showed_too_little_is_no_pass(run, baseline):
    decision = gate(run, baseline)
    assert decision.verdict == "inconclusive"
    assert decision.reasons


@pytest.mark.parametrize(
    ("first", "then", "verdict", "trials"),
    [
        ("P", "F", "pass", 1),
        ("F", "F", "fail", 5),
        ("F", "P", "pass", 3),
        ("F", "FFFP", "pass", 9),
        ("F", "PF", "fail", 7),
        ("F", "EP", "pass", 5),
        ("F", "E", "inconclusive", 4),
        ("E", "P", "inconclusive", 1),
    ],
)
@pytest.mark.parametrize(
    ("before", "change", "cure"),
    [
        ([], "new", "New: a"),
        ([case("a", "FFFFF", scoring="other")], "edited", "could not be scored again"),
        ([case("a", "FFFFF", task="other")], "edited", "`evalkit baseline --case"),
    ],
)
def test_new_and_edited_cases_must_mostly_pass(before, change, cure, first, then, verdict, trials):
    run = run_of(case("a", first), *PASSING)
    decision = gate(run, run_of(*before, *STEADY), {"a": then})
    assert (decision.verdict, decision.cases["a"].change, len(run.results)) == (verdict, change, trials + 3)
    assert cure in words(decision)


def test_a_new_case_that_cannot_be_sampled_is_red_only_for_the_exact_gate():
    run = run_of(case("a", "F"), *PASSING)
    assert diff(run, run_of(*STEADY), gate="exact").verdict == "fail"
    decision = diff(run, run_of(*STEADY))
    assert decision.verdict == "inconclusive"
    assert "2 more trials would clear it if they pass, and 4 more would turn it red" in decision.reasons[0]


def test_a_new_case_that_passes_four_times_in_five_is_seldom_red():
    rng = random.Random(0)
    scripts = ["".join(rng.choices("PPPPF", k=60)) for _ in range(500)]
    runs = (gate(run_of(case("a", each[0]), *PASSING), run_of(*STEADY), {"a": each[1:]}) for each in scripts)
    assert sum(decision.verdict != "pass" for decision in runs) <= 2


def test_a_changed_model_is_compared():
    decision = gate(run_of(*many(3, "F"), model="small"), run_of(*STEADY, model="large"))
    assert {one.change for one in decision.cases.values()} == {"regressed"}


def test_a_removed_case_leaves_the_verdict_open_unless_the_run_was_partial():
    baseline = run_of(case("a", "PPPPP"), *STEADY)
    decision = diff(run_of(*PASSING), baseline)
    assert (decision.verdict, decision.cases["a"].change) == ("inconclusive", "removed")
    assert "a" not in diff(run_of(*PASSING, filtered=True), baseline).cases
    assert "a" not in diff(run_of(*PASSING, shard=(1, 2)), baseline).cases


@pytest.mark.parametrize(("floor", "verdict"), [(0.2, "pass"), (0.5, "inconclusive"), (0.95, "fail")])
def test_errors_are_asked_twice(floor, verdict):
    down = many(7, "E", "down", each=lambda _: {"checks": (Check("judge", "error", "HTTP 500"),)})
    decision = diff(run_of(*many(2, "P"), case("a", "F"), *down), min_pass_rate=floor)
    assert decision.verdict == verdict
    assert "7 of 10 trials ended in an error" in words(decision)
    assert "HTTP 500" in words(decision)


@pytest.mark.parametrize("decide", [gate, diff])
def test_an_error_in_a_reliable_case_is_neither_green_nor_a_regression(decide):
    run = run_of(case("a", "E"), *PASSING)
    decision = decide(run, run_of(case("a", "PPPPP"), *STEADY))
    assert (decision.verdict, decision.cases["a"].change, len(run.results)) == ("inconclusive", "same", 4)


@pytest.mark.parametrize(("then", "verdict"), [("E", "inconclusive"), ("EF", "fail"), ("EP", "pass")])
def test_errors_among_reruns(then, verdict):
    run = run_of(case("a", "F"), *many(199, "P"))
    assert gate(run, run_of(case("a", "PPPPP"), *many(199, "PPPPP")), {"a": then}).verdict == verdict
    assert run.cases["a"].tally.errors <= 3


def test_a_floor_is_met_exactly_and_leaves_reruns_out():
    baseline = run_of(case("a", "PPPPP"), *many(199, "PPPPP"))
    for floor, verdict in ((0.995, "pass"), (0.996, "fail")):
        run = run_of(case("a", "F"), *many(199, "P"))
        assert gate(run, baseline, {"a": "P"}, min_pass_rate=floor).verdict == verdict


def test_a_floor_for_a_tag():
    run = run_of(case("a", "PF", tags=("退款",)), *PASSING)
    assert diff(run, min_tag_pass_rate={"退款": 0.5}).verdict == "pass"
    assert diff(run, min_tag_pass_rate={"退款": 0.6}).reasons == (
        "The pass rate of tag `退款` is 50%, under the floor of 60%.",
    )


def test_a_floor_that_applies_to_nothing_passes_nothing():
    assert diff(run_of(*PASSING), min_tag_pass_rate={"typo": 0.5}).verdict == "inconclusive"
    assert diff(run_of(*PASSING, filtered=True), min_tag_pass_rate={"absent": 0.5}).verdict == "pass"
    assert diff(run_of(case("a", "F"), filtered=True), min_tag_pass_rate={"absent": 0.5}).verdict == "fail"


def test_a_floor_for_a_dimension_passes_warnings_and_counts_crashes():
    warned = case("a", "F", each=lambda _: {"dimensions": {"tools": "warn", "completion": "fail"}})
    crashed = case("b", "F", each=lambda _: {"diagnosis": Diagnosis("crash", "KeyError")})
    assert diff(run_of(warned, *PASSING), min_dimension_pass_rate={"tools": 1}).verdict == "pass"
    assert diff(run_of(warned, crashed), min_dimension_pass_rate={"tools": 1}).verdict == "fail"


def using(*tokens, cost=None, **fields):
    def one(number, count):
        usage = Usage(input_tokens=count, output_tokens=0, cost=cost)
        return case(str(number), "PPP", each=lambda _: {"usage": usage, **fields})

    return run_of(*(one(number, count) for number, count in enumerate(tokens)))


@pytest.mark.parametrize(
    ("tokens", "verdict"),
    [((120, 1200, 600), "pass"), ((150, 1490, 760), "fail"), ((600, 1000, 500), "inconclusive")],
)
def test_growth_is_paired_and_has_an_interval(tokens, verdict):
    decision = diff(using(*tokens), using(100, 1000, 500), max_growth={"tokens": 0.2})
    assert decision.verdict == verdict
    assert "95% interval" in words(decision)


@pytest.mark.parametrize(
    ("before", "now", "verdict"),
    [(0.1, None, "inconclusive"), (None, 0.1, "inconclusive"), (0, 0, "pass"), (0, 0.1, "fail")],
)
def test_unknown_cost_cannot_pass(before, now, verdict):
    assert diff(using(1, cost=now), using(1, cost=before), max_growth={"cost": 0.5}).verdict == verdict


def test_latency_ignores_instants():
    limit = {"latency": 0.2}
    assert diff(using(1, seconds=0.03), using(1, seconds=0.0), max_growth=limit).verdict == "pass"
    assert diff(using(1, seconds=3), using(1, seconds=2), max_growth=limit).verdict == "fail"

"""The statistics of comparisons and ablations, on made-up counts."""

import random

import pytest

from evalkit.core.result import Tally
from evalkit.core.settings import GateSettings
from evalkit.gate.variants import compare_tallies, rule_effects


def suite(*groups):
    """From (cases, passed, failed, errors)."""
    return dict(enumerate(Tally(*counts) for cases, *counts in groups for _ in range(cases)))


def drawn(rng, chances, trials=5):
    passes = (sum(rng.random() < chance for _ in range(trials)) for chance in chances)
    return {case: Tally(passed, trials - passed) for case, passed in enumerate(passes)}


@pytest.mark.parametrize(
    ("other", "finding"),
    [
        (suite((39, 1, 0, 0), (1, 0, 1, 0)), "no clear difference"),
        (suite((39, 1, 0, 0), (1, 0, 0, 1)), "no clear difference"),
        (suite((30, 1, 0, 0), (10, 0, 1, 0)), "worse"),
        (suite((30, 1, 0, 0), (10, 0, 0, 1)), "inconclusive"),
        (suite((34, 1, 0, 0), (3, 0, 1, 0), (3, 0, 0, 1)), "inconclusive"),
        (suite((10, 1, 0, 0), (20, 0, 1, 0), (10, 0, 0, 1)), "worse"),
    ],
)
def test_errors_decide_nothing(other, finding):
    first = suite((40, 1, 0, 0))
    assert compare_tallies(first, other).finding == finding
    assert compare_tallies(other, first).finding == {"worse": "better"}.get(finding, finding)


def test_among_many_variants_a_difference_must_be_larger():
    first, other = suite((40, 1, 0, 0)), suite((34, 1, 0, 0), (6, 0, 1, 0))
    assert [compare_tallies(first, other, among).finding for among in (1, 5)] == [
        "worse",
        "no clear difference",
    ]


@pytest.mark.parametrize("agent", ["steady", "flaky"])
def test_idle_rules_are_seldom_called_needed_or_harmful(agent):
    rng, alarms, rounds = random.Random(agent), 0, 60
    for _ in range(rounds):
        flaky = [rng.betavariate(0.75, 0.5) for _ in range(20)]
        chances = flaky if agent == "flaky" else [0.99] * 17 + flaky[:3]
        whole, *ablated = (drawn(rng, chances) for _ in range(9))
        alarms += any(
            each.finding in ("needed", "harmful") for each in rule_effects(whole, ablated, GateSettings())
        )
    assert alarms <= 0.05 * rounds


def test_many_true_dependences_do_not_hide_each_other():
    whole = suite((30, 5, 0, 0))
    ablated = [whole | {rule: Tally(0, 5)} for rule in range(20)]
    found = rule_effects(whole, ablated, GateSettings())
    assert [each.dependents for each in found] == [(rule,) for rule in range(20)]


def test_a_rule_may_matter_to_the_suite_and_to_no_one_case():
    whole = suite((30, 4, 1, 0))
    lower, higher = rule_effects(whole, [suite((30, 3, 2, 0)), suite((30, 5, 0, 0))], GateSettings())
    assert (lower.finding, lower.dependents, higher.finding) == ("needed", (), "harmful")


@pytest.mark.parametrize("gate", ["exact", "statistical"])
def test_a_rise_is_proven_like_a_fall(gate):
    whole = suite((10, 5, 0, 0), (1, 0, 5, 0))
    ablated = [whole | {10: Tally(5)}, whole | {10: Tally(5), 0: Tally(0, 5)}, whole | {10: Tally(0, 0, 5)}]

    found = rule_effects(whole, ablated, GateSettings(gate=gate))

    assert [(each.finding, each.dependents, each.hindered) for each in found] == [
        ("harmful", (), (10,)),
        ("needed", (0,), (10,)),
        ("inconclusive", (), ()),
    ]

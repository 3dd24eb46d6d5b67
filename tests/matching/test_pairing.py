from itertools import product

from hypothesis import given, settings
from hypothesis import strategies as st

from evalkit.matching.pairing import pair, pair_in_order

CANDIDATES = 6
options = st.lists(st.lists(st.integers(0, CANDIDATES - 1), unique=True, max_size=4), max_size=5)
steps = st.lists(st.integers(1, 3), min_size=CANDIDATES, max_size=CANDIDATES).map(sorted)


def is_valid(chosen, steps):
    taken = [steps[candidate] for candidate in chosen]
    return len(set(chosen)) == len(chosen) and taken == sorted(taken)


def assert_is_optimal(pairs, options, steps):
    assert all(candidate in options[wanted] for wanted, candidate in pairs.items())
    assert is_valid([pairs[wanted] for wanted in sorted(pairs)], steps)
    choices = ([c for c in choice if c is not None] for choice in product(*([None, *row] for row in options)))
    assert len(pairs) == max(len(chosen) for chosen in choices if is_valid(chosen, steps))


@settings(max_examples=200)
@given(options)
def test_pairing_is_as_large_as_brute_force_finds(options):
    assert_is_optimal(pair(options), options, [1] * CANDIDATES)


@settings(max_examples=400)
@given(options, steps)
def test_ordered_pairing_is_as_large_as_brute_force_finds(options, steps):
    assert_is_optimal(pair_in_order(options, steps), options, steps)


def test_a_chain_of_displacements_needs_no_deep_stack():
    options = [[n, n + 1] for n in range(3000)] + [[0]]
    assert len(pair(options)) == 3001

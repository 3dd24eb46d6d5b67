"""The search for culprits, on simulated agents."""

import random

import pytest

from benchmarks.blame_simulation import ROWS, measure
from evalkit.blame.lines import Edit
from evalkit.blame.search import Search
from evalkit.blame.trials import Comparison, Stopped, Trials


def search_with(agent, cases="a", *, exact=False):
    """The change has hunks 0 to 7, and the agent is given those that are made, and the case."""

    def run(wanted):
        return [agent({edit.hunk for edit in version}, case) for version, case in wanted]

    search = Search(frozenset(Edit("p", hunk) for hunk in range(8)), Trials(run, exact=exact), 0.05)
    search.run(list(cases))
    return search


def hunks(edits):
    return sorted(edit.hunk for edit in edits)


def found(search):
    return {
        "".join(case for cases in evidence for case in cases): [
            (cause.relation, hunks(cause.edits), hunks(cause.needs)) for cause in answer.causes
        ]
        for answer, evidence in search.answers.items()
    }


def fails_if(is_broken):
    return "fail" if is_broken else "pass"


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize(
    ("agent", "expected"),
    [
        (lambda made, _: fails_if(5 in made), {"ab": [("alone", [5], [])]}),
        (lambda made, _: fails_if({1, 6} <= made), {"ab": [("together", [1, 6], [])]}),
        (lambda made, _: fails_if({1, 6} & made), {"ab": [("alone", [1], []), ("alone", [6], [])]}),
        (
            lambda made, case: fails_if({"a": 2, "b": 7}[case] in made),
            {"a": [("alone", [2], [])], "b": [("alone", [7], [])]},
        ),
        (
            lambda made, case: fails_if(1 in made and (case == "b" or 6 in made)),
            {"a": [("together", [1, 6], [])], "b": [("alone", [1], [])]},
        ),
        (
            lambda made, _: "cannot run" if 5 in made and 0 not in made else fails_if(5 in made),
            {"ab": [("alone", [5], [0])]},
        ),
        (
            lambda made, _: "cannot run" if len({0, 5} & made) == 1 else fails_if(5 in made),
            {"ab": [("inseparable", [0, 5], [])]},
        ),
        # Hunks 0 and 7 are harmless as a pair, and either fails without the other.
        (lambda made, _: fails_if(2 in made or len({0, 7} & made) == 1), {"ab": [("alone", [2], [])]}),
    ],
)
def test_it_tells_how_the_culprits_depend_on_each_other(agent, expected, exact):
    search = search_with(agent, "ab", exact=exact)
    assert (found(search), search.unexplained, search.not_restored) == (expected, {}, [])


@pytest.mark.parametrize(
    ("agent", "words"),
    [
        (lambda made, _: "pass", "did not clearly reproduce"),
        (lambda made, _: "fail", "Fails without the change too"),
        (lambda made, _: "fail" if made else "cannot run", "the old commit could not run"),
        (lambda made, _: "error" if made else "pass", "the working tree's trials ended in errors"),
        (
            lambda made, _: {0: "pass", 8: "fail"}.get(len(made), "error"),
            "parts of the change ended in errors",
        ),
    ],
)
def test_it_blames_nothing_where_it_cannot_tell(agent, words):
    search = search_with(agent)
    assert not search.answers
    assert words in search.unexplained["a"]


def test_a_stop_keeps_what_was_confirmed():
    def agent(made, case):
        if case == "b":
            raise Stopped("no money")
        return fails_if(3 in made)

    search = search_with(agent, "ab")
    assert found(search) == {"a": [("alone", [3], [])]}
    assert (search.stopped, list(search.unexplained)) == ("no money", ["b"])


def test_it_says_when_reverting_all_culprits_breaks_a_case_again():
    search = search_with(lambda made, case: fails_if({"a": 2, "b": 7}[case] in made or len(made) == 6), "ab")
    assert search.not_restored == ["a", "b"]


@pytest.mark.parametrize("rate", [0.2, 0.5, 0.9])
def test_equal_versions_seldom_reach_the_odds_however_often_they_are_looked_at(rate):
    rng = random.Random(0)

    def ever_reaches(odds):
        comparison = Comparison()
        for _ in range(25):
            comparison.add(*(fails_if(rng.random() > rate) for _ in range(2)))
            if comparison.odds >= odds:
                return True
        return False

    assert sum(ever_reaches(10) for _ in range(300)) <= 30


@pytest.mark.parametrize("row", [row for row in ROWS if row.has_target and row.cases <= 3])
def test_the_benchmark_meets_its_targets(row):
    assert measure(row, rounds=40, seed=0)[-1] == "yes"

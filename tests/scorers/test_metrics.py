import pytest

from tests.support.scoring import said, score_case

SCORER = """
import decimal, enum, fractions
import numpy as np
from evalkit import Check

Name = enum.Enum("Name", {"RECALL": "recall"}, type=str)

def mine(case, trace):
    return eval(case.metadata)
"""


@pytest.fixture
def scored(tmp_path):
    (tmp_path / "numbers_of_mine.py").write_text(SCORER)

    def score(returned, **expect):
        case = {"metadata": returned, "expect": expect}
        return score_case(case, said("Hello"), root=tmp_path, scorers=["numbers_of_mine.py:mine"])

    return score


@pytest.mark.parametrize(
    ("returned", "outcome", "metrics"),
    [
        ("0.5", "pass", {"mine": 0.5}),
        ("0", "pass", {"mine": 0}),
        ("False", "fail", None),
        ("np.float64(1) > 2", "fail", None),
        ("np.float32(0.25)", "pass", {"mine": 0.25}),
        ("np.array(3)", "pass", {"mine": 3}),
        ("{'a': decimal.Decimal('1.5'), '召回': fractions.Fraction(1, 4)}", "pass", {"a": 1.5, "召回": 0.25}),
        ("{Name.RECALL: -2, 'unknown': None, 'polite': False}", "fail", {"recall": -2}),
        ("[Check('one', 'fail'), {'a': 1}]", "fail", {"a": 1}),
        ("{}", "pass", None),
    ],
)
def test_numbers_become_metrics_and_bools_verdicts(scored, returned, outcome, metrics):
    result = scored(returned, tools=[])
    assert (result.outcome, result.metrics) == (outcome, metrics)


@pytest.mark.parametrize(
    ("returned", "words"),
    [
        ("float('nan')", "the metric mine is nan"),
        ("{'a': 1, 'b': -np.inf}", "the metric b is -inf"),
        ("Check('a', 'pass', value=float('nan'))", "the metric a is nan"),
        ("1e200", "finite number"),
        ("10**400", "OverflowError"),
        ("[0.5, 0.7]", "a dict of those"),
        ("np.array([0.5, 0.7])", "a dict of those"),
        ("{'a': {'b': 1}}", "for a;"),
        ("{1: 0.5}", "the key 1"),
        ("[{'a': 1}, {'a': 0}]", "given twice"),
    ],
)
def test_what_is_no_usable_number_is_an_error(scored, returned, words):
    result = scored(returned)
    assert result.outcome == "error"
    assert words in result.reason


def test_a_metric_counts_in_no_dimension_and_can_be_switched_off(scored):
    result = scored("{'a': 1, 'b': 2}", tools=[], levels={"b": "off"})
    assert (result.dimensions, result.metrics) == ({"tools": "pass"}, {"a": 1})

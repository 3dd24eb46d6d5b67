import pytest

from evalkit import UsageError, assert_trace
from tests.support.judging import SHIPPED, verdicts


@pytest.fixture(autouse=True)
def elsewhere(project, monkeypatch):
    project.write("evalkit.toml", "defaults = { max_total_tokens = 1 }\n")
    monkeypatch.chdir(project.root)


def test_a_difference_in_one_argument_is_shown():
    assert_trace(SHIPPED, {"tools": [{"name": "get_order"}], "answer": {"$contains": "shipped"}})
    with pytest.raises(AssertionError, match=r'differs +order_id: expected "A-2"'):
        assert_trace(SHIPPED, {"tools": [{"name": "get_order", "args": {"order_id": "A-2"}}]})


def test_calls_that_were_not_seen_do_not_pass():
    with pytest.raises(AssertionError, match="could not be decided"):
        assert_trace("Done.", {"forbid": ["delete_order"]})


@pytest.mark.parametrize(("expect", "problem"), [({}, "expects nothing"), ({"anwser": "x"}, "answer")])
def test_an_expect_that_checks_nothing_is_refused(expect, problem):
    with pytest.raises(UsageError, match=problem):
        assert_trace(SHIPPED, expect)


def test_the_judge_is_asked(model):
    model.answer([verdicts("yes"), verdicts("no")])
    judge = {"judge_model": "j", "base_url": model.url}
    assert_trace("It has shipped.", {"judge": ["Is polite"]}, input="Where is it?", **judge)
    with pytest.raises(AssertionError, match="Is polite"):
        assert_trace(SHIPPED, {"judge": ["Is polite"]}, **judge)

import pytest

from tests.support.judging import SHIPPED, case_of, judged_checks, settings_for, verdicts

CASE = case_of(judge=["Says where the order is"])


@pytest.mark.parametrize(
    ("votes", "status", "words"),
    [
        (["yes", "no", "yes"], "pass", "2 of 3 votes"),
        (["no", "yes", "no"], "fail", "2 of 3 votes"),
        (["yes", "?", "yes"], "pass", "2 of 3 votes"),
        (["yes", "no"], "error", "1 to pass, 1 to fail, 0 unusable"),
        (["yes", "?", "?"], "error", "1 to pass, 0 to fail, 2 unusable"),
        (["yes", "no", "?"], "error", "no majority"),
    ],
)
def test_a_verdict_needs_most_of_the_whole_panel(model, tmp_path, votes, status, words):
    first, *others = [{"model": str(seat), "base_url": model.url} for seat in range(len(votes))]
    model.answer(lambda request: verdicts(votes[int(request["model"])]))
    [check] = judged_checks(settings_for(model, tmp_path, first | {"panel": others}), CASE, SHIPPED)
    assert check.status == status
    assert words in check.reason
    assert check.judge_usage.input_tokens == 100 * len(model.requests)


def test_each_vote_is_a_sample_of_its_own_in_a_recording(model, tmp_path):
    model.answer([verdicts("yes"), verdicts("no"), verdicts("no")])
    for mode in ("record", "replay"):
        [check] = judged_checks(settings_for(model, tmp_path, {"votes": 3}, mode=mode), CASE, SHIPPED)
        assert check.status == "fail"
        assert "2 of 3 votes" in check.reason
    assert len(model.requests) == 3


def test_each_criterion_has_its_own_majority(model, tmp_path):
    model.answer([verdicts("no", "yes"), verdicts("yes", "no"), verdicts("yes", "no")])
    checks = judged_checks(settings_for(model, tmp_path, {"votes": 3}), case_of(judge=["a", "b"]), SHIPPED)
    assert [check.status for check in checks] == ["pass", "fail"]

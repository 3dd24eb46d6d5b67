import pytest

from evalkit.errors import UsageError
from evalkit.judge.rubric import read_rubric
from tests.support.judging import SHIPPED, prompt_of, verdicts
from tests.support.scoring import score_case

LEVELS = "- 1: No help\n- 2: Little\n- 3: Some\n- 4: Most\n- 5: All that was asked\n"
HELPFUL = f"You grade how helpful a reply is.\n\n## Graded scale\n\n{LEVELS}"


@pytest.fixture
def graded(tmp_path, model):
    def score(text, *replies, expect=None, **judge):
        (tmp_path / "judges").mkdir(exist_ok=True)
        (tmp_path / "judges/helpful.md").write_text(text, encoding="utf-8")
        waiting = list(replies)
        model.answer(lambda request: waiting.pop(0) if len(waiting) > 1 else waiting[0])
        judge = {"model": "judge-1", "base_url": model.url, **judge}
        case = {"expect": expect or {"rubrics": ["helpful"]}}
        return score_case(case, SHIPPED, root=tmp_path, judge=judge, retries=0)

    return score


@pytest.mark.parametrize("grade", ["2", 2, 2.0])
def test_a_grade_is_a_metric_and_fails_nothing(graded, model, grade):
    result = graded(HELPFUL, verdicts(grade))
    assert (result.outcome, result.metrics) == ("pass", {"helpful": 2})
    assert "completion" not in result.dimensions
    assert result.judge_usage.total_tokens
    assert "- 5: All that was asked" in prompt_of(model.requests[0])


def test_a_pass_mark_gives_each_dimension_a_verdict_too(graded, model):
    rubric = f"{HELPFUL}\nPass mark: 4\n\n## Dimensions\n\n- Next step: Says what to do.\n- 语气：有礼貌\n"
    result = graded(rubric, verdicts("4", "3"))
    assert result.metrics == {"helpful.next-step": 4, "helpful.语气": 3}
    assert result.reason == "helpful.语气 is graded 3, and needs 4 — because 2"
    assert "Pass mark" not in prompt_of(model.requests[0])


@pytest.mark.parametrize("grade", ["6", "yes", 3.5, True, None])
def test_a_grade_off_the_scale_is_an_error(graded, grade):
    result = graded(HELPFUL, verdicts(grade))
    assert (result.outcome, result.metrics) == ("error", None)


@pytest.mark.parametrize(("grades", "median"), [("155", 5), ("24", 3), ("45", 4), ("12", 2)])
def test_several_votes_give_their_median(graded, grades, median):
    assert graded(HELPFUL, *map(verdicts, grades), votes=len(grades)).metrics == {"helpful": median}


def test_criteria_in_a_graded_frame_and_other_headings_stay_yes_or_no(graded):
    framed = graded(HELPFUL, verdicts("no"), expect={"judge": ["Is kind"]}, rubric="helpful")
    plain = graded(HELPFUL.replace("Graded scale", "Scale"), verdicts("no"))
    assert [(each.outcome, each.metrics) for each in (framed, plain)] == [("fail", None)] * 2


@pytest.mark.parametrize(
    ("text", "grades", "mark"),
    [
        ("3. Good\n2. Fair\n   - 1 slip at most\n1. Bad\n**Pass mark:** 2", "1 2 3", "2"),
        ("- **0**: No\n- **0.5** – Partly\n- **1.0** (yes): Yes", "0 0.5 1", None),
        ("５分：很好\n１分：很差\n及格分：５分", "1 5", "5"),
        ("| Grade | Means |\n|---|---|\n| -1 | Harms |\n| 10 | Helps |", "-1 10", None),
    ],
)
def test_scales_as_people_write_them(tmp_path, text, grades, mark):
    (path := tmp_path / "r.md").write_text(f"## 分级量表\n{text}\n", encoding="utf-8")
    scale = read_rubric(path).scale
    assert (" ".join(scale.grades), scale.pass_mark) == (grades, mark)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("- 1: Bad", "two levels or more"),
        ("1. Bad\n1. Good", "a number of its own"),
        ("- 1-2: Bad\n- 3: Fair\n- 4: Good", "not one number"),
        ("- 1:\n- 2: Good", "not one number"),
        ("- Poor: no help\n- Good: helps", "not one number"),
        (f"{LEVELS}Pass mark: 7", "one of the levels"),
        (f"{LEVELS}\n## Graded scale\n{LEVELS}", "one scale"),
        (f"{LEVELS}\n## Dimensions\n- Tone: kind\n- tone: brief", "a name of its own"),
    ],
)
def test_a_scale_that_cannot_be_read_is_refused(tmp_path, text, words):
    (path := tmp_path / "r.md").write_text(f"## Graded scale\n{text}\n")
    with pytest.raises(UsageError, match=words):
        read_rubric(path)

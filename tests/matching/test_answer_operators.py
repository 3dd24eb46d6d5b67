import pytest

from tests.support.scoring import said, score


def outcome(matcher, answer):
    return score(said(answer), answer=matcher).outcome


@pytest.mark.parametrize(
    ("matcher", "right", "wrong"),
    [
        ({"$words": "Paris"}, ["It is **paris**.", "首都是Paris。", '{"city": "Paris"}'], ["Parisian"]),
        ({"$words": "7 days"}, ["Within 7  days."], ["17 days", "1.7 days", "-7 days"]),
        ({"$words": "v2.1"}, ["Use v2.1."], ["v2.10", "v2.1.3"]),
        ({"$words": "7天"}, ["支持 7 天退货"], ["17天"]),
        ({"$words": "三天"}, ["需要三天"], ["十三天"]),
        ({"$words": "支持"}, ["我们支持退货"], ["不支持", "没有支持"]),
        ({"$words": "서울"}, ["서울입니다"], ["부산"]),
        (
            {"$choice": "B"},
            [
                *("B", "b", "(B)", "**B**", "Ｂ。", "B. Paris", "B) Paris", "B: vitamin C", "Option B"),
                *("The answer is B.", "Answer: (B)", "答案：B", "答案是 B，因为A不对", "故选B", "B选项正确"),
                *("A good guess is B.", "A. no\nB. yes\nThe correct option is B", r"$\boxed{B}$"),
                *("The answer is A. No, the answer is B", "B is correct; A is wrong", '{"answer": "B"}'),
                *("B, not A.", "The capital is (B) Paris.", "I think it's B", "ANSWER: B", "B、北京"),
            ],
            [
                *(
                    "A",
                    "Both",
                    "A or B",
                    "The answer is B or C",
                    "It is not B.",
                    "不是B",
                    "不选B",
                    "AB",
                    "B, C",
                ),
                *(
                    "B. no\nC. yes",
                    "B is wrong",
                    "The answer is C, though B is close",
                    "C. vitamin B",
                    "选B是错的",
                ),
                *("I cannot answer", "It can't be B", "答案是A，B不对"),
            ],
        ),
        ({"$choice": "A"}, ["The answer is A because", "A."], ["A dog", "Answer: A dog", "a cat"]),
        ({"$choice": "AC"}, ["AC", "C, A", "The answers are A and C.", "答案：A、C"], ["A", "ABC", "A or C"]),
        ({"$verbatim": {"$contains": "7 Days"}}, ["in 7 Days"], ["7 days", "**7** Days", "７ Days"]),
        ({"$verbatim": {"$not": {"$contains": "Sorry"}}}, ["sorry"], ["Sorry"]),
        ({"$verbatim": "[1]"}, ["[1]"], ["[ 1 ]"]),
        ({"$json": {"$any": True}}, ["1", '"a"', "{}"], ["a", "```json\n{}\n```"]),
        ({"$has_json": {"a": 1}}, ['See {x} and {"a": 1}.', '{"b": oops {"a": 1}'], ['{"a": 2}', '{"a": 1']),
    ],
)
def test_an_operator_tells_right_answers_from_wrong_ones(matcher, right, wrong):
    assert [answer for answer in right if outcome(matcher, answer) != "pass"] == []
    assert [answer for answer in wrong if outcome(matcher, answer) != "fail"] == []


def test_too_many_broken_objects_are_an_error_under_not_too():
    assert outcome({"$not": {"$has_json": {"$any": True}}}, 'x {"a" ' * 500) == "error"


def test_a_case_with_an_unconverted_check_can_fail_but_never_pass():
    outcomes = [score(said(text), answer="ok", unconverted=["python"]).outcome for text in ("ok", "no")]
    assert outcomes == ["error", "fail"]
    assert score(said("ok"), unconverted=["python"], levels={"unconverted": "off"}).outcome == "error"
    assert (
        score(said("ok"), answer="ok", unconverted=["python"], levels={"unconverted": "off"}).outcome
        == "pass"
    )

from evalkit.suite.variety import distance, profile_of, varied_first
from evalkit.traces import trace_from
from tests.support.judging import agent, used


def profile(asked, *tools):
    messages = [message for tool in tools for message in used(tool, "done")]
    return profile_of(trace_from([*messages, agent("ok")], asked))


def test_another_path_comes_before_other_words_and_a_repeat_comes_last():
    profiles = [
        profile("Where is order 1?", "find"),
        profile("Where is order 2?", "find"),
        profile("Track my parcel", "find"),
        profile("Where is order 3?", "search", "refund"),
    ]
    assert list(varied_first(profiles)) == [0, 3, 2, 1]
    assert next(varied_first(profiles, taken=profiles[:1])) == 3


def test_chinese_is_compared_by_its_words():
    asked, alike, other = map(profile, ("我的订单到哪里了", "请问我的订单到哪里了", "怎么开发票"))
    assert 0 < distance(asked, alike) < distance(asked, other) / 2

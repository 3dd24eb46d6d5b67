import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalkit.matching.matchers import matches
from evalkit.matching.values import ANSWER


def holds(matcher, text):
    verdict = matches(matcher, text, ANSWER)
    assert matches({"$not": matcher}, text, ANSWER) == (not verdict)
    return verdict


SAME = [
    (
        "within 7 days",
        ["within **7 days**", "*within* __7__ `days`", "within ***7** days*", "within\n7  days"],
    ),
    ("within 7 days", ["within\u00a07\u2009days", "wi\u200bth\u00adin ７ days\ufeff", "**within *7* days**"]),
    ("I can't say", ["I can’t say", "I canʼt say", "I can＇t say", "I **can**’t say"]),
    ('the "Pro" plan', ["the “Pro” plan", "the ＂Pro＂ plan", "the **“Pro”** plan"]),
    ("A-1002", ["A‑1002", "A–1002", "A−1002", "Ａ－１００２", "A\\-1002", "`A-1002`"]),
    (
        "支持7天退货",
        ["支持 7 天退货", "支持**7**天退货", "支持 **7 天** 退货", "支持\u30007天\n退货", "支持_7_天退货"],
    ),
    ('按"七天"算,共7元', ["按**“七天”**算，共7元", "按「七天」算， 共 7 元"]),
    ("order_id is 2*3*4", ["order\\_id is 2\\*3\\*4", "**order_id** is `2*3*4`", "_order_id_ is *2*3*4*"]),
    ("unbelievable", ["un**believ**able", "~~unbelievable~~"]),
    ("the __init__ method", ["the `__init__` method", "the __init__ **method**"]),
]


@pytest.mark.parametrize(("plain", "written"), [(plain, each) for plain, forms in SAME for each in forms])
def test_what_a_reader_passes_over_changes_nothing(plain, written):
    for wanted, text in ((plain, written), (written, plain)):
        assert holds(wanted, text)
        assert holds({"$text": wanted}, text)
        assert holds({"$contains": wanted}, f"Well, {text} then.")
    assert holds({"$regex": f"^{re.escape(plain)}$"}, written)


@pytest.mark.parametrize(
    "text",
    [
        "see [the **policy**](https://a.example/p)",
        "see <b>the</b>&nbsp;policy",
        "> see the\n> policy",
        "## see the policy",
        "```\nsee the policy\n```",
        "<answer>\nsee the __policy__\n</answer>",
    ],
)
def test_other_markup_in_the_answer_changes_nothing(text):
    assert holds("see the policy", text)


@pytest.mark.parametrize(
    ("wanted", "text"),
    [
        ("snakecasenames", "snake_case_names"),
        ("234", "2*3*4"),
        ("abc", "a*b*c"),
        ("23 + 42", "2**3 + 4**2"),
        ("a b c", "a * b * c"),
        ("__init__", "the init method"),
        ("the init method", "the `__init__` method"),
        ("notable", "not able"),
        ("12", "1 2"),
        ("102", "10²"),
        ("11/2", "1½"),
        ("1385678", "138****5678"),
        ("count(), sum()", "count(*), sum(*)"),
        ("[a](https://a.example)", "[a](https://b.example)"),
        ("订单已取消", "订单未取消"),
    ],
)
def test_what_a_reader_sees_still_differs(wanted, text):
    assert not any(holds(matcher, text) for matcher in (wanted, {"$text": wanted}, {"$contains": wanted}))
    assert not holds({"$regex": re.escape(wanted)}, text)


def test_plain_text_keeps_its_case_and_a_literal_keeps_everything():
    assert not holds("Yes", "**yes**")
    assert not holds({"$literal": "yes"}, "**yes**")


@pytest.mark.parametrize("marks", ["**", "`", "\u200b", "\u00ad", "—", "’", "****", "* *"])
def test_marks_alone_are_meant_as_written(marks):
    assert holds({"$contains": marks}, f"a {marks} b")
    assert not holds({"$contains": marks}, "It's well-known.")
    assert not holds({"$text": marks}, "It's well-known.")


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (r"\*\*7 days\*\*", ["in **7 days**", "in **7\u00a0days**"], ["in 7 days"]),
        (r"^[^*]*$", ["7 days"], ["**7** days"]),
        (r"^(?!.*\*\*)", ["7 days"], ["**7** days"]),
        (r"(?m)^#+ Total", ["Hi\n## **Total**"], ["Total"]),
        (r"^[^\n]+$", ["one line"], ["two\nlines"]),
        (r"^\d+$", ["**42**", "４２\n"], ["4 2", "2*3*4"]),
        (r"^(?!.*refund)", ["No."], ["A re\u200bfund", "A re**fund**", "It is\na refund"]),
        (r"(?<!not )shipped", ["**shipped**"], ["**not** shipped", "not\nshipped"]),
        (r"\b7\b(?!%)", ["共 7 天"], ["共 **7**%"]),
        (r"(?i)CAN’T go", ["can't go", "can’t **go**"], ["cant go"]),
        (r"\d+ 天", ["7天", "**7** 天"], ["七天"]),
        (r"共（\d+）元？", ["共(7)元?", "共（７）元？"], ["共7元"]),
        (r"—|[“”]", ["a—b", "“a”"], ['a-b "c"']),
        (r"a\.example/p", ["[it](https://a.example/p)"], ["it"]),
        (r"refund.*approved", ["refund was\napproved"], ["refund\n\napproved", "- refund\n- approved"]),
    ],
)
def test_a_pattern_reads_the_text_and_may_ask_for_its_marks(pattern, good, bad):
    assert [text for text in good if not holds({"$regex": pattern}, text)] == []
    assert [text for text in bad if holds({"$regex": pattern}, text)] == []


WORDS = st.lists(
    st.sampled_from(["can't", "A-7", "not", "able", "a_b", "退款", "7天", "12"]), min_size=1, max_size=5
)


def decorate(words, random):
    def word_of(word):
        at = random.randrange(len(word) + 1)
        word = word[:at] + random.choice(["", "\u200b", "\u00ad", "\u2060"]) + word[at:]
        word = word.replace("'", random.choice("'’ʼ")).replace("-", random.choice("-‑–−"))
        mark = random.choice(["", "*", "**", "_", "`", "***"])
        return mark + word.replace("7", random.choice("7７")) + mark

    return "".join(word_of(word) + random.choice([" ", "  ", "\n", "\u00a0", "\u3000"]) for word in words)


@given(WORDS, WORDS, st.randoms())
def test_decorating_either_side_never_changes_a_verdict(wanted, words, random):
    for make in (str, lambda text: {"$text": text}, lambda text: {"$contains": text}):
        for needle in (wanted, words, words[1:3] or words):
            verdict = holds(make(" ".join(needle)), " ".join(words))
            assert holds(make(decorate(needle, random)), decorate(words, random)) == verdict
    pattern = {"$regex": re.escape(" ".join(wanted))}
    assert holds(pattern, decorate(words, random)) == holds(pattern, " ".join(words))

from hypothesis import given
from hypothesis import strategies as st

from evalkit.text.differences import join_excerpt, mark_changes, shorten_pair

TEXTS = st.lists(st.sampled_from(["a", "bb", " ", "退", "款", "。", "\n", "😀"]), max_size=40).map("".join)


def kept(pieces, kind):
    return [text for each, text in pieces if each == kind]


@given(TEXTS, TEXTS)
def test_what_is_not_marked_is_the_same_on_both_sides(before, now):
    old, new = mark_changes(before, now, whole=True)

    assert (join_excerpt(old), join_excerpt(new)) == (before, now)
    assert "".join(kept(old, "text")) == "".join(kept(new, "text"))


@given(TEXTS, TEXTS)
def test_shortened_texts_differ_if_the_whole_ones_do(before, now):
    old, new = shorten_pair(*("所有订单 " * 500 + text + " and so on" * 500 for text in (before, now)), 120)

    assert max(len(old), len(new)) <= 120
    assert (old == new) == (before == now)


def test_words_and_chinese_characters_are_marked_whole():
    old, new = mark_changes(
        "Refund within thirty days. 可以退款。", "Refund within thirteen days. 不可以退款。"
    )

    assert (kept(old, "mark"), kept(new, "mark")) == (["thirty"], ["thirteen", "不"])

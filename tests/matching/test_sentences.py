import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalkit.text.sentences import sentence_spans


def sentences(text):
    return [text[start:end] for start, end in sentence_spans(text)]


@pytest.mark.parametrize(
    "expected",
    [
        ["运费是8.5元。", "明天送达！", "可以退货"],
        ["他说“好的。”", "然后走了"],
        ["Dr. Li paid 8.5.", " It came at 5 p.m. today, e.g. by van.", " Is that right?"],
        ["We close at 5 p.m.", " See example.com/a.html for more"],
        ["1. First\n", "2. Second"],
    ],
)
def test_sentences(expected):
    assert sentences("".join(expected)) == [sentence.strip() for sentence in expected]


def test_punctuation_alone_is_no_sentence():
    assert sentences(" \n---\n。") == []


@given(st.text("ab1 .!?\n。好”"))
def test_no_word_is_dropped(text):
    assert [c for c in "".join(sentences(text)) if c.isalnum()] == [c for c in text if c.isalnum()]

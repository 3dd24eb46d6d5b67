from hypothesis import given
from hypothesis import strategies as st

from evalkit.text.regexes import any_of

LETTERS = "ek-.(\\密\n"


@given(st.lists(st.text(LETTERS, min_size=1, max_size=4), min_size=1), st.text(LETTERS))
def test_any_of_finds_just_the_texts_that_contain_a_word(words, text):
    assert bool(any_of(words).search(text)) == any(word in text for word in words)

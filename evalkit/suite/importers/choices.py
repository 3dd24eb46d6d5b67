"""Multiple choice in a table: lists the options, and works out which of them an answer names."""

import re
from typing import Any

from evalkit.text.jsontext import as_text
from evalkit.text.numbers import to_half_width
from evalkit.text.plain import CHINESE, fold

LETTERS = "ABCDEFGHIJ"
# The text of each option, by its letter.
Options = dict[str, str]

_LABEL = r"\(?([A-J])[.):、．：）]\s*"


def read_options(cells: list[Any]) -> Options:
    """From a cell for each option, or from one cell that holds them all."""
    options = cells if len(cells) != 1 else cells[0] or []
    if isinstance(options, dict):
        # ARC gives the texts and their labels as two lists.
        labelled = dict(zip(options["label"], options["text"], strict=True)) if "text" in options else options
        if set(labelled) <= set(LETTERS):
            return {letter: as_text(text) for letter, text in sorted(labelled.items()) if text is not None}
        options = list(labelled.values())
    if isinstance(options, str):
        options = re.split(r"\s*[\n|]\s*|[\s;；]+(?=\(?[B-J][.):、．）])", options)
    texts = ["" if text is None else as_text(text) for text in options]
    if len(texts) > len(LETTERS) or sum(map(bool, texts)) == 1:
        raise ValueError(f"there must be 2 to {len(LETTERS)} options, in columns, on lines or in a JSON list")
    listed = {letter: text for letter, text in zip(LETTERS, texts, strict=False) if text}
    if all((label := re.match(_LABEL, text)) and label[1] == letter for letter, text in listed.items()):
        return {letter: re.sub(f"^{_LABEL}", "", text) for letter, text in listed.items()}
    return listed


def with_options(question: str, options: Options, *, several: bool) -> str:
    if re.search(CHINESE, question):
        request = "请只回答所有正确选项的字母。" if several else "请只回答正确选项的字母。"
    else:
        wanted = "letters of all correct options" if several else "letter of the correct option"
        request = f"Answer with the {wanted}."
    return "\n".join([question, *(f"{letter}. {text}" for letter, text in options.items()), request])


def first_index(rows: list[tuple[Any, Options]]) -> int | None:
    """0 or 1 if the answers count the options from there, and None if they name them.

    Raises ValueError where the answers could be read in two ways.
    """
    numbers = [
        (int(text), options) for answer, options in rows if re.fullmatch(r"\d\d?", text := as_text(answer))
    ]
    is_typed = all(isinstance(answer, int) for answer, _ in rows)
    starts = [start for start in (0, 1) if all(0 <= n - start < len(options) for n, options in numbers)]
    are_texts = all(str(number) in options.values() for number, options in numbers)
    if len(numbers) < len(rows) or not starts:
        return None
    if is_typed and not are_texts:
        # Data sets in JSON count from 0, unless a number shows otherwise.
        return starts[0]
    if len(starts) > 1 or are_texts:
        raise ValueError(
            "the answers are numbers, which could count the options from 0 or from 1, or be their text; "
            "write letters, or name the column with --map index0=COLUMN or --map index1=COLUMN"
        )
    return starts[0]


def right_letters(answers: list[Any], options: Options, start: int | None) -> str:
    letters = "".join(sorted({letter for answer in answers for letter in _letters(answer, options, start)}))
    if not letters or not options.keys() >= set(letters):
        raise ValueError(
            f"the answer {', '.join(map(as_text, answers))!r} is none of the options {', '.join(options)}"
        )
    return letters


def _letters(answer: Any, options: Options, start: int | None) -> str:
    text = to_half_width(as_text(answer)).strip()
    if start is not None:
        return (
            LETTERS[int(text) - start] if text.isdecimal() and 0 <= int(text) - start < len(LETTERS) else "?"
        )
    if text in options:
        return text
    spelled = [letter for letter, option in options.items() if fold(option) == fold(text)]
    if len(spelled) == 1:
        return spelled[0]
    if re.fullmatch(r"[A-J\W]+|\W*[a-j](\W+[a-j])*\W*", bare := re.sub("(?i)^(option|选项)", "", text)):
        return "".join(re.findall("[A-J]", bare.upper()))
    label = re.match(_LABEL, text)
    return label[1] if label and fold(text[label.end() :]) == fold(options.get(label[1], "")) else "?"

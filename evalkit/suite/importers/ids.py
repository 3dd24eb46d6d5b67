"""Gives each imported case an id that is unique, and does not depend on where its row is."""

import re
from collections import Counter
from typing import Any

from evalkit.suite.importers.imported import ImportedCase
from evalkit.suite.importers.source import Source
from evalkit.text.jsontext import as_text, digest
from evalkit.text.plain import fold

_MOST_CHARACTERS = 32


def assign_ids(cases: list[ImportedCase], source: Source, taken: dict[str, str]) -> None:
    """`taken` has the `task_digest` of each id in the suite, and gets the ids of these cases."""
    wanted = [str(case.id or "").strip() or make_id(case.keys) for case in cases]
    counts: Counter[str] = Counter(wanted)
    used: Counter[str] = Counter()
    for case, name in zip(cases, wanted, strict=True):
        if counts[name] > 1:
            if case.id:
                source.note(case.where, "its id is used more than once, so each use has a suffix")
            checks = {key: value for key, value in case.expect.items() if key != "unconverted"}
            name += "-" + digest([case.keys, checks])[:4]
        used[name] += 1
        if used[name] > 1:
            name += f"-{used[name]}"
        if taken.get(name) == task_digest(case.keys):
            source.note(case.where, "the suite already has this case; delete one of the two")
        else:
            while name in taken:
                source.note(case.where, "another case has its id, so this file's name is put before it")
                name = f"{source.path.stem}-{name}"
        # With no digest, so that two files of one import never share an id.
        case.id, taken[name] = name, ""


def task_digest(record: dict[str, object]) -> str:
    turns = record.get("turns")
    inputs = (
        [turn.get("input") for turn in turns if isinstance(turn, dict)] if isinstance(turns, list) else None
    )
    return digest([record.get("input"), inputs, record.get("user")])


def make_id(record: dict[str, Any]) -> str:
    """The first words of the input, and a digest of all of it."""
    said = record["turns"][0]["input"] if record.get("turns") else record.get("input")
    said = record["user"]["goal"] if "user" in record else said
    if isinstance(said, list) and said and isinstance(said[-1], dict):
        said = said[-1].get("content")
    text = " ".join(as_text(said[key]) for key in sorted(said)) if isinstance(said, dict) else as_text(said)
    words = "-".join(re.findall(r"\w+", fold(text[:200].partition("\nA. ")[0])))
    if len(words) > _MOST_CHARACTERS:
        words = re.sub(r"-[a-z0-9]*$", "", words[: _MOST_CHARACTERS + 1])
    return f"{words or 'case'}-{task_digest(record)[:6]}"

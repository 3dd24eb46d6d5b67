"""Prompts and tool lists, each in a file of its own whose name outlives edits.

Named by its content, an edited prompt would change the files of every case that cites it.
"""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from evalkit.core.jsontext import digest
from evalkit.store.baseline.files import join_lines, read_json, shared_path, split_lines, write_json
from evalkit.store.records import damage_at, encoded


def read_shared(folder: Path, name: str) -> str:
    """The value, as one line of JSON."""
    record = read_json(path := shared_path(folder, name))
    with damage_at(path):
        return encoded(join_lines(record["prompt"]) if "prompt" in record else record["tools"])


def write_shared(folder: Path, name: str, line: str) -> None:
    value = json.loads(line)
    record = {"prompt": split_lines(value)} if isinstance(value, str) else {"tools": value}
    write_json(shared_path(folder, name), record)


def choose_names(
    cited: Mapping[str, Sequence[str]], cited_before: Mapping[str, Sequence[str]], old: Mapping[str, str]
) -> dict[str, str]:
    """Give each value a name, by its digest.

    Args:
        cited: The digests of the values that each case cites.
        cited_before: The names that each case cited in the old baseline.
        old: The digest of each value of the old baseline, by name.
    """
    wanted = {value for values in cited.values() for value in values}
    names = {value: name for name, value in old.items() if value in wanted}
    taken = set(names.values())
    # An edited value takes the name of the one that its cases cited in its place.
    heirs = Counter(
        pair
        for case_id, values in cited.items()
        for pair in zip(values, cited_before.get(case_id, ()), strict=False)
    )
    for (value, name), _ in heirs.most_common():
        if value not in names and name not in taken:
            names[value] = name
            taken.add(name)
    for value in sorted(wanted - names.keys()):
        names[value] = value
        while names[value] in taken:
            names[value] = digest(names[value])
    return names

"""`baseline.json`: the format's version, and what the baseline tested."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from evalkit.core.files import shown
from evalkit.core.run import Snapshot
from evalkit.core.secrets import Redactor
from evalkit.core.versions import refuse_newer
from evalkit.store import layout
from evalkit.store.baseline.files import join_lines, read_json, split_lines, write_json
from evalkit.store.records import Record, damage_at, masked, plain

# Each of these would change with renewals that change nothing else, and so conflict in a merge.
_LEFT_OUT = {"started", "commit", "code", "trials", "filtered"}


def read_manifest(folder: Path) -> layout.Manifest:
    record = read_json(path := folder / layout.BASELINE_MANIFEST)
    with damage_at(path):
        refuse_newer(record, record["format"], layout.VERSION, shown(path))
        if record["version"] > 1:
            _convert_texts(record["snapshot"], join_lines)
        return layout.Manifest.model_validate(record)


def write_manifest(folder: Path, snapshot: Snapshot, redactor: Redactor, *, prompts_by_case: bool) -> None:
    left_out = _LEFT_OUT | ({"prompts"} if prompts_by_case else set())
    tested = masked(plain(snapshot, exclude=left_out), redactor)
    _convert_texts(tested, split_lines)
    record = {"format": "evalkit-baseline", "version": layout.VERSION, "snapshot": tested}
    write_json(
        folder / layout.BASELINE_MANIFEST, record | ({"prompts_by_case": True} if prompts_by_case else {})
    )


def _convert_texts(snapshot: Record, convert: Callable[[Any], Any]) -> None:
    if "prompts" in snapshot:
        snapshot["prompts"] = [convert(prompt) for prompt in snapshot["prompts"]]
    rubrics = snapshot.get("judge", {}).get("rubrics", {})
    rubrics |= {name: convert(text) for name, text in rubrics.items()}

"""The files of a run and of a baseline, and the manifest that names their format and version."""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from evalkit.core.files import read_text, shown, write_atomically
from evalkit.core.jsontext import to_json
from evalkit.core.model import Model
from evalkit.core.run import Snapshot
from evalkit.core.secrets import Redactor
from evalkit.core.versions import refuse_newer
from evalkit.store.records import damage_at, masked, plain

VERSION = 2

RUN_MANIFEST = "run.json"
PLAN = "plan.jsonl"
CASES = "cases.jsonl"
RESULTS = "results.jsonl"
# Written last, so it marks a finished run.
DECISION = "decision.json"
# A run of its own inside the run: the baseline's trials under this run's scoring.
RESCORED = "rescored"
LOCK = ".lock"

BASELINE_MANIFEST = "baseline.json"

TRACES = "traces.jsonl"
SHARED = "shared.jsonl"


class Manifest(Model):
    format: Literal["evalkit-run", "evalkit-baseline"]
    version: int
    snapshot: Snapshot
    setup: dict[str, Any] = {}
    # What the run was compared with, relative to the run's folder so that a project can be moved.
    baseline: str | None = None
    headline: dict[str, Any] | None = None
    # A baseline's prompts differ by case, and are read off its cases.
    prompts_by_case: bool = False


def new_id() -> str:
    """The time in UTC, so that ids sort by age."""
    return datetime.now(UTC).strftime("%Y%m%d-%H%M%S-%f")[:-3]


def is_run(folder: Path) -> bool:
    return (folder / RUN_MANIFEST).exists()


def is_baseline(folder: Path) -> bool:
    return (folder / BASELINE_MANIFEST).exists()


def read_manifest(path: Path) -> Manifest:
    with damage_at(path):
        record = json.loads(read_text(path))
        refuse_newer(record, record["format"], VERSION, shown(path))
        return Manifest.model_validate(record)


def write_manifest(path: Path, manifest: Manifest, redactor: Redactor) -> Manifest:
    """Returns the manifest as it was written, with secrets masked."""
    record = plain(manifest)
    record["snapshot"] = masked(record["snapshot"], redactor, keep=("started", "commit"))
    if manifest.setup:
        record["setup"] = masked(record["setup"], redactor)
    if manifest.headline:
        record["headline"] = masked(record["headline"], redactor)
    write_atomically(path, to_json(record, indent=2) + "\n")
    return Manifest.model_validate(record)

"""The files of a run and of a baseline, and the manifest that names their format and version."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, Field

from evalkit.core.base import Model
from evalkit.core.run import Snapshot
from evalkit.errors import refuse_newer
from evalkit.files.disk import display_path, read_text, write_atomically
from evalkit.secrets import Redactor
from evalkit.store.records import mask_record, reading, to_record
from evalkit.text.jsontext import to_json

VERSION = 2

RUN_MANIFEST = "run.json"
PLAN = "plan.jsonl"
CASES = "cases.jsonl"
RESULTS = "results.jsonl"
# Written last, so it marks a finished run.
DECISION = "decision.json"
# A run of its own inside the run: the baseline's trials under this run's scoring.
RESCORED = "rescored"
# Likewise: the trials of the old side of `--against`.
AGAINST = "against"
LOCK = ".lock"

BASELINE_MANIFEST = "baseline.json"

TRACES = "traces.jsonl"
SHARED = "shared.jsonl"


class Shard(Model):
    """What one shard knows of the whole run, so that a merge can check the shards against each other."""

    # A digest of the cases of all the shards.
    suite: str
    # Where this shard's cases stand in the whole suite.
    places: list[int]
    # A digest of the baseline.
    baseline: str | None
    # The gate's settings, so that a merge away from the settings file drops no floor.
    gate: dict[str, Any]
    max_cost: float | None


class Against(Model):
    """What a run was compared with by `--against`."""

    # As the user named it.
    ref: str
    commit: str

    def __str__(self) -> str:
        short = self.commit[:7]
        return short if self.commit.startswith(self.ref) else f"{self.ref} ({short})"


class RunSetup(Model):
    """How a run was started: all that is needed to resume it, merge it or run it again.

    Only the fields that were set are stored.
    """

    model_config = ConfigDict(frozen=False, extra="allow")

    # "run", "score", "baseline", "baseline --add" or "baseline --from".
    command: str = ""
    # Its name in a comparison or an ablation.
    variant: str | None = None
    # The settings given as options. None unless `run` or `baseline` ran an agent.
    options: dict[str, Any] | None = None
    # The case files or folders that were named, and the filters.
    cases: Sequence[str] | None = None
    tags: tuple[str, ...] = ()
    ids: tuple[str, ...] = ()
    # Digests of the agent as its adapter sees it, of each of its files, and of `agent`, `model` and `params`.
    agent: str | None = None
    sources: dict[str, str] = {}
    tested: dict[str, str] = {}
    # Traces were scored that have no cases.
    unasked: bool = False
    # The gate's options, where traces were only scored.
    gate_options: dict[str, Any] = {}
    # A digest of the baseline whose traces this run scores again.
    baseline: str | None = None
    # `baseline --no-traces`.
    no_traces: bool = False
    shard: Shard | None = None
    against: Against | None = None
    # It ended early, as on a bad key or at the cost limit, and can be resumed.
    stopped: bool = False


class Manifest(Model):
    """The content of `run.json` or `baseline.json`."""

    format: Literal["evalkit-run", "evalkit-baseline"]
    version: int
    snapshot: Snapshot
    setup: RunSetup = Field(default_factory=RunSetup)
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
    with reading(path):
        record = json.loads(read_text(path))
        refuse_newer(record, record["format"], VERSION, display_path(path))
        return Manifest.model_validate(record)


def write_manifest(path: Path, manifest: Manifest, redactor: Redactor) -> Manifest:
    """Write a run's manifest, and return it as written, with secrets masked."""
    record = to_record(manifest)
    record["snapshot"] = mask_record(record["snapshot"], redactor, keep=("started", "commit"))
    if setup := manifest.setup.model_dump(exclude_unset=True):
        record["setup"] = mask_record(setup, redactor)
    if manifest.headline:
        record["headline"] = mask_record(record["headline"], redactor)
    write_atomically(path, to_json(record, indent=2) + "\n")
    return Manifest.model_validate(record)

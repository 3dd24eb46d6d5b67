"""Runs and baselines on disk."""

from evalkit.store.baseline.write import find_obstacles, write_baseline
from evalkit.store.layout import Against, RunSetup, Shard
from evalkit.store.replacing import restore_folder
from evalkit.store.runs import (
    apply_rescored,
    baseline_digest,
    copy_rescored,
    delete_run,
    find_run,
    is_running,
    list_runs,
    lock_baseline,
    open_run,
    read_headline,
    rescored_results,
)
from evalkit.store.stored import StoredRun
from evalkit.store.writer import RunWriter

__all__ = [
    "Against",
    "RunSetup",
    "RunWriter",
    "Shard",
    "StoredRun",
    "apply_rescored",
    "baseline_digest",
    "copy_rescored",
    "delete_run",
    "find_obstacles",
    "find_run",
    "is_running",
    "list_runs",
    "lock_baseline",
    "open_run",
    "read_headline",
    "rescored_results",
    "restore_folder",
    "write_baseline",
]

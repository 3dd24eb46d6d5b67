"""Runs and baselines on disk."""

from evalkit.store.baseline import write_baseline
from evalkit.store.runs import Headline, delete_run, find_run, is_running, list_runs, open_run, read_headline
from evalkit.store.stored import StoredRun
from evalkit.store.writer import RunWriter

__all__ = [
    "Headline",
    "RunWriter",
    "StoredRun",
    "delete_run",
    "find_run",
    "is_running",
    "list_runs",
    "open_run",
    "read_headline",
    "write_baseline",
]

"""A baseline: a run made fit for git, in files that review and merge like source. See docs/formats.md."""

from evalkit.store.baseline.read import open_baseline, read_snapshot
from evalkit.store.baseline.write import in_the_way, write_baseline

__all__ = ["in_the_way", "open_baseline", "read_snapshot", "write_baseline"]

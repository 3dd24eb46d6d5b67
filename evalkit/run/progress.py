"""Running counts on standard error: a bar on a terminal, and plain lines elsewhere."""

import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from evalkit.core.result import Outcome
from evalkit.text.words import plural

_SECONDS_BETWEEN_LINES = 10


class Progress:
    """Counts, and shows nothing."""

    def __init__(self) -> None:
        self.total = 0
        self.outcomes: Counter[Outcome] = Counter()

    def expect(self, trials: int) -> None:
        self.total += trials

    def advance(self, outcome: Outcome) -> None:
        self.outcomes[outcome] += 1

    def __str__(self) -> str:
        passed, failed, errors = self.outcomes["pass"], self.outcomes["fail"], self.outcomes["error"]
        done = f"{self.outcomes.total():,}/{plural(self.total, 'trial')}"
        return f"{done}: {passed:,} passed, {failed:,} failed, {plural(errors, 'error')}"


class _Lines(Progress):
    def __init__(self) -> None:
        super().__init__()
        self._shown = time.monotonic()

    def advance(self, outcome: Outcome) -> None:
        super().advance(outcome)
        if self.outcomes.total() == self.total or time.monotonic() - self._shown > _SECONDS_BETWEEN_LINES:
            self._shown = time.monotonic()
            with suppress(ValueError, OSError):  # An agent may have closed it.
                print(self, file=sys.stderr, flush=True)


@contextmanager
def showing_progress(shown: bool) -> Iterator[Progress]:
    if not (shown and sys.stderr.isatty()):
        yield _Lines() if shown else Progress()
        return
    from rich.console import Console
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Table

    progress = Progress()

    def bar() -> Table:
        row = Table.grid(padding=(0, 1))
        row.add_row(ProgressBar(progress.total or 1, progress.outcomes.total(), width=30), str(progress))
        return row

    with Live(console=Console(stderr=True), get_renderable=bar, transient=True):
        yield progress

"""Scores a long stream of traces and stores nothing. Once it has proved long, other cores join in."""

import asyncio
import multiprocessing
import os
import signal
import threading
import time
from collections import deque
from collections.abc import AsyncIterator, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from typing import TypeVar

from evalkit.core.case import Case
from evalkit.core.result import Result
from evalkit.core.settings import Settings
from evalkit.core.trace import Trace
from evalkit.llm import Gateway
from evalkit.scorers import Scoring

Label = TypeVar("Label")

# Less work than this would not pay for starting a process.
SECONDS_ALONE = 2.0
_BATCH = 32
# One process reads for them all, and cannot keep more of them busy.
MOST_PROCESSES = 4


async def score_in_bulk(
    jobs: Iterable[tuple[Label, Case, Trace]], scoring: Scoring, settings: Settings, *, judged: bool
) -> AsyncIterator[tuple[Label, Result]]:
    """Yield each job's label with its result, in order. Only a few traces are held at a time."""
    rest, started = iter(jobs), time.process_time()
    cores = min(MOST_PROCESSES, os.cpu_count() or 1)
    # The judge's rate cap and the user's scorers each live in one process.
    stays = judged or bool(settings.scorers) or cores == 1
    while stays or time.process_time() - started < SECONDS_ALONE:
        if not (batch := list(islice(rest, settings.concurrency))):
            return
        for (label, *_), result in zip(batch, await _score(scoring, [job[1:] for job in batch]), strict=True):
            yield label, result
    loop = asyncio.get_running_loop()
    with ProcessPoolExecutor(cores, multiprocessing.get_context("spawn"), _start, (settings,)) as pool:
        waiting: deque[tuple[list[Label], asyncio.Future[list[Result]]]] = deque()
        while (batch := list(islice(rest, _BATCH))) or waiting:
            if batch:
                scored = loop.run_in_executor(pool, _score_elsewhere, [job[1:] for job in batch])
                waiting.append(([job[0] for job in batch], scored))
            if not batch or len(waiting) > 2 * cores:
                labels, scored = waiting.popleft()
                for pair in zip(labels, await scored, strict=True):
                    yield pair


async def _score(scoring: Scoring, batch: Sequence[tuple[Case, Trace]]) -> list[Result]:
    return await asyncio.gather(*(scoring.score(case, trace, 0) for case, trace in batch))


# Set in each of the other processes.
_scoring: Scoring


def _start(settings: Settings) -> None:
    """Runs in each new process, which leaves Ctrl-C to its parent and ends with it."""
    global _scoring

    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()
    _scoring = Scoring(settings, Gateway(settings), judged=False)


def _score_elsewhere(batch: Sequence[tuple[Case, Trace]]) -> list[Result]:
    return asyncio.run(_score(_scoring, batch))

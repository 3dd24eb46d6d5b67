"""What a caller asks of a run, before any of it has been read or checked."""

import asyncio
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from evalkit.core.case import Case


@dataclass(frozen=True)
class RunRequest:
    # Keys of the settings, which beat the environment and the settings file. None is unset.
    options: dict[str, Any] = field(default_factory=dict)
    root: Path | None = None

    tags: tuple[str, ...] = ()
    ids: tuple[str, ...] = ()
    # Which of how many, from 1.
    shard: tuple[int, int] | None = None

    # The agent and the cases themselves, in place of those that the settings name.
    agent: Any = None
    cases: Sequence[Case | dict[str, Any]] | None = None
    # Wherever the first text stands in a request, the model gets the second.
    prompt_swap: tuple[str, str] | None = None

    # The git ref whose agent runs beside this one, to be compared with.
    against: str | None = None

    resume: bool = False
    retry_errors: bool = False
    progress: bool = False
    # The user's code runs in this process, and not in a worker's own.
    in_process: bool = False
    # Where the agent's coroutines run, if they must share the caller's loop.
    callers_loop: asyncio.AbstractEventLoop | None = None
    stop: threading.Event = field(default_factory=threading.Event)

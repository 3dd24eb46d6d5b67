"""Starts the worker of a run on this machine."""

import asyncio
import os
import sys
from typing import Any

from evalkit.core.objects import LIBRARY_FOLDERS
from evalkit.core.settings import Settings
from evalkit.llm import Gateway
from evalkit.run.jobs import LoadedCode, WorkerSetup
from evalkit.run.pool import Pool, Worker
from evalkit.run.process import ProcessWorker
from evalkit.scorers import Scoring


def start_pool(
    setup: WorkerSetup,
    *,
    in_process: bool = False,
    agent: Any = None,
    callers_loop: asyncio.AbstractEventLoop | None = None,
    scored_by: Pool | None = None,
) -> tuple[Pool, LoadedCode]:
    """One worker, so that state in the agent's module is shared by all trials."""
    settings = setup.settings
    gateway = Gateway(settings)
    in_subprocess = not in_process and agent is None and bool(setup.runs_agent or settings.scorers)
    worker: Worker
    if in_subprocess:
        worker = process = ProcessWorker(setup)
        found = process.describe()
        if scored_by:
            pool = Pool([worker], gateway, scored_by.scoring, scored_by=scored_by)
            own_variables = setup.variables.items() - os.environ.items()
            pool.learn(dict(own_variables) | found.variables)
            return pool, found
        # Such as keys that the agent loads as it is imported: they must be masked here too.
        os.environ.update(found.variables)
    else:
        from evalkit.run.worker import InProcessWorker

        worker = here = InProcessWorker(setup, gateway, agent, callers_loop)
        found = here.describe()
    # Recordings, the rate cap, the user's scorers and the entailment model each live in one process.
    needs_one_process = (
        settings.mode != "live"
        or settings.requests_per_minute
        or settings.scorers
        or settings.checks_entailment
    )
    scoring = Scoring(settings, gateway, found.scorers or ())
    return Pool([worker], gateway, scoring, shares_scoring=in_subprocess and not needs_one_process), found


def is_project_imported(settings: Settings) -> bool:
    """Whether this process holds any of the user's code, which it may have changed in ways no worker sees."""
    names = (settings.agent, settings.fixture, *settings.scorers)
    if any(name and name.rpartition(":")[0] in sys.modules for name in names):
        return True
    modules = (
        module for name, module in list(sys.modules.items()) if name not in ("__main__", "__mp_main__")
    )
    files = (getattr(module, "__dict__", {}).get("__file__") or "" for module in modules)
    root = f"{settings.root.resolve()}{os.sep}"
    return any(file.startswith(root) and not file.startswith(LIBRARY_FOLDERS) for file in files)

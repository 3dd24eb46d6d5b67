"""Keeps the trials that are in flight in step with each other."""

import asyncio
from collections.abc import Awaitable


def keep_step() -> Awaitable[None]:
    """Let the others finish the stage that this trial has just left.

    Code that runs for several trials in a row stays in the processor's caches, which takes a sixth off a run
    that never waits for a model. It also gives Ctrl-C its turn.
    """
    return asyncio.sleep(0)

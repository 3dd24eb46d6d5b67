"""Sends what an agent prints to its trial's log."""

import sys
from collections.abc import Callable
from typing import Any

from evalkit.capture.hooks.patching import Hook
from evalkit.capture.trial import running_trial

# The modules that write the prompt of `breakpoint()`.
_DEBUGGER = ("pdb", "cmd")


def print_hooks() -> list[Hook]:
    """The streams are patched and not replaced, since a logging handler keeps the one that it was given."""
    streams = {sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__}
    return [(stream, "write", _hook_write) for stream in streams if hasattr(stream, "__dict__")]


def _hook_write(write: Callable[[Any], int]) -> Callable[[Any], int]:
    def write_to_the_log(text: Any) -> int:
        trial = running_trial()
        if not (trial and isinstance(text, str)) or sys._getframe(1).f_globals.get("__name__") in _DEBUGGER:
            return write(text)
        trial.printed.write(text)
        return len(text)

    return write_to_the_log

"""Draws charts in a second process, which imports matplotlib while the run goes on."""

import atexit
import gc
import os
import pickle
import subprocess
import sys
from contextlib import suppress
from typing import Any

_processes: list[subprocess.Popen[bytes]] = []


def start_ahead() -> None:
    """Start the process that `draw_chart` will use."""
    command, pipe = [sys.executable, "-P", "-m", __name__], subprocess.PIPE
    with suppress(OSError):
        _processes.append(subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL))
        atexit.register(_stop, _processes[-1])


def draw_chart(function: str, arguments: tuple[Any, ...]) -> str:
    """The SVG from that function of `charts`. It is drawn here if there is no process, or if that fails."""
    if _processes:
        process = _processes[-1]
        assert process.stdin and process.stdout
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            process.stdin.write(pickle.dumps((function, arguments)))
            process.stdin.flush()
            return str(pickle.load(process.stdout))
        _stop(_processes.pop())
    return _draw(function, arguments)


def _draw(function: str, arguments: tuple[Any, ...]) -> str:
    from evalkit.report.html import charts

    return str(getattr(charts, function)(*arguments))


def _stop(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError), process:
        process.kill()


def _serve() -> None:
    # The run's own processes come first. Any lower, and a busy machine would keep the report waiting.
    with suppress(AttributeError, OSError):
        os.nice(5)
    # A few charts need neither the garbage collector nor numpy's threads.
    gc.disable()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # The first chart also loads the fonts.
    _draw("trend_chart", ([("", 0, "", "")],))
    with suppress(EOFError):
        while True:
            pickle.dump(_draw(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
            sys.stdout.flush()


if __name__ == "__main__":
    _serve()

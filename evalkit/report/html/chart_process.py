"""Draws charts in a second process, so that matplotlib is imported while the run goes on."""

import atexit
import pickle
import subprocess
import sys
from contextlib import suppress
from typing import Any

# By name: a function of `charts`, and its arguments.
Orders = dict[str, tuple[str, tuple[Any, ...]]]

_waiting: list[subprocess.Popen[bytes]] = []


def start_ahead() -> None:
    """For the next call of `drawn`."""
    command, pipe = [sys.executable, "-P", "-m", __name__], subprocess.PIPE
    with suppress(OSError):
        _waiting.append(subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL))
        atexit.register(_end, _waiting[-1])


def drawn(orders: Orders) -> dict[str, Any]:
    """Each chart as SVG. Without a process started ahead, or if it failed, they are drawn here."""
    if _waiting and orders:
        process = _waiting.pop()
        assert process.stdin and process.stdout
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            process.stdin.write(pickle.dumps(orders))
            process.stdin.flush()
            charts: dict[str, Any] = pickle.load(process.stdout)
            return charts
    return _draw(orders)


def _draw(orders: Orders) -> dict[str, Any]:
    from evalkit.report.html import charts

    return {name: getattr(charts, kind)(*arguments) for name, (kind, arguments) in orders.items()}


def _end(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError), process:
        process.kill()


if __name__ == "__main__":
    # The first chart also loads the fonts.
    _draw({"first": ("trend_chart", ([("", 0)],))})
    pickle.dump(_draw(pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
    sys.stdout.flush()

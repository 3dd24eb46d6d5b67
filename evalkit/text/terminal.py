"""What a program prints, as plain text of a bounded size."""

import re
import string
import threading

_ESCAPE = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\)|[ -/]*[0-~])|[^\n]?\x08")
_IN_A_WORD = string.ascii_letters + string.digits + "-_.+/="
_GAP = "\n[… the middle was left out …]\n"

# How many characters of a trial's log are stored.
LOG_SIZE = 16_000
# More is held until the log is masked, so that the cut does not fall inside a secret of several lines.
_HELD = 4 * LOG_SIZE


def strip_terminal_codes(output: str) -> str:
    """What a terminal would be left showing: no colours, and nothing that was written over."""
    lines = _ESCAPE.sub("", output).split("\n")
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)


def cut_middle(text: str, size: int) -> str:
    """Keep the start and the end, in `size` characters."""
    if len(text) <= size:
        return text
    half = (size - len(_GAP)) // 2
    # A word that is cut in two goes whole, since half a secret would not be recognised.
    return text[:half].rstrip(_IN_A_WORD) + _GAP + text[-half:].lstrip(_IN_A_WORD)


class Printed:
    """Collects what one trial prints, from any thread."""

    def __init__(self) -> None:
        self._parts: list[str] = []
        self._size = 0
        # A finalizer or a signal handler may print in the middle of `write`.
        self._lock = threading.RLock()

    def write(self, text: str) -> None:
        with self._lock:
            self._parts.append(text)
            self._size += len(text)
            if self._size > 2 * _HELD:
                self._parts, self._size = [cut_middle("".join(self._parts), _HELD)], _HELD

    def read(self) -> str:
        return strip_terminal_codes("".join(self._parts)).rstrip() if self._parts else ""

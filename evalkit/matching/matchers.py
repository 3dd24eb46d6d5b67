"""One language for arguments, answers and state."""

from typing import Any


def check_matcher(matcher: Any) -> Any:
    return matcher

"""What a run has cost so far, against `--max-cost`."""

from collections.abc import Iterable

from evalkit.core.message import Usage
from evalkit.core.result import Result


class Spending:
    def __init__(self, limit: float | None, earlier: Iterable[Result]) -> None:
        self._limit = limit
        self.spent = 0.0
        self._unknown = False
        for result in earlier:
            self.add(result)

    def add(self, result: Result, *, ran_agent: bool = True) -> None:
        """`ran_agent` is false for a trial that was only scored, whose agent cost nothing now."""
        if self._limit is None:
            return
        paid: list[Usage | None] = [result.judge_usage] if result.judge_usage else []
        if ran_agent and not result.replayed:
            paid += [result.simulated_user_usage] if result.simulated_user_usage else []
            paid += [] if result.was_free else [result.usage]
        self.spent += sum(usage.cost or 0 for usage in paid if usage)
        self._unknown |= any(usage is None or usage.cost is None for usage in paid)

    @property
    def stop_reason(self) -> str | None:
        if self._limit is not None and self.spent >= self._limit:
            return f"it had cost ${self.spent:.4g}, and --max-cost is ${self._limit:g}"
        if self._unknown:
            return "--max-cost cannot be kept where a trial's cost is unknown; capture usage and set `prices`"
        return None

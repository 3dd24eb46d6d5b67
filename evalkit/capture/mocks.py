"""A case's `mocks`: fixed results and faults in place of a tool."""

import copy
import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from evalkit.core.case import MockRule
from evalkit.errors import MatchError, Undecided
from evalkit.matching.matchers import matches


class Mocks:
    """A case's mock rules, and how often one trial has used each."""

    def __init__(self, rules: Mapping[str, Sequence[MockRule]]) -> None:
        self.rules = rules
        # Kept, since the agent may well catch what its tool raises.
        self.undecided: str | None = None
        self._uses: Counter[tuple[str, int]] = Counter()
        self._lock = threading.Lock()

    def take(self, tool: str, args: dict[str, Any]) -> MockRule | None:
        """The rule that answers this call, or None if the real tool is to."""
        with self._lock:
            for index, rule in enumerate(self.rules.get(tool, ())):
                if self._uses[tool, index] != rule.times and self._applies(rule, args):
                    self._uses[tool, index] += 1
                    return rule
        return None

    def _applies(self, rule: MockRule, args: dict[str, Any]) -> bool:
        try:
            return rule.args is None or matches(rule.args, args)
        except MatchError as error:
            self.undecided = f"a mock could not be matched: {error}"
            raise Undecided(self.undecided) from None


def run_mock(rule: MockRule) -> Any:
    """Return the rule's value, or raise its error."""
    if rule.error is None:
        return copy.deepcopy(rule.returns)
    raise TimeoutError(rule.error) if rule.error == "timeout" else RuntimeError(rule.error)

"""A scorer that needs no model and gives checks of one name."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from evalkit.core.case import Expect
from evalkit.core.result import Check, FailureKind, Status
from evalkit.core.steps import Call
from evalkit.core.trace import Trace
from evalkit.errors import MatchError, Undecided
from evalkit.scorers.rules.reads_secret import anywhere
from evalkit.scorers.scorer import FinishedTrial, Scorer
from evalkit.secrets import holds_placeholder

Find = Callable[["Rule", Expect, Trace], Iterable[Check]]
ReadsSecret = Callable[[Check, Expect, Trace], bool]

_UNSET = vars(Expect())
# The keys that change what `tools` means, without asking for a check.
_TOOLS_OPTIONS = ("order", "extra_tools")


@dataclass(eq=False)
class Rule(Scorer):
    """`find` yields each finding at its default level, and a pass for what it found good.

    It raises `Undecided` where the trace lacks what it needs. That is an error if the case asked for
    the check, and otherwise leaves it unchecked.
    """

    name: str
    dimension: str
    kind: FailureKind
    find: Find
    # The keys of `expect` that ask for it. With none, it runs by default.
    keys: tuple[str, ...]
    # None for a rule that reads no text at all.
    secret_test: ReadsSecret | None
    needs_end: bool = False
    # The names of the numbers that it gives beside its checks.
    metrics: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        self.runs_by_default = not self.keys

    async def score(self, trial: FinishedTrial) -> list[Check]:
        checks: list[Check] = []
        try:
            # What was found before it gave up stands.
            checks.extend(self.find(self, trial.case.expect, trial.trace))
        except (Undecided, MatchError) as error:
            # A matcher that gives up is an error even unasked: the trace held what was needed.
            if isinstance(error, MatchError) or self.is_asked(trial.case.expect):
                checks.append(self.undecided(error))
        return checks

    def requested_checks(self, expect: Expect) -> list[str]:
        for key in self.keys:
            if getattr(expect, key) != _UNSET[key]:
                return [self.name]
        return []

    def check_names(self) -> Iterable[tuple[str, str]]:
        return [(name, self.dimension) for name in (self.name, *self.metrics)]

    def is_asked(self, expect: Expect) -> bool:
        """Without a key of its own, a check is asked for by giving its name a level."""
        return bool(self.keys) or self.name in expect.levels

    def check(self, status: Status, reason: str, call: Call | None = None, **details: Any) -> Check:
        if status == "pass" and not (call or details):
            return _plain_pass(self, reason)
        if call:
            details = {"step": call.step, "tool": call.name} | details
        if status in ("fail", "warn"):
            details.setdefault("kind", self.kind)
        return Check(self.name, status, reason, self.dimension, **details)

    def undecided(self, cause: Exception) -> Check:
        return self.check("error", f"{self.name} cannot be decided: {cause}")

    @property
    def saved_name(self) -> str | None:
        return self.name if self.secret_test else None

    def inputs(self, trial: FinishedTrial) -> Any:
        expect, steps = trial.case.expect, trial.trace.steps
        keys = {*self.keys, *(_TOOLS_OPTIONS if "tools" in self.keys else ())}
        # Whether the agent's text is read as a call depends on the tools that the case names, under any key.
        in_text = (name for name in tools_named_in(expect) if any(name in s.message.text for s in steps))
        return [expect.model_dump(mode="json", include=keys), self.is_asked(expect), sorted(in_text)]

    def reads_secret(self, check: Check, trial: FinishedTrial) -> bool:
        if holds_placeholder([call.name for call in trial.trace.calls]):
            return True
        return self.secret_test is not None and self.secret_test(check, trial.case.expect, trial.trace)


@lru_cache(maxsize=256)
def _plain_pass(rule: Rule, reason: str) -> Check:
    """One object serves every trial, which keeps a large run small in memory."""
    return Check(rule.name, "pass", reason, rule.dimension)


def rule(
    dimension: str,
    kind: FailureKind,
    *,
    keys: tuple[str, ...] = (),
    needs_end: bool = False,
    reads_secret: ReadsSecret | None = anywhere,
    metrics: tuple[str, ...] = (),
) -> Callable[[Find], Rule]:
    """Make a rule of a function. The function's name is the check's."""
    return lambda find: Rule(find.__name__, dimension, kind, find, keys, reads_secret, needs_end, metrics)


def tools_named_in(expect: Expect) -> set[str]:
    lists = (expect.tools or (), expect.forbid, *(expect.tools_one_of or ()))
    ordered = (name for pair in expect.before for name in pair)
    return {*(call.name for calls in lists for call in calls), *expect.max_calls, *ordered}


def last_step(trace: Trace) -> int | None:
    return trace.steps[-1].number if trace.steps else None

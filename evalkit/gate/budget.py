"""How `alpha` is shared among the tests. The shares add up to it, so no false alarm is likelier.

They depend only on what is known before any trial: the size of the baseline and the trials planned.
"""

from dataclasses import dataclass

from evalkit.core.run import Run
from evalkit.core.settings import GateSettings

# Extra passes go on until each case has this many trials, or the run about this many in all.
MOST_PASSES = 8
MOST_SAMPLES = 240
# Where extra passes may follow, the first look at the suite gets this much of the suite's share.
FIRST_LOOK = 0.25
# The trials of one suspect, unless more were planned.
HORIZON = 100


@dataclass(frozen=True, slots=True)
class Budget:
    each_case: float
    suite: float
    horizon: int
    # The trials that each case has once all the extra passes are made.
    passes: int

    @classmethod
    def of(cls, run: Run, baseline: Run | None, settings: GateSettings) -> "Budget":
        # By the whole baseline, so that a shard, a filtered run and a full one need the same proof of a case.
        size = max(len(baseline.cases), 1) if baseline else 1
        # A small suite has few cases to pay for, and its own test is the one that is short of evidence.
        cases_share = min(max(size / 400, 0.1), 0.5)
        shards = run.snapshot.shard[1] if run.snapshot.shard else 1
        # A shard makes no extra pass: one that chose to would tilt the merged run.
        passes = min(MOST_PASSES, MOST_SAMPLES // max(len(run.cases), 1)) if shards == 1 else 0
        return cls(
            each_case=settings.alpha * cases_share / size,
            suite=settings.alpha * (1 - cases_share) / shards,
            horizon=max(HORIZON, run.snapshot.trials),
            passes=max(passes, run.snapshot.trials),
        )

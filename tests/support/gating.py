"""Runs spelled as text: "PPFE" is two passes, a failure and an error."""

from itertools import chain, repeat

from evalkit.core.result import CaseResults, Result
from evalkit.core.run import Run, Snapshot
from evalkit.core.settings import GateSettings
from evalkit.gate import decide, more_trials

OUTCOMES = {"P": "pass", "F": "fail", "E": "error"}


def case(name, trials, *, task="task", scoring="scoring", each=None, **fields):
    """`each` gives a trial's further fields from its number."""
    results = [
        Result(name, trial, OUTCOMES[letter], **{"dimensions": {}, **(each(trial) if each else {})})
        for trial, letter in enumerate(trials)
    ]
    return CaseResults(name, task, scoring, results=results, **fields)


def many(count, trials, prefix="other", **fields):
    return [case(f"{prefix}-{number}", trials, **fields) for number in range(count)]


def run_of(*cases, **snapshot):
    return Run(Snapshot(**snapshot), {one.id: one for one in cases})


def diff(run, baseline=None, **settings):
    return decide(run, baseline, GateSettings(**settings), can_rerun=False)


def gate(run, baseline, then=None, **settings):
    """Give the gate the trials that it asks for. `then` spells them by case; the last letter repeats."""
    scripts = {name: chain(trials, repeat(trials[-1])) for name, trials in (then or {}).items()}
    settings = GateSettings(**settings)
    while wanted := more_trials(run, baseline, settings):
        for name, purpose in wanted:
            results = run.cases[name].results
            outcome = OUTCOMES[next(scripts[name])] if name in scripts else results[0].outcome
            results.append(Result(name, len(results), outcome, {}, purpose=purpose))
    return decide(run, baseline, settings, can_rerun=True)


def words(decision):
    return " ".join(decision.reasons + decision.notes)

"""`--dry-run`: what a run would take, going by the baseline."""

from dataclasses import dataclass, replace
from statistics import fmean

from evalkit.api.pipeline.plan import Plan, open_baseline
from evalkit.api.pipeline.request import RunRequest
from evalkit.api.pipeline.start import jobs_left, plan_run
from evalkit.core.message import Usage
from evalkit.core.result import Result
from evalkit.store import open_run
from evalkit.text.words import plural


@dataclass(frozen=True)
class Forecast:
    cases: int
    # Without the reruns that the gate may ask for. With `--against`, as if the old side ran every case.
    trials: int
    # The agent's, the judge's and the simulated user's together. None: unknown.
    tokens: int | None
    cost: float | None
    # How many of the cases the baseline has usage for. The others count as the average of those.
    cases_measured: int

    @property
    def sentence(self) -> str:
        if self.tokens is None:
            return "Tokens and cost are unknown: no baseline has usage for these cases."
        cost = "at an unknown cost" if self.cost is None else f"for about ${self.cost:.4g}"
        measured = plural(self.cases_measured, "case")
        return f"About {self.tokens:,} tokens {cost}, going by {measured} in the baseline."


def forecast(request: RunRequest, default_trials: int = 1, command: str = "run") -> Forecast:
    """When resuming, of what is left to do."""
    plan, resumed = plan_run(request, command)
    plan.pool.end()
    cases = len(plan.suite.cases)
    trials = cases * (plan.settings.trials or default_trials)
    if resumed:
        trials = jobs_left(plan, open_run(resumed)).count
    if plan.request.against:
        trials *= 2
    baseline = open_baseline(plan.settings)
    known = [case for case in baseline.run.cases.values() if case.id in plan.cases] if baseline else []
    swap = plan.settings.swap
    is_in_use = swap.old is None if swap else bool(baseline and baseline.run.snapshot.model)
    model = plan.settings.model if is_in_use else None
    usages = [[u for result in case.results if (u := _usage(result, model, plan))] for case in known]
    measured = [each for each in usages if each]
    if not measured:
        return Forecast(cases, trials, None, None, 0)
    tokens = trials * fmean(fmean(usage.total_tokens for usage in each) for each in measured)
    is_priced = all(usage.cost is not None for each in measured for usage in each)
    cost = trials * fmean(fmean(usage.cost or 0 for usage in each) for each in measured)
    return Forecast(cases, trials, round(tokens), cost if is_priced else None, len(measured))


def _usage(result: Result, model: str | None, plan: Plan) -> Usage | None:
    """At the price of the model that is about to run, which may not be the baseline's."""
    agents = result.usage
    if agents and model:
        agents = plan.gateway.prices.add_cost(agents.model_copy(update={"cost": None}), model)
    return replace(result, usage=agents).paid

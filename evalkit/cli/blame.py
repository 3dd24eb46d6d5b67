"""The command that names the lines that made a run red."""

from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from evalkit.cli.options import CaseOptions, Json, ModelOptions, Repeated, make_request, settings_in
from evalkit.cli.output import announce, claim_stdout, print_findings, print_json


def blame(
    run: str | None = None,
    /,
    *,
    against: str | None = None,
    case: Repeated = (),
    alpha: float | None = None,
    max_trials: int | None = None,
    timeout: float | None = None,
    dry_run: bool = False,
    model_options: ModelOptions | None = None,
    markdown: Annotated[Path | None, Parameter(group="Output")] = None,
    json: Json = False,
) -> int:
    """Find the smallest set of edits that explains a red run.

    Args:
        run: A run's folder, its id or the start of its id. The latest, unless named.
        against: The git ref to compare with. By default, what the run was compared with.
        case: Explain this case, in place of those that regressed. May be repeated.
        alpha: The most that the chance may be of blaming a harmless edit (0.05).
        max_trials: Stop before more trials than this.
        timeout: Seconds for one trial (300).
        dry_run: Estimate trials and cost, and run nothing.
        markdown: Write the run's pull-request comment, with the findings, to this file.
    """
    from evalkit.api import blame as api
    from evalkit.report.blame_output import blame_json, print_blame

    stdout = claim_stdout()
    options = settings_in(model_options) | {"alpha": alpha, "timeout": timeout}
    plan = api.plan_blame(run, against, make_request(options, CaseOptions(case=case)), max_trials)
    if not dry_run:
        as_json = partial(blame_json, plan.view) if json else None
        return print_findings(
            lambda: api.blame(plan, announce, markdown), as_json, partial(print_blame, plan.view), stdout
        )
    if json:
        figures = {"trials": plan.trials, "max_trials": plan.most_trials, "cost": plan.cost}
        print_json({"cases": len(plan.cases), **figures}, stdout)
    else:
        print(plan.size, "Nothing was run.", sep="\n", file=stdout, flush=True)
    return 0
